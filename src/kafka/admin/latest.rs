//! Reads the timestamp of each partition's last record.
//!
//! A partition's last offsets may be transactions' markers, which are no records. So all partitions
//! are read from just before their ends, and those that gave nothing again from further back.

use std::{
    collections::HashSet,
    ops::Range,
    time::{Duration, Instant},
};

use rdkafka::{
    Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
};
use tokio::task::spawn_blocking;

use super::{survey::ByPartition, topic::Topic};
use crate::{
    config::KafkaCluster,
    kafka::{Context, client_config, create},
    model::{Error, Result},
};

/// A record and its transaction's marker.
const FIRST_REACH: i64 = 2;
const GROWTH: i64 = 32;
const POLL: Duration = Duration::from_millis(20);

pub(super) async fn add_timestamps(
    cluster: &KafkaCluster,
    topics: &mut [Topic],
    patience: Duration,
) -> Result<()> {
    let mut bounds = ByPartition::new();
    for topic in topics.iter() {
        bounds.extend(topic.partitions.iter().filter_map(|partition| {
            Some(((topic.name.clone(), partition.id), partition.earliest?..partition.latest?))
        }));
    }
    let (cluster, deadline) = (cluster.clone(), Instant::now() + patience);
    let found = spawn_blocking(move || search(&cluster, bounds, deadline));
    let found = found.await.map_err(Error::internal)??;
    for topic in topics {
        for partition in &mut topic.partitions {
            let timestamp = found.get(&(topic.name.clone(), partition.id));
            partition.timestamp_of_latest_record = Some(timestamp.copied().flatten());
        }
    }
    Ok(())
}

/// A record may lack a timestamp.
type Timestamps = ByPartition<Option<i64>>;

fn search(
    cluster: &KafkaCluster,
    mut unread: ByPartition<Range<i64>>,
    deadline: Instant,
) -> Result<Timestamps> {
    let (mut found, mut reach) = (Timestamps::new(), FIRST_REACH);
    loop {
        unread.retain(|key, offsets| !offsets.is_empty() && !found.contains_key(key));
        if unread.is_empty() || Instant::now() >= deadline {
            return Ok(found);
        }
        let tails = unread.iter_mut().map(|(key, offsets)| {
            let tail = offsets.start.max(offsets.end.saturating_sub(reach))..offsets.end;
            offsets.end = tail.start;
            (key.clone(), tail)
        });
        found.extend(last_within(cluster, &tails.collect(), deadline)?);
        reach = reach.saturating_mul(GROWTH);
    }
}

/// Only of the ranges that were read to their ends in time.
fn last_within(
    cluster: &KafkaCluster,
    ranges: &ByPartition<Range<i64>>,
    deadline: Instant,
) -> Result<Timestamps> {
    let consumer = consumer(cluster)?;
    let mut assignment = TopicPartitionList::new();
    for ((topic, partition), range) in ranges {
        let added = assignment.add_partition_offset(topic, *partition, Offset::Offset(range.start));
        added.map_err(Error::internal)?;
    }
    consumer.assign(&assignment).map_err(Error::internal)?;
    let (mut last, mut ended) = (Timestamps::new(), HashSet::new());
    while ended.len() < ranges.len() && Instant::now() < deadline {
        let until = deadline.min(Instant::now() + POLL);
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            let Some(Ok(record)) = consumer.poll(left) else { continue };
            let key = (record.topic().to_owned(), record.partition());
            if ranges.get(&key).is_some_and(|range| range.contains(&record.offset())) {
                last.insert(key, record.timestamp().to_millis());
            }
        }
        // A position also moves past markers. The event at a partition's end names no topic.
        for position in consumer.position().map_err(Error::internal)?.elements() {
            let key = (position.topic().to_owned(), position.partition());
            if let (Offset::Offset(next), Some(range)) = (position.offset(), ranges.get(&key))
                && next >= range.end
            {
                ended.insert(key);
            }
        }
    }
    last.retain(|key, _| ended.contains(key));
    Ok(last)
}

/// librdkafka wants a group's name, but nothing is joined or committed.
fn consumer(cluster: &KafkaCluster) -> Result<BaseConsumer<Context>> {
    let mut config = client_config(cluster);
    config
        .set("group.id", "_lakefeed.topics")
        .set("enable.auto.commit", "false")
        .set("isolation.level", "read_uncommitted")
        .set("auto.offset.reset", "earliest")
        .set("queued.max.messages.kbytes", "4096")
        .set("fetch.queue.backoff.ms", "10")
        .set("fetch.wait.max.ms", "20");
    create(&config, Context::new(cluster))
}
