//! What stops a feed, and what lets it go on. Each case has a database and a feed of its own.

use super::{PASSWORD, Pair, numbers};
use crate::support::{Feed, Flavor, on_servers, source_uri};

on_servers!(a_target_is_never_altered_unasked: mariadb);
fn a_target_is_never_altered_unasked(flavor: Flavor) {
    let pair = &Pair::start(flavor);
    check_finds_what_is_wrong(pair);
    diverged_rows_stop_the_feed_unless_safe_mode_is_on(pair);
    tables_of_others_are_kept(pair);
    a_feed_goes_on_from_a_dump(pair);
    triggers_are_refused(pair);
    a_table_is_made_for_its_first_rows(pair);
    a_column_without_a_statement_is_added_only_if_no_row_lacks_it(pair);
}

fn create(pair: &Pair, database: &str) -> (String, Feed) {
    let create = format!(
        "CREATE DATABASE {database} CHARACTER SET utf8mb4; USE {database};
         CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(200)) ENGINE = InnoDB"
    );
    pair.source.sql(&format!("{create}; INSERT INTO t VALUES (1, 'a'), (2, 'b')"));
    (create, pair.feed_of(database))
}

fn check_finds_what_is_wrong(pair: &Pair) {
    let problem = |feed: Feed, words: &str| {
        let outcome = feed.check().failed(1, &[]);
        assert!(outcome.stdout.contains(words), "{}", outcome.stdout);
        assert!(!outcome.stdout.contains(PASSWORD));
    };
    let (source, port) = (source_uri(&pair.source), pair.target.port());
    let password = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&password, format!("{PASSWORD}\r\n")).unwrap();
    let without_password = || Feed::between(&source, &pair.sink_uri());
    let parameters = format!("password-file={}&time-zone=UTC", password.path().display());
    without_password()
        .sink_parameters(&parameters)
        .check()
        .failed(0, &["`time-zone` has no effect"]);
    assert!(pair.in_target("SHOW DATABASES LIKE '%lakefeed'").is_empty());

    problem(without_password(), "the target: 127.0.0.1");
    problem(without_password(), "LAKEFEED_SINK_PASSWORD");
    pair.in_target("CREATE USER reader; GRANT SELECT ON *.* TO reader");
    problem(Feed::between(&source, &format!("mysql://reader@127.0.0.1:{port}")), "lacks INSERT");
    pair.in_target("CREATE USER bare");
    let grant = "TRIGGER ON *.* TO 'bare'@'%';";
    problem(Feed::between(&source, &format!("mysql://bare@127.0.0.1:{port}")), grant);
    let itself = format!("mysql://root@localhost:{}", pair.source.port());
    problem(Feed::between(&source, &itself), "the source itself");
    pair.in_target("SET GLOBAL read_only = 1");
    problem(pair.feed(), "read_only is on");
    pair.in_target("SET GLOBAL read_only = 0");
    pair.feed().sink_parameters("safemode=true").try_catch_up().refused(2, &["`safe-mode`"]);
}

fn diverged_rows_stop_the_feed_unless_safe_mode_is_on(pair: &Pair) {
    let (_, feed) = create(pair, "diverged");
    feed.catch_up();
    for (in_target, in_source, words) in [
        (
            "INSERT INTO t VALUES (3, 'x')",
            "INSERT INTO t VALUES (3, 'c')",
            "`id`=3 has a duplicate key",
        ),
        ("DELETE FROM t WHERE id = 2", "UPDATE t SET v = 'B' WHERE id = 2", "`id`=2 is missing"),
        ("DELETE FROM t WHERE id = 3", "DELETE FROM t WHERE id = 3", "`id`=3 is missing"),
        (
            "INSERT INTO t VALUES (4, 'x')",
            "INSERT INTO t VALUES (4, 'd'); DELETE FROM t WHERE id = 4",
            "`id`=4 has a duplicate key",
        ),
    ] {
        pair.in_target(&format!("USE diverged; {in_target}"));
        let before = pair.in_target("SELECT * FROM diverged.t");
        let bystander = "UPDATE t SET v = CONCAT(v, '+') WHERE id = 1";
        pair.source.sql(&format!("USE diverged; BEGIN; {bystander}; {in_source}; COMMIT"));
        let stopped =
            feed.try_catch_up().refused(3, &["`diverged`.`t`, at ts", "GTID", words, "safe-mode"]);
        assert_eq!(stopped.stderr.matches("`id`=").count(), 1, "{}", stopped.stderr);
        assert_eq!(pair.in_target("SELECT * FROM diverged.t"), before);
        feed.clone().sink_parameters("safe-mode=true").catch_up();
        pair.assert_equal("diverged");
    }
    pair.in_target("ALTER TABLE diverged.t MODIFY v VARCHAR(1)");
    pair.source.sql("INSERT INTO diverged.t VALUES (9, 'long')");
    feed.try_catch_up().refused(3, &["`v` has another type"]);
    pair.in_target("DROP TABLE diverged.t");
    feed.try_catch_up().refused(3, &["has gone", "lakefeed resnapshot"]);
    feed.clone().config("[filter]\nrules = ['nothing.*']").catch_up();
    feed.catch_up();
    pair.assert_equal("diverged");
}

