//! What the threads of a feed, or the feeds of a process, share.

use std::{
    collections::BTreeSet,
    panic::{self, AssertUnwindSafe},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use super::{Error, Result};

/// A panic ends the feed anyway, so a poisoned lock needs no handling of its own.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Wraps a new thread's work, so that what it logs names the feed that started it. A task does the
/// same with [`tracing::Instrument::in_current_span`].
pub(crate) fn in_current_span<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let span = tracing::Span::current();
    move || span.in_scope(work)
}

/// For work that other threads wait on, which a panic would leave waiting for ever.
pub(crate) fn unless_panic<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::internal(format!("{name} failed"))))
}

/// The places that a process has given one warning about, however often each is opened.
pub(crate) struct Warned(Mutex<BTreeSet<String>>);

impl Warned {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(BTreeSet::new()))
    }

    pub(crate) fn is_first_of(&self, place: impl ToString) -> bool {
        lock(&self.0).insert(place.to_string())
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_that_ends_the_feed() {
        let error = unless_panic::<()>("a reader", || panic!("a row's value")).unwrap_err();
        assert_eq!(error.cause(), "internal error: a reader failed");
        assert!(!error.is_transient());
    }

    #[test]
    fn a_warning_about_one_place_does_not_silence_that_about_another() {
        let warned = Warned::new();
        assert_eq!(["a", "b", "a"].map(|place| warned.is_first_of(place)), [true, true, false]);
    }
}
