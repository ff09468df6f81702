//! Reduces changes, in any order and any number, to the rows that they leave. What does not fit in
//! memory goes to disk in sorted runs, which are merged.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, btree_map},
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    mem,
    sync::Arc,
};

use crate::{
    config::SpoolConfig,
    format::decode::row_codec,
    model::{CommitTs, Error, Op, Result, Row, RowBatch, RowId, TableVersion},
    sql::Definition,
    store::SpoolDirectory,
};

/// This many runs of one size become one of the next.
const RUNS_AT_ONCE: usize = 16;
/// What the map and the allocator take for an entry, beside its bytes.
const ENTRY_OVERHEAD: usize = 160;
const BATCH_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(crate) struct Limits {
    pub(super) memory: usize,
    pub(super) disk: u64,
    pub(super) directory: SpoolDirectory,
}

impl Limits {
    pub(crate) fn new(memory_quota: u64, spool: &SpoolConfig) -> Self {
        let directory = SpoolDirectory::of(spool);
        // Where the key changes, one fold is drained into another.
        Self { memory: (memory_quota / 8) as usize, disk: spool.disk_quota, directory }
    }

    pub(in crate::lake) fn scratch_file(&self) -> Result<File> {
        self.directory.file().map_err(|error| self.failure(&error))
    }

    pub(in crate::lake) fn failure(&self, error: &io::Error) -> Error {
        Error::transient(
            format!("cannot use {} to sort rows: {error}", self.directory),
            "free some space there, or set spool-base-dir to a writable directory",
        )
    }
}

/// What is known of one key. A table with no key has the whole row as its key, and no `row`.
#[derive(Debug)]
struct Net {
    id: RowId,
    /// With a key, that of the newest change alone. Without, the sum of all.
    copies: i64,
    row: Vec<u8>,
}

impl Net {
    fn absorb(&mut self, other: Self, has_key: bool) {
        if !has_key {
            self.copies += other.copies;
        } else if other.id > self.id {
            *self = other;
        }
    }
}

type Keyed = (Vec<u8>, Net);
type Sorted = Box<dyn Iterator<Item = io::Result<Keyed>>>;

struct Run {
    file: File,
    bytes: u64,
    level: u32,
}

pub(crate) struct Fold {
    pub(crate) table: TableVersion,
    limits: Limits,
    recent: BTreeMap<Vec<u8>, Net>,
    recent_bytes: usize,
    /// Larger ones first.
    runs: Vec<Run>,
    /// The AUTO_INCREMENT column, and the highest value met in it.
    counter: Option<usize>,
    pub(super) counted: u64,
}

impl Fold {
    pub(super) fn new(table: TableVersion, limits: Limits) -> Self {
        let counter = Definition::counter_of(&table.schema);
        Self {
            table,
            limits,
            recent: BTreeMap::new(),
            recent_bytes: 0,
            runs: Vec::new(),
            counter,
            counted: 0,
        }
    }

    pub(crate) fn highest_id(&self) -> Option<u64> {
        self.counter.and(Some(self.counted)).filter(|id| *id > 0)
    }

    fn has_key(&self) -> bool {
        !self.table.schema.handle_key.is_empty()
    }

    /// The row came or went with the change `id`.
    pub(super) fn add(&mut self, id: RowId, row: Row<'_>, has_come: bool) -> Result<()> {
        let (has_key, mut key) = (self.has_key(), Vec::new());
        if let Some(at) = self.counter.filter(|_| has_come) {
            self.counted = self.counted.max(row.get(at).as_id());
        }
        let mut net = Net { id, copies: if has_come { 1 } else { -1 }, row: Vec::new() };
        for column in &self.table.schema.handle_key {
            row_codec::write(&mut key, row.get(*column));
        }
        if has_come || !has_key {
            let whole = if has_key { &mut net.row } else { &mut key };
            row.values().for_each(|value| row_codec::write(whole, value));
            whole.shrink_to_fit();
        }
        self.insert(key, net)
    }

    fn insert(&mut self, key: Vec<u8>, net: Net) -> Result<()> {
        let has_key = self.has_key();
        self.recent_bytes += ENTRY_OVERHEAD + key.len() + net.row.len();
        match self.recent.entry(key) {
            btree_map::Entry::Vacant(entry) => drop(entry.insert(net)),
            btree_map::Entry::Occupied(entry) => entry.into_mut().absorb(net, has_key),
        }
        if self.recent_bytes > self.limits.memory { self.spill() } else { Ok(()) }
    }

