//! The Glue Data Catalog, against moto. DuckDB reads the tables as the catalog describes them.
#![cfg(feature = "glue")]

pub mod catalog;
mod moves;

use std::{fs, ops::Range, process::Command};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{
    files::EXAMPLE,
    support::{Feed, Flavor, Lake, Outcome, Server, lakefeed, on_servers},
};
use catalog::{Catalog, KEYS, columns, text, with_keys};

const PARQUET: &str = "protocol=parquet";
const NOBODY_THERE: &str = "[catalog.glue]\nendpoint = 'http://127.0.0.1:1'\n";
const OURS: [&str; 5] = [
    "_op string",
    "_commit_ts bigint",
    "_seq bigint",
    "_is_update boolean",
    "_commit_time timestamp",
];

fn from_the_start(server: &Server, lake: &Lake) -> Feed {
    Feed::new(server, lake).starting_at("earliest")
}

/// The days are yet to come, since a commit ts never falls.
fn a_row_a_day(table: &str, days: Range<u32>) -> String {
    let at = |day| 2_100_000_000 + day * 86_400;
    days.map(|day| format!("SET timestamp = {}; INSERT INTO {table} VALUES (1);", at(day)))
        .collect()
}

fn comment<'a>(table: &'a Value, column: &str) -> &'a str {
    let columns = table["StorageDescriptor"]["Columns"].as_array().unwrap();
    text(&columns.iter().find(|c| c["Name"] == column).unwrap()["Comment"])
}

on_servers!(parquet_tables_follow_ddl_and_stay_queryable_in_moto_and_duckdb: mysql84);
fn parquet_tables_follow_ddl_and_stay_queryable_in_moto_and_duckdb(flavor: Flavor) {
    let (server, lake, catalog) = (Server::start(flavor, &[]), Lake::local(), Catalog::start());
    let feed = catalog.attach(from_the_start(&server, &lake), PARQUET);
    server.sql(
        "CREATE DATABASE d; USE d;
         CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(6,2), note TEXT, Old_Name INT);
         CREATE TABLE dropped (id INT); CREATE TABLE moved (id INT); CREATE TABLE unused (id INT);
         CREATE TABLE retyped (id INT);
         INSERT INTO t VALUES (1, 9999.99, 'two\nlines', 10);
         INSERT INTO dropped VALUES (1); INSERT INTO moved VALUES (1); INSERT INTO retyped VALUES (1);
         CREATE DATABASE e; CREATE TABLE e.t (id INT); INSERT INTO e.t VALUES (5)",
    );
    assert!(!feed.catch_up().stderr.contains("WARN"));
    assert_eq!(catalog.tables("d"), ["dropped", "moved", "retyped", "t", "unused"]);
    let first = ["id int", "price decimal(6,2)", "note string", "old_name int"];
    assert_eq!(columns(&catalog.table("d.t")), [&first[..], &OURS].concat());

    server.sql(
        "USE d;
         ALTER TABLE t MODIFY price DECIMAL(9,2), MODIFY id BIGINT;
         INSERT INTO t VALUES (5000000000, 9999999.99, 'wide', 20);
         ALTER TABLE t DROP note, RENAME COLUMN Old_Name TO new_name, ADD flag TINYINT FIRST;
         INSERT INTO t VALUES (1, 3, 0.5, 30);
         DROP TABLE dropped, unused; DROP DATABASE e;
         RENAME TABLE moved TO arrived; INSERT INTO arrived VALUES (2);
         ALTER TABLE retyped MODIFY id TEXT; INSERT INTO retyped VALUES ('two')",
    );
    let log = feed.catch_up().stderr;
    let earlier = &catalog.tables("d")[4];
    assert_eq!(catalog.tables("d"), ["arrived", "dropped", "moved", "retyped", earlier, "t"]);
    assert!(earlier.starts_with("retyped__v") && log.contains(earlier), "{log}");
    let table = catalog.table("d.t");
    let widest = ["id bigint", "price decimal(9,2)", "note string", "old_name int"];
    assert_eq!(columns(&table), [&widest[..], &OURS, &["flag tinyint", "new_name int"]].concat());
    assert!(comment(&table, "old_name").ends_with("renamed to new_name"));
    assert!(text(&catalog.table("d.dropped")["Description"]).contains("dropped or renamed"));
    assert!(text(&catalog.table("d.arrived")["Description"]).contains("it was `d`.`moved`"));
    let ids = "SELECT id FROM t";
    catalog.assert_queries(&[
        (
            "d.t",
            "SELECT _op, id, price, note, old_name, new_name, flag FROM t ORDER BY _commit_ts",
            &[
                "I 1 9999.99 two\nlines 10 NULL NULL",
                "I 5000000000 9999999.99 wide 20 NULL NULL",
                "I 3 0.50 NULL NULL 30 1",
            ],
        ),
        ("d.dropped", ids, &["1"]),
        ("e.t", ids, &["5"]),
        ("d.moved", ids, &["1"]),
        ("d.arrived", ids, &["2"]),
        ("d.retyped", ids, &["two"]),
        (&format!("d.{earlier}"), ids, &["1"]),
    ]);

    // A run with nothing new writes nothing.
    let before = catalog.calls().len();
    feed.catch_up();
    assert!(catalog.calls()[before..].iter().all(|call| call.starts_with("Get")));

    // What another program breaks is mended, and what it adds is kept.
    let mut input = json!({ "Name": "t", "Parameters": table["Parameters"] });
    input["Parameters"]["owner"] = "sales".into();
    catalog.call("UpdateTable", json!({ "DatabaseName": "d", "TableInput": input }));
    let values = &catalog.partitions("d.t")[0]["Values"];
    let partition = json!({ "DatabaseName": "d", "TableName": "t", "PartitionValueList": values, "PartitionInput": { "Values": values } });
    catalog.call("UpdatePartition", partition);
    assert_eq!(columns(&catalog.partitions("d.t")[0]), [""; 0]);
    feed.catch_up();
    assert_eq!(columns(&catalog.table("d.t")), columns(&table));
    assert_eq!(catalog.table("d.t")["Parameters"]["owner"], "sales");
    assert_eq!(columns(&catalog.partitions("d.t")[0]), [&first[..], &OURS].concat());
}

