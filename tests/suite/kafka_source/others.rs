//! canal-json as TiCDC and Canal write it.

use serde_json::{Value, json};

use super::{Topic, assert_last_file_is_rebuilt, root_uri, run, run_between};
use crate::support::{
    Change, Feed, Flavor, Lake, Row, Server, Site,
    engines::{ask, ddl},
    kafka::Broker,
};

/// Noon UTC on the first of March 2025.
pub(super) const NOON: u64 = 1_740_830_400_000;
pub(super) const WITH_TS: &str = "[sink.csv]\ninclude-commit-ts = true";
pub(super) const DAY: u64 = 86_400_000;

pub(super) fn ts(millis: u64) -> u64 {
    (NOON + millis) << 18
}

/// Every column is an INT, and `id` is the key.
pub(super) fn rows(table: &str, kind: &str, millis: u64, data: Value) -> Value {
    let names = data[0].as_object().unwrap().keys();
    let types = serde_json::Map::from_iter(names.map(|name| (name.clone(), "int".into())));
    json!({
        "id": 0, "database": "d", "table": table, "pkNames": ["id"], "isDdl": false, "type": kind,
        "es": NOON + millis, "ts": 1, "sql": "", "mysqlType": types, "old": null, "data": data,
    })
}

fn statement(millis: u64, sql: &str) -> Value {
    json!({"database": "d", "table": "", "isDdl": true, "type": "QUERY", "es": NOON + millis, "sql": sql})
}

fn with_ts(mut message: Value) -> Value {
    message["_tidb"] = json!({"commitTs": message["es"].as_u64().unwrap() << 18});
    message
}

pub(super) fn watermark(topic: &Topic, partitions: &[i32], millis: u64) {
    let message = json!({
        "database": "", "table": "", "isDdl": false, "type": "TIDB_WATERMARK", "es": NOON + millis,
        "sql": "", "data": null, "old": null, "_tidb": {"watermarkTs": ts(millis)},
    });
    partitions.iter().for_each(|partition| topic.put(*partition, &message));
}

/// In order of version and lane.
pub(super) fn stamps(lake: &Lake, table: &str) -> Vec<u64> {
    lake.checked().changes(table).iter().map(|change| change.commit_ts.unwrap()).collect()
}

pub(super) fn check(broker: &Broker, target: &Server) {
    ticdcs_rows_land_in_their_versions(broker, target);
    a_late_topic_with_old_rows_is_taken_with_a_warning(broker);
    old_days_of_all_lanes_are_marked_and_expire(broker);
    canals_rows_keep_their_order_in_each_partition(broker, target);
    #[cfg(feature = "server")]
    a_worker_lags_by_its_slowest_lane(broker);
}