    fn take_recent(&mut self) -> Sorted {
        self.recent_bytes = 0;
        Box::new(mem::take(&mut self.recent).into_iter().map(Ok))
    }

    fn spill(&mut self) -> Result<()> {
        let (mut sources, mut level) = (vec![self.take_recent()], 0);
        while let Some(first) = self.runs.len().checked_sub(RUNS_AT_ONCE - 1)
            && self.runs[first].level == level
        {
            sources.extend(self.runs.drain(first..).map(read_run));
            level += 1;
        }
        let mut file = self.limits.scratch_file()?;
        let bytes =
            Merge::new(sources, self.has_key()).and_then(|merge| write_run(merge, &mut file));
        self.runs.push(Run { file, bytes: bytes.map_err(|e| self.limits.failure(&e))?, level });
        if self.runs.iter().map(|run| run.bytes).sum::<u64>() > self.limits.disk {
            return Err(Error::needs_person(
                format!("its rows take more than spool-disk-quota, {} bytes", self.limits.disk),
                "raise spool-disk-quota, and point spool-base-dir at a disk that can hold the table",
            ));
        }
        Ok(())
    }

    pub(crate) fn into_rows(mut self) -> Result<Rows> {
        let mut sources = vec![self.take_recent()];
        sources.extend(self.runs.drain(..).map(read_run));
        let merge = Merge::new(sources, self.has_key()).map_err(|e| self.limits.failure(&e))?;
        Ok(Rows {
            merge,
            table: self.table,
            limits: self.limits,
            pending: (Vec::new(), 0),
            count: 0,
        })
    }
}

/// Counts encoded rows up and down, in any order and any number.
pub(crate) struct Tally(Fold);

impl Tally {
    pub(crate) fn new(mut table: TableVersion, limits: &Limits) -> Self {
        Arc::make_mut(&mut table.schema).handle_key.clear();
        Self(Fold::new(table, limits.clone()))
    }

    pub(crate) fn add(&mut self, row: &[u8], copies: i64) -> Result<()> {
        self.0.insert(
            row.to_vec(),
            Net { id: RowId::nth(CommitTs::ZERO, 0), copies, row: Vec::new() },
        )
    }

    /// The rows whose count is not zero, in the order of their bytes.
    pub(crate) fn for_each(self, mut each: impl FnMut(Vec<u8>, i64) -> Result<()>) -> Result<()> {
        let Rows { mut merge, limits, .. } = self.0.into_rows()?;
        while let Some((row, net)) = merge.next().map_err(|error| limits.failure(&error))? {
            if net.copies != 0 {
                each(row, net.copies)?;
            }
        }
        Ok(())
    }
}

/// What a fold leaves, in the order of its keys.
pub(crate) struct Rows {
    merge: Merge,
    table: TableVersion,
    limits: Limits,
    /// A row, and how many more copies of it there are.
    pending: (Vec<u8>, i64),
    count: u64,
}

impl Rows {
    /// The next rows, as inserts of a transaction at `ts`.
    pub(crate) fn next_batch(&mut self, ts: CommitTs) -> Result<Option<RowBatch>> {
        let (mut batch, mut bytes) = (RowBatch::new(self.table.clone()), 0);
        while bytes < BATCH_BYTES {
            if self.pending.1 <= 0 {
                let next = self.merge.next().map_err(|error| self.limits.failure(&error))?;
                let Some((key, net)) = next else { break };
                self.pending = (if self.merge.has_key { net.row } else { key }, net.copies);
                continue;
            }
            batch.begin(RowId::nth(ts, self.count), Op::Insert, 0, 0);
            row_codec::read(&self.pending.0, &mut batch)
                .ok_or_else(|| Error::internal("a sorted row is garbled"))?;
            (self.pending.1, self.count) = (self.pending.1 - 1, self.count + 1);
            bytes += self.pending.0.len();
        }
        Ok((bytes > 0).then_some(batch))
    }
}

struct Merge {
    sources: Vec<(Sorted, Option<Net>)>,
    /// The key of each source's next entry, with the source's index.
    keys: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
    has_key: bool,
}

impl Merge {
    fn new(sources: Vec<Sorted>, has_key: bool) -> io::Result<Self> {
        let sources = sources.into_iter().map(|source| (source, None)).collect();
        let mut merge = Self { sources, keys: BinaryHeap::new(), has_key };
        for index in 0..merge.sources.len() {
            merge.advance(index)?;
        }
        Ok(merge)
    }

    /// Returns the entry that the source stood at.
    fn advance(&mut self, index: usize) -> io::Result<Option<Net>> {
        let (source, head) = &mut self.sources[index];
        let (key, net) = source.next().transpose()?.unzip();
        self.keys.extend(key.map(|key| Reverse((key, index))));
        Ok(mem::replace(head, net))
    }

