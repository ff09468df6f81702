//! The life of feeds, as TiCDC's routes show it.

use std::fs;

use serde_json::{Value, json};

use super::{reading, reading_the_sample};
use crate::support::{
    Feed, Flavor, Lake, Outcome, Proxy, Server, on_servers, service::Service, source_uri,
    wait_until,
};

const FEEDS: &str = "/api/v2/changefeeds";

fn ids(service: &Service, query: &str) -> Vec<String> {
    let list = service.get(&format!("{FEEDS}{query}")).json();
    let items = list["items"].as_array().unwrap();
    assert_eq!(list["total"], items.len());
    items.iter().map(|item| item["id"].as_str().unwrap().to_owned()).collect()
}

fn eager(lake: &Lake) -> String {
    format!("{}?flush-interval=100ms", lake.uri())
}

fn wait_for_rows(lake: &Lake, rows: usize) {
    wait_until(&format!("the lake has {rows} rows"), || lake.read().lines("d.t").len() >= rows);
}

on_servers!(feeds_come_back_from_a_kill_as_they_were_with_each_row_once: mysql84);
fn feeds_come_back_from_a_kill_as_they_were_with_each_row_once(flavor: Flavor) {
    let (server, running, paused) = (Server::start(flavor, &[]), Lake::local(), Lake::local());
    server.sql(
        "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); INSERT INTO d.t VALUES (0)",
    );
    let mut setup = reading(&server);
    for lake in [&running, &paused] {
        setup = setup.args(&["--allow-path", lake.path().to_str().unwrap()]);
    }
    let mut service = setup.start();
    for (id, lake) in [("running", &running), ("paused", &paused)] {
        let info = service.create(json!({ "changefeed_id": id, "sink_uri": eager(lake) })).json();
        assert_eq!((&info["id"], &info["state"]), (&json!(id), &json!("normal")));
        wait_for_rows(lake, 1);
    }
    service.steer("paused", "pause");
    let checkpoint = service.info("paused")["checkpoint_ts"].as_u64();
    assert_eq!(checkpoint, paused.checked().checkpoint());

    for round in 0..3 {
        (1..=20).for_each(|n| server.sql(&format!("INSERT INTO d.t VALUES ({})", round * 20 + n)));
        service.process.kill();
        service = setup.start();
    }
    wait_for_rows(&running, 61);
    let info = service.info("paused");
    assert_eq!((&info["state"], info["checkpoint_ts"].as_u64()), (&json!("stopped"), checkpoint));
    assert_eq!(paused.checked().lines("d.t").len(), 1);

    // An update applies from the resume on, and a target ends the feed.
    let reached = || service.info("running")["checkpoint_ts"].as_u64();
    wait_until("the running feed is ahead", || reached() > checkpoint);
    let target = reached().unwrap();
    let change = json!({ "target_ts": target, "replica_config": { "memory_quota": 1 << 26 } });
    service.call("PUT", &format!("{FEEDS}/running"), change.clone()).refused(
        400,
        "ErrChangefeedUpdateRefused",
        &["pause"],
    );
    let updated = service.call("PUT", &format!("{FEEDS}/paused"), change).json();
    assert_eq!(updated["config"]["memory_quota"], 1 << 26);
    service.steer("paused", "resume");
    assert_eq!(service.wait_for_state("paused", "finished")["checkpoint_ts"], target);
    assert_eq!(ids(&service, ""), ["running"]);

    // A server that is started before the last has ended takes its feeds over.
    let successor = setup.start();
    wait_until("the first server is fenced", || {
        server.sql("CREATE DATABASE IF NOT EXISTS stir; DROP DATABASE stir");
        service.info("running")["state"] == "failed"
    });
    let service = successor;
    service.steer("running", "pause");
    service.steer("running", "resume");

    // SIGTERM publishes what has been read, and `run` can take a feed over.
    service.process.stop();
    Feed::new(&server, &running).args(&["--changefeed-id", "running"]).catch_up();
    assert_eq!(running.checked().lines("d.t").len(), 61);
    running.checked().assert_matches(&server, "d.t");
}