fn ticdcs_rows_land_in_their_versions(broker: &Broker, target: &Server) {
    let (topic, lake) = (Topic::create(broker, "ticdc", 3), Lake::local());
    let row = |kind, millis, row| with_ts(rows("t", kind, millis, json!([row])));
    let feed = topic.feed("lake", &lake.uri()).config(WITH_TS);

    // The rows are there before any statement, out of order, and with a replay. One key changes twice.
    topic.put(2, row("INSERT", 40, json!({"id": "2", "a": "2", "b": "2"})));
    topic.put(2, row("INSERT", 20, json!({"id": "1", "a": "1"})));
    topic.put(2, row("INSERT", 20, json!({"id": "1", "a": "1"})));
    topic.put(2, row("DELETE", 50, json!({"id": "1"})));
    topic.put(1, row("INSERT", 50, json!({"id": "5", "a": "1", "b": null})));
    topic.put(1, row("DELETE", 60, json!({"id": "5", "a": "1", "b": null})));
    topic.put(2, row("INSERT", 60, json!({"id": "1", "a": "9", "b": null})));
    // Nothing defines this table, whose lanes must agree on its version.
    topic.put(1, with_ts(rows("older", "INSERT", 15, json!([{"id": "1"}]))));
    topic.put(2, with_ts(rows("older", "INSERT", 16, json!([{"id": "2"}]))));
    watermark(&topic, &[1, 2], 70);
    let early = feed.catch_up();
    assert!(early.stderr.contains("has a later watermark"), "{}", early.stderr);
    assert_eq!(lake.read().tables(), [""; 0]);

    topic.put(0, with_ts(statement(10, "CREATE TABLE t (id INT PRIMARY KEY, a INT)")));
    topic.put(0, with_ts(statement(30, "ALTER TABLE t ADD b INT")));
    watermark(&topic, &[0], 70);
    topic.put(2, row("INSERT", 40, json!({"id": "2", "a": "2", "b": "2"})));
    watermark(&topic, &[0, 1, 2], 80);
    feed.catch_up();
    let contents = lake.checked();
    let files = contents.data_files("d.t");
    let placed = Vec::from_iter(files.iter().map(|file| (file.version, file.partition.unwrap())));
    assert_eq!(placed, [(ts(10), 3), (ts(30), 2), (ts(30), 3)]);
    assert_eq!(stamps(&lake, "d.t"), [20, 50, 60, 40, 50, 60].map(ts));
    assert_eq!(contents.schema_files("d.t")[1].query(), "ALTER TABLE t ADD b INT");
    assert_eq!(contents.schema_files("d.older").len(), 1);
    assert_eq!(contents.current_rows("d.older").len(), 2);
    assert_eq!(contents.checkpoint(), Some(ts(80) - 1));
    topic.assert_no_lag("lake", &feed);

    let part = Lake::local();
    run_between(&topic.feed("part", &part.uri()).config(WITH_TS), ts(30), ts(50));
    assert_eq!(stamps(&part, "d.t"), [50, 40, 50].map(ts));
    assert_eq!(part.read().checkpoint(), Some(ts(50)));

    let answers =
        ask(Flavor::Duckdb, &ddl(&lake, "duckdb").stdout, &["FROM d.t ORDER BY id".into()]);
    assert_eq!(answers[0].lines(), ["1 9 NULL", "2 2 2"]);
    let to_server = topic.feed("server", &root_uri(target)).args(&["--changefeed-id", "ticdc"]);
    to_server.catch_up();
    assert_eq!(
        target.query("SELECT * FROM d.t ORDER BY id"),
        [["1", "9", "NULL"], ["2", "2", "2"]]
    );
    topic.assert_no_lag("server", &to_server);

    feed.clone()
        .sink_parameters("protocol=parquet")
        .try_catch_up()
        .refused(2, &["other filters or output"]);
    topic.feed("second", &lake.uri()).try_catch_up().refused(2, &["is written from"]);
    Feed::between("examples/binlog", &lake.uri())
        .try_catch_up()
        .refused(2, &["written by workers"]);
    let (copy, again) =
        (broker.uri("copy?protocol=canal-json&enable-tidb-extension=true"), Lake::local());
    topic.feed("topic", &copy).catch_up();
    broker.settled_messages("copy");
    Feed::between(&broker.uri("copy?group=copy"), &again.uri()).catch_up();
    assert_eq!(again.checked().current_rows("d.t").len(), 2);
    Feed::between(&broker.uri("copy?group=loop"), &copy)
        .try_catch_up()
        .refused(2, &["which it writes"]);
    let typo = Feed::between(&topic.source("x").replace("/ticdc", "/typo"), &root_uri(target));
    typo.try_catch_up().refused(3, &["has no topic typo"]);
    run(&["resnapshot", "--storage", &lake.uri(), "--all"]).refused(2, &["not fed from a binlog"]);
}

