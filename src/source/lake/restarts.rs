//! Where a new feed takes up the tables whose first days have expired. The plan is kept with the
//! position, since the lake goes on expiring and compacting meanwhile.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reach::Chain;
use crate::{
    lake::{BaseFile, Cause, History, Version},
    model::{CommitTs, DdlKind, Error, Result, TableName, TableSchema},
    source::{Finding, stored::Wanted, warning},
};

type VersionKey = (TableName, CommitTs);

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Restarts {
    /// Ordered by table and version.
    pub(super) tables: Vec<Restart>,
    /// The versions of which nothing is sent.
    left_out: BTreeSet<VersionKey>,
}

/// A table that begins with a snapshot at `ts`, in place of all that came before.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Restart {
    pub(super) table: TableName,
    version: CommitTs,
    pub(super) ts: CommitTs,
    /// Its rows are those of the base image at `ts`. Otherwise TRUNCATE has left it none.
    has_base: bool,
}

impl Restart {
    pub(super) fn find<'a>(
        &self,
        history: &'a History,
    ) -> Result<(Arc<TableSchema>, &'a [BaseFile])> {
        let version = version_at(history, &self.table, self.version);
        let files = version.and_then(|version| match self.has_base {
            false => Some(&[][..]),
            true => (history.retention.newest_base(&version.table, self.ts))
                .filter(|base| base.ts == self.ts)
                .map(|base| &base.files[..]),
        });
        version.map(|version| version.table.schema.clone()).zip(files).ok_or_else(|| {
            Error::needs_person(
                format!(
                    "{}: its base image at ts {} is no longer in the lake",
                    self.table, self.ts
                ),
                "start again into an empty prefix, which takes a newer image",
            )
        })
    }
}

impl Restarts {
    /// Each table is taken up at the first point after its expired days at which the lake has all
    /// of its rows. One that has no such point is left for [`Self::check`] to refuse.
    pub(super) fn plan(history: &History, wanted: &Wanted<'_>) -> Self {
        let at = history.head.checkpoint_ts.min(wanted.target_ts.unwrap_or(CommitTs(u64::MAX)));
        let versions = || all_versions(history).filter(|version| version.table.since <= at);
        let continued: HashSet<_> =
            versions().filter_map(|v| before(history, v)).map(key).collect();
        let (mut plan, mut kept, mut gone) = (Self::default(), HashSet::new(), Vec::new());
        for last in versions().filter(|version| !continued.contains(&key(version))) {
            let mut life: Vec<_> =
                std::iter::successors(Some(last), |v| before(history, v)).collect();
            life.reverse();
            let expired = life.iter().enumerate().rev().find_map(|(nth, version)| {
                let (_, ts) =
                    last_expired(history, version).filter(|_| is_wanted(version, wanted))?;
                Some((nth, ts))
            });
            let first = match expired {
                None => 0,
                Some((nth, ts)) => match plan.take_up(history, &life[nth..], ts, at) {
                    Some(later) => nth + later,
                    None if is_gone(history, last, wanted) => {
                        gone.extend(life.into_iter().map(key));
                        continue;
                    }
                    None => 0,
                },
            };
            plan.left_out.extend(life[..first].iter().copied().map(key));
            // What an online schema change renames away shares its past with what goes on.
            if !is_gone(history, last, wanted) {
                kept.extend(life[first..].iter().copied().map(key));
            }
        }
        plan.left_out.extend(gone.into_iter().filter(|version| !kept.contains(version)));
        plan.tables.sort_by(|a, b| (&a.table, a.version).cmp(&(&b.table, b.version)));
        plan
    }

