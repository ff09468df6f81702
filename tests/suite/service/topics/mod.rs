//! `/topics`, held against what a stock client sees and what lies on the brokers' disks.

mod cluster;
mod feeds;
mod showing;

use std::{fs, net::TcpListener, path::Path};

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use crate::support::{
    Flavor, Outcome,
    kafka::{Broker, PATIENCE},
    on_servers,
    service::{Reply, Service, Setup},
};

const INVALID: &str = "ErrAPIInvalidParam";

fn setup(uri: &str) -> Setup {
    Setup::default().args(&["--kafka-uri", uri])
}

fn create(service: &Service, topics: Value) -> Reply {
    service.call("POST", "/topics", json!({ "topics": topics }))
}

fn delete(service: &Service, name: &str) -> Reply {
    service.call("DELETE", &format!("/topics/{name}"), Value::Null)
}

/// One field of each element.
fn column(array: &Value, field: &str) -> Value {
    array.as_array().unwrap().iter().map(|element| element[field].clone()).collect()
}

fn names(service: &Service, query: &str) -> Value {
    column(&service.get(&format!("/topics{query}")).json()["topics"], "name")
}

/// One record for each timestamp.
fn send(producer: &BaseProducer, topic: &str, partition: i32, timestamps: &[i64]) {
    for timestamp in timestamps {
        let record = BaseRecord::<str, str>::to(topic).partition(partition).payload("a value");
        producer.send(record.timestamp(*timestamp)).map_err(|failed| failed.0).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

/// Of the segments where the replica is said to be.
fn size_on_disk(replica: &Value, partition: &str) -> u64 {
    let directory = Path::new(replica["path"].as_str().unwrap()).join(partition);
    let files = fs::read_dir(directory).unwrap().map(|file| file.unwrap().path());
    let segments = files.filter(|file| file.extension().is_some_and(|end| end == "log"));
    segments.map(|segment| segment.metadata().unwrap().len()).sum()
}

/// A node with an identity of its own, and its logs in `directory`.
fn start_node(directory: &Path, cluster_id: &str, id: i32, options: &[&str]) -> Broker {
    fs::create_dir(directory).unwrap();
    let identity = format!("version=1\ncluster.id={cluster_id}\nnode.id={id}\n");
    fs::write(directory.join("meta.properties"), identity).unwrap();
    let own = [format!("node.id={id}"), format!("log.dirs={}", directory.display())];
    Broker::start(&[&[&*own[0], &*own[1]], options].concat())
}

/// For the test that has a broker with TLS and SASL. `refusal` is words of the error, if any.
pub fn administer(broker: &Broker, uri: &str, password: &str, refusal: Option<&str>) {
    let service = setup(uri).env("LAKEFEED_KAFKA_PASSWORD", password).start();
    let created = create(&service, json!([{"name": "guarded"}]));
    assert!(!created.body.contains(password));
    if let Some(words) = refusal {
        created.refused(503, "ErrKafkaUnavailable", &[words]);
    } else {
        created.json();
        send(&broker.client_config().create().unwrap(), "guarded", 0, &[showing::NOON]);
        let topic = service.get("/topics/guarded?poll_timeout=30").json();
        let partition = &topic["partitions"][0];
        assert_eq!(partition["timestampOfLatestRecord"], showing::NOON, "{uri}");
        let replica = &partition["replicas"][0];
        assert_eq!(replica["size"], size_on_disk(replica, "guarded-0"));
        delete(&service, "guarded").json();
    }
    assert!(!service.process.stderr().contains(password));
}

#[test]
fn without_a_cluster_the_routes_say_what_is_missing() {
    let service = Setup::default().start();
    let (listed, shown) = (service.get("/topics"), service.get("/topics/t"));
    for reply in [listed, shown, create(&service, json!([{"name": "t"}])), delete(&service, "t")] {
        reply.refused(400, "ErrKafkaNotConfigured", &["--kafka-uri"]);
    }
    for (uri, words) in [
        ("kafka://127.0.0.1/topic", "with no topic"),
        ("127.0.0.1:9092", "kafka://host"),
        ("kafka://127.0.0.1?enable-tsl=true", "`enable-tls`"),
        ("kafka://127.0.0.1?sasl-mechanism=plain&sasl-user=u", "LAKEFEED_KAFKA_PASSWORD"),
    ] {
        Outcome::of(&mut setup(uri).command()).refused(2, &["--kafka-uri", words]);
    }
}

#[test]
fn a_bad_request_is_refused_without_the_cluster_and_a_silent_one_is_given_up() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let service = setup(&format!("kafka://{address}?dial-timeout=1s")).start();
    let many = Value::from_iter((0..101).map(|n| json!({"name": format!("t{n}")})));
    for (topics, words) in [
        (json!([]), "from 1 to 100"),
        (many, "101 entries"),
        (json!([{}]), "name"),
        (json!([{"name": "a b"}]), "`name`"),
        (json!([{"name": ".."}]), "`name`"),
        (json!([{"name": "t".repeat(250)}]), "`name`"),
        (json!([{"name": "__consumer_offsets"}]), "Kafka's own"),
        (json!([{"name": "t"}, {"name": "t"}]), "one name"),
        (json!([{"name": "a.b"}, {"name": "a_b"}]), "a.b and a_b"),
        (json!([{"name": "t", "partition": 2}]), "`partitions`"),
        (json!([{"name": "t", "partitions": 0}]), "`partitions`"),
        (json!([{"name": "t", "partitions": -1}]), "partitions"),
        (json!([{"name": "t", "partitions": 4096}, {"name": "u"}]), "at most 4096"),
        (json!([{"name": "t", "replicas": 0}]), "`replicas`"),
        (json!([{"name": "t", "replicas": 65_537}]), "`replicas`"),
        (json!([{"name": "t", "probability": 1.01}]), "`probability`"),
        (json!([{"name": "t", "configs": {"a": null}}]), "a config's value"),
        (json!([{"name": "t", "configs": {"a": "v".repeat(16_384)}}]), "`configs`"),
    ] {
        create(&service, topics).refused(400, INVALID, &[words]);
    }
    for query in ["partition=-1", "partition=2147483648", "listInternal=2", "poll_timeout=1.5s"] {
        let name = query.split_once('=').unwrap().0;
        service.get(&format!("/topics?{query}")).refused(400, INVALID, &[name]);
    }
    delete(&service, "a%20b").refused(404, "ErrTopicNotExists", &["a b"]);
    service.get("/topics").refused(503, "ErrKafkaUnavailable", &[&address, "advertise"]);
}

on_servers!(topics_are_created_shown_and_deleted: kafka);
fn topics_are_created_shown_and_deleted(_: Flavor) {
    let broker = Broker::start(&[
        // Looking for a topic must not make it.
        "auto.create.topics.enable=true",
        "log.retention.ms=-1",
    ]);
    let service = setup(&broker.uri("")).start();
    nothing_is_created_unless_all_can_be(&broker, &service);
    showing::offsets_sizes_and_times_are_the_brokers(&broker, &service);
    showing::groups_count_while_they_have_partitions(&broker, &service);

    assert_eq!(names(&service, "?listInternal=false"), json!(["logs", "plain", "tuned"]));
    let internal = ["__consumer_offsets", "__transaction_state"];
    assert_eq!(names(&service, "").as_array().unwrap()[..2], internal);
    delete(&service, internal[0]).refused(400, INVALID, &["Kafka's own"]);
    assert_eq!(delete(&service, "tuned").json(), json!({}));
    for reply in [service.get("/topics/tuned"), delete(&service, "tuned")] {
        reply.refused(404, "ErrTopicNotExists", &["tuned"]);
    }
    assert_eq!(names(&service, "?listInternal=false"), json!(["logs", "plain"]));
}

fn nothing_is_created_unless_all_can_be(broker: &Broker, service: &Service) {
    for (second, words) in [
        (json!({"name": "t", "replicas": 2}), "more replicas than there are brokers"),
        (json!({"name": "t", "replicas": 2, "probability": 0.5}), "to 1 at most"),
        (json!({"name": "t", "configs": {"no.such": "1"}}), "no.such"),
        (json!({"name": "t", "configs": {"retention.ms": "soon"}}), "Not a number"),
        (json!({"name": "__cluster_metadata"}), "__cluster_metadata"),
    ] {
        create(service, json!([{"name": "sound"}, second])).refused(400, INVALID, &[words]);
    }
    assert_eq!(names(service, ""), json!([]));

    let configs = json!({
        "cleanup.policy": "compact, delete",
        "max.message.bytes": 1000,
        "min.cleanable.dirty.ratio": 1,
        "unclean.leader.election.enable": true,
    });
    let wanted = json!([{"name": "tuned", "partitions": 3, "configs": configs}, {"name": "plain"}]);
    let created = create(service, wanted.clone()).json();
    assert_eq!([broker.partitions("tuned"), broker.partitions("plain")], [3, 1]);
    let [tuned, plain] = &created["topics"].as_array().unwrap()[..] else { panic!("{created}") };
    assert_eq!(tuned["configs"]["max.message.bytes"], "1000");
    assert_eq!(tuned["configs"], showing::configs(broker, "tuned"));
    let replica = json!({
        "broker": 1, "lag": 0, "size": 0, "leader": true, "inSync": true, "isFuture": false,
        "path": broker.0.dir(),
    });
    let partition =
        json!({"id": 0, "earliest": 0, "latest": 0, "maxTimestamp": null, "replicas": [replica]});
    let configs = showing::configs(broker, "plain");
    let expected = json!({"name": "plain", "activeGroupIds": [], "partitions": [partition], "configs": configs});
    assert_eq!(*plain, expected);

    assert_eq!(create(service, wanted).json(), created);
    for (other, words) in [
        (json!({"name": "plain", "partitions": 2}), "`partitions` is 1"),
        (json!({"name": "plain", "replicas": 2}), "`replicas` is 1"),
        (json!({"name": "plain", "configs": {"retention.ms": 5}}), "`retention.ms`"),
    ] {
        let reply = create(service, json!([{"name": "sound"}, other]));
        reply.refused(409, "ErrTopicAlreadyExists", &[words]);
    }
}
