//! Turns a log's entries into items, from a sink's place on.
//!
//! A sink forgets a snapshot that has not ended when it restarts. The reader then goes back to
//! where that began, and until it is at the place again sends that table's entries alone.

use std::{collections::HashSet, sync::Arc, time::Duration};

use serde::Deserialize;

use super::{
    Head, Place, Reading, RedoSource, Tail,
    files::Files,
    format::{Cursor, Entry, Flaw, Run, Snapshot, VERSION},
    log::unusable,
    place::{Ended, Pending, unreadable},
    selected::select,
    source::Streamed,
    tail::Kept,
};
use crate::model::{
    CommitTs, Error, Item, Mark, NoOrigins, Outlet, Result, SchemaChange, Subject, TableName,
    TableVersion,
};

/// How often a waiting reader looks whether it should stop.
const STOP_POLL: Duration = Duration::from_millis(50);

pub(super) struct Reader<'a> {
    head: Arc<Head>,
    tail: Option<&'a Tail>,
    reading: &'a Reading<'a>,
    outlet: &'a dyn Outlet,
    /// The last position, with the snapshots and marks since.
    place: Place,
    /// The sink has what lies before it, but for its pending snapshots.
    resumed_at: Cursor,
    /// The snapshots that the sink has finished beyond its position, with their marks' serials.
    finished: Vec<(Snapshot, u64)>,
    last_serial: u64,
    /// The tables whose snapshots are on their way to the sink.
    sending: HashSet<TableName>,
    target: CommitTs,
    has_passed_target: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        source: &'a RedoSource,
        place: Place,
        reading: &'a Reading<'a>,
        outlet: &'a dyn Outlet,
    ) -> Result<Self> {
        let finished = reading.marks.iter().map(|mark| {
            let ended = Ended::deserialize(&mark.choice)
                .ok()
                .filter(|ended| ended.format_version == VERSION);
            Ok((ended.ok_or_else(unreadable)?.snapshot, mark.serial))
        });
        let mut reader = Self {
            head: source.head.clone(),
            tail: source.tail.as_deref(),
            reading,
            outlet,
            resumed_at: place.at.cursor,
            finished: finished.collect::<Result<_>>()?,
            last_serial: reading.marks.iter().map(|mark| mark.serial).fold(place.marks, u64::max),
            sending: HashSet::new(),
            target: reading.target_ts.unwrap_or(CommitTs(u64::MAX)).max(place.ts),
            has_passed_target: false,
            place: Place { upstream: None, ..place },
        };
        let mut pending = std::mem::take(&mut reader.place.at.snapshots);
        pending.retain(|Pending { snapshot, began_in_file, .. }| {
            reader.is_to_come(snapshot, reader.head.state.run_of_file(*began_in_file))
        });
        reader.place.at.snapshots = pending;
        Ok(reader)
    }

    pub(super) fn read(mut self, mut files: Files<'_>) -> Result<Streamed> {
        let settings = self.head.state.run_at(self.resumed_at).settings.clone();
        let starts = self.owed().map(|pending| Cursor::start_of(pending.began_in_file));
        let mut at = starts.fold(self.resumed_at, Cursor::min);
        // The entries from `at` to the end of its file.
        let mut file = Kept::default();
        let (mut claim, mut is_between) = (self.head.state.run_at(at).claim, true);
        while !self.is_done(is_between) {
            let head = self.head.clone();
            let run = head.state.run_at(at);
            if run.claim != claim {
                if run.settings != settings || !self.sending.is_empty() {
                    let is_interrupted = !self.has_passed_target;
                    return self.finish(is_interrupted);
                }
                (claim, file) = (run.claim, Kept::default());
            }
            at = at.max(run.begin());
            if at >= run.end {
                match self.wait() {
                    true => continue,
                    false => break,
                }
            }
            if file.entries.is_empty() {
                file = files.next(&head, at.file)?;
                file.entries.drain(..at.entry.min(file.entries.len()));
            }
            let flawed = || unusable(&head.store, &head.path_of(at.file), Flaw::Malformed);
            let entry = file.entries.pop_front().ok_or_else(flawed)?;
            let next = match file.entries.is_empty() {
                true => Cursor::start_of(at.file + 1),
                false => Cursor { entry: at.entry + 1, ..at },
            };
            match entry {
                Entry::Position(_) => is_between = true,
                Entry::SnapshotRows(_) => {}
                _ => is_between = next <= self.resumed_at,
            }
            self.take(entry, run, at, next)?;
            at = next;
        }
        self.finish(false)
    }

    fn is_done(&self, is_between_transactions: bool) -> bool {
        let is_at_target =
            self.has_passed_target || is_between_transactions && self.place.ts >= self.target;
        is_at_target && self.owed().next().is_none()
            || is_between_transactions && self.outlet.wants_to_stop()
    }

    /// Returns false if there will be nothing more to read.
    fn wait(&mut self) -> bool {
        let Some(tail) = self.tail else { return false };
        let (Some(head), may_go_on) = tail.wait(Some(&self.head), STOP_POLL) else { return false };
        let is_news = !Arc::ptr_eq(&head, &self.head);
        self.head = head;
        is_news || may_go_on
    }

    /// Sends the position at which the reading ends.
    fn finish(mut self, is_interrupted: bool) -> Result<Streamed> {
        let (head, place) = (&self.head, &mut self.place);
        let is_at_end = !is_interrupted
            && head.state.run_at(place.at.cursor).begin().max(place.at.cursor)
                >= head.state.last_run().end;
        if self.has_passed_target || is_at_end && head.resolved_ts() > self.target {
            (place.ts, place.at.skips_through) = (self.target, self.target);
        } else if is_at_end {
            (place.ts, place.upstream) = (head.resolved_ts(), Some(head.source.clone()));
            place.marks = self.last_serial;
        }
        self.send_position()?;
        Ok(Streamed { place: self.place, is_interrupted })
    }

    fn take(&mut self, entry: Entry, run: &Run, at: Cursor, next: Cursor) -> Result<()> {
        // Entries up to this ts are behind the sink.
        let behind =
            if at < self.resumed_at { CommitTs(u64::MAX) } else { self.place.at.skips_through };
        let newest = entry.newest_ts();
        self.has_passed_target |= newest > self.target;
        match entry {
            Entry::Rows(block) => {
                let after = |table: &TableVersion| {
                    let is_void = run.unfinished.iter().any(|snapshot| {
                        snapshot.table == table.schema.name
                            && snapshot.version <= newest
                            && self.never_ends(snapshot, run)
                    });
                    let is_wanted = !is_void && !(self.reading.leaves_out)(&table.schema);
                    let is_resent = self.sending.contains(&table.schema.name);
                    is_wanted.then_some(if is_resent { CommitTs::ZERO } else { behind })
                };
                let rows = select(block, (&self.head, at.file), after, self.target);
                rows.map_or(Ok(()), |rows| self.outlet.send(Item::Rows(rows, Arc::new(NoOrigins))))
            }
            Entry::SnapshotRows(block) => {
                let after = |table: &TableVersion| {
                    self.sending.contains(&table.schema.name).then_some(CommitTs::ZERO)
                };
                let rows = select(block, (&self.head, at.file), after, CommitTs(u64::MAX));
                rows.map_or(Ok(()), |rows| self.outlet.send(Item::SnapshotRows(rows)))
            }
            Entry::SnapshotEnded(snapshot) => self.end_snapshot(snapshot),
            Entry::SnapshotBegan(version) if newest <= self.target => {
                self.begin_snapshot(version, newest > behind, run, at)
            }
            Entry::Statement(mut change) if newest > behind && newest <= self.target => {
                change.hidden |= self.is_left_out(&change);
                self.outlet.send(Item::Schema(change, Arc::new(NoOrigins)))
            }
            Entry::Position(ts) if at >= self.resumed_at && !self.has_passed_target => {
                (self.place.ts, self.place.at.cursor) = (ts.max(self.place.ts), next);
                self.send_position()
            }
            // The changes that come again with a snapshot are whole transactions too.
            Entry::Position(_) if at < self.resumed_at && !self.sending.is_empty() => {
                self.send_position()
            }
            _ => Ok(()),
        }
    }

    fn send_position(&self) -> Result<()> {
        let tail = self.tail.filter(|_| self.reading.with_snapshots);
        tail.iter().for_each(|tail| tail.note_sent(&self.place));
        // The sink must keep the mark of a snapshot that it finished under a later target.
        let ahead = self.finished.iter().filter(|(snapshot, _)| snapshot.version > self.place.ts);
        let marks =
            ahead.map(|(_, serial)| serial.saturating_sub(1)).fold(self.place.marks, u64::min);
        self.outlet.send(Item::Position(Arc::new(Place { marks, ..self.place.clone() })))
    }

    fn is_left_out(&self, change: &SchemaChange) -> bool {
        matches!(&change.subject, Subject::Table(schema) if (self.reading.leaves_out)(schema))
    }

    /// Whether the sink lacks the snapshot, and this log or a later state of it may have its end.
    fn is_to_come(&self, snapshot: &Snapshot, run: &Run) -> bool {
        let is_given_up =
            run.claim != self.head.state.last_run().claim && run.unfinished.contains(snapshot);
        !is_given_up && self.finished.iter().all(|(finished, _)| finished != snapshot)
    }

    /// Whether this reading will not meet the snapshot's end.
    fn never_ends(&self, snapshot: &Snapshot, run: &Run) -> bool {
        let is_growing = self.tail.is_some() && run.claim == self.head.state.last_run().claim;
        !is_growing && run.unfinished.contains(snapshot)
    }

    /// The pending snapshots that this reading is to send.
    fn owed(&self) -> impl Iterator<Item = &Pending> {
        self.place.at.snapshots.iter().filter(|Pending { snapshot, began_in_file, .. }| {
            self.reading.with_snapshots
                && !self.never_ends(snapshot, self.head.state.run_of_file(*began_in_file))
        })
    }

    fn begin_snapshot(
        &mut self,
        version: SchemaChange,
        is_new: bool,
        run: &Run,
        at: Cursor,
    ) -> Result<()> {
        let Some(snapshot) = Snapshot::begun_by(&version) else { return Ok(()) };
        if self.is_left_out(&version) {
            self.place.at.snapshots.retain(|pending| pending.snapshot != snapshot);
            return Ok(());
        }
        if is_new && self.is_to_come(&snapshot, run) {
            let (began_in_file, began_after) = (at.file, self.place.ts);
            let pending = Pending { snapshot: snapshot.clone(), began_in_file, began_after };
            self.place.at.snapshots.push(pending);
        }
        if !self.owed().any(|pending| pending.snapshot == snapshot) {
            return Ok(());
        }
        self.sending.insert(snapshot.table);
        self.outlet.send(Item::SnapshotBegan(version))
    }

    fn end_snapshot(&mut self, snapshot: Snapshot) -> Result<()> {
        if let Some((_, serial)) = self.finished.iter().find(|(finished, _)| *finished == snapshot)
        {
            self.place.marks = self.place.marks.max(*serial);
        }
        if !self.sending.remove(&snapshot.table) {
            return Ok(());
        }
        self.place.at.snapshots.retain(|pending| pending.snapshot != snapshot);
        self.last_serial += 1;
        self.place.marks = self.last_serial;
        let table = snapshot.table.clone();
        let choice = serde_json::to_value(Ended { format_version: VERSION, snapshot });
        let mark = Mark {
            serial: self.last_serial,
            ts: self.place.ts,
            choice: choice.map_err(Error::internal)?,
        };
        self.outlet.send(Item::SnapshotEnded(table, mark))
    }
}
