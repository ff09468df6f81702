//! The recipes of `docs/operations.md`, judged by the source's own checksums.

mod awkward;
mod leaving;
mod lost_manifests;
mod other_feeds;

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    restore::{root_uri, state, two_servers},
    support::{Feed, Flavor, Lake, Outcome, Page, Server, on_servers, shell, source_uri},
};

const PAGE: &str = "docs/operations.md";
const KEYS: [&str; 3] = [
    "0123456789abcdef0123456789abcdef",
    "1123456789abcdef0123456789abcdef",
    "2123456789abcdef0123456789abcdef",
];

/// A shell with the page's variables, in a directory of its own.
pub struct Operator {
    directory: TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Operator {
    pub fn new(source: &str, sink: &str) -> Self {
        let variables = vec![("SOURCE", source.to_owned()), ("LAKE", sink.to_owned())];
        Self { directory: TempDir::new().unwrap(), variables }
    }

    pub fn set(&mut self, name: &'static str, value: &str) {
        self.variables.push((name, value.to_owned()));
    }

    pub fn configure(&self, toml: &str) {
        fs::write(self.directory.path().join("feed.toml"), toml).unwrap();
    }

    /// Runs the commands under that heading, and answers yes.
    #[track_caller]
    pub fn follow(&self, heading: &str) -> Outcome {
        let commands = Page::read(PAGE).section(heading).code("sh").remove(0);
        self.shell(&format!("exec <<< yes\n{commands}")).succeeded()
    }

    #[track_caller]
    pub fn shell(&self, commands: &str) -> Outcome {
        let mut shell = shell(&(Page::read(PAGE).code("sh").remove(0) + commands));
        Outcome::of(shell.envs(self.variables.iter().cloned()).current_dir(&self.directory))
    }

    #[track_caller]
    pub fn feed(&self) -> Outcome {
        self.shell("feed").succeeded()
    }
}

fn open_shop(server: &Server) {
    server.sql(
        "DROP DATABASE IF EXISTS shop; CREATE DATABASE shop; USE shop;
         CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(20));
         CREATE TABLE items LIKE orders; CREATE TABLE carts LIKE orders;
         INSERT INTO orders VALUES (1, 'a'), (2, 'b'), (3, 'c');
         INSERT INTO items SELECT * FROM orders; INSERT INTO carts SELECT * FROM orders",
    );
}

fn shop(server: &Server) -> Vec<String> {
    state(&mut server.connect(), "shop").unwrap()
}

fn checkpoint(lake: &Lake) -> u64 {
    lake.inspect()["checkpoint-ts"].as_u64().unwrap()
}

/// Into an emptied target. A ts of 0 is the lake's end.
#[track_caller]
fn try_restore(operator: &Operator, target: &Server, ts: u64) -> Outcome {
    target.sql("DROP DATABASE IF EXISTS shop");
    let uri = root_uri(target);
    operator.shell(&format!("lakefeed restore --storage $LAKE --sink-uri {uri} --target-ts {ts}"))
}

#[track_caller]
fn restored(operator: &Operator, target: &Server, ts: u64) -> Vec<String> {
    try_restore(operator, target, ts).succeeded();
    shop(target)
}

fn last(lake: &Lake, list: &str) -> Value {
    lake.inspect()[list].as_array().unwrap().last().unwrap().clone()
}

fn names(tables: &Value) -> Vec<&str> {
    tables.as_array().unwrap().iter().map(|name| name["table"].as_str().unwrap()).collect()
}

/// The item of the list that the error offers for `key`.
fn offered<'a>(outcome: &'a Outcome, key: &str) -> &'a str {
    let (_, rest) = outcome.stderr.split_once(&format!("{key} = [")).unwrap();
    rest.split_once(']').unwrap().0.trim_matches('\'')
}

