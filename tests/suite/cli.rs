//! The command line itself: usage, lakes that cannot be used, and `inspect`.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::{
    files::EXAMPLE,
    support::{Feed, Flavor, Lake, Outcome, Server, lakefeed, on_servers},
};

fn inspect(lake: &Lake) -> Outcome {
    Outcome::of(&mut lakefeed(&["inspect", "--storage", &lake.uri()]))
}

#[test]
fn bad_usage_exits_with_2_and_writes_nothing() {
    let lake = Lake::local();
    for (arguments, words) in [
        (&["--snapshot", "initial"][..], "hold no snapshot"),
        (&["--start-position", "yesterday"], "FILE:POS"),
        (&["--start-position", "earliest", "--start-ts", "1"], "cannot be used with"),
        (&["--target-ts", "noon"], "--target-ts"),
        (&["--start-ts", "1767225600"], "write it as 2026-01-01T00:00:00Z"),
        (&["--tz", "Mars/Olympus"], "Mars/Olympus"),
        (&["--changefeed-id", "a/b"], "letters and digits"),
        (&["--config", "absent.toml"], "absent.toml"),
        (&["--schema-file", "absent.sql"], "absent.sql"),
    ] {
        Feed::between(EXAMPLE, &lake.uri()).args(arguments).try_catch_up().failed(2, &[words]);
    }
    assert_eq!(lake.path().read_dir().unwrap().count(), 0);
    Feed::between("absent", &lake.uri()).try_catch_up().refused(2, &["no such path"]);
    Outcome::of(&mut lakefeed(&["verify", "--target-uri", "mysql://127.0.0.1:1/"]))
        .refused(2, &["add --source-uri"]);
    for subcommand in ["run", "check", "inspect"] {
        Outcome::of(&mut lakefeed(&[subcommand])).failed(2, &["required"]);
        let help = Outcome::of(&mut lakefeed(&[subcommand, "--help"])).succeeded().stdout;
        assert!(help.contains(&format!("Usage: lakefeed {subcommand}")));
    }
}

#[test]
fn a_malformed_uri_is_called_by_its_flag() {
    for arguments in [
        &["compact", "--storage"][..],
        &["resnapshot", "--all", "--storage"],
        &["verify", "--target-uri"],
    ] {
        let flag = format!("{}: ", arguments.last().unwrap());
        Outcome::of(lakefeed(arguments).arg("pulsar://nowhere")).failed(2, &[&flag, "scheme"]);
    }
}

#[test]
fn a_uri_in_the_wrong_place_does_not_show_its_password() {
    let uri = "mysql://feed:hunter2@db/";
    for arguments in
        [&["run", uri][..], &[uri], &["run", "--snapshot", uri], &["run", "--start-ts", uri]]
    {
        let outcome = Outcome::of(&mut lakefeed(arguments)).failed(2, &["mysql://"]);
        assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    }
}

#[test]
fn a_directory_that_cannot_be_written_is_named() {
    let lake = Lake::local();
    let (file, locked) = (lake.path().join("file"), lake.path().join("locked"));
    fs::write(&file, "").unwrap();
    fs::create_dir(&locked).unwrap();
    fs::set_permissions(&locked, fs::Permissions::from_mode(0o555)).unwrap();
    // Permissions do not bind root.
    let binds = fs::write(locked.join("trial"), "").is_err();
    for path in [file.clone(), file.join("below")].into_iter().chain(binds.then_some(locked)) {
        let path = path.to_str().unwrap();
        Feed::between(EXAMPLE, path).try_catch_up().refused(3, &[path, "directory"]);
        assert!(Feed::between(EXAMPLE, path).check().failed(1, &[]).stdout.contains(path));
    }
}

