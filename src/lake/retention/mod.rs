//! What has been merged, archived or removed, and the base images that stand in for it. These
//! records lie beside the commit log, since writing to the log would fence the feed.

pub(super) mod merged_day;
pub(super) mod tiers;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    layout::{self, numbered},
    records::{record, series},
};
use crate::{
    lake::Totals,
    model::{CommitTs, Error, Result, TableName, TableVersion},
    store::{Created, Store},
};
use tiers::{ArchiveLink, Handover, Merge};

/// Older records are trimmed. Only the newest is read; the rest tell a late writer from a stale one.
const RECORDS_KEPT: u64 = 4;
const ATTEMPTS: usize = 50;

/// Each change is a new numbered record with the whole state, so a create-only put settles races.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Retention {
    number: u64,
    /// By database, then table.
    expired: BTreeMap<String, BTreeMap<String, ExpiredDays>>,
    /// Oldest first.
    pub(crate) bases: Vec<BaseImage>,
    /// Files of base images that have expired, until they are known to be gone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) unswept_base_files: Vec<String>,
    /// Random, and given when the lake is first archived. An archive knows its lake by it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) lake_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) archive: Option<ArchiveLink>,
    /// The schema files of versions that ended up to this ts are only in the archive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) schemas_archived: Option<CommitTs>,
    /// By date.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) merges: BTreeMap<String, Merge>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) handover: Option<Handover>,
    /// This is an archive. Its data files are compressed, whatever its settings say.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_archive: bool,
    /// The archive's own record, where the two are read as one.
    #[serde(skip)]
    pub(super) archived: Option<Box<Retention>>,
}

/// The dates whose files are gone, or are about to go.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
struct ExpiredDays {
    /// Every date up to this one, but for those spared.
    through: String,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    spared: BTreeSet<String>,
    /// Those whose files are not yet known to be gone.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    unswept: BTreeSet<String>,
}

impl ExpiredDays {
    /// Only days expire, though the level of a month or a year sorts among them.
    fn covers(&self, date: &str) -> bool {
        date.len() == self.through.len() && *date <= *self.through && !self.spared.contains(date)
    }
}

/// A table's rows at one commit ts, as Parquet files of inserts with that version's columns.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct BaseImage {
    #[serde(flatten)]
    pub(crate) table: TableName,
    pub(crate) version: CommitTs,
    pub(crate) ts: CommitTs,
    /// None if the table was empty. They have a directory to themselves.
    pub(crate) files: Vec<BaseFile>,
    /// The highest value that its AUTO_INCREMENT column has had, also in rows that have gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) highest_id: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct BaseFile {
    pub(crate) path: String,
    pub(crate) rows: u64,
    pub(crate) bytes: u64,
    /// XXH3, 128 bits, in hex.
    pub(crate) hash: String,
}

impl BaseImage {
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.ts == other.ts && self.table == other.table
    }

    pub(crate) fn totals(&self) -> Totals {
        self.files.iter().map(|file| Totals { files: 1, rows: file.rows, bytes: file.bytes }).sum()
    }
}

impl Retention {
    pub(crate) async fn read(store: &Store) -> Result<Self> {
        for _ in 0..ATTEMPTS {
            let Some(newest) = numbers(store, None).await?.pop() else {
                return Ok(Self::default());
            };
            let path = numbered(&layout::retention(), newest);
            // It may have been trimmed since the listing.
            if let Some(bytes) = store.get(&path).await? {
                return record::decode(store, &path, &bytes);
            }
        }
        Err(contended(store))
    }

    /// Stores the changes made since it was read. False if others have been stored meanwhile:
    /// then read again, and make whatever changes are still missing.
    pub(crate) async fn store(&mut self, store: &Store) -> Result<bool> {
        self.number += 1;
        let path = |number| numbered(&layout::retention(), number);
        if store.create(&path(self.number), record::encode(&*self)?.into()).await? == Created::Taken
        {
            return Ok(false);
        }
        let numbers = numbers(store, Some(self.number - 1)).await?;
        let newest = numbers.last().copied().unwrap_or_default();
        let is_kept = |number: u64| newest.saturating_sub(number) < RECORDS_KEPT;
        for number in numbers.into_iter().filter(|number| !is_kept(*number)) {
            if !store.try_delete(&path(number)).await? {
                break;
            }
        }
        // A number that far behind may have been free only because it was trimmed.
        Ok(is_kept(self.number))
    }

