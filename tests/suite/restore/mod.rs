//! `lakefeed restore`, judged by the source's own CHECKSUM TABLE and SHOW CREATE TABLE.

mod clouds;
mod images;
mod views;

use std::{fs, process::Command, thread};

use mysql::prelude::Queryable;
use tempfile::NamedTempFile;

use crate::support::{
    Feed, Flavor, Lake, Outcome, Running, Server, Site, lakefeed, on_servers, wait_until,
};

const KEY: &str = "0123456789abcdef0123456789abcdef";

pub fn two_servers(flavor: Flavor) -> (Server, Server) {
    let source = thread::spawn(move || Server::start(flavor, &[]));
    let target = Server::start(flavor, &["--default-time-zone=+09:00"]);
    (source.join().unwrap(), target)
}

pub fn root_uri(server: &Server) -> String {
    format!("mysql://root@127.0.0.1:{}/", server.port())
}

/// Each table's definition and checksum, and each view's rows.
pub fn state(session: &mut mysql::Conn, database: &str) -> mysql::Result<Vec<String>> {
    session.query_drop("SET time_zone = '+00:00'")?;
    let tables: Vec<(String, String)> = session.query(format!("SHOW FULL TABLES IN {database}"))?;
    let mut facts = Vec::new();
    for (name, kind) in tables {
        let queries: &[&str] = match kind.as_str() {
            "VIEW" => &["SELECT COUNT(*), COUNT(*) FROM"],
            _ => &["SHOW CREATE TABLE", "CHECKSUM TABLE"],
        };
        for query in queries {
            let row: Option<(String, String)> =
                session.query_first(format!("{query} {database}.{name}"))?;
            facts.push(format!("{name}: {}", row.unwrap().1));
        }
    }
    facts.sort();
    Ok(facts)
}

fn shop(server: &Server) -> Vec<String> {
    state(&mut server.connect(), "shop").unwrap()
}

fn command(lake: &str, target: &Server, parameters: &str) -> Command {
    lakefeed(&["restore", "--storage", lake, "--sink-uri", &(root_uri(target) + parameters)])
}

fn restore(lake: &str, target: &Server, arguments: &[&str]) -> Outcome {
    Outcome::of(command(lake, target, "").args(arguments))
}

fn restore_with(config: &str, lake: &str, target: &Server) -> Outcome {
    let file = NamedTempFile::with_suffix(".toml").unwrap();
    fs::write(&file, config).unwrap();
    restore(lake, target, &["--config", file.path().to_str().unwrap()])
}

fn checkpoint(lake: &Lake) -> String {
    lake.inspect()["checkpoint-ts"].to_string()
}

const DAYS: [(u32, &str); 7] = [
    (
        1,
        "CREATE DATABASE shop CHARSET latin1; USE shop;
         CREATE TABLE customer (id INT AUTO_INCREMENT PRIMARY KEY, code INT UNIQUE,
           name VARCHAR(20) CHARSET utf8mb4 DEFAULT 'née', seen TIMESTAMP(3) NULL, KEY (name))
           AUTO_INCREMENT = 100;
         CREATE TABLE sale (id INT PRIMARY KEY, customer INT, price DECIMAL(8,2), photo BLOB,
           twice DECIMAL(9,2) AS (price * 2) STORED,
           CONSTRAINT buyer FOREIGN KEY (customer) REFERENCES customer (id));
         CREATE TABLE keyless (n INT, note TEXT); CREATE TABLE cart (id INT PRIMARY KEY);
         CREATE VIEW seen AS SELECT id FROM customer; CREATE VIEW again AS SELECT id FROM seen;
         INSERT INTO customer (code, seen) VALUES (1, NOW(3)), (2, NULL), (3, NOW(3));
         INSERT INTO sale (id, customer, price, photo) VALUES (1, 100, 9.99, X'00FF'), (2, 101, 5, '');
         INSERT INTO keyless VALUES (1, 'é'), (1, 'é'), (2, NULL); INSERT INTO cart VALUES (1)",
    ),
    (
        2,
        "USE shop; BEGIN; UPDATE customer SET code = 9 WHERE id = 100;
         UPDATE customer SET code = 1 WHERE id = 101; UPDATE customer SET code = 2 WHERE id = 100;
         DELETE FROM keyless WHERE n = 1 LIMIT 1; UPDATE keyless SET note = '' WHERE n = 2;
         UPDATE sale SET id = 7 WHERE id = 1; COMMIT",
    ),
    (
        3,
        "USE shop; UPDATE customer SET name = '😀' WHERE id = 102; RENAME TABLE keyless TO notes;
         ALTER TABLE sale ADD paid INT DEFAULT 3; CREATE TABLE scratch SELECT id FROM sale;
         CREATE OR REPLACE VIEW seen AS SELECT id FROM customer WHERE seen IS NOT NULL",
    ),
    (5, "USE shop; DROP TABLE scratch; INSERT INTO notes VALUES (5, 'a\\nb'); DELETE FROM sale WHERE id = 2"),
    (7, "USE shop; TRUNCATE cart; INSERT INTO cart VALUES (7); UPDATE sale SET price = 1"),
    (8, "USE shop; ALTER TABLE customer MODIFY code BIGINT; INSERT INTO customer (code) VALUES (8)"),
    (10, "USE shop; UPDATE notes SET n = n + 1; INSERT INTO cart VALUES (10)"),
];

