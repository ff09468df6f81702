//! Lakes that lakefeed wrote.

use std::{
    fs::{self, File},
    path::Path,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

use super::{DAY, FULL_CSV, Growing, NEW_YEAR, assert_same, from_lake, from_path, message, write};
use crate::support::{Feed, Flavor, Lake, Outcome, Server, lakefeed, on_servers};

on_servers!(a_lake_comes_back_the_same_from_every_format_and_layout: mysql84);
fn a_lake_comes_back_the_same_from_every_format_and_layout(flavor: Flavor) {
    let (server, minio) = (Server::start(flavor, &[]), Server::start(Flavor::Minio, &[]));
    server.sql(
        "CREATE DATABASE d; USE d;
         CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE, e ENUM('a', 'b'), at TIMESTAMP(3) NULL);
         CREATE TABLE keyless (n INT, b BLOB);
         CREATE TABLE parted (id INT PRIMARY KEY, n INT) PARTITION BY HASH (id) PARTITIONS 3;
         INSERT INTO t VALUES (1, 1, 'a', '2024-05-06 07:08:09.4'), (2, 2, NULL, NULL);
         INSERT INTO parted VALUES (1, 1), (2, 2), (3, 3)",
    );
    let original = Lake::local();
    let config = format!("[sink]\nenable-partition-separator = false\n{FULL_CSV}");
    let feed = Feed::new(&server, &original).config(&config);
    feed.catch_up();
    server.sql(
        "USE d; BEGIN; UPDATE t SET e = 'b'; INSERT INTO keyless VALUES (1, x'00ff80'), (1, NULL);
         UPDATE t SET id = id + 10; UPDATE parted SET id = 7 WHERE id = 2; COMMIT;
         UPDATE keyless SET n = 2 LIMIT 1; ALTER TABLE t ADD c DECIMAL(50, 5) DEFAULT 1.5;
         UPDATE t SET u = NULL WHERE id = 11; DELETE FROM t WHERE id = 12;
         CREATE VIEW v AS SELECT 1; CREATE TABLE gone (id INT); INSERT INTO gone VALUES (1);
         RENAME TABLE gone TO going; TRUNCATE going; INSERT INTO going VALUES (2); DROP TABLE going",
    );
    feed.catch_up();

    let (parquet, canal, csv) = (Lake::on_minio(&minio), Lake::local(), Lake::local());
    let as_parquet =
        "[sink]\nprotocol = 'parquet'\nlayout = 'hive'\nparquet.output-old-value = true";
    from_lake(&original, &parquet).config(as_parquet).catch_up();
    let as_canal = "[sink]\nprotocol = 'canal-json'\ncompression = 'zstd'";
    from_lake(&parquet, &canal).config(as_canal).args(&["--tz", "Asia/Tokyo"]).catch_up();
    from_lake(&canal, &csv).config(FULL_CSV).catch_up();
    let found = csv.checked();
    assert_same(&found, &original.checked());
    ["d.t", "d.keyless", "d.parted"].iter().for_each(|table| found.assert_matches(&server, table));
    assert_eq!(found.schema_files("d.v").len(), 1);
    assert_eq!(csv.inspect()["checkpoint-ts"], original.inspect()["checkpoint-ts"]);

    // Rows of different partitions come out in the order of their commits.
    let (separated, merged) = (Lake::local(), Lake::local());
    let feed = Feed::new(&server, &separated);
    feed.catch_up();
    server.sql("UPDATE d.parted SET id = id + 10; UPDATE d.parted SET id = id + 10, n = 0");
    feed.catch_up();
    from_lake(&separated, &merged).config(&config).catch_up();
    merged.checked().assert_matches(&server, "d.parted");
}

#[test]
fn a_growing_lake_is_followed_and_a_later_run_resumes() {
    let (source, copy) = (Growing::new(FULL_CSV, 0..20), Lake::local());
    let feed = from_lake(&source.lake, &copy).config(FULL_CSV).eager();
    let mut running = feed.spawn();
    running.wait_for_id(&copy, "b", 19);
    source.add(20..200);
    running.wait_for_id(&copy, "b", 199);
    running.stop();
    source.add(200..220);
    assert!(feed.check().succeeded().stdout.contains("no problems, 0 warnings"));
    feed.catch_up();
    assert_same(&copy.checked(), &source.lake.checked());
    assert!(feed.catch_up().stdout.starts_with("Exported 0 rows"));
}

