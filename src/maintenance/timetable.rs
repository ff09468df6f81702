//! Runs cleans and compaction inside a feed, on their cron specs.

use std::{iter::successors, time::Duration};

use jiff::{Timestamp, tz::TimeZone};

use super::{
    clean::{self, Mode},
    compaction::{self, Compacted},
};
use crate::{
    catalog::glue,
    config::{FeedConfig, Schedule},
    lake::{self, Journal},
    model::Result,
    store::Store,
};

const RUNS_SHOWN: usize = 3;
/// The wall clock can be set, and goes on while a machine is suspended.
const LONGEST_SLEEP: Duration = Duration::from_mins(1);

#[derive(Clone, Copy)]
enum Task {
    Compaction,
    /// With merging, if that is on.
    Expiry,
    Merging,
}

/// Logs when upkeep will next run.
pub(crate) fn announce(config: &FeedConfig) -> Result<()> {
    let zone = config.output.zone()?;
    for (task, schedule) in tasks(config) {
        let times = successors(Some(Timestamp::now()), |time| schedule.next_after(*time, &zone));
        let show =
            |time: Timestamp| time.to_zoned_datetime(zone.clone()).strftime("%FT%T%:z").to_string();
        let times: Vec<_> = times.skip(1).take(RUNS_SHOWN).map(show).collect();
        tracing::info!("{} runs on {schedule}, next at {}", task.name(), times.join(", "));
    }
    if let (Some(days), None) = (config.upkeep.expiration_days, &config.upkeep.compaction_schedule)
    {
        tracing::warn!(
            "once files expire (file-expiration-days = {days}), the lake will no longer hold whole \
             tables; {}",
            clean::HOW_TO_STAY_WHOLE
        );
    }
    Ok(())
}

/// Each task's name and schedule, and when it is next due. That is not known of a period, which
/// counts from the task's last run.
#[cfg(feature = "server")]
pub(crate) fn next_runs(
    config: &FeedConfig,
) -> impl Iterator<Item = (&'static str, &Schedule, Option<Timestamp>)> {
    let zone = config.output.zone().unwrap_or(TimeZone::UTC);
    tasks(config).map(move |(task, schedule)| {
        let next = schedule.next_after(Timestamp::now(), &zone);
        (task.name(), schedule, next.filter(|_| !schedule.is_period()))
    })
}

/// Runs each task when it is due, one at a time, until it is dropped. A failure is logged, and the
/// next run takes up the work.
pub(crate) async fn run_on_schedule(config: FeedConfig, changefeed_id: String) {
    let zone = config.output.zone().unwrap_or(TimeZone::UTC);
    let from_now = |schedule: &Schedule| schedule.next_after(Timestamp::now(), &zone);
    let mut tasks: Vec<_> =
        tasks(&config).map(|(task, schedule)| (task, schedule, from_now(schedule))).collect();
    while let Some((task, schedule, next)) =
        tasks.iter_mut().filter(|(.., next)| next.is_some()).min_by_key(|(.., next)| *next)
    {
        while let Some(Ok(left)) =
            next.map(|at| Duration::try_from(Timestamp::now().duration_until(at)))
        {
            tokio::time::sleep(left.min(LONGEST_SLEEP)).await;
        }
        if let Err(error) = task.run(&config, &changefeed_id).await {
            tracing::warn!("{} failed, and the feed goes on: {error}", task.name());
        }
        *next = from_now(schedule);
    }
}

/// Of two that are due together, compaction goes first, which lets more expire.
fn tasks(config: &FeedConfig) -> impl Iterator<Item = (Task, &Schedule)> {
    let upkeep = &config.upkeep;
    let compaction = upkeep.compaction_schedule.as_ref().map(|when| (Task::Compaction, when));
    let task = if upkeep.expiration_days.is_some() { Task::Expiry } else { Task::Merging };
    let expiry = upkeep.cleans().then_some((task, &upkeep.cleanup_schedule));
    compaction.into_iter().chain(expiry)
}

impl Task {
    fn name(self) -> &'static str {
        match self {
            Self::Compaction => "compaction",
            Self::Expiry => "expiry",
            Self::Merging => "merging",
        }
    }

    async fn run(self, config: &FeedConfig, changefeed_id: &str) -> Result<()> {
        let store = lake::open_store(config.sink.store()?).await?;
        // The feed may still be starting, or be about to find that the lake is another's.
        let journal = Journal::open(&store, u64::MAX).await?;
        if journal.is_none_or(|journal| journal.head.changefeed_id != changefeed_id) {
            return Ok(());
        }
        match self {
            Self::Compaction => compact(&store, config).await,
            Self::Expiry | Self::Merging => clean(&store, config, self.name()).await,
        }
    }
}

async fn compact(store: &Store, config: &FeedConfig) -> Result<()> {
    let mut folded = 0;
    for (table, outcome) in compaction::compact(store, config.memory_quota, &config.spool).await? {
        match outcome {
            Compacted::Folded { .. } => folded += 1,
            Compacted::UpToDate => {}
            Compacted::Failed(error) => tracing::warn!("{error}"),
            Compacted::Impossible(reason) => {
                tracing::warn!("{table} cannot be compacted: {reason}")
            }
        }
    }
    tracing::info!("compaction is done; tables with a new base image: {folded}");
    Ok(())
}

async fn clean(store: &Store, config: &FeedConfig, name: &str) -> Result<()> {
    let report = clean::clean(store, config, Mode::Delete).await?;
    tracing::info!("{name} is done. {report}");
    if report.has_removed() {
        glue::sync_once(config).await?;
    }
    report.failure.map_or(Ok(()), Err)
}
