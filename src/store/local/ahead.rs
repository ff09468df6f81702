//! A data file that goes to a local disk while it is still growing. The disk then works beside
//! the encoders rather than after them, and the file's bytes need no memory.

use std::io::{self, BufWriter, Write};

use bytes::Bytes;
use object_store::PutPayload;
use tempfile::NamedTempFile;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    model::{Error, Operation, Result},
    store::{Created, Store, local},
};

/// The kernel is asked to begin writing after each so many bytes.
const WRITEBACK_BYTES: u64 = 2 << 20;

/// For all feeds together, as is the usual limit of 1,024 descriptors.
static OPEN_FILES: Semaphore = Semaphore::const_new(128);

/// What a new object will hold.
pub(crate) enum Payload {
    InMemory(PutPayload),
    Written(NamedTempFile, SemaphorePermit<'static>),
}

impl From<Bytes> for Payload {
    fn from(bytes: Bytes) -> Self {
        Self::InMemory(bytes.into())
    }
}

/// It lies in the scratch directory, and goes when it is dropped.
pub(crate) struct WriteAhead {
    /// A failure waits here until the file is needed.
    file: io::Result<BufWriter<NamedTempFile>>,
    permit: SemaphorePermit<'static>,
    length: u64,
    written_back: u64,
}

impl WriteAhead {
    /// Blocks for as long as the kernel takes to copy the bytes.
    pub(crate) fn append(&mut self, bytes: &[u8]) {
        let Ok(file) = &mut self.file else { return };
        if let Err(error) = file.write_all(bytes) {
            self.file = Err(error);
            return;
        }
        self.length += bytes.len() as u64;
        // Whole pages only: one that is still being filled would have to wait for the disk.
        let end = (self.length - file.buffer().len() as u64) / WRITEBACK_BYTES * WRITEBACK_BYTES;
        if end > self.written_back {
            begin_writeback(file.get_ref(), end);
            self.written_back = end;
        }
    }

    pub(crate) fn finish(self) -> Result<Payload> {
        let file = self.file.and_then(|file| file.into_inner().map_err(|e| e.into_error()));
        let file = file.map_err(|error| local::failure("cannot write a data file", &error))?;
        Ok(Payload::Written(file, self.permit))
    }
}

/// This advice starts the writing of dirty pages without waiting for it, and frees the clean ones,
/// so that an export does not push a database out of the page cache. Only the sync that follows
/// makes anything durable, so a failure here does no harm.
#[cfg(target_os = "linux")]
fn begin_writeback(file: &NamedTempFile, end: u64) {
    use rustix::fs::{Advice, fadvise};
    let _ = fadvise(file, 0, std::num::NonZero::new(end), Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
fn begin_writeback(_: &NamedTempFile, _: u64) {}

impl Store {
    /// Nothing for a cloud, or while too many files are being written so.
    pub(crate) fn write_ahead(&self) -> Option<WriteAhead> {
        let local = self.local.as_ref()?;
        let permit = OPEN_FILES.try_acquire().ok()?;
        let file = local.scratch_file().map(|file| BufWriter::with_capacity(64 << 10, file));
        Some(WriteAhead { file, permit, length: 0, written_back: 0 })
    }

    /// As [`Self::create`], or [`Self::create_data`] for a file that readers will see.
    pub(crate) async fn create_from(
        &self,
        path: &str,
        payload: Payload,
        is_data: bool,
    ) -> Result<Created> {
        match (payload, &self.local) {
            (Payload::InMemory(bytes), _) if is_data => self.create_data(path, bytes).await,
            (Payload::InMemory(bytes), _) => self.create(path, bytes).await,
            (Payload::Written(file, _permit), Some(local)) => {
                self.timed(Operation::Write, path, local.adopt(path, file)).await
            }
            (Payload::Written(..), None) => {
                Err(Error::internal("a file was written ahead for another store"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::StoreUri;

    #[tokio::test]
    async fn a_file_written_ahead_appears_whole_and_replaces_nothing() {
        let root = tempfile::tempdir().unwrap();
        let store = Store::open(&StoreUri::Local(root.path().into()), "scratch").await.unwrap();
        let written = |seed| {
            let (mut ahead, mut all) = (store.write_ahead().unwrap(), Vec::new());
            for length in [10, 3 << 20, 70_000, 1, 2 << 20] {
                let piece = vec![seed + (length % 7) as u8; length];
                ahead.append(&piece);
                all.extend(piece);
            }
            (ahead.finish().unwrap(), all)
        };
        let (first, expected) = written(1);
        assert_eq!(store.size("a/file").await.unwrap(), None);
        for (payload, created) in
            [(first, Created::Ours), (written(1).0, Created::Ours), (written(2).0, Created::Taken)]
        {
            assert_eq!(store.create_from("a/file", payload, true).await.unwrap(), created);
            assert!(store.get("a/file").await.unwrap().unwrap() == expected);
        }

        let other = Store::open(&StoreUri::Local(root.path().into()), "other").await.unwrap();
        let all_of =
            |store: &Store| Vec::from_iter(std::iter::from_fn(|| store.write_ahead()).take(1000));
        let open = [all_of(&store), all_of(&other)];
        assert!(open[0].len() + open[1].len() < 200, "descriptors are bounded for all stores");
        drop(open);
        assert_eq!(store.list("scratch").await.unwrap(), [""; 0]);
    }
}
