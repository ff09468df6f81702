//! A row as Avro's binary encoding of two flat records, and the schemas of those.
//!
//! A library would build a tree of values for each row. All that is needed here is a varint.

use std::collections::HashSet;

use jiff::tz::TimeZone;
use serde_json::{Value as Json, json};

use super::{
    Codec, Note, names_of,
    values::{allowed, text, tidb_type, unscaled_bytes},
};
use crate::{
    config::AvroOptions,
    format::Line,
    model::{
        Column, ColumnType, CommitTs, Error, Filler, IntSize, Result, Row, SchemaChange,
        TableSchema, Value,
    },
};

const EXTENSION: [(&str, &str); 3] =
    [("_tidb_op", "string"), ("_tidb_commit_ts", "long"), ("_tidb_commit_physical_time", "long")];

/// As JSON.
pub(crate) struct AvroSchemas {
    pub(crate) key: String,
    pub(crate) value: String,
}

pub(super) struct Encoder {
    pub(super) schemas: AvroSchemas,
    fields: Vec<Field>,
    /// In table order.
    key: Vec<usize>,
    with_extension: bool,
    zone: TimeZone,
}

struct Field {
    column: Column,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Int,
    Long,
    Float,
    Double,
    Decimal,
    Bits,
    Bytes,
    Text,
}

impl Encoder {
    pub(super) fn new(options: &AvroOptions, codec: &Codec, schema: &TableSchema) -> Result<Self> {
        if schema.handle_key.is_empty() {
            return Err(Error::needs_person(
                "it has no key, and Avro can only say by a key which row has changed",
                "give it a primary key, set ignore-ineligible-table, or use another protocol",
            ));
        }
        let field =
            |column: &Column| Field { form: form_of(&column.ty, options), column: column.clone() };
        let fields = Vec::from_iter(schema.columns.iter().map(field));
        let mut key = schema.handle_key.clone();
        key.sort_unstable();

        let named = fields.iter().zip(field_names(schema));
        let mut declared =
            Vec::from_iter(named.map(|(field, name)| declare(field, name, &codec.zone)));
        let of_key = Vec::from_iter(key.iter().map(|at| declared[*at].clone()));
        for (name, ty) in EXTENSION.iter().filter(|_| options.tidb_extension) {
            let default = if *ty == "string" { json!("") } else { json!(0) };
            declared.push(json!({"name": name, "type": ty, "default": default}));
        }
        let namespace = [&codec.feed, &schema.name.database].map(|part| avro_name(part)).join(".");
        let record = |fields| {
            let name = record_name(&schema.name.table);
            json!({"type": "record", "name": name, "namespace": namespace, "fields": fields})
                .to_string()
        };
        Ok(Self {
            schemas: AvroSchemas { key: record(of_key), value: record(declared) },
            fields,
            key,
            with_extension: options.tidb_extension,
            zone: codec.zone.clone(),
        })
    }

    pub(super) fn write_key(&self, out: &mut Vec<u8>, row: Row<'_>) -> Result<()> {
        self.key.iter().try_for_each(|at| self.fields[*at].write(out, row.get(*at), &self.zone))
    }

    pub(super) fn write_value(
        &self,
        out: &mut Vec<u8>,
        line: Line<'_>,
        ts: CommitTs,
    ) -> Result<()> {
        let (op, row) = match line {
            Line::Insert(row) | Line::NewHalf(row) => (b"c", row),
            Line::Update { new, .. } => (b"u", new),
            Line::Delete(_) | Line::OldHalf(_) => return Ok(()),
        };
        for (field, value) in self.fields.iter().zip(row.values()) {
            field.write(out, value, &self.zone)?;
        }
        if self.with_extension {
            put_bytes(out, op);
            put_long(out, ts.0 as i64);
            put_long(out, ts.millis() as i64);
        }
        Ok(())
    }
}

impl Field {
    fn write(&self, out: &mut Vec<u8>, value: Value<'_>, zone: &TimeZone) -> Result<()> {
        let refuse = |what: &str, remedy| {
            Err(Error::needs_person(format!("column `{}` holds {what}", self.column.name), remedy))
        };
        if self.column.nullable {
            put_long(out, (value != Value::Null).into());
        }
        match (self.form, value) {
            (_, Value::Null) if self.column.nullable => {}
            (_, Value::Null) => {
                return refuse("NULL, though it is NOT NULL", "use another protocol for its table");
            }
            (Form::Decimal, _) => put_bytes(out, &unscaled_bytes(value)),
            (_, Value::Bytes(bytes)) => put_bytes(out, bytes),
            (Form::Text, _) => {
                let start = out.len();
                text(out, &self.column.ty, value, zone);
                let end = out.len();
                put_long(out, (end - start) as i64);
                out[start..].rotate_left(end - start);
            }
            (Form::Bits, _) => put_bytes(out, &bit_bytes(value.as_id())),
            (_, Value::Int(number)) => put_long(out, number),
            (_, Value::Float(number)) => out.extend(number.to_le_bytes()),
            (_, Value::Double(number)) => out.extend(number.to_le_bytes()),
            _ => match value.as_id().try_into() {
                Ok(number) => put_long(out, number),
                Err(_) => {
                    let remedy = "set avro-bigint-unsigned-handling-mode=string";
                    return refuse("a number too large for Avro's long", remedy);
                }
            },
        }
        Ok(())
    }