fn a_late_topic_with_old_rows_is_taken_with_a_warning(broker: &Broker) {
    let lake = Lake::local();
    let feed = Feed::between(&broker.uri("?topic-pattern=late-.&group=late"), &lake.uri());
    let warnings = [("a", 50), ("b", 10)].map(|(name, millis)| {
        let topic = Topic::create(broker, &format!("late-{name}"), 1);
        topic.put(0, with_ts(rows(name, "INSERT", millis, json!([{"id": "1"}]))));
        watermark(&topic, &[0], 60);
        feed.catch_up().stderr.contains("which `metadata` had passed")
    });
    assert_eq!((warnings, lake.total_rows()), ([false, true], 2));
}

fn old_days_of_all_lanes_are_marked_and_expire(broker: &Broker) {
    let (topic, site) = (Topic::create(broker, "days", 2), Site::local());
    topic.put(0, with_ts(statement(0, "CREATE TABLE t (id INT PRIMARY KEY)")));
    for day in 0..6 {
        let row = json!([{"id": (day + 1).to_string()}]);
        topic.put(day as i32 % 2, with_ts(rows("t", "INSERT", 1 + day * DAY, row)));
    }
    let feeds =
        [("plain", ""), ("hive", "layout=hive&protocol=parquet")].map(|(name, parameters)| {
            topic.feed(name, &site.uri(name)).sink_parameters(parameters).config(WITH_TS)
        });
    let marked = || site.read("hive").objects.keys().filter(|it| it.ends_with("_SUCCESS")).count();
    // No day is complete while a lane may still have rows of it.
    watermark(&topic, &[0], 6 * DAY);
    watermark(&topic, &[1], 2 * DAY);
    feeds[1].catch_up();
    assert!(marked() <= 2);
    watermark(&topic, &[1], 6 * DAY);
    feeds.iter().for_each(|feed| drop(feed.catch_up()));
    watermark(&topic, &[0, 1], 6 * DAY + 1);
    feeds[1].catch_up();
    assert_eq!(marked(), 6);

    site.age();
    for name in ["plain", "hive"] {
        let uri = site.uri(name);
        run(&["compact", "--storage", &uri]).succeeded();
        site.try_clean(name, "merge-closed-days = true").refused(2, &["cannot be merged"]);
        site.clean(name, "file-expiration-days = 2");
        assert_eq!(site.read(name).days("t"), [5, 6], "{name}");
        run(&["verify", "--target-uri", &uri]).succeeded();
        let script = run(&["ddl", "--storage", &uri, "--engine", "duckdb"]).succeeded().stdout;
        let answers = ask(Flavor::Duckdb, &script, &["SELECT sum(id) FROM d.t".into()]);
        assert_eq!(answers[0].lines(), ["21"], "{name}: {script}");
    }
}

