//! The flags that describe a feed, shared by `run` and `check`.

use std::path::PathBuf;

use clap::Args;

use crate::{
    config::{FeedConfig, SourceUri},
    feed::{Job, JobDraft, SnapshotMode, Start, is_id},
    model::{CommitTs, Result},
};

const SPAN: &str = "Where it starts and ends";
const FOREIGN: &str = "For files, topics and lakes that other programs wrote";

#[derive(Args, Clone)]
pub(super) struct FeedArgs {
    /// What to read: mysql://user@host:3306/, kafka://host:9092/topic, a lake, or files
    ///
    /// A server's URI names no database: filter.rules in --config chooses the tables. Its password
    /// comes from LAKEFEED_SOURCE_PASSWORD, from --source-password-file, or after the user, as in
    /// user:password@.
    ///
    /// A lake is a directory or a bucket's prefix that lakefeed or TiCDC wrote. Files are binlogs or
    /// canal-json, given as one file, a directory or a glob.
    #[arg(long, value_name = "URI")]
    source_uri: String,

    /// Where to write: a directory, an s3://, gs:// or azure:// prefix, mysql:// or kafka://
    ///
    /// A lake is CSV, unless the URI ends in ?protocol=parquet or ?protocol=canal-json. Quote a URI
    /// that has parameters.
    ///
    /// mysql://user@host:3306/ keeps a copy on another server. Its password comes from
    /// LAKEFEED_SINK_PASSWORD, from a file that the parameter password-file names, or after the user.
    ///
    /// kafka://host:9092/topic takes ?protocol=canal-json, debezium or avro.
    #[arg(long, value_name = "URI")]
    sink_uri: String,

    /// A TOML file with TiCDC's keys, such as rules = ['shop.*'] under [filter] [default: all tables]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The feed's name. A lake belongs to the feed that began it
    #[arg(long, value_name = "ID", default_value = "default", value_parser = changefeed_id)]
    changefeed_id: String,

    /// A file that holds the source's password
    #[arg(long, value_name = "FILE")]
    source_password_file: Option<PathBuf>,

    /// The time zone of TIMESTAMP values and date directories, such as Asia/Tokyo [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    tz: Option<String>,

    /// The output of `mysqldump --no-data`, for tables whose schema the feed cannot know
    #[arg(long, value_name = "FILE")]
    schema_file: Option<PathBuf>,

    /// Whether tables' existing rows are exported [default: initial; never for files or with a start]
    #[arg(long, value_name = "MODE", ignore_case = true, help_heading = SPAN)]
    snapshot: Option<SnapshotMode>,

    /// Where a new feed starts: FILE:POS as in binlog.000042:1234, the GTID set to leave out, or
    /// `earliest`. A feed that has begun resumes instead
    #[arg(long, value_name = "POSITION", conflicts_with = "start_ts", help_heading = SPAN)]
    start_position: Option<Start>,

    /// A new feed starts after this time: a TSO, or a time such as 2026-01-31T08:00:00Z
    #[arg(long, value_name = "TS", help_heading = SPAN)]
    start_ts: Option<CommitTs>,

    /// Exit once every transaction up to this time is exported
    #[arg(long, value_name = "TS", help_heading = SPAN)]
    target_ts: Option<CommitTs>,

    /// Exit once everything that the source had at start-up is exported
    #[arg(long, help_heading = SPAN)]
    until_caught_up: bool,

    /// For a lake that TiCDC wrote: its changefeed's TOML file, which says how the CSV is spelled
    #[arg(long, value_name = "FILE", help_heading = FOREIGN)]
    source_config: Option<PathBuf>,

    /// The time zone of TIMESTAMP values in files or topics that TiCDC or Canal wrote [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, help_heading = FOREIGN)]
    source_tz: Option<String>,

    /// A directory or a prefix for Kafka messages that cannot be read, which otherwise stop the feed
    #[arg(long, value_name = "URI", help_heading = FOREIGN)]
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
