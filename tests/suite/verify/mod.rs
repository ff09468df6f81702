//! `lakefeed verify` passes equal data, and names every row that is not.

mod feeds;

use std::{
    fs,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use mysql::prelude::Queryable;
use serde_json::{Value, json};

use crate::support::{
    Feed, Flavor, Lake, Outcome, Running, Server, lakefeed, on_servers, source_uri,
};

fn root_uri(server: &Server) -> String {
    format!("mysql://root@127.0.0.1:{}/", server.port())
}

fn command(source: &Server, target: &str, arguments: &[&str]) -> Command {
    let mut command = lakefeed(&[
        "verify",
        "--source-uri",
        &source_uri(source),
        "--target-uri",
        target,
        "--json",
    ]);
    command.args(arguments);
    command
}

/// The tables that are not equal, each with its problem or its differences.
#[track_caller]
fn findings(source: &Server, target: &str, arguments: &[&str]) -> Value {
    let outcome = Outcome::of(&mut command(source, target, arguments));
    let report: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    let mut findings = serde_json::Map::new();
    for table in report["tables"].as_array().unwrap() {
        let differences = table["differences"].as_array().unwrap().iter().map(|difference| {
            let key = difference["key"]
                .as_object()
                .unwrap()
                .values()
                .map(|value| value.as_str().unwrap());
            format!(
                "{} {}",
                difference["kind"].as_str().unwrap(),
                key.collect::<Vec<_>>().join(" ")
            )
        });
        let mut found: Vec<_> =
            differences.chain(table["problem"].as_str().map(str::to_owned)).collect();
        found.sort();
        if !found.is_empty() {
            findings.insert(table["table"].as_str().unwrap().to_owned(), found.into());
        }
    }
    outcome.failed(i32::from(!findings.is_empty()), &[]);
    findings.into()
}

const SHAPES: &str = r#"SET NAMES utf8mb4; CREATE DATABASE d CHARSET utf8mb4; USE d;
    CREATE TABLE pairs (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9), u INT UNIQUE, g INT AS (id + 1) STORED);
    INSERT INTO pairs (id, a, b, u) VALUES (1, 'ab', 'c', 1), (2, NULL, 'x', 2), (3, 'p', 'q', 3), (4, 'q', 'p', 4), (5, '', '', 5);
    CREATE TABLE worded (k VARCHAR(9), n INT, f FLOAT, PRIMARY KEY (k, n));
    INSERT INTO worded VALUES ('a', 1, 0.1), ('B', 1, 0.2), ('B', 2, 0.3), ('c', 1, 0.4), ('it''s', 1, NULL);
    CREATE TABLE bag (n INT, t TEXT); INSERT INTO bag VALUES (1, 'x'), (1, 'x'), (2, NULL), (3, 'y');
    CREATE TABLE nothing (id INT PRIMARY KEY)"#;

const DAMAGE: &str = "SET sql_log_bin = 0; USE d;
    UPDATE pairs SET a = 'a', b = 'bc' WHERE id = 1; UPDATE pairs SET a = '' WHERE id = 2;
    UPDATE pairs SET u = u + 10 WHERE id IN (3, 4); UPDATE pairs SET u = 17 - u WHERE id IN (3, 4);
    UPDATE worded SET k = 'A' WHERE k = 'a'; DELETE FROM worded WHERE n = 2; INSERT INTO worded VALUES ('zz', 9, 0);
    INSERT INTO bag VALUES (3, 'y'); DELETE FROM bag WHERE n = 1 LIMIT 1; INSERT INTO nothing VALUES (0)";

fn damage_found() -> Value {
    json!({
        "bag": ["extra 3 'y'", "missing 1 'x'"],
        "nothing": ["extra 0"],
        "pairs": ["changed 1", "changed 2", "changed 3", "changed 4"],
        "worded": ["extra 'A' 1", "extra 'zz' 9", "missing 'B' 2", "missing 'a' 1"],
    })
}

