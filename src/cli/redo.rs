//! `lakefeed redo`

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use indicatif::ProgressBar;
use serde_json::json;
use tokio::runtime::Handle;

use super::{print, supervise::supervise};
use crate::{
    config::{FeedConfig, Foreign, RedoConfig, SourceUri, StoreUri},
    feed::{Backfill, Job, Start},
    model::{CommitTs, Error, Result},
    redo::{self, Head},
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show how far the log and its sink have come
    Meta {
        #[command(flatten)]
        log: Log,

        /// Print JSON, with the oldest ts that the log reaches and the source's position
        #[arg(long)]
        json: bool,
    },
    /// Bring the feed's sink, or a copy of it, to the end of the log. It needs no source, and the
    /// same command run again resumes
    Apply(ApplyArgs),
}

#[derive(clap::Args)]
pub(super) struct Log {
    /// The log: what the feed has as consistent.storage
    #[arg(long, value_name = "URI")]
    storage: String,
}

#[derive(clap::Args)]
pub(super) struct ApplyArgs {
    #[command(flatten)]
    log: Log,

    /// The lake or the server. A lake goes on in the format that the feed gave it
    #[arg(long, value_name = "URI")]
    sink_uri: String,

    /// Stop after the last transaction up to this time: a TSO, or a time such as 2026-01-31T08:00:00Z
    #[arg(long, value_name = "TS")]
    target_ts: Option<CommitTs>,

    /// As the config's memory-quota: in bytes, or with a unit as in 256MiB [default: 1GiB]
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<String>,

    /// Where changes wait that do not fit in memory [default: the system's temporary directory]
    #[arg(long, value_name = "DIR")]
    tmp_dir: Option<PathBuf>,
}

pub(super) fn redo(command: Command, runtime: &Handle, terminal: &ProgressBar) -> Result<ExitCode> {
    match command {
        Command::Meta { log, json } => print(&describe(&log.read(runtime)?.1, json))?,
        Command::Apply(args) => apply(args, runtime, terminal)?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Log {
    fn read(&self, runtime: &Handle) -> Result<(StoreUri, Arc<Head>)> {
        let uri = RedoConfig::parse_storage(&self.storage)?;
        let head = runtime.block_on(async { Head::read(&redo::open_store(&uri).await?).await })?;
        for table in head.unfinished_snapshots() {
            tracing::warn!(
                "the log ends within the snapshot of {table}, so it has no rows of that table"
            );
        }
        Ok((uri, head))
    }
}

fn describe(head: &Head, as_json: bool) -> String {
    let (checkpoint_ts, resolved_ts) = (head.checkpoint_ts(), head.resolved_ts());
    if !as_json {
        return format!("checkpoint-ts:{checkpoint_ts}, resolved-ts:{resolved_ts}");
    }
    let summary = json!({
        "changefeed-id": head.changefeed_id(),
        "start-ts": head.start_ts(),
        "checkpoint-ts": checkpoint_ts,
        "resolved-ts": resolved_ts,
        "files": head.file_count(),
        "unfinished-snapshots": Vec::from_iter(head.unfinished_snapshots()),
        "position": head.resumption().position.state,
    });
    format!("{summary:#}")
}

fn apply(args: ApplyArgs, runtime: &Handle, terminal: &ProgressBar) -> Result<()> {
    let mut config = FeedConfig::load(&args.sink_uri, None, None)?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    config.spool.directory = args.tmp_dir.or(config.spool.directory);
    if let Some(limit) = &args.memory_limit {
        config.memory_quota = FeedConfig::parse_memory("--memory-limit", limit)?;
    }
    let (uri, head) = args.log.read(runtime)?;
    if let Some(path) = runtime.block_on(head.uncounted_file())? {
        tracing::warn!(
            "{path} is left out, as no meta record names it: the feed was still writing it, or the \
             newest record is lost"
        );
    }
    let target_ts = args.target_ts.and_then(CommitTs::unless_zero);
    target_ts.map_or(Ok(()), |ts| head.require_reach(ts))?;
    let job = Job {
        source: SourceUri::Lake(uri),
        foreign: Foreign::load(None, None)?,
        config,
        changefeed_id: head.changefeed_id().to_owned(),
        start: Start::Default,
        backfill: Backfill::None,
        target_ts,
        until_caught_up: true,
        schema_file: None,
    };
    let mut is_stopped = false;
    supervise(job, runtime, terminal, |feed| {
        feed.apply_log(&head)?;
        is_stopped = feed.was_stopped();
        Ok(())
    })?;
    if is_stopped {
        return Err(Error::transient(
            "stopped before the end of the log",
            "run the same command again",
        ));
    }
    // TiCDC's words, which scripts look for.
    print("Apply redo log successfully")
}
