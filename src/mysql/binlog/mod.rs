//! Binlog events from a server or a file: framed, checked, unpacked and parsed.

mod dump;
mod event;
mod gtid_events;
mod input;
mod position;
mod query;
mod reader;
mod unpack;

pub(crate) use event::{Body, Event};
pub(crate) use position::{Coordinates, Fingerprint};
pub(crate) use query::Query;
#[cfg(test)]
pub(super) use query::QuerySettings;
pub(crate) use reader::{BinlogReader, Next};
