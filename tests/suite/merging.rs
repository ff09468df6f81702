//! Merged and archived days: whatever reads a lake gets each row once, wherever its day is.

use std::fs;

use crate::{
    restore::{root_uri, state, two_servers},
    support::{
        Cloud, Feed, Flavor, Lake, Outcome, Running, Server, Site,
        clouds::Response,
        engines::{ask, assert_is_table},
        lakefeed, on_servers, wait_until,
    },
};

pub const MERGING: &str = "merge-closed-days = true\n";
pub const AT_ONCE: &str = "merge-closed-days = true\nreader-grace-period = '0s'\n";

const SHAPES: [(&str, &str); 3] = [
    ("protocol=csv", "[sink.csv]\noutput-field-header = true"),
    ("protocol=canal-json&layout=hive", "[sink]\ncompression = 'zstd'"),
    ("protocol=parquet&layout=hive", ""),
];

pub fn run(arguments: &[&str]) -> Outcome {
    Outcome::of(&mut lakefeed(arguments))
}

pub fn restore(lake: &str, target: &Server, more: &[&str]) -> Outcome {
    target.sql("DROP DATABASE IF EXISTS d");
    run(&[&["restore", "--storage", lake, "--sink-uri", &root_uri(target)], more].concat())
}

pub fn tables(server: &Server) -> Vec<String> {
    state(&mut server.connect(), "d").unwrap()
}

/// Several files' worth, in which later rows replace earlier ones.
fn a_days_work(day: u32) -> String {
    let step = |n| {
        format!(
            "INSERT INTO d.t (id, note, born) VALUES ({day}{n}, CONCAT('two\\r\\n\"lines', REPEAT('x', 500)), '0000-00-00');
             UPDATE d.t SET price = {day}.{n} WHERE id IN (1, {day}0);"
        )
    };
    (0..3).map(step).collect::<String>() + &format!("DELETE FROM d.t WHERE id = {day}1;")
}

fn count(site: &Site, lake: &str, prefix: &str) -> usize {
    let paths = site.read(lake).objects.into_keys();
    paths.filter(|path| path.starts_with(prefix) && path.contains("/CDC0")).count()
}

