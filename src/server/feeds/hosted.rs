//! One feed of the server: what is known of it just now.

use std::sync::{Arc, Mutex};

use tokio::task::JoinHandle;

use super::{FeedName, Record, State};
use crate::{
    feed::Job,
    model::{CommitTs, Counter, Fault, Flag, Progress, lock},
};

pub(crate) struct Hosted {
    pub(crate) name: FeedName,
    /// It outlasts pauses, so its counters only rise.
    pub(crate) progress: Arc<Progress>,
    /// When it last started or published rows, to within a second.
    pub(crate) last_active_millis: Counter,
    pub(super) known: Mutex<Known>,
    /// Held while anything changes the feed, so that changes take turns.
    pub(super) turn: tokio::sync::Mutex<Turn>,
}

pub(super) struct Known {
    pub(super) record: Arc<Record>,
    pub(super) job: Option<Arc<Job>>,
}

#[derive(Default)]
pub(super) struct Turn {
    pub(super) run: Option<Run>,
    /// For those that were waiting for their turn.
    pub(super) is_removed: bool,
}

pub(super) struct Run {
    /// Raised by the server alone, while the feed may raise `stop` itself.
    pub(super) is_asked_to_stop: Arc<Flag>,
    pub(super) stop: Arc<Flag>,
    pub(super) task: JoinHandle<()>,
}

pub(crate) struct Status {
    pub(crate) state: State,
    pub(crate) checkpoint_ts: CommitTs,
    /// Ahead of the checkpoint if there is a redo log.
    pub(crate) resolved_ts: CommitTs,
    /// Why it last gave up, until it is resumed.
    pub(crate) failure: Option<Fault>,
    /// The last error that it retried, even if it has recovered.
    pub(crate) warning: Option<Fault>,
}

impl Status {
    /// What is wrong with it now.
    pub(crate) fn error(&self) -> Option<&Fault> {
        match self.state {
            State::Failed => self.failure.as_ref(),
            State::Warning => self.warning.as_ref(),
            State::Normal | State::Stopped | State::Finished => None,
        }
    }
}

impl Hosted {
    pub(super) fn new(record: Record, job: Option<Job>) -> Self {
        Self {
            name: record.name.clone(),
            progress: Arc::default(),
            last_active_millis: Counter::default(),
            known: Mutex::new(Known { record: record.into(), job: job.map(Arc::new) }),
            turn: Default::default(),
        }
    }

    pub(crate) fn record(&self) -> Arc<Record> {
        lock(&self.known).record.clone()
    }

    /// Absent while its definition cannot be loaded, as when a file that it names has gone.
    pub(crate) fn job(&self) -> Option<Arc<Job>> {
        lock(&self.known).job.clone()
    }

    /// The start from which an empty sink misses nothing after the checkpoint. A start passes over
    /// its whole millisecond, which the checkpoint may have passed in part.
    pub(super) fn going_on(&self, job: &Job) -> Option<CommitTs> {
        let millis = self.status().checkpoint_ts.millis().checked_sub(1)?;
        job.reads_server().then(|| CommitTs::from_millis(millis))
    }

    pub(crate) fn status(&self) -> Status {
        let (record, progress) = (self.record(), &self.progress);
        let checkpoint_ts = match progress.checkpoint_ts.get() {
            0 => record.checkpoint_ts,
            ts => CommitTs(ts),
        };
        Status {
            state: match record.state {
                State::Normal if progress.is_recovering() => State::Warning,
                state => state,
            },
            checkpoint_ts,
            resolved_ts: checkpoint_ts.max(CommitTs(progress.resolved_ts.get())),
            failure: record.failure.clone(),
            warning: progress.last_fault(),
        }
    }
}
