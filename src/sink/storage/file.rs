//! One data file's bytes in memory, with what the commit log must know of them.

use std::{
    mem,
    ops::Range,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use object_store::PutPayload;
use tokio::task::JoinHandle;

use super::{
    lines::Lines,
    packing::{Digest, Packing},
};
use crate::{
    format::Encoder,
    lake::{DataEntry, RowIds},
    model::{Error, Origin, Result, RowId, RunningHash, TableVersion},
    store::{Payload, Store, WriteAhead},
};

/// Lines are gathered into parts of about this size, which are never moved again.
const PART_BYTES: usize = 128 << 10;
/// Lines that come in so large a piece become a part as they are.
const UNCOPIED_BYTES: usize = 1 << 20;
/// A smaller file is written in one go.
const WRITE_AHEAD_BYTES: usize = 1 << 20;
/// Reading waits while a large file waits for its commit, so that file is packed on the idle core.
const PACK_AT_ONCE_BYTES: usize = 16 << 20;

pub(super) struct OpenFile {
    pub(super) table: TableVersion,
    pub(super) date: String,
    partition: u16,
    clock: u64,
    parts: Vec<Bytes>,
    tail: Vec<u8>,
    /// Once there is one, it has the bytes in place of the parts and the tail.
    ahead: Option<WriteAhead>,
    size: usize,
    /// Of the lines so far, unless they have yet to be packed.
    hash: RunningHash,
    packer: Option<Arc<Encoder>>,
    ids: RowIds,
    first: RowId,
    last: RowId,
    rows: u64,
}

/// A finished file. Its entry has no path or number until it is announced.
pub(super) struct SealedFile {
    pub(super) table: TableVersion,
    pub(super) entry: DataEntry,
    pub(super) content: Content,
    packed: Arc<OnceLock<Digest>>,
}

/// A file's bytes, in whatever state they are.
#[derive(Default)]
pub(super) struct Content {
    size: usize,
    bytes: Unsent,
}

enum Unsent {
    Lines(PutPayload),
    Ahead(WriteAhead),
    /// Lines that have yet to be packed into Parquet or compressed.
    ToPack(Packing),
    BeingPacked(JoinHandle<Result<Payload>>),
}

impl Default for Unsent {
    fn default() -> Self {
        Self::Lines(PutPayload::new())
    }
}

impl Content {
    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) async fn into_payload(self) -> Result<Payload> {
        match self.bytes {
            Unsent::Lines(lines) => Ok(Payload::InMemory(lines)),
            Unsent::Ahead(ahead) => ahead.finish(),
            Unsent::ToPack(packing) => packing.begin(None).await.map_err(Error::internal)?,
            Unsent::BeingPacked(packed) => packed.await.map_err(Error::internal)?,
        }
    }
}

impl SealedFile {
    /// Begins to pack a large file, and to write it ahead to `store`, before its commit asks for it.
    pub(super) fn pack_early(&mut self, store: &Store) {
        self.content.bytes = match mem::take(&mut self.content.bytes) {
            Unsent::ToPack(packing) if self.content.size >= PACK_AT_ONCE_BYTES => {
                Unsent::BeingPacked(packing.begin(store.write_ahead()))
            }
            bytes => bytes,
        };
    }

    /// With the size and hash of the file as it is stored, once its content has become a payload.
    pub(super) fn final_entry(&self) -> DataEntry {
        match self.packed.get() {
            Some(Digest { hash, bytes }) => {
                DataEntry { hash: hash.clone(), bytes: *bytes, ..self.entry.clone() }
            }
            None => self.entry.clone(),
        }
    }
}