#[test]
fn a_lake_of_another_feed_or_program_is_left_alone() {
    let lake = Lake::local();
    let feed = Feed::between(EXAMPLE, &lake.uri());
    inspect(&lake).refused(3, &["holds no lake"]);
    feed.clone().args(&["--changefeed-id", "first"]).catch_up();
    let before = lake.checked().objects;
    feed.try_catch_up().refused(2, &["--changefeed-id first"]);
    fs::remove_dir_all(lake.path().join("_lakefeed")).unwrap();
    feed.try_catch_up().refused(3, &["no commit log"]);
    assert!(lake.checked().objects == before);
}

#[test]
fn any_damaged_or_missing_record_that_is_needed_is_named() {
    let lake = Lake::local();
    let feed = Feed::between(EXAMPLE, &lake.uri());
    feed.catch_up();
    let before = lake.checked().objects;
    for directory in ["lanes/0/log", "lanes/0/state", "settings"] {
        let files = lake.path().join("_lakefeed").join(directory).read_dir().unwrap();
        let newest = files.map(|entry| entry.unwrap().path()).max().unwrap();
        let sound = fs::read(&newest).unwrap();
        for damaged in [&sound[..sound.len() / 2], b"", b"{}"] {
            fs::write(&newest, damaged).unwrap();
            feed.try_catch_up().refused(3, &[newest.file_name().unwrap().to_str().unwrap()]);
        }
        fs::write(&newest, sound).unwrap();
    }
    feed.catch_up();
    assert!(lake.checked().objects == before);
}

#[track_caller]
fn assert_inspect_agrees_with_the_files(lake: &Lake) {
    let (found, report, text) = (lake.checked(), lake.inspect(), inspect(lake).succeeded().stdout);
    assert_eq!(report["checkpoint-ts"], found.checkpoint().unwrap());
    let tables = report["tables"].as_array().unwrap();
    let name =
        |t: &Value| format!("{}.{}", t["database"].as_str().unwrap(), t["table"].as_str().unwrap());
    assert_eq!(tables.iter().map(name).collect::<Vec<_>>(), found.tables());
    for table in tables {
        let name = name(table);
        let (files, rows) = (found.data_files(&name).len(), found.changes(&name).len());
        let totals = json!([table["files"], table["rows"], table["bytes"]]);
        assert_eq!(totals, json!([files, rows, found.text(&name).len()]), "{name}");
        let versions = table["versions"].as_array().unwrap().iter();
        let versions = versions.map(|version| version["version"].as_u64().unwrap());
        assert!(versions.eq(found.schema_files(&name).iter().map(|file| file.version)), "{name}");
        let line = text.lines().find(|line| line.starts_with(&name)).unwrap();
        let line = line.replace(',', "");
        let counts: Vec<_> = line.split_whitespace().skip(1).take(2).collect();
        assert_eq!(counts, [files.to_string(), rows.to_string()]);
    }
}

#[test]
fn inspect_agrees_with_the_files() {
    let lake = Lake::local();
    Feed::between(EXAMPLE, &lake.uri()).catch_up();
    assert_inspect_agrees_with_the_files(&lake);
}

on_servers!(inspect_counts_what_has_moved_into_manifests: mariadb);
fn inspect_counts_what_has_moved_into_manifests(flavor: Flavor) {
    let (server, lake) = (Server::start(flavor, &[]), Lake::local());
    server.create_numbered(&["t"]);
    server.insert_numbered("t", 1..=1);
    let feed = Feed::new(&server, &lake).eager().sink_parameters("file-size=1024");
    let (mut running, mut id) = (feed.spawn(), 1);
    let manifests = lake.path().join("_lakefeed/lanes/0/manifests");
    running.wait_until("the log has been folded twice", || {
        server.insert_numbered("t", id + 1..=id + 6);
        id += 6;
        if id % 100 == 1 {
            server.sql(&format!("ALTER TABLE d.t COMMENT '{id}'"));
        }
        manifests.read_dir().is_ok_and(|files| files.count() >= 2)
    });
    running.kill();
    feed.catch_up();
    lake.checked().assert_ids("t", 1..=id);
    assert_inspect_agrees_with_the_files(&lake);
}
