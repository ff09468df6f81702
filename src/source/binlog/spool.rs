//! Holds a transaction's table maps and rows until its commit: in memory, then on disk.
//!
//! Each event is a tag byte, a little-endian 32-bit length, and the event's body.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, Write},
};

use crate::{
    model::{Error, READ_ALL_AFRESH, Result},
    mysql::RowsKind,
    store::SpoolDirectory,
};

/// The binlog's own code for it, as are the tags of rows.
const TABLE_MAP: u8 = 19;
/// No event has this code.
const OMITTED: u8 = 0;
const HEADER_BYTES: usize = 5;

#[derive(Clone, Debug)]
pub(super) struct SpoolLimits {
    pub(super) memory: usize,
    pub(super) disk: u64,
    pub(super) directory: SpoolDirectory,
}

#[derive(Clone, Copy)]
pub(super) enum Spooled<'a> {
    TableMap(&'a [u8]),
    Rows(RowsKind, &'a [u8]),
    /// Stands for this many rows that were not kept.
    Omitted(u64),
}

pub(super) struct Spool {
    limits: SpoolLimits,
    /// The older events.
    spilled: Option<File>,
    spilled_bytes: u64,
    memory: Vec<u8>,
}

impl Spool {
    pub(super) fn new(limits: &SpoolLimits) -> Self {
        Self::holding(limits, Vec::new())
    }

    /// `events` is what [`Self::to_bytes`] gave.
    pub(super) fn holding(limits: &SpoolLimits, events: Vec<u8>) -> Self {
        Self { limits: limits.clone(), spilled: None, spilled_bytes: 0, memory: events }
    }

    pub(super) fn len(&self) -> u64 {
        self.spilled_bytes + self.memory.len() as u64
    }

    pub(super) fn push(&mut self, event: Spooled<'_>) -> Result<()> {
        let count;
        let (tag, body) = match event {
            Spooled::Omitted(rows) => {
                count = rows.to_le_bytes();
                (OMITTED, &count[..])
            }
            Spooled::TableMap(body) => (TABLE_MAP, body),
            Spooled::Rows(kind, body) => (kind.into(), body),
        };
        self.memory.push(tag);
        self.memory.extend((body.len() as u32).to_le_bytes());
        if self.memory.len() + body.len() <= self.limits.memory {
            self.memory.extend_from_slice(body);
            return Ok(());
        }
        let total = self.len() + body.len() as u64;
        if total > self.limits.disk {
            return Err(Error::needs_person(
                format!(
                    "the transaction is larger than spool-disk-quota, {} bytes",
                    self.limits.disk
                ),
                "raise spool-disk-quota, and point spool-base-dir at a disk that can hold it",
            )
            .or_else(READ_ALL_AFRESH));
        }
        self.spill(body).map_err(|error| self.failure(&error))?;
        self.memory.clear();
        self.spilled_bytes = total;
        Ok(())
    }

    fn spill(&mut self, body: &[u8]) -> io::Result<()> {
        let file = match &mut self.spilled {
            Some(file) => file,
            none => none.insert(self.limits.directory.file()?),
        };
        file.seek(io::SeekFrom::Start(self.spilled_bytes))?;
        file.write_all(&self.memory)?;
        file.write_all(body)
    }

    /// Forgets every event after an earlier [`Self::len`].
    pub(super) fn truncate(&mut self, len: u64) {
        self.spilled_bytes = self.spilled_bytes.min(len);
        self.memory.truncate((len - self.spilled_bytes) as usize);
        if self.spilled_bytes == 0 {
            self.spilled = None;
        }
    }

    pub(super) fn for_each(&self, mut visit: impl FnMut(Spooled<'_>) -> Result<()>) -> Result<()> {
        if let Some(file) = &self.spilled {
            let mut spilled = BufReader::with_capacity(1 << 18, self.rewound(file)?);
            let (mut header, mut body) = ([0; HEADER_BYTES], Vec::new());
            let mut left = self.spilled_bytes;
            while left > 0 {
                spilled.read_exact(&mut header).map_err(|error| self.failure(&error))?;
                body.resize(body_length(&header), 0);
                spilled.read_exact(&mut body).map_err(|error| self.failure(&error))?;
                left = left.saturating_sub((HEADER_BYTES + body.len()) as u64);
                visit(event(header[0], &body)?)?;
            }
        }
        let mut rest = &self.memory[..];
        while let Some((header, after)) = rest.split_first_chunk() {
            let (body, after) = after.split_at_checked(body_length(header)).ok_or_else(garbled)?;
            visit(event(header[0], body)?)?;
            rest = after;
        }
        Ok(())
    }

    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(file) = &self.spilled {
            self.rewound(file)?.read_to_end(&mut bytes).map_err(|error| self.failure(&error))?;
        }
        bytes.extend_from_slice(&self.memory);
        Ok(bytes)
    }

    fn rewound<'a>(&self, mut file: &'a File) -> Result<io::Take<&'a File>> {
        file.rewind().map_err(|error| self.failure(&error))?;
        Ok(file.take(self.spilled_bytes))
    }

    fn failure(&self, error: &io::Error) -> Error {
        Error::transient(
            format!("cannot spool a large transaction in {}: {error}", self.limits.directory),
            "free some space there, or set spool-base-dir to a writable directory",
        )
    }
}

fn body_length(header: &[u8; HEADER_BYTES]) -> usize {
    let [_, length @ ..] = *header;
    u32::from_le_bytes(length) as usize
}

fn event(tag: u8, body: &[u8]) -> Result<Spooled<'_>> {
    match tag {
        TABLE_MAP => Ok(Spooled::TableMap(body)),
        OMITTED => {
            Ok(Spooled::Omitted(u64::from_le_bytes(body.try_into().map_err(|_| garbled())?)))
        }
        _ => Ok(Spooled::Rows(tag.try_into().map_err(|_| garbled())?, body)),
    }
}

fn garbled() -> Error {
    Error::internal("a spooled transaction is garbled")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn events_come_back_whatever_was_spilled_or_rolled_back(
            steps in prop::collection::vec((0..80usize, prop::option::weighted(0.2, 0..9usize)), 0..30),
        ) {
            let limits = SpoolLimits { memory: 100, disk: 1 << 20, directory: SpoolDirectory::of(&Default::default()) };
            let (mut spool, mut expected) = (Spool::new(&limits), Vec::new());
            for (fill, (length, roll_back_to)) in steps.into_iter().enumerate() {
                let body = vec![fill as u8; length];
                expected.push((spool.len(), body.clone()));
                spool.push(Spooled::TableMap(&body))?;
                if let Some(kept) = roll_back_to.filter(|kept| *kept < expected.len()) {
                    spool.truncate(expected[kept].0);
                    expected.truncate(kept);
                }
            }
            for spool in [Spool::holding(&limits, spool.to_bytes()?), spool] {
                let mut found = Vec::new();
                spool.for_each(|event| {
                    let Spooled::TableMap(body) = event else { panic!("only maps were pushed") };
                    found.push(body.to_vec());
                    Ok(())
                })?;
                prop_assert!(found.iter().eq(expected.iter().map(|(_, body)| body)));
            }
        }
    }
}
