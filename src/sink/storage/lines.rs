//! Turns changes into encoded lines, grouped by the directory that they belong in.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex},
};

use jiff::tz::TimeZone;

use crate::{
    config::Output,
    format::{Encoded, Encoder, Line},
    lake::Layout,
    model::{
        Change, CommitTs, Op, Result, Row, RowBatch, RowId, TableName, TableSchema, TableVersion,
        lock,
    },
    sink::Prepare,
};

/// Dropped tables leave their encoders behind, so the cache starts afresh at this size.
const MAX_CACHED_ENCODERS: usize = 20_000;

/// Lines of one table version, partition and date, in order.
pub(crate) struct Lines {
    pub(super) table: TableVersion,
    pub(super) encoder: Arc<Encoder>,
    pub(super) partition: u16,
    pub(super) date: String,
    pub(super) encoded: Encoded,
    /// Each line's identity, and the offset at which it ends.
    pub(super) ends: Vec<(RowId, usize)>,
}

impl Lines {
    pub(super) fn id(&self, line: usize) -> RowId {
        self.ends[line].0
    }

    pub(super) fn bytes_of(&self, lines: &Range<usize>) -> Range<usize> {
        let start_of = |line: usize| line.checked_sub(1).map_or(0, |before| self.ends[before].1);
        start_of(lines.start)..start_of(lines.end)
    }

    /// How many lines there are up to and including `id`.
    pub(super) fn count_through(&self, id: RowId) -> usize {
        self.ends.partition_point(|(line, _)| *line <= id)
    }

    /// The lines of the transaction at `ts`.
    pub(super) fn of_transaction(&self, ts: CommitTs) -> Range<usize> {
        self.ends.partition_point(|(id, _)| id.ts < ts)
            ..self.ends.partition_point(|(id, _)| id.ts <= ts)
    }
}

type CachedEncoder = (Arc<TableSchema>, Arc<Encoder>);

pub(crate) struct LineMaker {
    output: Output,
    zone: TimeZone,
    /// Unless it is 0, it takes the place of every row's partition.
    lane: u16,
    pub(super) layout: Layout,
    encoders: Mutex<HashMap<TableName, CachedEncoder>>,
}

impl LineMaker {
    pub(super) fn new(output: &Output, lane: u16) -> Result<Self> {
        Ok(Self {
            lane,
            zone: output.zone()?,
            layout: Layout::new(output),
            output: output.clone(),
            encoders: Mutex::default(),
        })
    }

    pub(super) fn output(&self) -> &Output {
        &self.output
    }

    /// When a day's directory is complete, if the layout marks that.
    pub(super) fn end_of(&self, date: &str) -> Option<CommitTs> {
        self.layout.end_of(date, &self.zone)
    }

    fn encoder(&self, schema: &Arc<TableSchema>) -> Arc<Encoder> {
        let mut cache = lock(&self.encoders);
        if let Some((_, encoder)) = cache.get(&schema.name).filter(|(s, _)| Arc::ptr_eq(s, schema))
        {
            return encoder.clone();
        }
        if cache.len() >= MAX_CACHED_ENCODERS {
            cache.clear();
        }
        let encoder = Arc::new(Encoder::new(&self.output, &self.zone, schema));
        cache.insert(schema.name.clone(), (schema.clone(), encoder.clone()));
        encoder
    }

    /// Whether an update must become a delete and an insert, lest its old key be lost. Without a
    /// key, only the whole old row says which row changed.
    fn splits(&self, schema: &TableSchema, change: &Change, old: Row<'_>, new: Row<'_>) -> bool {
        !self.output.raw_change_event
            && (schema.handle_key.is_empty()
                || change.partition != change.old_partition
                || schema.unique_columns.iter().any(|column| old.get(*column) != new.get(*column)))
    }

    fn write_batch(&self, batch: &RowBatch, made: &mut Vec<Lines>) {
        let schema = &batch.table().schema;
        let mut sorter = Sorter {
            maker: self,
            batch,
            encoder: self.encoder(schema),
            made,
            open: Vec::new(),
            date: String::new(),
            day: None,
            second: None,
            has_begun: false,
        };
        let pairs = sorter.encoder.writes_updates_as_pairs();
        for change in batch.changes() {
            let (id, row) = (change.id, batch.row(change));
            sorter.follow_date(id.ts);
            match (change.op, batch.old_row(change)) {
                (Op::Update, Some(old)) if self.splits(schema, change, old, row) => {
                    let (old, new) = match sorter.encoder.marks_split_updates() {
                        true => (Line::OldHalf(old), Line::NewHalf(row)),
                        false => (Line::Delete(old), Line::Insert(row)),
                    };
                    sorter.write(change.old_partition, id, old);
                    sorter.write(change.partition, id.insert_half(), new);
                }
                (Op::Update, Some(old)) if pairs => {
                    sorter.write(change.partition, id, Line::OldHalf(old));
                    sorter.write(change.partition, id.insert_half(), Line::NewHalf(row));
                }
                (Op::Update, Some(old)) => {
                    sorter.write(change.partition, id, Line::Update { old, new: row })
                }
                (Op::Delete, _) => sorter.write(change.partition, id, Line::Delete(row)),
                _ => sorter.write(change.partition, id, Line::Insert(row)),
            }
        }
    }
}

impl Prepare for LineMaker {
    type Prepared = Vec<Lines>;

    fn prepare(&self, batches: &[RowBatch]) -> Vec<Lines> {
        let mut made = Vec::new();
        batches.iter().for_each(|batch| self.write_batch(batch, &mut made));
        made
    }
}

/// Sends each line of one batch to the [`Lines`] of its partition and date.
struct Sorter<'a> {
    maker: &'a LineMaker,
    batch: &'a RowBatch,
    encoder: Arc<Encoder>,
    made: &'a mut Vec<Lines>,
    /// The current date's partitions, ascending, each with its index in `made`.
    open: Vec<(u16, usize)>,
    date: String,
    day: Option<jiff::civil::Date>,
    second: Option<u64>,
    has_begun: bool,
}

impl Sorter<'_> {
    #[inline]
    fn follow_date(&mut self, ts: CommitTs) {
        if self.second.replace(ts.millis() / 1000) == self.second {
            return;
        }
        let day = self.maker.zone.to_datetime(ts.instant()).date();
        if self.day.replace(day) != self.day {
            self.date = self.maker.layout.date(day);
            self.open.clear();
        }
    }

    #[inline]
    fn write(&mut self, partition: u16, id: RowId, line: Line<'_>) {
        let LineMaker { lane, layout, .. } = self.maker;
        let partition = if *lane == 0 { layout.partition(partition) } else { *lane };
        let index = match self.open.binary_search_by_key(&partition, |(open, _)| *open) {
            Ok(at) => self.open[at].1,
            Err(at) => self.begin(at, partition),
        };
        let lines = &mut self.made[index];
        self.encoder.write(&mut lines.encoded, id, line);
        lines.ends.push((id, lines.encoded.bytes.len()));
    }

    fn begin(&mut self, at: usize, partition: u16) -> usize {
        // Most batches have one partition and one date, so only the first lines get room for all.
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let (bytes, lines) = if is_first {
            (self.encoder.room_for(self.batch), self.batch.changes().len())
        } else {
            (0, 0)
        };
        self.open.insert(at, (partition, self.made.len()));
        self.made.push(Lines {
            table: self.batch.table().clone(),
            encoder: self.encoder.clone(),
            partition,
            date: self.date.clone(),
            encoded: Encoded::with_capacity(bytes),
            ends: Vec::with_capacity(lines),
        });
        self.made.len() - 1
    }
}
