//! The log as a sink. Files are cut anywhere and uploaded side by side, and a meta record then
//! makes them count up to their last position. So a restart meets no part of a transaction.

use std::{mem, pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, Stream, StreamExt, future::OptionFuture, stream};
use tokio::{
    sync::{Semaphore, mpsc, oneshot},
    task::JoinHandle,
    time::{Instant, sleep_until, timeout},
};
use tracing::Instrument;

use super::{
    Keeper, Tail,
    format::{Block, Cursor, Entry, Header, Snapshot},
    keeper::Resolved,
    log::file_path,
    open_file::OpenFile,
};
use crate::{
    config::{RedoConfig, SpoolConfig},
    model::{Error, Item, Result, RowBatch},
    sink::{Prepare, Sink},
    store::{Created, SpoolDirectory, Store},
};

/// With no upload under way, a file of this size goes at once. A busy feed's sink then gets rows
/// steadily, and few wait in memory.
const WORTH_UPLOADING_BYTES: usize = 8 << 20;
/// Left free below `max-log-size`, for the frames around the rows.
pub(super) const FRAME_BYTES: usize = 64 << 10;

pub(crate) struct Writer<'a> {
    keeper: &'a mut Keeper,
    config: &'a RedoConfig,
    /// For files on their way to the store.
    memory: usize,
    /// Where they wait instead, under `use-file-backend`.
    directory: Option<SpoolDirectory>,
}

pub(crate) struct Encoder {
    lz4: bool,
}

/// An item's rows, as bytes for the file and as they are for the sink.
pub(crate) struct Encoded {
    block: Option<Block>,
    batches: Option<Vec<RowBatch>>,
}

impl Prepare for Encoder {
    type Prepared = Encoded;

    fn prepare(&self, batches: &[RowBatch]) -> Encoded {
        Encoded { block: Block::encode(batches, self.lz4), batches: None }
    }

    fn prepare_owned(&self, mut batches: Vec<RowBatch>) -> Encoded {
        batches.retain(|batch| !batch.changes().is_empty());
        let block = self.prepare(&batches).block;
        Encoded { block, batches: Some(batches) }
    }
}

impl<'a> Writer<'a> {
    /// The keeper must have begun a run.
    pub(crate) fn new(
        keeper: &'a mut Keeper,
        config: &'a RedoConfig,
        memory: u64,
        spool: &SpoolConfig,
    ) -> Self {
        let directory = config.stages_on_disk.then(|| SpoolDirectory::of(spool));
        Self { keeper, config, memory: memory.min(u32::MAX.into()) as usize, directory }
    }
}

impl Sink for Writer<'_> {
    type Preparer = Encoder;
    type Outcome = ();

    fn preparer(&self) -> Arc<Encoder> {
        Arc::new(Encoder { lz4: self.config.lz4 })
    }

    async fn consume(self, items: impl Stream<Item = Result<Item<Encoded>>> + Unpin) -> Result<()> {
        let Self { keeper, config, memory, directory } = self;
        let state = &keeper.head().ok_or_else(|| Error::internal("no run has begun"))?.state;
        let run = state.last_run();
        let header = Header {
            log: state.log_id(),
            number: run.first_file,
            claim: run.claim,
            after: state.resume.ts,
        };
        let (uploads, uploading) = mpsc::unbounded_channel();
        let (alive, has_ended) = oneshot::channel::<()>();
        let intake = Intake {
            store: keeper.store.clone(),
            tail: keeper.tail.clone(),
            config,
            max_bytes: config.max_file_bytes.min(memory / 2),
            room: Arc::new(Semaphore::new(memory / 2)),
            room_bytes: memory / 2,
            workers: Arc::new(Semaphore::new(config.uploads)),
            file: OpenFile::new(header, directory.as_ref())?,
            directory,
            next: Header { number: header.number + 1, ..header },
            snapshots: Vec::new(),
            resolved: None,
            unresolved_since: None,
            due: None,
            uploads,
        };
        let taken = async {
            let _alive = alive;
            intake.take_all(items).await
        };
        let committed = commit_uploads(keeper, uploading, config.meta_interval, has_ended);
        tokio::try_join!(taken, committed)?.0
    }
}

struct Uploaded {
    resolved: Option<Resolved>,
    bytes: usize,
    /// Its size closed it, so more is coming, and the sink should not be kept waiting.
    is_full: bool,
}

async fn commit_uploads(
    keeper: &mut Keeper,
    mut uploading: mpsc::UnboundedReceiver<JoinHandle<Result<Uploaded>>>,
    interval: Duration,
    has_ended: oneshot::Receiver<()>,
) -> Result<()> {
    let in_order = stream::poll_fn(move |context| uploading.poll_recv(context))
        .then(async |upload| upload.await.map_err(Error::internal)?);
    let (mut uploaded, has_ended) = (pin!(in_order.ready_chunks(64)), has_ended.shared());
    let mut largest = 0;
    loop {
        let files = match timeout(interval, uploaded.next()).await {
            Ok(None) => return Ok(()),
            Ok(Some(files)) => files,
            // The sink may have moved all the same.
            Err(_) => Vec::new(),
        };
        let (started, mut resolved, mut is_busy) = (Instant::now(), None, false);
        for file in files {
            let file = file?;
            (resolved, is_busy) = (file.resolved.or(resolved), file.is_full);
            largest = largest.max(file.bytes as u64);
        }
        if keeper.commit(resolved, largest).await? && !is_busy {
            tokio::select! {
                () = sleep_until(started + interval) => {}
                _ = has_ended.clone() => {}
            }
        }
    }
}