on_servers!(each_format_gives_each_day_back_also_after_compaction_and_expiry: mariadb);
fn each_format_gives_each_day_back_also_after_compaction_and_expiry(flavor: Flavor) {
    const FORMATS: [&str; 3] = ["csv", "canal-json", "parquet"];
    let ((source, target), site) = (two_servers(flavor), Site::local());
    let catch_up = |format: &str| {
        site.feed(&source, format).sink_parameters(&format!("protocol={format}")).catch_up();
    };
    let compact = |format: &str| {
        Outcome::of(&mut lakefeed(&["compact", "--storage", &site.uri(format)])).succeeded();
    };
    let mut states = Vec::new();
    for (day, statements) in DAYS {
        source.sql_on_day(day, statements);
        states.push((day, shop(&source)));
        for format in FORMATS.into_iter().filter(|_| day == 5) {
            catch_up(format);
            compact(format);
        }
    }
    let try_day = |format: &str, day: u32| {
        target.sql("DROP DATABASE IF EXISTS shop");
        let time = format!("2025-03-{day:02}T13:00:00Z");
        let arguments = ["--target-ts", &time];
        restore(&site.uri(format), &target, if day == 10 { &[] } else { &arguments })
    };
    let check = |format: &str, day: u32| {
        let outcome = try_day(format, day).succeeded();
        let (_, expected) = states.iter().find(|(on, _)| *on == day).unwrap();
        assert_eq!(shop(&target), *expected, "{format}, day {day}: {}", outcome.stderr);
        outcome.stdout
    };
    for format in FORMATS {
        catch_up(format);
        assert!(!check(format, 2).contains("base image"));
        check(format, 3);
        assert!(target.query("SHOW CREATE DATABASE shop")[0][1].contains("latin1"));
        site.age();
        assert!(site.clean(format, "file-expiration-days = 3").stdout.contains("Removed"));
        assert!(check(format, 7).contains("`shop`.`notes`: from a base image"));
        let reach =
            ["have expired", "(2025-03-07T12:00:00.000Z) to ", "(2025-03-10T12:00:00.000Z)"];
        try_day(format, 3).refused(3, &reach);
        compact(format);
        check(format, 10);
    }
    try_day("csv", 11).refused(3, &["after the checkpoint", "--redo"]);
}

on_servers!(a_snapshot_comes_back_and_no_other_table_is_touched: mysql57, mysql84);
fn a_snapshot_comes_back_and_no_other_table_is_touched(flavor: Flavor) {
    let ((source, target), lake) = (two_servers(flavor), Lake::local());
    let (feed, uri) = (Feed::new(&source, &lake), lake.uri());
    source.sql(DAYS[0].1);
    source.sql("DROP VIEW shop.again, shop.seen");
    feed.catch_up();
    let (first, at_first) = (checkpoint(&lake), shop(&source));
    source.sql(DAYS[1].1);
    source.sql("USE shop; RENAME TABLE keyless TO notes; CREATE VIEW v AS SELECT * FROM notes");
    feed.catch_up();

    let plan = restore(&uri, &target, &["--dry-run"]).succeeded().stdout;
    assert!(plan.contains("`shop`.`notes`: from its snapshot") && plan.contains("triggers"));
    let early =
        (lake.inspect()["tables"][0]["versions"][0]["version"].as_u64().unwrap() - 1).to_string();
    restore(&uri, &target, &["--target-ts", &early]).refused(3, &["its snapshot is only from"]);
    assert!(target.query("SHOW DATABASES WHERE `Database` IN ('shop', '_lakefeed')").is_empty());

    restore(&uri, &target, &["--target-ts", &first]).succeeded();
    assert_eq!(shop(&target), at_first);
    // Once a restore is done, its tables are the application's.
    restore(&uri, &target, &["--target-ts", &first]).refused(3, &["did not create"]);
    let replace = || Outcome::of(&mut command(&uri, &target, "?existing-tables=replace"));
    replace().refused(3, &["`shop`.`keyless`", "had that name"]);
    assert_eq!(shop(&target), at_first);
    target.sql("DROP TABLE shop.keyless");
    replace().succeeded();
    assert_eq!(shop(&target), shop(&source));

    let beside =
        "[filter]\nrules = ['shop.notes']\n[[routes]]\nmatcher = ['shop.*']\ntarget-schema = 'old'";
    restore_with(beside, &uri, &source).succeeded();
    assert_eq!(source.query("SHOW TABLES IN old"), [["notes"]]);
    let sums = source.query("CHECKSUM TABLE shop.notes, old.notes");
    assert_eq!(sums[0][1], sums[1][1]);
    restore_with("[filter]\nrules = ['shpo.*']", &uri, &target).refused(3, &["no table"]);
}

