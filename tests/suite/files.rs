//! Binlog files as a source, whole and damaged.

use std::{fs, path::Path};

use tempfile::TempDir;

use crate::support::{Feed, Flavor, Lake, Outcome, Server, lakefeed, on_each_server};

pub const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/binlog");
const FIRST: &str = "binlog.000001";
const XID: u8 = 16;

fn export(source: &Path, lake: &Lake) -> Outcome {
    Feed::between(source.to_str().unwrap(), &lake.uri()).spawn().wait()
}

/// Each event's type, and where it ends.
fn events(binlog: &[u8]) -> Vec<(u8, usize)> {
    let (mut events, mut at) = (Vec::new(), 4);
    while at < binlog.len() {
        let length = u32::from_le_bytes(binlog[at + 9..at + 13].try_into().unwrap());
        events.push((binlog[at + 4], at + length as usize));
        at += length as usize;
    }
    events
}

/// Where the last transaction's commit begins and ends.
fn last_commit(binlog: &[u8]) -> (usize, usize) {
    let events = events(binlog);
    let at = events.iter().rposition(|(code, _)| *code == XID).unwrap();
    (events[at - 1].1, events[at].1)
}

#[test]
fn the_example_is_exported_once() {
    let (lake, parent) = (Lake::local(), TempDir::new().unwrap());
    let run = |sink: &Path| {
        let mut command = lakefeed(&["run", "--source-uri", "examples/binlog", "--sink-uri"]);
        Outcome::of(command.arg(sink).current_dir(env!("CARGO_MANIFEST_DIR"))).succeeded().stdout
    };
    assert!(run(lake.path()).starts_with("Exported 12 rows in 3 files"));
    let found = lake.checked();
    assert_eq!(
        found.lines("shop.customers")[1],
        r#""I","customers","shop",2,"Zoë ""Zee"" Müller",\N,"2025-12-19""#
    );
    assert_eq!(found.current_rows("shop.orders").len(), 3);
    assert!(run(lake.path()).starts_with("Exported 0 rows"));
    assert!(lake.checked().objects == found.objects);
    assert!(run(&parent.path().join("new/lake")).starts_with("Exported 12 rows"));
}

#[test]
fn a_damaged_file_is_named_and_a_sound_copy_completes_the_lake() {
    let whole = fs::read(Path::new(EXAMPLE).join(FIRST)).unwrap();
    let (directory, expected) = (TempDir::new().unwrap(), Lake::local());
    export(Path::new(EXAMPLE), &expected).succeeded();
    let expected = expected.checked();
    let (commit, _) = last_commit(&whole);
    let mut flipped = whole.clone();
    flipped[commit - 10] ^= 1;

    let file = directory.path().join(FIRST);
    for (bytes, words, orders) in [
        (&whole[..commit - 10], "ends inside the event", 7),
        (&whole[..commit], "cut off inside a transaction", 7),
        (&flipped[..], "fails its checksum", 7),
        (&whole[..50], "cut off", 0),
        (&whole[..4], "cut off", 0),
        (b"", "cut off", 0),
        (b"INSERT INTO t VALUES (1);", "not a binlog", 0),
    ] {
        let lake = Lake::local();
        fs::write(&file, bytes).unwrap();
        export(&file, &lake).refused(3, &[FIRST, words]);
        assert_eq!(lake.read().changes("shop.orders").len(), orders, "{words}");
        fs::write(&file, &whole).unwrap();
        export(&file, &lake).succeeded();
        for table in expected.tables() {
            assert_eq!(lake.checked().text(&table), expected.text(&table));
        }
    }
}

#[test]
fn a_path_without_binlogs_is_bad_usage() {
    let (directory, lake) = (TempDir::new().unwrap(), Lake::local());
    for name in ["", "absent.000001", "binlog.0*"] {
        export(&directory.path().join(name), &lake).refused(2, &["cannot read binlogs from"]);
    }
    for name in [FIRST, "relay.000001"] {
        fs::copy(Path::new(EXAMPLE).join(FIRST), directory.path().join(name)).unwrap();
    }
    export(directory.path(), &lake).refused(2, &["different series"]);
}

on_each_server!(a_series_of_files_is_read_in_any_portions_but_never_with_a_gap);
fn a_series_of_files_is_read_in_any_portions_but_never_with_a_gap(flavor: Flavor) {
    // Without GTIDs, nothing but the files themselves can show a gap.
    let options = if flavor == Flavor::Mariadb { &[] } else { Server::WITHOUT_GTIDS };
    let server = Server::start(flavor, options);
    server.create_numbered(&["t"]);
    server.insert_numbered("t", 1..=2);
    server.sql("FLUSH BINARY LOGS");
    server.insert_numbered("t", 3..=4);
    server.kill();
    server.restart();
    server.insert_numbered("t", 5..=6);
    server.sql("FLUSH BINARY LOGS");
    let original = |number: u32| server.dir().join(format!("binlog.{number:06}"));

    for source in [server.dir(), server.dir().join("binlog.*")] {
        let lake = Lake::local();
        export(&source, &lake).succeeded();
        lake.checked().assert_ids("t", 1..=6);
    }
    let lake = Lake::local();
    for number in 1..=3 {
        if number == 2 {
            export(&original(3), &lake).refused(3, &["binlog.000002", "missing"]);
        }
        // A file that a crash ended does not show that it is whole, so it must be there with the next.
        let portion =
            if number == 3 { server.dir().join("binlog.00000[23]") } else { original(number) };
        export(&portion, &lake).succeeded();
        lake.checked().assert_ids("t", 1..=number * 2);
    }
    assert!(export(&original(1), &lake).succeeded().stderr.contains("nothing to read"));
    server.insert_numbered("t", 7..=7);
    Feed::new(&server, &lake).without_snapshot().catch_up();
    lake.checked().assert_ids("t", 1..=7);

    let (directory, lake) = (TempDir::new().unwrap(), Lake::local());
    let copy = |number| {
        fs::copy(original(number), directory.path().join(format!("binlog.{number:06}"))).unwrap();
    };
    [1, 3].into_iter().for_each(copy);
    export(directory.path(), &lake).refused(3, &["binlog.000002", "missing"]);
    lake.checked().assert_ids("t", 1..=2);
    copy(2);
    export(directory.path(), &lake).succeeded();
    lake.checked().assert_ids("t", 1..=6);

    let (first, lake) = (fs::read(original(1)).unwrap(), Lake::local());
    let (_, after_one_row) = events(&first).into_iter().find(|(code, _)| *code == XID).unwrap();
    fs::write(directory.path().join(FIRST), &first[..after_one_row]).unwrap();
    export(directory.path(), &lake).refused(3, &["cut off"]);
    lake.checked().assert_ids("t", 1..=1);
    // Now it is shorter than what has been read of it.
    let (before_commit, _) = last_commit(&first[..after_one_row]);
    fs::write(directory.path().join(FIRST), &first[..before_commit]).unwrap();
    export(directory.path(), &lake).refused(3, &[FIRST]);
    copy(1);
    export(directory.path(), &lake).succeeded();
    lake.checked().assert_ids("t", 1..=6);
}
