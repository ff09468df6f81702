//! The flags that describe a feed, shared by `run` and `check`.

use std::path::PathBuf;

use clap::Args;

use crate::{
    config::{FeedConfig, SourceUri},
    feed::{Job, JobDraft, SnapshotMode, Start, is_id},
    model::{CommitTs, Result},
};

#[derive(Args, Clone)]
pub(super) struct FeedArgs {
    /// mysql://user:password@host:3306/, kafka://host:9092/topic, a lake, or files: binlogs or canal-json
    ///
    /// A lake is a directory or a bucket's prefix that lakefeed or TiCDC wrote. Files are given as
    /// one file, a directory or a glob.
    ///
    /// The password can also come from LAKEFEED_SOURCE_PASSWORD or --source-password-file.
    #[arg(long, value_name = "URI")]
    source_uri: String,

    /// A directory, or an s3://, gs:// or azure:// prefix, with parameters such as ?protocol=canal-json
    ///
    /// Or mysql://user:password@host:3306/, to keep a copy on another server. Its password can also
    /// come from LAKEFEED_SINK_PASSWORD, or from a file that the parameter password-file names.
    ///
    /// Or kafka://host:9092/topic?protocol=canal-json, or debezium or avro.
    #[arg(long, value_name = "URI")]
    sink_uri: String,

    /// A changefeed TOML file, with TiCDC's keys
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The feed's name. A lake belongs to the feed that began it
    #[arg(long, value_name = "ID", default_value = "default", value_parser = changefeed_id)]
    changefeed_id: String,

    /// A file that holds the source's password
    #[arg(long, value_name = "FILE")]
    source_password_file: Option<PathBuf>,

    /// For a lake that TiCDC wrote: its changefeed's TOML file, which says how the CSV is spelled
    #[arg(long, value_name = "FILE")]
    source_config: Option<PathBuf>,

    /// The time zone of TIMESTAMP values in files or topics that TiCDC or Canal wrote [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    source_tz: Option<String>,

    /// Whether tables' existing rows are exported [default: initial; never for files or with a start]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    snapshot: Option<SnapshotMode>,

    /// Where a new feed starts: FILE:POS, the GTID set to leave out, or `earliest`
    #[arg(long, value_name = "POSITION", conflicts_with = "start_ts")]
    start_position: Option<Start>,

    /// A new feed starts after this time: a TSO, or a time such as 2026-01-31T08:00:00Z
    #[arg(long, value_name = "TS")]
    start_ts: Option<CommitTs>,

    /// Exit once every transaction up to this time is exported
    #[arg(long, value_name = "TS")]
    target_ts: Option<CommitTs>,

    /// Exit once everything that the source had at start-up is exported
    #[arg(long)]
    until_caught_up: bool,

    /// The time zone of TIMESTAMP values and date directories, such as Asia/Tokyo [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    tz: Option<String>,

    /// The output of `mysqldump --no-data`, for tables whose schema the feed cannot know
    #[arg(long, value_name = "FILE")]
    schema_file: Option<PathBuf>,

    /// A directory or a prefix for Kafka messages that cannot be read, which otherwise stop the feed
    #[arg(long, value_name = "URI")]
    dead_letter_uri: Option<String>,
}

impl FeedArgs {
    /// Logs the config's warnings.
    pub(super) fn into_job(self) -> Result<Job> {
        let draft = JobDraft {
            source: SourceUri::parse(&self.source_uri, self.source_password_file.as_deref())?,
            config: FeedConfig::load(&self.sink_uri, self.config.as_deref(), self.tz.as_deref())?,
            source_config: self.source_config,
            source_tz: self.source_tz,
            dead_letter_uri: self.dead_letter_uri,
            changefeed_id: self.changefeed_id,
            snapshot: self.snapshot,
            start_position: self.start_position,
            start_ts: self.start_ts,
            target_ts: self.target_ts,
            until_caught_up: self.until_caught_up,
            schema_file: self.schema_file,
        };
        draft.finish()
    }
}

/// A server's feed outside the default namespace is NAMESPACE.ID to its sink.
pub(super) fn changefeed_id(text: &str) -> Result<String, String> {
    match text.len() <= Job::MAX_ID_LENGTH && text.splitn(2, '.').all(is_id) {
        true => Ok(text.to_owned()),
        false => Err(format!(
            "expected up to {} letters and digits, with single hyphens between them",
            Job::MAX_ID_LENGTH
        )),
    }
}
