//! Metrics say what the servers and the lake say, and the health routes follow the feed.

use std::{
    collections::BTreeSet,
    fs,
    io::Write,
    process::{Command, Stdio},
    sync::{Arc, RwLock},
};

use serde_json::json;

use crate::{
    files::EXAMPLE,
    logging::json_lines,
    support::{
        Cloud, Feed, Flavor, Lake, Outcome, Running, Server,
        clouds::Response,
        in_repository, on_servers,
        service::{Reply, Setup},
        source_uri, wait_until,
    },
};

pub const LAG: &str = "lakefeed_lag_seconds";
const REDO_LAG: &str = "lakefeed_redo_lag_seconds";
const RETENTION: &str = "lakefeed_source_retention_seconds";
const PURGE: &str = "lakefeed_source_purge_in_seconds";
const ROWS: &str = "lakefeed_rows_published_total";
/// A lag that is idle stays below it, and an idle checkpoint is older from the start.
const BEHIND: f64 = 3.0;

/// One reply of `/metrics`.
pub struct Scrape(String);

impl Scrape {
    fn of(reply: Reply) -> Self {
        assert_eq!(reply.status, 200, "{}", reply.body);
        assert!(reply.head.contains("content-type: text/plain; version=0.0.4"), "{}", reply.head);
        Self(reply.body)
    }

    /// The sum of the series of that name which have each of `labels`.
    pub fn find(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let own = |line: &&str| {
            line.split(['{', ' ']).next() == Some(name) && labels.iter().all(|l| line.contains(l))
        };
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        self.0.lines().filter(own).map(value).reduce(|sum, value| sum + value)
    }

    #[track_caller]
    pub fn get(&self, name: &str) -> f64 {
        self.find(name, &[]).unwrap_or_else(|| panic!("{name} is not in:\n{}", self.0))
    }
}

/// `lakefeed run --metrics-addr`
pub struct Watched {
    pub process: Running,
    address: String,
}

impl Watched {
    pub fn start(feed: &Feed) -> Self {
        let mut process = feed.clone().args(&["--metrics-addr", "127.0.0.1:0"]).spawn();
        process.wait_for_log("/metrics");
        let log = process.stderr();
        let url = log.split_once("the metrics are at http://").unwrap().1;
        Self { address: url.split_once('/').unwrap().0.to_owned(), process }
    }

    fn status(&self, path: &str) -> u16 {
        Reply::to(&self.address, "GET", path, &[], "").status
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, condition: impl Fn(&Scrape) -> bool) -> Scrape {
        let mut last = Scrape(String::new());
        self.process.wait_until(what, || {
            last = Scrape::of(Reply::to(&self.address, "GET", "/metrics", &[], ""));
            condition(&last)
        });
        last
    }

    /// Until so many rows are published, and the lag is that of an idle source.
    #[track_caller]
    pub fn settled(&mut self, rows: u32) -> Scrape {
        self.wait_until("it has caught up", |now| {
            now.get(ROWS) == f64::from(rows) && now.find(LAG, &[]).is_some_and(|lag| lag < 1.0)
        })
    }
}

fn checkpoint_age(scrape: &Scrape) -> f64 {
    let now = jiff::Timestamp::now().as_millisecond() as f64 / 1000.0;
    now - scrape.get("lakefeed_checkpoint_timestamp_seconds")
}

