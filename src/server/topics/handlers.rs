//! What each route does, and the status of each refusal.

use std::{sync::Arc, time::Duration};

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::timeout;

use super::{
    NO_CLUSTER,
    requests::{Listing, Showing, TopicPath},
    usage,
};
use crate::{
    kafka::admin::{Admin, AdminError, NewTopics, Topic},
    server::{
        Service,
        http::{ApiError, ApiResult, Code, Input, Nothing},
    },
};

/// New feeds wait behind a deletion that waits.
const DEFINING_TIME: Duration = Duration::from_secs(10);

#[derive(Serialize, JsonSchema)]
pub(super) struct TopicList {
    topics: Vec<Topic>,
}

pub(super) async fn create(
    service: Arc<Service>,
    input: Input<Nothing, Nothing, NewTopics>,
) -> ApiResult<TopicList> {
    Ok(TopicList { topics: admin(&service)?.create(&input.body).await? })
}

pub(super) async fn list(
    service: Arc<Service>,
    Input { query, .. }: Input<Nothing, Listing>,
) -> ApiResult<TopicList> {
    let with_internal = query.list_internal.unwrap_or(true);
    Ok(TopicList { topics: admin(&service)?.list(with_internal, query.detail()?).await? })
}

pub(super) async fn get(
    service: Arc<Service>,
    input: Input<TopicPath, Showing>,
) -> ApiResult<Topic> {
    Ok(admin(&service)?.get(&input.path.name, input.query.detail()?).await?)
}

pub(super) async fn delete(service: Arc<Service>, input: Input<TopicPath>) -> ApiResult<Nothing> {
    let (admin, name) = (admin(&service)?, &input.path.name);
    let _definitions =
        timeout(DEFINING_TIME, service.feeds.defining.write()).await.map_err(|_| {
            Code::NOT_READY
                .with("a feed is being created or updated, and may use the topic", "try again")
        })?;
    admin.delete(name, usage::require_unused(&service.feeds, admin, name)).await?;
    tracing::info!("deleted the topic {name}");
    Ok(Nothing {})
}

fn admin(service: &Service) -> ApiResult<&Admin> {
    service.topics.as_ref().ok_or_else(|| {
        let remedy = "start `lakefeed serve` with --kafka-uri kafka://HOST:9092";
        NO_CLUSTER.with("the server has no --kafka-uri", remedy)
    })
}

impl From<AdminError> for ApiError {
    fn from(error: AdminError) -> Self {
        let (status, name, error) = match error {
            AdminError::Invalid(error) => return Code::INVALID.of(error),
            AdminError::NotFound(error) => (StatusCode::NOT_FOUND, "ErrTopicNotExists", error),
            AdminError::Exists(error) => (StatusCode::CONFLICT, "ErrTopicAlreadyExists", error),
            AdminError::Denied(error) => (StatusCode::FORBIDDEN, "ErrKafkaForbidden", error),
            AdminError::Unavailable(error) => {
                (StatusCode::SERVICE_UNAVAILABLE, "ErrKafkaUnavailable", error)
            }
        };
        Code(status, name).of(error)
    }
}
