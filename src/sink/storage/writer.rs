//! The sink's loop: takes lines in order, decides when files end, and keeps one commit going.

use std::{collections::HashMap, mem, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, future::OptionFuture};
use tokio::time::{Instant, sleep_until};

use super::{
    buffers::{Buffer, Buffers, Checkpoint, Finished},
    delivered::Delivered,
    file::SealedFile,
    lines::{LineMaker, Lines},
    round::Round,
};
use crate::{
    config::{Flush, Output},
    lake::{Draft, Lane},
    model::{
        CommitTs, Error, Item, Origins, Position, Progress, Result, SchemaChange, Subject,
        TableName,
    },
    sink::Sink,
};

/// With files smaller than this, a backlog of one file would make for needlessly small commits.
const MIN_BACKLOG_BYTES: usize = 16 << 20;
/// Keeps a commit's record small when a flood of statements or tiny files comes in.
const MAX_ROUND_STEPS: usize = 4096;

pub(crate) struct Writer<'a> {
    lane: &'a mut Lane,
    intake: Intake,
}

/// A table whose snapshot is being read. Its files wait in staging.
struct Held {
    version: SchemaChange,
    /// The checkpoint may not pass this until the files are published.
    began_after: CommitTs,
    snapshot: Vec<SealedFile>,
    changes: Vec<SealedFile>,
}

struct Intake {
    maker: Arc<LineMaker>,
    flush: Flush,
    memory: usize,
    progress: Arc<Progress>,
    delivered: Delivered,
    buffers: Buffers,
    held: HashMap<TableName, Held>,
    staging_path: Box<dyn Fn(u64) -> String + Send>,
    staged: u64,
    /// What the next commit will hold.
    round: Round,
    /// The checkpoint limit of the snapshots that end in it.
    round_limit: Option<CommitTs>,
    latest: Checkpoint,
    /// The serial of the resume position, and the checkpoint ts, in the last commit.
    committed: (u64, CommitTs),
    /// When a commit that only moves the position is next worth making.
    position_due: Instant,
}

impl<'a> Writer<'a> {
    /// `start` must be the resume position of the lane's last commit. Files in memory stay within
    /// `memory` bytes.
    pub(crate) fn new(
        lane: &'a mut Lane,
        start: Arc<dyn Position>,
        output: &Output,
        flush: &Flush,
        memory: usize,
        progress: Arc<Progress>,
    ) -> Result<Self> {
        let intake = Intake {
            maker: Arc::new(LineMaker::new(output, lane.number())?),
            flush: flush.clone(),
            memory,
            progress,
            delivered: Delivered::new(lane.state()),
            buffers: Buffers::new(flush, lane.store().clone()),
            held: HashMap::new(),
            staging_path: Box::new(lane.staging_paths()),
            staged: 0,
            round: Round::default(),
            round_limit: None,
            committed: (0, start.checkpoint_ts()),
            latest: Checkpoint { serial: 0, position: start },
            position_due: Instant::now(),
        };
        Ok(Self { lane, intake })
    }
}

impl Sink for Writer<'_> {
    type Preparer = LineMaker;
    type Outcome = ();

    fn preparer(&self) -> Arc<LineMaker> {
        self.intake.maker.clone()
    }

    async fn consume(
        self,
        mut items: impl Stream<Item = Result<Item<Vec<Lines>>>> + Unpin,
    ) -> Result<()> {
        let Self { lane, mut intake } = self;
        let (maker, progress) = (intake.maker.clone(), intake.progress.clone());
        let mut ended: Option<Result<()>> = None;
        loop {
            let next = intake.next_round(ended.is_some())?;
            if next.is_none()
                && let Some(outcome) = ended
            {
                return outcome;
            }
            let (is_idle, uploading) = (next.is_none(), next.as_ref().map_or(0, |(r, _)| r.bytes));
            let commit = next.map(|(round, draft)| round.commit(lane, draft, &maker, &progress));
            let mut commit = std::pin::pin!(OptionFuture::from(commit));
            loop {
                progress.buffered_bytes.set((uploading + intake.bytes()) as u64);
                let wake = intake.next_wake(is_idle);
                let has_room = is_idle || intake.has_room(uploading);
                tokio::select! {
                    biased;
                    Some(committed) = &mut commit, if !is_idle => break committed?,
                    Some(()) = OptionFuture::from(wake.map(sleep_until)) => intake.seal_aged(),
                    item = items.next(), if ended.is_none() && has_room => {
                        ended = match item.map(|item| intake.accept(item?)) {
                            Some(Ok(())) => None,
                            other => Some(intake.end(other.unwrap_or(Ok(())))),
                        };
                    }
                }
                if is_idle {
                    break;
                }
            }
        }
    }
}

