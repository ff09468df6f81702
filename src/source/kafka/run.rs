//! One reading of a source's inputs: it gathers rows into chunks, and sends items in order.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    KafkaSource, Place, Until,
    chunk::{Chunk, Plan},
    dead_letters::Rejects,
    input::Input,
    message::{Message, OwnedMessage},
    place::TopicKind,
};
use crate::{
    lake::{Partition, Pointer},
    model::{
        CommitTs, Error, Item, NoOrigins, Notice, Outlet, Position, RawRows, Result, RowId,
        SchemaChange, Subject, TableSchema,
    },
    source::Stretch,
};

const CHUNK_BYTES: usize = 512 << 10;
/// How long a source waits before it looks whether it should stop.
const POLL: Duration = Duration::from_millis(50);
const GROUP_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Run<'a> {
    pub(super) source: &'a KafkaSource,
    pub(super) stretch: &'a Stretch,
    pub(super) until: Until,
    /// Readers change it as they go; it counts from the next [`Self::settle`].
    pub(super) place: Place,
    pub(super) inputs: Vec<Input>,
    pub(super) rejects: Rejects,
    outlet: &'a dyn Outlet,
    chunk: Option<Chunk>,
    is_of_snapshot: bool,
    /// The last position sent, and whether any item has followed it.
    sent: Place,
    has_sent_items: bool,
    has_had_rows: bool,
    tombstones: u64,
    told_group: Instant,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        source: &'a KafkaSource,
        place: Place,
        (stretch, until): (&'a Stretch, Until),
        outlet: &'a dyn Outlet,
    ) -> Result<Self> {
        source.seat.begin_trail(&place);
        let dead_letters = source.dead_letters.clone();
        let mut run = Self {
            source,
            stretch,
            until,
            sent: place.clone(),
            place,
            inputs: Vec::new(),
            rejects: Rejects { partitions: Arc::default(), dead_letters },
            outlet,
            chunk: None,
            is_of_snapshot: false,
            has_sent_items: false,
            has_had_rows: false,
            tombstones: 0,
            told_group: Instant::now(),
        };
        run.open_inputs().map(|()| run)
    }

    pub(super) fn add_input(&mut self, partition: &Partition) -> Result<()> {
        self.source.add(&mut self.place, partition)?;
        self.open_inputs()
    }

    fn open_inputs(&mut self) -> Result<()> {
        let (source, all) = (self.source, &self.place.inputs);
        self.rejects.partitions = all.iter().map(|input| input.partition.clone()).collect();
        let memory = source.memory / 16 / all.len().max(1) as u64;
        for (number, input) in all.iter().enumerate().skip(self.inputs.len()) {
            let from = (number, &input.partition, self.place.first_needed(number));
            self.inputs.push(Input::open(source, from, self.until != Until::Stopped, memory)?);
        }
        Ok(())
    }

    pub(super) fn target(&self) -> CommitTs {
        self.stretch.target_ts.unwrap_or(CommitTs(u64::MAX))
    }

    pub(super) fn should_stop(&self) -> bool {
        self.outlet.wants_to_stop() || self.place.ts() >= self.target()
    }

    pub(super) fn wants(&self, schema: &TableSchema) -> bool {
        self.stretch.scope.includes(&schema.name, Some(schema).filter(|s| !s.columns.is_empty()))
    }

    /// Sends the rows so far, and waits a little for an input. False if nothing more will come.
    pub(super) fn wait_for(&mut self, input: usize) -> Result<bool> {
        self.flush()?;
        if self.inputs[input].is_at_end() {
            self.stretch.progress.heartbeats.add(1);
            self.report_tombstones();
        }
        // TiCDC's rows may be waiting for a watermark, so only that says how far its topic is.
        let may_hold_rows =
            self.place.kind == Some(TopicKind::Watermarked) || self.has_unsettled_items();
        if !may_hold_rows && self.inputs.iter().all(Input::is_at_end) {
            self.stretch.progress.note_idle(self.place.ts());
        }
        self.tell_group();
        if self.inputs[input].has_ended() {
            return Ok(false);
        }
        self.inputs[input].fill(POLL).map(|_| true)
    }

    /// Moves an input's next message into `message`, and the position past it.
    pub(super) fn take(&mut self, input: usize, message: &mut OwnedMessage) {
        self.inputs[input].take(message);
        let offset = &mut self.place.inputs[input].offset;
        *offset = (*offset).max(message.offset + 1);
    }

    /// Moves the position past transactions' markers and aborted messages at the inputs' ends.
    pub(super) fn pass_markers(&mut self) {
        for (input, place) in self.inputs.iter().zip(&mut self.place.inputs) {
            place.offset = place.offset.max(input.next_offset());
        }
    }

    pub(super) fn count_tombstone(&mut self) {
        self.tombstones += 1;
    }

    pub(super) fn rows(
        &mut self,
        plan: &Arc<Plan>,
        first: RowId,
        message: Message<'_>,
        is_of_snapshot: bool,
    ) -> Result<()> {
        if !mem::replace(&mut self.has_had_rows, true) {
            self.warn_if_late(first.ts)?;
        }
        if is_of_snapshot != self.is_of_snapshot || self.is_full() {
            self.flush()?;
            self.is_of_snapshot = is_of_snapshot;
        }
        self.stretch.progress.note_reading(first.ts.millis());
        // The first chunk after a pause is seldom filled.
        let room = if self.inputs[message.input].is_at_end() { 0 } else { CHUNK_BYTES + 4096 };
        let chunk = self.chunk.get_or_insert_with(|| Chunk::new(self.rejects.clone(), room));
        chunk.push(plan, first, message);
        Ok(())
    }

    /// A topic that joins a feed may bring commit ts from before then, which cannot be changed.
    fn warn_if_late(&self, ts: CommitTs) -> Result<()> {
        if let Some(lane) = self.source.seat.lane.as_ref().filter(|_| ts <= self.place.floor)
            && ts <= self.source.runtime.block_on(Pointer::Lake.read(&lane.store))?
        {
            tracing::warn!(
                "{} has rows from ts {ts}, which `metadata` had passed before it joined; whatever \
                 has read the lake that far must read its tables again",
                lane.partition
            );
        }
        Ok(())
    }

    pub(super) fn is_full(&self) -> bool {
        self.chunk.as_ref().is_some_and(|chunk| chunk.bytes() >= CHUNK_BYTES)
    }

    /// Leaves it out, or hides it, as the scope says. A position must come between it and rows.
    pub(super) fn statement(&mut self, mut change: SchemaChange) -> Result<()> {
        let scope = &self.stretch.scope;
        let is_wanted = match &change.subject {
            Subject::Database(name) => Notice::of(&change)?.is_some() || scope.names_database(name),
            Subject::Table(schema) => self.wants(schema),
        };
        let was_wanted = change.renamed_from.as_ref().is_some_and(|old| scope.names(old));
        if change.ts <= self.place.after || !(is_wanted || was_wanted) {
            return Ok(());
        }
        change.hidden |= !is_wanted;
        self.send(Item::Schema(change, Arc::new(NoOrigins)))
    }

    pub(super) fn send(&mut self, item: Item<Box<dyn RawRows>>) -> Result<()> {
        self.flush()?;
        self.has_sent_items = true;
        self.outlet.send(item)
    }

    fn flush(&mut self) -> Result<()> {
        let Some(chunk) = self.chunk.take() else { return Ok(()) };
        self.send(match self.is_of_snapshot {
            true => Item::SnapshotRows(Box::new(chunk)),
            false => Item::Rows(Box::new(chunk), Arc::new(NoOrigins)),
        })
    }

    pub(super) fn has_unsettled_items(&self) -> bool {
        self.has_sent_items || self.chunk.is_some()
    }

    /// Sends the rows so far, and the position after them.
    pub(super) fn settle(&mut self) -> Result<()> {
        self.flush()?;
        let offsets = |place: &Place| Vec::from_iter(place.inputs.iter().map(|it| it.offset));
        let has_ts_moved = self.place.ts() != self.sent.ts();
        if !(self.has_sent_items || has_ts_moved || offsets(&self.place) != offsets(&self.sent)) {
            return Ok(());
        }
        if has_ts_moved && self.place.kind != Some(TopicKind::Plain) {
            self.require_all_partitions()?;
        }
        self.sent = self.place.clone();
        self.source.seat.note(&self.sent, mem::take(&mut self.has_sent_items));
        self.tell_group();
        self.outlet.send(Item::Position(Arc::new(self.sent.clone())))
    }

    /// A watermark says nothing of a partition that is not being read. Workers see to that when
    /// they raise the lake's checkpoint.
    pub(super) fn require_all_partitions(&self) -> Result<()> {
        if self.source.seat.lane.is_some() {
            return Ok(());
        }
        let mut all = self.source.topics.partitions()?.into_iter();
        all.find(|found| self.source.partitions.binary_search(found).is_err())
            .map_or(Ok(()), |new| {
                Err(Error::transient(format!("{new} is new"), "run the same command again"))
            })
    }

    fn tell_group(&mut self) {
        if self.told_group.elapsed() >= GROUP_INTERVAL {
            self.told_group = Instant::now();
            self.source.tell_group(CommitTs(self.stretch.progress.checkpoint_ts.get()), false);
        }
    }

    /// In powers of ten, since a topic may have one after each delete.
    fn report_tombstones(&mut self) {
        let count = self.source.seat.count_tombstones(mem::take(&mut self.tombstones));
        if let Some(count) = count {
            tracing::info!("{}: tombstones skipped so far: {count}", self.place);
        }
    }

    pub(super) fn finish(mut self) -> Place {
        self.report_tombstones();
        self.sent
    }
}
