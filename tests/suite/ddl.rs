//! Schemas follow DDL, and where they cannot, the feed stops until it is given them.

use std::{fs, path::Path};

use tempfile::NamedTempFile;

use crate::{
    restore::root_uri,
    support::{Feed, Flavor, Lake, Server, on_each_server, on_servers, source_uri},
};

const ONLY_T: &str = "[filter]\nrules = ['d.t']";

/// A feed that has begun, at the end of the binlog.
fn begun(server: &Server, lake: &Lake, config: &str) -> Feed {
    let feed = Feed::new(server, lake).config(config);
    feed.catch_up();
    feed
}

fn columns_by_version(lake: &Lake, table: &str) -> Vec<String> {
    lake.checked().schema_files(table).iter().map(|file| file.column_names().join(" ")).collect()
}

fn dump_schemas(server: &Server) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let mut dump = server.tool("mysqldump");
    let output = dump.args(["--no-data", "--databases", "d"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    fs::write(&file, output.stdout).unwrap();
    file
}

fn with_schemas(feed: &Feed, file: &Path) -> Feed {
    feed.clone().args(&["--schema-file", file.to_str().unwrap()])
}

/// The values of `binlog_row_metadata`, as statements that set it.
fn row_metadata(flavor: Flavor) -> Vec<String> {
    let levels: &[&str] = match flavor {
        Flavor::Mysql57 => return vec!["DO 0".to_owned()],
        Flavor::Mariadb => &["NO_LOG", "MINIMAL", "FULL"],
        _ => &["MINIMAL", "FULL"],
    };
    levels.iter().map(|level| format!("SET GLOBAL binlog_row_metadata = {level}")).collect()
}

on_each_server!(each_row_has_the_schema_of_its_own_moment);
fn each_row_has_the_schema_of_its_own_moment(flavor: Flavor) {
    let server = Server::start(flavor, &[]);
    for setting in row_metadata(flavor) {
        server.sql(&format!("{setting}; DROP DATABASE IF EXISTS d; CREATE DATABASE d"));
        server.sql("CREATE TABLE d.t (id INT PRIMARY KEY, a INT UNSIGNED)");
        let lake = Lake::local();
        let feed = begun(&server, &lake, "");
        server.sql(
            r#"USE d;
            INSERT INTO t VALUES (1, 4000000000);
            ALTER TABLE t DROP a, ADD z INT FIRST, STATS_SAMPLE_PAGES = DEFAULT, ALGORITHM = COPY;
            INSERT INTO t VALUES (-5, 2);
            FLUSH TABLES; CREATE USER IF NOT EXISTS other; GRANT SELECT ON d.* TO other;
            CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET @a = 'ALTER TABLE t DROP z';
            ALTER TABLE t CHANGE z y INT /*!50500 , ADD c INT NOT NULL DEFAULT 5 */ /*!99999 , ADD n INT */;
            INSERT INTO t VALUES (7, 3, 8);
            SET sql_mode = 'ANSI_QUOTES';
            CREATE TABLE "q" ("a" SERIAL, b LONG VARCHAR, c NCHAR(2));
            INSERT INTO q VALUES (18446744073709551614, 'long', 'é');
            CREATE TABLE l LIKE q; INSERT INTO l SELECT * FROM q; TRUNCATE l;
            INSERT INTO l VALUES (1, 'after', '');
            SET NAMES latin1; CREATE TABLE e (id INT PRIMARY KEY, e ENUM('é')) CHARSET utf8mb4;
            INSERT INTO e VALUES (1, 1)"#,
        );
        feed.catch_up();

        let contents = lake.checked();
        assert_eq!(columns_by_version(&lake, "d.t"), ["id a", "z id", "y id c"], "{setting}");
        assert_eq!(
            contents.lines("d.t"),
            [r#""I","t","d",1,4000000000"#, r#""I","t","d",-5,2"#, r#""I","t","d",7,3,8"#]
        );
        ["d.q", "d.l", "d.e"].iter().for_each(|table| contents.assert_matches(&server, table));
        let queries: Vec<_> =
            contents.schema_files("d.l").iter().map(|file| file.query().to_owned()).collect();
        assert_eq!(queries, ["CREATE TABLE l LIKE q", "TRUNCATE l"]);
    }
}

on_each_server!(an_online_change_is_one_new_version_without_the_copied_rows);
fn an_online_change_is_one_new_version_without_the_copied_rows(flavor: Flavor) {
    let server = Server::start(flavor, &[]);
    server.sql(
        "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); INSERT INTO d.t VALUES (1)",
    );
    let lake = Lake::local();
    let feed = begun(&server, &lake, ONLY_T);
    // As gh-ost does it, with a restart half way.
    server.sql(
        "USE d; CREATE /* gh-ost */ TABLE _t_gho LIKE t; ALTER /* gh-ost */ TABLE _t_gho ADD c INT;
         INSERT IGNORE INTO _t_gho (id) SELECT id FROM t",
    );
    feed.catch_up();
    server.sql(
        "USE d; CREATE /* gh-ost */ TABLE _t_del (id INT); DROP /* gh-ost */ TABLE IF EXISTS _t_del;
         RENAME /* gh-ost */ TABLE `d`.`t` TO `d`.`_t_del`, `d`.`_t_gho` TO `d`.`t`;
         INSERT INTO t VALUES (2, 20); DROP TABLE _t_del",
    );
    // As pt-online-schema-change does it.
    server.sql(
        "USE d; CREATE TABLE _t_new (id INT PRIMARY KEY, c INT); ALTER TABLE _t_new ADD e INT;
         CREATE TRIGGER pt_osc_d_t_ins AFTER INSERT ON t FOR EACH ROW
             REPLACE INTO _t_new (id, c) VALUES (NEW.id, NEW.c);
         INSERT INTO t VALUES (3, 30);
         INSERT LOW_PRIORITY IGNORE INTO _t_new (id, c) SELECT id, c FROM t LOCK IN SHARE MODE;
         RENAME TABLE t TO _t_old, _t_new TO t; DROP TABLE IF EXISTS _t_old;
         INSERT INTO t VALUES (4, 40, 400)",
    );
    feed.catch_up();

    assert_eq!(columns_by_version(&lake, "d.t"), ["id", "id c", "id c e"]);
    let contents = lake.checked();
    assert_eq!(contents.tables(), ["d.t"]);
    contents.assert_ids("t", 1..=4);
    contents.assert_matches(&server, "d.t");
}

on_servers!(any_other_table_that_is_swapped_in_is_read_afresh: mysql84);
fn any_other_table_that_is_swapped_in_is_read_afresh(flavor: Flavor) {
    let (server, lake) = (Server::start(flavor, &[]), Lake::local());
    server.create_numbered(&["t", "_staging"]);
    server.insert_numbered("t", 1..=2);
    let feed = begun(&server, &lake, ONLY_T);
    server.insert_numbered("_staging", 5..=6);
    server.sql("USE d; RENAME TABLE t TO _old, _staging TO t");
    feed.catch_up();
    lake.checked().assert_matches(&server, "d.t");
}

on_each_server!(a_view_older_than_the_feed_can_be_renamed_and_dropped);
fn a_view_older_than_the_feed_can_be_renamed_and_dropped(flavor: Flavor) {
    let (server, lake) = (Server::start(flavor, &[]), Lake::local());
    server.create_numbered(&["t"]);
    server.sql("CREATE VIEW d.v AS SELECT id FROM d.t");
    let (file, offset) = server.binlog_position();
    let feed = begun(&server, &lake, "");
    server.sql("RENAME TABLE d.v TO d.w; INSERT INTO d.t VALUES (1, '')");
    let past = Lake::local();
    let from_before = Feed::new(&server, &past).starting_at(&format!("{file}:{offset}"));
    feed.catch_up();
    from_before.catch_up();
    server.sql("DROP VIEW d.w; INSERT INTO d.t VALUES (2, '')");
    for (feed, lake) in [(&feed, &lake), (&from_before, &past)] {
        feed.catch_up();
        lake.checked().assert_ids("t", 1..=2);
        assert_eq!(lake.checked().schema_files("d.w").len(), 2);
    }
}

on_each_server!(a_table_renamed_into_the_filter_brings_its_rows);
fn a_table_renamed_into_the_filter_brings_its_rows(flavor: Flavor) {
    let (server, lake) = (Server::start(flavor, &[]), Lake::local());
    server.sql("CREATE DATABASE d; CREATE DATABASE stage");
    let feed = begun(&server, &lake, "[filter]\nrules = ['d.*']");
    server.sql(
        "CREATE TABLE stage.t (id INT PRIMARY KEY); INSERT INTO stage.t VALUES (1);
         ALTER TABLE stage.t ADD a INT; RENAME TABLE stage.t TO d.t; INSERT INTO d.t VALUES (2, 2)",
    );
    feed.catch_up();
    lake.checked().assert_matches(&server, "d.t");

    // A swap for other rows, unlike an online change.
    server.sql(
        "CREATE TABLE stage.t LIKE d.t; INSERT INTO stage.t VALUES (7, 7);
         RENAME TABLE d.t TO stage.old, stage.t TO d.t; INSERT INTO stage.old VALUES (3, 3)",
    );
    feed.catch_up();
    let contents = lake.checked();
    assert_eq!(contents.ids("t"), [1, 2, 7]);
    contents.assert_matches(&server, "d.t");
}

on_each_server!(a_timestamp_default_is_read_in_the_servers_own_zone);
fn a_timestamp_default_is_read_in_the_servers_own_zone(flavor: Flavor) {
    let source = Server::start_in_zone(flavor, "CET-1CEST,M3.5.0,M10.5.0/3", &[]);
    let target = Server::start(flavor, &[]);
    source.sql(
        "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); INSERT INTO d.t VALUES (1)",
    );
    let feed = Feed::between(&source_uri(&source), &root_uri(&target));
    feed.catch_up();
    // The last second before the clocks go forward, and the first after.
    source.sql(
        "SET time_zone = 'SYSTEM'; ALTER TABLE d.t
         ADD winter TIMESTAMP NOT NULL DEFAULT '2020-03-29 01:59:59',
         ADD summer TIMESTAMP NOT NULL DEFAULT '2020-03-29 03:00:00'",
    );
    feed.catch_up();
    for server in [&source, &target] {
        let rows = server.query("SET time_zone = '+00:00'; SELECT winter, summer FROM d.t");
        assert_eq!(rows, [["2020-03-29 00:59:59", "2020-03-29 01:00:00"]]);
    }
}

on_servers!(names_in_any_case_are_one_table_where_the_server_folds_them: mysql57, mariadb);
fn names_in_any_case_are_one_table_where_the_server_folds_them(flavor: Flavor) {
    let (server, lake) = (Server::start(flavor, &["--lower-case-table-names=1"]), Lake::local());
    let feed = begun(&server, &lake, "");
    server.sql(
        "CREATE DATABASE D; CREATE TABLE D.Ab (x INT); INSERT INTO d.AB VALUES (1);
         ALTER TABLE d.aB ADD y INT; INSERT INTO D.ab VALUES (2, 2); DROP TABLE D.aB",
    );
    feed.catch_up();
    assert_eq!(lake.checked().tables(), ["d.ab"]);
    assert_eq!(columns_by_version(&lake, "d.ab"), ["x", "x y", "x y"]);
    lake.checked().assert_ids("ab", 1..=2);
}

on_servers!(snapshot_and_stream_agree_on_hidden_columns: mysql80, mysql84, mysql9, mariadb);
fn snapshot_and_stream_agree_on_hidden_columns(flavor: Flavor) {
    let server = Server::start(flavor, &[]);
    let (create, expected) = match flavor {
        Flavor::Mariadb => (
            "CREATE TABLE d.t (a INT, c INT INVISIBLE DEFAULT 3, v INT AS (a + 1), u TEXT UNIQUE)
             WITH SYSTEM VERSIONING",
            "a c u row_start row_end",
        ),
        _ => (
            "SET sql_generate_invisible_primary_key = ON;
             CREATE TABLE d.t (a INT, c INT INVISIBLE DEFAULT 3, v INT AS (a + 1), KEY ((a * 2)))",
            "my_row_id a c",
        ),
    };
    let (streamed, snapshot) = (Lake::local(), Lake::local());
    let feed = begun(&server, &streamed, "");
    server.sql(&format!(
        "CREATE DATABASE d; {create}; INSERT INTO d.t (a) VALUES (1), (2), (3);
         UPDATE d.t SET a = 9 WHERE a = 1; DELETE FROM d.t WHERE a = 2"
    ));
    feed.catch_up();
    Feed::new(&server, &snapshot).snapshot_only();

    assert_eq!(columns_by_version(&streamed, "d.t"), [expected]);
    assert_eq!(columns_by_version(&snapshot, "d.t"), [expected]);
    let rows = streamed.checked().current_rows("d.t");
    assert_eq!(rows.len(), if flavor == Flavor::Mariadb { 4 } else { 2 });
    assert_eq!(rows, snapshot.checked().current_rows("d.t"));
}

on_each_server!(statements_that_bring_or_move_rows_are_recorded_in_order);
fn statements_that_bring_or_move_rows_are_recorded_in_order(flavor: Flavor) {
    // MySQL 5.7 allows no CREATE … SELECT under GTIDs.
    let options = if flavor == Flavor::Mysql57 { Server::WITHOUT_GTIDS } else { &[] };
    let (server, lake) = (Server::start(flavor, options), Lake::local());
    let feed = begun(&server, &lake, "");
    server.sql(
        "CREATE DATABASE d; USE d; CREATE TABLE p (id INT PRIMARY KEY) PARTITION BY RANGE (id)
             (PARTITION low VALUES LESS THAN (10), PARTITION high VALUES LESS THAN MAXVALUE);
         INSERT INTO p VALUES (1), (11);
         CREATE TABLE b (id INT PRIMARY KEY) AS SELECT id + 1 AS id FROM p WHERE id < 10;
         ALTER TABLE p EXCHANGE PARTITION low WITH TABLE b;
         ALTER TABLE p TRUNCATE PARTITION high;
         ALTER TABLE b ADD c INT NOT NULL DEFAULT 5",
    );
    feed.catch_up();

    let contents = lake.checked();
    let kinds = |table| contents.schema_files(table).iter().map(|f| f.kind()).collect::<Vec<_>>();
    assert_eq!(kinds("d.p"), [3, 42, 23]);
    assert_eq!(kinds("d.b"), [3, 0, 5]);
    assert_eq!(contents.ids("b"), [2]);
    assert_eq!(contents.data_files("d.b")[0].version, contents.schema_files("d.b")[0].version);
}

on_servers!(a_statement_that_fails_part_way_counts_for_what_it_did: mysql57, mariadb);
fn a_statement_that_fails_part_way_counts_for_what_it_did(flavor: Flavor) {
    use mysql::prelude::Queryable;
    let options = if flavor == Flavor::Mysql57 { Server::WITHOUT_GTIDS } else { &[] };
    let (server, lake) = (Server::start(flavor, options), Lake::local());
    server.create_numbered(&["t", "u"]);
    let feed = begun(&server, &lake, "");
    let failing = match flavor {
        Flavor::Mariadb => "CREATE OR REPLACE TABLE d.t (a INT, a INT)",
        _ => "DROP TABLE d.t, d.missing",
    };
    server.connect().query_drop(failing).unwrap_err();
    server.sql("CREATE TABLE IF NOT EXISTS d.t (id INT PRIMARY KEY); INSERT INTO d.t VALUES (1)");
    feed.catch_up();
    assert_eq!(columns_by_version(&lake, "d.t"), ["id filler", "id filler", "id"]);
    lake.checked().assert_matches(&server, "d.t");
}

on_each_server!(a_schema_file_gets_a_feed_past_what_it_cannot_follow);
fn a_schema_file_gets_a_feed_past_what_it_cannot_follow(flavor: Flavor) {
    let (server, lake) = (Server::start(flavor, &[]), Lake::local());
    server.sql("CREATE DATABASE d; USE d; CREATE TABLE other (e ENUM('é')) CHARSET latin1");
    server.sql("CREATE TABLE d.t (id INT PRIMARY KEY, e ENUM('a', 'é')) CHARSET utf8mb4");
    server.create_numbered(&["busy"]);
    let feed = begun(&server, &lake, "[filter]\nrules = ['d.t', 'd.busy']");
    server.sql(
        "USE d; ALTER TABLE other CONVERT TO CHARSET koi8r; INSERT INTO t VALUES (1, 'a');
         ALTER TABLE t CONVERT TO CHARSET latin1; INSERT INTO t VALUES (2, 2)",
    );
    for _ in 0..2 {
        feed.try_catch_up().refused(3, &["`d`.`t`", "binlog.0", "cannot follow", "--schema-file"]);
        lake.checked().assert_ids("t", 1..=1);
    }

    // Row 2 stays unpublished, so the next run meets the statement again, without the file.
    server.insert_numbered("busy", 1..=20);
    let dump = dump_schemas(&server);
    let mut running = with_schemas(&feed, dump.path()).by_size_only().spawn();
    running.wait_for_id(&lake, "busy", 10);
    running.kill();
    feed.catch_up();
    lake.checked().assert_matches(&server, "d.t");
    lake.checked().assert_ids("busy", 1..=20);

    // A file left on the command line does not vouch for what happens after it.
    server.sql("SET sql_log_bin = 0; ALTER TABLE d.t ADD c INT");
    server.sql("INSERT INTO d.t VALUES (3, 1, 3)");
    let stale = with_schemas(&feed, dump.path());
    stale.try_catch_up().refused(3, &["`d`.`t`", "3 columns", "--schema-file"]);
    with_schemas(&feed, dump_schemas(&server).path()).catch_up();
    assert_eq!(columns_by_version(&lake, "d.t"), ["id e", "id e", "id e c"]);
    lake.checked().assert_ids("t", 1..=3);
}

on_each_server!(a_start_in_the_past_never_guesses_a_schema);
fn a_start_in_the_past_never_guesses_a_schema(flavor: Flavor) {
    let server = Server::start(flavor, &[]);
    server.sql("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, a INT)");
    server.sql("CREATE TABLE d.same (id INT PRIMARY KEY); FLUSH BINARY LOGS");
    let (dump, start) = (dump_schemas(&server), server.position());
    server.sql(
        "USE d; INSERT INTO same VALUES (1); INSERT INTO t VALUES (1, 1);
         ALTER TABLE t DROP a, ADD b INT; INSERT INTO t VALUES (2, 2); FLUSH BINARY LOGS",
    );
    let file = server.dir().join(start.split_once(':').unwrap().0);

    let (live, from_file, at_once) = (Lake::local(), Lake::local(), Lake::local());
    let from_server = |lake| Feed::new(&server, lake).starting_at(&start);
    for (feed, unknown) in [
        (from_server(&live), "`d`.`t`"),
        (Feed::between(file.to_str().unwrap(), &from_file.uri()), "`d`.`same`"),
    ] {
        feed.try_catch_up().refused(3, &[unknown, "unknown", "--schema-file"]);
        with_schemas(&feed, dump.path()).catch_up();
    }
    with_schemas(&from_server(&at_once), dump.path()).catch_up();
    for lake in [&live, &from_file, &at_once] {
        assert_eq!(columns_by_version(lake, "d.t"), ["id a", "id b"]);
        lake.checked().assert_ids("t", 1..=2);
        lake.checked().assert_ids("same", 1..=1);
    }
}

on_each_server!(members_that_the_server_masks_are_found_or_asked_for);
fn members_that_the_server_masks_are_found_or_asked_for(flavor: Flavor) {
    let (server, lake) = (Server::start(flavor, &[]), Lake::local());
    server.sql(
        "CREATE DATABASE d CHARSET utf8mb4; USE d;
         CREATE TABLE t (id INT PRIMARY KEY, e ENUM('a👍', 'why?') DEFAULT 'a👍', s SET('x', 'b🎉', 'c'));
         INSERT INTO t VALUES (1, 1, 7), (2, 2, 0);
         CREATE TABLE unused (id INT PRIMARY KEY, e ENUM('a', 'b🎉'));
         CREATE TABLE narrow (e ENUM('?')) CHARSET latin1",
    );
    let whole = Feed::new(&server, &lake);
    whole.try_catch_up().refused(3, &["`d`.`unused`", "member 2 of `e`", "--schema-file"]);
    whole.clone().config("[filter]\nrules = ['d.*', '!d.unused']").catch_up();
    server.sql("INSERT INTO d.t VALUES (3, 1, 2); INSERT INTO d.unused VALUES (1, 1)");
    whole.try_catch_up().refused(3, &["`d`.`unused`", "member 2 of `e`", "--schema-file"]);

    let dump = dump_schemas(&server);
    let dumped = fs::read_to_string(&dump).unwrap();
    fs::write(
        &dump,
        regex::Regex::new(r"'a','b\?+'").unwrap().replace(&dumped, "'a','b🎉'").as_ref(),
    )
    .unwrap();
    let new_lake = Lake::local();
    let feeds = [(whole, &lake), (Feed::new(&server, &new_lake), &new_lake)];
    feeds.iter().for_each(|(feed, _)| drop(with_schemas(feed, dump.path()).catch_up()));
    server.sql("INSERT INTO d.unused VALUES (2, 2)");
    for (feed, lake) in feeds {
        feed.catch_up();
        ["d.t", "d.unused"].iter().for_each(|table| lake.checked().assert_matches(&server, table));
    }
}
