//! `overwrite_checkpoint_ts`

use serde_json::{Value, json};

use super::reading;
use crate::{
    restore::{root_uri, two_servers},
    support::{Flavor, Lake, Outcome, Server, lakefeed, on_servers, wait_until},
};

/// A ts after every transaction so far and before every later one, on any server.
fn dividing_ts(server: &Server) -> u64 {
    let seconds = || server.value("SELECT UNIX_TIMESTAMP()").parse::<u64>().unwrap();
    let next = seconds() + 1;
    wait_until("the second has turned", || {
        server.value(&format!("SELECT UNIX_TIMESTAMP(NOW(3)) > {next}.002")) == "1"
    });
    (next * 1000) << 18
}

on_servers!(a_checkpoint_moves_only_forward_and_leaves_a_gap_on_record: mysql84, mariadb);
fn a_checkpoint_moves_only_forward_and_leaves_a_gap_on_record(flavor: Flavor) {
    let ((server, target), lake) = (two_servers(flavor), Lake::local());
    server.sql("CREATE DATABASE d; USE d; CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE altered LIKE t");
    let setup = reading(&server).args(&["--allow-path", lake.path().to_str().unwrap()]);
    let service = setup.start();
    let sink = format!("{}?flush-interval=100ms", lake.uri());
    service.create(json!({ "changefeed_id": "f", "sink_uri": sink })).json();
    let ids = |table: &str| {
        Vec::from_iter(lake.read().changes(table).into_iter().map(|c| c.row[0].clone().unwrap()))
    };
    server.sql("INSERT INTO d.t VALUES (1); INSERT INTO d.altered VALUES (1)");
    wait_until("the first rows are out", || ids("d.t") == ["1"] && ids("d.altered") == ["1"]);
    let resume = |ts: u64| {
        service.call(
            "POST",
            "/api/v2/changefeeds/f/resume",
            json!({ "overwrite_checkpoint_ts": ts }),
        )
    };
    resume(u64::MAX).refused(400, "ErrChangefeedUpdateRefused", &["pause"]);
    service.steer("f", "pause");
    let checkpoint = service.info("f")["checkpoint_ts"].as_u64().unwrap();

    server.sql("USE d; INSERT INTO t VALUES (2); ALTER TABLE altered ADD n INT; INSERT INTO altered VALUES (2, 2)");
    let to = dividing_ts(&server);
    server.sql("INSERT INTO d.t VALUES (3)");
    resume(checkpoint - 1).refused(400, "ErrAPIInvalidParam", &["would repeat rows"]);
    resume(to + (3_600_000 << 18)).refused(400, "ErrAPIInvalidParam", &["future"]);
    assert_eq!(service.info("f")["state"], "stopped");
    assert_eq!(lake.inspect()["gaps"].as_array().map_or(0, Vec::len), 0);

    resume(to).json();
    wait_until("the feed goes on", || ids("d.t") == ["1", "3"] && ids("d.altered").len() == 3);
    server.sql("ALTER TABLE d.t ADD n INT; INSERT INTO d.t VALUES (4, 4)");
    wait_until("the next version has its row", || ids("d.t") == ["1", "3", "4"]);
    service.steer("f", "pause");
    let gap = lake.inspect()["gaps"][0].clone();
    assert_eq!(
        (&gap["cause"], &gap["after"], &gap["until"]),
        (&json!("skip-ahead"), &json!(checkpoint), &Value::Null)
    );
    assert_eq!(gap["open"].as_array().unwrap().len(), 1, "{gap}");

    // The lake does not pass for whole until the table has been read afresh.
    let restore = || {
        Outcome::of(&mut lakefeed(&[
            "restore",
            "--storage",
            &lake.uri(),
            "--sink-uri",
            &root_uri(&target),
        ]))
    };
    let refusal = restore();
    assert!(
        refusal.code != Some(0) && refusal.stderr.contains("overwritten checkpoint"),
        "{refusal:?}"
    );
    Outcome::of(&mut lakefeed(&["resnapshot", "--storage", &lake.uri(), "--tables", "d.t"]))
        .succeeded();
    service.steer("f", "resume");
    wait_until("the gap is closed", || lake.inspect()["gaps"][0]["until"].is_u64());
    service.steer("f", "pause");
    restore().succeeded();
    let all = "SELECT * FROM d.t UNION ALL SELECT * FROM d.altered";
    assert_eq!(target.query(all), server.query(all));
}