    fn next(&mut self) -> io::Result<Option<Keyed>> {
        let Some(Reverse((key, index))) = self.keys.pop() else { return Ok(None) };
        let Some(mut net) = self.advance(index)? else { return Ok(None) };
        while self.keys.peek().is_some_and(|Reverse((next, _))| *next == key) {
            if let Some(Reverse((_, index))) = self.keys.pop()
                && let Some(other) = self.advance(index)?
            {
                net.absorb(other, self.has_key);
            }
        }
        Ok(Some((key, net)))
    }
}

/// Returns the run's size, and leaves the file at its start.
fn write_run(mut merge: Merge, file: &mut File) -> io::Result<u64> {
    let mut out = BufWriter::new(&mut *file);
    while let Some((key, Net { id, copies, row })) = merge.next()? {
        let head = [id.ts.0, id.seq, copies as u64, key.len() as u64, row.len() as u64];
        for part in [head.map(u64::to_le_bytes).as_flattened(), &key, &row] {
            out.write_all(part)?;
        }
    }
    out.flush()?;
    drop(out);
    let bytes = file.stream_position()?;
    file.rewind().map(|()| bytes)
}

fn read_run(run: Run) -> Sorted {
    let mut file = BufReader::with_capacity(64 << 10, run.file);
    let mut next = move || {
        if file.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut head = [[0; 8]; 5];
        file.read_exact(head.as_flattened_mut())?;
        let [ts, seq, copies, key, row] = head.map(u64::from_le_bytes);
        let (mut key, mut row) = (vec![0; key as usize], vec![0; row as usize]);
        file.read_exact(&mut key)?;
        file.read_exact(&mut row)?;
        Ok(Some((key, Net { id: RowId { ts: CommitTs(ts), seq }, copies: copies as i64, row })))
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Column, ColumnType, Filler, TableName, TableSchema, Value};

    fn table(handle_key: Vec<usize>) -> TableVersion {
        let (ty, filler) = (ColumnType::Year, Filler::Null);
        let column =
            Column { id: 1, name: String::new(), ty, nullable: false, default: None, filler };
        let schema = TableSchema {
            name: TableName::new("d", "t"),
            columns: vec![column; 2],
            logged: Vec::new(),
            primary_key: Vec::new(),
            handle_key,
            unique_columns: Vec::new(),
            create_statement: String::new(),
        };
        TableVersion { schema: schema.into(), since: CommitTs(1) }
    }

    #[test]
    fn changes_in_any_order_leave_the_same_rows_however_often_they_spill() {
        for (seed, memory) in [0, 500, 5000, usize::MAX].into_iter().cycle().take(8).enumerate() {
            let (mut random, has_key) = (fastrand::Rng::with_seed(seed as u64), seed < 4);
            let table = table(if has_key { vec![0] } else { vec![] });
            let (mut rows, mut changes) = (Vec::<[i64; 2]>::new(), RowBatch::new(table.clone()));
            for ts in 1..600 {
                let row = [random.i64(-20..20), random.i64(0..2)];
                let alike =
                    rows.iter().position(|held| *held == row || has_key && held[0] == row[0]);
                let (op, row) = match alike.filter(|_| has_key || random.bool()) {
                    Some(at) => (Op::Delete, rows.swap_remove(at)),
                    None => (Op::Insert, *rows.push_mut(row)),
                };
                changes.begin(RowId::nth(CommitTs(ts), 0), op, 0, 0);
                row.into_iter().for_each(|value| changes.push(Value::Int(value)));
            }

            let limits = Limits {
                memory,
                disk: u64::MAX,
                directory: SpoolDirectory::of(&Default::default()),
            };
            let (mut fold, mut shuffled) = (Fold::new(table, limits), changes.changes().to_vec());
            random.shuffle(&mut shuffled);
            for change in &shuffled {
                fold.add(change.id, changes.row(change), change.op == Op::Insert).unwrap();
            }
            assert!(fold.runs.len() < 3 * RUNS_AT_ONCE);
            let left = fold.into_rows().unwrap().next_batch(CommitTs(1)).unwrap().unwrap();
            let left: Vec<Vec<_>> =
                left.changes().iter().map(|c| left.row(c).values().collect()).collect();
            rows.sort();
            assert_eq!(
                left,
                rows.iter().map(|row| row.map(Value::Int)).collect::<Vec<_>>(),
                "seed {seed}"
            );
        }
    }
}
