//! Makes items of lines and statements, and positions of the boundaries between transactions.

use std::{
    collections::HashMap,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use serde::{Serialize, de::DeserializeOwned};

use super::{Bookmark, Line, Place, STOP_POLL, bookmark::Choice, chunk::Chunk};
use crate::{
    model::{
        CommitTs, DdlKind, Error, Item, Mark, NoOrigins, Notice, Outlet, RawRows, Result,
        SchemaChange, Subject, TableName, TableSchema, TableVersion,
    },
    source::Stretch,
};

/// A chunk ends with the transaction that takes it to this size, or within one at twice the size.
const CHUNK_BYTES: usize = 192 << 10;

/// Base images of several shards can have one ts, and each counts its rows from 0.
const SEQS_OF_A_SHARD: u64 = 1 << 40;

pub(crate) struct Sender<'a, P> {
    stretch: &'a Stretch,
    follows: bool,
    outlet: &'a dyn Outlet,
    /// The reader changes its place as it goes; it counts from the next [`Self::passed`].
    pub(in crate::source) state: Bookmark<P>,
    /// The state after the last whole transaction, and how many of the chunk's lines are before it.
    boundary: (Bookmark<P>, usize),
    /// The last position sent, and whether the boundary is beyond it.
    sent: Bookmark<P>,
    has_moved: bool,
    /// Items of a transaction that is not whole have been sent.
    is_inside: bool,
    in_snapshot: bool,
    /// The ts of the last shard's snapshot, and what is added to the seq of lines at that ts.
    renumbering: (CommitTs, u64),
    chunk: Chunk,
    /// The tables for which a sink may have open files: the version, and whether it has partitions.
    streaming: HashMap<TableName, (CommitTs, bool)>,
}

impl<'a, P: Place> Sender<'a, P> {
    pub(super) fn new(
        state: Bookmark<P>,
        stretch: &'a Stretch,
        follows: bool,
        outlet: &'a dyn Outlet,
    ) -> Self {
        Self {
            stretch,
            follows,
            outlet,
            boundary: (state.clone(), 0),
            sent: state.clone(),
            state,
            has_moved: false,
            is_inside: false,
            in_snapshot: false,
            renumbering: Default::default(),
            chunk: Chunk::default(),
            streaming: HashMap::new(),
        }
    }

    /// No later transaction may be sent.
    pub(in crate::source) fn target(&self) -> CommitTs {
        self.stretch.target_ts.unwrap_or(CommitTs(u64::MAX))
    }

    pub(in crate::source) fn is_live(&self) -> bool {
        self.stretch.is_live
    }

    pub(in crate::source) fn follows(&self) -> bool {
        self.follows
    }

    pub(in crate::source) fn wants(&self, schema: &TableSchema) -> bool {
        self.stretch.scope.includes(&schema.name, Some(schema).filter(|s| !s.columns.is_empty()))
    }

    pub(in crate::source) fn wants_name(&self, table: &TableName) -> bool {
        self.stretch.scope.names(table)
    }

    pub(in crate::source) fn should_stop(&self) -> bool {
        self.outlet.wants_to_stop()
    }

    /// Of a table that is wanted. An insert with an odd seq joins the delete before it.
    #[inline]
    pub(in crate::source) fn line(
        &mut self,
        table: &TableVersion,
        mut line: Line<'_>,
    ) -> Result<()> {
        if line.head.id.ts == self.renumbering.0 {
            line.head.id.seq += self.renumbering.1;
        }
        let since = table.since.max(self.state.oldest_version);
        let mut number = self.chunk.find(table, since);
        if number.is_some_and(|number| self.chunk.join(number, line).is_some()) {
            return Ok(());
        }
        if self.chunk.bytes() >= 2 * CHUNK_BYTES {
            self.send_inside()?;
            number = None;
        }
        let number = match number {
            Some(number) => number,
            None => {
                let has_partitions = line.head.partition != 0;
                let name = &table.schema.name;
                let before = self.streaming.insert(name.clone(), (since, has_partitions));
                if before.is_some_and(|(was, _)| was > since) {
                    return Err(overlap(name, line.head.id.ts));
                }
                if let Some((was, had_partitions)) = before
                    && was != since
                    && (had_partitions || has_partitions)
                {
                    self.end_files(name, line.head.id.ts)?;
                }
                self.chunk.add_table(TableVersion { schema: table.schema.clone(), since })
            }
        };
        self.chunk.push(number, line);
        Ok(())
    }

    /// Leaves it out, or hides it, as the scope says.
    pub(in crate::source) fn statement(&mut self, mut change: SchemaChange) -> Result<()> {
        let (is_wanted, was_wanted) = match &change.subject {
            Subject::Database(_) if Notice::of(&change)?.is_some() => (true, false),
            Subject::Database(name) => (self.stretch.scope.names_database(name), false),
            Subject::Table(schema) => {
                let names = change.renamed_from.iter().chain([&schema.name]);
                let had_rows = names.filter_map(|name| self.streaming.remove(name)).count() > 0;
                let old_name = change.renamed_from.as_ref();
                (self.wants(schema), had_rows || old_name.is_some_and(|old| self.wants_name(old)))
            }
        };
        if !is_wanted && !was_wanted {
            return Ok(());
        }
        change.hidden |= !is_wanted;
        self.send_inside()?;
        self.outlet.send(Item::Schema(change, Arc::new(NoOrigins)))
    }

    /// A statement ends a table's open files; a snapshot or a version without a statement does
    /// not. So that the older files still come first, this sends one that does nothing.
    fn end_files(&mut self, table: &TableName, ts: CommitTs) -> Result<()> {
        let subject = Subject::Database(table.database.clone());
        let change = SchemaChange::new(ts, subject, DdlKind::None, String::new());
        self.statement(SchemaChange { hidden: true, ..change })
    }

