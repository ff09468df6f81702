//! An archive's days without its files, so that listing them does not take years of manifests.
//!
//! An outline only saves reading. Commits that none covers are read from the journal.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    lake::{Day, Entry, Journal, Retention, layout, number_of, numbered, records::record},
    model::{CommitTs, Result, TableName},
    store::Store,
};

/// A new one is written once this many records have none.
const RECORDS_IN_AN_OUTLINE: u64 = 64;
const READS_AT_ONCE: usize = 8;

/// By table and version, and then by date.
pub(super) type Days = HashMap<(TableName, CommitTs), BTreeMap<String, Day>>;

/// What a run of an archive's commits added to each day. It is named after their numbers.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Outline {
    versions: Vec<VersionDays>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct VersionDays {
    #[serde(flatten)]
    table: TableName,
    version: CommitTs,
    /// By date.
    days: BTreeMap<String, Day>,
}

/// An outline in the store, of the commits from `from` and below `to`.
struct Stored {
    path: String,
    from: u64,
    to: u64,
}

/// All that the archive has, and at least the last expired day of each version.
pub(super) async fn read_days(archive: &Store) -> Result<Days> {
    let (mut days, mut next, stored) = (Days::new(), 0, list(archive).await?);
    let reads = stream::iter(stored)
        .map(|one| async move { one.read(archive).await.map(|outline| (one, outline)) });
    let mut reads = reads.buffered(READS_AT_ONCE);
    while let Some((stored, outline)) = reads.try_next().await? {
        // Two cleans may have outlined the same commits.
        let Some(outline) = outline.filter(|_| stored.from >= next) else { continue };
        if stored.from > next {
            add_commits(&mut days, archive, next, stored.from).await?;
        }
        for VersionDays { table, version, days: more } in outline.versions {
            let own = days.entry((table, version)).or_default();
            more.into_iter().for_each(|(date, day)| own.entry(date).or_default().add(day));
        }
        next = stored.to;
    }
    add_commits(&mut days, archive, next, u64::MAX).await?;
    Ok(days)
}

/// Outlines the commits below `end` if enough have none, and deletes the first outlines once all
/// of their days are gone.
pub(super) async fn keep_up(archive: &Store, end: u64, retention: &Retention) -> Result<()> {
    let stored = list(archive).await?;
    let from = stored.iter().map(|one| one.to).max().unwrap_or_default();
    if end.saturating_sub(from) >= RECORDS_IN_AN_OUTLINE {
        let mut days = Days::new();
        let to = add_commits(&mut days, archive, from, end).await?;
        let versions = days.into_iter();
        let versions =
            versions.map(|((table, version), days)| VersionDays { table, version, days });
        let outline = record::encode(&Outline { versions: versions.collect() })?;
        let path = format!("{}-{to:020}", numbered(&layout::outlines(), from));
        // One that is there says the same of every day that counts.
        let _ = archive.create(&path, outline.into()).await?;
    }
    // The last says where the next begins.
    for one in stored.iter().take(stored.len().saturating_sub(1)) {
        let Some(Outline { versions }) = one.read(archive).await? else { continue };
        let is_gone =
            |v: &VersionDays| v.days.keys().all(|date| retention.is_swept(&v.table, date));
        if !versions.iter().all(is_gone) || !archive.try_delete(&one.path).await? {
            break;
        }
    }
    Ok(())
}

/// Returns the number below which it has read, which is less than `to` if the journal ends first.
async fn add_commits(days: &mut Days, archive: &Store, from: u64, to: u64) -> Result<u64> {
    let mut journal = Journal::whole(archive).await?;
    journal.skip_to(from);
    while let Some((commit, _)) = journal.next().await?
        && commit.number < to
    {
        for entry in commit.entries {
            let Entry::Data(file) = entry else { continue };
            let day = Day::of(&file);
            let dates = days.entry((file.table, file.version)).or_default();
            dates.entry(file.date).or_default().add(day);
        }
    }
    Ok(to.min(journal.head.next_number))
}

/// In order.
async fn list(archive: &Store) -> Result<Vec<Stored>> {
    let directory = layout::outlines();
    let parse = |name: String| {
        let (from, to) = (number_of(&name)?, number_of(name.split_once('-')?.1)?);
        Some(Stored { path: format!("{directory}/{name}"), from, to })
    };
    Ok(archive.list(&directory).await?.into_iter().filter_map(parse).collect())
}

impl Stored {
    /// Nothing if it has gone, or is damaged.
    async fn read(&self, archive: &Store) -> Result<Option<Outline>> {
        let bytes = archive.get(&self.path).await?;
        Ok(bytes.and_then(|bytes| record::decode(archive, &self.path, &bytes).ok()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{generated::assert_schema_current, model::Versioned};

    #[test]
    fn the_published_schema_matches_the_record() {
        assert_schema_current::<Versioned<Outline>>("archive-outline");
    }
}