on_servers!(every_reader_gets_each_row_once_as_days_are_merged_and_archived_with_duckdb: mariadb);
fn every_reader_gets_each_row_once_as_days_are_merged_and_archived_with_duckdb(flavor: Flavor) {
    let ((server, target), site) = (two_servers(flavor), Site::local());
    let names = ["csv", "json", "parquet"];
    let catch_up = || {
        for (name, (parameters, config)) in names.into_iter().zip(SHAPES) {
            let feed = site.feed(&server, name).sink_parameters(parameters);
            feed.config(config).by_size_only().catch_up();
        }
    };
    server.sql_on_day(
        1,
        "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, note TEXT, price DECIMAL(30,2), born DATE);
         INSERT INTO d.t (id) VALUES (1)",
    );
    (1..=3).for_each(|day| server.sql_on_day(day, &a_days_work(day)));
    let on_the_third = tables(&server);
    server.sql_on_day(4, &format!("ALTER TABLE d.t ADD n INT DEFAULT 7; {}", a_days_work(4)));
    catch_up();
    // An image that ends in the middle of what becomes one file.
    names.iter().for_each(|name| drop(run(&["compact", "--storage", &site.uri(name)]).succeeded()));
    server.sql_on_day(4, "UPDATE d.t SET n = id; DELETE FROM d.t WHERE id = 10");
    (5..=6).for_each(|day| server.sql_on_day(day, &a_days_work(day)));
    catch_up();
    site.age();

    for name in names {
        let (lake, archive) = (site.uri(name), site.uri(&format!("{name}-archive")));
        let views = || run(&["ddl", "--engine", "duckdb", "--storage", &lake]).succeeded().stdout;
        let (published, first_views) = (count(&site, name, "d/"), views());
        let copy = || {
            let copy = Lake::local();
            Feed::between(&lake, &copy.uri())
                .config("sink.csv.include-commit-ts = true")
                .catch_up();
            copy.checked().text("d.t")
        };
        let (rows, changes) =
            (copy(), "SELECT _op, id, price::text FROM d.t__changes ORDER BY ALL");
        let queries = ["SELECT * FROM d.t", changes].map(String::from);
        let all_changes = ask(Flavor::Duckdb, &first_views, &queries)[1].lines();
        let check = |stage: &str| {
            let answers = ask(Flavor::Duckdb, &views(), &queries);
            assert_is_table(&answers[0], &server, "d", "t", &format!("{name}, {stage}"));
            assert_eq!(answers[1].lines(), all_changes, "{name}, {stage}");
            run(&["verify", "--target-uri", &lake]).succeeded();
            restore(&lake, &target, &["--target-ts", "2025-03-03T23:00:00Z"]).succeeded();
            assert_eq!(tables(&target), on_the_third, "{name}, {stage}");
        };

        let dry = Outcome::of(site.clean_command(&lake, MERGING).arg("--dry-run")).succeeded();
        assert!(dry.stdout.contains("Would merge") && count(&site, name, "_merged/") == 0);
        // The sixth is not over. Both sets of files are there, and only one may be read.
        assert!(site.clean(name, MERGING).stdout.contains("of 5 days into 5 files"));
        assert!(site.clean(name, MERGING).stdout.contains("stay for their readers"));
        assert_eq!((count(&site, name, "d/"), count(&site, name, "_merged/")), (published, 5));
        check("merged");

        site.clean(name, AT_ONCE);
        assert_eq!(site.read(name).days("t"), [6]);
        assert_eq!(site.inspect(name, "t")["files"], 5 + count(&site, name, "d/"));
        assert!(published > 10 && copy() == rows);

        site.clean(name, &format!("{AT_ONCE}file-expiration-days = 3\narchive-uri = '{archive}'"));
        assert_eq!(count(&site, name, "_merged/"), 3);
        assert_eq!(site.inspect(name, "t")["archived"]["last"], "2025-03-02");
        check("archived");
        run(&["compact", "--storage", &lake]).succeeded();
        restore(&lake, &target, &[]).succeeded();
        assert_eq!(tables(&target), tables(&server), "{name}");
    }

    let views = run(&["ddl", "--engine", "duckdb", "--storage", &site.uri("csv")]).stdout;
    server.sql_on_day(7, &a_days_work(7));
    catch_up();
    site.clean("csv", AT_ONCE);
    let queries = ["SELECT * FROM d.t", "SELECT * FROM d.t__changes"].map(String::from);
    for stale in ask(Flavor::Duckdb, &views, &queries) {
        assert!(stale.error.unwrap().contains("run lakefeed ddl again"));
    }

    let merged = site.read("csv").objects.into_keys().find(|path| path.starts_with("_merged/"));
    let archived = site.read("csv-archive").objects.into_keys().find(|path| path.ends_with(".gz"));
    let (merged, archived) = (merged.unwrap(), format!("csv-archive/{}", archived.unwrap()));
    site.put(&format!("csv/{merged}"), b"rotten", 0);
    fs::remove_file(site.root.path().join(&archived)).unwrap();
    let found = run(&["verify", "--target-uri", &site.uri("csv")]).failed(1, &[]).stdout;
    assert!(found.contains(&format!("altered: {merged}")) && found.contains(&archived), "{found}");
}

