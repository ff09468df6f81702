//! Topics as callers ask for them and are told of them. The comments become the API's document.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const MAX_TOPICS: usize = 100;
/// Of all topics in a request. A controller refuses 10,000 records at once.
pub(super) const MAX_PARTITIONS: u32 = 4096;
pub(super) const MAX_CONFIGS: usize = 50;
/// The protocol's strings hold 32,767 bytes, and an error may repeat a value among other words.
pub(super) const MAX_CONFIG_BYTES: usize = 16_384;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewTopics {
    #[schemars(length(min = 1, max = MAX_TOPICS))]
    pub(super) topics: Vec<NewTopic>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewTopic {
    #[schemars(regex(pattern = r"^[A-Za-z0-9._-]{1,249}$"))]
    pub(super) name: String,
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = MAX_PARTITIONS))]
    pub(super) partitions: u32,
    /// At most the number of brokers that are up.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = i16::MAX))]
    pub(super) replicas: u32,
    /// Draws each partition's replicas from the brokers, sorted by id, by a binomial distribution
    /// with this parameter. Without it, Kafka places them.
    #[schemars(range(min = 0, max = 1))]
    pub(super) probability: Option<f64>,
    /// Kafka's settings of a topic, such as `retention.ms`.
    #[serde(default)]
    #[schemars(extend("maxProperties" = MAX_CONFIGS))]
    pub(super) configs: BTreeMap<String, TopicSetting>,
}

fn one() -> u32 {
    1
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "a config's value is not a string, a number or a boolean")]
pub(super) enum TopicSetting {
    Text(String),
    Number(serde_json::Number),
    Switch(bool),
}

impl fmt::Display for TopicSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Switch(is_on) => is_on.fmt(f),
        }
    }
}

/// What cannot be learnt, as when a broker is down or the account lacks a right, is null.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Topic {
    pub(super) name: String,
    /// The consumer groups with a member to which one of its partitions is assigned.
    pub(super) active_group_ids: Option<BTreeSet<String>>,
    pub(super) partitions: Vec<TopicPartition>,
    /// Every setting in force, but for sensitive ones.
    pub(super) configs: Option<BTreeMap<String, String>>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct TopicPartition {
    pub(super) id: i32,
    /// The first offset that is kept.
    pub(super) earliest: Option<i64>,
    /// The high watermark: one past the last offset that all replicas in sync have.
    pub(super) latest: Option<i64>,
    /// The largest timestamp in the partition, in milliseconds since 1970.
    pub(super) max_timestamp: Option<i64>,
    /// That of the last record before `latest`. It is there only with `poll_timeout`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) timestamp_of_latest_record: Option<Option<i64>>,
    /// The preferred leader is first.
    pub(super) replicas: Vec<TopicReplica>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct TopicReplica {
    pub(super) broker: i32,
    /// By how many offsets it trails the high watermark that its broker knows, or, if it is a
    /// future replica, the current one.
    pub(super) lag: Option<i64>,
    /// The bytes of its log segments.
    pub(super) size: Option<i64>,
    pub(super) leader: bool,
    pub(super) in_sync: bool,
    /// Whether it is a copy on its way to another directory of the broker.
    pub(super) is_future: Option<bool>,
    /// The broker's log directory that holds it.
    pub(super) path: Option<String>,
}
