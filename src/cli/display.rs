//! What a running feed shows: a progress line on a terminal, plain log lines otherwise.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use indicatif::{HumanBytes, HumanCount, HumanDuration, ProgressBar};

use crate::model::{CommitTs, Progress, TableName};

const REDRAW: Duration = Duration::from_millis(500);
const LOG_INTERVAL: Duration = Duration::from_secs(10);
const BAR_WIDTH: usize = 10;

pub(super) async fn report(progress: Arc<Progress>, terminal: ProgressBar) {
    let period = if terminal.is_hidden() { LOG_INTERVAL } else { REDRAW };
    let (mut rows_before, mut snapshot_began) = (0, None);
    loop {
        let since = Instant::now();
        tokio::time::sleep(period).await;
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
        if !terminal.is_hidden() {
            terminal.set_message(line);
        } else if rows != rows_before || is_snapshotting {
            tracing::info!("{line}");
        }
        rows_before = rows;
    }
}

pub(super) async fn report_comparison(progress: Arc<Progress>, terminal: ProgressBar) {
    loop {
        tokio::time::sleep(if terminal.is_hidden() { LOG_INTERVAL } else { REDRAW }).await;
        let line = format!("{} of the source read", counted(progress.rows_read.get(), "row"));
        if terminal.is_hidden() { tracing::info!("{line}") } else { terminal.set_message(line) }
    }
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
    const SHOWN: usize = 20;
    let mut names =
        Vec::from_iter(tables.iter().take(SHOWN).map(|name| printable(&name.to_string())));
    names.extend((tables.len() > SHOWN).then(|| format!("and {} more", tables.len() - SHOWN)));
    names.join(", ")
}

/// A name must not be able to steer the terminal.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

pub(super) fn ts_with_time(ts: CommitTs) -> String {
    if ts == CommitTs::ZERO { "none yet".to_owned() } else { ts.with_time() }
}