struct Intake<'a> {
    store: Store,
    tail: Arc<Tail>,
    config: &'a RedoConfig,
    directory: Option<SpoolDirectory>,
    max_bytes: usize,
    /// For the bytes of the files that are going up.
    room: Arc<Semaphore>,
    room_bytes: usize,
    workers: Arc<Semaphore>,
    file: OpenFile,
    /// The header of the file after it.
    next: Header,
    /// Those that have begun and not ended.
    snapshots: Vec<Snapshot>,
    /// The last position in the file.
    resolved: Option<Resolved>,
    /// When the first change since the last position came. It may be in an earlier file.
    unresolved_since: Option<Instant>,
    /// When the file must go, for the sake of the oldest transaction that ends in it.
    due: Option<Instant>,
    uploads: mpsc::UnboundedSender<JoinHandle<Result<Uploaded>>>,
}

impl Intake<'_> {
    /// The inner result is the source's, which must wait until all before it is committed.
    async fn take_all(
        mut self,
        mut items: impl Stream<Item = Result<Item<Encoded>>> + Unpin,
    ) -> Result<Result<()>> {
        let ended = loop {
            tokio::select! {
                biased;
                Some(()) = OptionFuture::from(self.due.map(sleep_until)) => self.seal(false).await?,
                item = items.next() => match item {
                    Some(Ok(item)) => self.take(item).await?,
                    Some(Err(error)) => break Err(error),
                    None => break Ok(()),
                },
            }
        };
        if self.resolved.is_some() {
            self.seal(false).await?;
        }
        Ok(ended)
    }

    async fn take(&mut self, item: Item<Encoded>) -> Result<()> {
        let mut position = None;
        let (entry, batches) = match item {
            Item::Rows(Encoded { block: Some(block), batches }, _) => (Entry::Rows(block), batches),
            Item::SnapshotRows(Encoded { block: Some(block), batches }) => {
                (Entry::SnapshotRows(block), batches)
            }
            // The source resumes only from positions, and those have their marks behind them.
            Item::Rows(..) | Item::SnapshotRows(_) | Item::Mark(_) => return Ok(()),
            Item::Schema(change, _) => (Entry::Statement(change), None),
            Item::Position(at) => (Entry::Position(position.insert(at).ts()), None),
            Item::SnapshotBegan(version) => {
                self.snapshots.extend(Snapshot::begun_by(&version));
                (Entry::SnapshotBegan(version), None)
            }
            Item::SnapshotEnded(table, _) => {
                let at = self.snapshots.iter().position(|snapshot| snapshot.table == table);
                let at = at.ok_or_else(|| Error::internal("a snapshot ended twice"))?;
                (Entry::SnapshotEnded(self.snapshots.remove(at)), None)
            }
        };
        let grown = self.file.len() + entry.row_bytes() + FRAME_BYTES;
        if self.file.entries() > 0 && grown > self.max_bytes {
            self.seal(true).await?;
        }
        if !matches!(entry, Entry::SnapshotRows(_)) {
            self.unresolved_since.get_or_insert_with(Instant::now);
        }
        self.next.after = self.next.after.max(entry.newest_ts());
        self.file.add(entry, batches, &self.tail)?;
        if let Some(position) = position {
            let end = Cursor { file: self.file.header.number, entry: self.file.entries() };
            self.resolved = Some(Resolved { end, position, unfinished: self.snapshots.clone() });
            // A little early, so that it is durable within the interval.
            let age = self.config.flush_interval.mul_f32(0.9);
            self.due = self.due.or(self.unresolved_since.take().map(|since| since + age));
        }
        let is_idle = self.workers.available_permits() == self.config.uploads;
        if is_idle && self.file.len() >= WORTH_UPLOADING_BYTES {
            self.seal(true).await?;
        }
        Ok(())
    }

    async fn seal(&mut self, is_full: bool) -> Result<()> {
        let file = mem::replace(&mut self.file, OpenFile::new(self.next, self.directory.as_ref())?);
        let (Header { number, claim, .. }, bytes) = (file.header, file.len());
        self.next.number += 1;
        self.due = None;
        let mut resolved = self.resolved.take();
        if let Some(resolved) = resolved.as_mut().filter(|r| r.end.entry == file.entries()) {
            resolved.end = Cursor::start_of(number + 1);
        }
        let content = file.seal(&self.tail)?;

        let worker = self.workers.clone().acquire_owned().await;
        // A file larger than the room goes alone.
        let room = self.room.clone().acquire_many_owned(bytes.min(self.room_bytes) as u32).await;
        let store = self.store.clone();
        let upload = async move {
            let (_worker, _room, path) = (worker, room, file_path(number, claim));
            match store.create(&path, content.into_payload().await?).await? {
                Created::Ours => Ok(Uploaded { resolved, bytes, is_full }),
                Created::Taken => Err(Error::transient(
                    format!("{path} in {store} is not the file that this feed wrote"),
                    "check that no other program writes to this prefix",
                )),
            }
        };
        self.uploads.send(tokio::spawn(upload.in_current_span())).map_err(Error::internal)
    }
}