#[test]
fn times_and_filters_choose_what_is_read_even_from_csv_without_commit_ts() {
    let (source, part) = (Growing::new("", 0..300), Lake::local());
    let ts = |id: u64| ((NEW_YEAR + id * DAY / 100 + 1) << 18).to_string();
    let feed = from_lake(&source.lake, &part).config("[filter]\nrules = ['d.a']");
    feed.args(&["--start-ts", &ts(97), "--target-ts", &ts(104)]).spawn().wait().succeeded();
    assert_eq!(part.checked().tables(), ["d.a"]);
    assert_eq!(part.checked().ids("a"), [98, 100, 102, 102, 104]);
}

#[test]
fn new_settings_begin_new_versions_and_repeat_nothing() {
    let (source, copy) = (Growing::new("", 0..4), Lake::local());
    from_lake(&source.lake, &copy).catch_up();
    source.add(4..8);
    let changed = from_lake(&source.lake, &copy).sink_parameters("protocol=canal-json").catch_up();
    assert!(changed.stderr.contains("no old rows"), "{}", changed.stderr);
    assert_eq!(copy.checked().ids("a"), [0, 0, 2, 4, 6, 6]);
    assert_eq!(copy.checked().schema_files("d.a").len(), 2);
}

#[test]
fn a_damaged_or_missing_file_is_named_and_a_sound_copy_completes_the_lake() {
    let (source, copy) = (Growing::new(FULL_CSV, 0..150), Lake::local());
    let (feed, expected) = (from_lake(&source.lake, &copy).config(FULL_CSV), source.lake.checked());
    let file = &expected.data_files("d.a")[3];
    write(source.lake.path(), file.path, file.text.replacen('é', "è", 1));
    feed.try_catch_up().refused(3, &[file.path, "`d`.`a`", "altered"]);
    fs::remove_file(source.lake.path().join(file.path)).unwrap();
    feed.try_catch_up().refused(3, &[file.path, "missing"]);
    assert!(!copy.read().ids("a").is_empty());
    write(source.lake.path(), file.path, file.text);
    feed.catch_up();
    assert_same(&copy.checked(), &expected);
}

#[test]
fn a_lost_manifest_stops_the_feed_before_it_passes_anything() {
    let (source, copy) = (Growing::new("", 0..2), Lake::local());
    let manifests = source.lake.path().join("_lakefeed/lanes/0/manifests");
    // Each run adds a few records, and the log is folded after 64.
    let mut ids = 2..2;
    while !manifests.exists() {
        ids = ids.end..ids.end + 2;
        source.add(ids.clone());
    }
    source.add(ids.end..ids.end + 2);
    let manifest = fs::read_dir(manifests).unwrap().next().unwrap().unwrap().path();
    let (feed, bytes) = (from_lake(&source.lake, &copy), fs::read(&manifest).unwrap());
    fs::remove_file(&manifest).unwrap();
    feed.try_catch_up().refused(3, &["manifests/00000000000000000001", "is missing"]);
    fs::write(&manifest, &bytes[..bytes.len() / 2]).unwrap();
    feed.try_catch_up().refused(3, &[manifest.file_name().unwrap().to_str().unwrap()]);
    fs::write(&manifest, bytes).unwrap();
    feed.catch_up();
    assert_same(&copy.checked(), &source.lake.checked());
}

#[test]
fn files_that_do_not_fit_in_memory_wait_in_the_spool() {
    let (files, source, copy) = (tempfile::tempdir().unwrap(), Lake::local(), Lake::local());
    write(files.path(), "all.json", message_flood());
    from_path(files.path(), &source).catch_up();
    let spool = |directory: &Path| {
        let config = format!(
            "memory-quota = '1MiB'\n[sink.cloud-storage-config]\nspool-base-dir = {directory:?}"
        );
        from_lake(&source, &copy).config(&config).try_catch_up()
    };
    spool(&files.path().join("all.json/spool"))
        .refused(3, &["cannot use the spool", "spool-base-dir"]);
    spool(files.path()).succeeded();
    assert_same(&copy.checked(), &source.checked());
}

