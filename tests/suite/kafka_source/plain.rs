//! Topics without watermarks: their time, their versions, and partitions that come later.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
};

use rdkafka::producer::{BaseRecord, Producer};
use serde_json::{Value, json};

use super::{
    TIMEOUT, Topic, assert_last_file_is_rebuilt,
    others::{DAY, NOON, WITH_TS, rows, stamps, ts, watermark},
    root_uri, run_between, wait_for_rows,
};
use crate::support::{Feed, Lake, Server, kafka::Broker};

pub(super) fn check(broker: &Broker, target: &Server) {
    a_message_from_the_future_dates_no_other(broker);
    idle_lanes_reach_the_target_too(broker);
    columns_that_alternate_take_no_more_room(broker);
    a_header_name_need_not_be_text(broker);
    new_partitions_and_topics_join_running_feeds(broker, target);
}

/// Of the table `p`.`t`.
fn insert(millis: u64, row: Value) -> Value {
    let mut message = rows("t", "INSERT", millis, json!([row]));
    message["database"] = json!("p");
    message
}

fn insert_at(millis: u64) -> Value {
    insert(millis, json!({"id": millis.to_string()}))
}

fn a_message_from_the_future_dates_no_other(broker: &Broker) {
    let (topic, lake) = (Topic::create(broker, "future", 2), Lake::local());
    let century = 36_500 * DAY;
    for (id, millis) in [0, century, DAY].into_iter().enumerate() {
        let value = insert(millis, json!({"id": id.to_string()})).to_string();
        let record = BaseRecord::<str, str>::to("future").partition(0).payload(&value);
        topic.producer.send(record.timestamp((NOON + millis) as i64)).unwrap();
    }
    topic.producer.flush(TIMEOUT).unwrap();
    let config = format!("sink.date-separator = 'none'\n{WITH_TS}");
    let feed = topic.feed("lake", &lake.uri()).config(&config);
    feed.catch_up().failed(0, &["partition 0, offset 1 is dated in the future"]);
    assert_eq!(stamps(&lake, "p.t"), [ts(0), ts(0) + 1, ts(DAY)]);
    assert_eq!(lake.read().checkpoint(), Some(ts(DAY)));
    assert_last_file_is_rebuilt(&feed, &lake, 1);
}

fn idle_lanes_reach_the_target_too(broker: &Broker) {
    let (topic, lake) = (Topic::create(broker, "stretch", 2), Lake::local());
    [10, 20].into_iter().for_each(|millis| topic.put(0, insert_at(millis)));
    // In such a topic it is only a heartbeat, and says nothing of the changes after it.
    watermark(&topic, &[0], 90);
    [30, 40].into_iter().for_each(|millis| topic.put(0, insert_at(millis)));
    let feed = topic.feed("lake", &lake.uri()).eager().config(WITH_TS);
    run_between(&feed, ts(10), ts(35));
    assert_eq!(stamps(&lake, "p.t"), [20, 30].map(ts));
    assert_eq!(lake.read().checkpoint(), Some(ts(35)));
    feed.catch_up();
    assert_eq!(stamps(&lake, "p.t"), [20, 30, 40].map(ts));
}

fn columns_that_alternate_take_no_more_room(broker: &Broker) {
    let (topic, lake) = (Topic::create(broker, "shapes", 2), Lake::local());
    let feed = topic.feed("lake", &lake.uri()).config(WITH_TS);
    let put = |partition, id: u64| {
        let column = ["a", "b"][id as usize % 2];
        topic.put(partition, insert(id, json!({"id": id.to_string(), column: "1"})));
    };
    let sizes = [0..4, 4..16].map(|ids| {
        ids.for_each(|id| put(0, id));
        feed.catch_up();
        let states = fs::read_dir(lake.path().join("_lakefeed/lanes/1/state")).unwrap();
        let newest = states.map(|it| it.unwrap().path()).max().unwrap();
        fs::metadata(newest).unwrap().len()
    });
    assert_eq!(sizes[0], sizes[1]);

    // A lane that meets them in another order still has its rows in rising versions.
    [21, 22].into_iter().for_each(|id| put(1, id));
    feed.catch_up();
    let contents = lake.checked();
    let late = contents.data_files("p.t").into_iter().filter(|file| file.partition == Some(2));
    assert_eq!(Vec::from_iter(late.map(|file| file.version)), [1, 2].map(ts));
    assert_eq!((contents.schema_files("p.t").len(), lake.total_rows()), (16, 18));
}

