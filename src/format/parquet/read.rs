//! Reads our Parquet files back into the very values that were written.

use std::{collections::HashMap, ops::Range};

use bytes::Bytes;
use parquet::{
    column::reader::{ColumnReader, ColumnReaderImpl},
    data_type::{ByteArray, DataType},
    file::reader::{FileReader, SerializedFileReader},
};

use super::{
    columns::{ParquetType, file_columns, file_schema},
    values::{date_of, date_time_of, timestamp_of, write_decimal},
};
use crate::model::{
    ColumnType, CommitTs, Date, DateTime, Error, Op, Result, RowBatch, RowId, TableVersion, Time,
    Timestamp, Value,
};

/// A merged file's row groups are bounded only in rows, so the reader keeps to both of these.
const ROWS_AT_ONCE: i64 = 1024;
const BYTES_AT_ONCE: usize = 1 << 20;

#[derive(Clone)]
enum Cell {
    Null,
    Number(i128),
    Float(f32),
    Double(f64),
    Bytes(ByteArray),
}

/// Hands the file's lines to `each`, in order and in small batches. A `U` line has its new row as
/// its old row too.
pub(crate) fn read_parquet(
    file: Bytes,
    table: &TableVersion,
    each: &mut dyn FnMut(RowBatch) -> Result<()>,
) -> Result<()> {
    let columns = file_columns(&table.schema);
    let file = SerializedFileReader::new(file).map_err(|_| damaged())?;
    let expected = file_schema(&columns).map_err(Error::internal)?;
    if file.metadata().file_metadata().schema().get_fields() != expected.get_fields() {
        return Err(damaged());
    }
    let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
    for group in 0..file.num_row_groups() {
        let group = file.get_row_group(group).map_err(|_| damaged())?;
        let readers = (0..columns.len()).map(|column| group.get_column_reader(column).ok());
        let mut readers: Vec<_> = readers.collect::<Option<_>>().ok_or_else(damaged)?;
        let row_bytes = group.metadata().total_byte_size() / group.metadata().num_rows().max(1);
        let rows = (BYTES_AT_ONCE as i64 / row_bytes.max(1)).clamp(1, ROWS_AT_ONCE) as usize;
        loop {
            let cells = readers.iter_mut().map(|reader| next_cells(reader, rows));
            let cells = cells.collect::<Option<Vec<_>>>();
            let cells = cells.filter(|all| all.iter().all(|one| one.len() == all[0].len()));
            let cells = cells.ok_or_else(damaged)?;
            if cells[0].is_empty() {
                break;
            }
            let mut left = 0..cells[0].len();
            while !left.is_empty() {
                each(next_batch(&cells, &mut left, &names, table).ok_or_else(damaged)?)?;
            }
        }
    }
    Ok(())
}

/// Without the library's own message, which can quote the file.
fn damaged() -> Error {
    Error::needs_person(
        "it is not the Parquet file of this table that lakefeed wrote",
        "put it back from a backup or an earlier object version",
    )
}

fn next_cells(reader: &mut ColumnReader, rows: usize) -> Option<Vec<Cell>> {
    fn read<T: DataType>(
        from: &mut ColumnReaderImpl<T>,
        rows: usize,
        cell: impl Fn(T::T) -> Cell,
    ) -> Option<Vec<Cell>> {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        from.read_records(rows, Some(&mut levels), None, &mut values).ok()?;
        let mut cells = values.into_iter().map(cell);
        if levels.is_empty() {
            return Some(cells.collect());
        }
        levels
            .iter()
            .map(|level| if *level == 1 { cells.next() } else { Some(Cell::Null) })
            .collect()
    }
    match reader {
        ColumnReader::BoolColumnReader(from) => read(from, rows, |v| Cell::Number(v.into())),
        ColumnReader::Int32ColumnReader(from) => read(from, rows, |v| Cell::Number(v.into())),
        ColumnReader::Int64ColumnReader(from) => read(from, rows, |v| Cell::Number(v.into())),
        ColumnReader::FloatColumnReader(from) => read(from, rows, Cell::Float),
        ColumnReader::DoubleColumnReader(from) => read(from, rows, Cell::Double),
        ColumnReader::ByteArrayColumnReader(from) => read(from, rows, Cell::Bytes),
        ColumnReader::FixedLenByteArrayColumnReader(from) => read(from, rows, |value| {
            let sign = if value.data().first() >= Some(&0x80) { -1 } else { 0 };
            Cell::Number(value.data().iter().fold(sign, |n, byte| n << 8 | i128::from(*byte)))
        }),
        ColumnReader::Int96ColumnReader(_) => None,
    }
}