    /// Leaves out every version but those of `chains`, and takes each up where it says.
    pub(super) fn only(history: &History, chains: &[Chain<'_>]) -> Self {
        let mut left_out = BTreeSet::from_iter(all_versions(history).map(key));
        let mut tables = Vec::new();
        for Chain { base, versions } in chains {
            for version in versions {
                left_out.remove(&key(version));
            }
            let Some(first) = versions.first() else { continue };
            let (table, version) = key(first);
            if base.is_some() || first.kind == DdlKind::TruncateTable {
                let ts = base.map_or(version, |base| base.ts);
                tables.push(Restart { table, version, ts, has_base: base.is_some() });
            }
        }
        tables.sort_by(|a, b| (&a.table, a.version).cmp(&(&b.table, b.version)));
        tables.dedup_by(|a, b| (&a.table, a.version) == (&b.table, b.version));
        Self { tables, left_out }
    }

    /// Which of `versions` the table is taken up in. The first has expired through `expired`.
    fn take_up(
        &mut self,
        history: &History,
        versions: &[&Version],
        expired: CommitTs,
        at: CommitTs,
    ) -> Option<usize> {
        versions.iter().position(|version| {
            let (table, since) = key(version);
            let is_whole = since > expired;
            if is_whole && version.cause == Cause::Snapshot {
                return true;
            }
            let bases = history.retention.bases.iter();
            let base = (bases.filter(|base| (&base.table, base.version) == (&table, since)))
                .find(|base| (expired..=at).contains(&base.ts));
            let (ts, has_base) = match base {
                _ if is_whole && version.kind == DdlKind::TruncateTable => (since, false),
                Some(base) => (base.ts, true),
                None => return false,
            };
            self.tables.push(Restart { table, version: since, ts, has_base });
            true
        })
    }

    /// The ts up to which nothing of this version is sent.
    pub(super) fn left_out_through(
        &self,
        table: &TableName,
        version: CommitTs,
    ) -> Option<CommitTs> {
        match self.tables.binary_search_by(|r| (&r.table, r.version).cmp(&(table, version))) {
            Ok(at) => Some(self.tables[at].ts),
            Err(_) if self.left_out.is_empty() => None,
            Err(_) => {
                self.left_out.contains(&(table.clone(), version)).then_some(CommitTs(u64::MAX))
            }
        }
    }

    /// Fails if rows after `after` have expired that nothing stands in for, and warns of the rest.
    pub(super) fn check(
        &self,
        history: &History,
        after: CommitTs,
        wanted: &Wanted<'_>,
    ) -> Result<Vec<Finding>> {
        let is_due = |v: &&Version| wanted.target_ts.is_none_or(|target| v.table.since <= target);
        let (mut lost, mut replaced) = (Vec::new(), BTreeSet::new());
        for version in all_versions(history).filter(is_due).filter(|v| is_wanted(v, wanted)) {
            let Some((date, ts)) = last_expired(history, version).filter(|(_, ts)| *ts > after)
            else {
                continue;
            };
            let name = &version.table.schema.name;
            match self.left_out_through(name, version.table.since) {
                Some(through) if ts <= through => drop(replaced.insert(name)),
                _ => lost.push((ts, date, name)),
            }
        }
        if let Some((ts, date, table)) = lost.iter().max() {
            let others = BTreeSet::from_iter(lost.iter().map(|(.., table)| table)).len() - 1;
            let others = if others == 0 { String::new() } else { format!(" and {others} more") };
            return Err(Error::needs_person(
                format!(
                    "{table}{others}: files up to {date} have expired before this feed read them"
                ),
                format!(
                    "read the lake's archive first, if it has one; or leave the tables out with \
                     filter.rules; or start a new feed, which takes base images where the lake has \
                     them, or with --start-ts {ts} only later changes"
                ),
            ));
        }
        for restart in &self.tables {
            if restart.ts > after && wanted.scope.names(&restart.table) {
                restart.find(history)?;
            }
        }
        let warn = |table: &TableName| {
            let outcome = match self.tables.iter().rfind(|restart| restart.table == *table) {
                Some(restart) => format!("it starts from its rows at ts {}", restart.ts),
                None => {
                    "all that it had before a later snapshot, rename or drop is left out".into()
                }
            };
            warning(
                format!("{table}: some of its days have expired, so {outcome}"),
                "for its whole history, read the lake's archive first",
            )
        };
        Ok(replaced.into_iter().map(warn).collect())
    }
}

pub(super) fn all_versions(history: &History) -> impl Iterator<Item = &Version> {
    history.tables.values().flat_map(|table| &table.versions)
}

pub(super) fn key(version: &Version) -> VersionKey {
    (version.table.schema.name.clone(), version.table.since)
}

fn is_wanted(version: &Version, wanted: &Wanted<'_>) -> bool {
    wanted.includes(&version.table.schema)
}

pub(super) fn version_at<'a>(
    history: &'a History,
    name: &TableName,
    at: CommitTs,
) -> Option<&'a Version> {
    let versions = &history.tables.get(name)?.versions;
    versions[..versions.partition_point(|version| version.table.since <= at)].last()
}

/// The version that this one goes on from, under whatever name.
pub(super) fn before<'a>(history: &'a History, version: &Version) -> Option<&'a Version> {
    let old_name = version.renamed_from.as_ref().filter(|_| !version.is_cut_over);
    let at = CommitTs(version.table.since.0.checked_sub(1)?);
    version_at(history, old_name.unwrap_or(&version.table.schema.name), at).filter(|earlier| {
        version.kind != DdlKind::CreateTable && earlier.kind != DdlKind::DropTable
    })
}

/// Whether a table whose life ends in this version has been dropped, or has left the feed.
fn is_gone(history: &History, last: &Version, wanted: &Wanted<'_>) -> bool {
    let table = &history.tables[&last.table.schema.name];
    let is_newest = table.versions.last().is_some_and(|v| v.table.since == last.table.since);
    // The lake has no version for a table that went with its database, and so no ts.
    let went_with_database = wanted.target_ts.is_none() && (table.is_gone || !is_newest);
    let has_left =
        last.renamed_from.is_some() && !(last.has_schema_file && is_wanted(last, wanted));
    last.kind == DdlKind::DropTable || went_with_database || has_left
}

/// The newest day of the version that has expired, and the ts of its last row.
pub(super) fn last_expired<'a>(
    history: &History,
    version: &'a Version,
) -> Option<(&'a str, CommitTs)> {
    let name = &version.table.schema.name;
    let mut days = version.days.iter().rev();
    let (date, day) = days.find(|(date, _)| !history.retention.holds(name, date))?;
    Some((date, day.last_ts))
}