fn tables_of_others_are_kept(pair: &Pair) {
    let (create, feed) = create(pair, "taken");
    pair.in_target(&format!("{create}; INSERT INTO t VALUES (7, 'mine')"));
    feed.try_catch_up().refused(3, &["did not create: `taken`.`t`", "existing-tables"]);
    feed.clone().sink_parameters("existing-tables=keep").try_catch_up().refused(3, &["has rows"]);
    assert_eq!(pair.in_target("SELECT * FROM taken.t"), ["7,mine"]);
    feed.clone().sink_parameters("existing-tables=replace").catch_up();
    pair.assert_equal("taken");

    // One that the source makes and drops again is no reason to lose the target's.
    pair.in_target("CREATE TABLE taken.later (id INT); INSERT INTO taken.later VALUES (1)");
    pair.source.sql("RENAME TABLE taken.t TO taken.later; DROP TABLE taken.later");
    feed.try_catch_up().refused(3, &["did not create: `taken`.`later`"]);
    assert_eq!(pair.in_target("SELECT * FROM taken.later"), ["1"]);
}

fn a_feed_goes_on_from_a_dump(pair: &Pair) {
    let (create, feed) = create(pair, "dumped");
    pair.in_target(&format!(
        "{create}; INSERT INTO t VALUES (1, 'a'), (2, 'b'); ALTER TABLE t ADD own INT DEFAULT 8"
    ));
    let feed =
        feed.without_snapshot().sink_parameters("existing-tables=keep&batch-dml-enable=false");
    feed.catch_up();
    pair.source.sql(
        "USE dumped; ALTER TABLE t ADD w INT DEFAULT 3 AFTER v; UPDATE t SET v = 'z' WHERE id = 2;
         ALTER TABLE t DROP w",
    );
    feed.catch_up();
    assert_eq!(pair.in_target("SELECT * FROM dumped.t"), ["1,a,8", "2,z,8"]);
}

fn triggers_are_refused(pair: &Pair) {
    let (_, feed) = create(pair, "fired");
    let mut running = feed.spawn();
    running.wait_for_log("read 2 rows");
    pair.source.sql("INSERT INTO fired.t VALUES (3, 'c')");
    let has_three =
        || pair.target_has("fired", "t") && pair.in_target("SELECT * FROM fired.t").len() == 3;
    running.wait_until("the rows are copied", has_three);
    pair.in_target("CREATE TRIGGER fired.g BEFORE INSERT ON fired.t FOR EACH ROW SET NEW.v = 'no'");
    pair.source.sql("INSERT INTO fired.t VALUES (4, 'd')");
    running.wait().refused(3, &["`fired`.`t` has the trigger `g`"]);
    feed.check().failed(1, &[]);
    pair.in_target("DROP TRIGGER fired.g");
    feed.catch_up();
    pair.assert_equal("fired");
}

/// They come late in a transaction that is too large to wait in memory.
fn a_table_is_made_for_its_first_rows(pair: &Pair) {
    let (_, feed) = create(pair, "late");
    pair.source.sql("USE late; TRUNCATE t; CREATE TABLE u (id INT)");
    let feed =
        feed.without_snapshot().config("memory-quota = '1MiB'\n[filter]\nrules = ['late.*']");
    feed.catch_up();
    pair.source.sql(&format!(
        "USE late; BEGIN; INSERT INTO t SELECT n, REPEAT('x', 200) FROM {}; INSERT INTO u VALUES (1); COMMIT",
        numbers(5000)
    ));
    feed.catch_up().failed(0, &["`late`.`u` was not in the target"]);
    pair.assert_equal("late");
}

fn a_column_without_a_statement_is_added_only_if_no_row_lacks_it(pair: &Pair) {
    let (_, feed) = create(pair, "grown");
    let selector = "[filter]\nrules = ['grown.*']\n\
        [[sink.column-selectors]]\nmatcher = ['*.*']\ncolumns = ['*', '!v']";
    let narrow = feed.clone().config(selector);
    narrow.catch_up();
    pair.source.sql(
        "USE grown; SET sql_log_bin = 0; ALTER TABLE t ADD w INT DEFAULT 5; SET sql_log_bin = 1;
         INSERT INTO t VALUES (3, 'c', 6)",
    );
    let schema = tempfile::NamedTempFile::new().unwrap();
    let create = &pair.source.query("SHOW CREATE TABLE grown.t")[0][1];
    std::fs::write(&schema, format!("USE grown; {create};")).unwrap();
    narrow.args(&["--schema-file", schema.path().to_str().unwrap()]).catch_up();
    assert_eq!(pair.in_target("SELECT * FROM grown.t"), ["1,5", "2,5", "3,6"]);

    pair.source.sql("DELETE FROM grown.t WHERE id = 1");
    feed.try_catch_up().refused(3, &["it has no column `v`"]);
}
