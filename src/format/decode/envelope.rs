//! What a queue's message says of itself, in any protocol. One thread reads that of every message
//! in order, and leaves the rows to others.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{CanalMessage, CanalRows, canal_envelope, debezium, json::Text};
use crate::{
    config::MessageProtocol,
    model::{CommitTs, RowBatch, RowId, TableName, TableSchema},
};

pub(crate) struct Envelope {
    pub(crate) commit_ts: Option<CommitTs>,
    /// When the source made the change.
    pub(crate) millis: Option<u64>,
    pub(crate) content: Content,
}

pub(crate) enum Content {
    /// A heartbeat, or the like.
    Nothing,
    /// TiCDC has sent everything before this ts.
    Watermark(CommitTs),
    Statement {
        database: String,
        query: String,
    },
    Rows {
        table: TableName,
        count: usize,
        /// The same for all messages that give the same [`Columns`].
        fingerprint: u64,
        /// The same for two messages of one change, if it is of a row with a key.
        digest: Option<u64>,
    },
}

/// A table as one message describes it.
pub(crate) struct Columns {
    /// Each name and type, as in a CREATE TABLE. A type may be bare: without digits or members.
    pub(crate) types: Vec<(String, String)>,
    pub(crate) key: Vec<String>,
    /// It is a delete, which may describe only the key.
    pub(crate) may_be_thin: bool,
    /// The types are the table's own, rather than what can hold their values.
    pub(crate) are_declared: bool,
}

impl Envelope {
    pub(crate) fn read(protocol: MessageProtocol, value: &[u8]) -> Result<Self, String> {
        match protocol {
            MessageProtocol::CanalJson => canal_envelope::envelope(value),
            MessageProtocol::Debezium => debezium::envelope(value),
        }
    }
}

impl Columns {
    /// Nothing if the message does not describe its table.
    pub(crate) fn read(
        protocol: MessageProtocol,
        key: Option<&[u8]>,
        value: &[u8],
    ) -> Result<Option<Self>, String> {
        match protocol {
            MessageProtocol::CanalJson => canal_envelope::columns(value),
            MessageProtocol::Debezium => debezium::columns(key, value),
        }
    }
}

/// Reads the rows of messages that have one fingerprint.
pub(crate) struct MessageRows(Reader);

enum Reader {
    /// With whether we wrote them.
    Canal(CanalRows, bool),
    Debezium(debezium::Rows),
}

impl MessageRows {
    pub(crate) fn own(schema: &Arc<TableSchema>, zone: TimeZone) -> Self {
        Self(Reader::Canal(CanalRows::new(schema, zone), true))
    }

    /// For messages like `sample`.
    pub(crate) fn like(
        protocol: MessageProtocol,
        sample: &[u8],
        schema: &Arc<TableSchema>,
        zone: TimeZone,
    ) -> Result<Self, String> {
        Ok(match protocol {
            MessageProtocol::CanalJson => Self(Reader::Canal(CanalRows::new(schema, zone), false)),
            MessageProtocol::Debezium => {
                Self(Reader::Debezium(debezium::Rows::like(sample, schema)?))
            }
        })
    }

    /// Rows count up from `first`. After an error, the batch may end in part of a change.
    pub(crate) fn push(
        &self,
        value: &[u8],
        first: RowId,
        batch: &mut RowBatch,
    ) -> Result<(), String> {
        match &self.0 {
            Reader::Canal(rows, are_own) => {
                let message = are_own.then(|| CanalMessage::parse_own(value)).flatten();
                let message = message.map_or_else(|| CanalMessage::parse(value), Ok)?;
                let mut ids = (first.seq..).step_by(2).map(|seq| RowId { seq, ..first });
                rows.push(&message, || Ok(ids.next().unwrap_or(first)), batch)
            }
            Reader::Debezium(rows) => rows.push(value, first, batch),
        }
    }
}

pub(super) fn table_name(
    database: Option<Text<'_>>,
    table: Option<Text<'_>>,
) -> Result<TableName, String> {
    match database.zip(table) {
        Some((Text(database), Text(table))) if !database.is_empty() && !table.is_empty() => {
            Ok(TableName::new(database, table))
        }
        _ => Err("it names no database or no table".to_owned()),
    }
}

/// A ts must fit a signed column, and leave room for the next.
pub(super) fn plausible(ts: Option<CommitTs>) -> Result<Option<CommitTs>, String> {
    match ts {
        Some(ts) if ts > CommitTs::from_millis(u64::MAX) => Err("its ts is out of range".into()),
        ts => Ok(ts.and_then(CommitTs::unless_zero)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        config::{CanalOptions, Format},
        format::{
            Line,
            fixtures::{Table, every_type, schema},
        },
        model::Value,
    };

    #[test]
    fn the_short_cut_reads_our_messages_as_the_parser_does() {
        let format = Format::CanalJson(CanalOptions { tidb_extension: true, ..Default::default() });
        for case in every_type() {
            let columns = [(r#"a"},"old":"#, case.ty.clone()), ("old", case.ty)];
            let table = Table::new(schema(&columns, &[]), &[&[case.value; 2], &[Value::Null; 2]]);
            for line in [Line::Insert(table.row(0)), Line::Delete(table.row(0)), table.update()] {
                let text = table.line(format.clone(), line);
                let text = text.trim_end();
                let rows = |message: CanalMessage<'_>| {
                    let old = message.old.iter().flatten().flatten();
                    let images =
                        Vec::from_iter(old.chain(message.data.iter().flatten()).map(|it| &it.0));
                    format!("{:?} {images:?}", message.op())
                };
                let whole = CanalMessage::parse(text.as_bytes()).unwrap();
                assert_eq!(CanalMessage::parse_own(text.as_bytes()).map(rows), Some(rows(whole)));
                let moved = text.replace("}}", r#","claimCheckLocation":"x"}}"#);
                assert!(CanalMessage::parse_own(moved.as_bytes()).is_none());
            }
        }
    }
}