    /// Makes `change` to the newest record. It may be made more than once.
    pub(crate) async fn update(
        store: &Store,
        mut change: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        for _ in 0..ATTEMPTS {
            let mut retention = Self::read(store).await?;
            change(&mut retention)?;
            if retention.store(store).await? {
                return Ok(retention);
            }
        }
        Err(contended(store))
    }

    /// The directory of these records, and this one's number, which each compaction or expiry raises.
    pub(crate) fn place(&self) -> (String, u64) {
        (layout::retention(), self.number)
    }

    pub(crate) fn has_been_archived(&self) -> bool {
        self.lake_id.is_some()
    }

    /// Notes that days have entered or left the archive.
    pub(crate) fn link_archive(&mut self, uri: &str, through: CommitTs) {
        let same = self.archive.as_ref().filter(|link| link.uri == uri);
        let through = same.map_or(through, |link| link.through.max(through));
        self.archive =
            Some(ArchiveLink { uri: uri.to_owned(), through, revision: self.number + 1 });
    }

    pub(crate) fn begin_handover(&mut self) {
        self.handover = Some(Handover { record: self.number + 1, since: None });
    }

    /// Whether the table's rows of that date are still there, or in an archive that is read too.
    pub(crate) fn holds(&self, table: &TableName, date: &str) -> bool {
        self.holds_itself(table, date)
            || self.archived.as_ref().is_some_and(|archive| archive.holds(table, date))
    }

    pub(super) fn holds_itself(&self, table: &TableName, date: &str) -> bool {
        !self.expired_of(table).is_some_and(|days| days.covers(date))
    }

    /// Whether the table's files of that date have expired, and all been deleted.
    pub(crate) fn is_swept(&self, table: &TableName, date: &str) -> bool {
        self.expired_of(table).is_some_and(|days| days.covers(date) && !days.unswept.contains(date))
    }

    /// Whether any table has lost that date or a later one.
    pub(super) fn has_reached(&self, date: &str) -> bool {
        self.expired.values().flat_map(BTreeMap::values).any(|days| *days.through >= *date)
    }

    /// No row of an expired day is later, in any zone.
    pub(super) fn expired_ts(&self) -> CommitTs {
        let dates = self.expired.values().flat_map(BTreeMap::values).map(|days| &days.through);
        let noon = dates.max().and_then(|date| format!("{date}T12:00:00Z").parse().ok());
        let end = |noon: Timestamp| noon.as_millisecond().max(0) as u64 + 2 * 86_400_000;
        CommitTs::from_millis(noon.map_or(0, end))
    }

    /// Changes whenever a day of the table expires, from the lake or from an archive that is read too.
    #[cfg(feature = "glue")]
    pub(crate) fn expiry_stamp(&self, table: &TableName) -> impl Serialize {
        [Some(self), self.archived.as_deref()].map(|record| {
            record
                .map(|record| record.expired_of(table).map(|d| (d.through.clone(), d.spared.len())))
        })
    }

    /// The table's latest date to have expired, from an archive that is read too as well.
    pub(crate) fn last_expired(&self, table: &TableName) -> Option<&str> {
        self.archived.as_deref().unwrap_or(self).expired_of(table).map(|days| days.through.as_str())
    }