/// Two tables of a megabyte each, whose rows alternate.
fn message_flood() -> String {
    let insert = |id: u64| {
        let row = json!([{"id": id.to_string(), "note": "x".repeat(5000)}]);
        message(["a", "b"][id as usize % 2], "INSERT", NEW_YEAR + id, row, Value::Null)
    };
    (0..400).map(insert).collect()
}

#[test]
fn a_source_that_cannot_be_meant_is_refused() {
    let (source, other, copy) = (Growing::new("", 0..4), Lake::local(), Lake::local());
    let feed = from_lake(&source.lake, &copy);
    for (flags, words) in [
        (["--snapshot", "initial"], "no snapshot"),
        (["--start-position", "binlog.000001:4"], "--start-ts"),
        (["--source-tz", "Asia/Tokyo"], "does not apply to a lake that lakefeed wrote"),
    ] {
        feed.clone().args(&flags).try_catch_up().refused(2, &[words]);
    }
    let inside = format!("{}/copy", source.lake.uri());
    Feed::between(&source.lake.uri(), &inside).try_catch_up().refused(2, &["inside the source"]);

    let files = source.files.path().to_str().unwrap();
    Feed::between(files, files).try_catch_up().refused(2, &["inside the source"]);

    feed.catch_up();
    Feed::between(crate::files::EXAMPLE, &other.uri()).catch_up();
    from_lake(&other, &copy).try_catch_up().refused(3, &["not the lake that this feed"]);
    assert!(from_lake(&other, &copy).check().failed(1, &[]).stdout.contains("not the lake"));
    let binlog = Feed::between(crate::files::EXAMPLE, &copy.uri());
    binlog.try_catch_up().refused(2, &["was written from a lake", "is a binlog"]);
}

pub(super) fn compact(lake: &Lake) {
    Outcome::of(&mut lakefeed(&["compact", "--storage", &lake.uri()])).succeeded();
}

/// Expires all but the last two days.
pub(super) fn clean(lake: &Lake, more_config: &str) {
    for path in lake.read().objects.keys() {
        let long_ago = SystemTime::now() - Duration::from_hours(240);
        File::open(lake.path().join(path)).unwrap().set_modified(long_ago).unwrap();
    }
    let config = tempfile::tempdir().unwrap();
    let text = format!("[sink.cloud-storage-config]\nfile-expiration-days = 1\n{more_config}");
    write(config.path(), "clean.toml", text);
    let mut command = lakefeed(&["clean", "--storage", &lake.uri(), "--config"]);
    Outcome::of(command.arg(Path::join(config.path(), "clean.toml"))).succeeded();
}

#[test]
fn an_archive_and_then_its_lake_give_the_whole_history() {
    let (source, archive, copy) = (Growing::new(FULL_CSV, 0..500), Lake::local(), Lake::local());
    let expected = source.lake.checked();
    clean(&source.lake, &format!("archive-uri = '{}'", archive.uri()));
    let rest = from_lake(&source.lake, &copy).config(FULL_CSV);
    rest.try_catch_up().refused(3, &["2024-01-03 have expired", "archive", "--start-ts"]);
    from_lake(&archive, &copy).config(FULL_CSV).catch_up();
    rest.catch_up();
    assert_same(&copy.checked(), &expected);
}

#[test]
fn a_base_image_stands_in_for_expired_days() {
    let (source, copy) = (Growing::new(FULL_CSV, 0..350), Lake::local());
    compact(&source.lake);
    source.add(350..500);
    let expected = Growing::new(FULL_CSV, 0..500).lake.checked();
    clean(&source.lake, "");
    let outcome = from_lake(&source.lake, &copy).config(FULL_CSV).catch_up();
    assert!(outcome.stderr.contains("starts from its rows at ts"), "{}", outcome.stderr);
    for table in ["d.a", "d.b"] {
        assert_eq!(copy.checked().current_rows(table), expected.current_rows(table));
    }
}
