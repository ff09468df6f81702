//! The routes under `/api/v2/changefeeds`.

use std::{sync::Arc, time::Duration};

use super::{
    replies::{FeedInfo, FeedList, FeedStatus, FeedSummary, Synced, time_text},
    requests::{FeedRequest, ForFeed, Listing, Namespace, ResumeFeed, STATES},
};
use crate::{
    model::{CommitTs, clock},
    server::{
        Service,
        feeds::{FeedName, State, refusal},
        http::{ApiResult, Code, Input, Nothing},
    },
};

pub(super) async fn create(
    service: Arc<Service>,
    Input { query, body, .. }: Input<Nothing, Namespace, FeedRequest>,
) -> ApiResult<FeedInfo> {
    let (name, definition) = body.into_new(query.namespace).map_err(refusal)?;
    let (feed, warnings) = service.feeds.create(name, definition).await?;
    Ok(FeedInfo::of(&feed, &service).with(warnings))
}

pub(super) async fn list(
    service: Arc<Service>,
    input: Input<Nothing, Listing>,
) -> ApiResult<FeedList> {
    let Listing { namespace, state } = input.query;
    let namespace = FeedName::checked_namespace(namespace)?;
    let wanted = state.unwrap_or_default();
    if !STATES.contains(&wanted.as_str()) {
        let remedy = format!("leave it out, or give one of {}", STATES[1..].join(", "));
        return Err(Code::INVALID.with("`state` is not a state", remedy));
    }
    let feeds = service.feeds.all().into_iter().filter(|feed| feed.name.namespace == namespace);
    let mut items = Vec::from_iter(feeds.map(|feed| FeedSummary::of(&feed, &service)));
    items.retain(|item| match wanted.as_str() {
        "" => item.state != State::Finished,
        "all" => true,
        state => item.state.name() == state,
    });
    Ok(FeedList { total: items.len(), items })
}

pub(super) async fn info(service: Arc<Service>, input: ForFeed) -> ApiResult<FeedInfo> {
    Ok(FeedInfo::of(&*service.feeds.get(&input.feed_name()?)?, &service))
}

pub(super) async fn status(service: Arc<Service>, input: ForFeed) -> ApiResult<FeedStatus> {
    Ok(FeedStatus::of(&*service.feeds.get(&input.feed_name()?)?, &service))
}

pub(super) async fn update(
    service: Arc<Service>,
    input: ForFeed<FeedRequest>,
) -> ApiResult<FeedInfo> {
    let feed = service.feeds.get(&input.feed_name()?)?;
    service.feeds.update(&feed, |definition| input.body.apply(definition)).await?;
    Ok(FeedInfo::of(&feed, &service))
}

pub(super) async fn pause(service: Arc<Service>, input: ForFeed) -> ApiResult<Nothing> {
    let feed = service.feeds.get(&input.feed_name()?)?;
    service.feeds.pause(&feed).await.map(|()| Nothing {})
}

pub(super) async fn resume(
    service: Arc<Service>,
    input: ForFeed<ResumeFeed>,
) -> ApiResult<Nothing> {
    let feed = service.feeds.get(&input.feed_name()?)?;
    service.feeds.resume(&feed, input.body.overwrite()).await.map(|()| Nothing {})
}

pub(super) async fn remove(service: Arc<Service>, input: ForFeed) -> ApiResult<Nothing> {
    service.feeds.remove(&input.feed_name()?).await.map(|()| Nothing {})
}

pub(super) async fn synced(service: Arc<Service>, input: ForFeed) -> ApiResult<Synced> {
    let feed = service.feeds.get(&input.feed_name()?)?;
    let (status, now) = (feed.status(), clock::unix_millis());
    let last_synced = feed.last_active_millis.get();
    let is_synced = |limits: &crate::config::SyncedStatus| {
        status.state == State::Normal
            && feed.progress.snapshot_tables_left.get() == 0
            && feed.progress.lag().is_some_and(|lag| lag < limits.checkpoint_interval)
            && Duration::from_millis(now.saturating_sub(last_synced)) > limits.check_interval
    };
    let synced = status.state == State::Finished
        || feed.job().is_some_and(|job| is_synced(&job.config.synced));
    Ok(Synced {
        synced,
        sink_checkpoint_ts: time_text(status.checkpoint_ts),
        puller_resolved_ts: time_text(status.resolved_ts),
        last_synced_ts: time_text(CommitTs::from_millis(last_synced)),
        now_ts: time_text(CommitTs::from_millis(now)),
        // Scripts compare these two texts.
        info: if synced {
            "Data syncing is finished"
        } else {
            "The data syncing is not finished, please wait"
        },
    })
}
