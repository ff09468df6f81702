//! One call's view of the cluster: its brokers, and the topics that they list.

use std::{collections::BTreeMap, time::Duration};

use futures::future::{join_all, select_ok};
use kafka_protocol::{
    ResponseError,
    messages::{
        MetadataRequest, TopicName, metadata_request::MetadataRequestTopic,
        metadata_response::MetadataResponsePartition,
    },
};
use tokio::time::{sleep, timeout};

use super::{
    AdminError, Outcome,
    wire::{Connection, Dialer},
};
use crate::{config::KafkaCluster, model::Result};

/// Between two looks at whether a change has spread.
pub(super) const PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Session {
    dialer: Dialer,
    /// To any broker.
    pub(super) connection: Connection,
    pub(super) cluster_id: Option<String>,
    /// The address of each that is up, by id.
    pub(super) brokers: BTreeMap<i32, String>,
    controller: i32,
}

pub(super) struct Listed {
    pub(super) name: String,
    pub(super) is_internal: bool,
    /// Sorted.
    pub(super) partitions: Vec<MetadataResponsePartition>,
}

pub(super) fn topic_name(name: &str) -> TopicName {
    TopicName(name.to_owned().into())
}

impl Session {
    pub(super) async fn open(cluster: &KafkaCluster) -> Result<Self> {
        let dialer = Dialer::new(cluster).await?;
        let attempts = cluster.brokers.iter().map(|address| Box::pin(dialer.connect(address)));
        let mut connection = select_ok(attempts).await?.0;
        let metadata = connection.ask(&metadata_request(Some(&[]))).await?;
        let brokers = metadata.brokers.iter();
        Ok(Self {
            dialer,
            connection,
            cluster_id: metadata.cluster_id.as_deref().map(str::to_owned),
            brokers: brokers.map(|at| (at.node_id.0, format!("{}:{}", at.host, at.port))).collect(),
            controller: metadata.controller_id.0,
        })
    }

    pub(super) fn cluster(&self) -> &KafkaCluster {
        &self.dialer.cluster
    }

    /// For a broker to give up while we still listen.
    pub(super) fn broker_timeout_ms(&self) -> i32 {
        (self.cluster().read_timeout.as_millis() * 9 / 10) as i32
    }

    /// Those of `names` that exist, or all, sorted.
    pub(super) async fn topics(&mut self, names: Option<&[&str]>) -> Outcome<Vec<Listed>> {
        listed_by(&mut self.connection, names).await
    }

    /// Nothing if it cannot be reached.
    pub(super) async fn connect(&self, broker: i32) -> Option<Connection> {
        let connected = self.dialer.connect(self.brokers.get(&broker)?).await;
        connected.inspect_err(|error| tracing::warn!("broker {broker}: {error}")).ok()
    }

    /// Under ZooKeeper no other broker changes topics. Under KRaft any does, so ours is as good
    /// as one that has just died.
    pub(super) async fn controller(&mut self) -> &mut Connection {
        if let Some(connection) = self.connect(self.controller).await {
            self.connection = connection;
        }
        &mut self.connection
    }

    /// Waits for each broker to list `count` of the topics, so that the next call sees a change
    /// whichever it asks. The change is made, so a broker that is down or slow is no error.
    pub(super) async fn until_brokers_list(&self, names: &[&str], count: usize) {
        let waits = self.brokers.keys().map(|broker| async move {
            let Some(mut connection) = self.connect(*broker).await else { return };
            while listed_by(&mut connection, Some(names)).await.is_ok_and(|all| all.len() != count)
            {
                sleep(PAUSE).await;
            }
        });
        timeout(self.cluster().read_timeout, join_all(waits)).await.ok();
    }
}

fn metadata_request(names: Option<&[&str]>) -> MetadataRequest {
    let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
    MetadataRequest::default()
        .with_topics(names.map(|names| names.iter().map(topic).collect()))
        .with_allow_auto_topic_creation(false)
}

async fn listed_by(connection: &mut Connection, names: Option<&[&str]>) -> Outcome<Vec<Listed>> {
    let mut all = Vec::new();
    for mut topic in connection.ask(&metadata_request(names)).await?.topics {
        if topic.error_code != ResponseError::UnknownTopicOrPartition.code() {
            let name = topic.name.unwrap_or_default().to_string();
            AdminError::check("look up", &name, topic.error_code, None)?;
            topic.partitions.sort_by_key(|partition| partition.partition_index);
            all.push(Listed { name, is_internal: topic.is_internal, partitions: topic.partitions });
        }
    }
    all.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(all)
}
