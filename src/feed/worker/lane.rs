//! One partition's feed, on a thread of its own.

use std::{
    collections::BTreeMap,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{Crew, POLL};
use crate::{
    feed::Feed,
    lake::{Lane, Partition},
    model::{CommitTs, Counter, Error, Flag, Progress, Result, in_current_span},
    source::kafka::{LaneSeat, Seat},
};

/// How long the group waits for a lane to publish what it has read. Then its next writer fences it.
const HANDOVER: Duration = Duration::from_secs(20);
const MIN_MEMORY: u64 = 16 << 20;

pub(super) struct Running {
    /// How many lanes its share of the memory allows for.
    pub(super) one_of: usize,
    seat: Arc<Seat>,
    stop: Arc<Flag>,
    progress: Arc<Progress>,
    /// What the worker's own counters have of it so far.
    reported: [u64; 5],
    thread: JoinHandle<Result<Ending>>,
}

pub(super) enum Ending {
    Stopped,
    /// It has caught up, or reached the target.
    Finished,
    Fenced,
}

impl Running {
    pub(super) fn start(
        crew: &Crew<'_>,
        (number, partition): (u16, &Partition),
        one_of: usize,
    ) -> Result<Self> {
        let mut job = crew.job.clone();
        job.config.memory_quota = (job.config.memory_quota / one_of as u64).max(MIN_MEMORY);
        job.config.threads = job.config.threads.div_ceil(one_of);
        let (partition, store) = (partition.clone(), crew.store.clone());
        let seat = Arc::new(Seat::of(LaneSeat { number, partition, store: store.clone() }));
        let (progress, stop) = (Arc::new(crew.feed.progress.for_lane()), Arc::<Flag>::default());
        let feed = Feed::new(job, crew.feed.runtime.clone(), progress.clone(), stop.clone());
        let feed = Feed { seat: seat.clone(), ..feed }.expecting_outages();
        let run = move || {
            let mut ending = Ending::Finished;
            let attempt = |writer: &mut _| match feed.live(writer, None) {
                Err(error) if error.is_transient() => Err(error),
                Err(error) => {
                    let is_taken = Lane::is_taken_from(&store, number, writer);
                    ending = Ending::Fenced;
                    feed.runtime.block_on(is_taken)?.then_some(()).ok_or(error)
                }
                Ok(_) => {
                    ending = Ending::Finished;
                    Ok(())
                }
            };
            feed.retry(attempt, || feed.signs_of_life())?;
            Ok(if feed.was_stopped() { Ending::Stopped } else { ending })
        };
        let thread =
            thread::Builder::new().name(format!("lane {number}")).spawn(in_current_span(run));
        let thread = thread.map_err(Error::internal)?;
        Ok(Self { one_of, seat, stop, progress, reported: [0; 5], thread })
    }

    pub(super) fn progress(&self) -> &Progress {
        &self.progress
    }

    pub(super) fn ask_to_stop(&self) {
        self.stop.raise();
    }

    pub(super) fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// Those that its commit log has.
    pub(super) fn offsets(&self) -> Vec<(Partition, i64)> {
        self.seat.durable_offsets(CommitTs(self.progress.checkpoint_ts.get()))
    }

    pub(super) fn join(mut self, total: &Progress) -> Result<Ending> {
        self.add_to(total);
        self.thread.join().map_err(|_| Error::internal("a lane's thread failed"))?
    }

    fn add_to(&mut self, total: &Progress) {
        let pairs = counters(&self.progress).into_iter().zip(counters(total));
        for ((own, total), reported) in pairs.zip(&mut self.reported) {
            let now = own.get();
            total.add(now - std::mem::replace(reported, now));
        }
    }
}

fn counters(of: &Progress) -> [&Counter; 5] {
    [&of.rows_read, &of.rows_published, &of.files_published, &of.bytes_published, &of.retries]
}

/// The worker's checkpoint and lag are those of its slowest lane.
pub(super) fn report<'a>(lanes: impl Iterator<Item = &'a mut Running>, total: &Progress) {
    let lanes = lanes.map(|lane| {
        lane.add_to(total);
        &*lane.progress
    });
    total.follow_lanes(&Vec::from_iter(lanes));
}

/// Waits for them to end, but not for ever.
pub(super) fn stop(running: &BTreeMap<Partition, Running>, partitions: &[Partition]) {
    let lanes = || partitions.iter().filter_map(|partition| running.get(partition));
    lanes().for_each(Running::ask_to_stop);
    let deadline = Instant::now() + HANDOVER;
    while !lanes().all(Running::has_ended) && Instant::now() < deadline {
        thread::sleep(POLL);
    }
}
