//! Talks to MySQL and MariaDB: connections, binlog events, GTIDs, and rows decoded into batches.
//!
//! All I/O here blocks, so it belongs on threads of its own. Events and rows are borrowed from
//! the read buffer, and each table version gets its decoding plan once, so that no value costs an
//! allocation or a lookup.

mod binlog;
mod buffer;
mod client;
mod cursor;
mod decimal;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod gtid;
mod inflate;
mod json;
mod rows;
mod temporal;
#[cfg(test)]
mod tests;
mod version;

pub(crate) use binlog::{BinlogReader, Body, Coordinates, Event, Fingerprint, Next, Query};
pub(crate) use client::{Connection, QueryError};
pub(crate) use gtid::{Gtid, GtidSet, Passed};
pub(crate) use rows::{RowDecoder, RowsKind, SelectDecoder, TableMap, rows_table_id, table_id};
pub(crate) use version::ServerVersion;
