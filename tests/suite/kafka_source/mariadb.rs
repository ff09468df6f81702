//! MariaDB to a topic for each table, and on from those.

use serde_json::json;

use super::{Topic, others::stamps, root_uri, run, run_between, wait_for_rows};
use crate::support::{
    Feed, Flavor, Lake, Server,
    kafka::{Broker, Message},
    source_uri,
};

const CANAL: &str = "protocol=canal-json&enable-tidb-extension=true";
const BY_TABLE: &str =
    "sink.dispatchers = [{ matcher = ['*.*'], topic = 'm.{table}', partition = 'index-value' }]";
const TOPICS: [&str; 3] = ["m.rest", "m.t", "m.u"];

pub(super) fn check(broker: &Broker, target: &Server) {
    let source = &Server::start(Flavor::Mariadb, &[]);
    source.sql(
        "CREATE DATABASE m; CREATE TABLE m.t (id INT PRIMARY KEY, code UUID, host INET6, doc JSON,
           at TIMESTAMP(2) NULL, note VARCHAR(9) CHARSET latin1);
         INSERT INTO m.t VALUES (1, uuid(), '::1', '[1]', now(2), 'é'), (2, NULL, NULL, NULL, NULL, '')",
    );
    topics_and_partitions_join_running_workers(broker, source);
    a_stretch_and_the_catalog_are_written_from_lanes(broker, source);
    debezium_brings_each_statement_and_value_once(broker, source, target);
    topics_of_two_feeds_are_not_merged(broker);
}

fn from_all_topics(broker: &Broker, group: &str, sink_uri: &str) -> Feed {
    Feed::between(&broker.uri(&format!(r"?topic-pattern=m\..*&group=m-{group}")), sink_uri)
}

fn topics_and_partitions_join_running_workers(broker: &Broker, source: &Server) {
    let writer = |partitions: i32| {
        let sink = broker.uri(&format!("m.rest?{CANAL}&partition-num={partitions}"));
        Feed::between(&source_uri(source), &sink).config(BY_TABLE)
    };
    let (lake, copy) = (Lake::local(), broker.uri(&format!("merged?{CANAL}&partition-num=1")));
    writer(1).catch_up();
    let feed = from_all_topics(broker, "lake", &lake.uri()).eager();
    let mut worker = feed.sink_parameters("protocol=parquet").spawn();
    let mut copier = from_all_topics(broker, "copy", &copy).spawn();
    wait_for_rows(&mut worker, &lake, 2);
    copier.wait_for_log("feed into");

    source.sql("CREATE TABLE m.u (id INT PRIMARY KEY); INSERT INTO m.u VALUES (1), (2)");
    writer(1).catch_up();
    wait_for_rows(&mut worker, &lake, 4);
    TOPICS.iter().for_each(|topic| broker.grow_topic(topic, 2));
    source.sql("UPDATE m.t SET note = 'new'; INSERT INTO m.u VALUES (3), (4); DELETE FROM m.u WHERE id = 1");
    writer(2).catch_up();
    wait_for_rows(&mut worker, &lake, 9);
    let is_row = |message: &&Message| message.header("lakefeed").is_some();
    let copied = || broker.messages("merged").iter().filter(is_row).count();
    copier.wait_until("the copy has every row", || copied() >= 9);
    [worker, copier].into_iter().for_each(|feed| drop(feed.stop()));

    let lanes = lake.inspect()["position"]["lanes"].as_array().unwrap().len();
    assert_eq!((lake.total_rows(), copied(), lanes), (9, 9, 6));

    // Here a young partition's lane may be ahead of those that have the table's CREATE.
    let afresh = Lake::local();
    from_all_topics(broker, "afresh", &afresh.uri())
        .sink_parameters("protocol=canal-json")
        .catch_up();
    assert!(afresh.checked().schema_files("m.u")[0].query().starts_with("CREATE TABLE"));
    for uri in [lake.uri(), afresh.uri()] {
        run(&["verify", "--target-uri", &uri]).succeeded();
        run(&["verify", "--source-uri", &source_uri(source), "--target-uri", &uri]).succeeded();
    }
}

