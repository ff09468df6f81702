//! Runs one feed: checks both ends, recovers, streams, and starts over after a passing fault.

mod attempt;
mod background;
mod check;
mod destination;
mod inbox;
mod job;
mod orders;
mod pipeline;
mod redo;
pub(crate) mod restore;
mod source;
#[cfg(feature = "kafka")]
mod worker;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::runtime::Handle;
use tracing::Instrument;

pub(crate) use crate::source::{Finding, Start, binlog::Backfill};
use crate::{
    lake::WriterId,
    model::{Flag, Progress, Result},
    store::Store,
};
use background::Background;
use inbox::Inbox;
pub(crate) use job::{Job, JobDraft, SnapshotMode, is_id};
use orders::Rebind;
pub(crate) use orders::{Proposal, ask, write_off};

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
const STOP_POLL: Duration = Duration::from_millis(50);

/// Its methods block the thread that calls them, which must not be one of the runtime's.
pub(crate) struct Feed {
    job: Job,
    runtime: Handle,
    progress: Arc<Progress>,
    stop: Arc<Flag>,
    /// Set in the half of a feed that writes its redo log.
    logging: Option<Arc<redo::Logging>>,
    inbox: Arc<Inbox>,
    /// Set in a feed that only moves to another place.
    rebind: Option<Arc<Rebind>>,
    /// Otherwise a fault before the first claim ends it, being more likely a typing mistake.
    expects_outages: bool,
    /// Which partitions it reads, if its source is Kafka.
    #[cfg(feature = "kafka")]
    seat: Arc<crate::source::kafka::Seat>,
}

impl Feed {
    /// Raising `stop` makes the feed publish what it has read, and return.
    pub(crate) fn new(job: Job, runtime: Handle, progress: Arc<Progress>, stop: Arc<Flag>) -> Self {
        Self {
            job,
            runtime,
            progress,
            stop,
            logging: None,
            inbox: Arc::default(),
            rebind: None,
            expects_outages: false,
            #[cfg(feature = "kafka")]
            seat: Arc::default(),
        }
    }

    #[cfg(feature = "server")]
    pub(crate) fn progress(&self) -> Arc<Progress> {
        self.progress.clone()
    }

    /// For a feed whose ends have been reached before.
    #[cfg(any(feature = "kafka", feature = "server"))]
    pub(crate) fn expecting_outages(self) -> Self {
        Self { expects_outages: true, ..self }
    }

    pub(crate) fn was_stopped(&self) -> bool {
        self.stop.is_raised()
    }

    /// The number of its lane in a lake: 0, unless it is a worker's.
    fn lane(&self) -> u16 {
        #[cfg(feature = "kafka")]
        if let Some(lane) = &self.seat.lane {
            return lane.number;
        }
        0
    }

    /// The store that `opening` gives, with its requests counted as this feed's.
    async fn metered(&self, opening: impl Future<Output = Result<Store>>) -> Result<Store> {
        Store::metered(&self.progress.store_requests, opening).await
    }

    pub(crate) fn run(&self) -> Result<()> {
        self.progress.memory_quota.set(self.job.config.memory_quota);
        #[cfg(feature = "kafka")]
        if let (crate::config::SourceUri::Kafka(uri), Ok(lake)) =
            (&self.job.source, self.job.config.sink.store())
        {
            return self.work(uri, lake);
        }
        let background = Background::start(&self.job, &self.runtime)?;
        let watch = self.inbox.clone().watch(&self.job.config.sink);
        let watch = self.runtime.spawn(watch.in_current_span());
        let outcome = self.run_alone();
        watch.abort();
        self.runtime.block_on(background.finish());
        outcome
    }

    /// With nothing beside it.
    fn run_alone(&self) -> Result<()> {
        match &self.job.config.redo {
            Some(config) => self.run_through_log(config),
            None => {
                // Under `serve`, an earlier run may have had a log.
                self.progress.resolved_ts.set(0);
                self.keep_trying()
            }
        }
    }

    fn keep_trying(&self) -> Result<()> {
        self.retry(|writer| self.attempt(writer), || self.signs_of_life())
    }

    /// Gives up once `signs` has stood still for too long.
    fn retry<S: PartialEq>(
        &self,
        mut attempt: impl FnMut(&mut WriterId) -> Result<()>,
        signs: impl Fn() -> S,
    ) -> Result<()> {
        let mut writer = WriterId::new();
        let (mut stuck_since, mut delay) = (None, FIRST_RETRY_DELAY);
        loop {
            let (started, before) = (Instant::now(), signs());
            let error = match attempt(&mut writer) {
                Err(error)
                    if error.is_transient() && (self.expects_outages || writer.has_claimed()) =>
                {
                    error
                }
                outcome => return outcome,
            };
            if signs() != before {
                (stuck_since, delay) = (None, FIRST_RETRY_DELAY);
            }
            self.progress.note_fault(&error);
            let stuck_for = stuck_since.get_or_insert_with(Instant::now).elapsed();
            if stuck_for >= self.job.config.error_stuck_duration {
                let seconds = stuck_for.as_secs();
                return Err(error
                    .at(format!("gave up after {seconds} s (changefeed-error-stuck-duration)")));
            }
            self.progress.retries.add(1);
            let left = self.job.config.error_stuck_duration - stuck_for;
            let pause = delay.saturating_sub(started.elapsed()).max(FIRST_RETRY_DELAY).min(left);
            let until = Instant::now() + pause.mul_f64(1.0 + fastrand::f64() / 4.0);
            tracing::warn!("{}; reconnecting in {:.1} s", error.cause(), pause.as_secs_f64());
            while Instant::now() < until {
                if self.stop.is_raised() {
                    return Ok(());
                }
                std::thread::sleep(STOP_POLL);
            }
            delay = (delay * 2).min(MAX_RETRY_DELAY);
        }
    }

    /// Changes unless the feed is stuck. The checkpoint alone stands still during a snapshot, and
    /// for a minute on an idle source. Heartbeats prove nothing while a snapshot keeps failing.
    fn signs_of_life(&self) -> ([u64; 3], [u64; 2]) {
        let Progress { heartbeats, snapshot_tables_left, resolved_ts, .. } = &*self.progress;
        let heartbeats = if snapshot_tables_left.get() == 0 { heartbeats.get() } else { 0 };
        (self.progress.signs_of_delivery(), [resolved_ts.get(), heartbeats])
    }
}
