//! What a running feed shows: a progress line on a terminal, plain log lines otherwise.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use indicatif::{HumanBytes, HumanCount, HumanDuration, ProgressBar};

use crate::model::{CommitTs, Progress, TableName, printable, some_of};

const REDRAW: Duration = Duration::from_millis(500);
const LOG_INTERVAL: Duration = Duration::from_secs(10);
const BAR_WIDTH: usize = 10;

pub(super) async fn report(progress: Arc<Progress>, terminal: ProgressBar) {
    let (mut rows_before, mut snapshot_began) = (0, None);
    loop {
        let since = Instant::now();
        pause(&terminal).await;
        let rows = progress.rows_read.get();
        let rate = (rows - rows_before) as f64 / since.elapsed().as_secs_f64();
        let read = format!("{} | {} rows/s", counted(rows, "row"), HumanCount(rate as u64));
        let is_snapshotting = progress.snapshot_tables_left.get() > 0;
        let line = if is_snapshotting {
            let elapsed = snapshot_began.get_or_insert(since).elapsed();
            format!("{} | {read}", snapshot(&progress, elapsed))
        } else {
            let files = Some(progress.files_published.get()).filter(|files| *files > 0);
            let files = files.map(|files| format!(" | {}", counted(files, "file")));
            format!("{read} | lag {}{}", lag(&progress), files.unwrap_or_default())
        };
        if !terminal.is_hidden() || rows != rows_before || is_snapshotting {
            show(&terminal, line);
        }
        rows_before = rows;
    }
}

pub(super) async fn report_comparison(progress: Arc<Progress>, terminal: ProgressBar) {
    loop {
        pause(&terminal).await;
        let line = format!("{} of the source read", counted(progress.rows_read.get(), "row"));
        show(&terminal, line);
    }
}

/// `expected` is what the lake has at most. A log's rows are not known beforehand.
pub(super) async fn report_restore(progress: Arc<Progress>, expected: u64, terminal: ProgressBar) {
    let started = Instant::now();
    loop {
        pause(&terminal).await;
        let rows = progress.rows_read.get();
        let mut line = counted(rows, "row");
        if rows < expected {
            line += &format!(", {}% of the lake's", rows * 100 / expected);
        }
        let rate = rows as f64 / started.elapsed().as_secs_f64();
        line += &format!(" | {rate:.0} rows/s");
        if let ts @ 1.. = progress.checkpoint_ts.get() {
            line += &format!(" | at {:.3}", CommitTs(ts).instant());
        }
        show(&terminal, line);
    }
}

async fn pause(terminal: &ProgressBar) {
    tokio::time::sleep(if terminal.is_hidden() { LOG_INTERVAL } else { REDRAW }).await;
}

fn show(terminal: &ProgressBar, line: String) {
    if terminal.is_hidden() { tracing::info!("{line}") } else { terminal.set_message(line) }
}

fn lag(progress: &Progress) -> String {
    match progress.lag() {
        None => "unknown".to_owned(),
        Some(lag) if lag.as_secs() < 100 => format!("{:.1} s", lag.as_secs_f64()),
        Some(lag) => HumanDuration(lag).to_string(),
    }
}

fn snapshot(progress: &Progress, elapsed: Duration) -> String {
    let tables = counted(progress.snapshot_tables_left.get(), "table");
    let (read, estimated) = (progress.snapshot_rows.get(), progress.snapshot_rows_estimated.get());
    // The server's row counts are rough, and once past them there is nothing to go by.
    if read >= estimated {
        return format!("snapshot, {tables} left");
    }
    let done = (read as f64 / estimated as f64).min(0.99);
    let filled = (done * BAR_WIDTH as f64) as usize;
    let time_left = Duration::try_from_secs_f64(elapsed.as_secs_f64() * (1.0 - done) / done);
    format!(
        "snapshot [{}{}] {:.0}%, {tables} left{}",
        "#".repeat(filled),
        "-".repeat(BAR_WIDTH - filled),
        done * 100.0,
        time_left.map_or(String::new(), |left| format!(", ~{:#}", HumanDuration(left))),
    )
}

pub(super) fn summary(progress: &Progress, elapsed: Duration) -> String {
    let (rows, bytes) = (progress.rows_published.get(), HumanBytes(progress.bytes_published.get()));
    let files = match progress.files_published.get() {
        // They went to a server.
        0 if rows > 0 => String::new(),
        files => format!(" in {} ({bytes})", counted(files, "file")),
    };
    format!(
        "Exported {}{files} in {:.1} s. Checkpoint: {}",
        counted(rows, "row"),
        elapsed.as_secs_f64(),
        ts_with_time(CommitTs(progress.checkpoint_ts.get())),
    )
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub(super) fn listed(tables: &[TableName]) -> String {
    printable(&some_of(tables, 20))
}

pub(super) fn ts_with_time(ts: CommitTs) -> String {
    if ts == CommitTs::ZERO { "none yet".to_owned() } else { ts.with_time() }
}
