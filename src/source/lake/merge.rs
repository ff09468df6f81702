//! Merges data files by row identity. A file is read only once its first row is due.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BinaryHeap, binary_heap::PeekMut},
    sync::Arc,
};

use bytes::Bytes;
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::LakeSource;
use crate::{
    format::decode::read_file,
    lake::{Retention, Settings, Tier, expand_row_ids, output_of},
    model::{CommitTs, Error, Result, RowId, TableVersion, hash_of},
    source::stored::{Head, Line, Queue, Spool},
};

const READ_AHEAD_FILES: usize = 16;
const PUT_BACK: &str = "put it back from a backup or an earlier object version";

pub(super) struct DataFile {
    pub(super) path: String,
    pub(super) bytes: u64,
    pub(super) hash: String,
    /// Run-length coded. Absent from a base image, whose rows count up from `first`.
    pub(super) row_ids: Option<String>,
    pub(super) first: RowId,
    /// Rows up to this ts are left out.
    pub(super) after: CommitTs,
    pub(super) date: String,
    pub(super) partition: u16,
    pub(super) table: TableVersion,
    /// Tells its table from all others.
    pub(super) table_number: usize,
    pub(super) settings: Arc<Settings>,
}

/// Keeps an update's halves together, even where several tables have rows of one identity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    ts: CommitTs,
    row: u64,
    table_number: usize,
    half: u64,
}

impl Turn {
    fn of(id: RowId, table_number: usize) -> Self {
        Self { ts: id.ts, row: id.seq / 2, table_number, half: id.seq % 2 }
    }
}

struct Waiting {
    file: DataFile,
    download: Option<JoinHandle<Result<Option<Bytes>>>>,
}

struct Open {
    /// That of its next line.
    turn: Turn,
    table: TableVersion,
    lines: Box<Queue>,
}

pub(super) struct Merge<'a> {
    source: &'a LakeSource,
    spool: Spool,
    waiting: BTreeMap<(Turn, String), Waiting>,
    open: BinaryHeap<Open>,
}

impl<'a> Merge<'a> {
    pub(super) fn new(source: &'a LakeSource, spool: &Spool) -> Self {
        Self { source, spool: spool.clone(), waiting: BTreeMap::new(), open: BinaryHeap::new() }
    }

    pub(super) fn add(&mut self, file: DataFile) {
        let first = file.first.max(RowId::nth(file.after.next(0), 0));
        let key = (Turn::of(first, file.table_number), file.path.clone());
        self.waiting.insert(key, Waiting { file, download: None });
    }

    /// No row has a lower ts.
    pub(super) fn next_ts(&self) -> Option<CommitTs> {
        let waiting = self.waiting.first_key_value().map(|((turn, _), _)| turn.ts);
        waiting.into_iter().chain(self.open.peek().map(|open| open.turn.ts)).min()
    }

