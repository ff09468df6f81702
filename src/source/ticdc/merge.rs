//! Merges partitions and statements by commit ts, as far as one look at the lake allows.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
};

use super::{
    Plan, TicdcPlace, TicdcSource,
    listing::Listing,
    partition::{Partition, Sources},
    versions::Versions,
};
use crate::{
    model::{CommitTs, Op, Result, RowId, clock},
    source::stored::{Head, Line, Sender, Spool},
};

type Out<'a, 'b> = &'a mut Sender<'b, TicdcPlace>;

pub(super) struct Merge<'a> {
    source: &'a TicdcSource,
    pub(super) listing: Listing,
    versions: Versions,
    spool: Spool,
    partitions: BTreeMap<String, Partition>,
}

/// Whose line is next. A row that moves between partitions is deleted before it is inserted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    ts: CommitTs,
    version: usize,
    rank: u8,
    partition: usize,
}

impl Turn {
    fn of(partition: &Partition, nth: usize) -> Option<Reverse<Self>> {
        let Head { id, op, .. } = partition.lines.peek()?.head;
        let rank = match op {
            Op::Insert if id.seq == 1 => 0,
            Op::Delete => 1,
            Op::Update => 2,
            Op::Insert => 3,
        };
        Some(Reverse(Self { ts: id.ts, version: partition.version, rank, partition: nth }))
    }
}

impl<'a> Merge<'a> {
    pub(super) fn new(source: &'a TicdcSource) -> Self {
        let (listing, versions) = (source.listing.clone(), source.versions.clone());
        Self {
            source,
            listing,
            versions,
            spool: Spool::new(&source.spool),
            partitions: BTreeMap::new(),
        }
    }

    pub(super) async fn refresh(&mut self) -> Result<()> {
        self.listing = Listing::read(&self.source.store).await?;
        self.versions.refresh(&self.source.store, &self.listing).await
    }

    /// Sends all that the listing makes whole. False if the source should end.
    pub(super) fn send(&mut self, sender: Out<'_, '_>) -> Result<bool> {
        if sender.state.place.has_times.is_none() {
            let first =
                self.source.first_output(&self.listing, &self.versions, |s| sender.wants(s))?;
            sender.state.place.has_times = first.as_ref().map(super::has_times);
        }
        match (sender.state.place.has_times, self.listing.checkpoint) {
            (_, None) if sender.follows() => Ok(true),
            (Some(false), _) => self.send_by_plans(sender),
            (_, checkpoint) => {
                let limit =
                    self.send_through(checkpoint.unwrap_or(CommitTs(u64::MAX)), None, sender)?;
                let Some(limit) = limit else { return Ok(false) };
                // A statement at the checkpoint, or a row that names only its millisecond, may be yet to come.
                let settled = checkpoint.map(before_its_millisecond).unwrap_or_default();
                sender.passed(if sender.is_live() { settled.min(limit) } else { limit })?;
                Ok(limit < sender.target())
            }
        }
    }

