//! What callers do to feeds.

use std::{sync::Arc, time::Duration};

use axum::http::StatusCode;
use tokio::{
    sync::MutexGuard,
    time::{sleep, timeout},
};

use super::{
    Definition, FeedName, Feeds, Hosted, Record, State,
    apart::{span, with_feed},
    hosted::Turn,
    no_such_feed,
};
use crate::{
    config::{BinlogUri, SourceUri},
    feed::{Finding, Job},
    model::{CommitTs, Error, Result, clock, lock},
    server::http::{ApiError, ApiResult, Code},
    source::binlog::would_repeat,
};

const MAX_FEEDS: usize = 1000;
const BEGIN_TIME: Duration = Duration::from_secs(60);
const BEGIN_POLL: Duration = Duration::from_millis(20);
const UPDATE_REFUSED: Code = Code::bad_request("ErrChangefeedUpdateRefused");
const TARGET_TOO_EARLY: Code = Code::bad_request("ErrTargetTsBeforeStartTs");

impl Feeds {
    /// Refuses a feed for which `lakefeed check` would find a problem.
    pub(crate) async fn create(
        self: &Arc<Self>,
        name: FeedName,
        definition: Definition,
    ) -> ApiResult<Arc<Hosted>> {
        self.require_room(&name)?;
        require_target_after(definition.start_ts.unwrap_or_default(), &definition)?;
        let job = self.checked(&name, &definition).await?;

        let reads_server = matches!(job.source, SourceUri::Binlog(BinlogUri::Server(_)));
        let feed = self.admit(name, definition, job).await?;
        // "Now" is when the feed first commits, and its caller may write as soon as it has the reply.
        let has_begun = async {
            while reads_server && feed.status().is_beginning() {
                sleep(BEGIN_POLL).await;
            }
        };
        if timeout(BEGIN_TIME, has_begun).await.is_err() {
            span(&feed.name).in_scope(|| tracing::warn!("the feed has no checkpoint yet"));
        }
        Ok(feed)
    }

    async fn admit(
        self: &Arc<Self>,
        name: FeedName,
        definition: Definition,
        job: Job,
    ) -> ApiResult<Arc<Hosted>> {
        let _admission = self.admission.lock().await;
        self.require_room(&name)?;
        let record = Record {
            revision: 0,
            writer: String::new(),
            name: name.clone(),
            checkpoint_ts: definition.start_ts.unwrap_or_default(),
            definition,
            created_millis: clock::unix_millis(),
            creator_version: env!("CARGO_PKG_VERSION").to_owned(),
            state: State::Normal,
            failure: None,
        };
        let feed = Arc::new(Hosted::new(self.records.save(record).await?, None));
        let mut turn = feed.turn.lock().await;
        lock(&self.hosted).insert(name, feed.clone());
        note(&feed, "created");
        self.start(&feed, &mut turn, job);
        Ok(feed.clone())
    }

    fn require_room(&self, name: &FeedName) -> ApiResult<()> {
        let hosted = lock(&self.hosted);
        if hosted.contains_key(name) {
            return Err(Code(StatusCode::INTERNAL_SERVER_ERROR, "ErrChangeFeedAlreadyExists")
                .with(
                    format!("changefeed already exists: {name}"),
                    "choose another ID, or update or remove that feed",
                ));
        }
        if hosted.len() >= MAX_FEEDS {
            let cause = format!("the server has {MAX_FEEDS} feeds, which is its limit");
            return Err(Code::INVALID.with(cause, "remove some, or start another server"));
        }
        Ok(())
    }

    pub(crate) async fn update(
        &self,
        feed: &Hosted,
        edit: impl FnOnce(&mut Definition) -> Result<()>,
    ) -> ApiResult<()> {
        let _turn = turn_of(feed).await?;
        let status = feed.status();
        if !matches!(status.state, State::Stopped | State::Failed) {
            return Err(UPDATE_REFUSED.with(
                format!(
                    "{} is {}, and only a stopped or failed feed can be updated",
                    feed.name,
                    status.state.name()
                ),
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
        if feed.record().state != State::Stopped {
            self.change(feed, |record| record.state = State::Stopped).await?;
            note(feed, "paused");
        }
        let has_ended = turn.halt().await;
        if feed.status().checkpoint_ts != feed.record().checkpoint_ts {
            self.change(feed, |_| {}).await?;
        }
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

    async fn checked(&self, name: &FeedName, definition: &Definition) -> ApiResult<Job> {
        let job = self.load(name, definition).await.map_err(refusal)?;
        let parts = (job.clone(), Arc::default(), Arc::default());
        let findings = with_feed(name, parts, |feed| feed.check()).await.map_err(refusal)?;
        let problems = findings.into_iter().filter_map(|finding| match finding {
            Finding::Problem(problem) => Some(problem),
            Finding::Warning(_) => None,
        });
        let joined = problems.reduce(|all, next| {
            let cause = format!("{}; and {}", all.cause(), next.cause());
            Error::usage(cause, format!("{}; and {}", all.remedy(), next.remedy()))
        });
        joined.map_or(Ok(job), |problem| Err(refusal(problem)))
    }
}

async fn turn_of(feed: &Hosted) -> ApiResult<MutexGuard<'_, Turn>> {
    let turn = feed.turn.lock().await;
    if turn.is_removed { Err(no_such_feed(&feed.name)) } else { Ok(turn) }
}

fn require_target_after(ts: CommitTs, definition: &Definition) -> ApiResult<()> {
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
        cause if cause.starts_with("the sink URI") => Code::bad_request("ErrSinkURIInvalid"),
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

fn note(feed: &Hosted, what: &str) {
    span(&feed.name).in_scope(|| tracing::info!("the feed has been {what}"));
}
