//! Fetches a log's files for a reader that takes them in order, and checks each before use.

use std::collections::BTreeMap;

use bytes::Bytes;
use tokio::{runtime::Handle, task::JoinHandle};
use tracing::Instrument;

use super::{
    Head, Tail,
    format::{Flaw, Header, TableCache, parse_file},
    log::{damaged, unusable},
    tail::Kept,
};
use crate::model::{Error, Result};

const MAX_READS_AHEAD: u64 = 16;

pub(super) struct Files<'a> {
    runtime: &'a Handle,
    tail: Option<&'a Tail>,
    /// For files that are read before their turn.
    memory: u64,
    ahead: BTreeMap<u64, JoinHandle<Result<Option<Bytes>>>>,
    tables: TableCache,
}

impl<'a> Files<'a> {
    pub(super) fn new(runtime: &'a Handle, tail: Option<&'a Tail>, memory: u64) -> Self {
        Self { runtime, tail, memory, ahead: BTreeMap::new(), tables: TableCache::default() }
    }

    /// The entries of a file that `head` counts.
    pub(super) fn next(&mut self, head: &Head, number: u64) -> Result<Kept> {
        let run = head.state.run_of_file(number);
        if let Some(kept) = self.tail.and_then(|tail| tail.take_file(number, run.claim)) {
            return Ok(kept);
        }
        let ahead = (self.memory / run.largest_file_bytes.max(1)).min(MAX_READS_AHEAD);
        for later in (number + 1..run.end.next_file()).take(ahead as usize) {
            if !self.tail.is_some_and(|tail| tail.has_file(later, run.claim)) {
                self.fetch(head, later);
            }
        }
        self.read(head, number).map(|(_, entries)| entries)
    }

    pub(super) fn read(&mut self, head: &Head, number: u64) -> Result<(Header, Kept)> {
        self.fetch(head, number);
        let fetching = self.ahead.remove(&number).ok_or_else(|| Error::internal("a lost read"))?;
        let bytes = self.runtime.block_on(fetching).map_err(Error::internal)??;
        let (store, claim) = (&head.store, head.state.run_of_file(number).claim);
        let path = head.path_of(number);
        let Some(bytes) = bytes else { return Err(self.missing(head, number, &path)) };
        let parsed = parse_file(&bytes, &mut self.tables).and_then(|(header, entries)| {
            match (header.log, header.number, header.claim) == (head.state.log_id(), number, claim)
            {
                true => Ok((header, Kept::read(entries))),
                false => Err(Flaw::Malformed),
            }
        });
        parsed.map_err(|flaw| unusable(store, &path, flaw))
    }

    fn fetch(&mut self, head: &Head, number: u64) {
        self.ahead.entry(number).or_insert_with(|| {
            let store = head.store.clone();
            let path = head.path_of(number);
            self.runtime.spawn(async move { store.get(&path).await }.in_current_span())
        });
    }

    fn missing(&self, head: &Head, number: u64, path: &str) -> Error {
        match self.runtime.block_on(Head::read(&head.store)) {
            Ok(now) if number < now.state.start.file => Error::needs_person(
                format!("the running feed has collected {path} meanwhile: now {}", now.range()),
                "stop the feed first, or have it keep its log for longer with `consistent.retention`",
            ),
            _ => damaged(&head.store, path, "is missing"),
        }
    }
}

impl Drop for Files<'_> {
    fn drop(&mut self) {
        self.ahead.values().for_each(JoinHandle::abort);
    }
}
