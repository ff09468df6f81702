//! What callers are told of a feed, in TiCDC's fields. Its times have no zone; ours are in UTC.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{
    feed::SnapshotMode,
    model::{CommitTs, Fault},
    server::{
        Service,
        feeds::{Hosted, State},
    },
};

pub(super) fn time_text(ts: CommitTs) -> String {
    ts.instant().strftime("%Y-%m-%d %H:%M:%S%.3f").to_string()
}

fn rfc_3339(unix_millis: u64) -> String {
    format!("{:.3}", CommitTs::from_millis(unix_millis).instant())
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FeedError {
    time: String,
    /// The server's.
    addr: String,
    /// `CDC:ErrChangefeedRetryable` if it may pass by itself, else `CDC:ErrChangefeedUnretryable`.
    code: &'static str,
    message: String,
    remedy: String,
}

impl FeedError {
    fn of(fault: Option<&Fault>, service: &Service) -> Option<Self> {
        fault.map(|fault| Self {
            time: rfc_3339(fault.unix_millis),
            addr: service.address.clone(),
            code: match fault.is_transient {
                true => "CDC:ErrChangefeedRetryable",
                false => "CDC:ErrChangefeedUnretryable",
            },
            message: fault.cause.clone(),
            remedy: fault.remedy.clone(),
        })
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FeedList {
    pub(super) total: usize,
    pub(super) items: Vec<FeedSummary>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FeedSummary {
    /// Always 0.
    upstream_id: u64,
    namespace: String,
    id: String,
    pub(super) state: State,
    checkpoint_tso: CommitTs,
    checkpoint_time: String,
    error: Option<FeedError>,
}

impl FeedSummary {
    pub(super) fn of(feed: &Hosted, service: &Service) -> Self {
        let status = feed.status();
        Self {
            upstream_id: 0,
            namespace: feed.name.namespace.clone(),
            id: feed.name.id.clone(),
            state: status.state,
            checkpoint_tso: status.checkpoint_ts,
            checkpoint_time: time_text(status.checkpoint_ts),
            error: FeedError::of(status.error(), service),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FeedStatus {
    state: State,
    resolved_ts: CommitTs,
    checkpoint_ts: CommitTs,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_error: Option<FeedError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_warning: Option<FeedError>,
}

impl FeedStatus {
    pub(super) fn of(feed: &Hosted, service: &Service) -> Self {
        let status = feed.status();
        Self {
            state: status.state,
            resolved_ts: status.resolved_ts,
            checkpoint_ts: status.checkpoint_ts,
            last_error: FeedError::of(status.failure.as_ref(), service),
            last_warning: FeedError::of(status.warning.as_ref(), service),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FeedInfo {
    namespace: String,
    id: String,
    /// With references in place of secrets.
    sink_uri: String,
    /// Absent if the feed reads the server's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    source_uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default_source_uri: Option<String>,
    create_time: String,
    /// For a feed that was given none, when it was created.
    start_ts: CommitTs,
    #[serde(skip_serializing_if = "Option::is_none")]
    target_ts: Option<CommitTs>,
    /// 1 if it is stopped or failed, and 4 if it is finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    admin_job_type: Option<u8>,
    /// `replica_config`, laid over the defaults.
    config: Value,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<FeedError>,
    creator_version: String,
    resolved_ts: CommitTs,
    /// 0 until a feed with no `start_ts` has first committed.
    checkpoint_ts: CommitTs,
    checkpoint_time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_status: Option<[TaskStatus; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot: Option<SnapshotMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start_position: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tz: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_tz: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_config: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_file: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dead_letter_uri: Option<String>,
    /// What the checks of a new feed have found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct TaskStatus {
    /// The `id` of `/api/v2/status`.
    capture_id: String,
}

impl FeedInfo {
    pub(super) fn of(feed: &Hosted, service: &Service) -> Self {
        let (record, status) = (feed.record(), feed.status());
        let given = record.definition.clone();
        let default = service.feeds.default_source.as_ref().filter(|_| given.source_uri.is_none());
        let admin_job_type = match status.state {
            State::Normal | State::Warning => None,
            State::Stopped | State::Failed => Some(1),
            State::Finished => Some(4),
        };
        Self {
            namespace: feed.name.namespace.clone(),
            id: feed.name.id.clone(),
            sink_uri: given.sink_uri.as_str().to_owned(),
            source_uri: given.source_uri.map(|uri| uri.as_str().to_owned()),
            default_source_uri: default.map(|source| source.shown.clone()),
            create_time: rfc_3339(record.created_millis),
            start_ts: given.start_ts.unwrap_or(CommitTs::from_millis(record.created_millis)),
            target_ts: given.target_ts,
            admin_job_type,
            config: given.replica_config.shown(),
            state: status.state,
            error: FeedError::of(status.error(), service),
            creator_version: record.creator_version.clone(),
            resolved_ts: status.resolved_ts,
            checkpoint_ts: status.checkpoint_ts,
            checkpoint_time: time_text(status.checkpoint_ts),
            task_status: admin_job_type
                .is_none()
                .then(|| [TaskStatus { capture_id: service.id.clone() }]),
            snapshot: given.snapshot,
            start_position: given.start_position,
            tz: given.tz,
            source_tz: given.source_tz,
            source_config: given.source_config,
            schema_file: given.schema_file,
            dead_letter_uri: given.dead_letter_uri.map(|uri| uri.as_str().to_owned()),
            warnings: Vec::new(),
        }
    }

    pub(super) fn with(self, warnings: Vec<String>) -> Self {
        Self { warnings, ..self }
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Synced {
    pub(super) synced: bool,
    pub(super) sink_checkpoint_ts: String,
    pub(super) puller_resolved_ts: String,
    /// When rows were last published, or when the feed last started if that is later.
    pub(super) last_synced_ts: String,
    pub(super) now_ts: String,
    pub(super) info: &'static str,
}