impl Intake {
    fn accept(&mut self, item: Item<Vec<Lines>>) -> Result<()> {
        match item {
            Item::Rows(all, origins) => {
                for mut lines in all {
                    for range in self.delivered.new_lines(&lines, &*origins)? {
                        self.progress.rows_read.add(range.len() as u64);
                        self.buffers.append(&mut lines, range, Some(&origins), &self.latest);
                    }
                }
            }
            Item::SnapshotRows(all) => {
                for mut lines in all {
                    let range = 0..lines.ends.len();
                    self.progress.rows_read.add(range.len() as u64);
                    self.buffers.append(&mut lines, range, None, &self.latest);
                }
            }
            Item::Schema(change, origins) => self.accept_statement(change, &*origins),
            Item::Position(position) => {
                self.latest = Checkpoint { serial: self.latest.serial + 1, position };
                self.buffers.end_transaction();
            }
            Item::Mark(mark) => self.round.marks.push(mark),
            Item::SnapshotBegan(version) => {
                if let Subject::Table(schema) = &version.subject {
                    let (name, began_after) = (schema.name.clone(), self.latest.position.ts());
                    // A merged table has been streaming, if only one of its shards is new.
                    self.buffers.seal_table(&name);
                    self.collect_finished();
                    self.held.insert(
                        name,
                        Held { version, began_after, snapshot: vec![], changes: vec![] },
                    );
                }
            }
            Item::SnapshotEnded(name, mark) => {
                self.release(&name)?;
                self.round.marks.push(mark);
            }
        }
        self.keep_within_memory()?;
        self.collect_finished();
        Ok(())
    }

    fn accept_statement(&mut self, change: SchemaChange, origins: &dyn Origins) {
        if self.delivered.has_statement(&change, origins) {
            return;
        }
        match &change.subject {
            Subject::Table(schema) => {
                change
                    .renamed_from
                    .iter()
                    .chain([&schema.name])
                    .for_each(|t| self.buffers.seal_table(t));
            }
            Subject::Database(name) => {
                self.buffers.seal_where(|buffer| buffer.table().database == *name)
            }
        }
        self.collect_finished();
        let origin = origins.of(change.ts);
        self.round.add_statement(change, origin, &self.latest);
    }

    /// Queues a finished snapshot, then all of the table's changes since. No replay could make
    /// these files again, so even the last of them is staged before it is announced.
    fn release(&mut self, name: &TableName) -> Result<()> {
        self.buffers.seal_table(name);
        self.collect_finished();
        let Held { version, began_after, snapshot, changes } =
            self.held.remove(name).ok_or_else(|| Error::internal("a snapshot ended twice"))?;
        self.round.add_snapshot(version, &self.latest);
        snapshot
            .into_iter()
            .chain(changes)
            .for_each(|file| self.round.add_file(file, &self.latest));
        self.round_limit = self.round_limit.into_iter().chain([began_after]).min();
        Ok(())
    }

    fn collect_finished(&mut self) {
        for Finished { mut file, before, is_snapshot } in self.buffers.finished.drain(..) {
            let Some(held) = self.held.get_mut(&file.entry.table) else {
                self.round.add_file(file, &before);
                continue;
            };
            self.staged += 1;
            self.round.stage(&mut file, (self.staging_path)(self.staged));
            if is_snapshot { held.snapshot.push(file) } else { held.changes.push(file) }
        }
    }

    /// The ts up to which a file may end now.
    fn cut_limit(&self) -> CommitTs {
        if self.flush.whole_transactions { self.latest.position.ts() } else { CommitTs(u64::MAX) }
    }