on_servers!(text_tables_follow_ddl_and_a_change_of_format_in_moto_and_duckdb: mariadb);
fn text_tables_follow_ddl_and_a_change_of_format_in_moto_and_duckdb(flavor: Flavor) {
    let (server, lake, catalog) = (Server::start(flavor, &[]), Lake::local(), Catalog::start());
    let options =
        "[sink.csv]\ndelimiter = '|'\noutput-field-header = true\ninclude-commit-ts = true\n";
    let csv = catalog.attach(from_the_start(&server, &lake), "protocol=csv");
    let csv = csv.config(&format!("{options}{}", catalog.config()));
    server.sql(
        r#"CREATE DATABASE d; USE d; CREATE TABLE t (id INT PRIMARY KEY, a TEXT, _op INT);
         INSERT INTO t VALUES (1, 'x|"y"', 7);
         ALTER TABLE t CHANGE a b TEXT, ADD Extra INT; INSERT INTO t VALUES (2, 'z', 8, NULL);
         ALTER TABLE t DROP b; INSERT INTO t VALUES (3, 9, 30)"#,
    );
    csv.catch_up().failed(0, &["line break, Athena splits the row", "protocol=parquet"]);
    assert_eq!(catalog.tables("d").len(), 2);

    let json = "protocol=canal-json&enable-tidb-extension=true";
    let json = catalog.attach(from_the_start(&server, &lake), json);
    let json = json.config(&format!("sink.date-separator = 'month'\n{}", catalog.config()));
    json.catch_up();
    server.sql("UPDATE d.t SET Extra = 31 WHERE id = 3; ALTER TABLE d.t DROP _op; DELETE FROM d.t WHERE id = 3");
    assert!(!json.catch_up().stderr.contains("line break"));
    let tables: Vec<_> = catalog.tables("d").iter().map(|name| format!("d.{name}")).collect();
    assert_eq!(tables.len(), 3);
    catalog.assert_queries(&[
        (
            &tables[1],
            "SELECT _op, _table, id, b, _op_, extra FROM t ORDER BY _commit_ts",
            &[r#"I t 1 x|"y" 7 NULL"#, r"I t 2 z 8 \N"],
        ),
        (&tables[2], "SELECT _database, id, _op_, extra FROM t", &["d 3 9 30"]),
        (
            "d.t",
            "SELECT type, old[1]['extra'], data[1]['extra'], pknames[1], length(commit_month)
             FROM t ORDER BY _tidb.committs",
            &["UPDATE 30 31 id 7", "DELETE NULL 31 id 7"],
        ),
    ]);
}

on_servers!(names_comments_batches_and_pages_keep_to_the_limits_that_moto_lacks: mariadb);
fn names_comments_batches_and_pages_keep_to_the_limits_that_moto_lacks(flavor: Flavor) {
    let (server, lake, catalog) = (Server::start(flavor, &[]), Lake::local(), Catalog::start());
    let feed = catalog.attach(from_the_start(&server, &lake), PARQUET);
    let feed = feed.config(&format!("{}database-prefix = 'lake_'", catalog.config()));
    let (long, name) = ("é".repeat(300), "订".repeat(40));
    server.sql(&format!(
        "CREATE DATABASE `My-Db` CHARSET utf8mb4; CREATE DATABASE my_db; CREATE TABLE `My-Db`.days (id INT);
         CREATE TABLE `My-Db`.Days (`Unit Price` INT COMMENT 'a\nb{long}', `a,b` INT) COMMENT '{}';
         CREATE TABLE `My-Db`.`{name}` (id INT)",
        long.repeat(5)
    ));
    server.sql(&String::from_iter((0..21).map(|n| format!("CREATE TABLE my_db.t{n} (id INT);"))));
    server.sql(&a_row_a_day("`My-Db`.days", 0..105));
    feed.catch_up().failed(0, &["lacks the column \"a,b\""]);

    let (databases, tables) = (catalog.databases(), catalog.tables("lake_my_db"));
    assert!(
        matches!(&databases[..], [first, second] if first == "lake_my_db" && second.starts_with("lake_my_db_"))
    );
    assert_eq!((tables.len(), catalog.tables(&databases[1]).len()), (3, 21));
    assert_eq!(catalog.partitions("lake_my_db.days").len(), 105);
    let table = catalog.table(&format!("lake_my_db.{}", tables[1]));
    assert_eq!(table["Parameters"]["lakefeed.source"], "`My-Db`.`Days`");
    assert_eq!(comment(&table, "unit price"), format!("a b{}...", "é".repeat(124)));

    // Only a reader of every page finds the last table, and that no partition is missing.
    let before = catalog.calls().len();
    server.sql("DROP TABLE my_db.t9");
    let last = json!({ "DatabaseName": databases[1], "Name": "t9" });
    let mut input = catalog.call("GetTable", last.clone())["Table"].take();
    input = json!({ "Name": "t9", "Parameters": input["Parameters"] });
    catalog.call("DeleteTable", last);
    catalog.call("CreateTable", json!({ "DatabaseName": databases[1], "TableInput": input }));
    feed.catch_up();
    let mut writes = catalog.calls().split_off(before);
    writes.retain(|call| !call.starts_with("Get"));
    assert_eq!(writes, ["DeleteTable"]);
}

on_servers!(expired_days_leave_moto_and_a_clean_that_is_behind_undoes_nothing: mariadb);
fn expired_days_leave_moto_and_a_clean_that_is_behind_undoes_nothing(flavor: Flavor) {
    let (server, lake, catalog) = (Server::start(flavor, &[]), Lake::local(), Catalog::start());
    let feed = catalog.attach(from_the_start(&server, &lake), PARQUET);
    let shell = |script: &str| {
        let mut sh = Command::new("sh");
        Outcome::of(sh.args(["-ec", script]).current_dir(lake.path())).succeeded();
    };
    let clean_with = |days: u32, catalog_config: &str| {
        let config = NamedTempFile::new().unwrap();
        let expiry = format!("[sink.cloud-storage-config]\nfile-expiration-days = {days}\n");
        fs::write(&config, expiry + catalog_config).unwrap();
        let mut clean = lakefeed(&["clean", "--storage", &lake.uri(), "--config"]);
        Outcome::of(clean.arg(config.path()).envs(KEYS))
    };
    let clean = || clean_with(2, &catalog.config());
    server.sql(
        "CREATE DATABASE d; USE d; CREATE TABLE t (id INT); CREATE TABLE idle (id INT);
         CREATE TABLE gone (id INT); INSERT INTO idle VALUES (1); INSERT INTO gone VALUES (1);
         DROP TABLE gone",
    );
    server.sql(&a_row_a_day("d.t", 0..30));
    feed.catch_up();
    shell("find d -type f -exec touch -t 200101010000 {} +");
    let all = catalog.partitions("d.t");

    // The files go even so, and the next clean sees to the catalog.
    catalog.set_faults(&[("", "AccessDeniedException")]);
    let refused = clean().refused(3, &["after the clean", "AccessDeniedException"]);
    assert!(refused.stdout.contains("Removed 29 files"), "{}", refused.stdout);
    catalog.set_faults(&[]);
    clean().succeeded();
    assert_eq!(catalog.partitions("d.t"), all[27..]);
    assert_eq!(catalog.tables("d"), ["idle", "t"]);
    assert_eq!(catalog.partitions("d.idle").len(), 0);

    // A running feed notices an expiry that knew nothing of the catalog.
    let before = catalog.calls().len();
    let mut running = feed.clone().eager().spawn();
    running.wait_until("it has read the lake", || catalog.calls().len() > before);
    clean_with(1, "").succeeded();
    running.wait_until("the partition goes", || catalog.partitions("d.t") == all[28..]);
    running.stop();

    // With these records back in place, a clean is one that read the lake before the feed went on.
    shell("cp -R _lakefeed before");
    server.sql(&a_row_a_day("d.t", 30..31));
    server.sql("ALTER TABLE d.idle ADD n INT; INSERT INTO d.idle VALUES (2, 2)");
    feed.catch_up();
    let listed = || ["d.t", "d.idle"].map(|name| (catalog.table(name), catalog.partitions(name)));
    let newest = listed();
    assert_eq!((newest[0].1.len(), newest[1].1.len()), (3, 1));
    shell("rm -r _lakefeed; mv before _lakefeed");
    clean().succeeded();
    assert_eq!(listed(), newest);
}

on_servers!(export_goes_on_while_moto_fails_and_the_catalog_catches_up: mariadb);
fn export_goes_on_while_moto_fails_and_the_catalog_catches_up(flavor: Flavor) {
    let (server, lake, catalog) = (Server::start(flavor, &[]), Lake::local(), Catalog::start());
    let feed = catalog.attach(from_the_start(&server, &lake).eager(), PARQUET);
    let has_file = |table: &str| lake.read().objects.keys().any(|path| path.starts_with(table));
    let create =
        |name| server.sql(&format!("CREATE TABLE {name} (id INT); INSERT INTO {name} VALUES (1)"));
    server.sql("CREATE DATABASE d; CREATE DATABASE e");

    catalog.set_faults(&[("", "InternalServiceException")]);
    let mut running = feed.spawn();
    create("d.first");
    running.wait_for_log("the Glue catalog falls behind");
    create("e.second");
    running.wait_until("rows are exported during the outage", || has_file("e/second/"));
    assert_eq!(catalog.databases(), [""; 0]);

    // One table that keeps failing holds up no other.
    catalog.set_faults(&[(r#""first""#, "InternalServiceException")]);
    running.wait_until("the other is listed", || catalog.partitions("e.second").len() == 1);
    catalog.set_faults(&[]);
    running.wait_for_log("the Glue catalog has caught up");
    assert_eq!(catalog.partitions("d.first").len(), 1);

    catalog.set_faults(&[("", "silence")]);
    create("d.third");
    running.wait_until("rows are exported while Glue is silent", || has_file("d/third/"));
    running.stop().failed(0, &["may be behind the lake until the next run: Glue gave no answer"]);
    catalog.set_faults(&[]);
    feed.catch_up();
    assert_eq!(catalog.partitions("d.third").len(), 1);
}

#[test]
#[ignore = "needs a server: use tests/run"]
fn a_refusal_by_moto_or_a_name_in_use_leaves_out_only_that_table() {
    let (lake, catalog) = (Lake::local(), Catalog::start());
    let feed = catalog.attach(Feed::between(EXAMPLE, &lake.uri()), PARQUET);
    assert!(!feed.check().succeeded().stdout.contains("Glue"));
    catalog.set_faults(&[("", "AccessDeniedException")]);
    let findings = feed.check().succeeded().stdout;
    assert!(findings.contains("AccessDeniedException") && findings.contains("docs/glue.md"));
    assert_eq!(catalog.databases(), [""; 0]);

    catalog.set_faults(&[("CreateTable .*customers", "AccessDeniedException")]);
    feed.catch_up().failed(0, &["`shop`.`customers`: AccessDeniedException", "docs/glue.md"]);
    assert_eq!(catalog.tables("shop"), ["orders"]);

    catalog.set_faults(&[]);
    catalog.call(
        "CreateTable",
        json!({ "DatabaseName": "shop", "TableInput": { "Name": "customers" } }),
    );
    let before = ["shop.customers", "shop.orders"].map(|name| catalog.table(name));
    feed.catch_up().failed(0, &["`shop`.`customers` is left out", "database-prefix"]);
    let other_lake = Lake::local();
    let other = catalog.attach(Feed::between(EXAMPLE, &other_lake.uri()), PARQUET);
    other.catch_up().failed(0, &["`shop`.`orders` is left out"]);
    assert_eq!(["shop.customers", "shop.orders"].map(|name| catalog.table(name)), before);

    // As when a request that was given up lands just before its repeat.
    catalog.set_faults(&[("CreateTable", "twice")]);
    other.config(&format!("{}database-prefix = 'own_'", catalog.config())).catch_up();
    assert!(!catalog.partitions("own_shop.orders").is_empty());
}

#[test]
fn a_config_that_the_catalog_cannot_serve_is_refused_before_anything_is_written() {
    let lake = Lake::local();
    for (parameters, config, words) in [
        ("layout=ticdc", NOBODY_THERE.to_owned(), "add layout=hive"),
        (
            "layout=hive",
            format!("{NOBODY_THERE}[sink.csv]\ndelimiter = '||'"),
            "sink.csv.delimiter",
        ),
        ("layout=hive", format!("{NOBODY_THERE}database-prefix = 'My-'"), "database-prefix"),
        ("layout=hive", format!("{NOBODY_THERE}region = 'EU (Ireland)'"), "eu-west-1"),
        ("layout=hive", NOBODY_THERE.replace("http://", ""), "http:// or https://"),
    ] {
        let feed = with_keys(Feed::between(EXAMPLE, &lake.uri()));
        let feed = feed.sink_parameters(parameters).config(&config);
        feed.try_catch_up().refused(2, &[words]);
        feed.check().refused(2, &[words]);
    }
    assert_eq!(lake.path().read_dir().unwrap().count(), 0);
}

#[test]
fn missing_credentials_and_files_that_cannot_be_listed_are_named() {
    let lake = Lake::local();
    let feed = Feed::between(EXAMPLE, &lake.uri());
    feed.catch_up();
    let feed = feed.sink_parameters("layout=hive").config(NOBODY_THERE);
    feed.catch_up().failed(0, &["will not list files written under earlier settings"]);
    assert!(feed.check().succeeded().stdout.contains("found no AWS credentials"));
}
