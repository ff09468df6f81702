//! The dashboard in a real browser, and the routes that feed it.

use std::path::Path;

use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::{
    expiry::THREE_DAYS,
    files::EXAMPLE,
    support::{
        Browser, Flavor, Outcome, Server, Site, lakefeed, on_servers,
        service::{Reply, Service, Setup},
        source_uri, wait_until,
    },
};

const TOKEN: &str = "a-token-that-is-long-enough";
const SCRIPT: &str = "<script>alert(1)</script>";
const ALTER: &str =
    "ALTER TABLE d.`<script>alert(1)</script>` ADD n INT COMMENT '<img src=x onerror=alert(2)>'";
const STATE: &str = "main .state";
const NAMES: &str = ".table-list a";

fn inspect(lake: &str) -> Vec<Value> {
    let outcome = Outcome::of(&mut lakefeed(&["inspect", "--json", "--storage", lake])).succeeded();
    serde_json::from_str::<Value>(&outcome.stdout).unwrap()["tables"].as_array().unwrap().clone()
}

on_servers!(chromium_shows_and_steers_feeds: mysql84);
fn chromium_shows_and_steers_feeds(flavor: Flavor) {
    let server = Server::start(flavor, &[]);
    server.sql(&format!(
        "CREATE DATABASE d; CREATE TABLE d.`{SCRIPT}` (id INT PRIMARY KEY);
         INSERT INTO d.`{SCRIPT}` VALUES (1), (2), (3);
         CREATE DATABASE big; CREATE TABLE big.t (id INT PRIMARY KEY); SET cte_max_recursion_depth = 20000;
         INSERT INTO big.t WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
         SELECT i FROM n; ANALYZE TABLE big.t"
    ));
    let setup = Setup::default()
        .args(&["--source-uri", &source_uri(&server), "--allow-path", EXAMPLE])
        .env("LAKEFEED_TOKEN", TOKEN);
    let (service, lake) = (setup.start(), setup.allowed("lake"));
    let mut page = Browser::open(&service.url);
    the_token_is_asked_for(&mut page, &service);

    let create = |id: &str, rule: &str, mut config: Value| {
        config["filter"] = json!({"rules": [rule]});
        let sink = format!("{}?flush-interval=100ms", setup.allowed(id));
        service
            .create(json!({"changefeed_id": id, "sink_uri": sink, "replica_config": config}))
            .json()
    };
    create("lake", "d.*", json!({"sink": {"cloud_storage_config": {"file_expiration_days": 9}}}));
    create("slow", "big.*", json!({"snapshot": {"max_rows_per_second": 20}}));
    page.sees(STATE, "Running");
    assert_eq!(page.texts("h1"), ["lake"]);
    the_next_clean_up_is_at_two(&mut page);
    a_tables_history_and_files_stay_text(&mut page, &server, &lake);
    many_tables_are_paged_and_searched(&mut page, &server);
    the_keyboard_pauses_and_resumes(&mut page, &service);
    an_error_comes_with_its_remedy(&mut page, &server, &service);
    a_server_as_sink_has_no_tables(&mut page, &server, &service);
    a_snapshot_shows_its_progress_and_rate(&mut page);

    server.kill();
    page.sees(STATE, "Retrying");
    page.sees(".problem", "trying again");
    assert_eq!(page.ask::<Vec<String>>(&["complaints"]), [""; 0]);
    let requests: Vec<String> = page.ask(&["requests"]);
    let is_own =
        |url: &&String| url.starts_with(&format!("{}/", service.url)) && !url.contains(TOKEN);
    assert_eq!(requests.iter().find(|url| !is_own(url)), None);
    assert!(requests.iter().any(|url| url.ends_with("/main.js")));

    service.process.kill();
    page.sees(".outage", "cannot be reached");
    assert_eq!(page.texts("h1"), ["slow"]);
}

