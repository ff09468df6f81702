//! One of any number of processes that write a lake from Kafka.
//!
//! The consumer group says which partitions are this worker's, and each runs as a [`lane`]: a feed
//! of its own, with its own commit log. The group only shares out the work. What keeps files exactly
//! once is that claiming a lane fences its last writer. Whoever has lane 1 is also the [`steward`].

mod lane;
mod steward;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use super::{Feed, Finding, Job, source::topics::check_job};
use crate::{
    config::{KafkaSourceUri, StoreUri},
    lake::{self, Partition, Pointer, Roster, Settings},
    model::{CommitTs, Error, Result, lock},
    source::kafka::{Group, Topics},
    store::Store,
};
use lane::{Ending, Running};
use steward::Steward;

const POLL: Duration = Duration::from_millis(50);
const OFFSETS_INTERVAL: Duration = Duration::from_secs(1);
const TOPICS_INTERVAL: Duration = Duration::from_secs(5);
/// Time for the group to tell a worker that was fenced off whether the lane is still its own.
const RECLAIM_DELAY: Duration = Duration::from_secs(3);

/// What every worker of a lake has in common.
struct Crew<'a> {
    feed: &'a Feed,
    /// The feed's, with the settings that make a lake one of lanes.
    job: Job,
    uri: &'a KafkaSourceUri,
    store: Store,
    topics: Topics,
}

struct Worker<'a> {
    crew: &'a Crew<'a>,
    group: Group,
    roster: Roster,
    /// The group's callback stops those that are revoked.
    running: Arc<Mutex<BTreeMap<Partition, Running>>>,
    /// Those that have reached their end, and how often.
    finished: BTreeMap<Partition, u8>,
    /// The same, less those that are to run once more.
    resting: BTreeSet<Partition>,
    fenced: BTreeMap<Partition, Instant>,
    steward: Steward<'a>,
    told_group: Instant,
    read_topics: Instant,
}

impl Feed {
    pub(super) fn work(&self, uri: &KafkaSourceUri, lake: &StoreUri) -> Result<()> {
        let mut opened = None;
        let open = |_: &mut _| {
            let crew = Crew::open(self, uri, lake, !matches!(lake, StoreUri::Local(_)))?;
            opened = Some((self.runtime.block_on(crew.enrol())?, crew));
            Ok(())
        };
        self.retry(open, || ())?;
        let Some((roster, crew)) = opened else { return Ok(()) };
        let running = Arc::<Mutex<BTreeMap<Partition, Running>>>::default();
        let handed_over = running.clone();
        let group = Group::join(uri, move |revoked| lane::stop(&lock(&handed_over), revoked))?;
        group.subscribe(&roster.lanes)?;
        tracing::info!("joining the group {} to write {}", uri.group, crew.store);
        let mut worker = Worker {
            crew: &crew,
            group,
            roster,
            running,
            finished: BTreeMap::new(),
            resting: BTreeSet::new(),
            fenced: BTreeMap::new(),
            steward: Steward::new(&crew),
            told_group: Instant::now(),
            read_topics: Instant::now(),
        };
        let outcome = worker.serve();
        outcome.and(worker.leave())
    }

    /// Only mistakes in the job itself are errors.
    pub(super) fn check_worker(
        &self,
        uri: &KafkaSourceUri,
        lake: &StoreUri,
    ) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        let opened = Crew::open(self, uri, lake, true).and_then(|crew| crew.topics.partitions());
        super::check::noted(opened, &mut findings).map(|_| findings)
    }
}

impl<'a> Crew<'a> {
    fn open(
        feed: &'a Feed,
        uri: &'a KafkaSourceUri,
        lake: &StoreUri,
        probes: bool,
    ) -> Result<Self> {
        let mut job = feed.job.clone();
        job.config.output.lanes = true;
        check_job(&job)?;
        if job.config.selection.reshapes() {
            return Err(Error::usage(
                "workers cannot apply routes or masks, which need to see all of a table's changes",
                "give them to the feed that writes the topic, or to one that copies this lake",
            ));
        }
        let store = feed.runtime.block_on(feed.metered(lake::open_store(lake)))?;
        if job.config.upkeep.merges || job.config.upkeep.archive.is_some() {
            return Err(Roster::refusal_of_moves(&store));
        }
        crate::catalog::glue::check_config(&job.config)?;
        let crew = Self { feed, job, uri, store, topics: Topics::connect(uri)? };
        if probes {
            feed.runtime.block_on(lake::probe(lake, &crew.store))?;
        }
        feed.runtime.block_on(crew.roster_of(Vec::new()).check(&crew.store)).map(|()| crew)
    }

    fn roster_of(&self, lanes: Vec<Partition>) -> Roster {
        let config = &self.job.config;
        Roster {
            changefeed_id: self.job.changefeed_id.clone(),
            source: self.uri.description(),
            settings: Settings {
                selection: config.selection.clone(),
                output: config.output.clone(),
            },
            lanes,
        }
    }

    /// Gives a lane to each partition that the topics have just now. It blocks on the brokers.
    async fn enrol(&self) -> Result<Roster> {
        self.roster_of(self.topics.partitions()?).enrol(&self.store).await
    }

