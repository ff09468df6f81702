//! What callers send. As in TiCDC, an empty text or a ts of 0 stands for none, and fields that
//! are not known are passed over.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    config::{ReplicaConfig, SINK_URI, StoredUri},
    feed::{SnapshotMode, is_id},
    model::{CommitTs, Error, Result},
    server::{
        feeds::{Definition, FeedName, random_id},
        http::Input,
    },
};

const ID: &str = "^[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*$";
const ID_OR_EMPTY: &str = "^([a-zA-Z0-9]+(-[a-zA-Z0-9]+)*)?$";

#[derive(Deserialize, JsonSchema)]
pub(crate) struct FeedPath {
    #[schemars(pattern(ID), length(max = 128))]
    id: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Namespace {
    /// `default` if it is left out.
    #[schemars(pattern(ID_OR_EMPTY), length(max = 128))]
    pub(super) namespace: Option<String>,
}

/// A request about one feed.
pub(crate) type ForFeed<B = crate::server::http::Nothing> = Input<FeedPath, Namespace, B>;

impl<B> ForFeed<B> {
    pub(crate) fn feed_name(&self) -> Result<FeedName> {
        FeedName::new(self.query.namespace.clone(), self.path.id.clone())
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Listing {
    /// `default` if it is left out.
    #[schemars(pattern(ID_OR_EMPTY), length(max = 128))]
    pub(super) namespace: Option<String>,
    /// Without it, finished feeds are left out.
    #[schemars(extend("enum" = STATES))]
    pub(super) state: Option<String>,
}

/// No feed here is ever `pending` or `removed`, but TiCDC's scripts may ask.
pub(super) const STATES: [&str; 9] =
    ["", "all", "normal", "warning", "stopped", "failed", "finished", "pending", "removed"];

/// An update heeds the fields from `sink_uri` on, and leaves those that are absent as they are.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FeedRequest {
    /// A UUID if it is left out.
    #[schemars(pattern(ID_OR_EMPTY), length(max = 128))]
    changefeed_id: Option<String>,
    #[schemars(pattern(ID_OR_EMPTY), length(max = 128))]
    namespace: Option<String>,
    /// Begin after this TSO, with no snapshot.
    start_ts: Option<CommitTs>,
    /// Begin at FILE:POS, after a GTID set, or at `earliest`, with no snapshot.
    start_position: Option<String>,
    snapshot: Option<SnapshotMode>,
    /// As `run --sink-uri`; a new feed needs it. Write a secret as `${env:NAME}` or `${file:PATH}`.
    sink_uri: Option<String>,
    /// As `run --source-uri`. Empty means the server's default.
    source_uri: Option<String>,
    /// Finish once every transaction up to this TSO is exported.
    target_ts: Option<CommitTs>,
    /// It replaces any earlier one whole.
    replica_config: Option<ReplicaConfig>,
    /// What replies call `replica_config`. It may be sent back, but not changed.
    config: Option<Value>,
    /// As `run --tz`.
    tz: Option<String>,
    /// As `run --source-tz`.
    source_tz: Option<String>,
    /// As `run --source-config`, on the server's disk.
    source_config: Option<String>,
    /// As `run --schema-file`, on the server's disk.
    schema_file: Option<String>,
    /// As `run --dead-letter-uri`.
    dead_letter_uri: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ResumeFeed {
    /// Skip every transaction up to this TSO, and record the gap. An earlier one than the
    /// checkpoint is refused.
    overwrite_checkpoint_ts: Option<CommitTs>,
}

impl ResumeFeed {
    pub(super) fn overwrite(&self) -> Option<CommitTs> {
        self.overwrite_checkpoint_ts.and_then(CommitTs::unless_zero)
    }
}

impl FeedRequest {
    /// `namespace` is the query's.
    pub(super) fn into_new(mut self, namespace: Option<String>) -> Result<(FeedName, Definition)> {
        let take = |field: &mut Option<String>| field.take().and_then(unless_empty);
        let id = take(&mut self.changefeed_id).unwrap_or_else(random_id);
        let name = FeedName::new(take(&mut self.namespace).or(namespace), id)?;
        let sink_uri = take(&mut self.sink_uri)
            .ok_or_else(|| Error::usage(format!("{SINK_URI} is missing"), "give `sink_uri`"))?;
        let mut definition = Definition {
            sink_uri: stored(&sink_uri, SINK_URI)?,
            snapshot: self.snapshot,
            start_position: take(&mut self.start_position),
            start_ts: self.start_ts.and_then(CommitTs::unless_zero),
            source_uri: None,
            replica_config: ReplicaConfig::default(),
            target_ts: None,
            tz: None,
            source_tz: None,
            source_config: None,
            schema_file: None,
            dead_letter_uri: None,
        };
        if definition.start_ts.is_some() && definition.start_position.is_some() {
            return Err(Error::usage(
                "`start_ts` and `start_position` are both given",
                "leave one out",
            ));
        }
        self.apply(&mut definition).map(|()| (name, definition))
    }

    pub(super) fn apply(self, to: &mut Definition) -> Result<()> {
        let mut names = self.changefeed_id.iter().chain(&self.namespace);
        if !names.all(|name| name.is_empty() || is_id(name)) {
            return Err(Error::usage(
                "`changefeed_id` or `namespace` is not valid",
                "leave both out",
            ));
        }
        if let Some(uri) = self.sink_uri.and_then(unless_empty) {
            to.sink_uri = stored(&uri, SINK_URI)?;
        }
        for (given, field, place) in [
            (self.source_uri, &mut to.source_uri, "the source URI"),
            (self.dead_letter_uri, &mut to.dead_letter_uri, "`dead_letter_uri`"),
        ] {
            if let Some(uri) = given {
                *field = unless_empty(uri).map(|uri| stored(&uri, place)).transpose()?;
            }
        }
        if let Some(config) = self.replica_config {
            to.replica_config = config.without_secrets()?;
        } else if self.config.is_some_and(|config| config != to.replica_config.shown()) {
            return Err(Error::usage("`config` has been changed", "send it as `replica_config`"));
        }
        let path = |text| unless_empty(text).map(PathBuf::from);
        replace(&mut to.target_ts, self.target_ts.map(CommitTs::unless_zero));
        replace(&mut to.tz, self.tz.map(unless_empty));
        replace(&mut to.source_tz, self.source_tz.map(unless_empty));
        replace(&mut to.source_config, self.source_config.map(path));
        replace(&mut to.schema_file, self.schema_file.map(path));
        Ok(())
    }
}

fn stored(uri: &str, place: &str) -> Result<StoredUri> {
    StoredUri::new(uri).map_err(|error| error.at(place))
}

fn replace<T>(field: &mut T, given: Option<T>) {
    if let Some(value) = given {
        *field = value;
    }
}

fn unless_empty(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}