fn the_token_is_asked_for(page: &mut Browser, service: &Service) {
    let without = |path| Reply::to(service.address(), "GET", path, &[], "");
    assert!(without("/").head.contains("content-security-policy: default-src 'none';"));
    for path in ["/dashboard/feeds", "/dashboard/feeds/a/series", "/dashboard/feeds/a/tables"] {
        assert_eq!(without(path).status, 401);
    }
    page.sees("h1", "needs its token");
    for (token, place, words) in [("wrong", "[role=alert]", "refused"), (TOKEN, "h1", "No feeds")] {
        page.act(&["fill", "input", token]);
        page.act(&["press", "input", "Enter"]);
        page.sees(place, words);
    }
    let complaints: Vec<String> = page.ask(&["complaints"]);
    assert!(complaints.iter().all(|line| line.contains("401")), "{complaints:?}");
}

fn the_next_clean_up_is_at_two(page: &mut Browser) {
    let day = || (Timestamp::now() + 22.hours()).strftime("%-d %b").to_string();
    let (before, shown) = (day(), page.sees(".facts div", "Next clean-up"));
    assert!(shown.contains(&before) || shown.contains(&day()), "{shown}");
    assert!(shown.ends_with("02:00:00 · expiry"), "{shown}");
}

fn a_tables_history_and_files_stay_text(page: &mut Browser, server: &Server, lake: &str) {
    page.sees(".table-detail header", "3 rows · 1 file");
    server.sql(&format!("{ALTER}; INSERT INTO d.`{SCRIPT}` VALUES (4, 4)"));
    page.sees(".table-detail header", "4 rows · 2 files");
    assert_eq!(page.texts(NAMES), [format!("d.{SCRIPT}")]);
    let ddl = page.texts(".history pre");
    assert_eq!((ddl.len(), ddl[0].as_str()), (2, ALTER));
    assert!(ddl[1].starts_with(&format!("CREATE TABLE `{SCRIPT}`")), "{ddl:?}");
    assert_eq!(page.texts(".history strong"), ["DDL", "Snapshot"]);
    assert_eq!(page.texts("main script, main img"), [""; 0]);

    let versions = inspect(lake)[0]["versions"].as_array().unwrap().clone();
    let digits = Vec::from_iter(versions.iter().rev().map(|it| it["version"].to_string()));
    assert_eq!(page.texts(".history code"), digits);
    let paths = page.texts("td.path");
    assert!(paths.len() == 2 && paths[0].contains(&digits[0]), "{paths:?}");
    assert!(paths.iter().all(|path| Path::new(lake).join(path).is_file()), "{paths:?}");
    page.sees("[data-chart=bytes] .aside", "peak");
}

fn many_tables_are_paged_and_searched(page: &mut Browser, server: &Server) {
    server.sql(&String::from_iter((10..33).map(|n| format!("CREATE TABLE d.t{n} (id INT);"))));
    server.sql("CREATE VIEW d.v AS SELECT 1; DROP TABLE d.t31; RENAME TABLE d.t32 TO d.`u&#/語`");
    page.sees(".pager", "1–20 of 25");
    page.act(&["click", "button:text('Next')"]);
    page.sees(".pager", "21–25 of 25");
    assert_eq!(page.texts("tr:has(td:text('gone')) a"), ["d.t31", "d.t32"]);
    page.act(&["click", "a:has-text('語')"]);
    page.sees(".history pre", "RENAME TABLE");
    assert_eq!(page.texts("h3"), ["d.u&#/語"]);

    page.act(&["fill", "[type=search]", "<b>"]);
    page.sees(".none", "contains “<b>”");
    page.act(&["fill", "[type=search]", "SCRIPT"]);
    page.sees("h3", SCRIPT);
    assert_eq!(page.texts(NAMES).len(), 1);

    page.act(&["resize", "360"]);
    assert_eq!(page.ask::<u32>(&["evaluate", "document.documentElement.scrollWidth"]), 360);
    page.act(&["resize", "1360"]);
}

fn the_keyboard_pauses_and_resumes(page: &mut Browser, service: &Service) {
    page.act(&["press", "button:text-is('Pause')", "Enter"]);
    page.sees(".feed button", "Resume");
    assert_eq!(
        (page.texts(STATE), &service.info("lake")["state"]),
        (vec!["Paused".into()], &json!("stopped"))
    );
    page.sees(".facts", "On hold");
    // The button has kept the focus through every refresh.
    page.act(&["press", ":focus", "Enter"]);
    page.sees(STATE, "Running");
    assert_eq!(service.info("lake")["state"], "normal");
}

