//! Table maps and rows: from binlog events and from SELECT, to the same values.

mod check;
mod create;
mod decoder;
mod event;
mod mariadb;
mod metadata;
mod select;
mod storage;
mod table_map;

pub(crate) use decoder::RowDecoder;
pub(super) use event::RowsEvent;
pub(crate) use event::{RowsKind, rows_table_id};
pub(crate) use select::SelectDecoder;
pub(crate) use table_map::{TableMap, table_id};

use crate::model::{Error, READ_AFRESH};

fn malformed(what: impl std::fmt::Display) -> Error {
    Error::needs_person(
        format!("{what} is malformed"),
        "check the binlog with `mysqlbinlog --verbose --verify-binlog-checksum`; if it is \
         damaged, use a sound copy, and if not, report this",
    )
    .or_else(READ_AFRESH)
}
