//! What answers in a build without the feature `kafka`.

use std::sync::Arc;

use super::NO_CLUSTER;
use crate::{
    config::KafkaCluster,
    server::{
        Service,
        http::{ApiResult, Input, Nothing},
    },
};

/// Such a build refuses `--kafka-uri`, so there never is one.
pub(crate) struct Admin;

impl Admin {
    pub(crate) fn new(_: KafkaCluster) -> Self {
        Self
    }
}

pub(super) async fn refuse(_: Arc<Service>, _: Input) -> ApiResult<Nothing> {
    Err(NO_CLUSTER.with(
        "this lakefeed was built without the feature `kafka`",
        "build lakefeed with its default features, and start it with --kafka-uri",
    ))
}
