//! The open files, one for each partition of each table, and the rules for where a file ends.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::Arc,
};

use tokio::time::Instant;

use super::{
    file::{OpenFile, SealedFile},
    lines::Lines,
};
use crate::{
    config::Flush,
    model::{CommitTs, Origins, Position, TableName, clock},
    store::Store,
};

/// A source position and its place among those that the sink has seen.
#[derive(Clone)]
pub(super) struct Checkpoint {
    pub(super) serial: u64,
    pub(super) position: Arc<dyn Position>,
}

/// A sealed file, and the position that a replay needs in order to make it again.
pub(super) struct Finished {
    pub(super) file: SealedFile,
    pub(super) before: Checkpoint,
    pub(super) is_snapshot: bool,
}

/// A snapshot's rows have files of their own, as they come before changes that arrive earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Slot {
    is_snapshot: bool,
    partition: u16,
}

pub(super) struct Buffer {
    file: OpenFile,
    slot: Slot,
    pub(super) opened: Instant,
    pub(super) before: Checkpoint,
    /// Those of the last rows. A snapshot has none.
    origins: Option<Arc<dyn Origins>>,
}

impl Buffer {
    pub(super) fn table(&self) -> &TableName {
        &self.file.table.schema.name
    }

    /// Whether it holds only whole transactions, if those through `ts` are whole.
    pub(super) fn ends_by(&self, ts: CommitTs) -> bool {
        self.slot.is_snapshot || self.file.last().ts <= ts
    }
}

pub(super) struct Buffers {
    store: Store,
    file_size: usize,
    whole_transactions: bool,
    /// Oldest first.
    by_age: BTreeMap<u64, Buffer>,
    by_table: HashMap<TableName, BTreeMap<Slot, u64>>,
    opened: u64,
    bytes: usize,
    /// Files past their size that wait for their transaction to end.
    overfull: bool,
    /// In the order in which they were sealed.
    pub(super) finished: Vec<Finished>,
}

impl Buffers {
    pub(super) fn new(flush: &Flush, store: Store) -> Self {
        Self {
            store,
            file_size: flush.file_size as usize,
            whole_transactions: flush.whole_transactions,
            by_age: BTreeMap::new(),
            by_table: HashMap::new(),
            opened: 0,
            bytes: 0,
            overfull: false,
            finished: Vec::new(),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn oldest_first(&self) -> impl Iterator<Item = &Buffer> {
        self.by_age.values()
    }

    /// Appends `range` of the lines. A full file ends where a transaction does, unless the
    /// transaction goes on past these lines and may be cut. Snapshot rows have no `origins`.
    pub(super) fn append(
        &mut self,
        lines: &mut Lines,
        mut range: Range<usize>,
        origins: Option<&Arc<dyn Origins>>,
        latest: &Checkpoint,
    ) {
        let slot = Slot { is_snapshot: origins.is_none(), partition: lines.partition };
        while !range.is_empty() {
            let key = self.open(lines, range.start, slot, latest);
            let Some(buffer) = self.by_age.get_mut(&key) else { return };
            let room = self.file_size.saturating_sub(buffer.file.size());
            let start = lines.bytes_of(&range).start;
            let fitting = lines.ends[range.clone()].partition_point(|(_, end)| end - start < room);
            let end = match range.start + fitting {
                last if last == range.end => range.end,
                last if slot.is_snapshot => last + 1,
                last => lines.of_transaction(lines.id(last).ts).end.min(range.end),
            };
            self.bytes -= buffer.file.size();
            buffer.file.append(lines, range.start..end);
            buffer.file.write_ahead(&self.store);
            buffer.origins = origins.cloned();
            self.bytes += buffer.file.size();
            range.start = end;

            if buffer.file.size() >= self.file_size {
                if !self.whole_transactions || slot.is_snapshot || end < lines.ends.len() {
                    self.seal(key);
                } else {
                    self.overfull = true;
                }
            }
        }
    }

    /// The key of the file that `lines[first]` goes into.
    fn open(&mut self, lines: &Lines, first: usize, slot: Slot, latest: &Checkpoint) -> u64 {
        let name = &lines.table.schema.name;
        if let Some(&key) = self.by_table.get(name).and_then(|slots| slots.get(&slot)) {
            let file = &self.by_age[&key].file;
            if file.table.since == lines.table.since && file.date == lines.date {
                return key;
            }
            self.seal(key);
        }
        self.opened += 1;
        let clock = clock::unix_millis();
        let file = OpenFile::new(lines, first, clock);
        self.bytes += file.size();
        let buffer =
            Buffer { file, slot, opened: Instant::now(), before: latest.clone(), origins: None };
        self.by_age.insert(self.opened, buffer);
        self.by_table.entry(name.clone()).or_default().insert(slot, self.opened);
        self.opened
    }

    fn seal(&mut self, key: u64) {
        let Some(buffer) = self.by_age.remove(&key) else { return };
        if let Some(slots) = self.by_table.get_mut(buffer.table()) {
            slots.remove(&buffer.slot);
            if slots.is_empty() {
                self.by_table.remove(buffer.table());
            }
        }
        let Buffer { file, slot, before, origins, .. } = buffer;
        self.bytes -= file.size();
        let origin = origins.and_then(|origins| origins.of(file.last().ts));
        let mut file = file.seal(origin);
        file.pack_early(&self.store);
        self.finished.push(Finished { file, before, is_snapshot: slot.is_snapshot });
    }

    pub(super) fn seal_table(&mut self, table: &TableName) {
        let keys: Vec<u64> =
            self.by_table.get(table).into_iter().flat_map(|s| s.values().copied()).collect();
        keys.into_iter().for_each(|key| self.seal(key));
    }

    pub(super) fn seal_where(&mut self, is_due: impl Fn(&Buffer) -> bool) {
        let keys: Vec<u64> =
            self.by_age.iter().filter(|(_, b)| is_due(b)).map(|(key, _)| *key).collect();
        keys.into_iter().for_each(|key| self.seal(key));
    }

    /// Seals the full files that waited for a transaction to end.
    pub(super) fn end_transaction(&mut self) {
        if std::mem::take(&mut self.overfull) {
            let file_size = self.file_size;
            self.seal_where(|buffer| buffer.file.size() >= file_size);
        }
    }

    /// Seals the largest files that `may_seal` until no more than `bytes` are open.
    pub(super) fn shrink_to(&mut self, bytes: usize, may_seal: impl Fn(&Buffer) -> bool) {
        let sealable = self.by_age.iter().filter(|(_, buffer)| may_seal(buffer));
        let mut by_size: Vec<_> =
            sealable.map(|(key, buffer)| (buffer.file.size(), *key)).collect();
        by_size.sort_unstable();
        while self.bytes > bytes
            && let Some((_, key)) = by_size.pop()
        {
            self.seal(key);
        }
    }
}
