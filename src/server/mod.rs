//! `lakefeed serve`: many feeds in one process, and the HTTP routes that steer and show them.

mod api;
mod dashboard;
mod feeds;
mod http;
mod metrics;
mod topics;

use std::sync::Arc;

use axum::{Json, Router, routing::get};
use serde_json::Value;
use tracing::Level;

use crate::{
    config::{Allowed, KafkaCluster, StoreUri},
    model::Result,
};
pub(crate) use feeds::DefaultSource;
use feeds::{Feeds, random_id};
use http::Routes;
pub(crate) use http::{ListenConfig, Listener};
pub(crate) use metrics::expose;

/// What the operator has chosen.
pub(crate) struct Options {
    pub(crate) listen: ListenConfig,
    pub(crate) state: StoreUri,
    pub(crate) default_source: Option<DefaultSource>,
    pub(crate) kafka: Option<KafkaCluster>,
    pub(crate) allowed: Allowed,
    pub(crate) set_log_level: Box<dyn Fn(Level) + Send + Sync>,
}

/// What every route is given.
struct Service {
    feeds: Arc<Feeds>,
    #[cfg_attr(not(feature = "kafka"), expect(dead_code))]
    topics: Option<topics::Admin>,
    id: String,
    /// HOST:PORT
    address: String,
    set_log_level: Box<dyn Fn(Level) + Send + Sync>,
}

/// Once `stop` completes, it returns when every feed has published what it has read.
pub(crate) async fn serve(options: Options, stop: impl Future<Output = ()>) -> Result<()> {
    let Options { listen, state, default_source, kafka, allowed, set_log_level } = options;
    let listener = Listener::bind(listen).await?;
    let feeds = Feeds::open(&state, default_source).await.map_err(|error| error.at("--state"))?;
    allowed.confine()?;
    feeds.recover();
    tracing::info!("listening on {}, with the state in {state}", listener.url());

    let address = listener.url().rsplit('/').next().unwrap_or_default().to_owned();
    let service = Arc::new(Service {
        feeds: feeds.clone(),
        topics: kafka.map(topics::Admin::new),
        id: random_id(),
        address,
        set_log_level,
    });
    let (routes, document) = documented_routes();
    let private = routes.route("/api/v2/openapi.json", get(async || Json(document)));
    let private = private.with_state(service).merge(dashboard::routes(feeds.clone()));
    let closing = feeds.clone();
    let public = dashboard::page().merge(metrics::health(move || !closing.is_closing()));
    let serving = tokio::spawn(listener.serve(metrics::beside(private, feeds.clone()), public));
    stop.await;
    feeds.close().await;
    serving.abort();
    Ok(())
}

/// With their OpenAPI document.
fn documented_routes() -> (Router<Arc<Service>>, Value) {
    topics::routes(api::routes(Routes::new())).finish()
}

#[cfg(all(test, feature = "kafka"))]
mod tests {
    #[test]
    fn the_published_openapi_document_matches_the_routes() {
        let text = serde_json::to_string_pretty(&super::documented_routes().1).unwrap() + "\n";
        crate::generated::assert_current("schemas/openapi.json", &text);
    }
}
