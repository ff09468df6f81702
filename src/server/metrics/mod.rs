//! Prometheus metrics and health routes, for `serve` and for a single feed.

mod api;
mod feeds;
mod process;

use std::sync::Arc;

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    middleware::from_fn_with_state,
    routing::get,
};
use prometheus_client::{encoding::prometheus_text, registry::Registry};

use super::{
    feeds::{FeedName, Feeds, Hosted, State},
    http::{ApiResult, ListenConfig, Listener},
};
use crate::model::{CommitTs, Error, Progress, Result};
use api::ApiMetrics;
use feeds::{FeedMetrics, Watched};
use process::ProcessMetrics;

/// Adds `/metrics` to the server's routes, and times those.
pub(super) fn beside(routes: Router, feeds: Arc<Feeds>) -> Router {
    let watched = |feed: &Arc<Hosted>| {
        let (name, status, progress) = (feed.name.clone(), feed.status(), feed.progress.clone());
        Watched { name, state: status.state, checkpoint_ts: status.checkpoint_ts, progress }
    };
    let api = ApiMetrics::default();
    let routes = routes.layer(from_fn_with_state(api.clone(), api::time_request));
    routes.merge(metrics(move || feeds.all().iter().map(watched).collect(), Some(api)))
}

/// Routes that need no token, and so say nothing but yes or no.
pub(super) fn health(is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static) -> Router {
    let readiness = move || async move {
        match is_ready() {
            true => (StatusCode::OK, "ready\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
        }
    };
    Router::new().route("/healthz", get(async || "alive\n")).route("/readyz", get(readiness))
}

/// Serves one feed's metrics and health, for as long as the runtime lives.
pub(crate) async fn expose(listen: ListenConfig, id: String, feed: Arc<Progress>) -> Result<()> {
    let listener = Listener::bind(listen).await?;
    tracing::info!("the metrics are at {}/metrics", listener.url());
    let (name, progress) =
        (FeedName { namespace: FeedName::checked_namespace(None)?, id }, feed.clone());
    let watched = move || {
        let state = if progress.is_recovering() { State::Warning } else { State::Normal };
        let checkpoint_ts = CommitTs(progress.checkpoint_ts.get());
        vec![Watched { name: name.clone(), state, checkpoint_ts, progress: progress.clone() }]
    };
    let health = health(move || feed.lag().is_some() && !feed.is_recovering());
    tokio::spawn(listener.serve(metrics(watched, None), health));
    Ok(())
}

fn metrics(
    feeds: impl Fn() -> Vec<Watched> + Clone + Send + Sync + 'static,
    api: Option<ApiMetrics>,
) -> Router {
    let process = ProcessMetrics::now();
    let scrape = move || async move {
        let mut registry = Registry::with_prefix("lakefeed");
        process.register(&mut registry);
        api.iter().for_each(|api| api.register(&mut registry));
        registry.register_collector(Box::new(FeedMetrics(feeds())));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).map_err(Error::internal)?;
        ApiResult::Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
    };
    Router::new().route("/metrics", get(scrape))
}