    /// Sends the lines that `read` gives as all of the table's rows, unless an earlier run has.
    /// False if `read` says that it stopped short.
    pub(in crate::source) fn snapshot(
        &mut self,
        table: &TableVersion,
        read: impl FnOnce(&mut Self) -> Result<bool>,
    ) -> Result<bool> {
        let (name, ts) = (&table.schema.name, table.since);
        // As a snapshot, it would replace the other shards' rows too.
        if self.stretch.scope.router.merged_into(name).is_some() {
            let earlier = if self.renumbering.0 == ts { self.renumbering.1 } else { 0 };
            self.renumbering = (ts, earlier + SEQS_OF_A_SHARD);
            self.statement(SchemaChange::unprompted(table))?;
            return read(self);
        }
        let choice = Choice::to_json(name)?;
        if self.stretch.marks.iter().any(|mark| mark.ts == ts && mark.choice == choice) {
            return Ok(true);
        }
        if self.streaming.remove(name).is_some() {
            self.end_files(name, ts)?;
        }
        self.send_inside()?;
        self.outlet.send(Item::SnapshotBegan(SchemaChange::unprompted(table)))?;
        self.in_snapshot = true;
        if !read(self)? {
            return Ok(false);
        }
        self.flush()?;
        self.in_snapshot = false;
        self.streaming.remove(name);
        let earlier = self.stretch.marks.last().map_or(0, |mark| mark.serial);
        self.state.marks = self.state.marks.max(earlier) + 1;
        let mark = Mark { serial: self.state.marks, ts, choice };
        self.outlet.send(Item::SnapshotEnded(name.clone(), mark)).map(|()| true)
    }

    /// The snapshots that earlier runs delivered up to `ts` are behind the position.
    pub(in crate::source) fn pass_snapshots(&mut self, ts: CommitTs) {
        let marks = &self.stretch.marks;
        if let Some(last) = marks[..marks.partition_point(|mark| mark.ts <= ts)].last() {
            self.state.marks = self.state.marks.max(last.serial);
        }
    }

    /// The next choice that an earlier run made, if it came further than this one has.
    pub(in crate::source) fn chosen<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let marks = &self.stretch.marks;
        let next = marks.get(marks.partition_point(|mark| mark.serial <= self.state.marks));
        next.map(|mark| Choice::from_json(&mark.choice)).transpose()
    }

    /// Records a new choice, so that a replay makes it too. It is carried out by `ts`.
    pub(in crate::source) fn choose(&self, ts: CommitTs, choice: impl Serialize) -> Result<()> {
        let (serial, choice) = (self.state.marks + 1, Choice::to_json(choice)?);
        self.outlet.send(Item::Mark(Mark { serial, ts, choice }))
    }

    /// The choice has been carried out, and no later position needs it.
    pub(in crate::source) fn pass_choice(&mut self) {
        self.state.marks += 1;
    }

    /// Every transaction up to `ts` has been given, whole.
    #[inline]
    pub(in crate::source) fn passed(&mut self, ts: CommitTs) -> Result<()> {
        if ts > self.state.ts {
            self.stretch.progress.note_reading(ts.millis());
        }
        self.state.ts = self.state.ts.max(ts);
        self.boundary = (self.state.clone(), self.chunk.line_count());
        self.has_moved = true;
        if mem::take(&mut self.is_inside) || self.chunk.bytes() >= CHUNK_BYTES {
            self.settle()?;
        }
        Ok(())
    }

    /// Between transactions: sends what has been given, and waits. False if the source should end.
    pub(in crate::source) fn wait(&mut self, pause: Duration) -> Result<bool> {
        self.settle()?;
        if !self.follows || self.state.ts >= self.target() {
            return Ok(false);
        }
        self.stretch.progress.note_idle(self.state.ts);
        self.stretch.progress.heartbeats.add(1);
        let until = Instant::now() + pause;
        while !self.should_stop() && Instant::now() < until {
            std::thread::sleep(STOP_POLL);
        }
        Ok(!self.should_stop())
    }

    pub(super) fn finish(mut self) -> Result<Bookmark<P>> {
        if !self.is_inside {
            self.chunk.truncate(self.boundary.1);
            self.settle()?;
        }
        Ok(self.sent)
    }

    /// The chunk must end at the boundary.
    fn settle(&mut self) -> Result<()> {
        self.flush()?;
        if mem::take(&mut self.has_moved) {
            self.sent = self.boundary.0.clone();
            self.outlet.send(Item::Position(Arc::new(self.sent.clone())))?;
        }
        Ok(())
    }

    /// Sends the chunk ahead of something that belongs to a transaction which is not whole yet.
    fn send_inside(&mut self) -> Result<()> {
        let is_whole = !self.is_inside && self.chunk.line_count() == self.boundary.1;
        self.is_inside = true;
        if is_whole { self.settle() } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        self.boundary.1 = 0;
        let chunk = Box::new(mem::take(&mut self.chunk));
        match (chunk.line_count(), self.in_snapshot) {
            (0, _) => Ok(()),
            (_, true) => self.outlet.send(Item::SnapshotRows(chunk)),
            (_, false) => self.outlet.send(Item::Rows(chunk, Arc::new(NoOrigins))),
        }
    }
}

/// Only workers write such a lake, from a topic that has no commit ts.
fn overlap(table: &TableName, ts: CommitTs) -> Error {
    Error::needs_person(
        format!("{table}: at ts {ts}, rows of an earlier version follow those of a later one"),
        "the partitions that the lake was written from have no common order; read the topic \
         itself, or leave the table out in filter.rules",
    )
}