on_servers!(a_feed_in_trouble_says_why_and_disturbs_no_other: mysql84);
fn a_feed_in_trouble_says_why_and_disturbs_no_other(flavor: Flavor) {
    let (server, lakes) = (Server::start(flavor, &[]), Lake::local());
    server.sql("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); CREATE TABLE d.odd (id INT PRIMARY KEY, n INT)");
    let root = lakes.path().to_str().unwrap();
    let setup =
        reading(&server).args(&["--allow-path", root, "--allow-env", "LAKEFEED_SOURCE_PASSWORD"]);
    let (service, proxy) = (setup.start(), Proxy::to(&server));
    let far = proxy.instead_of(&server, &source_uri(&server));
    for (id, source, tables) in
        [("sound", "", "d.t"), ("failing", "", "d.*"), ("far", &*far, "d.t")]
    {
        let feed = json!({
            "changefeed_id": id,
            "source_uri": source,
            // So the next row is exported only if the feed has begun by the time of the reply.
            "snapshot": "never",
            "sink_uri": format!("{root}/{id}?flush-interval=100ms"),
            "replica_config": {
                "filter": { "rules": [tables] },
                "synced_status": { "synced_check_interval": 1, "checkpoint_interval": 60 },
            },
        });
        fs::create_dir(lakes.path().join(id)).unwrap();
        service.create(feed).json();
    }
    server.sql("INSERT INTO d.t VALUES (1)");
    let wait_for = |id: &str, rows: usize| {
        wait_until(&format!("{id} has {rows} rows"), || {
            lakes.read_inner(id).lines("d.t").len() == rows
        });
    };
    ["sound", "failing", "far"].into_iter().for_each(|id| wait_for(id, 1));
    server.sql("INSERT INTO d.odd VALUES (1, 1)");
    wait_until("d.odd is followed", || !lakes.read_inner("failing").lines("d.odd").is_empty());

    server.sql("SET binlog_row_image = MINIMAL; UPDATE d.odd SET n = 2");
    let error = service.wait_for_state("failing", "failed")["error"].clone();
    assert!(error["message"].as_str().unwrap().contains("odd"), "{error}");
    assert!(error["remedy"].as_str().unwrap().contains("binlog_row_image"), "{error}");

    let status = |id: &str| service.get(&format!("{FEEDS}/{id}/status")).json();
    proxy.cut();
    wait_until("the far feed has retried", || status("far")["last_warning"].is_object());
    server.sql("INSERT INTO d.t VALUES (2)");
    ["sound", "far"].into_iter().for_each(|id| wait_for(id, 2));
    service.wait_for_state("far", "normal");
    let sound = status("sound");
    assert!(sound["state"] == "normal" && sound.get("last_warning").is_none(), "{sound}");
    let is_synced =
        |id: &str| service.get(&format!("{FEEDS}/{id}/synced")).json()["synced"] == true;
    wait_until("the sound feed is synced", || is_synced("sound"));
    assert!(!is_synced("failing"));

    // A restart during an outage waits for the source.
    service.process.stop();
    server.stop();
    let service = setup.start();
    assert_eq!(
        service.wait_for_state("sound", "warning")["checkpoint_ts"].as_u64(),
        lakes.read_inner("sound").checkpoint()
    );
    server.restart();
    service.wait_for_state("sound", "normal");

    // The failure outlasts a restart, and ends when its cause is left out.
    assert_eq!(service.info("failing")["error"]["message"], error["message"]);
    let narrower = json!({ "replica_config": { "filter": { "rules": ["d.t"] } } });
    service.call("PUT", &format!("{FEEDS}/failing"), narrower).json();
    service.steer("failing", "resume");
    wait_for("failing", 2);
    assert_eq!(service.info("failing").get("error"), None);

    // With no snapshot to make it whole, another sink goes on from the checkpoint.
    service.steer("sound", "pause");
    server.sql("INSERT INTO d.t VALUES (3)");
    let mut info = service.info("sound");
    info["sink_uri"] = format!("{root}/moved?flush-interval=100ms").into();
    fs::create_dir(lakes.path().join("moved")).unwrap();
    service.call("PUT", &format!("{FEEDS}/sound"), info.clone()).json();
    info["config"]["case_sensitive"] = true.into();
    service.call("PUT", &format!("{FEEDS}/sound"), info).refused(
        400,
        "ErrAPIInvalidParam",
        &["replica_config"],
    );
    service.steer("sound", "resume");
    let moved = || lakes.read_inner("moved").lines("d.t");
    wait_until("the new sink has the row", || {
        moved().last().is_some_and(|line| line.ends_with(",3"))
    });
    assert!(moved().iter().all(|line| !line.ends_with(",1")), "{:?}", moved());
}

#[test]
fn namespaces_keep_feeds_of_one_id_apart() {
    let setup = reading_the_sample();
    let service = setup.start();
    let feed = |sink: &str| json!({ "changefeed_id": "shop", "sink_uri": setup.allowed(sink) });
    service.create(feed("a")).json();
    service.wait_for_state("shop", "finished");
    let in_team = format!("{FEEDS}?namespace=team");
    service.call("POST", &in_team, feed("a")).refused(
        400,
        "ErrAPIInvalidParam",
        &["belongs to the changefeed shop"],
    );
    assert_eq!(service.call("POST", &in_team, feed("b")).json()["namespace"], "team");
    service.wait_for_state("shop?namespace=team", "finished");

    for _ in 0..2 {
        assert_eq!(service.call("DELETE", &format!("{FEEDS}/shop"), Value::Null).json(), json!({}));
    }
    service.process.kill();
    let service = setup.start();
    assert_eq!(ids(&service, "?state=all"), [""; 0]);
    assert_eq!(ids(&service, "?state=finished&namespace=team"), ["shop"]);
    assert!(fs::exists(setup.allowed("a/metadata")).unwrap());
}