fn canals_rows_keep_their_order_in_each_partition(broker: &Broker, target: &Server) {
    let (topic, lake, letters) = (Topic::create(broker, "canal", 4), Lake::local(), Lake::local());
    let feed = topic.feed("lake", &lake.uri()).sink_parameters("protocol=canal-json");
    let mut update =
        rows("c", "UPDATE", 1000, json!([{"id": "1", "a": "5"}, {"id": "2", "a": "6"}]));
    update["old"] = json!([{"a": "1"}, {"a": "2"}]);
    topic.put(1, rows("c", "INSERT", 0, json!([{"id": "1", "a": "1"}, {"id": "2", "a": "2"}])));
    topic.put(1, update);
    topic.send(1, Some("1"), None);
    topic.put(0, statement(2000, "ALTER TABLE c ADD b INT"));
    topic.put(2, rows("c", "INSERT", 3000, json!([{"id": "3", "a": "3", "b": "3"}])));
    topic.put(1, rows("c", "INSERT", 4000, json!([{"id": "4", "a": "4", "b": "4"}])));
    assert!(feed.catch_up().stderr.contains("tombstones skipped so far: 1"));
    // Partition 3 is empty, and holds nothing back.
    assert_eq!(lake.checked().checkpoint(), Some(ts(4000)));

    assert_last_file_is_rebuilt(&feed, &lake, 2);

    let broken = r#"{"database":"d","table":"c","type":"INSERT","data":[{"id":"secret"#;
    topic.put(2, broken);
    topic.put(
        2,
        rows(
            "c",
            "INSERT",
            5000,
            json!([{"id": "7", "a": "7", "b": "7"}, {"id": "8", "a": "secret", "b": "8"}]),
        ),
    );
    topic.put(2, rows("c", "INSERT", 6000, json!([{"id": "9", "a": "9", "b": "9"}])));
    let stopped = feed
        .try_catch_up()
        .refused(3, &["topic canal, partition 2, offset 1", "--dead-letter-uri"]);
    let dead = ["--dead-letter-uri", &letters.uri()];
    let passed = feed.clone().args(&dead).catch_up();
    assert!(!(stopped.stderr + &passed.stderr).contains("secret"));
    let letters = letters.read().objects;
    assert_eq!(
        Vec::from_iter(letters.keys()),
        [1, 2].map(|at| format!("canal/2/{at:020}.json")).each_ref()
    );
    let letter: Value = serde_json::from_slice(letters.values().next().unwrap()).unwrap();
    assert_eq!(letter["value"], base64_simd::STANDARD.encode_to_string(broken));

    let contents = lake.checked();
    let versions = contents.schema_files("d.c");
    assert_eq!(Vec::from_iter(versions.iter().map(|it| it.column_names().len())), [2, 3]);
    assert_eq!(contents.schema_files("d")[0].query(), "ALTER TABLE c ADD b INT");
    let line = |change: &Change| {
        let text = |row: &Row| Vec::from_iter(row.iter().flatten().cloned()).join(" ");
        format!("{}>{}", change.old.as_ref().map(text).unwrap_or_default(), text(&change.row))
    };
    let lines = Vec::from_iter(contents.changes("d.c").iter().map(line));
    assert_eq!(lines, [">1 1", ">2 2", "1 1>1 5", "2 2>2 6", ">4 4 4", ">3 3 3", ">9 9 9"]);
    topic.assert_no_lag("lake", &feed.args(&dead));

    let pattern = topic.source("server").replace("/canal?", "/?topic-pattern=can.*&");
    Feed::between(&pattern, &root_uri(target)).args(&dead).catch_up();
    let found = target.query("SELECT concat_ws(' ', id, a, b) FROM d.c ORDER BY id").concat();
    assert_eq!(found, ["1 5", "2 6", "3 3 3", "4 4 4", "9 9 9"]);
}

#[cfg(feature = "server")]
fn a_worker_lags_by_its_slowest_lane(broker: &Broker) {
    use crate::monitoring::{LAG, Watched};

    let (topic, lake) = (Topic::create(broker, "lagging", 2), Lake::local());
    let now = || jiff::Timestamp::now().as_millisecond() as u64 - NOON;
    let hour_ago = now() - 3_600_000;
    topic.put(1, with_ts(rows("t", "INSERT", hour_ago - 1, json!([{"id": "1"}]))));
    watermark(&topic, &[0, 1], hour_ago + 1);
    // Both lanes have read all that there is, and one holds a row that no watermark lets go.
    topic.put(1, with_ts(rows("t", "INSERT", hour_ago + 2, json!([{"id": "2"}]))));
    watermark(&topic, &[0], now());
    let mut worker = Watched::start(&topic.feed("lake", &lake.uri()).eager());
    worker.wait_until("it is an hour behind", |scrape| {
        scrape.get("lakefeed_rows_published_total") == 1.0
            && scrape.find(LAG, &[]).is_some_and(|lag| (3599.0..4200.0).contains(&lag))
    });
    let caught_up = worker.wait_until("it has caught up", |scrape| {
        watermark(&topic, &[0, 1], now());
        scrape.get("lakefeed_rows_published_total") == 2.0 && scrape.get(LAG) < 5.0
    });
    assert!(caught_up.get("lakefeed_store_request_duration_seconds_count") > 0.0);
}
