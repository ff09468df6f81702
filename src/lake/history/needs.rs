//! Which files it takes to have whole tables. Unlike a lineage, it follows a table through every
//! gap: what cannot be folded is no less needed.

use super::{History, Version, lineage::starts_afresh};
use crate::{
    lake::retention::BaseImage,
    model::{CommitTs, TableName},
};

/// What a table's rows at one time are made from.
pub(crate) struct Need<'a> {
    pub(crate) table: &'a TableName,
    pub(crate) at: CommitTs,
    pub(crate) base: Option<&'a BaseImage>,
    /// The days with changes that `base` lacks, each under the name that the table had then.
    pub(crate) days: Vec<(&'a TableName, &'a str)>,
}

impl Need<'_> {
    pub(crate) fn is_current(&self) -> bool {
        self.at == CommitTs(u64::MAX)
    }
}

impl History {
    /// For each table as it is now, which is at `CommitTs(u64::MAX)`, and as it was just before any
    /// DROP, TRUNCATE or snapshot after `since`.
    pub(crate) fn needs(&self, since: CommitTs) -> Vec<Need<'_>> {
        let mut needs = Vec::new();
        for (name, table) in &self.tables {
            let fresh_starts = table.versions.iter().filter(|version| starts_afresh(version));
            let ends =
                fresh_starts.map(|version| version.table.since).chain(table.database_dropped);
            let before_ends = ends.filter(|end| *end > since).map(|end| CommitTs(end.0 - 1));
            let now = (!table.is_gone).then_some(CommitTs(u64::MAX));
            needs.extend(before_ends.chain(now).map(|at| self.need(name, at)));
        }
        needs
    }

    /// The images without which a table could not be had as it was before a DROP, TRUNCATE or
    /// snapshot, since days that they cover have expired.
    pub(crate) fn last_images_of_past_rows(&self) -> Vec<&BaseImage> {
        let covers_expired_days = |base: &&BaseImage| {
            let earlier = |version: &&Version| {
                self.version_before(version).filter(|_| !starts_afresh(version))
            };
            std::iter::successors(self.version_at(&base.table, base.ts), earlier)
                .any(|version| self.held(version).count() < version.days.len())
        };
        let past = self.needs(CommitTs::ZERO).into_iter().filter(|need| !need.is_current());
        past.filter_map(|need| need.base).filter(covers_expired_days).collect()
    }

    /// Whether some table's current rows take days that have expired.
    pub(crate) fn lacks_needed_days(&self) -> bool {
        let mut days =
            self.needs_at(self.head.checkpoint_ts).into_iter().flat_map(|need| need.days);
        days.any(|(table, date)| !self.retention.holds(table, date))
    }

    /// For each table that there was at that time.
    pub(crate) fn needs_at(&self, at: CommitTs) -> Vec<Need<'_>> {
        let was_there = |name: &&TableName| {
            self.version_at(name, at).is_some_and(|v| v.end().is_none_or(|end| at < end))
        };
        self.tables.keys().filter(was_there).map(|name| self.need(name, at)).collect()
    }

    fn need<'a>(&'a self, table: &'a TableName, at: CommitTs) -> Need<'a> {
        let mut need = Need { table, at, base: None, days: Vec::new() };
        let mut next: Option<&Version> = self.version_at(table, at);
        while let Some(version) = next {
            need.base = self.retention.newest_base(&version.table, at);
            let folded = need.base.map_or(CommitTs::ZERO, |base| base.ts);
            let days = version.days.iter().filter(|(_, day)| day.last_ts > folded);
            need.days.extend(days.map(|(date, _)| (&version.table.schema.name, date.as_str())));
            let is_first = need.base.is_some() || starts_afresh(version);
            next = self.version_before(version).filter(|_| !is_first);
        }
        need
    }
}
