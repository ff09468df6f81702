//! Kafka as a source, and workers that write one lake together.

mod debezium;
mod mariadb;
mod others;
mod own;
mod plain;

use std::{fs, thread, time::Duration};

use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    message::{Header, OwnedHeaders},
    producer::{BaseProducer, BaseRecord, Producer},
};

use crate::support::{
    Feed, Flavor, Lake, Outcome, Running, Server,
    kafka::{Broker, Message},
    lakefeed, on_servers, wait_until,
};

const TIMEOUT: Duration = Duration::from_secs(120);

/// They share the servers, and each has its own topics and databases.
fn topics_of_every_kind_reach_any_sink(flavor: Flavor) {
    let (broker, target) =
        (Broker(Server::start(flavor, &[])), Server::start(Flavor::Mysql84, &[]));
    thread::scope(|scope| {
        for part in [others::check, plain::check, mariadb::check] {
            let (broker, target) = (&broker, &target);
            scope.spawn(move || part(broker, target));
        }
    });
    #[cfg(feature = "server")]
    a_worker_with_no_lane_tells_of_an_outage_too(&broker);
}
on_servers!(topics_of_every_kind_reach_any_sink: kafka);

#[cfg(feature = "server")]
fn a_worker_with_no_lane_tells_of_an_outage_too(broker: &Broker) {
    let (topic, lake) = (Topic::create(broker, "outage", 1), Lake::local());
    let feed = topic.feed("lake", &lake.uri()).source_parameters("read-timeout=5s");
    let mut workers = [(); 2].map(|()| crate::monitoring::Watched::start(&feed));
    for worker in &mut workers {
        worker.wait_until("it is in the group", |scrape| {
            scrape.find(crate::monitoring::LAG, &[]).is_some()
        });
    }
    broker.0.kill();
    for worker in &mut workers {
        worker.wait_until("it warns", |scrape| {
            scrape.find("lakefeed_feed_state", &[r#"state="warning""#]) == Some(1.0)
        });
    }
}

struct Topic {
    name: String,
    address: String,
    partitions: i32,
    producer: BaseProducer,
}

impl Topic {
    fn create(broker: &Broker, name: &str, partitions: i32) -> Self {
        // Before Kafka 4, a message could have any timestamp.
        broker.create_topic(
            name,
            partitions,
            &[("message.timestamp.after.max.ms", "9000000000000")],
        );
        let (address, mut config) = (broker.address(), broker.client_config());
        let producer = config.set("enable.idempotence", "true").create().unwrap();
        Self { name: name.to_owned(), address, partitions, producer }
    }

    fn send(&self, partition: i32, key: Option<&str>, value: Option<&str>) {
        let record = BaseRecord::<str, str>::to(&self.name).partition(partition);
        self.producer.send(BaseRecord { key, payload: value, ..record }).unwrap();
        self.producer.flush(TIMEOUT).unwrap();
    }

    fn relay(&self, message: &Message) {
        let add = |all: OwnedHeaders, (key, value): &(String, String)| {
            all.insert(Header { key, value: Some(value) })
        };
        let headers = message.headers.iter().fold(OwnedHeaders::new(), add);
        let record =
            BaseRecord::<[u8], [u8]>::to(&self.name).partition(message.partition).headers(headers);
        self.producer.send(BaseRecord { payload: message.value.as_deref(), ..record }).unwrap();
        self.producer.flush(TIMEOUT).unwrap();
    }

    fn put(&self, partition: i32, value: impl ToString) {
        self.send(partition, None, Some(&value.to_string()));
    }

    /// A group is not used twice, so that none waits for the members that a test has killed.
    fn source(&self, group: &str) -> String {
        format!(
            "kafka://{}/{}?group={}-{group}&session-timeout=4s",
            self.address, self.name, self.name
        )
    }

    fn feed(&self, group: &str, sink_uri: &str) -> Feed {
        Feed::between(&self.source(group), sink_uri)
    }

    /// A rebalance can refuse a feed's last commit of offsets, which its next run then makes.
    #[track_caller]
    fn assert_no_lag(&self, group: &str, feed: &Feed) {
        wait_until("the group's offsets are at the end", || {
            let has_lag = self.lag(group) != 0;
            if has_lag {
                feed.catch_up();
            }
            !has_lag
        });
    }

    /// How many offsets the group is behind, as a lag tool sees it.
    fn lag(&self, group: &str) -> i64 {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address);
        let group = format!("{}-{group}", self.name);
        let consumer: BaseConsumer = config.set("group.id", group).create().unwrap();
        let mut all = TopicPartitionList::new();
        all.add_partition_range(&self.name, 0, self.partitions - 1);
        let committed = consumer.committed_offsets(all, TIMEOUT).unwrap();
        let lags = committed.elements().into_iter().map(|found| {
            let (_, end) =
                consumer.fetch_watermarks(&self.name, found.partition(), TIMEOUT).unwrap();
            if let Offset::Offset(offset) = found.offset() { end - offset } else { end }
        });
        lags.sum()
    }
}

#[track_caller]
fn run(arguments: &[&str]) -> Outcome {
    Outcome::of(&mut lakefeed(arguments))
}

fn root_uri(server: &Server) -> String {
    format!("mysql://root@127.0.0.1:{}/", server.port())
}

fn wait_for_rows(worker: &mut Running, lake: &Lake, rows: u64) {
    worker.wait_for_log("feed into");
    worker.wait_until("the lake has every row", || {
        // Each look is a process that reads every lane's log.
        thread::sleep(Duration::from_millis(250));
        lake.total_rows() >= rows
    });
}

/// Runs until it has reached `target` by itself.
#[track_caller]
fn run_between(feed: &Feed, start: u64, target: u64) {
    let bounds = ["--start-ts", &start.to_string(), "--target-ts", &target.to_string()];
    feed.clone().args(&bounds).spawn().wait().succeeded();
}

/// A file that was announced and never appeared is made again, to the byte.
#[track_caller]
fn assert_last_file_is_rebuilt(feed: &Feed, lake: &Lake, lane: u16) {
    let (before, stem) = (lake.read().objects, format!("CDC_{lane}_"));
    let log = fs::read_dir(lake.path().join(format!("_lakefeed/lanes/{lane}/log"))).unwrap();
    let mut records = Vec::from_iter(log.map(|it| it.unwrap().path()));
    records.sort();
    while !fs::read_to_string(records.last().unwrap()).unwrap().contains(&stem) {
        fs::remove_file(records.pop().unwrap()).unwrap();
    }
    fs::remove_file(lake.path().join(before.keys().rfind(|it| it.contains(&stem)).unwrap()))
        .unwrap();
    assert!(feed.catch_up().stderr.contains("rebuilding 1 files"));
    assert_eq!(lake.checked().objects, before);
}
