//! The `[consistent]` table, which switches the redo log on.

use std::time::Duration;

use super::{
    StoreUri,
    settings::{Ignored, Settings},
    uri,
};
use crate::model::{Error, Result};

const MIN_INTERVAL_MILLIS: u64 = 50;

#[derive(Clone, Debug)]
pub(crate) struct RedoConfig {
    pub(crate) store: StoreUri,
    pub(crate) max_file_bytes: usize,
    pub(crate) flush_interval: Duration,
    pub(crate) meta_interval: Duration,
    /// Caps the threads that decode and encode for the log.
    pub(crate) threads: usize,
    pub(crate) uploads: usize,
    /// Above 1, a large file goes up in parts.
    pub(crate) parts_at_once: usize,
    pub(crate) stages_on_disk: bool,
    pub(crate) lz4: bool,
    /// Of `memory-quota`.
    pub(crate) memory_percent: u64,
    /// How long files are kept once the sink has passed them.
    pub(crate) retention: Duration,
}

impl RedoConfig {
    /// Nothing if the log is off. `lake` is the sink, if that is a store.
    pub(super) fn load(
        given: &mut Settings,
        lake: Option<&StoreUri>,
        ignored: &mut Ignored,
    ) -> Result<Option<Self>> {
        let is_on = given.take::<String>(&path("level")).is_some_and(|level| level == "eventual");
        let storage = given.take::<String>(&path("storage")).filter(|uri| !uri.trim().is_empty());
        let scheme = storage.as_deref().and_then(uri::split_scheme);
        let discards =
            matches!(&scheme, Some((scheme, _)) if scheme == "blackhole" || scheme == "noop");
        if !is_on || discards {
            let why = if is_on {
                "that storage keeps nothing, so the redo log is off"
            } else {
                "the redo log is off"
            };
            given.discard(|key| key.starts_with("consistent."), ignored, why);
            storage.iter().for_each(|_| ignored.add(path("storage"), why));
            return Ok(None);
        }
        let store = Self::parse_storage(&storage.ok_or_else(|| {
            Error::usage(
                "`consistent.level` asks for a redo log, and `consistent.storage` is not set",
                "give it a directory or a bucket's prefix that would outlive the source",
            )
        })?)
        .map_err(|error| error.at("`consistent.storage`"))?;
        if lake.is_some_and(|lake| lake.overlaps(&store)) {
            return Err(Error::usage(
                "`consistent.storage` is the sink itself, or one lies inside the other",
                "give the redo log a prefix of its own, beside the lake or in another store",
            ));
        }
        Ok(Some(Self {
            store,
            max_file_bytes: (number(given, "max-log-size", 64) << 20) as usize,
            flush_interval: interval(given, "flush-interval", 2000)?,
            meta_interval: interval(given, "meta-flush-interval", 200)?,
            threads: number(given, "encoding-worker-num", 16) as usize,
            uploads: number(given, "flush-worker-num", 8) as usize,
            parts_at_once: number(given, "flush-concurrency", 1) as usize,
            stages_on_disk: given.take(&path("use-file-backend")).unwrap_or(false),
            lz4: given.take::<String>(&path("compression")).is_some_and(|name| name == "lz4"),
            memory_percent: number(given, "memory-usage.memory-quota-percentage", 50),
            retention: given.take(&path("retention")).unwrap_or_default(),
        }))
    }

    /// As in TiCDC, `nfs://` names a directory that is mounted.
    pub(crate) fn parse_storage(text: &str) -> Result<StoreUri> {
        match uri::split_scheme(text) {
            Some((scheme, rest)) if scheme == "nfs" => StoreUri::parse(&format!("file://{rest}")),
            _ => StoreUri::parse(text),
        }
    }
}

fn path(name: &str) -> String {
    format!("consistent.{name}")
}

/// As in TiCDC, 0 means the default.
fn number(given: &mut Settings, name: &str, default: u64) -> u64 {
    given.take(&path(name)).filter(|number| *number > 0).unwrap_or(default)
}

fn interval(given: &mut Settings, name: &str, default: u64) -> Result<Duration> {
    match number(given, name, default) {
        millis @ MIN_INTERVAL_MILLIS.. => Ok(Duration::from_millis(millis)),
        _ => Err(Error::usage(
            format!("`{}` is less than {MIN_INTERVAL_MILLIS}", path(name)),
            format!("give it in milliseconds, or as 0 for the default of {default}"),
        )),
    }
}
