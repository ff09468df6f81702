//! Disasters: a bank whose source and feed die at random moments, and the runbook.

use std::{
    env, fs,
    path::Path,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::Duration,
};

use mysql::{Conn, prelude::Queryable};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    restore::{root_uri, state, two_servers},
    support::{Feed, Flavor, Outcome, Page, Server, lakefeed, on_servers, shell, source_uri},
};

const TOTAL: &str = "20000";
const SUM: &str = "SELECT (SELECT SUM(balance) FROM bank.checking) + \
    (SELECT SUM(balance) FROM bank.savings)";

fn open_bank(source: &Server) {
    let accounts = Vec::from_iter((0..10).map(|id| format!("({id}, 1000)"))).join(", ");
    source.sql(&format!(
        "DROP DATABASE IF EXISTS bank; CREATE DATABASE bank; USE bank;
         CREATE TABLE checking (id INT PRIMARY KEY, balance BIGINT NOT NULL);
         CREATE TABLE savings LIKE checking; CREATE TABLE journal (step INT, amount INT);
         INSERT INTO checking VALUES {accounts}; INSERT INTO savings VALUES {accounts}"
    ));
}

/// The statements of one transaction, or one DDL.
fn step(number: usize, random: &mut fastrand::Rng) -> Vec<String> {
    let [from, to] = [(); 2].map(|()| ["checking", "savings"][random.usize(..2)]);
    let (payer, payee, amount) = (random.u8(..10), random.u8(..10), random.u8(1..));
    match random.u8(..24) {
        0 => vec![format!("ALTER TABLE {from} ADD c{number} INT DEFAULT {amount}")],
        1 => vec![format!("CREATE TABLE day{number} (id INT PRIMARY KEY)")],
        2 => vec!["TRUNCATE journal".to_owned()],
        _ => vec![
            "BEGIN".to_owned(),
            format!("UPDATE {from} SET balance = balance - {amount} WHERE id = {payer}"),
            format!("INSERT INTO journal VALUES ({number}, {amount})"),
            format!("UPDATE {to} SET balance = balance + {amount} WHERE id = {payee}"),
            "COMMIT".to_owned(),
        ],
    }
}

/// The bank after each step, by the binlog's offset then. It goes on until the source dies.
fn trade(
    mut session: Conn,
    flavor: Flavor,
    seed: u64,
    steps: &AtomicUsize,
) -> Vec<(u64, Vec<String>)> {
    let (mut random, mut states) = (fastrand::Rng::with_seed(seed), Vec::new());
    let status =
        if flavor == Flavor::Mariadb { "SHOW MASTER STATUS" } else { "SHOW BINARY LOG STATUS" };
    let mut note_and_step = || {
        let end: mysql::Row = session.query_first(status)?.unwrap();
        states.push((end.get(1).unwrap(), state(&mut session, "bank")?));
        session.query_drop("USE bank")?;
        step(steps.fetch_add(1, Relaxed), &mut random)
            .iter()
            .try_for_each(|sql| session.query_drop(sql))
    };
    let error = std::iter::repeat_with(&mut note_and_step).find_map(Result::err).unwrap();
    assert!(!matches!(error, mysql::Error::MySqlError(_)), "{error}");
    states
}

fn run(arguments: &[&str]) -> String {
    Outcome::of(&mut lakefeed(arguments)).succeeded().stdout
}

on_servers!(the_bank_comes_back_as_it_was_at_the_logs_end: mariadb, mysql84);
/// Even rounds feed a lake, and odd ones a server. `LAKEFEED_TEST_ROUNDS` sets how many there are.
fn the_bank_comes_back_as_it_was_at_the_logs_end(flavor: Flavor) {
    let (source, target) = two_servers(flavor);
    let rounds = env::var("LAKEFEED_TEST_ROUNDS").map_or(2, |rounds| rounds.parse().unwrap());
    (0..rounds).for_each(|seed| round(seed, &source, &target));
}

