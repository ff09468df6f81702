//! The tables whose snapshots are being read, each with the messages that wait on disk for its end.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, Write},
    sync::Arc,
};

use super::messages::{Messages, Plan};
use crate::{
    config::SpoolConfig,
    model::{CommitTs, Error, Result, TableName, TableVersion},
    store::SpoolDirectory,
};

pub(super) struct Snapshots {
    config: SpoolConfig,
    by_table: HashMap<TableName, Snapshot>,
}

pub(super) struct Snapshot {
    began_after: CommitTs,
    pub(super) rows: Spool,
    pub(super) changes: Spool,
}

impl Snapshots {
    pub(super) fn new(config: SpoolConfig) -> Self {
        Self { config, by_table: HashMap::new() }
    }

    /// The highest ts at which no table is missing its rows. Nothing while none is being read.
    pub(super) fn watermark_limit(&self) -> Option<CommitTs> {
        self.by_table.values().map(|snapshot| snapshot.began_after).min()
    }

    /// It replaces one of the same table that the source broke off.
    pub(super) fn begin(&mut self, table: TableName, began_after: CommitTs) {
        let (rows, changes) = Default::default();
        self.by_table.insert(table, Snapshot { began_after, rows, changes });
    }

    pub(super) fn bytes_of(&self, table: &TableName) -> u64 {
        self.by_table.get(table).map_or(0, Snapshot::bytes)
    }

    pub(super) fn end(&mut self, table: &TableName) -> Option<Snapshot> {
        self.by_table.remove(table)
    }

    /// False if the table has no snapshot to wait for.
    pub(super) fn hold(&mut self, messages: &Messages, is_snapshot: bool) -> Result<bool> {
        let table = &messages.table.schema.name;
        let Some(Snapshot { rows, changes, .. }) = self.by_table.get_mut(table) else {
            return Ok(false);
        };
        let spool = if is_snapshot { rows } else { changes };
        spool.push(messages, &self.config).map_err(failed)?;
        let bytes: u64 = self.by_table.values().map(Snapshot::bytes).sum();
        if bytes <= self.config.disk_quota {
            return Ok(true);
        }
        Err(Error::needs_person(
            format!("{table}: what waits for the end of snapshots has outgrown spool-disk-quota"),
            "raise it; or set atomic-snapshots=false, so that a snapshot's own rows do not wait",
        ))
    }
}

impl Snapshot {
    /// On disk.
    fn bytes(&self) -> u64 {
        self.rows.bytes + self.changes.bytes
    }
}

#[derive(Default)]
pub(super) struct Spool {
    /// Nameless, so that a crash leaves nothing behind.
    file: Option<BufWriter<File>>,
    /// Each with the number of blocks in a row that are its own.
    runs: Vec<(TableVersion, Arc<Plan>, u64)>,
    bytes: u64,
}

impl Spool {
    fn push(&mut self, messages: &Messages, config: &SpoolConfig) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::new(SpoolDirectory::of(config).file()?)),
        };
        let Messages { table, plan, bytes, rows } = messages;
        match self.runs.last_mut() {
            Some(run) if Arc::ptr_eq(&run.1, plan) && run.0.since == table.since => run.2 += 1,
            _ => self.runs.push((table.clone(), plan.clone(), 1)),
        }
        let block = lz4_flex::block::compress(bytes);
        let head = [*rows, bytes.len() as u64, block.len() as u64];
        self.bytes += (size_of_val(&head) + block.len()) as u64;
        file.write_all(head.map(u64::to_le_bytes).as_flattened())?;
        file.write_all(&block)
    }

    /// In the order in which they came.
    pub(super) fn replay(self, mut take: impl FnMut(&Messages) -> Result<()>) -> Result<()> {
        let Some(file) = self.file else { return Ok(()) };
        let mut file = file.into_inner().map_err(|error| failed(error.into_error()))?;
        file.rewind().map_err(failed)?;
        let mut file = BufReader::new(file);
        for (table, plan, blocks) in self.runs {
            let mut messages = Messages { table, plan, bytes: Vec::new(), rows: 0 };
            for _ in 0..blocks {
                (messages.rows, messages.bytes) = read_block(&mut file).map_err(failed)?;
                take(&messages)?;
            }
        }
        Ok(())
    }
}

fn read_block(file: &mut impl Read) -> io::Result<(u64, Vec<u8>)> {
    let mut head = [[0; 8]; 3];
    file.read_exact(head.as_flattened_mut())?;
    let [rows, size, stored] = head.map(u64::from_le_bytes);
    let mut block = vec![0; stored as usize];
    file.read_exact(&mut block)?;
    Ok((rows, lz4_flex::block::decompress(&block, size as usize).map_err(io::Error::other)?))
}

fn failed(error: io::Error) -> Error {
    Error::needs_person(
        format!("cannot keep messages on disk while a snapshot is read: {error}"),
        "make room in spool-base-dir, or name a directory there that can be written",
    )
}
