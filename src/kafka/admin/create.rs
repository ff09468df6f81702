//! Creates topics, once both we and the cluster have found nothing wrong with any of them.

use std::{collections::HashMap, time::Instant};

use fastrand::Rng;
use kafka_protocol::messages::{
    CreateTopicsRequest,
    create_topics_request::{CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig},
};
use tokio::time::sleep;

use super::{
    AdminError, Outcome,
    describe::{self, Detail},
    placement,
    session::{Listed, PAUSE, Session, topic_name},
    topic::{
        MAX_CONFIG_BYTES, MAX_CONFIGS, MAX_PARTITIONS, MAX_TOPICS, NewTopic, Topic, TopicPartition,
    },
};
use crate::{config::is_topic_name, model::Error};

/// Kafka makes each when it is first needed, but lets anyone make it sooner, with any settings.
const INTERNAL_TOPICS: [&str; 3] =
    ["__consumer_offsets", "__transaction_state", "__share_group_state"];

pub(super) fn kafkas_own(name: &str) -> AdminError {
    AdminError::invalid(format!("the topic {name} is Kafka's own"), "leave it to the brokers")
}

/// All that needs no cluster.
pub(super) fn validate(topics: &[NewTopic]) -> Outcome<()> {
    if !(1..=MAX_TOPICS).contains(&topics.len()) {
        let cause = format!("`topics` has {} entries", topics.len());
        return Err(AdminError::invalid(cause, format!("give from 1 to {MAX_TOPICS}")));
    }
    let mut names = HashMap::new();
    for topic in topics {
        validate_one(topic)?;
        // Kafka's metrics do not tell the two apart, so it refuses such pairs.
        if let Some(earlier) = names.insert(topic.name.replace('.', "_"), &topic.name) {
            return Err(AdminError::invalid(
                format!("the topics {earlier} and {} have one name", topic.name),
                "give each topic once; . and _ count as the same",
            ));
        }
    }
    let partitions: u64 = topics.iter().map(|topic| u64::from(topic.partitions)).sum();
    if partitions > MAX_PARTITIONS.into() {
        let cause = format!("the request has {partitions} partitions");
        return Err(AdminError::invalid(
            cause,
            format!("ask for at most {MAX_PARTITIONS} at once"),
        ));
    }
    Ok(())
}

fn validate_one(topic: &NewTopic) -> Outcome<()> {
    let NewTopic { name, partitions, replicas, probability, configs } = topic;
    if INTERNAL_TOPICS.contains(&name.as_str()) {
        return Err(kafkas_own(name));
    }
    let bytes: usize = configs.iter().map(|(key, value)| key.len() + value.to_string().len()).sum();
    let (field, allowed) = if !is_topic_name(name) {
        ("name", "up to 249 of A-Z a-z 0-9 . _ -, other than . and ..".to_owned())
    } else if *partitions == 0 {
        ("partitions", "1 or more".to_owned())
    } else if !(1..=i16::MAX as u32).contains(replicas) {
        ("replicas", "from 1 to the number of brokers".to_owned())
    } else if probability.is_some_and(|probability| !(0.0..=1.0).contains(&probability)) {
        ("probability", "a number from 0 to 1".to_owned())
    } else if configs.len() > MAX_CONFIGS || bytes > MAX_CONFIG_BYTES {
        ("configs", format!("at most {MAX_CONFIGS}, of {MAX_CONFIG_BYTES} bytes in all"))
    } else {
        return Ok(());
    };
    let cause = format!("the topic {name:.249}: `{field}` has a value that it cannot take");
    Err(AdminError::invalid(cause, format!("give {allowed}")))
}

pub(super) async fn create(session: &mut Session, wanted: &[NewTopic]) -> Outcome<Vec<Topic>> {
    let names = Vec::from_iter(wanted.iter().map(|topic| topic.name.as_str()));
    let existing = session.topics(Some(&names)).await?;
    require_as_wanted(session, &existing, wanted).await?;
    let brokers = Vec::from_iter(session.brokers.keys().copied());
    let missing = wanted.iter().filter(|topic| existing.iter().all(|old| old.name != topic.name));
    let missing = missing.map(|topic| creatable(topic, &brokers)).collect::<Outcome<Vec<_>>>()?;
    if !missing.is_empty() {
        let request = CreateTopicsRequest::default().with_timeout_ms(session.broker_timeout_ms());
        let (mut request, controller) = (request.with_topics(missing), session.controller().await);
        for validate_only in [true, false] {
            request.validate_only = validate_only;
            for result in controller.ask(&request).await?.topics {
                let reason = result.error_message.as_deref();
                AdminError::check("create", &result.name, result.error_code, reason)?;
            }
        }
    }
    let is_old = |topic: &Topic| existing.iter().any(|old| old.name == topic.name);
    let mut topics = once_ready(session, &names, is_old).await?;
    topics.sort_by_key(|topic| names.iter().position(|name| *name == topic.name));
    Ok(topics)
}