/// Cells share the values of a dictionary, which a batch holds once for each row.
fn next_batch(
    cells: &[Vec<Cell>],
    left: &mut Range<usize>,
    names: &[&str],
    table: &TableVersion,
) -> Option<RowBatch> {
    let (own, [ops, commit_ts, seqs, _, _, exact @ ..]) =
        cells.split_at_checked(table.schema.columns.len())?
    else {
        return None;
    };
    let number =
        |cell: &Cell| if let Cell::Number(n) = cell { u64::try_from(*n).ok() } else { None };
    let mut batch = RowBatch::new(table.clone());
    while batch.text_bytes() < BYTES_AT_ONCE
        && let Some(row) = left.next()
    {
        let Cell::Bytes(op) = &ops[row] else { return None };
        let (op, images) = match op.data() {
            b"I" => (Op::Insert, 1),
            b"U" => (Op::Update, 2),
            b"D" => (Op::Delete, 1),
            _ => return None,
        };
        let exact: HashMap<String, String> = match exact.first().map(|cells| &cells[row]) {
            Some(Cell::Bytes(json)) => serde_json::from_slice(json.data()).ok()?,
            _ => HashMap::new(),
        };
        let id = RowId { ts: CommitTs(number(&commit_ts[row])?), seq: number(&seqs[row])? };
        batch.begin(id, op, 0, 0);
        for _ in 0..images {
            for ((cells, column), name) in own.iter().zip(&table.schema.columns).zip(names) {
                match exact.get(*name) {
                    Some(text) => batch.push(exact_date(text, &column.ty)?),
                    None => push(&mut batch, &cells[row], &column.ty)?,
                }
            }
        }
    }
    Some(batch)
}

fn push(batch: &mut RowBatch, cell: &Cell, ty: &ColumnType) -> Option<()> {
    use ColumnType as T;
    let value = match (cell, ty) {
        (Cell::Null, _) => Value::Null,
        (Cell::Float(number), _) => Value::Float(*number),
        (Cell::Double(number), _) => Value::Double(*number),
        (&Cell::Number(unscaled), T::Decimal { scale, .. }) => {
            let written = batch.push_written::<()>(|out| {
                write_decimal(out, unscaled, *scale);
                Ok(())
            });
            return written.ok();
        }
        (&Cell::Number(n), T::Int { unsigned: false, .. }) => Value::Int(n as i64),
        (&Cell::Number(n), _) => match ParquetType::of(ty) {
            ParquetType::Date => Value::Date(date_of(n as i64)?),
            ParquetType::Timestamp { is_instant: true } => {
                Value::Timestamp(timestamp_of(n as i64)?)
            }
            ParquetType::Timestamp { .. } => Value::DateTime(date_time_of(n as i64)?),
            _ => Value::UInt(n.try_into().ok()?),
        },
        (Cell::Bytes(bytes), _) if ty.is_binary() => Value::Bytes(bytes.data()),
        (Cell::Bytes(bytes), _) => {
            let text = simdutf8::basic::from_utf8(bytes.data()).ok()?;
            let place = |members: &[String], label: &str| members.iter().position(|m| m == label);
            match ty {
                T::Enum { members } => {
                    Value::UInt(place(members, text).map_or(0, |at| at as u64 + 1))
                }
                T::Set { .. } if text.is_empty() => Value::UInt(0),
                T::Set { members } => {
                    let bit = |label| 1u64.checked_shl(place(members, label)? as u32);
                    Value::UInt(
                        text.split(',').try_fold(0, |mask, label| Some(mask | bit(label)?))?,
                    )
                }
                T::Time { .. } => {
                    let sign = if text.starts_with('-') { -1 } else { 1 };
                    let [hours, minutes, seconds, micros] = clock(text.trim_start_matches('-'))?;
                    let seconds =
                        (i64::from(hours) * 60 + i64::from(minutes)) * 60 + i64::from(seconds);
                    Value::Time(Time { micros: sign * (seconds * 1_000_000 + i64::from(micros)) })
                }
                _ => Value::Bytes(text.as_bytes()),
            }
        }
    };
    batch.push(value);
    Some(())
}

fn exact_date(text: &str, ty: &ColumnType) -> Option<Value<'static>> {
    let part = |range: Range<usize>| text.get(range)?.parse::<u16>().ok();
    let date = Date { year: part(0..4)?, month: part(5..7)? as u8, day: part(8..10)? as u8 };
    Some(match ty {
        ColumnType::Date => Value::Date(date),
        ColumnType::Timestamp { .. } => Value::Timestamp(Timestamp::default()),
        ColumnType::DateTime { .. } => {
            let [hour, minute, second, micros] = clock(text.get(11..)?)?;
            let [hour, minute, second] = [hour, minute, second].map(|part| part as u8);
            Value::DateTime(DateTime { date, hour, minute, second, micros })
        }
        _ => return None,
    })
}

/// Hours, minutes, seconds and microseconds.
fn clock(text: &str) -> Option<[u32; 4]> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut parts = whole.split(':').map(|part| part.parse::<u16>().ok().map(u32::from));
    let micros = format!("{fraction:0<6.6}").parse().ok()?;
    Some([parts.next()??, parts.next()??, parts.next()??, micros])
}