    fn read(&self, pointer: Pointer) -> Result<CommitTs> {
        self.feed.runtime.block_on(pointer.read(&self.store))
    }
}

impl Worker<'_> {
    fn serve(&mut self) -> Result<()> {
        let patience = self.crew.job.config.error_stuck_duration;
        let progress = &self.crew.feed.progress;
        let mut stuck_since: Option<Instant> = None;
        while !self.crew.feed.was_stopped() {
            let polled = self.group.poll(POLL);
            self.reap()?;
            match polled.and_then(|assigned| self.step(&assigned)) {
                Ok(false) => break,
                Ok(true) => {
                    stuck_since = None;
                    progress.follow_faults(lock(&self.running).values().map(Running::progress));
                }
                Err(error) if !error.is_transient() => return Err(error),
                Err(error) if stuck_since.is_some_and(|since| since.elapsed() >= patience) => {
                    return Err(error.at("gave up (changefeed-error-stuck-duration)"));
                }
                Err(error) => {
                    if stuck_since.is_none() {
                        tracing::warn!("{}; trying again", error.cause());
                    }
                    progress.note_fault(&error);
                    stuck_since.get_or_insert_with(Instant::now);
                    std::thread::sleep(super::FIRST_RETRY_DELAY);
                }
            }
        }
        Ok(())
    }

    /// False once the worker has done all that it was asked to.
    fn step(&mut self, assigned: &BTreeSet<Partition>) -> Result<bool> {
        let is_known = |partition: &Partition| self.roster.lanes.contains(partition);
        if self.read_topics.elapsed() >= TOPICS_INTERVAL || !assigned.iter().all(is_known) {
            let roster = self.crew.feed.runtime.block_on(self.crew.enrol())?;
            if roster.lanes != self.roster.lanes {
                self.group.subscribe(&roster.lanes)?;
            }
            (self.roster, self.read_topics) = (roster, Instant::now());
        }
        self.arrange(assigned)?;
        if self.told_group.elapsed() >= OFFSETS_INTERVAL {
            self.told_group = Instant::now();
            lock(&self.running).values().for_each(|lane| self.group.commit(&lane.offsets(), false));
        }
        self.steward.attend(self.roster.lanes.first().is_some_and(|it| assigned.contains(it)))?;
        Ok(assigned.is_empty() || !assigned.is_subset(&self.resting) || self.wake_idle(assigned)?)
    }

    /// Stops and starts lanes, so that those run which are assigned, and share the memory.
    fn arrange(&mut self, assigned: &BTreeSet<Partition>) -> Result<()> {
        let running = &mut *lock(&self.running);
        self.fenced.retain(|_, since| since.elapsed() < RECLAIM_DELAY);
        for (partition, lane) in &*running {
            if !assigned.contains(partition) || lane.one_of < assigned.len() {
                lane.ask_to_stop();
            }
        }
        for (number, partition) in self.roster.numbered() {
            if assigned.contains(partition)
                && !running.contains_key(partition)
                && !self.resting.contains(partition)
                && !self.fenced.contains_key(partition)
            {
                let lane = Running::start(self.crew, (number, partition), assigned.len())?;
                running.insert(partition.clone(), lane);
            }
        }
        Ok(())
    }

    /// Takes in the lanes' progress, and the outcome of those that have ended.
    fn reap(&mut self) -> Result<()> {
        let (progress, running) = (&self.crew.feed.progress, &mut *lock(&self.running));
        lane::report(running.values_mut(), progress);
        let mut outcome = Ok(());
        for (partition, lane) in running.extract_if(.., |_, lane| lane.has_ended()) {
            self.group.commit(&lane.offsets(), true);
            match lane.join(progress) {
                Ok(Ending::Stopped) => {}
                Ok(Ending::Finished) => {
                    *self.finished.entry(partition.clone()).or_default() += 1;
                    self.resting.insert(partition);
                }
                Ok(Ending::Fenced) => {
                    tracing::warn!("another worker has taken over {partition}");
                    self.fenced.insert(partition, Instant::now());
                }
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }

    /// A lane without watermarks that finished early runs once more, to take the others' time.
    fn wake_idle(&mut self, assigned: &BTreeSet<Partition>) -> Result<bool> {
        let furthest = self.crew.read(Pointer::Furthest)?;
        for (number, partition) in self.roster.numbered().filter(|it| assigned.contains(it.1)) {
            if self.finished[partition] == 1 && self.crew.read(Pointer::Lane(number))? < furthest {
                self.resting.remove(partition);
            }
        }
        Ok(!assigned.is_subset(&self.resting))
    }

    /// Publishes what the lanes have read. The group is left when it is dropped.
    fn leave(mut self) -> Result<()> {
        let running = lock(&self.running);
        lane::stop(&running, &Vec::from_iter(running.keys().cloned()));
        drop(running);
        let mut outcome = self.reap();
        while !lock(&self.running).is_empty() {
            std::thread::sleep(POLL);
            outcome = outcome.and(self.reap());
        }
        outcome.and(self.steward.finish())
    }
}