fn creatable(topic: &NewTopic, brokers: &[i32]) -> Outcome<CreatableTopic> {
    let NewTopic { name, partitions, replicas, probability, configs } = topic;
    if *replicas as usize > brokers.len() {
        return Err(AdminError::invalid(
            format!("the topic {name} is to have more replicas than there are brokers up"),
            format!("set `replicas` to {} at most", brokers.len()),
        ));
    }
    let configs = configs.iter().map(|(key, value)| {
        let config = CreatableTopicConfig::default().with_name(key.clone().into());
        config.with_value(Some(value.to_string().into()))
    });
    let new = CreatableTopic::default().with_name(topic_name(name)).with_configs(configs.collect());
    let Some(probability) = *probability else {
        return Ok(new
            .with_num_partitions(*partitions as i32)
            .with_replication_factor(*replicas as i16));
    };
    let mut rng = Rng::new();
    let assignments = (0..*partitions as i32).map(|id| {
        let drawn = placement::draw(brokers, *replicas as usize, probability, &mut rng);
        let assignment = CreatableReplicaAssignment::default().with_partition_index(id);
        assignment.with_broker_ids(drawn.into_iter().map(Into::into).collect())
    });
    // The assignments say both.
    let new = new.with_num_partitions(-1).with_replication_factor(-1);
    Ok(new.with_assignments(assignments.collect()))
}

/// A topic that is as asked is no conflict, so that a request can be repeated.
async fn require_as_wanted(
    session: &mut Session,
    existing: &[Listed],
    wanted: &[NewTopic],
) -> Outcome<()> {
    let configs = describe::configs_of(session, existing).await;
    for new in wanted {
        let Some(old) = existing.iter().find(|old| old.name == new.name) else { continue };
        let has = |key: &str, value: String| {
            let current = configs.get(&old.name).and_then(|configs| configs.get(key));
            current.is_some_and(|current| is_same_setting(current, &value))
        };
        let mut replicas = old.partitions.iter().map(|partition| partition.replica_nodes.len());
        let difference = if old.partitions.len() != new.partitions as usize {
            format!("`partitions` is {}", old.partitions.len())
        } else if let Some(other) = replicas.find(|count| *count != new.replicas as usize) {
            format!("`replicas` is {other}")
        } else if let Some((key, _)) = new.configs.iter().find(|(k, v)| !has(k, v.to_string())) {
            format!("`{key}` is not as asked")
        } else {
            continue;
        };
        return Err(AdminError::Exists(Error::usage(
            format!("the topic {} exists, and its {difference}", old.name),
            "ask for it as it is, choose another name, or delete it first",
        )));
    }
    Ok(())
}

/// A broker gives back a value in its own spelling: `1.0` for `1`, and lists without spaces.
fn is_same_setting(current: &str, wanted: &str) -> bool {
    let plain = |text: &str| text.replace(' ', "").to_ascii_lowercase();
    let fraction = current.parse::<f64>().ok().filter(|_| current.contains('.'));
    plain(current) == plain(wanted) || fraction.is_some() && fraction == wanted.trim().parse().ok()
}

/// Brokers learn of a topic first, and then make its logs. Those that are not ready in time are
/// described as they are, and so are those that `is_old`.
async fn once_ready(
    session: &mut Session,
    names: &[&str],
    is_old: impl Fn(&Topic) -> bool,
) -> Outcome<Vec<Topic>> {
    let deadline = Instant::now() + session.cluster().read_timeout;
    session.until_brokers_list(names, names.len()).await;
    loop {
        let listed = session.topics(Some(names)).await?;
        if listed.len() < names.len() {
            let cause = "the cluster has accepted the topics, but does not list them all";
            return Err(Error::transient(cause, "send the request again").into());
        }
        let topics = describe::describe(session, listed, Detail::default()).await?;
        let is_ready = |topic: &Topic| is_old(topic) || topic.partitions.iter().all(has_its_logs);
        if topics.iter().all(is_ready) || Instant::now() >= deadline {
            return Ok(topics);
        }
        sleep(PAUSE).await;
    }
}

/// An account that may not see log directories learns of no replica's.
fn has_its_logs(partition: &TopicPartition) -> bool {
    let in_sync = || partition.replicas.iter().filter(|replica| replica.in_sync);
    let with_log = in_sync().filter(|replica| replica.path.is_some()).count();
    partition.earliest.and(partition.latest).is_some() && [0, in_sync().count()].contains(&with_log)
}
