//! The versions of one table or view, and what each has published day by day.

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    config::Output,
    lake::{Cause, DataEntry, Settings, Totals},
    model::{CommitTs, DdlKind, Event, TableName, TableVersion},
};

#[derive(Debug, Default)]
pub(crate) struct TableHistory {
    /// Oldest first, and never empty.
    pub(crate) versions: Vec<Version>,
    /// It has been dropped or renamed, and no table has had its name since.
    pub(crate) is_gone: bool,
    /// When it was last dropped with its database, which begins no version.
    pub(crate) database_dropped: Option<CommitTs>,
}

#[derive(Debug)]
pub(crate) struct Version {
    pub(crate) table: TableVersion,
    /// When the next version began, or the table lost its name or its database.
    pub(crate) ended: Option<CommitTs>,
    pub(crate) cause: Cause,
    pub(crate) kind: DdlKind,
    pub(crate) query: String,
    pub(crate) renamed_from: Option<TableName>,
    pub(crate) is_cut_over: bool,
    pub(crate) is_lenient: bool,
    /// The feed has left the table out since about then, so the version lacks later changes.
    pub(crate) left_out_after: Option<CommitTs>,
    /// The same, as a notice has said it.
    pub(super) gap_after: Option<(CommitTs, Event)>,
    /// False if its statement was filtered out and no row has followed.
    pub(crate) has_schema_file: bool,
    pub(super) schema_path: Option<String>,
    pub(super) settings: Arc<Settings>,
    /// By the date level of their directories. Some may have expired: see [`crate::lake::Retention::holds`].
    pub(crate) days: BTreeMap<String, Day>,
}

#[derive(Debug)]
pub(crate) struct View {
    pub(crate) definition: TableVersion,
    pub(crate) ended: Option<CommitTs>,
}

/// What one version published under one date.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Day {
    pub(crate) totals: Totals,
    /// That of its last row.
    pub(crate) last_ts: CommitTs,
    /// The number of the newest file of each partition. Files count from 1, with no gaps.
    pub(crate) files: BTreeMap<u16, u64>,
}

impl Day {
    pub(in crate::lake) fn of(file: &DataEntry) -> Self {
        let files = [(file.partition, file.number)].into();
        Self { totals: Totals::of(file), last_ts: file.last.ts, files }
    }

    /// Takes in its later files.
    pub(in crate::lake) fn add(&mut self, later: Self) {
        self.totals = [self.totals, later.totals].into_iter().sum();
        self.last_ts = self.last_ts.max(later.last_ts);
        self.files.extend(later.files);
    }

    /// Whether some of its files are not on record. Unless it has expired, a manifest is lost.
    pub(crate) fn has_gap(&self) -> bool {
        self.totals.files != self.files.values().sum::<u64>()
    }
}

impl Version {
    /// How its files are written and arranged.
    pub(crate) fn output(&self) -> &Output {
        &self.settings.output
    }

    /// The first that has rows after that ts.
    pub(crate) fn first_date_after(&self, ts: CommitTs) -> Option<&str> {
        self.days.iter().find(|(_, day)| day.last_ts > ts).map(|(date, _)| date.as_str())
    }

    /// From when it is no table's definition any more. That of a DROP never is one.
    pub(crate) fn end(&self) -> Option<CommitTs> {
        if self.kind == DdlKind::DropTable { Some(self.table.since) } else { self.ended }
    }
}
