//! Everything that one feed is configured with.

use std::{path::PathBuf, time::Duration};

use super::{GlueConfig, MaskKeys, Output, RedoConfig, Selection, SinkUri, Upkeep};
use crate::model::CommitTs;

#[derive(Clone, Debug)]
pub(crate) struct FeedConfig {
    pub(crate) sink: SinkUri,
    pub(crate) selection: Selection,
    pub(crate) skips: Skips,
    pub(crate) output: Output,
    pub(crate) mask_keys: MaskKeys,
    pub(crate) flush: Flush,
    /// In bytes.
    pub(crate) memory_quota: u64,
    /// For decoding and encoding. At least 1.
    pub(crate) threads: usize,
    /// How long a transient error is retried.
    pub(crate) error_stuck_duration: Duration,
    #[cfg_attr(not(feature = "server"), allow(dead_code))]
    pub(crate) synced: SyncedStatus,
    pub(crate) spool: SpoolConfig,
    pub(crate) snapshot: SnapshotConfig,
    pub(crate) upkeep: Upkeep,
    pub(crate) redo: Option<RedoConfig>,
    pub(crate) glue: Option<GlueConfig>,
    /// One line for each setting that was given but has no effect.
    pub(crate) warnings: Vec<String>,
}

/// Single transactions to leave out.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Skips {
    pub(crate) ts: Vec<CommitTs>,
    pub(crate) gtids: Vec<String>,
}

/// When a table's rows become a file.
#[derive(Clone, Debug)]
pub(crate) struct Flush {
    pub(crate) interval: Duration,
    pub(crate) file_size: u64,
    /// Uploads at once.
    pub(crate) worker_count: usize,
    /// Above 1, a large file goes up in parts.
    pub(crate) parts_at_once: usize,
    /// A transaction's rows of one table stay in one file, however large that makes it.
    pub(crate) whole_transactions: bool,
}

impl Default for Flush {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(5),
            file_size: 64 << 20,
            worker_count: 16,
            parts_at_once: 1,
            whole_transactions: false,
        }
    }
}

/// When the service calls a feed synced.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "server"), allow(dead_code))]
pub(crate) struct SyncedStatus {
    /// For how long nothing must have been written.
    pub(crate) check_interval: Duration,
    /// How far the checkpoint may be behind the present.
    pub(crate) checkpoint_interval: Duration,
}

/// Where changes wait that do not fit in memory.
#[derive(Clone, Debug)]
pub(crate) struct SpoolConfig {
    /// `None` means the system's directory for temporary files.
    pub(crate) directory: Option<PathBuf>,
    pub(crate) disk_quota: u64,
}

impl Default for SpoolConfig {
    fn default() -> Self {
        Self { directory: None, disk_quota: 10 << 30 }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct SnapshotConfig {
    /// Tables read at once.
    pub(crate) threads: usize,
    /// For all tables together.
    pub(crate) rows_per_second: Option<u64>,
    pub(crate) lock_timeout: Duration,
}

impl Default for SnapshotConfig {
    fn default() -> Self {
        Self { threads: 4, rows_per_second: None, lock_timeout: Duration::from_secs(2) }
    }
}
