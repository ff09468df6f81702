//! Three brokers.

use std::{fs, thread};

use rdkafka::producer::{BaseProducer, Producer};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    INVALID, column, create, delete, send, setup, showing::NOON, size_on_disk, start_node,
};
use crate::support::{
    Flavor,
    kafka::{Broker, PATIENCE},
    on_servers, wait_until,
};

/// The first is the controller too.
fn start_brokers(directory: &TempDir) -> [Broker; 3] {
    let first = Broker::start(&[]);
    let ports = fs::read_to_string(first.0.dir().with_file_name("ports")).unwrap();
    let voters =
        format!("controller.quorum.voters=1@127.0.0.1:{}", ports.split(' ').nth(1).unwrap());
    let identity = fs::read_to_string(first.0.dir().join("meta.properties")).unwrap();
    let cluster_id = identity.lines().find_map(|line| line.strip_prefix("cluster.id=")).unwrap();
    let options = ["process.roles=broker", "listeners=PLAINTEXT://127.0.0.1:@PORT@", &voters];
    let join =
        |id: i32| start_node(&directory.path().join(id.to_string()), cluster_id, id, &options);
    let [second, third] = thread::scope(|scope| {
        [2, 3].map(|id| scope.spawn(move || join(id))).map(|started| started.join().unwrap())
    });
    [first, second, third]
}

/// Each partition's brokers.
fn placement(topic: &Value) -> Vec<Value> {
    let partitions = topic["partitions"].as_array().unwrap();
    partitions.iter().map(|partition| column(&partition["replicas"], "broker")).collect()
}

on_servers!(replicas_are_placed_as_asked_and_a_lost_broker_leaves_nulls: kafka);
fn replicas_are_placed_as_asked_and_a_lost_broker_leaves_nulls(_: Flavor) {
    let directory = TempDir::new().unwrap();
    let [first, _second, third] = start_brokers(&directory);
    let service = setup(&format!("kafka://{},{}", third.address(), first.address())).start();
    let producer: BaseProducer = first.client_config().create().unwrap();
    let metadata = |topic: &str| producer.client().fetch_metadata(Some(topic), PATIENCE).unwrap();
    wait_until("all are up", || {
        create(&service, json!([{"name": "wide", "replicas": 3}])).status == 200
    });
    create(&service, json!([{"name": "t", "replicas": 4}])).refused(400, INVALID, &["3 at most"]);

    let wanted = json!([
        {"name": "low", "partitions": 2, "replicas": 3, "probability": 0},
        {"name": "high", "partitions": 2, "probability": 1, "configs": {"retention.ms": -1}},
        {"name": "skewed", "partitions": 60, "probability": 0.1},
        {"name": "even", "partitions": 3, "replicas": 2},
    ]);
    let topics = create(&service, wanted).json()["topics"].take();
    assert_eq!(json!(placement(&topics[0])), json!([[1, 2, 3], [1, 2, 3]]));
    assert_eq!(json!(placement(&topics[1])), json!([[3], [3]]));
    assert_eq!(topics[1]["configs"]["retention.ms"], "-1");
    // 81% are expected. Chance gives another count in about one run of 300,000.
    let on_first = placement(&topics[2]).iter().filter(|brokers| brokers[0] == 1).count();
    assert!((31..60).contains(&on_first), "{on_first}");
    for topic in topics.as_array().unwrap() {
        let name = topic["name"].as_str().unwrap();
        for seen in metadata(name).topics()[0].partitions() {
            let replicas = &topic["partitions"][seen.id() as usize]["replicas"];
            assert_eq!(column(replicas, "broker"), json!(seen.replicas()));
            for replica in replicas.as_array().unwrap() {
                assert_eq!(replica["leader"], replica["broker"] == seen.leader());
                assert_eq!(
                    replica["size"],
                    size_on_disk(replica, &format!("{name}-{}", seen.id()))
                );
            }
        }
    }

    let replicas = || service.get("/topics/low").json()["partitions"][0]["replicas"].take();
    send(&producer, "low", 0, &[NOON; 10]);
    let copies = replicas();
    let size = size_on_disk(&copies[0], "low-0");
    assert!(size > 0);
    assert_eq!(column(&copies, "size"), json!([size, size, size]));
    let paths = [first.0.dir(), directory.path().join("2"), directory.path().join("3")];
    assert_eq!(column(&copies, "path"), json!(paths));
    assert_eq!(column(&copies, "lag"), json!([0, 0, 0]));
    assert_eq!(column(&copies, "inSync"), json!([true, true, true]));

    third.0.kill();
    assert_eq!(column(&replicas(), "size"), json!([size, size, null]));
    wait_until("the cluster has noticed", || replicas()[2]["inSync"] == false);
    let lost = json!({
        "broker": 3, "lag": null, "size": null, "leader": false, "inSync": false, "isFuture": null,
        "path": null,
    });
    assert_eq!(replicas()[2], lost);
    let leaderless = || service.get("/topics/high?poll_timeout=30").json()["partitions"][0].take();
    wait_until("it has no leader", || leaderless()["replicas"][0] == lost);
    let unknown = json!({
        "id": 0, "earliest": null, "latest": null, "maxTimestamp": null,
        "timestampOfLatestRecord": null, "replicas": [lost],
    });
    assert_eq!(leaderless(), unknown);
    create(&service, json!([{"name": "t", "replicas": 3}])).refused(400, INVALID, &["2 at most"]);
    let last = create(&service, json!([{"name": "t", "probability": 1}])).json();
    assert_eq!(json!(placement(&last["topics"][0])), json!([[2]]));
    delete(&service, "high").json();
    assert_eq!(first.partitions("high"), 0);
}