    /// What a reader gives the rows that were written before the column was added.
    fn default(&self, zone: &TimeZone) -> Option<Json> {
        let Filler::Value(text) = &self.column.filler else { return None };
        let latin1 = |bytes: Vec<u8>| json!(String::from_iter(bytes.into_iter().map(char::from)));
        Some(match self.form {
            Form::Int | Form::Long => json!(text.parse::<i64>().ok()?),
            Form::Float | Form::Double => json!(text.parse::<f64>().ok()?),
            Form::Decimal => latin1(unscaled_bytes(Value::Bytes(text.as_bytes()))),
            Form::Bits => latin1(bit_bytes(text.parse().ok()?)),
            Form::Bytes => latin1(hex_simd::decode_to_vec(text).ok()?),
            Form::Text if matches!(self.column.ty, ColumnType::Timestamp { .. }) => {
                json!(reading_in(zone, text).as_ref().unwrap_or(text))
            }
            Form::Text => json!(text),
        })
    }
}

/// Nothing for the zero TIMESTAMP, which is the same in every zone.
fn reading_in(zone: &TimeZone, in_utc: &str) -> Option<String> {
    let (seconds, fraction) = in_utc.split_at_checked("2026-01-31 08:05:00".len())?;
    let instant = TimeZone::UTC.to_timestamp(seconds.parse().ok()?).ok()?;
    Some(format!("{}{fraction}", zone.to_datetime(instant).strftime("%F %T")))
}

fn form_of(ty: &ColumnType, options: &AvroOptions) -> Form {
    match *ty {
        ColumnType::Int { size, unsigned, .. } => match (size, unsigned) {
            (IntSize::Big, true) if options.unsigned_bigints_as_text => Form::Text,
            (IntSize::Big, _) | (IntSize::Regular, true) => Form::Long,
            _ => Form::Int,
        },
        ColumnType::Year => Form::Int,
        ColumnType::Float { .. } => Form::Float,
        ColumnType::Double { .. } => Form::Double,
        ColumnType::Decimal { .. } if !options.decimals_as_text => Form::Decimal,
        ColumnType::Bit { .. } => Form::Bits,
        _ if ty.is_binary() => Form::Bytes,
        _ => Form::Text,
    }
}

fn declare(field: &Field, name: String, zone: &TimeZone) -> Json {
    let Field { column, form } = field;
    let primitive = match form {
        Form::Int => "int",
        Form::Long => "long",
        Form::Float => "float",
        Form::Double => "double",
        Form::Decimal | Form::Bits | Form::Bytes => "bytes",
        Form::Text => "string",
    };
    let mut ty = json!({"type": primitive});
    let mut parameters = json!({"tidb_type": tidb_type(&column.ty)});
    match &column.ty {
        ColumnType::Decimal { precision, scale, .. } if *form == Form::Decimal => {
            ty = json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale});
        }
        ColumnType::Bit { bits } => parameters["length"] = json!(bits.to_string()),
        ColumnType::Enum { members } | ColumnType::Set { members } => {
            parameters["allowed"] = json!(allowed(members));
        }
        _ => {}
    }
    ty["connect.parameters"] = parameters;
    // With any other default, Kafka Connect would put that in place of a NULL.
    let (ty, default) = match column.nullable {
        true => (json!(["null", ty]), Some(Json::Null)),
        false => (ty, field.default(zone)),
    };
    let mut declared = json!({"name": name, "type": ty});
    if let Some(default) = default {
        declared["default"] = default;
    }
    if name != column.name {
        declared["doc"] = json!(column.name);
    }
    declared
}

/// Columns whose names Avro cannot spell must not meet under one name. They give way by their ids,
/// which no other column's coming or going changes.
fn field_names(schema: &TableSchema) -> Vec<String> {
    let is_plain = |name: &str| avro_name(name) == name && EXTENSION.iter().all(|e| e.0 != name);
    let plain = schema.columns.iter().map(|column| column.name.clone());
    let mut taken: HashSet<String> = plain.filter(|name| is_plain(name)).collect();
    taken.extend(EXTENSION.map(|(name, _)| name.to_owned()));
    let name = |column: &Column| {
        let mut name = avro_name(&column.name);
        while !is_plain(&column.name) && !taken.insert(name.clone()) {
            name = format!("{name}_{}", column.id);
        }
        name
    };
    schema.columns.iter().map(name).collect()
}

fn avro_name(name: &str) -> String {
    let lead = if name.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
    lead.to_owned() + &name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// No record may have the name of a primitive type.
fn record_name(table: &str) -> String {
    let primitives = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];
    avro_name(table) + if primitives.contains(&table) { "_" } else { "" }
}

/// Big-endian, and at least one.
fn bit_bytes(bits: u64) -> Vec<u8> {
    bits.to_be_bytes()[(bits.leading_zeros() as usize / 8).min(7)..].to_vec()
}

fn put_long(out: &mut Vec<u8>, number: i64) {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

pub(super) fn statement(change: &SchemaChange) -> Note {
    let ((schema, table), kind) = (names_of(change), change.kind as u8);
    let event = json!({
        "query": change.query, "type": kind, "schema": schema, "table": table, "commitTs": change.ts,
    });
    Note { key: Vec::new(), value: format!("\x01{event}").into() }
}

pub(super) fn watermark(ts: CommitTs) -> Note {
    Note { key: Vec::new(), value: [&[2][..], &ts.0.to_be_bytes()].concat() }
}