on_servers!(every_difference_is_named_and_repaired: mysql84, mysql57, mariadb);
fn every_difference_is_named_and_repaired(flavor: Flavor) {
    let (source, target) = (Server::start(Flavor::Mysql84, &[]), Server::start(flavor, &[]));
    source.sql(&format!("SET sql_log_bin = 0; {SHAPES}; CREATE TABLE j (id INT PRIMARY KEY, j JSON); INSERT INTO j VALUES (1, '{{\"a\": 1, \"b\": 2}}')"));
    target.sql(&format!("{SHAPES}; CREATE TABLE j (id INT PRIMARY KEY, j JSON); INSERT INTO j VALUES (1, '{{\"b\":2,\"a\":1}}')"));
    let uri = root_uri(&target);
    assert_eq!(findings(&source, &uri, &["--chunk-size", "2"]), json!({}));

    target.sql(DAMAGE);
    for (checksum, chunk_size) in [("crc32", "100"), ("md5", "1"), ("sha1", "2"), ("xxh3", "3")] {
        let found = findings(&source, &uri, &["--checksum", checksum, "--chunk-size", chunk_size]);
        assert_eq!(found, damage_found(), "{checksum}");
    }
    let narrowed = [
        "--tables",
        "d.p*,d.bag",
        "--ignore-tables",
        "d.bag",
        "--columns",
        "A",
        "--where",
        "id > 1 -- why",
    ];
    assert_eq!(findings(&source, &uri, &narrowed), json!({"pairs": ["changed 2"]}));

    let file = tempfile::NamedTempFile::new().unwrap();
    findings(&source, &uri, &["--datafix", "file", "--fix-file", file.path().to_str().unwrap()]);
    assert_eq!(findings(&source, &uri, &[]), damage_found(), "a file changes nothing");
    target.script(&fs::read(&file).unwrap());
    assert_eq!(findings(&source, &uri, &[]), json!({}));
    target.sql(DAMAGE);
    findings(&source, &uri, &["--datafix", "table", "--chunk-size", "1"]);
    assert_eq!(findings(&source, &uri, &[]), json!({}));

    target.sql("USE d; RENAME TABLE bag TO sack; ALTER TABLE pairs DROP b; ALTER TABLE worded MODIFY f DOUBLE");
    let problems = json!({
        "bag": ["the target has no such table"],
        "pairs": ["the target has no column `b`"],
        "sack": ["only the target has it"],
        "worded": ["the column `f` has another type in the target"],
    });
    assert_eq!(findings(&source, &uri, &["--patience", "0"]), problems);
    Outcome::of(&mut command(&source, &uri, &["--tables", "typo.*"])).refused(2, &["--tables"]);
    Outcome::of(&mut command(&source, &root_uri(&source), &[])).refused(2, &["the source itself"]);
}

on_servers!(json_that_is_text_at_one_end_keeps_every_digit: mariadb);
fn json_that_is_text_at_one_end_keeps_every_digit(flavor: Flavor) {
    let (mysql, mariadb) = (Server::start(Flavor::Mysql84, &[]), Server::start(flavor, &[]));
    let create =
        "SET sql_log_bin = 0; CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, j JSON);
        INSERT INTO d.t VALUES (1, JSON_ARRAY(0.12345678901234567890))";
    [&mysql, &mariadb].iter().for_each(|server| server.sql(create));
    for (source, target, number) in
        [(&mysql, &mariadb, "0.12345678901234567891"), (&mariadb, &mysql, "0.12345678901234567892")]
    {
        source.sql(&format!("SET sql_log_bin = 0; UPDATE d.t SET j = JSON_ARRAY({number})"));
        let uri = root_uri(target);
        assert_eq!(findings(source, &uri, &["--patience", "0"]), json!({"t": ["changed 1"]}));
        findings(source, &uri, &["--patience", "0", "--datafix", "table"]);
        assert_eq!(target.value("SELECT j FROM d.t"), format!("[{number}]"));
        assert_eq!(findings(source, &uri, &[]), json!({}));
    }
}

on_servers!(names_comments_and_keys_are_not_taken_for_anything_else: mariadb);
fn names_comments_and_keys_are_not_taken_for_anything_else(flavor: Flavor) {
    let source = Server::start(flavor, &[]);
    let target = Server::start(flavor, &["--lower-case-table-names=1"]);
    source.sql(
        "CREATE DATABASE Shop; CREATE TABLE Shop.Orders (k VARCHAR(9) PRIMARY KEY)
         COMMENT 'not WITH SYSTEM VERSIONING yet'; INSERT INTO Shop.Orders VALUES ('a')",
    );
    let uri = root_uri(&target);
    Feed::between(&source_uri(&source), &uri).catch_up();
    assert_eq!(findings(&source, &uri, &[]), json!({}));

    target.sql("INSERT INTO shop.orders VALUES ('\u{1b}[2J')");
    let arguments = ["verify", "--source-uri", &source_uri(&source), "--target-uri", &uri];
    let report = Outcome::of(&mut lakefeed(&arguments)).failed(1, &[]).stdout;
    assert!(report.contains("[2J") && !report.contains('\u{1b}'), "{report}");

    source.sql("SET sql_log_bin = 0; CREATE TABLE Shop.orders LIKE Shop.Orders");
    let found = findings(&source, &uri, &["--datafix", "table"]).to_string();
    assert_eq!(found.matches("lower_case_table_names").count(), 2, "{found}");
    assert_eq!(target.value("SELECT COUNT(*) FROM shop.orders"), "2");
}

