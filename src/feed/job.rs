//! What a feed is asked to do, whether by flags or through the API.

use std::path::PathBuf;

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Backfill, Start};
use crate::{
    config::{BinlogUri, FeedConfig, Foreign, SourceUri, StoreUri},
    model::{CommitTs, Error, Result},
};

#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) source: SourceUri,
    pub(crate) foreign: Foreign,
    pub(crate) config: FeedConfig,
    pub(crate) changefeed_id: String,
    /// Only a new feed heeds it.
    pub(crate) start: Start,
    pub(crate) backfill: Backfill,
    pub(crate) target_ts: Option<CommitTs>,
    pub(crate) until_caught_up: bool,
    pub(crate) schema_file: Option<PathBuf>,
}

impl Job {
    pub(crate) const MAX_ID_LENGTH: usize = 128;

    /// Whether its source is a live MySQL or MariaDB.
    pub(crate) fn reads_server(&self) -> bool {
        is_server(&self.source)
    }
}

/// Whether it is letters and digits, with single hyphens between them.
pub(crate) fn is_id(text: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    text.len() <= Job::MAX_ID_LENGTH && text.split('-').all(is_word)
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SnapshotMode {
    /// Export the existing rows, then follow changes
    Initial,
    /// Export changes only
    Never,
    /// Export the existing rows, then exit
    Only,
}

/// The parts of a job as they were given, not yet checked against each other.
pub(crate) struct JobDraft {
    pub(crate) source: SourceUri,
    pub(crate) config: FeedConfig,
    pub(crate) source_config: Option<PathBuf>,
    pub(crate) source_tz: Option<String>,
    pub(crate) dead_letter_uri: Option<String>,
    pub(crate) changefeed_id: String,
    pub(crate) snapshot: Option<SnapshotMode>,
    pub(crate) start_position: Option<Start>,
    pub(crate) start_ts: Option<CommitTs>,
    pub(crate) target_ts: Option<CommitTs>,
    pub(crate) until_caught_up: bool,
    pub(crate) schema_file: Option<PathBuf>,
}

impl JobDraft {
    /// Logs the config's warnings.
    pub(crate) fn finish(self) -> Result<Job> {
        let Self { source, config, snapshot, .. } = self;
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

        // As in TiCDC, a ts of 0 means "now" and "never".
        let [start_ts, target_ts] =
            [self.start_ts, self.target_ts].map(|ts| ts.and_then(CommitTs::unless_zero));
        let start = self.start_position.or(start_ts.map(Start::Time));
        let backfill = backfill(snapshot, &source, start.is_some())?;
        if config.sink.store().is_ok() {
            for loss in config.selection.losses(&config.output) {
                tracing::warn!("a restore from this lake will lack {loss}");
            }
            if snapshot == Some(SnapshotMode::Never) {
                tracing::warn!("without snapshots, tables older than the feed cannot be restored");
            }
        }
        let foreign = Foreign::load(self.source_config.as_deref(), self.source_tz.as_deref())?;
        let dead_letters = self.dead_letter_uri.as_deref().map(StoreUri::parse).transpose();
        let dead_letters = dead_letters.map_err(|error| error.at("--dead-letter-uri"))?;
        Ok(Job {
            source,
            foreign: Foreign { dead_letters, ..foreign },
            config,
            changefeed_id: self.changefeed_id,
            start: start.unwrap_or(Start::Default),
            backfill,
            target_ts,
            until_caught_up: self.until_caught_up || snapshot == Some(SnapshotMode::Only),
            schema_file: self.schema_file,
        })
    }
}

fn is_server(source: &SourceUri) -> bool {
    matches!(source, SourceUri::Binlog(BinlogUri::Server(_)))
}

fn backfill(mode: Option<SnapshotMode>, source: &SourceUri, has_start: bool) -> Result<Backfill> {
    let is_files = !is_server(source);
    match mode {
        None if is_files => Ok(Backfill::None),
        None if has_start => Ok(Backfill::Joining),
        Some(SnapshotMode::Never) => Ok(Backfill::None),
        Some(_) if is_files => Err(Error::usage(
            "files and topics hold no snapshot to take; a lake's own is read with the rest",
            "leave out --snapshot, or read from a server",
        )),
        Some(_) if has_start => Err(Error::usage(
            "a snapshot shows tables as they are now, so it cannot start in the past",
            "leave out either --snapshot or the --start flag",
        )),
        None | Some(_) => Ok(Backfill::All),
    }
}
