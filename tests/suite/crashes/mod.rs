//! Exactly once, whenever and however a feed is stopped.

mod disk;
mod windows;

use std::{
    collections::BTreeMap,
    env,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use fastrand::Rng;
use mysql::prelude::Queryable;

use crate::support::{Contents, Feed, Flavor, Lake, Server, on_servers};

pub const TABLES: [&str; 3] = ["keyed", "keyless", "altered"];
/// For all formats together. `LAKEFEED_TEST_KILLS` sets another number.
const KILLS: usize = 16;
/// How often a reader looks at the lake in between.
const LOOKS: usize = 4;
const FORMATS: [&str; 2] = ["protocol=csv", "protocol=canal-json&enable-tidb-extension=true"];

on_servers!(kills_change_nothing_in_a_directory: mysql80, mysql84, mysql9, mariadb);
fn kills_change_nothing_in_a_directory(flavor: Flavor) {
    kill_loop(&Server::start(flavor, &[]), Lake::local);
}

on_servers!(kills_change_nothing_without_gtids: mysql57);
fn kills_change_nothing_without_gtids(flavor: Flavor) {
    kill_loop(&Server::start(flavor, Server::WITHOUT_GTIDS), Lake::local);
}

on_servers!(kills_change_nothing_on_minio: mysql84);
fn kills_change_nothing_on_minio(flavor: Flavor) {
    let minio = Server::start(Flavor::Minio, &[]);
    kill_loop(&Server::start(flavor, &[]), || Lake::on_minio(&minio));
}

pub fn create_tables(server: &Server) {
    server.sql(
        "CREATE DATABASE d; USE d;
         CREATE TABLE keyed (id INT PRIMARY KEY, n INT, note TEXT);
         CREATE TABLE keyless (id INT, n INT, note TEXT);
         CREATE TABLE altered (id INT PRIMARY KEY, n INT, note TEXT)",
    );
}

fn kill_loop(server: &Server, new_lake: impl Fn() -> Lake) {
    let start = server.position();
    create_tables(server);
    let feed = |lake: &Lake, format| {
        let feed = Feed::new(server, lake).starting_at(&start).sink_parameters(format);
        feed.config("[sink.csv]\ninclude-commit-ts = true")
    };
    for (seed, format) in (0..).zip(FORMATS) {
        let lake = new_lake();
        // The second feed starts with a backlog.
        let killed = feed(&lake, format).eager().sink_parameters("file-size=4096");
        let done = AtomicBool::new(false);
        let seen = thread::scope(|threads| {
            threads.spawn(|| write_until(server, seed, &done));
            let kills = threads.spawn(|| kill_again_and_again(&killed, &lake, seed)).join();
            done.store(true, Relaxed);
            kills.unwrap()
        });
        killed.catch_up();
        let undisturbed = Lake::local();
        feed(&undisturbed, format).catch_up();

        let (found, expected) = (lake.checked(), undisturbed.checked());
        for (path, bytes) in seen {
            assert!(found.objects.get(&path) == Some(&bytes), "{path} changed once published");
        }
        assert_eq!(found.tables(), expected.tables());
        for table in expected.tables() {
            let history = |lake: &Contents| {
                let schemas = lake.schema_files(&table).into_iter().map(|file| file.json);
                (schemas.collect::<Vec<_>>(), lake.changes(&table))
            };
            assert!(history(&found) == history(&expected), "{format}: {table} differs");
        }
        TABLES.iter().for_each(|table| found.assert_matches(server, &format!("d.{table}")));
    }
}

/// Returns the data and schema files as a reader first saw them, while the feed was running.
fn kill_again_and_again(feed: &Feed, lake: &Lake, seed: u64) -> BTreeMap<String, Vec<u8>> {
    let kills = env::var("LAKEFEED_TEST_KILLS").map_or(KILLS, |kills| kills.parse().unwrap());
    let (mut rng, mut seen, mut rebuilds) = (Rng::with_seed(seed), BTreeMap::new(), 0);
    let rounds = kills.div_ceil(FORMATS.len());
    for round in 0..rounds {
        let mut running = feed.spawn();
        if round % rounds.div_ceil(LOOKS) == 0 {
            let known = seen.len();
            running.wait_until("more files appear", || {
                for (path, bytes) in lake.read().objects {
                    if path != "metadata" && !path.ends_with("CDC.index") {
                        seen.entry(path).or_insert(bytes);
                    }
                }
                seen.len() > known
            });
        } else if rng.u8(..4) > 0 {
            running.wait_for_log(" feed into ");
        }
        thread::sleep(Duration::from_millis(rng.u64(..300)));
        let outcome = running.kill();
        assert_eq!(outcome.code, None, "it ended by itself:\n{}", outcome.stderr);
        rebuilds += usize::from(outcome.stderr.contains("rebuilding "));
    }
    // Where these kills fall is chance. `windows` puts one at each step.
    println!("{rounds} kills, after {rebuilds} of which announced files were rebuilt");
    seen
}

pub fn write_until(server: &Server, seed: u64, done: &AtomicBool) {
    let (mut rng, mut connection) = (Rng::with_seed(seed), server.connect());
    let mut run = |sql: &str| connection.query_drop(sql).unwrap_or_else(|e| panic!("{sql}: {e}"));
    run("USE d");
    let mut id = seed * 10_000_000;
    while !done.load(Relaxed) {
        run("BEGIN");
        for _ in 0..rng.u8(1..4) {
            let (table, old) = (rng.choice(TABLES).unwrap(), id.saturating_sub(rng.u64(..60)));
            id += 1;
            run(&match rng.u8(..8) {
                0 => format!("DELETE FROM {table} WHERE id BETWEEN {old} AND {old} + 3"),
                1 => format!("UPDATE {table} SET n = n + 1 WHERE id BETWEEN {old} AND {old} + 30"),
                2 => format!("UPDATE {table} SET id = {id} WHERE id >= {old} LIMIT 1"),
                _ => format!(
                    "INSERT INTO {table} (id, n, note) VALUES ({id}, 0, REPEAT('é', {}))",
                    rng.u32(..200)
                ),
            });
        }
        run(if rng.u8(..20) == 0 { "ROLLBACK" } else { "COMMIT" });
        match rng.u8(..200) {
            0 | 1 => run(&format!("ALTER TABLE altered ADD COLUMN c{id} INT DEFAULT 7")),
            2 => run("TRUNCATE keyless"),
            3 => run("FLUSH BINARY LOGS"),
            4 => {
                run(&format!("CREATE TABLE new{id} (id INT PRIMARY KEY)"));
                run(&format!("INSERT INTO new{id} VALUES (1)"));
                run(&format!("RENAME TABLE new{id} TO renamed{id}"));
                run(&format!("INSERT INTO renamed{id} VALUES (2)"));
            }
            _ => {}
        }
        thread::sleep(Duration::from_millis(15));
    }
}

on_servers!(settings_can_change_across_a_kill: mysql84, mariadb);
fn settings_can_change_across_a_kill(flavor: Flavor) {
    let server = Server::start(flavor, &[]);
    server.create_numbered(&["slow", "fast", "late"]);
    let lakes = [(); 3].map(|()| Lake::local());
    let feed = |lake| Feed::new(&server, lake).config("filter.rules = ['d.slow', 'd.fast']");
    let running = lakes.each_ref().map(|lake| {
        feed(lake).catch_up();
        feed(lake).by_size_only().spawn()
    });
    server.insert_numbered("late", 1..=2);
    server.insert_numbered("slow", 1..=1);
    server.insert_numbered("fast", 1..=22);
    for (mut running, lake) in running.into_iter().zip(&lakes) {
        running.wait_for_id(lake, "fast", 15);
        running.kill();
        assert!(lake.read().ids("slow").is_empty());
    }
    server.insert_numbered("slow", 2..=3);
    server.insert_numbered("fast", 23..=25);
    let [flushed, reformatted, refiltered] = &lakes;

    feed(flushed).sink_parameters("file-size=4096&flush-interval=1s").catch_up();
    let found = flushed.checked();
    found.assert_ids("slow", 1..=3);
    found.assert_ids("fast", 1..=25);
    assert_eq!(found.schema_files("d.fast").len(), 1);

    feed(reformatted).sink_parameters("protocol=canal-json").catch_up();
    let found = reformatted.checked();
    found.assert_ids("slow", 1..=3);
    found.assert_ids("fast", 1..=25);
    let versions = found.schema_files("d.fast");
    assert_eq!(versions.len(), 2);
    for file in found.data_files("d.fast") {
        assert_eq!(file.path.ends_with(".json"), file.version == versions[1].version);
    }

    feed(refiltered).config("filter.rules = ['d.fast', 'd.late']").catch_up();
    let found = refiltered.checked();
    assert!(found.ids("slow").is_empty());
    found.assert_ids("fast", 1..=25);
    found.assert_ids("late", 1..=2);
}

on_servers!(signals_flush_and_rivals_are_fenced_in_a_directory_and_on_minio: mysql84);
fn signals_flush_and_rivals_are_fenced_in_a_directory_and_on_minio(flavor: Flavor) {
    let (server, minio) = (Server::start(flavor, &[]), Server::start(Flavor::Minio, &[]));
    for lake in [Lake::local(), Lake::on_minio(&minio)] {
        server.sql("DROP DATABASE IF EXISTS d");
        server.create_numbered(&["slow", "fast", "t"]);
        let feed = Feed::new(&server, &lake).without_snapshot();
        feed.catch_up();

        for (round, signal) in (1..).zip(["INT", "TERM"]) {
            let mut running = feed.clone().by_size_only().spawn();
            server.insert_numbered("slow", round..=round);
            server.insert_numbered("fast", round * 20 - 19..=round * 20);
            running.wait_for_id(&lake, "fast", round * 20 - 10);
            running.signal(signal);
            assert!(running.wait().succeeded().stdout.starts_with("Exported "));
            lake.checked().assert_ids("slow", 1..=round);
        }

        let feed = feed.eager();
        let mut first = feed.spawn();
        server.insert_numbered("t", 1..=1);
        first.wait_for_id(&lake, "t", 1);
        let mut second = feed.spawn();
        second.wait_for_log("resuming");
        server.insert_numbered("t", 2..=10);
        first.wait().refused(3, &["fenced off"]);
        second.wait_for_id(&lake, "t", 10);

        // It wakes with rows to publish, under numbers that its successor has used.
        let mut sleeper = feed.clone().sink_parameters("file-size=1024").spawn();
        sleeper.wait_for_log("resuming");
        server.insert_numbered("t", 11..=11);
        second.wait().refused(3, &["fenced off"]);
        sleeper.wait_for_id(&lake, "t", 11);
        let at = server.binlog_position().1;
        sleeper.wait_until("it is idle", || lake.inspect()["position"]["offset"] == at);
        sleeper.signal("STOP");
        server.insert_numbered("t", 12..=30);
        feed.catch_up();
        let before = lake.checked().objects;
        sleeper.signal("CONT");
        sleeper.wait().refused(3, &["fenced off"]);
        assert!(lake.checked().objects == before);
        server.insert_numbered("t", 31..=31);
        feed.catch_up();
        lake.checked().assert_ids("t", 1..=31);
    }
}

on_servers!(awkward_names_and_restarts_of_the_source_and_minio_do_no_harm: mysql84);
fn awkward_names_and_restarts_of_the_source_and_minio_do_no_harm(flavor: Flavor) {
    const NAMES: [&str; 7] = ["a/b", "..", "meta", "50%", "a%2Fb", "a b+c#?", "订单"];
    let (server, minio) = (Server::start(flavor, &[]), Server::start(Flavor::Minio, &[]));
    let insert = |id| NAMES.iter().for_each(|name| server.insert_numbered(name, id..=id));
    server.create_numbered(&NAMES);
    insert(1);
    let lakes = [Lake::local(), Lake::on_minio(&minio)];
    let mut feeds = lakes.each_ref().map(|lake| (Feed::new(&server, lake).eager().spawn(), lake));
    let mut wait_for = |id| {
        for (running, lake) in &mut feeds {
            NAMES.iter().for_each(|name| running.wait_for_id(lake, name, id));
        }
    };
    wait_for(1);

    insert(2);
    minio.kill();
    insert(3);
    minio.restart();
    wait_for(3);
    insert(4);
    server.restart();
    insert(5);
    server.kill();
    server.restart();
    insert(6);
    wait_for(6);

    for (running, lake) in feeds {
        running.stop();
        let found = lake.checked();
        NAMES.iter().for_each(|name| found.assert_ids(name, 1..=6));
    }
}