on_servers!(a_lake_in_any_format_is_compared_with_its_source: mysql84);
fn a_lake_in_any_format_is_compared_with_its_source(flavor: Flavor) {
    let source = Server::start(flavor, &[]);
    source.sql(&format!("{SHAPES}; {}", DAMAGE.replace("SET sql_log_bin = 0;", "")));
    let lakes = ["csv", "canal-json", "parquet"].map(|protocol| {
        let lake = Lake::local();
        Feed::new(&source, &lake).sink_parameters(&format!("protocol={protocol}")).catch_up();
        assert_eq!(findings(&source, &lake.uri(), &[]), json!({}));
        lake
    });
    let changes_only = Lake::local();
    Feed::new(&source, &changes_only).without_snapshot().catch_up();
    assert_eq!(
        findings(&source, &changes_only.uri(), &["--patience", "0"]).as_object().unwrap().len(),
        4,
        "no table passes unread"
    );

    source.sql(&format!("SET sql_log_bin = 0; DROP DATABASE d; {SHAPES}"));
    for lake in &lakes {
        assert_eq!(findings(&source, &lake.uri(), &[]), damage_found());
    }
    let some = ["--tables", "d.pairs", "--where", "id IN (2, 5)"];
    assert_eq!(findings(&source, &lakes[0].uri(), &some), json!({"pairs": ["changed 2"]}));
}

on_servers!(a_live_feed_raises_no_false_alarm_and_hides_no_true_one: mysql84, mariadb);
fn a_live_feed_raises_no_false_alarm_and_hides_no_true_one(flavor: Flavor) {
    let (source, fed, replica, lake) = (
        Server::start(flavor, &[]),
        Server::start(flavor, &[]),
        Server::start(flavor, &[]),
        Lake::local(),
    );
    source.sql("CREATE DATABASE d; USE d; CREATE TABLE t (id INT PRIMARY KEY, n INT); CREATE TABLE bag (n INT); INSERT INTO t VALUES (1000, 0)");
    replica.follow(&source);
    let feeds = [
        Feed::new(&source, &lake).sink_parameters("flush-interval=1s"),
        Feed::between(&source_uri(&source), &root_uri(&fed)),
    ];
    feeds.iter().for_each(|feed| drop(feed.catch_up()));
    let running = feeds.each_ref().map(Feed::spawn);
    let (targets, done) =
        ([lake.uri(), root_uri(&fed), root_uri(&replica)], AtomicBool::new(false));
    thread::scope(|threads| {
        let churn = threads.spawn(|| {
            let (mut connection, mut random) = (source.connect(), fastrand::Rng::with_seed(1));
            for n in (1..30_000).take_while(|_| !done.load(Ordering::Relaxed)) {
                let id = random.u32(..20);
                let statement = match n % 4 {
                    0 => format!("DELETE FROM d.t WHERE id = {id}"),
                    1 => format!("INSERT INTO d.bag VALUES ({id})"),
                    _ => format!(
                        "INSERT INTO d.t VALUES ({id}, {n}) ON DUPLICATE KEY UPDATE n = {n}"
                    ),
                };
                connection.query_drop(statement).unwrap();
                thread::sleep(std::time::Duration::from_millis(2));
            }
        });
        let patient = ["--patience", "60", "--chunk-size", "5"];
        let equal = targets.each_ref().map(|target| findings(&source, target, &patient));
        source.sql("SET sql_log_bin = 0; UPDATE d.t SET n = 1 WHERE id = 1000");
        let unequal = targets.each_ref().map(|target| findings(&source, target, &patient));
        done.store(true, Ordering::Relaxed);
        churn.join().unwrap();
        assert_eq!(equal, [(); 3].map(|()| json!({})));
        assert_eq!(unequal, [(); 3].map(|()| json!({"t": ["changed 1000"]})));
    });

    // A target that has stopped is not excused.
    running.into_iter().for_each(|running| drop(running.stop()));
    feeds.iter().for_each(|feed| drop(feed.catch_up()));
    source.sql("INSERT INTO d.t VALUES (2000, 0)");
    for target in &targets[..2] {
        assert_eq!(
            findings(&source, target, &["--patience", "0"]),
            json!({"t": ["changed 1000", "missing 2000"]})
        );
    }
}