on_servers!(a_snapshot_is_merged_and_archived_apart_from_the_changes_of_its_day: mariadb);
fn a_snapshot_is_merged_and_archived_apart_from_the_changes_of_its_day(flavor: Flavor) {
    let ((server, target), site) = (two_servers(flavor), Site::local());
    let (lake, source) = (site.uri("a"), crate::support::source_uri(&server));
    let feed = Feed::between(&source, &lake).starting_at("earliest");
    let on_day = |day: u32, sql: &str| server.sql_on_day(3700 + day, sql);
    on_day(
        1,
        "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); INSERT INTO d.t VALUES (1), (2)",
    );
    // It gets its snapshot by joining the filter, on that same day.
    feed.clone().config("filter.rules = ['e.*']").catch_up();
    feed.catch_up();
    on_day(1, "DELETE FROM d.t WHERE id = 1; INSERT INTO d.t VALUES (3)");
    on_day(9, "INSERT INTO d.t VALUES (4)");
    feed.catch_up();
    site.age();
    assert!(site.clean("a", AT_ONCE).stdout.contains("of 1 day into 2 files"));
    let archival = format!("file-expiration-days = 3\narchive-uri = '{}'", site.uri("archive"));
    for settings in ["", &archival] {
        site.clean("a", settings);
        restore(&lake, &target, &[]).succeeded();
        assert_eq!(tables(&target), tables(&server));
        run(&["verify", "--source-uri", &source, "--target-uri", &lake]).succeeded();
    }
    restore(&lake, &target, &["--archive-uri", ""]).refused(3, &["have expired"]);
}

on_servers!(a_reader_that_a_merge_overtakes_loses_and_repeats_nothing_on_minio: mariadb);
fn a_reader_that_a_merge_overtakes_loses_and_repeats_nothing_on_minio(flavor: Flavor) {
    let (server, cloud) = (Server::start(flavor, &[]), Cloud::start(Flavor::Minio));
    let (lake, copy, site) = (Lake::in_cloud(&cloud), Lake::local(), Site::local());
    server.sql_on_day(1, "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, filler TEXT)");
    for id in 1..=12 {
        server.sql_on_day(id / 4 + 1, &format!("INSERT INTO d.t VALUES ({id}, REPEAT('x', 1100))"));
    }
    Feed::between(server.dir().to_str().unwrap(), &lake.uri()).by_size_only().catch_up();

    // The reader's requests for this file are answered only once it is gone. The clean is told
    // apart by the region that it signs for.
    let (arrived, has_arrived) = std::sync::mpsc::channel();
    cloud.intercept(move |request, pass| {
        let is_reader = request.header("authorization").is_some_and(|a| a.contains("us-east-1"));
        let path = request.path();
        if is_reader && path.contains("2025-03-02/CDC") && path.ends_with("03.csv") {
            arrived.send(()).unwrap();
            wait_until("the file is deleted", || pass().is_some_and(|reply| reply.status == 404));
        }
        pass()
    });
    let mut reader = Feed::between(&lake.uri(), &copy.uri()).command("run");
    let mut reader = Running::spawn(reader.arg("--until-caught-up"));
    reader.wait_until("it asks for the file", || has_arrived.try_recv().is_ok());
    let elsewhere = lake.uri().replace("us-east-1", "eu-west-1");
    Outcome::of(&mut site.clean_command(&elsewhere, AT_ONCE)).succeeded();
    reader.wait().failed(0, &["the file has moved"]);
    copy.checked().assert_ids("t", 1..=12);
}

on_servers!(a_bucket_that_forbids_deletes_gives_one_warning_on_minio: mariadb);
fn a_bucket_that_forbids_deletes_gives_one_warning_on_minio(flavor: Flavor) {
    let (server, cloud) = (Server::start(flavor, &[]), Cloud::start(Flavor::Minio));
    let (lake, copy, site) = (Lake::in_cloud(&cloud), Lake::local(), Site::local());
    cloud.refuse(|request| request.method == "DELETE", Response::error(403, "AccessDenied"));
    let warns_once = |outcome: Outcome| {
        let outcome = outcome.succeeded();
        assert_eq!(outcome.stderr.matches("forbids deletes").count(), 1, "{}", outcome.stderr);
        outcome.stdout
    };
    server.create_numbered(&["t"]);
    server.insert_numbered("t", 1..=2);
    // A snapshot's files are staged, and a start writes a probe.
    let feed = Feed::new(&server, &lake);
    warns_once(feed.try_catch_up());
    server.sql_on_day(3700, "INSERT INTO d.t (id) VALUES (3)");
    warns_once(feed.try_catch_up());

    let clean = || Outcome::of(&mut site.clean_command(&lake.uri(), AT_ONCE));
    assert!(warns_once(clean()).contains("Deletes are forbidden"));
    lake.read().assert_ids("t", 1..=3);
    run(&["verify", "--target-uri", &lake.uri()]).succeeded();
    Feed::between(&lake.uri(), &copy.uri()).catch_up();
    copy.checked().assert_ids("t", 1..=3);

    cloud.mend();
    assert!(!clean().succeeded().stderr.contains("WARN"));
    lake.read().assert_ids("t", 3..=3);
}