fn a_header_name_need_not_be_text(broker: &Broker) {
    let (topic, lake, letters) = (Topic::create(broker, "bytes", 1), Lake::local(), Lake::local());
    for value in [insert_at(1).to_string(), "broken".to_owned()] {
        produce_by_hand(broker, "bytes", &value, [b"\xff", b"fine"]);
    }
    topic.feed("lake", &lake.uri()).args(&["--dead-letter-uri", &letters.uri()]).catch_up();
    assert_eq!(lake.total_rows(), 1);
    let letter = letters.read().objects.into_values().next().unwrap();
    let letter: Value = serde_json::from_slice(&letter).unwrap();
    assert_eq!(letter["headers"], json!([["\u{fffd}", null], ["fine", "dg=="]]));
}

/// Version 3 of the Produce request, since clients take only text for a header's name.
fn produce_by_hand(broker: &Broker, topic: &str, value: &str, header_names: [&[u8]; 2]) {
    let with_varint = |bytes: &[u8]| {
        let (low, high) = ((bytes.len() << 1) as u8, (bytes.len() >> 6) as u8);
        [&if high == 0 { vec![low] } else { vec![low | 0x80, high] }, bytes].concat()
    };
    let with_length = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let headers = header_names.map(|name| [with_varint(name), with_varint(b"v")].concat()).concat();
    // No attributes, deltas or key; then the value, and two headers.
    let record = [&[0, 0, 0, 1][..], &with_varint(value.as_bytes()), &[4], &headers].concat();
    let (one, time, no_producer) = (1u32.to_be_bytes(), NOON.to_be_bytes(), [0xff; 14]);
    let checked = [&[0; 6][..], &time, &time, &no_producer, &one, &with_varint(&record)].concat();
    let crc32c = !checked.iter().fold(!0u32, |crc, byte| {
        (0..8).fold(crc ^ u32::from(*byte), |crc, _| (crc >> 1) ^ ((crc & 1) * 0x82f6_3b78))
    });
    let batch = with_length(&[&[0, 0, 0, 0, 2][..], &crc32c.to_be_bytes(), &checked].concat());
    let batch = with_length(&[&[0; 8][..], &batch].concat());
    // The request's key, version and number; no client or transaction; all acks, within a minute.
    let head = [0, 0, 0, 3, 0, 0, 0, 1, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0, 1, 0, 0];
    let name = [&[0, topic.len() as u8], topic.as_bytes()].concat();
    let request = [&head[..], &one, &name, &one, &[0; 4], &batch].concat();

    let mut stream = TcpStream::connect(broker.address()).unwrap();
    stream.write_all(&with_length(&request)).unwrap();
    let mut reply = vec![0; 22 + name.len()];
    stream.read_exact(&mut reply).unwrap();
    assert!(reply.ends_with(&[0, 0]), "the error code ends {reply:?}");
}

fn new_partitions_and_topics_join_running_feeds(broker: &Broker, target: &Server) {
    let (first, lake) = (Topic::create(broker, "grow.a", 1), Lake::local());
    let source = |group: &str| broker.uri(&format!(r"?topic-pattern=grow\..*&group={group}"));
    first.put(0, insert_at(50));
    let mut worker = Feed::between(&source("lake"), &lake.uri()).eager().config(WITH_TS).spawn();
    let to_server = Feed::between(&source("server"), &root_uri(target));
    let mut copier = to_server.args(&["--changefeed-id", "grow"]).spawn();
    let ids = || target.query("SELECT id FROM p.t ORDER BY id").concat();
    let tables = "SELECT count(*) FROM information_schema.tables WHERE table_schema = 'p'";
    copier.wait_until("the server has a row", || target.value(tables) == "1" && ids() == ["50"]);
    wait_for_rows(&mut worker, &lake, 1);

    // Their own times are behind `metadata` by now.
    broker.grow_topic("grow.a", 2);
    broker.produce("grow.a", [(1, Some(insert_at(10).to_string().as_bytes()))]);
    wait_for_rows(&mut worker, &lake, 2);
    Topic::create(broker, "grow.b", 1).put(0, insert_at(20));
    wait_for_rows(&mut worker, &lake, 3);
    copier.wait_until("the server has every row", || ids() == ["10", "20", "50"]);
    [worker, copier].into_iter().for_each(|feed| drop(feed.stop()));
    assert_eq!(stamps(&lake, "p.t"), [0, 1, 2].map(|later| ts(50) + later));

    let named = Lake::local();
    Feed::between(&broker.uri("grow.b,grow.a?group=named"), &named.uri()).catch_up();
    assert_eq!(named.total_rows(), 3);
}
