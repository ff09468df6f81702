//! Puts together what all brokers say of some topics.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use futures::future::join_all;
use kafka_protocol::messages::{
    DescribeConfigsRequest, describe_configs_request::DescribeConfigsResource,
    describe_configs_response::DescribeConfigsResourceResult,
    metadata_response::MetadataResponsePartition,
};

use super::{
    latest,
    session::{Listed, Session},
    survey::{ByPartition, Log, Survey},
    topic::{Topic, TopicPartition, TopicReplica},
    wire::Connection,
};
use crate::model::Result;

#[derive(Clone, Copy, Default)]
pub(crate) struct Detail {
    /// Leaves out all others.
    pub(crate) partition: Option<u32>,
    /// How long to read the last records for. Without it, none is read.
    pub(crate) poll_timeout: Option<Duration>,
}

/// Each setting's value, by topic.
type Configs = HashMap<String, BTreeMap<String, String>>;
/// By broker.
type Surveys = HashMap<i32, Survey>;

pub(super) async fn describe(
    session: &mut Session,
    mut listed: Vec<Listed>,
    detail: Detail,
) -> Result<Vec<Topic>> {
    if listed.is_empty() {
        return Ok(Vec::new());
    }
    if let Some(only) = detail.partition {
        for topic in &mut listed {
            topic.partitions.retain(|partition| partition.partition_index as u32 == only);
        }
    }
    let mut configs = configs_of(session, &listed).await;
    let brokers = Vec::from_iter(session.brokers.keys().copied());
    let surveys = join_all(brokers.iter().map(|id| Survey::of(session, *id, &listed))).await;
    let surveys = Surveys::from_iter(brokers.into_iter().zip(surveys));
    let mut topics =
        Vec::from_iter(listed.into_iter().map(|Listed { name, partitions, .. }| Topic {
            active_group_ids: groups_of(&name, &surveys),
            partitions: partitions.iter().map(|each| partition(&name, each, &surveys)).collect(),
            configs: configs.remove(&name),
            name,
        }));
    if let Some(patience) = detail.poll_timeout {
        latest::add_timestamps(session.cluster(), &mut topics, patience).await?;
    }
    Ok(topics)
}

/// Leaves out those that cannot be learnt.
pub(super) async fn configs_of(session: &mut Session, topics: &[Listed]) -> Configs {
    let names = Vec::from_iter(topics.iter().map(|topic| topic.name.as_str()));
    let configs = configs(&mut session.connection, &names).await;
    configs.inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default()
}

pub(super) async fn configs(connection: &mut Connection, topics: &[&str]) -> Result<Configs> {
    const TOPIC: i8 = 2;
    let resources = topics.iter().map(|&topic| {
        DescribeConfigsResource::default()
            .with_resource_type(TOPIC)
            .with_resource_name(topic.to_owned().into())
            .with_configuration_keys(None)
    });
    let request = DescribeConfigsRequest::default().with_resources(resources.collect());
    let results = connection.ask(&request).await?.results;
    let told = results.into_iter().filter(|result| result.error_code == 0);
    Ok(told.map(|result| (result.resource_name.to_string(), showable(&result.configs))).collect())
}

fn showable(settings: &[DescribeConfigsResourceResult]) -> BTreeMap<String, String> {
    let open = settings.iter().filter(|setting| !setting.is_sensitive);
    open.filter_map(|open| Some((open.name.to_string(), open.value.as_ref()?.to_string())))
        .collect()
}

/// Nothing if a broker is silent, since a part of the groups would pass for all.
fn groups_of(topic: &str, surveys: &Surveys) -> Option<BTreeSet<String>> {
    let mut groups = BTreeSet::new();
    for survey in surveys.values() {
        groups.extend(survey.readers.as_ref()?.get(topic).into_iter().flatten().cloned());
    }
    Some(groups)
}

fn partition(topic: &str, listed: &MetadataResponsePartition, surveys: &Surveys) -> TopicPartition {
    let key = (topic.to_owned(), listed.partition_index);
    let from_leader = |numbers: fn(&Survey) -> &ByPartition<i64>| {
        numbers(surveys.get(&listed.leader_id.0)?).get(&key).copied()
    };
    let mut replicas = Vec::new();
    for broker in &listed.replica_nodes {
        let replica = |log: Option<&Log>| {
            let is_current = log.is_none_or(|log| !log.is_future);
            TopicReplica {
                broker: broker.0,
                lag: log.and_then(|log| log.lag),
                size: log.map(|log| log.size),
                leader: is_current && listed.leader_id == *broker,
                in_sync: is_current && listed.isr_nodes.contains(broker),
                is_future: log.map(|log| log.is_future),
                path: log.map(|log| log.path.clone()),
            }
        };
        match surveys.get(&broker.0).and_then(|survey| survey.logs.get(&key)) {
            Some(logs) => replicas.extend(logs.iter().map(Some).map(replica)),
            None => replicas.push(replica(None)),
        }
    }
    TopicPartition {
        id: listed.partition_index,
        earliest: from_leader(|survey| &survey.earliest),
        latest: from_leader(|survey| &survey.latest),
        max_timestamp: from_leader(|survey| &survey.max_timestamps),
        timestamp_of_latest_record: None,
        replicas,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sensitive_setting_is_left_out_even_if_a_broker_tells_its_value() {
        let setting = |name: &'static str, is_sensitive| {
            DescribeConfigsResourceResult::default()
                .with_name(name.into())
                .with_value(Some("value".into()))
                .with_is_sensitive(is_sensitive)
        };
        let shown = showable(&[setting("secret", true), setting("open", false)]);
        assert_eq!(Vec::from_iter(shown.keys()), ["open"]);
    }
}