    /// Open files get half of the memory, so that the other half can be on its way to the store.
    fn keep_within_memory(&mut self) -> Result<()> {
        if self.buffers.bytes() > self.memory / 2 {
            let limit = self.cut_limit();
            self.buffers.shrink_to(self.memory / 4, |buffer| buffer.ends_by(limit));
        }
        if self.buffers.bytes() <= self.memory {
            return Ok(());
        }
        let table = self.buffers.oldest_first().next().map(|buffer| buffer.table().to_string());
        Err(Error::needs_person(
            format!(
                "the transaction after ts {} does not fit in memory as one file of {}",
                self.latest.position.ts(),
                table.unwrap_or_default()
            ),
            "raise memory-quota, or set transaction-atomicity = \"none\"",
        ))
    }

    /// Reading further ahead than one file for a table gains nothing: its files go up in turn.
    fn has_room(&self, uploading: usize) -> bool {
        self.round.backlog < (self.flush.file_size as usize).max(MIN_BACKLOG_BYTES)
            && self.round.len() < MAX_ROUND_STEPS
            && uploading + self.bytes() < self.memory
    }

    fn bytes(&self) -> usize {
        self.round.bytes + self.buffers.bytes()
    }

    /// The open files that age, and that hold the resume position back, oldest first.
    fn streaming(&self) -> impl Iterator<Item = &Buffer> {
        self.buffers.oldest_first().filter(|buffer| !self.held.contains_key(buffer.table()))
    }

    /// A file is sealed a little early, so that it is visible within the interval.
    fn max_age(&self) -> Duration {
        self.flush.interval.mul_f32(0.9)
    }

    fn next_wake(&self, is_idle: bool) -> Option<Instant> {
        let limit = self.cut_limit();
        let aged = self.streaming().find(|b| b.ends_by(limit)).map(|b| b.opened + self.max_age());
        aged.into_iter().chain((is_idle && self.has_moved()).then_some(self.position_due)).min()
    }

    /// Files that are nearly as old go with the oldest, to share its commit.
    fn seal_aged(&mut self) {
        let (limit, max_age) = (self.cut_limit(), self.max_age());
        if self.streaming().any(|b| b.ends_by(limit) && b.opened.elapsed() >= max_age) {
            let held = &self.held;
            self.buffers.seal_where(|buffer| {
                buffer.opened.elapsed() >= max_age.mul_f32(0.75)
                    && buffer.ends_by(limit)
                    && !held.contains_key(buffer.table())
            });
            self.collect_finished();
        }
    }

    /// Seals every file that holds only whole transactions. The rest a later run reads again.
    fn end(&mut self, outcome: Result<()>) -> Result<()> {
        let (ts, held) = (self.latest.position.ts(), &self.held);
        self.buffers.seal_where(|buffer| buffer.ends_by(ts) && !held.contains_key(buffer.table()));
        self.collect_finished();
        outcome
    }

    /// The resume position and the checkpoint ts, were a commit made now.
    fn resume(&self) -> (&Checkpoint, CommitTs) {
        let unpublished =
            self.streaming().next().map(|b| &b.before).into_iter().chain(&self.round.before);
        let resume = unpublished.min_by_key(|before| before.serial).unwrap_or(&self.latest);
        let limits = self.held.values().map(|held| held.began_after).chain(self.round_limit);
        (resume, limits.fold(resume.position.checkpoint_ts(), CommitTs::min))
    }

    fn has_moved(&self) -> bool {
        let (resume, checkpoint_ts) = self.resume();
        (resume.serial, checkpoint_ts) != self.committed
    }

    fn next_round(&mut self, has_ended: bool) -> Result<Option<(Round, Draft)>> {
        let now = Instant::now();
        if self.round.is_empty() && !((has_ended || now >= self.position_due) && self.has_moved()) {
            return Ok(None);
        }
        let (resume, checkpoint_ts) = self.resume();
        let Checkpoint { serial, position } = resume.clone();
        let mut round = mem::take(&mut self.round);
        self.round_limit = None;
        self.committed = (serial, checkpoint_ts);
        // The checkpoint follows published files at once, and otherwise once in an interval.
        self.position_due = if round.is_empty() { now + self.flush.interval } else { now };
        let draft = Draft {
            checkpoint_ts,
            marks: mem::take(&mut round.marks),
            failover_ended: self.delivered.end_failover(&*position),
            ..Draft::at(position.to_stored()?)
        };
        Ok(Some((round, draft)))
    }
}
