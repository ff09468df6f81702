//! An error that a feed has met, kept for whoever asks later.

use std::sync::Mutex;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, Progress, clock, lock};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Fault {
    pub(crate) unix_millis: u64,
    pub(crate) is_transient: bool,
    pub(crate) cause: String,
    pub(crate) remedy: String,
}

impl Fault {
    pub(crate) fn now(error: &Error) -> Self {
        Self {
            unix_millis: clock::unix_millis(),
            is_transient: error.is_transient(),
            cause: error.cause().to_owned(),
            remedy: error.remedy().to_owned(),
        }
    }
}

/// The last error that a feed retried. Until it has recovered, also how far it had delivered then.
#[derive(Debug, Default)]
pub(crate) struct Faults(Mutex<Option<(Fault, Option<[u64; 3]>)>>);

impl Progress {
    /// Changes whenever anything reaches the sink.
    pub(crate) fn signs_of_delivery(&self) -> [u64; 3] {
        [self.checkpoint_ts.get(), self.files_published.get(), self.rows_published.get()]
    }

    pub(crate) fn note_fault(&self, error: &Error) {
        *lock(&self.faults.0) = Some((Fault::now(error), Some(self.signs_of_delivery())));
    }
}

#[cfg_attr(not(feature = "server"), allow(dead_code))]
impl Progress {
    pub(crate) fn last_fault(&self) -> Option<Fault> {
        lock(&self.faults.0).as_ref().map(|(fault, _)| fault.clone())
    }

    /// Whether it has delivered nothing since its last fault.
    pub(crate) fn is_recovering(&self) -> bool {
        lock(&self.faults.0)
            .as_ref()
            .is_some_and(|(_, then)| *then == Some(self.signs_of_delivery()))
    }

    pub(crate) fn forget_fault(&self) {
        *lock(&self.faults.0) = None;
    }

    /// A worker is recovering while it or any of its lanes is. It calls this as it gets on itself.
    #[cfg(feature = "kafka")]
    pub(crate) fn follow_faults<'a>(&self, mut lanes: impl Iterator<Item = &'a Self>) {
        let fault = lanes.find(|lane| lane.is_recovering()).and_then(Self::last_fault);
        match (fault, &mut *lock(&self.faults.0)) {
            (Some(fault), own) => *own = Some((fault, Some(self.signs_of_delivery()))),
            (None, Some((_, then))) => *then = None,
            (None, None) => {}
        }
    }
}