on_servers!(a_resnapshot_replaces_rows_and_leaves_a_gap_that_restore_refuses: mariadb, mysql84);
fn a_resnapshot_replaces_rows_and_leaves_a_gap_that_restore_refuses(flavor: Flavor) {
    let ((source, target), lake) = (two_servers(flavor), Lake::local());
    let operator = Operator::new(&source_uri(&source), &lake.uri());
    let request =
        |which: &str| operator.shell(&format!("lakefeed resnapshot --storage $LAKE {which}"));
    open_shop(&source);
    request("--all").refused(3, &["holds no lake"]);
    operator.feed();
    request("--tables shop.orders,shop.odrers").refused(2, &["matches shop.odrers"]);
    request("--tables orders").refused(2, &["database.table"]);

    source.sql("SET sql_log_bin = 0; DELETE FROM shop.orders WHERE id = 1");
    source.sql("INSERT INTO shop.orders VALUES (4, 'waiting'); CREATE VIEW shop.one AS SELECT 1");
    operator.follow("A table differs from the source");
    assert_eq!(lake.checked().text("shop.orders").matches("waiting").count(), 2);
    assert_eq!(names(&last(&lake, "gaps")["tables"]), ["items", "orders"]);
    let (before, then) = (checkpoint(&lake), shop(&source));

    source.sql(
        "USE shop; DELETE FROM orders WHERE id = 2; ALTER TABLE orders ADD n INT DEFAULT 7 FIRST;
         RENAME TABLE items TO goods; DROP TABLE carts; CREATE TABLE later (id INT PRIMARY KEY);
         DROP VIEW one",
    );
    source.purge_binlogs();
    operator.shell("feed").refused(3, &["purged", "lakefeed resnapshot", "--all"]);
    let report = operator.follow("The binlog was purged").stdout;
    assert!(report.contains("gap ") && !report.contains("still open"), "{report}");
    let gap = last(&lake, "gaps");
    assert_eq!(names(&gap["tables"]), ["carts", "goods", "items", "later", "orders"]);
    assert_eq!((&gap["after"], &lake.inspect()["requests"]), (&json!(before), &json!([])));
    let until = gap["until"].as_u64().unwrap();
    for ts in [before + 1, until - 1] {
        try_restore(&operator, &target, ts).refused(3, &["cannot be restored"]);
    }
    assert_eq!(restored(&operator, &target, before), then);
    assert_eq!(restored(&operator, &target, until), shop(&source));

    lake.checked();
    source.sql("UPDATE shop.orders SET n = 8");
    operator.shell("feed; lakefeed compact --storage $LAKE").succeeded();
    assert!(try_restore(&operator, &target, 0).succeeded().stdout.contains("from a base image"));
    assert_eq!(shop(&target), shop(&source));
}

on_servers!(a_running_feed_takes_requests_and_a_killed_one_outlives_its_binlog: mariadb);
fn a_running_feed_takes_requests_and_a_killed_one_outlives_its_binlog(flavor: Flavor) {
    let ((source, target), lake) = (two_servers(flavor), Lake::local());
    let (operator, feed) =
        (Operator::new(&source_uri(&source), &lake.uri()), Feed::new(&source, &lake));
    let state_of = |server: &Server| state(&mut server.connect(), "d").unwrap();
    source.create_numbered(&["slow", "fast"]);
    feed.catch_up();
    let mut running = feed.clone().eager().spawn();
    running.wait_for_log("resuming the feed");
    for id in 1..=2 {
        source.sql(&format!("SET sql_log_bin = 0; INSERT INTO d.slow VALUES ({id}, '')"));
        operator.shell("lakefeed resnapshot --storage $LAKE --tables d.slow").succeeded();
        running.wait_for_id(&lake, "slow", id);
    }
    running.stop();

    // Files lie beyond the position, and the last one that was announced has not appeared.
    let mut doomed = feed.clone().by_size_only().spawn();
    source.insert_numbered("slow", 3..=3);
    source.sql("CREATE TABLE d.brief LIKE d.slow");
    source.sql("INSERT INTO d.fast VALUES (1, REPEAT('x', 2000))");
    doomed.wait_for_id(&lake, "fast", 1);
    doomed.kill();
    let announced = lake
        .read()
        .objects
        .into_keys()
        .filter(|path| path.starts_with("d/fast/") && path.contains("/CDC"));
    announced.for_each(|path| fs::remove_file(lake.path().join(path)).unwrap());
    source.sql("DROP TABLE d.brief");
    source.reset_binlog();
    source.insert_numbered("fast", 2..=3);
    feed.check().failed(1, &[]);
    operator.shell("lakefeed resnapshot --storage $LAKE --all").succeeded();
    feed.check().succeeded();
    let requests = format!("{}/_lakefeed/requests", lake.path().display());
    // As if the feed had died between meeting the request and removing it.
    operator
        .shell(&format!("cp -a {requests} kept; feed; mkdir -p {requests}; cp kept/* {requests}"))
        .succeeded();
    source.insert_numbered("fast", 4..=9);
    feed.catch_up();
    lake.checked().assert_ids("fast", 1..=9);
    assert_eq!(lake.inspect()["failovers"], json!([]));
    try_restore(&operator, &target, 0).succeeded();
    assert_eq!(state_of(&target), state_of(&source));
    operator.shell("lakefeed verify --target-uri $LAKE").succeeded();
}

