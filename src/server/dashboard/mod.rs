//! The page at `/`, and the routes under `/dashboard` that feed it. Those are the page's own, and
//! may change with it, so the OpenAPI document leaves them out.

mod assets;
mod lakes;
mod overview;
mod series;
mod tables;

use std::sync::Arc;

use axum::{Router, http::Method};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    feeds::{FeedName, Feeds, Hosted},
    http::{ApiResult, Input, Nothing, Operation, Routes},
};
use crate::model::{CommitTs, Error, TableName};
pub(super) use assets::page;
use lakes::{LakeReply, Lakes};
use overview::Overview;
use series::{Sampler, SeriesReply, Span};
use tables::Wanted;

struct Dashboard {
    feeds: Arc<Feeds>,
    sampler: Arc<Sampler>,
    lakes: Lakes,
}

/// Starts to sample the feeds, so that charts have a past when the page is first opened.
pub(super) fn routes(feeds: Arc<Feeds>) -> Router {
    let sampler = Sampler::start(feeds.clone());
    let get = |path, summary| Operation::new(Method::GET, path, summary);
    let (routes, _) = Routes::new()
        .add(get("/dashboard/feeds", "Show every feed"), overview)
        .add(get("/dashboard/feeds/{id}/series", "Show a feed's lag and throughput"), series)
        .add(get("/dashboard/feeds/{id}/tables", "Show the tables of a feed's lake"), tables)
        .finish();
    routes.with_state(Arc::new(Dashboard { feeds, sampler, lakes: Lakes::default() }))
}

#[derive(Deserialize, JsonSchema)]
struct FeedPath {
    id: String,
}

#[derive(Deserialize, JsonSchema)]
struct SeriesQuery {
    namespace: Option<String>,
    span: Span,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct TablesQuery {
    namespace: Option<String>,
    search: String,
    offset: usize,
    database: Option<String>,
    table: Option<String>,
}

impl Dashboard {
    fn feed(&self, namespace: Option<String>, path: FeedPath) -> ApiResult<Arc<Hosted>> {
        self.feeds.get(&FeedName::new(namespace, path.id)?)
    }
}

async fn overview(dashboard: Arc<Dashboard>, _: Input<Nothing>) -> ApiResult<Overview> {
    Ok(Overview::of(&dashboard.feeds, &dashboard.sampler))
}

async fn series(
    dashboard: Arc<Dashboard>,
    Input { path, query, .. }: Input<FeedPath, SeriesQuery>,
) -> ApiResult<SeriesReply> {
    let feed = dashboard.feed(query.namespace, path)?;
    Ok(dashboard.sampler.series(&feed.name, query.span))
}

async fn tables(
    dashboard: Arc<Dashboard>,
    Input { path, query, .. }: Input<FeedPath, TablesQuery>,
) -> ApiResult<LakeReply> {
    let TablesQuery { namespace, search, offset, database, table } = query;
    let feed = dashboard.feed(namespace, path)?;
    let job = feed.job().ok_or_else(|| {
        Error::usage("the feed's definition cannot be loaded", "resume it to learn why")
    })?;
    let chosen = database.zip(table).map(|(database, table)| TableName { database, table });
    // A new feed may begin a new lake where an old one was.
    let record = feed.record();
    let place = format!("{} {}", record.created_millis, record.definition.sink_uri.as_str());
    Ok(dashboard.lakes.look(place, job.config.sink.store()?, &Wanted { search, offset, chosen })?)
}

/// A commit ts does not fit a JavaScript number, so it goes as text, beside its Unix milliseconds.
#[derive(Clone, Serialize, JsonSchema)]
struct Moment {
    ts: String,
    time: u64,
}

impl From<CommitTs> for Moment {
    fn from(ts: CommitTs) -> Self {
        Self { ts: ts.to_string(), time: ts.millis() }
    }
}
