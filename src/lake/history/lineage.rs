//! Which versions add up to a table's current rows, and how rows pass from each to the next.

use std::fmt;

use super::{History, Version, carry::carry};
use crate::{
    lake::{records::record::Cause, retention::BaseImage},
    model::{CommitTs, DdlKind, TableName},
};

/// Start from `base`, or from no rows. For each step, reshape the rows as `carried` says, and then
/// apply the version's changes in order.
#[derive(Debug)]
pub(crate) struct Lineage<'a> {
    /// It has the first step's columns, and holds that step's changes up to its own ts.
    pub(crate) base: Option<&'a BaseImage>,
    /// Oldest first, and never empty. They may have had other names.
    pub(crate) steps: Vec<Step<'a>>,
}

#[derive(Debug)]
pub(crate) struct Step<'a> {
    pub(crate) version: &'a Version,
    /// One for each column. Empty for the first step.
    pub(crate) carried: Vec<Carried>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Carried {
    /// From that column of the step before. Its type may have changed, but not its value.
    Column(usize),
    Null,
    /// Spelled as [`Filler::Value`] is.
    Constant(String),
}

/// Why the lake does not give a table's current rows, as one clause.
#[derive(Clone, Debug)]
pub(crate) struct Gap(pub(in crate::lake) String);

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl History {
    /// For the table as of `at`, which is `CommitTs(u64::MAX)` for the newest version.
    pub(crate) fn lineage(&self, name: &TableName, at: CommitTs) -> Result<Lineage<'_>, Gap> {
        let no_snapshot =
            || Gap("the lake has no snapshot of the rows that it had at first".into());
        let mut version = self.version_at(name, at).ok_or_else(no_snapshot)?;
        let mut versions = Vec::new();
        let base = loop {
            versions.push(version);
            if let Some(ts) = version.left_out_after.filter(|ts| *ts < at) {
                return Err(Gap(format!(
                    "the feed left it out after ts {ts}, and it has had no snapshot since"
                )));
            }
            if let Some((_, why)) = version.gap().filter(|(from, _)| *from <= at) {
                return Err(Gap(why));
            }
            let base = self.retention.newest_base(&version.table, at);
            self.check_files(version, base.map_or(CommitTs::ZERO, |base| base.ts))?;
            if base.is_some() || starts_afresh(version) {
                break base;
            }
            version = self.version_before(version).ok_or_else(no_snapshot)?;
        };
        // What DDL does to a table with no rows does not matter.
        while base.is_none() && versions.len() > 1 && versions[versions.len() - 1].days.is_empty() {
            versions.pop();
        }
        let mut steps: Vec<Step<'_>> = Vec::new();
        for version in versions.into_iter().rev() {
            let carried = steps.last().map(|step| carry(step.version, version)).transpose()?;
            steps.push(Step { version, carried: carried.unwrap_or_default() });
        }
        Ok(Lineage { base, steps })
    }

    /// The version whose rows `version` took over, if it does not start afresh.
    pub(crate) fn version_before(&self, version: &Version) -> Option<&Version> {
        let name = version.renamed_from.as_ref().filter(|_| !version.is_cut_over);
        let before = CommitTs(version.table.since.0.checked_sub(1)?);
        self.version_at(name.unwrap_or(&version.table.schema.name), before)
            .filter(|earlier| earlier.kind != DdlKind::DropTable)
    }

    pub(in crate::lake) fn version_at(&self, name: &TableName, at: CommitTs) -> Option<&Version> {
        self.tables.get(name)?.versions.iter().rfind(|version| version.table.since <= at)
    }

    fn check_files(&self, version: &Version, after: CommitTs) -> Result<(), Gap> {
        for (date, _) in version.days.iter().filter(|(_, day)| day.last_ts > after) {
            if !self.retention.holds(&version.table.schema.name, date) {
                return Err(Gap(format!("its files of {date} have expired, with no base image")));
            }
            if !version.output().keeps_old_keys() {
                return Err(Gap("output-raw-change-event, which must be turned off, hides the old keys of updates".into()));
            }
            let schema = &version.table.schema;
            if schema.handle_key.iter().any(|at| {
                version.output().can_confuse(&schema.columns[*at].ty, version.table.since)
            }) {
                return Err(Gap(
                    "its key has a TIMESTAMP, written as text in a --tz that repeats an hour, which must become UTC".into(),
                ));
            }
        }
        Ok(())
    }
}

pub(super) fn starts_afresh(version: &Version) -> bool {
    version.cause == Cause::Snapshot
        || matches!(
            version.kind,
            DdlKind::CreateTable | DdlKind::TruncateTable | DdlKind::DropTable
        )
}
