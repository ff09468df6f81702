//! A feed holds its topics.

use std::{net::TcpListener, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{create, delete, names, setup, start_node};
use crate::support::{Flavor, in_repository, kafka::Broker, on_servers, service::Service};

on_servers!(a_topic_is_not_deleted_while_a_feed_uses_it: kafka);
fn a_topic_is_not_deleted_while_a_feed_uses_it(_: Flavor) {
    let directory = TempDir::new().unwrap();
    let (broker, elsewhere) = thread::scope(|scope| {
        let logs = directory.path().join("logs");
        let other = scope.spawn(move || start_node(&logs, "YW5vdGhlci1jbHVzdGVyIQ", 1, &[]));
        (Broker::start(&[]), other.join().unwrap())
    });
    let binlog = in_repository("examples/binlog");
    let wide = setup(&broker.uri("")).args(&["--allow-path", binlog.to_str().unwrap()]);
    let service = wide.start();
    let topics = ["cdc.d.later", "cdc.x", "in.1", "listed", "twin", "twin2", "unused", "spare"];
    create(&service, topics.iter().map(|name| json!({"name": name})).collect()).json();
    ["twin", "twin2"].iter().for_each(|name| elsewhere.create_topic(name, 1, &[]));

    let dispatchers = json!([{"matcher": ["*.*"], "topic": "cdc.{schema}.{table}"}]);
    let writer = json!({
        "changefeed_id": "writer",
        "source_uri": binlog,
        "sink_uri": broker.uri("out?protocol=canal-json"),
        "replica_config": {"sink": {"dispatchers": dispatchers}},
    });
    service.create(writer).json();
    for (id, source) in [
        ("by-list", broker.uri("listed?")),
        // Only the cluster's id shows that it is the same.
        ("by-pattern", broker.uri(r"?topic-pattern=in\..*&").replace("127.0.0.1", "localhost")),
        ("abroad", elsewhere.uri("twin,twin2?dial-timeout=5s&")),
    ] {
        let (source, sink) = (format!("{source}group={id}"), wide.allowed(id));
        service.create(json!({"changefeed_id": id, "source_uri": source, "sink_uri": sink})).json();
    }
    service.wait_for_state("writer", "finished");
    ["by-list", "abroad"].iter().for_each(|id| service.steer(id, "pause"));

    let is_held = |service: &Service, topic: &str, words: &str| {
        delete(service, topic).refused(409, "ErrTopicInUse", &[topic, words]);
        assert!(broker.partitions(topic) > 0);
    };
    for topic in ["out", "_lakefeed.out.writer", "cdc.d.later"] {
        is_held(&service, topic, "writer may write");
    }
    is_held(&service, "listed", "by-list reads");
    is_held(&service, "in.1", "by-pattern reads");
    // So does one whose checks still wait for its sink.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let sink = format!("mysql://feed@{}/", silent.local_addr().unwrap());
    let slow = json!({"source_uri": broker.uri("unused?group=slow"), "sink_uri": sink});
    thread::scope(|scope| {
        let creation = scope.spawn(|| service.create(slow));
        let connection = silent.accept().unwrap();
        delete(&service, "unused").refused(503, "ErrServerIsNotReady", &["being created"]);
        drop((connection, silent));
        assert_eq!(creation.join().unwrap().status, 400);
    });
    for topic in ["cdc.x", "twin", "unused"] {
        delete(&service, topic).json();
        assert_eq!(broker.partitions(topic), 0);
    }
    assert_eq!(elsewhere.partitions("twin"), 1);
    elsewhere.0.kill();
    is_held(&service, "twin2", "may be this cluster");

    service.process.stop();
    // This server allows none of the feeds' paths.
    let narrow = setup(&broker.uri("")).args(&["--state", wide.state().to_str().unwrap()]);
    let service = narrow.start();
    is_held(&service, "spare", "cannot be loaded");
    for id in ["writer", "by-list", "by-pattern", "abroad"] {
        service.call("DELETE", &format!("/api/v2/changefeeds/{id}"), Value::Null).json();
    }
    for name in names(&service, "?listInternal=false").as_array().unwrap() {
        delete(&service, name.as_str().unwrap()).json();
    }
    assert_eq!(names(&service, "?listInternal=False"), json!([]));
}
