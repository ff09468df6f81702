//! How long the API takes to answer.

use std::time::Instant;

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use prometheus_client::{
    metrics::{family::Family, histogram::Histogram},
    registry::Registry,
};

use crate::{model::LATENCY_SECONDS, server::http::Route};

#[derive(Clone)]
pub(super) struct ApiMetrics(Family<[(&'static str, String); 3], Histogram>);

impl Default for ApiMetrics {
    fn default() -> Self {
        Self(Family::new_with_constructor(|| Histogram::new(LATENCY_SECONDS)))
    }
}

impl ApiMetrics {
    pub(super) fn register(&self, registry: &mut Registry) {
        registry.register("api_request_duration_seconds", "How long the API took", self.0.clone());
    }
}

/// Only declared routes count, by their patterns, so a caller cannot add series without end.
pub(super) async fn time_request(
    State(metrics): State<ApiMetrics>,
    request: Request,
    next: Next,
) -> Response {
    let (method, began) = (request.method().to_string(), Instant::now());
    let response = next.run(request).await;
    if let Some(Route(pattern)) = response.extensions().get() {
        let code = response.status().as_str().to_owned();
        let labels = [("method", method), ("route", pattern.to_string()), ("code", code)];
        metrics.0.get_or_create(&labels).observe(began.elapsed().as_secs_f64());
    }
    response
}
