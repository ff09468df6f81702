//! What callers do to a feed that exists.

use std::sync::Arc;

use tokio::sync::MutexGuard;

use super::{
    Definition, FeedName, Feeds, Hosted, State,
    apart::{span, with_feed},
    hosted::Turn,
    no_such_feed,
};
use crate::{
    config::SINK_URI,
    feed::{Backfill, Job},
    model::{CommitTs, Error, Result, lock},
    server::http::{ApiError, ApiResult, Code},
    source::binlog::would_repeat,
};

const UPDATE_REFUSED: Code = Code::bad_request("ErrChangefeedUpdateRefused");
const TARGET_TOO_EARLY: Code = Code::bad_request("ErrTargetTsBeforeStartTs");

impl Feeds {
    pub(crate) async fn update(
        &self,
        feed: &Hosted,
        edit: impl FnOnce(&mut Definition) -> Result<()>,
    ) -> ApiResult<()> {
        let _defining = self.defining.read().await;
        let _turn = turn_of(feed).await?;
        let status = feed.status();
        if status.state.is_running() {
            return Err(UPDATE_REFUSED.with(
                format!("{} is running, so it cannot be updated", feed.name),
                "pause it first",
            ));
        }
        let mut definition = feed.record().definition.clone();
        let old_target = definition.target_ts;
        edit(&mut definition).map_err(refusal)?;
        if definition.target_ts != old_target {
            require_target_after(status.checkpoint_ts, &definition)?;
        }
        // The ends are not checked: mending a feed can take several steps, and a source may be down.
        let job = self.load(&feed.name, &definition).await.map_err(refusal)?;
        if definition.sink_uri != feed.record().definition.sink_uri {
            move_start(&mut definition, feed, &job);
        }
        self.change(feed, |record| record.definition = definition).await?;
        lock(&feed.known).job = Some(job.into());
        note(feed, "updated");
        Ok(())
    }

    /// Returns once what the feed has read is published, unless that takes too long.
    pub(crate) async fn pause(&self, feed: &Hosted) -> ApiResult<()> {
        let mut turn = turn_of(feed).await?;
        self.pause_in_turn(feed, &mut turn).await.map(drop)
    }

    async fn pause_in_turn(&self, feed: &Hosted, turn: &mut Turn) -> ApiResult<bool> {
        if feed.record().state == State::Normal {
            self.change(feed, |record| record.state = State::Stopped).await?;
            note(feed, "paused");
        }
        let has_ended = turn.halt().await;
        self.store_checkpoint(feed, turn).await;
        Ok(has_ended)
    }

    /// With `overwrite`, it first skips every transaction up to that ts.
    pub(crate) async fn resume(
        self: &Arc<Self>,
        feed: &Arc<Hosted>,
        overwrite: Option<CommitTs>,
    ) -> ApiResult<()> {
        let mut turn = turn_of(feed).await?;
        let checkpoint_ts = feed.status().checkpoint_ts;
        let overwrite = overwrite.filter(|ts| *ts != checkpoint_ts);
        if let Some(ts) = overwrite.filter(|ts| *ts < checkpoint_ts) {
            return Err(would_repeat(ts, checkpoint_ts).into());
        }
        match (feed.record().state, overwrite) {
            (State::Normal, None) => return Ok(()),
            (State::Normal, Some(_)) => {
                return Err(UPDATE_REFUSED.with(
                    format!("{} is running, so its checkpoint cannot be overwritten", feed.name),
                    "pause it first",
                ));
            }
            _ => {}
        }
        if !turn.halt().await {
            return Err(still_stopping(feed));
        }
        let definition = &feed.record().definition;
        let job = self.load(&feed.name, definition).await.map_err(refusal)?;
        if let Some(ts) = overwrite {
            require_target_after(ts, definition)?;
            let parts = (job.clone(), feed.progress.clone(), Arc::default());
            let skipped = with_feed(&feed.name, parts, move |feed| feed.skip_ahead(ts)).await;
            skipped.map_err(|error| refusal(error.at("overwrite_checkpoint_ts")))?;
        }
        self.change(feed, |record| (record.state, record.failure) = (State::Normal, None)).await?;
        note(feed, "resumed");
        self.start(feed, &mut turn, job);
        Ok(())
    }

    /// Leaves its sink as it is.
    pub(crate) async fn remove(&self, name: &FeedName) -> ApiResult<()> {
        let Ok(feed) = self.get(name) else { return Ok(()) };
        let Ok(mut turn) = turn_of(&feed).await else { return Ok(()) };
        if !self.pause_in_turn(&feed, &mut turn).await? {
            return Err(still_stopping(&feed));
        }
        self.records.remove(name).await?;
        turn.is_removed = true;
        lock(&self.hosted).remove(name);
        note(&feed, "removed");
        Ok(())
    }
}

/// As in TiCDC, another sink goes on from the checkpoint, unless snapshots make it whole.
fn move_start(definition: &mut Definition, feed: &Hosted, job: &Job) {
    if let Some(ts) = feed.going_on(job).filter(|_| !matches!(job.backfill, Backfill::All)) {
        (definition.start_ts, definition.start_position) =
            (definition.start_ts.max(Some(ts)), None);
    }
}

async fn turn_of(feed: &Hosted) -> ApiResult<MutexGuard<'_, Turn>> {
    let turn = feed.turn.lock().await;
    if turn.is_removed { Err(no_such_feed(&feed.name)) } else { Ok(turn) }
}

pub(super) fn require_target_after(ts: CommitTs, definition: &Definition) -> ApiResult<()> {
    match definition.target_ts {
        Some(target) if target <= ts => Err(TARGET_TOO_EARLY.with(
            format!("`target_ts` {} is not after {}", target.with_time(), ts.with_time()),
            "give a later target, or 0 for none",
        )),
        _ => Ok(()),
    }
}

/// Whatever keeps a definition from running is the caller's to mend. TiCDC has codes for some parts
/// of one, and an error begins with the part that it is about.
pub(crate) fn refusal(error: Error) -> ApiError {
    let code = match error.cause() {
        cause if cause.starts_with(SINK_URI) => Code::bad_request("ErrSinkURIInvalid"),
        cause if cause.starts_with("filter.") => Code::bad_request("ErrFilterRuleInvalid"),
        cause if cause.starts_with("--target-ts") => TARGET_TOO_EARLY,
        cause if cause.contains("has been purged") => Code::bad_request("ErrStartTsBeforeGC"),
        _ => Code::INVALID,
    };
    code.of(error)
}

fn still_stopping(feed: &Hosted) -> ApiError {
    Code::NOT_READY.with(
        format!("{} is paused, but still waits for its source or its sink", feed.name),
        "try again in a moment",
    )
}

pub(super) fn note(feed: &Hosted, what: &str) {
    span(&feed.name).in_scope(|| tracing::info!("the feed has been {what}"));
}
