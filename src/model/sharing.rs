//! What a feed's threads share.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

/// A panic ends the run anyway, so a poisoned lock needs no handling of its own.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Wraps a new thread's work, so that what it logs names the feed that started it. A task does the
/// same with [`tracing::Instrument::in_current_span`].
pub(crate) fn in_current_span<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let span = tracing::Span::current();
    move || span.in_scope(work)
}

/// One rate for all readers together.
pub(crate) struct Pace {
    rows_per_second: Option<u64>,
    /// When the rows read so far are paid for.
    paid_until: Mutex<Instant>,
}

impl Pace {
    pub(crate) fn new(rows_per_second: Option<u64>) -> Self {
        Self { rows_per_second, paid_until: Mutex::new(Instant::now()) }
    }

    /// A tenth of a second's worth, so that the rate is even.
    pub(crate) fn max_rows(&self) -> usize {
        self.rows_per_second.map_or(usize::MAX, |rate| (rate / 10).max(1) as usize)
    }

    /// When the reader of `rows` more may go on.
    pub(crate) fn pay(&self, rows: usize) -> Instant {
        let mut paid_until = lock(&self.paid_until);
        let cost = self.rows_per_second.map_or(0.0, |rate| rows as f64 / rate as f64);
        *paid_until = paid_until.max(Instant::now()) + Duration::from_secs_f64(cost);
        *paid_until
    }
}
