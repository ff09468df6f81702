//! What is said of a topic that is written and read.

use rdkafka::{
    Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, ResourceSpecifier},
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
    producer::{BaseProducer, Producer},
};
use serde_json::{Value, json};

use super::{column, create, send, size_on_disk};
use crate::support::{
    kafka::{Broker, PATIENCE},
    service::Service,
    wait_until,
};

pub const NOON: i64 = 1_700_049_600_000;

fn as_admin<T>(
    broker: &Broker,
    call: impl AsyncFnOnce(&AdminClient<DefaultClientContext>, &AdminOptions) -> T,
) -> T {
    let (admin, options) = (broker.client_config().create().unwrap(), AdminOptions::new());
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(call(&admin, &options))
}

pub fn configs(broker: &Broker, topic: &str) -> Value {
    let resource = ResourceSpecifier::Topic(topic);
    let all = as_admin(broker, async |admin, how| admin.describe_configs([&resource], how).await);
    let entries = all.unwrap().remove(0).unwrap().entries.into_iter();
    entries.filter_map(|entry| Some((entry.name, entry.value?))).collect()
}

pub fn offsets_sizes_and_times_are_the_brokers(broker: &Broker, service: &Service) {
    create(service, json!([{"name": "logs", "partitions": 5}])).json();
    let producer: BaseProducer =
        broker.client_config().set("compression.type", "lz4").create().unwrap();
    // 0 is out of order, 1 has lost its start, 2 has lost everything, and 3 stays empty.
    send(&producer, "logs", 0, &[NOON + 1, NOON + 9, NOON + 5]);
    send(&producer, "logs", 1, &Vec::from_iter(NOON..NOON + 100));
    send(&producer, "logs", 2, &[NOON]);
    let mut cuts = TopicPartitionList::new();
    cuts.add_partition_offset("logs", 1, Offset::Offset(40)).unwrap();
    cuts.add_partition_offset("logs", 2, Offset::End).unwrap();
    as_admin(broker, async |admin, how| admin.delete_records(&cuts, how).await).unwrap();
    // 4 ends in the markers of three transactions.
    let writers = [1, 2, 3].map(|n| {
        let mut config = broker.client_config();
        let writer: BaseProducer =
            config.set("transactional.id", format!("w{n}")).create().unwrap();
        writer.init_transactions(PATIENCE).unwrap();
        writer.begin_transaction().unwrap();
        send(&writer, "logs", 4, &[NOON + n]);
        writer
    });
    writers.iter().for_each(|writer| writer.commit_transaction(PATIENCE).unwrap());
    let watermarks = |id| producer.client().fetch_watermarks("logs", id, PATIENCE).unwrap();
    let latest = || service.get("/topics/logs").json()["partitions"][4]["latest"].clone();
    wait_until("the markers are written", || latest() == 6);

    let topic = service.get("/topics/logs?poll_timeout=30s").json();
    let partitions = &topic["partitions"];
    assert_eq!(column(partitions, "earliest"), json!([0, 40, 1, 0, 0]));
    for (partition, id) in partitions.as_array().unwrap().iter().zip(0..) {
        let offsets = json!([partition["earliest"], partition["latest"]]);
        assert_eq!((&partition["id"], offsets), (&json!(id), json!(watermarks(id))));
        let replica = &partition["replicas"][0];
        assert_eq!(replica["size"], size_on_disk(replica, &format!("logs-{id}")));
    }
    let last = json!([NOON + 5, NOON + 99, null, null, NOON + 3]);
    assert_eq!(column(partitions, "timestampOfLatestRecord"), last);
    let largest = column(partitions, "maxTimestamp");
    assert_eq!(json!([largest[0], largest[1], largest[3]]), json!([NOON + 9, NOON + 99, null]));

    let listed = service.get("/topics?listInternal=false&partition=4&poll_timeout=1m").json();
    assert_eq!(column(&listed["topics"], "partitions"), json!([[partitions[4]], [], []]));
    let first = |query: &str| {
        service.get(&format!("/topics/logs?partition=0{query}")).json()["partitions"][0].take()
    };
    assert_eq!(first("").get("timestampOfLatestRecord"), None);
    assert_eq!(first("&poll_timeout=0").get("timestampOfLatestRecord"), Some(&Value::Null));
    service.get("/topics/logs?partition=5").refused(404, "ErrTopicNotExists", &["no partition 5"]);
}

pub fn groups_count_while_they_have_partitions(broker: &Broker, service: &Service) {
    let members = ["classic", "consumer"].map(|protocol| {
        let mut config = broker.client_config();
        config.set("group.id", protocol).set("group.protocol", protocol);
        let member: BaseConsumer = config.set("auto.offset.reset", "earliest").create().unwrap();
        member.subscribe(&["logs"]).unwrap();
        wait_until("it reads", || member.poll(PATIENCE).is_some_and(|polled| polled.is_ok()));
        member
    });
    let groups =
        || column(&service.get("/topics?listInternal=false").json()["topics"], "activeGroupIds");
    assert_eq!(groups(), json!([["classic", "consumer"], [], []]));
    drop(members);
    wait_until("both have left", || groups() == json!([[], [], []]));
}