#[test]
fn a_request_that_cannot_be_met_gets_ticdcs_code_and_leaves_nothing() {
    let setup = reading_the_sample();
    let (service, sink) = (setup.start(), setup.allowed("lake"));
    for (body, code, word) in [
        (json!({}), "ErrSinkURIInvalid", "sink_uri"),
        (json!({ "sink_uri": "pulsar://nowhere/topic" }), "ErrSinkURIInvalid", "scheme"),
        (json!({ "sink_uri": sink, "changefeed_id": "../up" }), "ErrAPIInvalidParam", "ID"),
        (json!({ "sink_uri": sink, "start_ts": "soon" }), "ErrAPIInvalidParam", "start_ts"),
        (
            json!({ "sink_uri": sink, "start_ts": 9, "target_ts": 8 }),
            "ErrTargetTsBeforeStartTs",
            "target_ts",
        ),
        (
            json!({ "sink_uri": sink, "replica_config": { "filter": { "rules": ["a"] } } }),
            "ErrFilterRuleInvalid",
            "rules",
        ),
        (json!([sink]), "ErrAPIInvalidParam", "JSON object"),
    ] {
        service.create(body).refused(400, code, &[word]);
    }
    service.get(&format!("{FEEDS}/none")).refused(400, "ErrChangeFeedNotExists", &["none"]);
    assert_eq!(ids(&service, "?state=all"), [""; 0]);

    let made = service.create(json!({ "sink_uri": sink, "pd_addrs": null, "start_ts": 0 })).json();
    let again = json!({ "sink_uri": setup.allowed("other"), "changefeed_id": made["id"] });
    service.create(again).refused(500, "ErrChangeFeedAlreadyExists", &[]);
}

on_servers!(a_start_that_has_been_purged_gets_ticdcs_code: mysql84);
fn a_start_that_has_been_purged_gets_ticdcs_code(flavor: Flavor) {
    let server = Server::start(flavor, &[]);
    let (setup, position) = (reading(&server), server.position());
    server.purge_binlogs();
    let (service, sink) = (setup.start(), setup.allowed("lake"));
    let new_year_2020 = 1_577_836_800_000_u64 << 18;
    for body in [
        json!({ "sink_uri": sink, "start_position": position }),
        json!({ "sink_uri": sink, "start_ts": new_year_2020 }),
    ] {
        service.create(body).refused(400, "ErrStartTsBeforeGC", &["purged"]);
    }
    assert_eq!(ids(&service, "?state=all"), [""; 0]);
}

#[test]
fn a_damaged_record_or_a_second_server_costs_no_definition() {
    let setup = reading_the_sample();
    let first = setup.start();
    for id in ["kept", "damaged"] {
        first.create(json!({ "changefeed_id": id, "sink_uri": setup.allowed(id) })).json();
        first.wait_for_state(id, "finished");
    }
    let records =
        fs::read_dir(setup.state().join("changefeeds")).unwrap().map(|entry| entry.unwrap().path());
    let damaged =
        records.into_iter().find(|path| path.to_str().unwrap().contains("/damaged.")).unwrap();
    fs::write(&damaged, "{\"format-version\": 2}").unwrap();

    let second = setup.start();
    assert!(second.process.stderr().contains("damaged, or of a newer format"));
    assert_eq!(ids(&second, "?state=all"), ["kept"]);
    let anew = json!({ "changefeed_id": "damaged", "sink_uri": setup.allowed("anew") });
    second.create(anew).refused(500, "ErrInternalServerError", &["one server"]);
    assert_eq!(fs::read_to_string(damaged).unwrap(), "{\"format-version\": 2}");

    let change =
        |service: &Service| service.call("PUT", &format!("{FEEDS}/kept"), json!({ "tz": "UTC" }));
    change(&second).json();
    change(&first).refused(500, "ErrInternalServerError", &["one server"]);
}

on_servers!(the_state_can_be_in_a_bucket: minio);
fn the_state_can_be_in_a_bucket(flavor: Flavor) {
    let minio = Server::start(flavor, &[]);
    let state = Lake::on_minio(&minio);
    let setup = reading_the_sample().args(&["--state", &state.uri()]);
    let service = setup.start();
    service.create(json!({ "changefeed_id": "shop", "sink_uri": setup.allowed("lake") })).json();
    let before = service.wait_for_state("shop", "finished");
    service.process.kill();

    let service = setup.start();
    assert_eq!(service.info("shop"), before);
    service.call("DELETE", &format!("{FEEDS}/shop"), Value::Null).json();
    assert!(state.read().objects.is_empty());
}

#[test]
fn a_state_that_cannot_be_written_is_found_out_at_the_start() {
    let setup = reading_the_sample();
    fs::write(setup.state(), "a file").unwrap();
    Outcome::of(&mut setup.command()).refused(3, &["--state"]);
}
