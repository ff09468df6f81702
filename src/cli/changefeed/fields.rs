//! The flags that define a feed, as the fields of a request.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    config::ReplicaConfig,
    feed::SnapshotMode,
    model::{CommitTs, Error, Result},
};

/// What only a new feed is given.
#[derive(clap::Args, Serialize)]
pub(super) struct Beginning {
    /// The feed's name [default: a UUID]
    #[arg(long, short, value_name = "ID")]
    changefeed_id: Option<String>,

    /// Whether tables' existing rows are exported [default: initial; never for files or with a start]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    snapshot: Option<SnapshotMode>,

    /// Where to start: FILE:POS, the GTID set to leave out, or `earliest`
    #[arg(long, value_name = "POSITION", conflicts_with = "start_ts")]
    start_position: Option<String>,

    /// Start after this time: a TSO, or a time such as 2026-01-31T08:00:00Z. 0 means now
    #[arg(long, value_name = "TS")]
    start_ts: Option<CommitTs>,

    /// TiCDC's scripts give it. A start that has been purged is always refused.
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[serde(skip)]
    disable_gc_check: Option<bool>,
}

#[derive(clap::Args, Serialize)]
pub(super) struct Changeable {
    /// As `run` takes it. Write a secret as '${env:NAME}' or '${file:PATH}', which the server reads
    #[arg(long, value_name = "URI")]
    sink_uri: Option<String>,

    /// As `run` takes it, with secrets as in --sink-uri [default: the server's]
    #[arg(long, value_name = "URI")]
    source_uri: Option<String>,

    /// A changefeed TOML file on this machine, with TiCDC's keys
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,

    /// Finish once every transaction up to this time is exported. 0 means never
    #[arg(long, value_name = "TS")]
    target_ts: Option<CommitTs>,

    /// The address of a Confluent-style registry for Avro
    #[arg(long, value_name = "URL")]
    #[serde(skip)]
    schema_registry: Option<String>,

    /// The time zone of TIMESTAMP values and date directories, such as Asia/Tokyo [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    tz: Option<String>,

    /// The time zone of TIMESTAMP values in files or topics that TiCDC or Canal wrote [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    source_tz: Option<String>,

    /// For a lake that TiCDC wrote: its changefeed's TOML file, on the server
    #[arg(long, value_name = "FILE")]
    source_config: Option<String>,

    /// The output of `mysqldump --no-data`, on the server
    #[arg(long, value_name = "FILE")]
    schema_file: Option<String>,

    /// A directory or a prefix for Kafka messages that cannot be read
    #[arg(long, value_name = "URI")]
    dead_letter_uri: Option<String>,
}

impl Changeable {
    /// `config` is the one that the feed has, if it exists.
    pub(super) fn to_body(
        &self,
        config: Option<&Value>,
        beginning: Option<&Beginning>,
    ) -> Result<Value> {
        let from_file = self.config.as_deref().map(ReplicaConfig::from_file).transpose()?;
        let mut replica_config = json!(from_file);
        if let Some(registry) = &self.schema_registry {
            if from_file.is_none() {
                replica_config = config.filter(|config| config["sink"].is_object()).cloned().into();
            }
            replica_config["sink"]["schema_registry"] = registry.as_str().into();
        }
        #[derive(Serialize)]
        struct Body<'a> {
            #[serde(flatten)]
            beginning: Option<&'a Beginning>,
            #[serde(flatten)]
            changeable: &'a Changeable,
            replica_config: Value,
        }
        serde_json::to_value(Body { beginning, changeable: self, replica_config })
            .map_err(Error::internal)
    }
}