    /// Gives the next row to `take`. False if there is none up to `ts`.
    #[inline]
    pub(super) fn next(
        &mut self,
        ts: CommitTs,
        take: impl FnOnce(&TableVersion, Line<'_>) -> Result<()>,
    ) -> Result<bool> {
        while self.waiting.first_key_value().is_some_and(|((turn, _), _)| {
            turn.ts <= ts && self.open.peek().is_none_or(|open| *turn <= open.turn)
        }) {
            self.open_next()?;
        }
        let Some(mut open) = self.open.peek_mut().filter(|open| open.turn.ts <= ts) else {
            return Ok(false);
        };
        open.lines.peek().map_or(Ok(()), |line| take(&open.table, line))?;
        open.lines.pop()?;
        match open.lines.peek().map(|line| line.head.id) {
            Some(id) => open.turn = Turn::of(id, open.turn.table_number),
            None => drop(PeekMut::pop(open)),
        }
        Ok(true)
    }

    fn open_next(&mut self) -> Result<()> {
        self.read_ahead();
        let Some((_, Waiting { file, download: Some(download) })) = self.waiting.pop_first() else {
            return Err(Error::internal("a file was opened before it was asked for"));
        };
        let LakeSource { store, runtime, .. } = self.source;
        let (store, path) = store.locate(&file.path);
        let place = || format!("{}: {path} in {store}", file.table.schema.name);
        let Some(bytes) = runtime.block_on(download).map_err(Error::internal)?? else {
            return Err(self.missing(&file)?.at(place()));
        };
        let lines = Box::new(self.decode(&file, bytes).map_err(|error| error.at(place()))?);
        if let Some(line) = lines.peek() {
            let turn = Turn::of(line.head.id, file.table_number);
            self.open.push(Open { turn, table: file.table, lines });
        }
        Ok(())
    }

    /// Always asks for the first file, however large.
    fn read_ahead(&mut self) {
        let mut bytes = 0;
        for (nth, next) in self.waiting.values_mut().take(READ_AHEAD_FILES).enumerate() {
            bytes += next.file.bytes;
            if next.download.is_none() && (nth == 0 || bytes <= self.source.read_ahead_bytes) {
                let (store, path) = (self.source.store.clone(), next.file.path.clone());
                next.download = Some(
                    self.source
                        .runtime
                        .spawn(async move { store.get(&path).await }.in_current_span()),
                );
            }
        }
    }

    fn missing(&self, file: &DataFile) -> Result<Error> {
        let (store, path) = self.source.store.locate(&file.path);
        let retention = self.source.runtime.block_on(Retention::read(store))?;
        let tier = retention.tier(&file.table.schema.name, &file.date, file.first.ts);
        // A new reading of the records finds the files that have taken its place.
        let has_moved = match tier {
            Some(tier) => tier != Tier::of(path),
            None => store.archive().is_some(),
        };
        Ok(match (&file.row_ids, tier) {
            (None, _) => Error::needs_person(
                "this file of a base image is missing",
                "if a newer image has replaced it, run a restore again, or start a feed again into \
                 an empty prefix",
            ),
            _ if has_moved => Error::transient("the file has moved", "run the same command again"),
            (_, Some(_)) => Error::needs_person("the file is missing", PUT_BACK),
            (_, None) => Error::needs_person(
                "the file expired before it was read",
                "run a restore again, which then reads the archive; let a feed go on from the \
                 archive, or start again into an empty prefix",
            ),
        })
    }

    fn decode(&self, file: &DataFile, bytes: Bytes) -> Result<Queue> {
        if hash_of(&bytes) != file.hash {
            return Err(Error::needs_person("the file has been altered", PUT_BACK));
        }
        let mut ids = expand_row_ids(file.row_ids.as_deref().unwrap_or_default())
            .ok_or_else(|| Error::needs_person("its manifest is damaged", PUT_BACK))?;
        let (mut lines, mut images, mut seq) =
            (Queue::new(&self.spool), Vec::new(), file.first.seq);
        let output = output_of(&file.path, &file.settings.output);
        read_file(bytes, &output, &file.table, &mut ids, &mut |batch| {
            for change in batch.changes() {
                let id =
                    if file.row_ids.is_some() { change.id } else { RowId { seq, ..file.first } };
                seq += 2;
                if id.ts > file.after {
                    Line::pack(&batch, change, &mut images);
                    lines.push(Line {
                        head: Head::new(id, change.op, file.partition),
                        images: &images,
                    })?;
                }
            }
            Ok(())
        })?;
        lines.seal().map(|()| lines)
    }
}

/// The earliest is the greatest, and so on top of the heap.
impl Ord for Open {
    fn cmp(&self, other: &Self) -> Ordering {
        other.turn.cmp(&self.turn)
    }
}

impl PartialOrd for Open {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Open {
    fn eq(&self, other: &Self) -> bool {
        self.turn == other.turn
    }
}

impl Eq for Open {}
