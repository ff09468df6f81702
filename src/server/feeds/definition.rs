//! What a caller has asked of a feed, with references in place of its secrets.

use std::{fmt, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    config::{self, BinlogUri, FeedConfig, ReplicaConfig, SourceUri, StoredUri},
    feed::{Job, JobDraft, SnapshotMode, is_id},
    model::{CommitTs, Error, Result},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FeedName {
    pub(crate) namespace: String,
    pub(crate) id: String,
}

impl FeedName {
    const DEFAULT_NAMESPACE: &str = "default";

    pub(crate) fn new(namespace: Option<String>, id: String) -> Result<Self> {
        let name = Self { namespace: Self::checked_namespace(namespace)?, id };
        let is_valid = is_id(&name.id) && name.to_string().len() <= Job::MAX_ID_LENGTH;
        if is_valid { Ok(name) } else { Err(invalid("the changefeed's ID")) }
    }

    /// An empty one is the default.
    pub(crate) fn checked_namespace(given: Option<String>) -> Result<String> {
        match given.filter(|namespace| !namespace.is_empty()) {
            None => Ok(Self::DEFAULT_NAMESPACE.to_owned()),
            Some(namespace) if is_id(&namespace) => Ok(namespace),
            Some(_) => Err(invalid("the namespace")),
        }
    }
}

fn invalid(part: &str) -> Error {
    Error::usage(
        format!("{part} is not valid"),
        format!(
            "use letters and digits with single hyphens between them, up to {} for the namespace \
             and the ID together",
            Job::MAX_ID_LENGTH
        ),
    )
}

/// As the sink knows it, so that `run --changefeed-id` and a server can take over from each other.
impl fmt::Display for FeedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            Self::DEFAULT_NAMESPACE => f.write_str(&self.id),
            namespace => write!(f, "{namespace}.{}", self.id),
        }
    }
}

/// The source of feeds that name none. It is the operator's, and is never stored.
pub(crate) struct DefaultSource {
    uri: SourceUri,
    /// Without its secrets.
    pub(crate) shown: String,
}

impl DefaultSource {
    pub(crate) fn new(uri: SourceUri, shown: String) -> Result<Self> {
        match &uri {
            SourceUri::Binlog(BinlogUri::Server(server)) if server.server_id.is_some() => {
                Err(Error::usage(
                    "--source-uri has a `server-id`, and feeds that share one evict each other",
                    "leave it out, so that each feed draws its own",
                ))
            }
            _ => Ok(Self { uri, shown }),
        }
    }
}

/// The fields are `run`'s flags.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Definition {
    /// Absent for the server's default.
    pub(crate) source_uri: Option<StoredUri>,
    pub(crate) sink_uri: StoredUri,
    pub(crate) replica_config: ReplicaConfig,
    pub(crate) snapshot: Option<SnapshotMode>,
    pub(crate) start_position: Option<String>,
    pub(crate) start_ts: Option<CommitTs>,
    pub(crate) target_ts: Option<CommitTs>,
    pub(crate) tz: Option<String>,
    pub(crate) source_tz: Option<String>,
    pub(crate) source_config: Option<PathBuf>,
    pub(crate) schema_file: Option<PathBuf>,
    pub(crate) dead_letter_uri: Option<StoredUri>,
}

impl Definition {
    /// Reads the files and variables that it refers to, so it blocks.
    pub(super) fn to_job(&self, name: &FeedName, default: Option<&DefaultSource>) -> Result<Job> {
        let source = match (&self.source_uri, default) {
            (Some(uri), _) => SourceUri::parse(uri.resolve()?.expose(), None)?,
            (None, Some(default)) => default.uri.clone(),
            (None, None) => {
                return Err(Error::usage(
                    "the feed has no source",
                    "give it a `source_uri`, or start the server with --source-uri",
                ));
            }
        };
        for path in [&self.schema_file, &self.source_config].into_iter().flatten() {
            config::allowed_path(path)?;
        }
        let start_position = self.start_position.as_deref().map(str::parse).transpose();
        let dead_letter_uri = self.dead_letter_uri.as_ref().map(StoredUri::resolve).transpose()?;
        let sink_uri = self.sink_uri.resolve()?;
        let draft = JobDraft {
            source,
            config: FeedConfig::from_replica(
                sink_uri.expose(),
                &self.replica_config,
                self.tz.as_deref(),
            )?,
            source_config: self.source_config.clone(),
            source_tz: self.source_tz.clone(),
            dead_letter_uri: dead_letter_uri.map(|uri| uri.expose().to_owned()),
            changefeed_id: name.to_string(),
            snapshot: self.snapshot,
            start_position: start_position.map_err(|expected: String| {
                Error::usage("`start_position` is not a position", expected)
            })?,
            start_ts: self.start_ts,
            target_ts: self.target_ts,
            until_caught_up: false,
            schema_file: self.schema_file.clone(),
        };
        draft.finish()
    }
}

pub(crate) fn random_id() -> String {
    uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid().to_string()
}