fn a_stretch_and_the_catalog_are_written_from_lanes(broker: &Broker, source: &Server) {
    let (part, rows) = (Lake::local(), broker.settled_messages("m.u"));
    let ts_of = |row: &Message| row.json()["_tidb"]["commitTs"].as_u64();
    let first =
        |kind: &str| rows.iter().filter(|it| it.json()["type"] == kind).flat_map(ts_of).min();
    let (start, target) = (first("INSERT").unwrap(), first("DELETE").unwrap() - 1);
    let feed = from_all_topics(broker, "part", &part.uri()).config(super::others::WITH_TS);
    run_between(&feed, start, target);
    let counts = ["m.t", "m.u"].map(|table| stamps(&part, table).len());
    assert_eq!((counts, part.read().checkpoint()), ([2, 2], Some(target)));

    #[cfg(feature = "glue")]
    {
        let (lake, catalog) = (Lake::local(), crate::glue::catalog::Catalog::start());
        let feed = catalog.attach(from_all_topics(broker, "glue", &lake.uri()), "protocol=parquet");
        feed.catch_up();
        assert_eq!(catalog.tables("m"), ["t", "u"]);
        let changes = ["I 1", "I 2", "I 3", "I 4", "D 1"];
        catalog.assert_queries(&[(
            "m.u",
            "SELECT _op, id FROM t ORDER BY _commit_ts, _seq",
            &changes,
        )]);
    }
    source.sql("DROP DATABASE m");
}

fn debezium_brings_each_statement_and_value_once(
    broker: &Broker,
    source: &Server,
    target: &Server,
) {
    let by_key = super::own::BY_KEY;
    let sink = broker.uri("envelopes?protocol=debezium&enable-tidb-extension=true");
    let writer = Feed::between(&source_uri(source), &sink).config(by_key);
    writer.catch_up();
    source.sql(
        "SET sql_mode = ''; CREATE DATABASE z CHARSET latin1; USE z;
         CREATE TABLE t (id INT PRIMARY KEY, big BIGINT UNSIGNED, cost DECIMAL(40,20), day DATE);
         INSERT INTO t VALUES (1, 18446744073709551615, -0.00000000000000000001, '0000-00-00'),
           (2, 0, 1, '0001-01-01'), (3, NULL, NULL, NULL), (4, 4, 4, '2024-02-29');
         ALTER TABLE t ADD n INT DEFAULT 7; UPDATE t SET n = NULL WHERE id > 1;
         ALTER TABLE t ADD m INT; UPDATE t SET id = 5, m = 5 WHERE id = 4",
    );
    writer.catch_up();
    broker.settled_messages("envelopes");
    let reader = broker.uri("envelopes?protocol=debezium&group=envelopes");
    Feed::between(&reader, &root_uri(target)).args(&["--changefeed-id", "envelopes"]).catch_up();
    let [found, expected] = [target, source].map(|it| it.query("SELECT * FROM z.t ORDER BY id"));
    assert_eq!(found, expected);
}

/// Each watermark is its place in its writer's count, and its ts.
fn topics_of_two_feeds_are_not_merged(broker: &Broker) {
    for (name, watermarks) in [
        ("same", [[(1, 10), (2, 20)], [(1, 11), (2, 21)]]),
        ("woven", [[(1, 10), (3, 30)], [(2, 20), (4, 40)]]),
        ("apart", [[(1, 10), (2, 30)], [(900, 20), (901, 40)]]),
    ] {
        for (number, watermarks) in watermarks.into_iter().enumerate() {
            let topic = Topic::create(broker, &format!("{name}{number}"), 1);
            for (order, ts) in watermarks {
                let control =
                    json!({"format-version": 1, "order": order, "record": {"watermark": ts}});
                let value = json!({"type": "TIDB_WATERMARK", "_tidb": {"watermarkTs": ts}});
                topic.relay(&Message {
                    partition: 0,
                    offset: 0,
                    key: None,
                    value: Some(value.to_string().into()),
                    headers: vec![("lakefeed-control".into(), control.to_string())],
                });
            }
        }
        let source = broker.uri(&format!("{name}0,{name}1?group={name}"));
        let feed = Feed::between(&source, &broker.uri(&format!("{name}?{CANAL}")));
        feed.try_catch_up().refused(3, &["different feeds wrote", &format!("topic {name}1")]);
    }
}