on_servers!(skipping_gets_past_a_transaction_and_is_on_record: mariadb);
fn skipping_gets_past_a_transaction_and_is_on_record(flavor: Flavor) {
    let ((source, target), lake) = (two_servers(flavor), Lake::local());
    let mut operator = Operator::new(&source_uri(&source), &lake.uri());
    open_shop(&source);
    operator.feed();
    source.sql("SET binlog_format = STATEMENT; DELETE FROM shop.orders WHERE id = 1");
    let gtid = source.gtids();
    source.sql("INSERT INTO shop.orders VALUES (4, 'after')");
    let stopped = operator.shell("feed").refused(3, &["as a statement", "lakefeed resnapshot"]);
    assert_eq!(offered(&stopped, "ignore-txn-gtids"), gtid);
    operator.configure("[filter]\nignore-txn-gtids = ['0-1']");
    operator.shell("feed").refused(2, &["not one transaction"]);
    operator.set("GTID", &gtid);
    operator.follow("A transaction stops the feed");
    let skipped = last(&lake, "skipped");
    assert_eq!((&skipped["gtid"], names(&skipped["tables"])), (&json!(gtid), vec!["orders"]));
    try_restore(&operator, &target, 0).failed(0, &["which was skipped"]);
    assert_eq!(target.value("SELECT GROUP_CONCAT(id) FROM shop.orders"), "1,2,3,4");

    source.sql("SET binlog_row_image = MINIMAL; DELETE FROM shop.items WHERE id = 1");
    let stopped = operator.shell("feed").refused(3, &["without its column"]);
    let ts = stopped.stderr.split_once(", ts ").unwrap().1.split_once(':').unwrap().0;
    operator.configure(&format!("[filter]\nignore-txn-start-ts = [{ts}]"));
    operator.feed();
    assert_eq!(last(&lake, "skipped")["ts"].to_string(), ts);

    // The feed cannot follow the second of these, since it has not seen the first.
    source.sql("SET sql_log_bin = 0; ALTER TABLE shop.carts ADD unseen INT DEFAULT 5");
    source.sql("ALTER TABLE shop.carts CHANGE unseen seen INT DEFAULT 5");
    let stopped = operator.shell("feed").refused(3, &["cannot follow"]);
    source.sql("ALTER TABLE shop.items ADD quiet INT; INSERT INTO shop.items VALUES (9, '', 9)");
    let (first, rest) = (offered(&stopped, "ignore-txn-gtids"), source.gtids());
    let (origin, number) = rest.rsplit_once('-').unwrap();
    let second = format!("{origin}-{}", number.parse::<u64>().unwrap() - 1);
    operator.configure(&format!("[filter]\nignore-txn-gtids = ['{first}', '{second}']"));
    operator.feed();
    assert_eq!(last(&lake, "gaps")["cause"], "skip");
    let files = lake.checked();
    assert!(files.schema_files("shop.items").iter().all(|file| file.query().is_empty()));
    assert!(files.text("shop.items").contains(r#"9,"",9"#));

    // A table that is dropped while it waits to be read is dropped at the sink too.
    source.sql("SET binlog_format = STATEMENT; DELETE FROM shop.items; DROP TABLE shop.items");
    operator.follow("A table differs from the source");
    assert_eq!(restored(&operator, &target, 0), shop(&source));
    assert_eq!(lake.inspect()["skipped"].as_array().unwrap().len(), 4);

    let copy = Lake::local();
    Feed::between(&lake.uri(), &copy.uri()).catch_up();
    for list in ["skipped", "gaps"] {
        assert_eq!(copy.inspect()[list], lake.inspect()[list]);
    }
}

on_servers!(rebind_moves_a_feed_to_a_rebuilt_or_replaced_server: mariadb);
fn rebind_moves_a_feed_to_a_rebuilt_or_replaced_server(flavor: Flavor) {
    let ((first, second), lake) = (two_servers(flavor), Lake::local());
    let mut operator = Operator::new(&source_uri(&first), &lake.uri());
    operator.set("NEW", &root_uri(&second));
    let rebind = "lakefeed rebind --source-uri $NEW --sink-uri $LAKE --config feed.toml";
    operator.shell(rebind).refused(2, &["no feed"]);
    open_shop(&first);
    operator.feed();
    // Column ids now differ from those of a fresh definition, and the clock has been ahead.
    first.sql(
        "SET timestamp = UNIX_TIMESTAMP() + 86400; ALTER TABLE shop.orders ADD n INT FIRST;
         UPDATE shop.orders SET n = id",
    );
    operator.feed();
    let before = lake.inspect();
    let declined = operator.shell(rebind).refused(2, &["nothing was changed"]).stdout;
    assert!(declined.contains("DROPPED") && declined.contains("`orders`"), "{declined}");
    operator.shell(&format!("{rebind} --start-position earliest")).refused(2, &["--same-data"]);
    assert_eq!(lake.inspect(), before);

    let plan = operator.follow("The server was rebuilt from the lake").stdout;
    assert!(plan.contains("same rows") && !plan.contains("afresh"), "{plan}");
    operator.set("SOURCE", &root_uri(&second));
    second.sql("ALTER TABLE shop.orders DROP note; INSERT INTO shop.orders VALUES (4, 4)");
    operator.shell("feed; lakefeed compact --storage $LAKE").succeeded();
    assert_eq!(lake.inspect()["gaps"], json!([]));
    assert!(checkpoint(&lake) > before["checkpoint-ts"].as_u64().unwrap());
    assert_eq!(restored(&operator, &first, 0), shop(&second));

    first.sql("DELETE FROM shop.orders WHERE id = 1; DROP TABLE shop.carts");
    first.reset_binlog();
    operator.set("NEW", &source_uri(&first));
    operator.shell("SOURCE=$NEW; feed").refused(3, &["lakefeed rebind"]);
    operator.follow("The server was replaced");
    assert_eq!(last(&lake, "gaps")["cause"], "rebind");
    assert_eq!(restored(&operator, &second, 0), shop(&first));
}

on_servers!(settings_and_keys_change_and_every_time_stays_restorable: mariadb);
fn settings_and_keys_change_and_every_time_stays_restorable(flavor: Flavor) {
    let ((source, target), lake) = (two_servers(flavor), Lake::local());
    let mut operator = Operator::new(&source_uri(&source), &lake.uri());
    open_shop(&source);
    operator.feed();
    source.sql("DELETE FROM shop.orders WHERE id = 1");
    operator.follow("Changing settings");
    assert_eq!(restored(&operator, &target, 0), shop(&source));

    operator
        .configure("[[masks]]\nmatcher = ['shop.orders']\ncolumns = ['note']\nmethod = 'encrypt'");
    operator.set("LAKEFEED_MASK_KEY", KEYS[0]);
    operator.feed();
    let (before, then) = (checkpoint(&lake), shop(&source));
    source.sql("UPDATE shop.orders SET note = 'rotated' WHERE id = 2");
    operator.shell(&format!("LAKEFEED_MASK_KEY={} feed", KEYS[1])).refused(2, &["PREVIOUS"]);
    operator.set("NEW_KEY", KEYS[1]);
    operator.set("TARGET", &root_uri(&target));
    operator.set("TIME", &before.to_string());
    target.sql("DROP DATABASE shop");
    operator.follow("Rotating the masking key");
    assert_eq!(shop(&target), then);

    operator.set("LAKEFEED_MASK_KEY", KEYS[1]);
    operator.feed();
    assert_eq!(restored(&operator, &target, 0), shop(&source));
    let gap = last(&lake, "gaps");
    assert_eq!((&gap["cause"], names(&gap["tables"])), (&json!("settings"), vec!["orders"]));

    operator.set("LAKEFEED_MASK_KEY", KEYS[2]);
    operator.shell("feed").refused(2, &["lakefeed resnapshot"]);
    operator.follow("The binlog was purged");
    assert_eq!(restored(&operator, &target, 0), shop(&source));
}