on_servers!(a_replica_that_was_only_read_later_than_its_source_is_equal: mariadb);
fn a_replica_that_was_only_read_later_than_its_source_is_equal(flavor: Flavor) {
    let (source, target) = (Server::start(flavor, &[]), Server::start(flavor, &[]));
    let tables = "CREATE DATABASE d; USE d; CREATE TABLE t (id INT PRIMARY KEY);
        CREATE TABLE bag (n INT); INSERT INTO bag VALUES (4)";
    let rows = "INSERT INTO d.t VALUES (1); INSERT INTO d.bag VALUES (4)";
    source.sql(&format!("SET sql_log_bin = 0; {tables}"));
    target.sql(&format!("{tables}; {rows}"));
    source.sql(&format!("{rows}; DELETE FROM d.t; DELETE FROM d.bag LIMIT 1"));

    // The target has nothing left to apply once the source has got to where it is.
    let mut verify =
        Running::spawn(&mut command(&source, &root_uri(&target), &["--patience", "600"]));
    verify.wait_for_log("the target is behind");
    source.sql(rows);
    verify.wait().succeeded();
}

on_servers!(since_and_resume_read_only_what_they_must: mysql84);
fn since_and_resume_read_only_what_they_must(flavor: Flavor) {
    let (source, target) = (Server::start(flavor, &[]), Server::start(flavor, &[]));
    for server in [&source, &target] {
        server.create_numbered(&["t"]);
        server.insert_numbered("t", 1..=400);
    }
    let (uri, directory) = (root_uri(&target), tempfile::tempdir().unwrap());
    let progress = directory.path().join("progress");
    let resuming = ["--resume", progress.to_str().unwrap(), "--chunk-size", "10", "--threads", "1"];
    let mut slowly =
        Running::spawn(command(&source, &uri, &resuming).args(["--max-rows-per-second", "20"]));
    slowly.wait_until("a chunk is equal", || {
        fs::read_to_string(&progress).is_ok_and(|text| text.lines().count() > 2)
    });
    slowly.kill();

    target.sql("UPDATE d.t SET filler = 'other' WHERE id IN (1, 400)");
    Outcome::of(command(&source, &uri, &resuming).args(["--where", "id > 0"]))
        .refused(2, &["progress"]);
    assert_eq!(findings(&source, &uri, &resuming), json!({"t": ["changed 400"]}));
    assert!(!progress.exists());

    let since = source.value("SELECT DATE_FORMAT(UTC_TIMESTAMP(6), '%Y-%m-%dT%H:%i:%s.%fZ')");
    source
        .sql("DO SLEEP(0.01); UPDATE d.t SET id = 500 WHERE id = 7; DELETE FROM d.t WHERE id = 8");
    let found = findings(&source, &uri, &["--since", &since, "--patience", "0"]);
    assert_eq!(found, json!({"t": ["extra 7", "extra 8", "missing 500"]}));
}

#[test]
fn a_lake_is_checked_against_its_own_manifests() {
    for parameters in ["protocol=csv", "protocol=parquet&layout=hive"] {
        let lake = Lake::local();
        Feed::between(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/binlog"), &lake.uri())
            .sink_parameters(parameters)
            .catch_up();
        Outcome::of(&mut lakefeed(&["compact", "--storage", &lake.uri()])).succeeded();
        let audit =
            || Outcome::of(&mut lakefeed(&["verify", "--target-uri", &lake.uri(), "--json"]));
        audit().succeeded();

        let find = |pattern: &str| {
            glob::glob(&format!("{}/{pattern}", lake.path().display()))
                .unwrap()
                .next()
                .unwrap()
                .unwrap()
        };
        let [data, schema, base] =
            ["shop/**/CDC0*", "**/schema_*.json", "_base/**/*.parquet"].map(find);
        let mut bytes = fs::read(&data).unwrap();
        bytes[7] ^= 1;
        fs::write(&data, bytes).unwrap();
        let strays = [data.with_file_name("CDC9.csv"), lake.path().join("z.csv")];
        strays.iter().for_each(|stray| fs::write(stray, "").unwrap());
        [&schema, &base].iter().for_each(|file| fs::remove_file(file).unwrap());

        let report: Value = serde_json::from_str(&audit().failed(1, &[]).stdout).unwrap();
        let within = |path: &std::path::PathBuf| json!(path.strip_prefix(lake.path()).unwrap());
        assert_eq!(report["altered"], json!([within(&data)]));
        assert_eq!(report["missing"], json!([within(&schema), within(&base)]));
        assert_eq!(report["extra"], json!(strays.each_ref().map(within)));
    }
}
