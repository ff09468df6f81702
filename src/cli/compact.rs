//! `lakefeed compact`

use std::{path::PathBuf, process::ExitCode};

use super::print;
use crate::{
    config::FeedConfig,
    lake,
    maintenance::compaction::{self, Compacted},
    model::{Result, printable},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The lake: a directory, or a URI such as s3://bucket/prefix
    #[arg(long, value_name = "URI")]
    storage: String,

    /// The feed's TOML file, for memory-quota, spool-base-dir and spool-disk-quota
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(super) async fn compact(args: Args) -> Result<ExitCode> {
    let config = FeedConfig::load_as("--storage", &args.storage, args.config.as_deref())?;
    let store = lake::open_store(config.sink.store()?).await?;
    let outcomes = compaction::compact(&store, config.memory_quota, &config.spool).await?;
    let (mut lines, mut failure) = (Vec::new(), None);
    for (table, outcome) in outcomes {
        let table = printable(&table.to_string());
        lines.push(match outcome {
            Compacted::Folded { ts, rows } => {
                format!("{table}: {rows} rows at {ts} ({})", ts.instant())
            }
            Compacted::UpToDate => format!("{table}: up to date"),
            Compacted::Impossible(reason) => {
                tracing::warn!(
                    "{table} cannot be compacted: {reason}. It needs a new snapshot: see docs/snapshots.md"
                );
                format!("{table}: left out")
            }
            Compacted::Failed(error) => {
                failure.replace(error).iter().for_each(|earlier| tracing::error!("{earlier}"));
                format!("{table}: failed")
            }
        });
    }
    if lines.is_empty() {
        lines.push("The lake has no tables yet.".to_owned());
    }
    print(&lines.join("\n"))?;
    failure.map_or(Ok(ExitCode::SUCCESS), Err)
}
