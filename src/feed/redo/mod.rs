//! A feed with a redo log is two feeds: [`logging`] takes the source into the log, and
//! [`delivery`] takes the log into the sink. Each starts over after its own faults, so the log
//! goes on while the sink is away, and the sink catches up while the source is.

mod delivery;
mod logging;
mod passing;

use std::{
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use super::{Feed, Job, STOP_POLL};
use crate::{
    config::RedoConfig,
    model::{Error, Flag, Result, in_current_span, lock, unless_panic},
    redo::{Keeper, Tail},
};
pub(super) use logging::LogEnd;

/// How long a feed that is asked to stop goes on delivering what it has logged.
const LONGEST_DRAIN: Duration = Duration::from_secs(10);

/// What outlives the attempts of the first half.
pub(super) struct Logging {
    tail: Arc<Tail>,
    /// That of the last attempt, which records how far the sink gets after it.
    keeper: Mutex<Option<Keeper>>,
}

impl Feed {
    pub(super) fn run_through_log(&self, config: &RedoConfig) -> Result<()> {
        let quota = self.job.config.memory_quota;
        let tail = Arc::new(Tail::new(log_memory(quota, config) / 2, self.progress.clone()));
        let logging = Arc::new(Logging { tail: tail.clone(), keeper: Mutex::default() });
        let mut first = self.half(self.stop.clone(), Some(logging.clone()));
        first.job.config.threads = first.job.config.threads.min(config.threads);
        let mut second = self.half(Arc::default(), None);
        second.job.config.memory_quota = quota / 100 * (100 - config.memory_percent);

        let (logged, delivered) = thread::scope(|threads| {
            let delivery = threads.spawn(in_current_span(|| {
                let delivered =
                    unless_panic("the sink's thread", || self.keep_delivering(&second, &tail));
                delivered.inspect_err(|_| self.stop.raise())
            }));
            let logged = unless_panic("the redo log's thread", || first.keep_trying());
            let logged = logged.inspect_err(|_| self.stop.raise());
            tail.end();
            let mut asked_to_stop = None;
            while !delivery.is_finished() {
                if self.stop.is_raised()
                    && asked_to_stop.get_or_insert_with(Instant::now).elapsed() > LONGEST_DRAIN
                {
                    second.stop.raise();
                }
                thread::sleep(STOP_POLL / 10);
            }
            (
                logged,
                delivery
                    .join()
                    .unwrap_or_else(|_| Err(Error::internal("the sink's thread failed"))),
            )
        });
        let keeper = lock(&logging.keeper).take();
        if let Some(Err(error)) = keeper.map(|keeper| self.runtime.block_on(keeper.close())) {
            tracing::warn!("the redo log lacks the sink's last checkpoint: {}", error.cause());
        }
        if let (Err(_), Err(error)) = (&logged, &delivered) {
            tracing::error!("{error}");
        }
        logged.and(delivered)
    }

    fn half(&self, stop: Arc<Flag>, logging: Option<Arc<Logging>>) -> Self {
        let job = Job::clone(&self.job);
        let (inbox, rebind) = (self.inbox.clone(), self.rebind.clone());
        let half = Self::new(job, self.runtime.clone(), self.progress.clone(), stop);
        Self { logging, inbox, rebind, expects_outages: self.expects_outages, ..half }
    }
}

/// The log's part of the three quarters that a sink would otherwise have. Half of it is for files
/// on their way to the store, and half for rows that wait for the sink.
fn log_memory(quota: u64, config: &RedoConfig) -> u64 {
    quota / 400 * 3 * config.memory_percent
}
