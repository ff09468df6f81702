//! The log file that is being filled, in memory or on a local disk.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
};

use bytes::Bytes;
use object_store::PutPayload;

use super::{
    Tail,
    format::{Content, Entry, FileBuilder, Header},
    tail::Kept,
};
use crate::{
    model::{Error, Result, RowBatch},
    store::SpoolDirectory,
};

pub(super) struct OpenFile {
    pub(super) header: Header,
    builder: FileBuilder,
    entries: usize,
    /// For the sink, as long as there is room for all of them.
    kept: Option<Kept>,
    content: FileContent,
}

pub(super) enum FileContent {
    Memory(Vec<Bytes>),
    Disk(File, SpoolDirectory),
}

impl OpenFile {
    /// With a directory, nothing of the file stays in memory.
    pub(super) fn new(header: Header, directory: Option<&SpoolDirectory>) -> Result<Self> {
        let content = match directory {
            None => FileContent::Memory(Vec::new()),
            Some(directory) => FileContent::Disk(
                directory.file().map_err(|error| failure(directory, &error))?,
                directory.clone(),
            ),
        };
        let kept = directory.is_none().then(Kept::default);
        Ok(Self { header, builder: FileBuilder::new(header), entries: 0, kept, content })
    }

    pub(super) fn len(&self) -> usize {
        self.builder.len()
    }

    pub(super) fn entries(&self) -> usize {
        self.entries
    }

    /// `batches` are the entry's rows as they were before they were encoded.
    pub(super) fn add(
        &mut self,
        mut entry: Entry,
        batches: Option<Vec<RowBatch>>,
        tail: &Tail,
    ) -> Result<()> {
        self.builder.add(&entry)?;
        self.content.append(self.builder.take_parts())?;
        self.entries += 1;
        let mut bytes = size_of::<Entry>() + entry.row_bytes();
        if let (Entry::Rows(block) | Entry::SnapshotRows(block), Some(batches)) =
            (&mut entry, batches)
        {
            bytes = batches.iter().map(RowBatch::memory_bytes).sum();
            block.content = Content::Batches(batches);
        }
        self.kept = self.kept.take().and_then(|kept| tail.keep(kept, entry, bytes));
        Ok(())
    }

    /// The reader takes no entry from the tail before a meta record makes it count.
    pub(super) fn seal(mut self, tail: &Tail) -> Result<FileContent> {
        self.content.append(self.builder.finish())?;
        if let Some(kept) = self.kept {
            tail.leave_file(self.header.number, self.header.claim, kept);
        }
        Ok(self.content)
    }
}

impl FileContent {
    fn append(&mut self, parts: Vec<Bytes>) -> Result<()> {
        match self {
            Self::Memory(all) => all.extend(parts),
            Self::Disk(file, directory) => {
                let written = parts.iter().try_for_each(|part| file.write_all(part));
                written.map_err(|error| failure(directory, &error))?;
            }
        }
        Ok(())
    }

    pub(super) async fn into_payload(self) -> Result<PutPayload> {
        let (mut file, directory) = match self {
            Self::Memory(parts) => return Ok(parts.into_iter().collect()),
            Self::Disk(file, directory) => (file, directory),
        };
        let read = tokio::task::spawn_blocking(move || {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes.into())
        });
        read.await.map_err(Error::internal)?.map_err(|error| failure(&directory, &error))
    }
}

fn failure(directory: &SpoolDirectory, error: &io::Error) -> Error {
    let cause = format!("cannot stage the redo log in {directory}: {error}");
    let remedy =
        "give `spool-base-dir` a directory with free space, or turn `use-file-backend` off";
    match error.kind() {
        io::ErrorKind::StorageFull => Error::transient(cause, remedy),
        _ => Error::needs_person(cause, remedy),
    }
}
