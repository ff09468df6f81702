//! All that the sink asks of a cluster other than to take messages. Every method blocks.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use rdkafka::{
    Message, Offset, TopicPartitionList,
    admin::{
        AdminClient, AdminOptions, ConfigResource, NewTopic, ResourceSpecifier, TopicReplication,
    },
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, RDKafkaErrorCode as Code},
};
use tokio::{runtime::Handle, task::block_in_place};

use crate::{
    config::{KafkaSink, Sasl},
    kafka::{Context, admin::OauthAdmin, client_config, create, reach},
    model::{Error, Result, lock},
};

const POLL: Duration = Duration::from_millis(20);

pub(super) struct Link {
    pub(super) config: KafkaSink,
    /// The checkpoint topic's name, which is also the transactional id and the reader's group.
    pub(super) identity: String,
    reader: Mutex<BaseConsumer<Context>>,
    admin: Admin,
    runtime: Handle,
}

enum Admin {
    /// It takes the same certificates as the producer.
    Native(AdminClient<Context>),
    /// `rdkafka` has no way to hand its admin client a token.
    Oauth(Box<OauthAdmin>),
}

/// What to make of a topic that is missing.
pub(super) struct Blueprint<'a> {
    pub(super) name: &'a str,
    pub(super) partitions: u32,
    pub(super) settings: &'a [(&'a str, &'a str)],
}

/// Where a reading of a partition ends.
pub(super) enum Until<'a> {
    End,
    /// After a message with this value, which is known to be committed.
    Value(&'a [u8]),
}

impl Link {
    /// It does not connect yet.
    pub(super) fn new(config: &KafkaSink, identity: String, runtime: &Handle) -> Result<Self> {
        let cluster = &config.cluster;
        let mut settings = client_config(cluster);
        let admin = match cluster.sasl {
            Some(Sasl::Oauth(_)) => Admin::Oauth(OauthAdmin::new(cluster.clone()).into()),
            _ => Admin::Native(create(&settings, Context::new(cluster))?),
        };
        settings
            .set("group.id", &identity)
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("isolation.level", "read_committed")
            .set("auto.offset.reset", "earliest")
            .set("queued.max.messages.kbytes", "4096")
            .set("fetch.queue.backoff.ms", "10")
            .set("fetch.error.backoff.ms", "50")
            .set("fetch.wait.max.ms", "20");
        let reader = Mutex::new(create(&settings, Context::new(cluster))?);
        Ok(Self { config: config.clone(), identity, reader, admin, runtime: runtime.clone() })
    }

    /// Also within the runtime.
    pub(super) fn wait_for<T>(&self, future: impl Future<Output = T>) -> T {
        block_in_place(|| self.runtime.block_on(future))
    }

    /// Nothing if there is no such topic.
    pub(super) fn partitions(&self, topic: &str) -> Result<Option<u32>> {
        let (reader, began) = (lock(&self.reader), Instant::now());
        loop {
            let poll = || drop(reader.poll(Duration::ZERO));
            let metadata = reach(reader.client(), reader.context(), Some(topic), poll)?;
            let found = metadata.topics().iter().find(|found| found.name() == topic);
            let code = match found.map(|found| (found.error().map(Code::from), found.partitions()))
            {
                Some((None, partitions @ [_, ..])) => return Ok(Some(partitions.len() as u32)),
                Some((Some(Code::UnknownTopicOrPartition), _)) => return Ok(None),
                Some((Some(code), _)) => code,
                _ => Code::LeaderNotAvailable,
            };
            let doing = format!("look up the topic {topic}");
            self.pause(began, reader.context().failure(&doing, &KafkaError::MetadataFetch(code)))?;
        }
    }

    /// Before another try, unless the error will last or has lasted.
    fn pause(&self, began: Instant, error: Error) -> Result<()> {
        if !error.is_transient() || began.elapsed() > self.config.cluster.read_timeout {
            return Err(error);
        }
        std::thread::sleep(POLL);
        Ok(())
    }

    /// The topic's partitions, once it is there.
    pub(super) fn find_or_create(&self, topic: &Blueprint<'_>) -> Result<u32> {
        if let Some(partitions) = self.partitions(topic.name)? {
            return Ok(partitions);
        }
        self.create_topic(topic, false)?;
        let began = Instant::now();
        loop {
            if let Some(partitions) = self.partitions(topic.name)? {
                return Ok(partitions);
            }
            let cause = format!("the new topic {} has not appeared", topic.name);
            self.pause(began, Error::transient(cause, "check the cluster's controllers"))?;
        }
    }

