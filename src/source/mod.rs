//! Where changes come from. A source sends [`crate::model::Item`]s to an outlet in commit order,
//! and gives the same items again when it is resumed from one of its positions.

pub(crate) mod binlog;
pub(crate) mod canal;
mod finding;
#[cfg(feature = "kafka")]
pub(crate) mod kafka;
pub(crate) mod lake;
mod schema_file;
mod scope;
pub(crate) mod stored;
pub(crate) mod ticdc;

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{CommitTs, Mark, Progress};
pub(crate) use binlog::Start;
pub(crate) use finding::{Finding, warning};
pub(crate) use scope::Scope;

/// One stretch of streaming, from a source of any kind.
#[derive(Clone)]
pub(crate) struct Stretch {
    pub(crate) scope: Scope,
    /// The marks that an earlier run made beyond the start.
    pub(crate) marks: Vec<Mark>,
    /// The highest ts beyond the start that the sink has a trace of.
    #[cfg_attr(not(feature = "kafka"), allow(dead_code))]
    pub(crate) highest_ts: Option<CommitTs>,
    /// Ends once every transaction up to this ts is sent.
    pub(crate) target_ts: Option<CommitTs>,
    /// False for a replay, which only repeats what an earlier run has sent.
    pub(crate) is_live: bool,
    pub(crate) progress: Arc<Progress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    Binlog,
    Lake,
    TicdcLake,
    CanalFiles,
    Kafka,
}

impl Kind {
    /// Of the source that stored this position. Nothing if only a newer lakefeed knows it.
    pub(crate) fn of(position: &serde_json::Value) -> Option<Self> {
        position.get("source").map_or(Some(Self::Binlog), |kind| Self::deserialize(kind).ok())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Binlog => "a binlog",
            Self::Lake => "a lake that lakefeed wrote",
            Self::TicdcLake => "a lake that TiCDC wrote",
            Self::CanalFiles => "files of canal-json",
            Self::Kafka => "Kafka",
        })
    }
}
