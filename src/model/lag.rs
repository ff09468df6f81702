//! How far in time a ts stands for. On an idle source a checkpoint ages though nothing is missing,
//! so the times at which the source had nothing to send are kept beside it.

use std::{
    collections::VecDeque,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::{CommitTs, lock};

/// Beyond these, pauses are forgotten, which can only make a lag look longer.
const MAX_PAUSES: usize = 64;

/// The source has nothing after `ts` until this time, by its own clock.
#[derive(Clone, Copy, Debug)]
struct Pause {
    after: CommitTs,
    until_millis: u64,
}

#[derive(Debug, Default)]
pub(super) struct Pauses {
    /// By ascending ts.
    known: Mutex<VecDeque<Pause>>,
    /// Whether a transaction has ended the last of them. It spares the rest the lock.
    is_over: AtomicBool,
}

impl Pauses {
    /// The source has nothing after `ts` as of `now_millis`. `checkpoint` lets old pauses go.
    pub(super) fn extend(&self, ts: CommitTs, now_millis: u64, checkpoint: CommitTs) {
        let mut known = lock(&self.known);
        // A new feed has no checkpoint during its first snapshots, and counts from when it began.
        let began = known.is_empty() && checkpoint == CommitTs::ZERO;
        known.extend(began.then_some(Pause { after: CommitTs::ZERO, until_millis: now_millis }));
        known.retain(|pause| pause.after < ts);
        while known.get(1).is_some_and(|next| next.after <= checkpoint) {
            known.pop_front();
        }
        known.truncate(MAX_PAUSES - 1);
        known.push_back(Pause { after: ts, until_millis: now_millis });
        self.is_over.store(false, Relaxed);
    }

    /// A transaction has come. Its time may be earlier than the pause seemed to last, as when a
    /// heartbeat has waited in a socket behind a slow sink.
    #[inline]
    pub(super) fn end(&self, commit_millis: u64) {
        if !self.is_over.load(Relaxed) {
            self.is_over.store(true, Relaxed);
            let mut known = lock(&self.known);
            let after = known.pop_back().map_or(CommitTs::ZERO, |pause| pause.after);
            known.push_back(Pause { after, until_millis: commit_millis });
        }
    }

    /// The time before which every change has a ts of `ts` or less.
    pub(super) fn reach_of(&self, ts: CommitTs) -> Option<u64> {
        let known = lock(&self.known);
        let pause = known.iter().rfind(|pause| pause.after <= ts);
        pause.map(|pause| pause.until_millis).max((ts > CommitTs::ZERO).then(|| ts.millis()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ts(millis: u64) -> CommitTs {
        CommitTs::from_millis(millis)
    }

    #[test]
    fn a_checkpoint_reaches_to_the_first_change_that_it_lacks() {
        let pauses = Pauses::default();
        assert_eq!(pauses.reach_of(CommitTs::ZERO), None);
        assert_eq!(pauses.reach_of(ts(100)), Some(100));

        pauses.extend(ts(100), 5_000, ts(100));
        assert_eq!(pauses.reach_of(ts(100)), Some(5_000), "an idle source leaves nothing behind");

        // The sink is stuck at 100, while the source goes on and falls idle again and again.
        for millis in (6_000..900_000).step_by(3_000) {
            pauses.end(millis);
            pauses.end(millis + 1);
            pauses.extend(ts(millis + 1), millis + 2_000, ts(100));
            assert_eq!(pauses.reach_of(ts(100)), Some(6_000));
            assert_eq!(pauses.reach_of(ts(millis + 1)), Some(millis + 2_000));
        }
        assert_eq!(lock(&pauses.known).len(), MAX_PAUSES);
        assert_eq!(pauses.reach_of(ts(6_001)), Some(9_000));
    }

    #[test]
    fn a_heartbeat_that_is_read_late_hides_no_backlog() {
        let pauses = Pauses::default();
        pauses.extend(ts(100), 600_000, ts(100));
        pauses.end(2_000);
        assert_eq!(pauses.reach_of(ts(100)), Some(2_000));
        assert_eq!(pauses.reach_of(ts(3_000)), Some(3_000));
    }

    #[test]
    fn a_first_snapshot_counts_from_when_the_feed_began() {
        let pauses = Pauses::default();
        for now in [1_000, 2_000, 3_000] {
            pauses.extend(ts(900), now, CommitTs::ZERO);
            assert_eq!(pauses.reach_of(CommitTs::ZERO), Some(1_000));
        }
    }
}