    /// Expires the days that are `due`. `others` are all the table's other days.
    pub(crate) fn expire<'a>(
        &mut self,
        table: &TableName,
        due: &BTreeSet<&str>,
        others: impl Iterator<Item = &'a str>,
    ) {
        let Some(&last) = due.last() else { return };
        let tables = self.expired.entry(table.database.clone()).or_default();
        let days = tables.entry(table.table.clone()).or_default();
        let passed = others.filter(|date| *days.through < **date && *date < last);
        days.spared.extend(passed.map(str::to_owned));
        for date in due {
            if !days.covers(date) {
                days.spared.remove(*date);
                days.unswept.insert((*date).to_owned());
            }
        }
        days.through = last.max(&days.through).to_owned();
    }

    pub(crate) fn mark_swept(&mut self, table: &TableName, date: &str) {
        let tables = self.expired.get_mut(&table.database);
        if let Some(days) = tables.and_then(|tables| tables.get_mut(&table.table)) {
            days.unswept.remove(date);
        }
    }

    fn expired_of(&self, table: &TableName) -> Option<&ExpiredDays> {
        self.expired.get(&table.database)?.get(&table.table)
    }

    /// For a new archive, which never gets what its lake has lost already.
    pub(super) fn begin_archive_of(&mut self, lake: &Self) {
        self.is_archive = true;
        self.expired = lake.expired.clone();
        self.expired.values_mut().flat_map(BTreeMap::values_mut).for_each(|d| d.unswept.clear());
    }

    /// Beside all others, as an archive takes them.
    pub(crate) fn add_base(&mut self, image: &BaseImage) {
        if !self.bases.iter().any(|known| known.is(image)) {
            self.bases
                .insert(self.bases.partition_point(|known| known.ts <= image.ts), image.clone());
        }
    }

    /// Of that version, and no later than `at`.
    pub(crate) fn newest_base(&self, table: &TableVersion, at: CommitTs) -> Option<&BaseImage> {
        let is_its =
            |base: &&BaseImage| base.table == table.schema.name && base.version == table.since;
        self.bases.iter().filter(is_its).rfind(|base| base.ts <= at)
    }
}

async fn numbers(store: &Store, known: Option<u64>) -> Result<Vec<u64>> {
    series::ends(store, &layout::retention(), known).await
}

fn contended(store: &Store) -> Error {
    Error::transient(
        format!("other cleans or compactions keep changing {store}"),
        "run one at a time",
    )
}

#[cfg(test)]
mod tests {
    use std::{iter::empty, sync::Arc};

    use object_store::memory::InMemory;

    use super::*;
    use crate::generated::assert_schema_current;
    use crate::model::Versioned;

    #[test]
    fn the_published_schema_matches_the_record() {
        assert_schema_current::<Versioned<Retention>>("retention");
    }

    #[tokio::test]
    async fn old_records_are_trimmed_and_a_stale_writer_never_wins() {
        let (store, table) = (Store::over(Arc::new(InMemory::new())), TableName::new("d", "t"));
        let mut stale = Vec::new();
        for day in 10..30 {
            stale.push(Retention::read(&store).await.unwrap());
            let expire = |retention: &mut Retention| {
                retention.expire(&table, &[&*format!("2026-01-{day}")].into(), empty());
                Ok(())
            };
            Retention::update(&store, expire).await.unwrap();
        }
        for mut retention in stale {
            retention.expire(&table, &["2030-01-01"].into(), empty());
            assert!(!retention.store(&store).await.unwrap());
        }
        assert_eq!(numbers(&store, None).await.unwrap(), [17, 18, 19, 20]);
        let newest = Retention::read(&store).await.unwrap();
        assert!(!newest.holds(&table, "2026-01-29") && newest.holds(&table, "2026-01-30"));
    }

    #[test]
    fn a_stale_clean_does_not_bring_back_a_day_that_another_has_expired() {
        let (mut retention, table) = (Retention::default(), TableName::new("d", "t"));
        let [first, second, third] = ["2026-03-01", "2026-03-02", "2026-03-03"];
        retention.expire(&table, &[second].into(), [first, third].into_iter());
        assert!(retention.holds(&table, first) && !retention.is_swept(&table, second));
        retention.mark_swept(&table, second);
        retention.expire(&table, &[first, third].into(), [second].into_iter());
        assert!([first, second, third].iter().all(|date| !retention.holds(&table, date)));
        assert!(retention.is_swept(&table, second) && !retention.is_swept(&table, first));
    }

    #[test]
    fn a_month_or_a_year_does_not_expire_with_its_first_days() {
        let (mut retention, table) = (Retention::default(), TableName::new("d", "t"));
        retention.expire(&table, &["2026-03-05"].into(), empty());
        assert!(["2026-03", "2026", ""].iter().all(|date| retention.holds(&table, date)));
    }
}
