//! The journals of all lanes as one, which readers cannot tell from that of a single lane.
//!
//! It ends at `metadata`, and its commits are numbered by the ts up to which they reach. Every lane
//! records each statement, and the copies are left out. What lanes have published beyond the
//! checkpoint counts as not yet settled.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{Pointer, Roster};
use crate::{
    lake::{Cause, Entry, Head, Published, journal::LaneJournal},
    model::{CommitTs, Result},
    store::Store,
};

const OPENS_AT_ONCE: usize = 8;

pub(in crate::lake) struct Merged {
    /// By the ts up to which each has given everything, and by number.
    lanes: BTreeMap<(CommitTs, u16), LaneJournal>,
    /// By their turn, with the lane and the commit that they are from.
    waiting: BTreeMap<Turn, (Entry, u16, u64)>,
    arrivals: u64,
    from: CommitTs,
    /// The number of the last commit given.
    given: CommitTs,
}

/// At one ts, a lane that saw a version begin comes before one that has only its rows, and files
/// come last. Otherwise a lane's entries keep their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    ts: CommitTs,
    is_file: bool,
    is_for_rows: bool,
    arrival: u64,
}

impl Merged {
    /// What begins at the ts `from` or later, of which no lane has any before its `cursors`.
    pub(in crate::lake) async fn open(
        store: &Store,
        from: u64,
        cursors: &BTreeMap<u16, u64>,
    ) -> Result<Option<(Head, Self)>> {
        // First, so that the roster and the logs have everything up to it.
        let checkpoint_ts = Pointer::Lake.read(store).await;
        let Some(roster) = Roster::read(store).await? else { return Ok(None) };
        let checkpoint_ts = checkpoint_ts?;
        let open = |number: u16| {
            let cursor = if from == u64::MAX { Some(&from) } else { cursors.get(&number) };
            LaneJournal::open(store, number, cursor.copied().unwrap_or(0))
        };
        let opens = Vec::from_iter(roster.numbered().map(|(number, _)| open(number)));
        let opened: Vec<_> = stream::iter(opens).buffered(OPENS_AT_ONCE).try_collect().await?;

        let (mut lanes, mut shown) = (BTreeMap::new(), Vec::new());
        let (mut newest, mut cursors) = (Vec::new(), BTreeMap::new());
        for ((number, partition), opened) in roster.numbered().zip(opened) {
            let head = opened.as_ref().map(|(head, _)| head);
            shown.push(json!({
                "lane": number,
                "topic": partition.topic,
                "partition": partition.partition,
                "offset": head.map(|head| &head.position["inputs"][0]["offset"]),
                "checkpoint-ts": head.map(|head| head.checkpoint_ts),
            }));
            let Some((head, journal)) = opened else { continue };
            newest.extend(head.newest.into_iter().filter(|_| !head.is_settled));
            cursors.insert(number, head.next_number);
            lanes.insert((CommitTs::ZERO, number), journal);
        }
        let head = Head {
            changefeed_id: roster.changefeed_id,
            settings: Arc::new(roster.settings),
            checkpoint_ts,
            resume_ts: checkpoint_ts,
            position: json!({"source": "kafka", "lanes": shown}),
            is_settled: newest.is_empty(),
            newest,
            next_number: checkpoint_ts.0 + 1,
            cursors,
        };
        let (from, given) = (CommitTs(from), CommitTs::ZERO);
        Ok(Some((head, Self { lanes, waiting: BTreeMap::new(), arrivals: 0, from, given })))
    }

    /// Once there is no more, `head` has what lies beyond the checkpoint.
    pub(in crate::lake) async fn next(&mut self, head: &mut Head) -> Result<Option<Published>> {
        loop {
            let slowest = self.lanes.first_key_value().map(|((reached, _), _)| *reached);
            let through = slowest.map_or(head.checkpoint_ts, |ts| ts.min(head.checkpoint_ts));
            let entries = self.take_through(through);
            if !entries.is_empty() {
                let checkpoint_ts = std::mem::replace(&mut self.given, through);
                let (number, resume_ts) = (through.0, checkpoint_ts);
                let commit = Published { number, resume_ts, checkpoint_ts, ..Default::default() };
                return Ok(Some(Published { entries, ..commit }));
            }
            let Some(((reached, number), mut lane)) = self.lanes.pop_first() else { break };
            if let Some((commit, _)) = lane.next().await? {
                self.lanes.insert((reached.max(commit.checkpoint_ts), number), lane);
                self.add(number, commit);
            }
        }
        let mut beyond = Vec::new();
        for (entry, lane, commit) in std::mem::take(&mut self.waiting).into_values() {
            head.cursors.entry(lane).and_modify(|cursor| *cursor = commit.min(*cursor));
            beyond.push(entry);
        }
        if !beyond.is_empty() {
            beyond.append(&mut head.newest);
            (head.newest, head.is_settled) = (without_copies(beyond), false);
        }
        Ok(None)
    }

    fn add(&mut self, lane: u16, commit: Published) {
        let earliest = commit.checkpoint_ts.next(0);
        let mut entries = commit.entries.into_iter().peekable();
        while let Some(entry) = entries.next() {
            let ts = match (&entry, entries.peek()) {
                (Entry::Data(file), _) => file.first.ts,
                // Another lane may have named the version after a later row.
                (Entry::Schema(schema), Some(Entry::Data(file))) if schema.cause == Cause::Rows => {
                    schema.version.min(file.first.ts)
                }
                (Entry::Schema(schema), _) => schema.version,
                (Entry::Marker(_), _) => continue,
            };
            let (ts, is_file) = (ts.max(earliest), matches!(entry, Entry::Data(_)));
            if ts >= self.from {
                self.arrivals += 1;
                let is_for_rows = matches!(&entry, Entry::Schema(it) if it.cause == Cause::Rows);
                let turn = Turn { ts, is_file, is_for_rows, arrival: self.arrivals };
                self.waiting.insert(turn, (entry, lane, commit.number));
            }
        }
    }

    fn take_through(&mut self, ts: CommitTs) -> Vec<Entry> {
        let mut due = Vec::new();
        while let Some(first) = self.waiting.first_entry().filter(|first| first.key().ts <= ts) {
            due.push(first.remove().0);
        }
        without_copies(due)
    }
}

fn without_copies(mut entries: Vec<Entry>) -> Vec<Entry> {
    let mut met = HashSet::new();
    entries.retain(|entry| match entry {
        Entry::Schema(schema) => met.insert((
            (schema.version, schema.cause as u8),
            (schema.database.clone(), schema.table.clone(), schema.query.clone()),
        )),
        _ => true,
    });
    entries
}