    /// A rehearsal only asks whether the cluster would.
    pub(super) fn create_topic(&self, topic: &Blueprint<'_>, is_rehearsal: bool) -> Result<()> {
        let Blueprint { name, partitions, settings } = *topic;
        if !self.config.creates_topics {
            let settings = settings.iter().map(|(key, value)| format!(" --config {key}={value}"));
            return Err(Error::needs_person(
                format!("there is no topic {name}, and `auto-create-topic` is off"),
                format!(
                    "run kafka-topics.sh --create --topic {name} --partitions {partitions}{}",
                    String::from_iter(settings)
                ),
            ));
        }
        let doing = format!("create the topic {name}");
        let (partitions, replicas) =
            (partitions as i32, self.config.replicas.map_or(-1, |n| n as i16));
        let refusal = match &self.admin {
            Admin::Native(admin) => {
                let mut new =
                    NewTopic::new(name, partitions, TopicReplication::Fixed(replicas.into()));
                new.config = settings.to_vec();
                let options = self.options().validate_only(is_rehearsal);
                let results = self.wait_for(admin.create_topics([&new], &options));
                let results =
                    results.map_err(|error| admin.inner().context().failure(&doing, &error))?;
                results.into_iter().find_map(Result::err).map(|(_, code)| code)
            }
            Admin::Oauth(admin) => self
                .wait_for(admin.create(name, (partitions, replicas), settings, is_rehearsal))
                .map_err(|error| error.at(format_args!("cannot {doing}")))?,
        };
        match refusal {
            None | Some(Code::TopicAlreadyExists) => Ok(()),
            Some(code) => {
                Err(lock(&self.reader).context().failure(&doing, &KafkaError::AdminOp(code)))
            }
        }
    }

    /// Nothing if the account may not see it.
    pub(super) fn setting(&self, topic: &str, name: &str) -> Result<Option<String>> {
        let admin = match &self.admin {
            Admin::Native(admin) => admin,
            Admin::Oauth(admin) => return self.wait_for(admin.setting(topic, name)),
        };
        let (resource, options) = (ResourceSpecifier::Topic(topic), self.options());
        let described = self.wait_for(admin.describe_configs([&resource], &options));
        let described = described.map_err(|error| {
            admin.inner().context().failure(&format!("read the settings of {topic}"), &error)
        })?;
        let value = |found: ConfigResource| found.get(name)?.value.clone();
        Ok(described.into_iter().flatten().find_map(value))
    }

    fn options(&self) -> AdminOptions {
        let timeout = Some(self.config.cluster.read_timeout);
        AdminOptions::new().request_timeout(timeout).operation_timeout(timeout)
    }

    /// Gives `take` the key and the value of each committed message in a partition of the
    /// checkpoint topic.
    pub(super) fn read(
        &self,
        partition: i32,
        until: &Until<'_>,
        mut take: impl FnMut(&[u8], Option<&[u8]>),
    ) -> Result<()> {
        let reader = lock(&self.reader);
        let failed = |error: KafkaError| {
            reader.context().failure(&format!("read the topic {}", self.identity), &error)
        };
        let mut assignment = TopicPartitionList::new();
        let added = assignment.add_partition_offset(&self.identity, partition, Offset::Beginning);
        added.and_then(|()| reader.assign(&assignment)).map_err(failed)?;
        let mut last_news = Instant::now();
        let mut read = || loop {
            let error = match (reader.poll(POLL), until) {
                (Some(Ok(message)), _) => {
                    last_news = Instant::now();
                    take(message.key().unwrap_or_default(), message.payload());
                    match until {
                        Until::Value(last) if message.payload() == Some(last) => return Ok(()),
                        _ => continue,
                    }
                }
                (Some(Err(KafkaError::PartitionEOF(_))), Until::End) => return Ok(()),
                (Some(Err(error)), _) => error,
                (None, _) => KafkaError::NoMessageReceived,
            };
            let error = failed(error);
            if !error.is_transient() || last_news.elapsed() > self.config.cluster.read_timeout {
                return Err(error);
            }
        };
        let outcome = read();
        outcome.and(reader.unassign().map_err(failed))
    }
}
