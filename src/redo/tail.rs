//! Where the two halves of a running feed meet. The writer leaves here each new head, and the rows
//! of its newest files as it had them, so that a sink that keeps up needs nothing read back or
//! decoded. The reader leaves what tells the writer which files the sink still needs.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    Head, Place,
    format::{Entry, Floor},
};
use crate::model::{CommitTs, Position, Progress, lock};

pub(crate) struct Tail {
    shared: Mutex<Shared>,
    changed: Condvar,
    /// In KiB.
    room: Arc<Semaphore>,
    /// Its checkpoint is the sink's.
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Shared {
    head: Option<Arc<Head>>,
    has_ended: bool,
    /// By number, then claim.
    files: BTreeMap<(u64, u64), Kept>,
    /// For the positions sent, in order: the ts, and what a sink that is there needs.
    sent: VecDeque<(CommitTs, Floor)>,
}

/// A file's entries, which count against the tail's memory until they are dropped.
#[derive(Default)]
pub(super) struct Kept {
    pub(super) entries: VecDeque<Entry>,
    room: Option<OwnedSemaphorePermit>,
}

impl Kept {
    /// Those of a file that came from the store, and takes none of that memory.
    pub(super) fn read(entries: Vec<Entry>) -> Self {
        Self { entries: entries.into(), room: None }
    }
}

impl Tail {
    pub(crate) fn new(memory: u64, progress: Arc<Progress>) -> Self {
        let room = Arc::new(Semaphore::new((memory >> 10).min(u32::MAX.into()) as usize));
        Self { shared: Mutex::default(), changed: Condvar::new(), room, progress }
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        lock(&self.shared)
    }

    /// Adds an entry that takes `bytes`. With no room for it, the whole file is let go.
    pub(super) fn keep(&self, mut kept: Kept, entry: Entry, bytes: usize) -> Option<Kept> {
        let kib = u32::try_from(bytes.div_ceil(1 << 10)).ok()?;
        let room = self.room.clone().try_acquire_many_owned(kib).ok()?;
        match &mut kept.room {
            Some(held) => held.merge(room),
            none => *none = Some(room),
        }
        kept.entries.push_back(entry);
        Some(kept)
    }

    pub(super) fn leave_file(&self, number: u64, claim: u64, kept: Kept) {
        self.lock().files.insert((number, claim), kept);
    }

    pub(super) fn has_file(&self, number: u64, claim: u64) -> bool {
        self.lock().files.contains_key(&(number, claim))
    }

    /// Earlier files go with it: a reader that needs one again reads it from the store.
    pub(super) fn take_file(&self, number: u64, claim: u64) -> Option<Kept> {
        let mut shared = self.lock();
        shared.files = shared.files.split_off(&(number, claim));
        shared.files.remove(&(number, claim))
    }

    pub(super) fn publish(&self, head: Arc<Head>) {
        let mut shared = self.lock();
        shared.files.retain(|(file, claim), _| head.state.run_of_file(*file).claim == *claim);
        self.progress.resolved_ts.set(head.resolved_ts().0);
        shared.head = Some(head);
        self.changed.notify_all();
    }

    /// Nothing until this process has written to the log.
    pub(crate) fn head(&self) -> Option<Arc<Head>> {
        self.lock().head.clone()
    }

    /// Nothing more will be written, so the reader ends once it has sent what there is.
    pub(crate) fn end(&self) {
        self.lock().has_ended = true;
        self.changed.notify_all();
    }

    /// Waits up to `patience` for a head other than `known`. Returns the newest, and whether
    /// another may follow.
    pub(crate) fn wait(
        &self,
        known: Option<&Arc<Head>>,
        patience: Duration,
    ) -> (Option<Arc<Head>>, bool) {
        let is_stale = |shared: &mut Shared| {
            !shared.has_ended && shared.head.as_ref().map(Arc::as_ptr) == known.map(Arc::as_ptr)
        };
        let waited = self.changed.wait_timeout_while(self.lock(), patience, is_stale);
        let (shared, _) = waited.unwrap_or_else(PoisonError::into_inner);
        (shared.head.clone(), !shared.has_ended)
    }

    /// The sink has made `place` durable.
    pub(crate) fn note_durable(&self, place: &Place) {
        self.lock().sent = VecDeque::from([(place.ts(), place.floor())]);
    }

    /// To be called before the sink hears of `place`.
    pub(super) fn note_sent(&self, place: &Place) {
        let (sent, floor) = (&mut self.lock().sent, place.floor());
        match sent.back_mut() {
            Some(last) if last.1 == floor => last.0 = place.ts(),
            _ => sent.push_back((place.ts(), floor)),
        }
    }

    /// The sink's checkpoint, and what it may need after a restart. Positions can share a ts, and
    /// the sink may be at the first of them.
    pub(super) fn delivered(&self) -> Option<(CommitTs, Floor)> {
        let sent = &mut self.lock().sent;
        let checkpoint_ts = CommitTs(self.progress.checkpoint_ts.get());
        while sent.len() > 1 && sent[0].0 < checkpoint_ts {
            sent.pop_front();
        }
        sent.front().map(|(_, floor)| (checkpoint_ts, *floor))
    }
}
