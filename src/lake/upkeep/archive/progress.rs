//! How far an archive has got. It stands in the archive's log where a feed keeps its position.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::taken;
use crate::{
    lake::{Draft, Head, Journal, layout::LanePaths, records::record},
    model::{CommitTs, Error, Result, StoredPosition},
    store::Store,
};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Progress {
    /// As in the lake's retention record.
    pub(super) lake_id: String,
    /// Finished passes have copied everything up to this ts.
    pub(super) through: CommitTs,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) pass: Option<Pass>,
    /// By month, the number of the first commit that has a file of it.
    pub(super) months: BTreeMap<String, u64>,
}

/// A pass over the lake's journal that is under way, as it stands once this commit is published.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct Pass {
    /// It copies everything up to this ts.
    pub(super) through: CommitTs,
    /// How much it has copied of all that is no data file.
    pub(super) taken: usize,
}

impl Progress {
    /// Refuses the archive of any other lake.
    pub(super) fn read(
        archive: &Store,
        position: &serde_json::Value,
        lake_id: Option<&str>,
    ) -> Result<Self> {
        let found: Self =
            record::decode(archive, &LanePaths::main().log, position.to_string().as_bytes())?;
        match Some(found.lake_id.as_str()) == lake_id {
            true => Ok(found),
            false => Err(taken(archive, "another lake's archive")),
        }
    }

    /// Nothing if it is not an archive's.
    pub(super) fn of(head: &Head) -> Option<Self> {
        Self::deserialize(&head.position).ok()
    }

    pub(super) fn note_file(&mut self, date: &str, commit: u64) {
        self.months.entry(month_of(date).to_owned()).or_insert(commit);
    }

    pub(super) fn draft_at(&self, ts: CommitTs) -> Result<Draft> {
        let state = serde_json::from_slice(&record::encode(self)?).map_err(Error::internal)?;
        Ok(Draft::at(StoredPosition { ts, marks: 0, state, attachments: Vec::new() }))
    }
}

impl Journal {
    /// An archive's, from before its first file of that date or a later one.
    pub(in crate::lake) async fn of_archive(archive: &Store, date: &str) -> Result<Self> {
        let mut journal = Self::whole(archive).await?;
        if let Some(Progress { mut months, .. }) = Progress::of(&journal.head) {
            let first = months.split_off(month_of(date)).into_values().min();
            journal.skip_to(first.unwrap_or(u64::MAX));
        }
        Ok(journal)
    }
}

/// The level of a year, or none, stands for itself.
fn month_of(date: &str) -> &str {
    date.get(.."2026-01".len()).unwrap_or(date)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generated::assert_schema_current;
    use crate::model::Versioned;

    #[test]
    fn the_published_schema_matches_the_position() {
        assert_schema_current::<Versioned<Progress>>("archive-position");
    }
}
