//! Data files back into rows. Errors name the line and the column, never a value.

mod canal;
#[cfg(feature = "kafka")]
mod canal_envelope;
mod csv;
mod csv_fields;
#[cfg(feature = "kafka")]
mod debezium;
#[cfg(feature = "kafka")]
mod debezium_values;
#[cfg(feature = "kafka")]
mod envelope;
mod input;
mod json;
pub(crate) mod row_codec;
#[cfg(test)]
mod tests;
mod text;

use bytes::Bytes;

use super::{compression::decompress, parquet::read_parquet};
use crate::{
    config::{Format, Output},
    model::{CommitTs, Error, Result, RowBatch, RowId, TableVersion},
};
pub(crate) use canal::{CanalMessage, CanalRows};
pub(crate) use csv::guess_csv_fields;
#[cfg(feature = "kafka")]
pub(crate) use envelope::{Columns, Content, Envelope, MessageRows};
use input::Input;
pub(crate) use text::push_text;

const BATCH_LINES: usize = 1024;
const BATCH_BYTES: usize = 256 << 10;

/// What a line of text says about its place in the stream.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LineHead {
    pub(crate) commit_ts: Option<CommitTs>,
    /// canal-json's `es`.
    pub(crate) commit_millis: Option<u64>,
    /// It is marked as the second of an update's two lines.
    pub(crate) is_new_half: bool,
}

/// Gives a line its identity, or says in a clause why it can have none.
pub(crate) type Identify<'a> = &'a mut dyn FnMut(LineHead) -> Result<RowId, String>;

/// Hands the lines of one of our data files to `each`, in order and in small batches, with one
/// change for each line. `ids` has one identity for each line of text; Parquet holds its own.
///
/// An update with no old image has its new row as its old row too, and a delete that holds only
/// the key has NULL in its other columns. A TIMESTAMP in text that falls in an hour which the zone
/// repeats is read as the earlier of the two instants.
pub(crate) fn read_file(
    file: Bytes,
    output: &Output,
    table: &TableVersion,
    ids: &mut dyn Iterator<Item = RowId>,
    each: &mut dyn FnMut(RowBatch) -> Result<()>,
) -> Result<()> {
    if let Format::Parquet(_) = output.format {
        return read_parquet(file, table, each);
    }
    let mut identify = |head: LineHead| match ids.next() {
        Some(id) if head.commit_ts.is_none_or(|ts| ts == id.ts) => Ok(id),
        _ => Err("it is not a line that the lake has on record".to_owned()),
    };
    read_text(&file, output, table, &mut identify, each)?;
    match ids.next() {
        Some(_) => Err(unreadable("it has fewer lines than the lake has on record")),
        None => Ok(()),
    }
}

/// As [`read_file`], for CSV or canal-json whose lines have no identities on record.
pub(crate) fn read_text(
    file: &[u8],
    output: &Output,
    table: &TableVersion,
    identify: Identify<'_>,
    each: &mut dyn FnMut(RowBatch) -> Result<()>,
) -> Result<()> {
    let text = decompress(output.compression, file).map_err(|_| unreadable(input::CORRUPT))?;
    let (mut input, zone) = (Input::new(text), output.zone()?);
    let mut reader: Box<dyn LineReader> = match &output.format {
        Format::Csv(options) => Box::new(csv::Lines::new(options, &output.terminator, zone, table)),
        Format::CanalJson(_) => Box::new(canal::Lines::new(&output.terminator, zone, table)),
        Format::Parquet(_) => return Err(Error::internal("Parquet was read as text")),
    };
    let mut batch = RowBatch::new(table.clone());
    for line in 1u64.. {
        let has_read = reader.read_line(&mut input, identify, &mut batch);
        if !has_read.map_err(|problem| unreadable(&problem).at(format_args!("line {line}")))? {
            break;
        }
        if batch.changes().len() >= BATCH_LINES || batch.text_bytes() >= BATCH_BYTES {
            each(std::mem::replace(&mut batch, RowBatch::new(table.clone())))?;
        }
    }
    if batch.changes().is_empty() { Ok(()) } else { each(batch) }
}

trait LineReader {
    /// False at the end of the file. After an error the batch is of no use.
    fn read_line(
        &mut self,
        input: &mut Input<'_>,
        identify: Identify<'_>,
        batch: &mut RowBatch,
    ) -> Result<bool, String>;
}

fn unreadable(problem: &str) -> Error {
    Error::needs_person(problem, "put the file back from a backup or an earlier object version")
}