on_servers!(a_damaged_day_keeps_no_other_from_being_merged_with_duckdb: mariadb);
fn a_damaged_day_keeps_no_other_from_being_merged_with_duckdb(flavor: Flavor) {
    let (server, site) = (Server::start(flavor, &[]), Site::local());
    server.write_ten_days();
    site.feed(&server, "a").catch_up();
    let mut files = site.read("a").objects.into_iter();
    let (path, bytes) = files.find(|(path, _)| path.contains("2025-03-05/CDC0")).unwrap();
    site.put(&format!("a/{path}"), b"rotten", 0);
    let outcome = site.try_clean("a", AT_ONCE).failed(3, &["2025-03-05 is not merged", &path]);
    assert!(outcome.stdout.contains("Merged "), "{}", outcome.stdout);
    assert_eq!(site.read("a").days("t"), [5, 10]);

    site.put(&format!("a/{path}"), &bytes, 0);
    let ddl = |engine| run(&["ddl", "--engine", engine, "--storage", &site.uri("a")]).succeeded();
    assert!(ddl("spark").stderr.contains("will silently lack each day"));
    let (views, queries) = (ddl("duckdb").stdout, ["SELECT * FROM d.t".to_owned()]);
    assert_is_table(&ask(Flavor::Duckdb, &views, &queries)[0], &server, "d", "t", "one day left");
    assert!(site.clean("a", AT_ONCE).stdout.contains("Merged 1 file"));
    let stale = ask(Flavor::Duckdb, &views, &queries).remove(0);
    assert!(stale.error.unwrap().contains("run lakefeed ddl again"));
}

// It writes 150 MiB in each format, so it runs only when asked for.
on_servers!(slow_a_day_of_over_128_mib_becomes_several_files: mariadb);
fn slow_a_day_of_over_128_mib_becomes_several_files(flavor: Flavor) {
    let ((server, target), site) = (two_servers(flavor), Site::local());
    server
        .sql_on_day(1, "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, filler LONGTEXT)");
    // One transaction, so that the files part within it.
    server.sql_on_day(
        1,
        "INSERT INTO d.t SELECT seq, REPEAT(MD5(seq), 32768) FROM d.seq_1_to_150;
         DELETE FROM d.t WHERE id = 1",
    );
    server.sql_on_day(9, "DELETE FROM d.t WHERE id = 150");
    for name in ["csv", "canal-json", "parquet"] {
        let parameters = format!("protocol={name}&compression=none&file-size=16777216");
        site.feed(&server, name).sink_parameters(&parameters).catch_up();
        site.age();
        assert!(site.clean(name, AT_ONCE).stdout.contains("of 1 day into 2 files"));
        let archive = site.uri(&format!("{name}-archive"));
        site.clean(name, &format!("file-expiration-days = 3\narchive-uri = '{archive}'"));
        assert_eq!(site.inspect(name, "t")["archived"]["files"], 2);
        let config = site.root.path().join("restore.toml");
        let within = |quota: u64| {
            let spool = format!("sink.cloud-storage-config.spool-disk-quota = {quota}");
            fs::write(&config, format!("memory-quota = 134217728\n{spool}")).unwrap();
            let (lake, sink) = (site.uri(name), root_uri(&target));
            let config = config.to_str().unwrap();
            run(&["restore", "--storage", &lake, "--sink-uri", &sink, "--config", config])
        };
        within(1 << 20).failed(3, &["spool-disk-quota"]);
        within(1 << 30).succeeded();
        assert_eq!(tables(&target), tables(&server), "{name}");
        target.sql("DROP DATABASE d");
    }
}