impl OpenFile {
    /// A file whose first line will be `lines[first]`.
    pub(super) fn new(lines: &Lines, first: usize, clock: u64) -> Self {
        let header = lines.encoder.file_header();
        let mut hash = RunningHash::default();
        hash.update(header);
        Self {
            table: lines.table.clone(),
            date: lines.date.clone(),
            partition: lines.partition,
            clock,
            parts: Vec::new(),
            tail: header.to_vec(),
            ahead: None,
            size: header.len(),
            hash,
            packer: lines.encoder.packs().then(|| lines.encoder.clone()),
            ids: RowIds::default(),
            first: lines.id(first),
            last: lines.id(first),
            rows: 0,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn last(&self) -> RowId {
        self.last
    }

    /// Appending all of the lines may take their bytes away.
    pub(super) fn append(&mut self, lines: &mut Lines, range: Range<usize>) {
        for (id, _) in &lines.ends[range.clone()] {
            self.ids.push(*id);
            self.last = *id;
        }
        self.rows += range.len() as u64;

        let bytes = lines.bytes_of(&range);
        lines.encoded.stamp(bytes.clone(), self.clock);
        if self.packer.is_none() {
            self.hash.update(&lines.encoded.bytes[bytes.clone()]);
        }
        self.size += bytes.len();
        if let Some(ahead) = &mut self.ahead {
            ahead.append(&lines.encoded.bytes[bytes]);
        } else if range.len() == lines.ends.len() && bytes.len() >= UNCOPIED_BYTES {
            self.end_tail();
            self.tail = mem::take(&mut lines.encoded.bytes);
            self.end_tail();
        } else {
            self.copy(lines, range);
        }
    }

    /// Into parts of one size, cut between lines, since those leave no holes in the heap.
    fn copy(&mut self, lines: &Lines, mut range: Range<usize>) {
        while !range.is_empty() {
            let limit = lines.bytes_of(&range).start + PART_BYTES.saturating_sub(self.tail.len());
            let fitting = lines.ends[range.clone()].partition_point(|(_, end)| *end <= limit);
            if fitting == 0 && !self.tail.is_empty() {
                self.end_tail();
                self.tail.reserve_exact(PART_BYTES);
                continue;
            }
            let end = range.start + fitting.max(1);
            self.tail.extend_from_slice(&lines.encoded.bytes[lines.bytes_of(&(range.start..end))]);
            range.start = end;
        }
    }

    /// Hands a large file's bytes to the store from now on, if it takes them before the file ends.
    pub(super) fn write_ahead(&mut self, store: &Store) {
        if self.size >= WRITE_AHEAD_BYTES
            && self.ahead.is_none()
            && self.packer.is_none()
            && let Some(mut ahead) = store.write_ahead()
        {
            self.end_tail();
            self.parts.drain(..).for_each(|part| ahead.append(&part));
            self.ahead = Some(ahead);
        }
    }

    fn end_tail(&mut self) {
        let mut part = mem::take(&mut self.tail);
        // Spare capacity counts against memory, but not against the quota. A little of it stays,
        // since a part that was trimmed leaves a hole too small for the next.
        if part.capacity() - part.len() > part.len() / 16 {
            part.shrink_to_fit();
        }
        self.parts.extend((!part.is_empty()).then(|| part.into()));
    }

    pub(super) fn seal(mut self, origin: Option<Origin>) -> SealedFile {
        self.end_tail();
        let entry = DataEntry {
            path: String::new(),
            number: 0,
            table: self.table.schema.name.clone(),
            version: self.table.since,
            partition: self.partition,
            date: self.date,
            first: self.first,
            last: self.last,
            rows: self.rows,
            row_ids: self.ids.finish(),
            bytes: self.size as u64,
            hash: self.hash.finish(),
            clock: self.clock,
            staged_at: None,
            day_ends: None,
            origin,
        };
        let (packed, parts) = (Arc::default(), self.parts);
        let bytes = match (self.packer, self.ahead) {
            (Some(encoder), _) => {
                Unsent::ToPack(Packing { parts, encoder, digest: Arc::clone(&packed) })
            }
            (None, Some(ahead)) => Unsent::Ahead(ahead),
            (None, None) => Unsent::Lines(parts.into_iter().collect()),
        };
        let content = Content { size: self.size, bytes };
        SealedFile { table: self.table, entry, content, packed }
    }
}
