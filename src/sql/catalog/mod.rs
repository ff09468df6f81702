//! The definitions of all databases, tables and views at one place in a binlog.

mod apply;
mod dump;
mod state;
mod stored;

pub(crate) use apply::Effect;
pub(crate) use state::Catalog;
pub(super) use state::{TableOrView, read_table};
#[cfg(test)]
pub(crate) use stored::StoredCatalog;