on_servers!(what_the_lake_lacks_is_refused_or_listed: mariadb);
fn what_the_lake_lacks_is_refused_or_listed(flavor: Flavor) {
    let ((source, target), bare, masked) = (two_servers(flavor), Lake::local(), Lake::local());
    source.sql(
        "CREATE DATABASE shop; USE shop; CREATE TABLE old (id INT PRIMARY KEY, born DATE, pin INT);
         INSERT INTO old VALUES (1, '1990-02-03', 1234)",
    );
    let feed = Feed::new(&source, &bare).without_snapshot();
    assert!(feed.catch_up().stderr.contains("cannot be restored"));
    source.sql(
        "USE shop; INSERT INTO old VALUES (2, NULL, 1); CREATE TABLE young (id INT PRIMARY KEY);
         INSERT INTO young VALUES (1)",
    );
    feed.catch_up();
    restore(&bare.uri(), &target, &[]).refused(3, &["`shop`.`old`", "no snapshot"]);
    restore_with("[filter]\nrules = ['*.*', '!shop.old']", &bare.uri(), &target).succeeded();
    assert_eq!(target.query("SHOW TABLES IN shop; SELECT * FROM shop.young"), [["young"], ["1"]]);

    let paused = Lake::local();
    let feed = Feed::new(&source, &paused);
    feed.catch_up();
    source.sql("INSERT INTO shop.young VALUES (2); UPDATE shop.old SET pin = 2");
    feed.clone().config("[filter]\nrules = ['shop.old']").catch_up();
    let (uri, meanwhile) = (paused.uri(), ["--target-ts", &checkpoint(&paused)]);
    target.sql("DROP DATABASE shop");
    let warned = restore(&uri, &target, &[]).succeeded().stderr;
    assert!(warned.contains("`shop`.`young` is not restored"), "{warned}");
    assert_eq!(target.query("SHOW TABLES IN shop; DROP DATABASE shop"), [["old"]]);
    feed.catch_up();
    restore(&uri, &target, &meanwhile).refused(3, &["`shop`.`young`", "left it out"]);
    restore(&uri, &target, &[]).succeeded();
    assert_eq!(shop(&target), shop(&source));

    let masks = "[[masks]]\nmatcher = ['shop.old']\ncolumns = ['born']\nmethod = 'encrypt'
        [[masks]]\nmatcher = ['shop.old']\ncolumns = ['pin']
        [[filter.event-filters]]\nmatcher = ['shop.young']\nignore-event = ['truncate table']";
    let feed = Feed::new(&source, &masked).config(masks).env("LAKEFEED_MASK_KEY", KEY);
    feed.catch_up();
    source.sql("UPDATE shop.old SET born = '2001-01-01' WHERE id = 2; TRUNCATE shop.young");
    feed.catch_up();
    let with_key = |key: &str| {
        target.sql("DROP DATABASE IF EXISTS shop");
        Outcome::of(command(&masked.uri(), &target, "").env("LAKEFEED_MASK_KEY", key))
    };
    assert!(with_key("").succeeded().stdout.contains("`born`, which stay encrypted"));
    assert_ne!(target.value("SELECT born FROM shop.old WHERE id = 1"), "1990-02-03");
    with_key(&KEY.replace('0', "x")).refused(2, &["fingerprint"]);
    let listed = with_key(KEY).succeeded().stdout;
    assert!(listed.contains("`pin`, which are redacted") && !listed.contains("born"), "{listed}");
    assert_eq!(
        target.query("SELECT * FROM shop.old ORDER BY id; SELECT * FROM shop.young"),
        [["1", "1990-02-03", "NULL"], ["2", "2001-01-01", "NULL"]]
    );
}

