//! `localstack/demo`, from its first step to its last.

use std::{fs, process::Command};

use tempfile::TempDir;

use crate::support::{Outcome, in_repository};

#[test]
#[ignore = "needs a server: use tests/run"]
fn the_demo_runs_every_step_and_leaves_nothing_with_mysql84_and_duckdb() {
    let scratch = TempDir::with_prefix("with space").unwrap();
    let mut demo = Command::new(in_repository("localstack/demo"));
    demo.arg("--exit")
        .env("LAKEFEED", env!("CARGO_BIN_EXE_lakefeed"))
        .env("TMPDIR", scratch.path());
    let shown = Outcome::of(&mut demo).succeeded().stdout;
    for words in
        ["The dashboard is at http://127.0.0.1:", "ADD COLUMN tracking", "│ paid ", "kill -9"]
    {
        assert!(shown.contains(words), "{words:?} is not in:\n{shown}");
    }
    // Five tables, in the restored copy and in the lake.
    assert_eq!(shown.matches(": equal (rows: ").count(), 10, "{shown}");

    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0);
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let mut directories = processes.flat_map(|process| fs::read_link(process.path().join("cwd")));
    assert_eq!(directories.find(|directory| directory.starts_with(&scratch)), None);
}