fn round(seed: u64, source: &Server, target: &Server) {
    let (mut random, place) = (fastrand::Rng::with_seed(!seed), TempDir::new().unwrap());
    let [lake, copy, log] =
        ["lake", "copy", "log"].map(|name| format!("{}/{name}", place.path().display()));
    let (has_lake, server) = (seed.is_multiple_of(2), root_uri(target));
    let sink = if has_lake { format!("{lake}?flush-interval=500ms") } else { server.clone() };
    let feed = Feed::between(&source_uri(source), &sink).config(&format!(
        "[consistent]\nlevel = 'eventual'\nstorage = '{log}'\nretention = '1h'
         flush-interval = 50\nmeta-flush-interval = 50"
    ));
    let wipe = || target.sql("DROP DATABASE IF EXISTS bank; DROP DATABASE IF EXISTS _lakefeed");
    let meta = || {
        serde_json::from_str::<Value>(&run(&["redo", "meta", "--json", "--storage", &log])).unwrap()
    };
    let offset =
        |meta: &Value| meta["position"]["offset"].as_u64().unwrap_or_else(|| panic!("{meta}"));
    wipe();
    open_bank(source);
    feed.catch_up();

    let (steps, session) = (AtomicUsize::new(0), source.connect());
    let states = thread::scope(|threads| {
        let trader = threads.spawn(|| trade(session, source.flavor(), seed, &steps));
        // The trader ends only with the source, so a failure here must end that too.
        let _source_dies = Defer(|| source.kill());
        for life in 0..3 {
            let (mut running, logged) = (feed.spawn(), offset(&meta()));
            let goal = steps.load(Relaxed) + random.usize(5..25);
            running.wait_until("the log grows", || {
                steps.load(Relaxed) >= goal && offset(&meta()) > logged
            });
            thread::sleep(Duration::from_millis(random.u64(..150)));
            if life == 2 && random.bool() {
                source.kill();
            }
            running.kill();
            if life == 0 && has_lake {
                assert!(Command::new("cp").args(["-a", &lake, &copy]).status().unwrap().success());
            }
        }
        drop(_source_dies);
        trader.join().unwrap()
    });

    let end = meta();
    let mut recovered = Vec::new();
    let mut note = |how: &'static str| {
        assert_eq!(target.value(SUM), TOTAL, "seed {seed}, {how}");
        recovered.push((how, state(&mut target.connect(), "bank").unwrap()));
    };
    run(&["redo", "apply", "--storage", &log, "--sink-uri", &sink]);
    if has_lake {
        run(&["restore", "--storage", &lake, "--sink-uri", &server]);
        note("the finished lake");
        wipe();
        fs::remove_dir_all(&lake).unwrap();
        let restore = ["restore", "--storage", &copy, "--redo", &log, "--sink-uri", &server];
        // Without the files of the feed's last life, it gets only part of the way.
        let files = fs::read_dir(format!("{log}/log")).unwrap().map(|file| file.unwrap().path());
        let mut files = Vec::from_iter(files);
        let claim =
            |path: &Path| path.file_stem().unwrap().to_str().unwrap()[21..].parse::<u64>().unwrap();
        let last = files.iter().map(|path| claim(path)).max();
        files.retain(|path| Some(claim(path)) == last);
        files.iter().for_each(|path| fs::rename(path, path.with_extension("away")).unwrap());
        Outcome::of(&mut lakefeed(&restore)).refused(3, &[".log"]);
        files.iter().for_each(|path| fs::rename(path.with_extension("away"), path).unwrap());
        let report = run(&restore);
        assert!(report.contains("Resuming"), "{report}");
        assert!(report.contains(&format!("redo log, up to ts {}", end["resolved-ts"])), "{report}");
        note("an older copy and the log");
    } else {
        note("the finished server");
    }

    source.restart();
    // The source may have died between a commit and the trader's look at it.
    let expected = match states.last().unwrap().0 < offset(&end) {
        true => state(&mut source.connect(), "bank").unwrap(),
        false => states.iter().rfind(|(at, _)| *at <= offset(&end)).unwrap().1.clone(),
    };
    assert_ne!(expected, states[0].1);
    for (how, found) in recovered {
        assert_eq!(found, expected, "seed {seed}, {how}");
    }
}

struct Defer<F: FnMut()>(F);

impl<F: FnMut()> Drop for Defer<F> {
    fn drop(&mut self) {
        self.0();
    }
}

on_servers!(every_command_of_the_runbook_works: mariadb);
fn every_command_of_the_runbook_works(flavor: Flavor) {
    let ((source, target), place) = (two_servers(flavor), TempDir::new().unwrap());
    let mut blocks = Page::read("docs/recovery.md").code("sh").into_iter();
    let mut next = |has: &str, time: &str| {
        let block = blocks.next().unwrap();
        assert!(block.contains(has), "{block}");
        let mut shell = shell(&block);
        shell.envs(["LAKE", "COPY", "REDO"].map(|name| (name, place.path().join(name))));
        let uri = format!("mysql://feed:{}@127.0.0.1:{}/", Feed::PASSWORD, source.port());
        shell.envs([("SOURCE", uri), ("TARGET", root_uri(&target)), ("TIME", time.to_owned())]);
        Outcome::of(shell.current_dir(place.path())).succeeded().stdout
    };
    let path = |name: &str| place.path().join(name).display().to_string();
    let feed =
        Feed::between(&source_uri(&source), &path("LAKE")).args(&["--config", &path("feed.toml")]);
    let bank = |server: &Server| state(&mut server.connect(), "bank").unwrap();
    open_bank(&source);
    next("lakefeed run", "");
    assert!(
        Command::new("cp").args(["-a", &path("LAKE"), &path("COPY")]).status().unwrap().success()
    );
    assert!(next("--dry-run", "").contains("Would restore"));

    source.sql("INSERT INTO bank.journal VALUES (1, 1), (2, 2)");
    feed.catch_up();
    let lake: Value =
        serde_json::from_str(&run(&["inspect", "--json", "--storage", &path("LAKE")])).unwrap();
    source.sql("DROP TABLE bank.journal; UPDATE bank.savings SET balance = balance + id");
    feed.catch_up();
    next("--target-ts", &lake["checkpoint-ts"].to_string());
    assert_eq!(
        target.query("SHOW TABLES IN rescued; SELECT SUM(step) FROM rescued.journal"),
        [["journal"], ["3"]]
    );

    let expected = bank(&source);
    source.kill();
    next("redo apply", "");
    assert_eq!(bank(&target), expected);

    target.sql("DROP DATABASE bank");
    fs::remove_dir_all(path("LAKE")).unwrap();
    assert!(next("--redo", "").contains("Then from the redo log"));
    assert_eq!(bank(&target), expected);
    assert_eq!(blocks.next(), None);
}
