//! What one broker says of its partitions, in as many requests for a thousand as for one.

use std::collections::HashMap;

use kafka_protocol::messages::{
    DescribeLogDirsRequest, ListOffsetsRequest, TopicName,
    describe_log_dirs_request::DescribableLogDirTopic,
    list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
    list_offsets_response::ListOffsetsPartitionResponse,
    metadata_response::MetadataResponsePartition,
};

use super::{
    groups::{self, Readers},
    session::{Listed, Session, topic_name},
    wire::Connection,
};

/// What ListOffsets takes in place of a time.
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
/// An older broker would take [`MAX_TIMESTAMP`] for a time, and answer with its first record.
const KNOWS_MAX_TIMESTAMP: i16 = 7;
/// The replica id of a client that is no broker.
const CONSUMER: i32 = -1;

/// By topic and partition.
pub(super) type ByPartition<T> = HashMap<(String, i32), T>;

/// What the broker does not tell is absent.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) earliest: ByPartition<i64>,
    pub(super) latest: ByPartition<i64>,
    pub(super) max_timestamps: ByPartition<i64>,
    /// The current one is first.
    pub(super) logs: ByPartition<Vec<Log>>,
    pub(super) readers: Option<Readers>,
}

pub(super) struct Log {
    pub(super) path: String,
    pub(super) size: i64,
    pub(super) lag: Option<i64>,
    pub(super) is_future: bool,
}

type Choice = Vec<(TopicName, Vec<i32>)>;

impl Survey {
    pub(super) async fn of(session: &Session, broker: i32, topics: &[Listed]) -> Self {
        let Some(mut connection) = session.connect(broker).await else { return Self::default() };
        let connection = &mut connection;
        let led = choose(topics, |partition| partition.leader_id == broker);
        let held = choose(topics, |partition| partition.replica_nodes.contains(&broker.into()));
        let version = connection.version::<ListOffsetsRequest>();
        let timed = if version.is_ok_and(|at| at >= KNOWS_MAX_TIMESTAMP) { &led[..] } else { &[] };
        Self {
            earliest: offsets(connection, &led, EARLIEST, |found| found.offset).await,
            latest: offsets(connection, &led, LATEST, |found| found.offset).await,
            logs: logs(connection, held).await,
            readers: groups::readers(connection).await,
            // Last, as it alone reads the disk, and a timeout ends the connection.
            max_timestamps: offsets(connection, timed, MAX_TIMESTAMP, |at| at.timestamp).await,
        }
    }
}

fn choose(topics: &[Listed], is_wanted: impl Fn(&MetadataResponsePartition) -> bool) -> Choice {
    let chosen = topics.iter().map(|topic| {
        let wanted = topic.partitions.iter().filter(|partition| is_wanted(partition));
        (topic_name(&topic.name), Vec::from_iter(wanted.map(|wanted| wanted.partition_index)))
    });
    chosen.filter(|(_, ids)| !ids.is_empty()).collect()
}

async fn offsets(
    connection: &mut Connection,
    partitions: &[(TopicName, Vec<i32>)],
    time: i64,
    field: fn(&ListOffsetsPartitionResponse) -> i64,
) -> ByPartition<i64> {
    let mut all = ByPartition::new();
    if partitions.is_empty() {
        return all;
    }
    let partition =
        |id: &i32| ListOffsetsPartition::default().with_partition_index(*id).with_timestamp(time);
    let topics = partitions.iter().map(|(name, ids)| {
        let topic = ListOffsetsTopic::default().with_name(name.clone());
        topic.with_partitions(ids.iter().map(partition).collect())
    });
    let request = ListOffsetsRequest::default()
        .with_replica_id(CONSUMER.into())
        .with_topics(topics.collect());
    for topic in connection.inquire(&request).await.unwrap_or_default().topics {
        let told = topic.partitions.iter().filter(|at| at.error_code == 0 && field(at) >= 0);
        all.extend(told.map(|at| ((topic.name.to_string(), at.partition_index), field(at))));
    }
    all
}

async fn logs(connection: &mut Connection, partitions: Choice) -> ByPartition<Vec<Log>> {
    let topics = partitions
        .into_iter()
        .map(|(name, ids)| DescribableLogDirTopic::default().with_topic(name).with_partitions(ids));
    let request = DescribeLogDirsRequest::default().with_topics(Some(topics.collect()));
    let directories = connection.inquire(&request).await.unwrap_or_default().results;
    let mut all = ByPartition::<Vec<Log>>::new();
    for directory in directories.iter().filter(|directory| directory.error_code == 0) {
        for topic in &directory.topics {
            for log in &topic.partitions {
                let logs = all.entry((topic.name.to_string(), log.partition_index)).or_default();
                logs.push(Log {
                    path: directory.log_dir.to_string(),
                    size: log.partition_size,
                    lag: Some(log.offset_lag).filter(|lag| *lag >= 0),
                    is_future: log.is_future_key,
                });
                logs.sort_by_key(|log| log.is_future);
            }
        }
    }
    all
}