fn an_error_comes_with_its_remedy(page: &mut Browser, server: &Server, service: &Service) {
    server.sql(&format!("SET binlog_row_image = MINIMAL; UPDATE d.`{SCRIPT}` SET n = 1"));
    page.sees(STATE, "Failed");
    assert!(page.texts(".message")[0].contains(SCRIPT));
    let remedy = service.info("lake")["error"]["remedy"].as_str().unwrap().to_owned();
    assert!(page.texts(".remedy")[0].ends_with(&remedy[1..]), "{remedy}");
    assert_eq!(page.texts("main script"), [""; 0]);
}

fn a_server_as_sink_has_no_tables(page: &mut Browser, server: &Server, service: &Service) {
    let sink = format!("mysql://root@127.0.0.1:{}/", server.port());
    let feed = json!({"namespace": "team", "changefeed_id": "copy", "source_uri": EXAMPLE, "sink_uri": sink});
    service.create(feed).json();
    page.act(&["click", "nav a:has-text('team/copy')"]);
    page.sees(STATE, "Finished");
    assert_eq!(page.texts("main h2, .feed button"), ["Activity"]);
    assert_eq!(page.texts("figcaption .label"), ["Lag", "Rows read"]);
}

fn a_snapshot_shows_its_progress_and_rate(page: &mut Browser) {
    page.act(&["click", "nav a:has-text('slow')"]);
    assert!(page.sees(".snapshot", " of about ").contains("1 table left"));
    let done: f64 = page.ask(&["evaluate", "document.querySelector('progress').position"]);
    assert!(0.0 < done && done < 1.0, "{done}");

    // The server took these points while another feed was shown.
    for chart in ["lag", "rows"] {
        page.sees(&format!("[data-chart={chart}] .aside"), "peak");
        let width = format!("document.querySelector('[data-chart={chart}] .line').getBBox().width");
        wait_until("the chart has a line", || page.ask::<f64>(&["evaluate", &width]) > 0.0);
    }
    page.act(&["press", ".charts", "ArrowLeft"]);
    page.sees("[data-chart=rows] .aside", "at ");
    page.act(&["click", "button:text('24 hours')"]);
    page.sees(".axis", "24 hours ago");
}

on_servers!(tables_have_the_totals_of_inspect_before_and_after_expiry: mariadb);
fn tables_have_the_totals_of_inspect_before_and_after_expiry(flavor: Flavor) {
    let (server, site) = (Server::start(flavor, &[]), Site::local());
    server.write_ten_days();
    let (binlogs, lake) = (server.dir(), site.uri("a"));
    let (binlogs, root) = (binlogs.to_str().unwrap(), site.root.path().to_str().unwrap());
    let service = Setup::default().args(&["--allow-path", binlogs, "--allow-path", root]).start();
    service.create(json!({"changefeed_id": "a", "source_uri": binlogs, "sink_uri": lake})).json();
    service.wait_for_state("a", "finished");

    let totals = |tables: &[Value]| {
        let of = |table: &Value| ["table", "files", "rows", "bytes"].map(|key| table[key].clone());
        Vec::from_iter(tables.iter().map(of))
    };
    let agreed = || {
        let (expected, mut shown) = (totals(&inspect(&lake)), Value::Null);
        wait_until("the dashboard agrees with inspect", || {
            shown = service.get("/dashboard/feeds/a/tables?database=d&table=t").json();
            shown["is_whole"] == true && totals(shown["page"].as_array().unwrap()) == expected
        });
        (shown["chosen"]["rows"].clone(), shown["chosen"]["recent_files"].as_array().unwrap().len())
    };
    assert_eq!(agreed(), (json!(11), 5));
    site.age();
    site.clean("a", THREE_DAYS);
    assert_eq!(agreed(), (json!(4), 4));
}
