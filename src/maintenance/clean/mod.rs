//! Archives and removes a lake's old days, and merges its closed ones.
//!
//! A [`plan`] is worked out from the lake's records, so nothing but the feed's own files is ever
//! named. Days are first copied, then recorded as moved or expired, and only then deleted by a
//! [`sweep`]. So no reader of the records meets half a day, and the next clean finishes one that
//! was killed. Between the last two, a [`handover`] lets the catalog and its readers follow.

mod ageing;
mod handover;
mod merge;
mod plan;
mod report;
mod sweep;
mod table_day;

use jiff::Timestamp;

use crate::{
    config::{ArchiveChoice, FeedConfig},
    lake::{self, Archive, History, Retention, current::Limits},
    model::{Error, Result},
    store::Store,
};
use plan::Plan;
pub(crate) use report::Report;

pub(super) const HOW_TO_STAY_WHOLE: &str =
    "to keep their current rows, set compaction-cron-spec or run `lakefeed compact` first";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Delete,
    /// Writes nothing, to the lake or to the archive.
    DryRun,
}

pub(crate) async fn clean(store: &Store, config: &FeedConfig, mode: Mode) -> Result<Report> {
    let mut history = History::read(store).await?;
    let mut report = Report::new(&history, &config.upkeep, mode);
    let limits = Limits::new(config.memory_quota, &config.spool);
    if mode == Mode::Delete {
        follow_moved_archive(store, &mut history, config).await?;
    }
    if mode == Mode::Delete && history.retention.handover.is_some() {
        finish(store, &mut history, config, &mut report).await?;
        // More moves would put off the deletes again, perhaps for ever.
        if report.waits_until.is_some() {
            return Ok(report);
        }
    }
    if let Some(days) = config.upkeep.expiration_days {
        expire(store, &mut history, config, days, &limits, &mut report).await?;
    }
    if config.upkeep.merges {
        if mode == Mode::Delete && history.retention.handover.is_none() {
            finish(store, &mut history, config, &mut report).await?;
        }
        report.failure =
            merge::merge_closed_days(store, &mut history, &limits, &mut report).await?;
    }
    if mode == Mode::Delete {
        finish(store, &mut history, config, &mut report).await?;
    }
    Ok(report)
}

/// Makes the lake remember the config's archive, if that is its own in another place. Any other is
/// judged when days are to go there.
async fn follow_moved_archive(
    store: &Store,
    history: &mut History,
    config: &FeedConfig,
) -> Result<()> {
    let (Some(uri), Some(known)) = (&config.upkeep.archive, &history.retention.archive) else {
        return Ok(());
    };
    let (place, given) = (uri.whereabouts(), ArchiveChoice::Given(uri.clone()));
    if place != known.uri && lake::with_archive(store, config.sink.store()?, &given).await.is_ok() {
        let record = |retention: &mut Retention| {
            retention.link_archive(&place, known.through);
            Ok(())
        };
        history.retention = Retention::update(store, record).await?;
    }
    Ok(())
}

/// Deletes what has moved or expired, unless readers may still be using it.
async fn finish(
    store: &Store,
    history: &mut History,
    config: &FeedConfig,
    report: &mut Report,
) -> Result<()> {
    report.waits_until = handover::advance(store, history, config).await?;
    if report.waits_until.is_none() {
        report.is_forbidden |= !sweep::sweep(store, history).await?;
    }
    Ok(())
}

async fn expire(
    store: &Store,
    history: &mut History,
    config: &FeedConfig,
    days: u32,
    limits: &Limits,
    report: &mut Report,
) -> Result<()> {
    let upkeep = &config.upkeep;
    let compacts = upkeep.compaction_schedule.is_some();
    let plan = Plan::make(store, history, days, compacts, Timestamp::now()).await?;
    let forgets_archive = upkeep.archive.is_none() && !upkeep.declines_archive;
    if forgets_archive && history.retention.has_been_archived() && !plan.due.is_empty() {
        return Err(Error::usage(
            format!(
                "{store} has an archive, and the config has no archive-uri, so days would go for good"
            ),
            "give the archive-uri; or set archive-uri = '' to stop archiving",
        ));
    }
    plan.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    report.add_expiry(&plan, history);

    let mut link = None;
    if let Some(uri) = &upkeep.archive {
        let mut archive =
            Archive::open(lake::open_store(uri).await?, store, history, limits).await?;
        if report.mode == Mode::Delete {
            archive.extend(plan.last_ts, &plan.days()).await?;
        }
        if let Some(through) = archive.through() {
            let has_lost_days = ageing::age(&archive, history, upkeep, report).await?;
            let (uri, known) = (uri.whereabouts(), history.retention.archive.as_ref());
            let is_known = known.is_some_and(|known| known.uri == uri && known.through >= through);
            link = (has_lost_days || !is_known || !plan.due.is_empty()).then_some((uri, through));
        }
    }
    if report.mode == Mode::DryRun {
        let mut retention = history.retention.clone();
        plan.record(history, &mut retention);
        history.retention = retention;
    } else if !plan.is_empty() || link.is_some() {
        let record = |retention: &mut Retention| {
            plan.record(history, retention);
            match &link {
                Some((uri, through)) => retention.link_archive(uri, *through),
                // It would lack these days, and nothing in it would say so.
                None if !plan.due.is_empty() => retention.archive = None,
                None => {}
            }
            if link.is_some() && config.glue.is_some() && !plan.due.is_empty() {
                retention.begin_handover();
            }
            Ok(())
        };
        history.retention = Retention::update(store, record).await?;
    }
    Ok(())
}
