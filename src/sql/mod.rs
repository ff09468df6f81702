//! Reads the server's SQL: sorts the statements of a binlog, follows DDL in a catalog of table
//! definitions, evaluates filter expressions, and quotes names and texts.
//!
//! DDL passes through `parse` (text to clauses), `table` (clauses applied to one definition) and
//! `catalog` (which definitions a statement touches, and with what effect). `copy` adapts a
//! definition to a sink.

mod catalog;
mod collation;
mod collation_names;
#[cfg(feature = "glue")]
mod comments;
mod copy;
mod expr;
mod lexer;
mod parse;
mod quote;
mod rename;
mod session;
mod statement;
mod table;
#[cfg(test)]
mod tests;
pub(crate) mod view;

#[cfg(test)]
pub(crate) use catalog::StoredCatalog;
pub(crate) use catalog::{Catalog, Effect};
pub(crate) use collation::charset_of_collation;
pub(crate) use collation_names::replace_collations;
#[cfg(feature = "glue")]
pub(crate) use comments::Comments;
#[cfg(feature = "kafka")]
pub(crate) use copy::unique_index_columns;
pub(crate) use copy::{Blueprint, Definition};
pub(crate) use expr::{Condition, Predicate};
pub(crate) use parse::parse;
pub(crate) use quote::{grant_statement, quote_name, quote_text};
pub(crate) use rename::{Reference, rename_database, rename_references, rename_tables};
pub(crate) use session::{Dialect, Session, same_name, time_zone};
pub(crate) use statement::{Ddl, Statement};
pub(crate) use table::{DoubtfulMember, type_sql};
