//! Where a day's files are: as the feed published them, merged, or in the archive.
//!
//! A day moves in one step, by a change to the retention record. Its new files are whole before
//! that, and its old ones are deleted only afterwards.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Retention;
use crate::{
    config::{Compression, Format, Output},
    lake::layout::MERGED,
    model::{CommitTs, Result, TableName, hash_of},
    store::Store,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Tier {
    Archived,
    Merged,
    Published,
}

impl Tier {
    pub(crate) const ALL: [Self; 3] = [Self::Archived, Self::Merged, Self::Published];

    /// Of a data file within its own store.
    pub(crate) fn of(path: &str) -> Self {
        if path.split('/').next() == Some(MERGED) { Self::Merged } else { Self::Published }
    }
}

/// One date whose files have been merged, in every table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Merge {
    /// The path of its `merged-day` record.
    pub(crate) record: String,
    /// That of its first row.
    pub(in crate::lake) begins: CommitTs,
    /// It has the rows up to this ts. Only a change of time zone can give the date later ones.
    pub(in crate::lake) through: CommitTs,
    /// When the last of the files that it replaces was uploaded, in Unix milliseconds.
    pub(crate) uploaded: i64,
    /// Those files are known to be gone.
    pub(crate) is_swept: bool,
}

/// A lake's memory of its archive, which has every day that the lake has let go since it began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ArchiveLink {
    /// With no secrets.
    pub(crate) uri: String,
    /// The archive has every row and statement up to this ts.
    pub(crate) through: CommitTs,
    /// The number of the retention record in which days last entered or left the archive.
    pub(super) revision: u64,
}

/// Days have moved, and readers may still be using their old files, so nothing is deleted.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Handover {
    /// The number of the retention record in which they moved.
    pub(crate) record: u64,
    /// Since when the catalog is known to name the new files, in Unix milliseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) since: Option<i64>,
}

impl Retention {
    /// For a day or a file whose last row has that ts. Nothing if it has expired.
    pub(crate) fn tier(&self, table: &TableName, date: &str, last: CommitTs) -> Option<Tier> {
        match self.merge_of(date, last) {
            _ if !self.holds_itself(table, date) => {
                self.holds(table, date).then_some(Tier::Archived)
            }
            Some(_) => Some(Tier::Merged),
            None => Some(Tier::Published),
        }
    }

    pub(crate) fn merge_of(&self, date: &str, last: CommitTs) -> Option<&Merge> {
        self.merges.get(date).filter(|merge| last <= merge.through)
    }
}

/// Merged files are compressed, in a way that every engine reads, even if the feed's are not.
pub(in crate::lake) fn compressed(output: &Output) -> Output {
    let compression = match (output.compression, &output.format) {
        (Compression::None, Format::Parquet(_)) => Compression::Zstd,
        (Compression::None, _) => Compression::Gzip,
        (chosen, _) => chosen,
    };
    Output { compression, ..output.clone() }
}

/// How the file at `path` is written, whose rows the feed published under `output`.
pub(crate) fn output_of(path: &str, output: &Output) -> Output {
    let is_merged = path.ends_with(".gz") || Tier::of(path) == Tier::Merged;
    if is_merged { compressed(output) } else { output.clone() }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Condition {
    Intact,
    /// It has the right size, and cannot be read until it is thawed.
    Frozen,
    Missing,
    Altered,
}

/// Compares an object with its record.
pub(crate) async fn examine(store: &Store, path: &str, hash: &str, size: u64) -> Result<Condition> {
    match store.get(path).await {
        Ok(None) => Ok(Condition::Missing),
        Ok(Some(found)) if hash_of(&found) == hash => Ok(Condition::Intact),
        Ok(Some(_)) => Ok(Condition::Altered),
        Err(error) if error.is_transient() || !store.is_frozen(path).await? => Err(error),
        Err(_) if store.size(path).await? == Some(size) => Ok(Condition::Frozen),
        Err(_) => Ok(Condition::Altered),
    }
}