on_servers!(a_killed_restore_resumes_and_only_as_it_began: mariadb);
fn a_killed_restore_resumes_and_only_as_it_began(flavor: Flavor) {
    let ((source, target), site) = (two_servers(flavor), Site::local());
    let last = "CREATE TABLE shop.last (id INT PRIMARY KEY) CHARSET latin1";
    DAYS[..3].iter().for_each(|(day, statements)| source.sql_on_day(*day, statements));
    source.sql_on_day(4, last);
    DAYS[3..].iter().for_each(|(day, statements)| source.sql_on_day(*day, statements));
    site.feed(&source, "a").catch_up();
    let (uri, expected) = (site.uri("a"), shop(&source));
    let keeping = || command(&uri, &target, "?existing-tables=keep");
    let kill_midway = || {
        target.sql(&format!(
            "DROP DATABASE IF EXISTS shop; CREATE DATABASE shop CHARSET latin1; {last}"
        ));
        let mut holder = target.connect();
        holder.query_drop("LOCK TABLES shop.last WRITE").unwrap();
        let mut running = Running::spawn(&mut keeping());
        let waits =
            "SELECT 1 FROM information_schema.PROCESSLIST WHERE STATE LIKE '%metadata lock'";
        running.wait_until("it waits for the table", || !target.query(waits).is_empty());
        running.kill();
    };

    kill_midway();
    // The lake has moved on, and the restore keeps to its time.
    source.sql_on_day(11, "DELETE FROM shop.notes");
    site.feed(&source, "a").catch_up();
    let earlier = ["--target-ts", "2025-03-02T13:00:00Z"];
    Outcome::of(keeping().args(earlier)).refused(3, &["unfinished restore", "--start-over"]);
    assert!(Outcome::of(&mut keeping()).succeeded().stdout.contains("Resuming"));
    assert_eq!(shop(&target), expected);

    kill_midway();
    target.sql("DROP TABLE shop.sale");
    Outcome::of(&mut keeping()).failed(3, &["has gone"]);
    Outcome::of(keeping().arg("--start-over")).succeeded();
    assert_eq!(shop(&target), shop(&source));
}

on_servers!(an_alter_runs_once_across_a_kill_and_no_trigger_fires: mariadb);
fn an_alter_runs_once_across_a_kill_and_no_trigger_fires(flavor: Flavor) {
    let (server, lake) = (Server::start(flavor, &[]), Lake::local());
    let create = "CREATE DATABASE shop CHARSET latin1;
        CREATE TABLE shop.t (id INT PRIMARY KEY, a INT, b INT, name VARCHAR(9) CHARSET sjis)";
    let feed = Feed::new(&server, &lake);
    feed.catch_up();
    server.sql(&format!(
        "{create}; USE shop; INSERT INTO t VALUES (1, 2, 3, '');
         ALTER TABLE t CHANGE b a INT AFTER id, CHANGE a b INT; INSERT INTO t VALUES (4, 5, 6, '')"
    ));
    feed.catch_up();
    let expected = shop(&server);
    server.sql(&format!(
        "DROP DATABASE shop; {create};
         CREATE TRIGGER shop.g BEFORE INSERT ON shop.t FOR EACH ROW SET NEW.a = 0"
    ));
    let keeping = || command(&lake.uri(), &server, "?existing-tables=keep");
    Outcome::of(&mut keeping()).refused(3, &["has the trigger `g`"]);
    server.sql("DROP TRIGGER shop.g");

    // The statement leaves the definition as it was, and would swap the values back.
    let mut reader = server.connect();
    reader.query_drop("BEGIN; SELECT * FROM shop.t").unwrap();
    let altering = "SELECT 1 FROM information_schema.PROCESSLIST WHERE INFO LIKE 'ALTER%'";
    let mut running = Running::spawn(&mut keeping());
    running.wait_until("the statement waits", || !server.query(altering).is_empty());
    running.signal("STOP");
    drop(reader);
    wait_until("the statement has run", || server.query(altering).is_empty());
    running.kill();
    let report = Outcome::of(&mut keeping()).succeeded().stdout;
    assert!(report.contains("Resuming") && report.contains("`?`, or is the second"), "{report}");
    assert_eq!(shop(&server), expected);
}
