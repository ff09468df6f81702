//! A seeded simulation of feeds and their upkeep, on one thread and a paused clock.
//!
//! A seed makes a [`script`] of transactions and a [`world`] of faults. Each [`process`] reads the
//! script through a [`source`], and drives the real sink and lake over an unreliable link to a
//! [`bucket`]. The [`checker`] then judges every write. `docs/testing.md` says how to run it.

mod age;
mod bucket;
mod checker;
mod flushing;
mod place;
mod process;
mod script;
mod source;
mod world;

use std::{collections::BTreeMap, env, ops::Range, panic};

use world::{Defect, Outcome};

const SEEDS: Range<u64> = 0..400;
/// Lest the simulation quietly stop reaching them.
const MUST_HAPPEN: [&str; 20] = [
    "stopped at the log",
    "stopped at a manifest",
    "stopped at a snapshot's file",
    "stopped at other state",
    "stopped at a schema file",
    "stopped at a data file",
    "stopped at an index",
    "stopped at a marker",
    "stopped at the checkpoint",
    "retry",
    "fenced",
    "files rebuilt",
    "failover",
    "files withdrawn",
    "catching up under old settings",
    "new output settings",
    "snapshot published",
    "log trimmed",
    "file expired",
    "base image replaced",
];

/// `LAKEFEED_TEST_SEEDS` is a range such as `0..100000`, or one seed, whose writes are then shown.
#[test]
fn every_promise_holds_whatever_goes_wrong() {
    let seeds = env::var("LAKEFEED_TEST_SEEDS").map_or(SEEDS, |text| {
        let number = |text: &str| text.parse::<u64>().expect("a seed, or a range such as 0..1000");
        text.split_once("..")
            .map_or_else(|| number(&text)..number(&text) + 1, |(a, b)| number(a)..number(b))
    });
    let (mut totals, mut failed) = (BTreeMap::new(), Vec::new());
    for seed in seeds.clone() {
        let Ok(outcome) = panic::catch_unwind(|| world::run(seed, None)) else {
            println!("seed {seed} panicked");
            failed.push(seed);
            continue;
        };
        if seeds.end == seeds.start + 1 {
            show(&outcome);
        }
        if let Some(problem) = outcome.failures.first().or(outcome.verdict.as_ref().err()) {
            println!("seed {seed}: {problem}");
            failed.push(seed);
        }
        for (event, count) in outcome.events.into_iter().chain([("requests", outcome.requests)]) {
            *totals.entry(event).or_insert(0) += count;
        }
    }
    println!("seeds {seeds:?}: {totals:#?}");
    assert!(failed.is_empty(), "replay any of {failed:?} with LAKEFEED_TEST_SEEDS");
    for event in MUST_HAPPEN.iter().filter(|_| seeds.end - seeds.start >= SEEDS.end) {
        assert!(totals.contains_key(event), "no seed led to this: {event}");
    }
}

fn show(outcome: &Outcome) {
    for (at, write) in outcome.writes.iter().enumerate() {
        let content = write.bytes.as_deref().map_or("(deleted)".into(), String::from_utf8_lossy);
        println!("{at}: process {}: {} {:?}", write.process, write.path, content);
    }
}

#[test]
fn a_seed_replays_to_the_byte() {
    for seed in 0..30 {
        // Another thread has other hash keys, and another wall-clock time.
        let again = std::thread::spawn(move || world::run(seed, None)).join().unwrap();
        assert!(world::run(seed, None) == again, "seed {seed} took another course");
    }
}

#[test]
fn the_checker_catches_a_broken_protocol() {
    for (defect, complaint) in [
        (Defect::NoRebuild, "an index came before its file"),
        (Defect::NoRebuild, "has lost"),
        (Defect::ForgetsWhatIsAhead, "once too often"),
        (Defect::CheckpointRunsAhead, "the checkpoint lied"),
        (Defect::StoreOverwrites, "a published file changed"),
    ] {
        let is_caught = |seed: &u64| {
            world::run(*seed, Some(defect)).verdict.is_err_and(|found| found.contains(complaint))
        };
        let seed = (0..2000).find(is_caught).unwrap_or_else(|| panic!("{defect:?} went unnoticed"));
        println!("{defect:?}: {complaint:?} at seed {seed}");
        assert_eq!(world::run(seed, None).verdict, Ok(()));
    }
}
