//! Counters that a running feed raises and that displays and metrics read, and the request to stop.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use super::{CommitTs, Requests, clock, fault::Faults, lag::Pauses};

#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub(crate) fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Flag(AtomicBool);

impl Flag {
    pub(crate) fn raise(&self) {
        self.0.store(true, Relaxed);
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Progress {
    /// Taken in by the sink, published or not.
    pub(crate) rows_read: Counter,
    pub(crate) rows_published: Counter,
    pub(crate) files_published: Counter,
    pub(crate) bytes_published: Counter,
    pub(crate) checkpoint_ts: Counter,
    /// The last transaction in the redo log, if there is one.
    pub(crate) resolved_ts: Counter,
    /// The ts of the sink's resume position. During a snapshot it is ahead of the checkpoint.
    pub(crate) resume_ts: Counter,
    /// How often the source has said that it has nothing to send.
    pub(crate) heartbeats: Counter,
    pub(crate) faults: Faults,
    pub(crate) snapshot_tables_left: Counter,
    pub(crate) snapshot_rows: Counter,
    pub(crate) snapshot_rows_estimated: Counter,
    /// Rows that the sink holds in memory, on their way out.
    pub(crate) buffered_bytes: Counter,
    pub(crate) memory_quota: Counter,
    /// How often the feed has started over after a passing fault.
    pub(crate) retries: Counter,
    /// How long the source keeps its binlog; 0 for ever, or if that is not known.
    pub(crate) retention_seconds: Counter,
    pub(crate) store_requests: Arc<Requests>,
    pauses: Pauses,
    /// The source's clock less ours.
    clock_offset_millis: AtomicI64,
}

impl Progress {
    /// For one of this worker's lanes.
    #[cfg(feature = "kafka")]
    pub(crate) fn for_lane(&self) -> Self {
        Self { store_requests: self.store_requests.clone(), ..Self::default() }
    }

    pub(crate) fn set_clock_offset(&self, millis: i64) {
        self.clock_offset_millis.store(millis, Relaxed);
    }

    /// The source has sent all that it has, and `ts` is the last of it.
    pub(crate) fn note_idle(&self, ts: CommitTs) {
        self.pauses.extend(ts, self.now_millis(), self.checkpoint());
    }

    /// The source is reading a transaction of this time.
    #[inline]
    pub(crate) fn note_reading(&self, commit_millis: u64) {
        self.pauses.end(commit_millis);
    }

    /// A worker is as far as its slowest lane, and behind in nothing if it has none.
    #[cfg(feature = "kafka")]
    pub(crate) fn follow_lanes(&self, lanes: &[&Self]) {
        let reach = lanes.iter().map(|lane| lane.pauses.reach_of(lane.checkpoint())).min();
        if let Some(millis) = reach.unwrap_or(Some(self.now_millis())) {
            self.pauses.extend(CommitTs::ZERO, millis, CommitTs::ZERO);
        }
        let checkpoint = lanes.iter().map(|lane| lane.checkpoint_ts.get()).min();
        checkpoint.into_iter().for_each(|ts| self.checkpoint_ts.set(ts));
        self.buffered_bytes.set(lanes.iter().map(|lane| lane.buffered_bytes.get()).sum());
    }

    /// The age of the oldest change that the sink may lack. It stays near zero on an idle source,
    /// and grows while the sink is stuck, the source is away, or a snapshot is being read.
    /// Nothing until the feed has a checkpoint or has heard from its source.
    pub(crate) fn lag(&self) -> Option<Duration> {
        self.lag_of(self.checkpoint())
    }

    fn checkpoint(&self) -> CommitTs {
        CommitTs(self.checkpoint_ts.get())
    }

    fn lag_of(&self, ts: CommitTs) -> Option<Duration> {
        let reach = self.pauses.reach_of(ts)?;
        Some(Duration::from_millis(self.now_millis().saturating_sub(reach)))
    }

    fn now_millis(&self) -> u64 {
        clock::unix_millis().saturating_add_signed(self.clock_offset_millis.load(Relaxed))
    }
}

#[cfg(feature = "server")]
impl Progress {
    /// As [`Self::lag`], for the redo log.
    pub(crate) fn redo_lag(&self) -> Option<Duration> {
        self.lag_of(CommitTs(self.resolved_ts.get()).unless_zero()?)
    }

    pub(crate) fn retention(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.retention_seconds.get())).filter(|time| !time.is_zero())
    }

    /// A server purges a file by its last write, which is no older than a position in it. With a
    /// redo log, the feed resumes from the log's position.
    pub(crate) fn time_to_purge(&self) -> Option<Duration> {
        let age = self.lag_of(CommitTs(self.resume_ts.get().max(self.resolved_ts.get())))?;
        Some(self.retention()?.saturating_sub(age))
    }
}
