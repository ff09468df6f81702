//! Writes to a local directory. `object_store` would stage a file beside its final name, where a
//! reader could meet half of one, and it has no conditional update.

pub(super) mod ahead;

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use object_store::{ObjectStore, PutPayload, local::LocalFileSystem, prefix::PrefixStore};
use tempfile::NamedTempFile;

use super::Created;
use crate::model::{Error, Result};

/// The lock is held only across a read and a rename, so a longer wait means a frozen holder.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const LOCK_NAME: &str = "lock";

pub(super) struct LocalDirectory {
    root: PathBuf,
    scratch: PathBuf,
}

impl LocalDirectory {
    pub(super) fn new(root: &Path, scratch: &str) -> Result<Self> {
        let root = resolve(root)
            .map_err(|error| failure(&format!("cannot use {}", root.display()), &error))?;
        Ok(Self { scratch: root.join(scratch), root })
    }

    /// For reading, listing and deleting. The directory need not exist yet.
    pub(super) fn objects(&self) -> Result<Arc<dyn ObjectStore>> {
        let prefix = object_store::path::Path::from_absolute_path(&self.root)
            .map_err(|error| failure(&format!("cannot use {}", self.root.display()), &error))?;
        Ok(Arc::new(PrefixStore::new(LocalFileSystem::new().with_fsync(true), prefix)))
    }

    /// Returns false if the file exists.
    pub(super) async fn create(self: &Arc<Self>, path: &str, content: PutPayload) -> Result<bool> {
        self.write(path, move |this, target| {
            let file = this.synced_scratch_file(&content)?;
            unless_exists(file.persist_noclobber(target).map(drop).map_err(|e| e.error))
        })
        .await
    }

    /// Puts a file of the scratch directory in place, unless there is one.
    pub(super) async fn adopt(
        self: &Arc<Self>,
        path: &str,
        file: NamedTempFile,
    ) -> Result<Created> {
        self.write(path, move |_, target| {
            file.as_file().sync_all()?;
            match file.persist_noclobber(target) {
                Ok(_) => Ok(Created::Ours),
                Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => {
                    let is_ours = have_same_bytes([File::open(target)?, refused.file.reopen()?])?;
                    Ok(if is_ours { Created::Ours } else { Created::Taken })
                }
                Err(refused) => Err(refused.error),
            }
        })
        .await
    }

    /// Returns false if `to` exists.
    pub(super) async fn link(self: &Arc<Self>, from: &str, to: &str) -> Result<bool> {
        let from = self.below_root(from)?;
        self.write(to, move |_, target| unless_exists(fs::hard_link(from, target))).await
    }

    pub(super) async fn raise(
        self: &Arc<Self>,
        path: &str,
        content: Bytes,
        is_lower: impl Fn(&[u8]) -> bool + Send + 'static,
    ) -> Result<()> {
        self.write(path, move |this, target| {
            let file = this.synced_scratch_file(&content.into())?;
            let _lock = this.lock()?;
            match fs::read(target) {
                Ok(found) if !is_lower(&found) => Ok(()),
                Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
                _ => file.persist(target).map(drop).map_err(|e| e.error),
            }
        })
        .await
    }

    pub(super) async fn clear_scratch(&self) -> Result<()> {
        let clear = async {
            let mut entries = match tokio::fs::read_dir(&self.scratch).await {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
                entries => entries?,
            };
            while let Some(entry) = entries.next_entry().await? {
                if entry.file_name() != LOCK_NAME {
                    // A fenced writer may still be moving its own files away.
                    let _ = tokio::fs::remove_file(entry.path()).await;
                }
            }
            io::Result::Ok(())
        };
        clear.await.map_err(|e| failure(&format!("cannot clear {}", self.scratch.display()), &e))
    }

    /// A path may come from a record in the store, which anyone could have written.
    fn below_root(&self, path: &str) -> Result<PathBuf> {
        if Path::new(path).components().all(|part| matches!(part, Component::Normal(_))) {
            return Ok(self.root.join(path));
        }
        Err(Error::needs_person(
            format!("a record in {} names a file outside it", self.root.display()),
            "check that nothing but lakefeed writes there",
        ))
    }

    /// Runs `place` off the async threads, with the target's directory made before it and synced
    /// after it.
    async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        path: &str,
        place: impl FnOnce(&Self, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (this, target) = (self.clone(), self.below_root(path)?);
        tokio::task::spawn_blocking(move || {
            let directory = target.parent().unwrap_or(&this.root);
            make_directories(directory)
                .and_then(|()| place(&this, &target))
                .and_then(|placed| File::open(directory)?.sync_all().map(|()| placed))
                .map_err(|error| failure(&format!("cannot write {}", target.display()), &error))
        })
        .await
        .map_err(Error::internal)?
    }

    pub(super) fn scratch_file(&self) -> io::Result<NamedTempFile> {
        make_directories(&self.scratch)?;
        tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(&self.scratch)
    }

    fn synced_scratch_file(&self, content: &PutPayload) -> io::Result<NamedTempFile> {
        let mut file = self.scratch_file()?;
        content.iter().try_for_each(|part| file.write_all(part))?;
        file.as_file().sync_all()?;
        Ok(file)
    }

    fn lock(&self) -> io::Result<File> {
        let file = File::create(self.scratch.join(LOCK_NAME))?;
        let started = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_TIMEOUT => {
                    std::thread::sleep(Duration::from_micros(200));
                }
                Err(TryLockError::WouldBlock) => return Err(ErrorKind::TimedOut.into()),
            }
        }
    }
}

/// An absolute path with no `..`, for a directory that may not exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(found), ..) if !found.is_dir() => Err(ErrorKind::NotADirectory.into()),
        (Err(error), Some(parent), Some(name)) if error.kind() == ErrorKind::NotFound => {
            Ok(resolve(parent)?.join(name))
        }
        (result, ..) => result,
    }
}

/// A new directory survives a power cut only once its parent is synced.
fn make_directories(directory: &Path) -> io::Result<()> {
    let Some(parent) = directory.parent().filter(|_| !directory.is_dir()) else {
        return Ok(());
    };
    make_directories(parent)?;
    unless_exists(fs::create_dir(directory))?;
    File::open(parent)?.sync_all()
}

fn have_same_bytes(files: [File; 2]) -> io::Result<bool> {
    let next_block = |file: &File| {
        let mut block = Vec::new();
        file.take(1 << 20).read_to_end(&mut block).map(|_| block)
    };
    loop {
        let (one, other) = (next_block(&files[0])?, next_block(&files[1])?);
        if one != other || one.is_empty() {
            return Ok(one == other);
        }
    }
}

fn unless_exists(result: io::Result<()>) -> io::Result<bool> {
    match result {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        other => other.map(|()| true),
    }
}

pub(super) fn failure(action: &str, error: &(dyn std::error::Error + 'static)) -> Error {
    let io_error = std::iter::successors(Some(error), |error| error.source())
        .find_map(|error| error.downcast_ref::<io::Error>());
    let cause = format!("{action}: {error}");
    match io_error.map(io::Error::kind) {
        Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            Error::transient(cause, "free some space on that disk; nothing is lost")
        }
        Some(ErrorKind::TimedOut) => {
            Error::transient(cause, "end any frozen lakefeed process that writes to this directory")
        }
        Some(ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {
            Error::needs_person(cause, "let this user write there, or choose another directory")
        }
        Some(ErrorKind::NotADirectory) | None => {
            Error::needs_person(cause, "name a directory, or a path where one can be made")
        }
        Some(_) => Error::transient(cause, "check the disk and its mount"),
    }
}
