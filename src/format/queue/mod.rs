//! Rows, statements and watermarks as the keys and values of messages. `docs/kafka-sink.md`
//! describes them.

mod avro;
mod canal;
mod debezium;
mod debezium_fields;
mod values;

pub(crate) use avro::AvroSchemas;
pub(crate) use canal::claim_ticket;
use jiff::tz::TimeZone;
pub(crate) use values::key_text;

use super::{
    Line,
    canal::{CLOCK_DIGITS, CanalEncoder, clock_digits},
};
use crate::{
    config::Protocol,
    model::{CommitTs, Result, Row, SchemaChange, Subject, TableSchema},
};

/// How one feed spells its messages.
pub(crate) struct Codec {
    pub(crate) protocol: Protocol,
    /// Where TIMESTAMP values are read off the clock.
    pub(crate) zone: TimeZone,
    /// The changefeed's id, which begins the names of schemas.
    pub(crate) feed: String,
}

/// A message that is no row. An empty key stands for none.
#[derive(Default)]
pub(crate) struct Note {
    pub(crate) key: Vec<u8>,
    pub(crate) value: Vec<u8>,
}

/// What a row's message says beside the row.
#[derive(Clone, Copy)]
pub(crate) struct Occasion {
    pub(crate) ts: CommitTs,
    pub(crate) now_millis: u64,
    pub(crate) is_snapshot: bool,
}

impl Codec {
    /// Fails if the protocol cannot carry the table.
    pub(crate) fn row_writer(&self, schema: &TableSchema) -> Result<RowWriter> {
        Ok(RowWriter(match &self.protocol {
            Protocol::CanalJson(options) => {
                Writer::Canal(CanalEncoder::new(options, "", &self.zone, schema).into())
            }
            Protocol::Debezium(options) => {
                Writer::Debezium(debezium::Encoder::new(options, &self.feed, schema).into())
            }
            Protocol::Avro(options, _) => {
                Writer::Avro(avro::Encoder::new(options, self, schema)?.into())
            }
        }))
    }

    /// Nothing if the protocol has no message for it.
    pub(crate) fn statement(&self, change: &SchemaChange, now_millis: u64) -> Option<Note> {
        match &self.protocol {
            Protocol::CanalJson(options) => Some(canal::statement(options, change, now_millis)),
            Protocol::Debezium(options) => {
                Some(debezium::statement(options, &self.feed, change, now_millis))
            }
            Protocol::Avro(options, _) => options.with_watermarks.then(|| avro::statement(change)),
        }
    }

    /// Nothing if the protocol has no message for it.
    pub(crate) fn watermark(&self, ts: CommitTs, now_millis: u64) -> Option<Note> {
        match &self.protocol {
            Protocol::CanalJson(options) => {
                options.tidb_extension.then(|| canal::watermark(ts, now_millis))
            }
            Protocol::Debezium(options) => options
                .tidb_extension
                .then(|| debezium::watermark(options, &self.feed, ts, now_millis)),
            Protocol::Avro(options, _) => options.with_watermarks.then(|| avro::watermark(ts)),
        }
    }
}

/// Writes the rows of one table version.
pub(crate) struct RowWriter(Writer);

enum Writer {
    Canal(Box<CanalEncoder>),
    Debezium(Box<debezium::Encoder>),
    Avro(Box<avro::Encoder>),
}

impl RowWriter {
    /// If there are any, each key and value must be sent after its schema's id.
    pub(crate) fn schemas(&self) -> Option<&AvroSchemas> {
        match &self.0 {
            Writer::Avro(avro) => Some(&avro.schemas),
            Writer::Canal(_) | Writer::Debezium(_) => None,
        }
    }

    /// What must be sent after each key and each value. A schema can be a hundred times the size of
    /// its row, so it does not wait in memory with each.
    pub(crate) fn endings(&self) -> [&[u8]; 2] {
        match &self.0 {
            Writer::Debezium(debezium) => debezium.endings.each_ref().map(String::as_bytes),
            Writer::Canal(_) | Writer::Avro(_) => [&[]; 2],
        }
    }

    /// Appends nothing for a message without a key.
    pub(crate) fn write_key(&self, out: &mut Vec<u8>, row: Row<'_>) -> Result<()> {
        match &self.0 {
            Writer::Canal(_) => {}
            Writer::Debezium(debezium) => debezium.write_key(out, row),
            Writer::Avro(avro) => avro.write_key(out, row)?,
        }
        Ok(())
    }

    /// Appends nothing for a tombstone.
    pub(crate) fn write_value(
        &self,
        out: &mut Vec<u8>,
        line: Line<'_>,
        at: Occasion,
    ) -> Result<()> {
        match &self.0 {
            Writer::Canal(canal) => {
                let clock = canal.write(out, at.ts, line);
                out[clock..][..CLOCK_DIGITS].copy_from_slice(&clock_digits(at.now_millis));
            }
            Writer::Debezium(debezium) => debezium.write_value(out, line, at),
            Writer::Avro(avro) => avro.write_value(out, line, at.ts)?,
        }
        Ok(())
    }
}

/// The database, and the table unless the statement is about a database.
fn names_of(change: &SchemaChange) -> (&str, &str) {
    match &change.subject {
        Subject::Database(name) => (name, ""),
        Subject::Table(schema) => (&schema.name.database, &schema.name.table),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::{
        config::{AvroOptions, DebeziumOptions},
        format::fixtures::{INT, Table, schema},
        model::{ColumnType, Date, Filler, Value},
    };

    fn debezium_in(zone: &str) -> Codec {
        let protocol = Protocol::Debezium(DebeziumOptions::default());
        Codec { protocol, zone: TimeZone::get(zone).unwrap(), feed: "feed".to_owned() }
    }

    #[test]
    fn avros_default_of_a_timestamp_is_in_the_zone_of_its_values() {
        for (in_utc, in_tokyo) in [
            ("2026-01-31 20:05:00.10", "2026-02-01 05:05:00.10"),
            ("0000-00-00 00:00:00.00", "0000-00-00 00:00:00.00"),
        ] {
            let mut table =
                schema(&[("id", INT), ("at", ColumnType::Timestamp { fraction: 2 })], &[0]);
            table.columns[1].nullable = false;
            table.columns[1].filler = Filler::Value(in_utc.to_owned());
            let codec = debezium_in("Asia/Tokyo");
            let encoder = avro::Encoder::new(&AvroOptions::default(), &codec, &table).unwrap();
            let declared: Json = serde_json::from_str(&encoder.schemas.value).unwrap();
            assert_eq!(declared["fields"][1]["default"], in_tokyo);
        }
    }

    #[test]
    fn debeziums_keys_differ_where_dates_on_no_calendar_do() {
        for ((year, month, day), expected) in [
            ((1970, 1, 1), json!({"day": 0})),
            ((0, 0, 0), json!({"day": 0, "exact.day": "0000-00-00"})),
            ((2024, 2, 31), json!({"day": 0, "exact.day": "2024-02-31"})),
        ] {
            let row = [Value::Date(Date { year, month, day })];
            let table = Table::new(schema(&[("day", ColumnType::Date)], &[0]), &[&row]);
            let (writer, mut key) =
                (debezium_in("UTC").row_writer(table.schema()).unwrap(), vec![]);
            writer.write_key(&mut key, table.row(0)).unwrap();
            key.extend(writer.endings()[0]);
            assert_eq!(serde_json::from_slice::<Json>(&key).unwrap()["payload"], expected);
        }
    }
}