on_servers!(metrics_follow_the_source_and_the_store: mysql84);
fn metrics_follow_the_source_and_the_store(flavor: Flavor) {
    let mut server = Server::start(flavor, &["--binlog-expire-logs-seconds=7200"]);
    let cloud = Cloud::gcs();
    let lake = Lake::in_cloud(&cloud);
    server.create_numbered(&["t"]);
    server.insert_numbered("t", 1..=3);
    let mut feed =
        Watched::start(&Feed::new(&server, &lake).eager().config("memory-quota = 268435456"));
    feed.settled(3);
    server.insert_numbered("t", 4..=10);
    let (counted, contents) = (feed.settled(10), lake.read());
    let files = contents.objects.iter().filter(|(path, _)| path.ends_with(".csv"));
    let sizes = Vec::from_iter(files.map(|(_, bytes)| bytes.len()));
    for (name, expected) in [
        ("lakefeed_rows_read_total", 10),
        ("lakefeed_snapshot_rows_total", 3),
        ("lakefeed_files_published_total", sizes.len()),
        ("lakefeed_published_bytes_total", sizes.iter().sum()),
        ("lakefeed_memory_quota_bytes", 256 << 20),
        ("lakefeed_store_request_errors_total", 0),
        ("lakefeed_retries_total", 0),
        (RETENTION, 7200),
    ] {
        assert_eq!(counted.get(name), expected as f64, "{name}");
    }
    assert!((4e6..1e9).contains(&counted.get("lakefeed_resident_memory_bytes")));
    assert_eq!((counted.find(REDO_LAG, &[]), feed.status("/readyz")), (None, 200));

    feed.wait_until("the checkpoint ages on the idle source, and the lag does not", |now| {
        checkpoint_age(now) > BEHIND && now.get(LAG) < 1.0 && now.get(PURGE) > 7198.0
    });

    // The source still sends heartbeats while the store holds every write.
    let gate = Arc::new(RwLock::new(()));
    let (closed, waiting) = (gate.write().unwrap(), gate.clone());
    cloud.intercept(move |request, pass| {
        let _open = (request.method == "PUT").then(|| waiting.read());
        pass()
    });
    server.insert_numbered("t", 11..=11);
    let stuck = feed.wait_until("the lag grows", |now| now.get(LAG) > BEHIND);
    assert!(stuck.get(LAG) < checkpoint_age(&stuck) - BEHIND + 0.5, "it counts from the new row");
    assert!(stuck.get("lakefeed_buffered_bytes") > 180.0 && stuck.get(ROWS) == 10.0);
    drop(closed);
    let released = feed.settled(11);
    let writes = |bound: &str| {
        let labels = [r#"operation="write""#, &format!(r#"le="{bound}""#)];
        released.find("lakefeed_store_request_duration_seconds_bucket", &labels).unwrap()
    };
    assert!(writes("1") > 0.0 && writes("+Inf") > writes("1"), "{}", released.0);
    feed.wait_until("nothing is buffered", |now| now.get("lakefeed_buffered_bytes") == 0.0);

    // The client does not repeat a request that gets this answer.
    cloud.refuse(|request| request.method == "PUT", Response::error(411, "MissingContentLength"));
    server.insert_numbered("t", 12..=12);
    let errors =
        |now: &Scrape, operation| now.find("lakefeed_store_request_errors_total", &[operation]);
    let failing = feed.wait_until("it retries", |now| now.get("lakefeed_retries_total") >= 1.0);
    assert!(errors(&failing, "write") >= Some(1.0) && errors(&failing, "list") == Some(0.0));
    cloud.mend();
    feed.settled(12);

    server.stop();
    let away = feed.wait_until("the lag grows", |now| now.get(LAG) > BEHIND);
    assert!((away.get(PURGE) + away.get(LAG) - 7200.0).abs() < 1.0, "{}", away.0);
    assert_eq!(away.find("lakefeed_feed_state", &["warning"]), Some(1.0));
    assert_eq!((feed.status("/healthz"), feed.status("/readyz")), (200, 503));
    server.restart_with(&["--binlog-expire-logs-auto-purge=OFF"]);
    server.insert_numbered("t", 13..=13);
    let back = feed.settled(13);
    assert_eq!((back.find(PURGE, &[]), back.find(RETENTION, &[])), (None, None));
    assert_eq!(feed.status("/readyz"), 200);
    feed.process.stop();
}

on_servers!(a_snapshot_holds_the_lag_back_but_not_the_resume_position: mysql57, mariadb);
fn a_snapshot_holds_the_lag_back_but_not_the_resume_position(flavor: Flavor) {
    let (server, lake) = (Server::start(flavor, &["--expire-logs-days=2"]), Lake::local());
    server.create_numbered(&["t"]);
    server.insert_numbered("t", 1..=200);
    let feed = Feed::new(&server, &lake).eager().config("[snapshot]\nmax-rows-per-second = 1");
    let mut feed = Watched::start(&feed);
    let slow = feed.wait_until("the lag grows, and the time to a purge stays", |now| {
        now.find(LAG, &[]) > Some(BEHIND) && now.find(PURGE, &[]) > Some(172_798.0)
    });
    assert_eq!((slow.get(RETENTION), slow.get("lakefeed_snapshot_tables_left")), (172_800.0, 1.0));
}

on_servers!(a_server_exposes_all_that_is_documented_for_prometheus: mysql84);
fn a_server_exposes_all_that_is_documented_for_prometheus(flavor: Flavor) {
    let server = Server::start(flavor, &[]);
    server.create_numbered(&["t"]);
    server.insert_numbered("t", 1..=3);
    let source = source_uri(&server);
    let setup = Setup::default().env("LAKEFEED_TOKEN", "sesame");
    let setup = setup.args(&["--source-uri", &source, "--log-format", "json"]);
    let service = setup.start();
    let scrape = || Scrape::of(service.get("/metrics"));
    let without_token = |path| Reply::to(service.address(), "GET", path, &[], "").status;
    assert_eq!(["/metrics", "/healthz", "/readyz"].map(without_token), [401, 200, 200]);
    let set_level =
        |level| service.call("POST", "/api/v2/log", json!({ "log_level": level })).json();
    set_level("debug");
    let redo = json!({"level": "eventual", "storage": setup.allowed("log"), "flush_interval": 50,
        "meta_flush_interval": 50});
    for (id, config) in [("plain", json!({})), ("logged", json!({ "consistent": redo }))] {
        let sink = format!("file://{}?flush-interval=100ms", setup.allowed(id));
        service
            .create(json!({"changefeed_id": id, "sink_uri": sink, "replica_config": config}))
            .json();
    }
    server.insert_numbered("t", 4..=4);
    let [plain, logged] = [r#"namespace="default",changefeed="plain""#, r#"changefeed="logged""#];
    wait_until("both have published", || scrape().get(ROWS) >= 8.0);
    wait_until("the log has caught up", || {
        scrape().find(REDO_LAG, &[logged]).is_some_and(|lag| lag < 1.0)
    });
    service.steer("plain", "pause");
    let all = scrape();
    assert_eq!(all.find("lakefeed_feed_state", &[plain, "stopped"]), Some(1.0));
    assert_eq!(all.find("lakefeed_feed_state", &[logged, "normal"]), Some(1.0));
    assert_eq!((all.get("lakefeed_feed_state"), all.find(REDO_LAG, &[plain])), (2.0, None));
    let created = [r#"method="POST",route="/api/v2/changefeeds",code="200""#];
    assert_eq!(all.find("lakefeed_api_request_duration_seconds_count", &created), Some(2.0));

    let exposed =
        BTreeSet::from_iter(all.0.lines().filter(|line| !line.starts_with('#')).flat_map(names));
    let text = |path| fs::read_to_string(in_repository(path)).unwrap();
    assert_eq!(BTreeSet::from_iter(names(&text("docs/monitoring.md"))), exposed);
    assert!(names(&text("examples/alerts.yml")).all(|name| exposed.contains(name)));
    promtool(&["check", "metrics"], &all.0);

    // Every thread and task of a feed names it, and no other.
    let lines = json_lines(&service.process.stderr());
    for id in ["plain", "logged", "log"] {
        let place = format!("{} ", setup.allowed(id));
        let own = lines.iter().filter(|line| line["message"].as_str().unwrap().contains(&place));
        let named = BTreeSet::from_iter(own.map(|line| line["span"]["changefeed"].as_str()));
        assert_eq!(named, [Some(if id == "log" { "logged" } else { id })].into(), "{lines:#?}");
    }
    assert!(lines.iter().any(|line| line["level"] == "DEBUG"));

    // A span is made whatever the level.
    set_level("warn");
    service.steer("plain", "resume");
    server.insert_numbered("t", 5..=5);
    wait_until("it has resumed", || scrape().find(ROWS, &[plain]) == Some(5.0));
    server.stop();
    wait_until("the feed says that its source is away", || {
        let log = service.process.stderr();
        log.lines()
            .any(|line| line.contains("reconnecting") && line.contains(r#""changefeed":"plain""#))
    });
}

/// Those of metrics, with a histogram's series as one.
fn names(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    words.filter(|word| word.starts_with("lakefeed_")).map(|word| {
        ["_bucket", "_sum", "_count"].iter().find_map(|end| word.strip_suffix(end)).unwrap_or(word)
    })
}

#[track_caller]
fn promtool(arguments: &[&str], input: &str) {
    let mut command = Command::new(Flavor::Prometheus.program("promtool"));
    command.args(arguments).current_dir(in_repository("")).stdin(Stdio::piped());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

on_servers!(each_alert_fires_for_its_fault_alone: prometheus);
fn each_alert_fires_for_its_fault_alone(_: Flavor) {
    promtool(&["check", "rules", "examples/alerts.yml"], "");
    promtool(&["test", "rules", "tests/suite/monitoring/alerts.yml"], "");
}

#[test]
fn an_address_that_cannot_be_used_stops_the_feed_before_it_writes() {
    let lake = Lake::local();
    let feed = Feed::between(EXAMPLE, &lake.uri());
    let at = |address: &str| feed.clone().args(&["--metrics-addr", address]).try_catch_up();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    at(&taken.local_addr().unwrap().to_string()).refused(2, &["cannot listen"]);
    at("8301").refused(2, &["HOST:PORT"]);
    at("0.0.0.0:0").refused(2, &["no token"]);
    Outcome::of(feed.command("run").args(["--allow-host", "a"])).failed(2, &["--metrics-addr"]);
    assert_eq!(lake.path().read_dir().unwrap().count(), 0);
    at("127.0.0.1:0").succeeded();
}
