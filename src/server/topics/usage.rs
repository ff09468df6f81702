//! Which feeds use a topic. In doubt one does, since a deletion cannot be undone.

use axum::http::StatusCode;

use crate::{
    config::{KafkaCluster, SinkUri, SourceUri, StoredUri},
    feed::Job,
    kafka::admin::Admin,
    server::{
        feeds::{Feeds, Hosted},
        http::{ApiResult, Code},
    },
};

const IN_USE: Code = Code(StatusCode::CONFLICT, "ErrTopicInUse");

/// Whatever state the feeds are in: any can be resumed.
pub(super) async fn require_unused(feeds: &Feeds, admin: &Admin, topic: &str) -> ApiResult<()> {
    for feed in feeds.all() {
        let refuse = |how: &str, doubt: &str| {
            Err(IN_USE.with(
                format!("the feed {} {how} the topic {topic}{doubt}", feed.name),
                "remove that feed first; pausing it is not enough",
            ))
        };
        let Some(job) = feed.job() else {
            if has_kafka_end(&feed, feeds) {
                return refuse("may use", ": its definition cannot be loaded to tell");
            }
            continue;
        };
        for (how, cluster) in uses(&job, topic).into_iter().flatten() {
            match admin.is_at(cluster).await {
                Some(true) => return refuse(how, ""),
                None => return refuse(how, &format!(" at {cluster}, which may be this cluster")),
                Some(false) => {}
            }
        }
    }
    Ok(())
}

/// How and where its source and its sink use a topic of this name.
fn uses<'a>(job: &'a Job, topic: &str) -> [Option<(&'static str, &'a KafkaCluster)>; 2] {
    let reading = match &job.source {
        SourceUri::Kafka(source) if source.topics.includes(topic) => Some(&source.cluster),
        _ => None,
    };
    let writing = match &job.config.sink {
        SinkUri::Kafka(sink) if sink.may_write(topic, &job.changefeed_id) => Some(&sink.cluster),
        _ => None,
    };
    [Some("reads").zip(reading), Some("may write to").zip(writing)]
}

fn has_kafka_end(feed: &Hosted, feeds: &Feeds) -> bool {
    let record = feed.record();
    let by_default = feeds.default_source.as_ref().map(|source| source.shown.as_str());
    let source = record.definition.source_uri.as_ref().map(StoredUri::as_str).or(by_default);
    let mut ends = source.into_iter().chain([record.definition.sink_uri.as_str()]);
    ends.any(|uri| uri.trim_start().to_lowercase().starts_with("kafka"))
}
