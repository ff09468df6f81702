//! A real broker, and a stock client's view of it.

use std::time::Duration;

use rdkafka::{
    ClientConfig, Message as _, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication},
    consumer::{BaseConsumer, Consumer},
    error::KafkaError,
    message::Headers,
    producer::{BaseProducer, BaseRecord, Producer},
};

use super::{Flavor, Server, wait_until};

pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Broker(pub Server);

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub partition: i32,
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, String)>,
}

impl Message {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0 == name).map(|header| header.1.as_str())
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(self.value.as_deref().expect("a value")).expect("JSON")
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

impl Broker {
    /// Each option is a `key=value` of the broker's.
    pub fn start(options: &[&str]) -> Self {
        Self(Server::start(Flavor::Kafka, options))
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.0.port())
    }

    /// `rest` is the path and the parameters.
    pub fn uri(&self, rest: &str) -> String {
        format!("kafka://{}/{rest}", self.address())
    }

    pub fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.address());
        config
    }

    pub fn create_topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let admin: AdminClient<_> = self.client_config().create().unwrap();
        let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        topic.config = settings.to_vec();
        let options = AdminOptions::new().operation_timeout(Some(PATIENCE));
        block_on(admin.create_topics([&topic], &options)).unwrap().remove(0).unwrap();
        wait_until("the topic is there", || self.partitions(name) == partitions);
    }

    pub fn grow_topic(&self, name: &str, partitions: i32) {
        let admin: AdminClient<_> = self.client_config().create().unwrap();
        let (new, options) = (NewPartitions::new(name, partitions as usize), AdminOptions::new());
        block_on(admin.create_partitions([&new], &options)).unwrap().remove(0).unwrap();
        wait_until("the partitions are there", || self.partitions(name) == partitions);
    }

    /// 0 if there is no such topic.
    pub fn partitions(&self, topic: &str) -> i32 {
        let consumer: BaseConsumer = self.client_config().create().unwrap();
        let metadata = consumer.fetch_metadata(Some(topic), PATIENCE).unwrap();
        metadata.topics()[0].partitions().len() as i32
    }

    /// Each message is a partition and a value. They have no key.
    pub fn produce<'a>(
        &self,
        topic: &str,
        messages: impl IntoIterator<Item = (i32, Option<&'a [u8]>)>,
    ) {
        let mut config = self.client_config();
        let producer: BaseProducer = config.set("enable.idempotence", "true").create().unwrap();
        for (partition, payload) in messages {
            let record = BaseRecord::<[u8], [u8]>::to(topic).partition(partition);
            producer.send(BaseRecord { payload, ..record }).map_err(|failed| failed.0).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// Like [`Self::messages`], once no transaction is open. A commit's markers reach the
    /// partitions only after it has returned.
    pub fn settled_messages(&self, topic: &str) -> Vec<Message> {
        let [committed, all] = ["read_committed", "read_uncommitted"].map(|level| {
            self.client_config().set("isolation.level", level).create::<BaseConsumer>().unwrap()
        });
        for partition in 0..self.partitions(topic) {
            let end = |of: &BaseConsumer| of.fetch_watermarks(topic, partition, PATIENCE).ok();
            let is_settled = || end(&all).is_some_and(|all| end(&committed) == Some(all));
            wait_until("no transaction is open", is_settled);
        }
        self.messages(topic)
    }

    /// All that a `read_committed` consumer sees now, by partition and offset.
    pub fn messages(&self, topic: &str) -> Vec<Message> {
        let mut config = self.client_config();
        config.set("group.id", "tests").set("enable.auto.commit", "false");
        config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10");
        let consumer: BaseConsumer = config.create().unwrap();
        let mut open = Vec::from_iter(0..self.partitions(topic));
        let mut assignment = TopicPartitionList::new();
        for partition in &open {
            assignment.add_partition_offset(topic, *partition, Offset::Beginning).unwrap();
        }
        consumer.assign(&assignment).unwrap();
        let mut messages = Vec::new();
        while !open.is_empty() {
            match consumer.poll(PATIENCE).expect("a message, or a partition's end") {
                Err(KafkaError::PartitionEOF(ended)) => open.retain(|other| *other != ended),
                Err(error) => eprintln!("reading {topic}: {error}"),
                Ok(message) => messages.push(Message {
                    partition: message.partition(),
                    offset: message.offset(),
                    key: message.key().map(Vec::from),
                    value: message.payload().map(Vec::from),
                    headers: Vec::from_iter(
                        message.headers().iter().flat_map(|all| all.iter()).map(|header| {
                            let value = String::from_utf8_lossy(header.value.unwrap_or_default());
                            (header.key.to_owned(), value.into_owned())
                        }),
                    ),
                }),
            }
        }
        messages.sort_by_key(|message| (message.partition, message.offset));
        messages
    }
}