    /// Repeats the plans that an earlier run made, and then makes one for the files that are new.
    fn send_by_plans(&mut self, sender: Out<'_, '_>) -> Result<bool> {
        let mut is_last = false;
        while !is_last {
            let plan = match sender.chosen()? {
                Some(plan) => plan,
                None => {
                    let Some(plan) = self.plan(sender).filter(|_| sender.is_live()) else { break };
                    sender.choose(plan.through, &plan)?;
                    is_last = true;
                    plan
                }
            };
            let Some(limit) = self.send_through(plan.through, Some(&plan), sender)? else {
                return Ok(false);
            };
            if limit == plan.through {
                sender.pass_choice();
            }
            sender.passed(limit)?;
            if limit == sender.target() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Nothing unless the checkpoint has moved.
    fn plan(&self, sender: &Sender<'_, TicdcPlace>) -> Option<Plan> {
        let now = CommitTs::from_millis(clock::unix_millis());
        let newest = self.versions.all.iter().map(|version| version.table.since).max();
        let checkpoint = self.listing.checkpoint.unwrap_or(now);
        let through = CommitTs(checkpoint.0.saturating_sub(1)).max(newest.unwrap_or_default());
        let last_files = self.listing.series.iter().filter_map(|(name, series)| {
            let read = sender.state.place.partitions.get(name).map(|resume| &resume.file);
            Some((name.clone(), series.last(through).filter(|last| Some(last) >= read)?))
        });
        let from = sender.state.ts.next(0);
        (from <= through).then(|| Plan { from, through, last_files: last_files.collect() })
    }

    /// Returns the ts up to which it has sent everything, or nothing if it was asked to stop.
    fn send_through(
        &mut self,
        mut limit: CommitTs,
        plan: Option<&Plan>,
        sender: Out<'_, '_>,
    ) -> Result<Option<CommitTs>> {
        let from = Sources { source: self.source, versions: &self.versions, plan };
        for name in self.listing.series.keys() {
            let new = || Partition::new(name, &sender.state.place, &self.spool);
            self.partitions.entry(name.clone()).or_insert_with(new);
        }
        let listed = self.partitions.iter_mut();
        let mut partitions: Vec<_> = listed
            .filter_map(|(name, partition)| Some((partition, self.listing.series.get(name)?)))
            .collect();
        let mut turns = BinaryHeap::new();
        for (nth, (partition, series)) in partitions.iter_mut().enumerate() {
            partition.fill(series, &from, sender)?;
            turns.extend(Turn::of(partition, nth));
        }
        if sender.follows() && partitions.iter().any(|(partition, _)| partition.is_coarse) {
            limit = before_its_millisecond(limit);
        }
        limit = limit.min(sender.target());

        let mut statements =
            self.source.statements_after(&self.versions, &sender.state)?.iter().peekable();
        loop {
            let row = turns.peek().map(|Reverse(turn): &Reverse<Turn>| turn.ts);
            let next = row.into_iter().chain(statements.peek().map(|next| next.ts)).min();
            let Some(ts) = next.filter(|ts| *ts <= limit) else { return Ok(Some(limit)) };
            if sender.should_stop() {
                return Ok(None);
            }
            while let Some(statement) = statements.next_if(|next| next.ts == ts) {
                sender.statement(statement.clone())?;
                sender.state.place.statements += 1;
            }
            // Each table counts its own rows, so that no filter changes an identity.
            let (mut version, mut rows) = (usize::MAX, 0);
            while let Some(&Reverse(turn)) = turns.peek().filter(|turn| turn.0.ts == ts) {
                turns.pop();
                if std::mem::replace(&mut version, turn.version) != version {
                    rows = 0;
                }
                let (partition, series) = &mut partitions[turn.partition];
                if let Some(Line { head, images }) = partition.lines.peek() {
                    let is_new_half = head.id.seq == 1 && rows > 0;
                    rows += u64::from(!is_new_half);
                    let id = RowId { ts, seq: 2 * (rows - 1) + u64::from(is_new_half) };
                    let table = &self.versions.all[version].table;
                    sender.line(table, Line { head: Head { id, ..head }, images })?;
                }
                partition.lines.pop()?;
                partition.fill(series, &from, sender)?;
                turns.extend(Turn::of(partition, turn.partition));
            }
            sender.passed(ts)?;
        }
    }

    /// Says what was left out, once the source has ended.
    pub(super) fn report(&self, sender: &Sender<'_, TicdcPlace>) {
        let replayed: u64 = self.partitions.values().map(|partition| partition.replayed_rows).sum();
        if replayed > 0 {
            tracing::info!("dropped {replayed} rows that TiCDC wrote again after a restart");
        }
        let mut next_rows = self.partitions.values().filter_map(|partition| partition.lines.peek());
        if let Some(checkpoint) = self.listing.checkpoint.filter(|ts| *ts < sender.target())
            && next_rows.any(|line| line.head.id.ts > checkpoint)
        {
            tracing::warn!(
                "the source has rows beyond its checkpoint, ts {checkpoint}; they are read once \
                 `metadata` has passed them"
            );
        }
    }
}

fn before_its_millisecond(ts: CommitTs) -> CommitTs {
    CommitTs(CommitTs::from_millis(ts.millis()).0.saturating_sub(1))
}
