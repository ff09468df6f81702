//! `lakefeed clean`

use std::{path::PathBuf, process::ExitCode};

use super::print;
use crate::{
    catalog::glue,
    config::FeedConfig,
    lake,
    maintenance::clean::{self, Mode},
    model::Result,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The lake: what `run` has as --sink-uri
    #[arg(long, value_name = "URI")]
    storage: String,

    /// The feed's TOML file, with file-expiration-days, archive-uri or merge-closed-days
    #[arg(long, value_name = "FILE")]
    config: PathBuf,

    /// List the directories that would go, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn clean(args: Args) -> Result<ExitCode> {
    let config = FeedConfig::load_as("--storage", &args.storage, Some(&args.config))?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let store = lake::open_store(config.sink.store()?).await?;
    let mode = if args.dry_run { Mode::DryRun } else { Mode::Delete };
    let report = clean::clean(&store, &config, mode).await?;
    let directories: String = report.removed.iter().map(|path| format!("{path}/\n")).collect();
    print(&format!("{directories}{report}"))?;
    // Even if nothing went: the last clean may have ended before it got this far.
    if mode == Mode::Delete {
        glue::sync_once(&config).await.map_err(|error| error.at("after the clean"))?;
    }
    report.failure.map_or(Ok(ExitCode::SUCCESS), Err)
}
