//! Views that are older than the feed, in a lake, a copy and a restore.

use super::{command, restore, restore_with, root_uri, shop, two_servers};
use crate::support::{Feed, Flavor, Lake, Outcome, on_servers, source_uri};

on_servers!(older_views_are_copied_and_restored: mysql84, mariadb);
fn older_views_are_copied_and_restored(flavor: Flavor) {
    let ((source, target), lake) = (two_servers(flavor), Lake::local());
    source.sql(
        "CREATE DATABASE shop CHARSET utf8mb4; USE shop; CREATE TABLE item (id INT PRIMARY KEY);
         CREATE DATABASE other; CREATE TABLE other.t (id INT); INSERT INTO item VALUES (1), (2);
         CREATE VIEW z_big AS SELECT item.id, 'é''s' AS word FROM item WHERE id > 1;
         CREATE VIEW a_top AS SELECT b.id FROM z_big b; CREATE VIEW moved AS SELECT 1 AS one;
         CREATE VIEW stray AS SELECT id FROM other.t",
    );
    target.sql(
        "CREATE USER copier; GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, INDEX,
           REFERENCES, TRIGGER, CREATE VIEW, SHOW VIEW ON *.* TO copier",
    );
    let rules = "[filter]\nrules = ['shop.*']";
    let feed = Feed::new(&source, &lake).config(rules);
    let copier = root_uri(&target).replace("root", "copier");
    let copy = Feed::between(&source_uri(&source), &copier).config(rules);
    for feed in [&feed, &copy] {
        feed.catch_up().failed(0, &["`shop`.`a_top` and 3 more cannot be exported", "SHOW VIEW"]);
    }

    // The row holds the position back, so the run after the kill has to repeat the views' ts.
    source.sql(
        "USE shop; RENAME TABLE moved TO arrived; INSERT INTO item VALUES (3);
         SET sql_log_bin = 0; GRANT SHOW VIEW ON *.* TO feed",
    );
    let mut running = feed.clone().by_size_only().spawn();
    running
        .wait_until("the last view is out", || !lake.read().schema_files("shop.z_big").is_empty());
    running.kill();
    source.sql("INSERT INTO shop.item VALUES (4)");
    assert!(!feed.catch_up().stderr.contains("cannot be exported"));
    let contents = lake.checked();
    contents.assert_matches(&source, "shop.item");
    let [file] = &contents.schema_files("shop.z_big")[..] else { panic!("not exported once") };
    assert!(file.query().starts_with("CREATE OR REPLACE "), "{}", file.query());

    let rows = "SELECT * FROM shop.z_big; SELECT * FROM shop.a_top; SELECT * FROM shop.arrived";
    copy.catch_up().failed(0, &["SQL SECURITY INVOKER", "`shop`.`stray` is not in the target"]);
    assert_eq!(target.query(rows), source.query(rows));
    copy.clone().config("[filter]\nrules = ['shop.*', 'other.*']").catch_up();
    assert_eq!(target.value("SELECT COUNT(*) FROM shop.stray"), "0");

    // A new copy gets the views before any table.
    target.sql("DROP DATABASE shop; DROP DATABASE other; DROP DATABASE _lakefeed");
    copy.catch_up();
    assert_eq!(target.query(rows), source.query(rows));

    target.sql("DROP DATABASE shop; DROP DATABASE _lakefeed");
    let report = restore(&lake.uri(), &target, &[]).succeeded().stdout;
    assert!(report.contains("Not restored: the view `shop`.`stray`"), "{report}");
    let printed = report.lines().find(|line| line.starts_with("  USE ")).unwrap();
    target.sql(&format!("CREATE DATABASE other; CREATE TABLE other.t (id INT); {printed}"));
    assert_eq!(shop(&target), shop(&source));
    assert_eq!(target.query(rows), source.query(rows));

    target.sql("DROP DATABASE shop");
    let routes = "[[routes]]\nmatcher = ['shop.*']\ntarget-schema = 'old'";
    restore_with(routes, &lake.uri(), &target).succeeded();
    assert_eq!(target.query(&rows.replace("shop", "old")), source.query(rows));

    target.sql("CREATE DATABASE shop; CREATE TABLE shop.stray (id INT)");
    Outcome::of(&mut command(&lake.uri(), &target, ""))
        .refused(3, &["did not create: `shop`.`stray`"]);
}
