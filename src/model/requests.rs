//! How long a feed's requests to its stores take, and how many fail.

use std::time::Duration;

use super::progress::Counter;

/// The upper bounds of the buckets. One more takes the rest.
pub(crate) const LATENCY_SECONDS: [f64; 12] =
    [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 15.0, 60.0];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operation {
    /// Finding credentials, and the first request.
    Connect,
    Read,
    Write,
    Copy,
    List,
    Delete,
}

impl Operation {
    pub(crate) const ALL: [Self; 6] =
        [Self::Connect, Self::Read, Self::Write, Self::Copy, Self::List, Self::Delete];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Connect => "connect",
            Self::Read => "read",
            Self::Write => "write",
            Self::Copy => "copy",
            Self::List => "list",
            Self::Delete => "delete",
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Timings {
    /// Each request is in one bucket only.
    pub(crate) buckets: [Counter; LATENCY_SECONDS.len() + 1],
    pub(crate) micros: Counter,
    pub(crate) errors: Counter,
}

impl Timings {
    pub(crate) fn record(&self, took: Duration, has_failed: bool) {
        self.buckets[LATENCY_SECONDS.partition_point(|bound| *bound < took.as_secs_f64())].add(1);
        self.micros.add(took.as_micros() as u64);
        self.errors.add(has_failed.into());
    }
}

#[derive(Debug, Default)]
pub(crate) struct Requests([Timings; Operation::ALL.len()]);

impl Requests {
    pub(crate) fn of(&self, operation: Operation) -> &Timings {
        &self.0[operation as usize]
    }
}
