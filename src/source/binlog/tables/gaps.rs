//! Tables of which the sink has a copy that lacks changes, until a snapshot replaces it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Snapshot, Tables};
use crate::{
    config::TableFilter,
    model::{CommitTs, DdlKind, SchemaChange, TableName, TableSchema, TableVersion},
    source::Scope,
    sql::quote_name,
};

/// A table's last gap.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Gap {
    pub(crate) after: CommitTs,
    /// When a snapshot or a DROP ended it.
    until: Option<CommitTs>,
    /// When the gap before it ended.
    earlier_until: Option<CommitTs>,
}

impl Gap {
    /// Whether `ts` is in it, or for all that is known in an earlier one.
    pub(crate) fn may_cover(&self, ts: CommitTs) -> bool {
        self.after < ts && self.until.is_none_or(|until| ts < until)
            || self.earlier_until.is_some_and(|until| ts < until)
    }
}

impl Tables {
    pub(crate) fn gaps(&self) -> impl Iterator<Item = (&TableName, &Gap)> {
        self.ledger.gaps.iter()
    }

    pub(in crate::source::binlog) fn is_in_gap(&self, table: &TableName) -> bool {
        self.ledger.gaps.get(table).is_some_and(|gap| gap.until.is_none())
    }

    /// The table sends nothing after `after`, until it is read afresh.
    pub(in crate::source::binlog) fn open_gap(&mut self, table: &TableName, after: CommitTs) {
        self.set_snapshot(table, Some(Snapshot::Awaited));
        if !self.is_in_gap(table) {
            let earlier_until = self.ledger.gaps.get(table).and_then(|gap| gap.until);
            self.ledger
                .edit()
                .gaps
                .insert(table.clone(), Gap { after, until: None, earlier_until });
        }
    }

    pub(in crate::source::binlog) fn close_gap(&mut self, table: &TableName, ts: CommitTs) {
        if self.is_in_gap(table)
            && let Some(gap) = self.ledger.edit().gaps.get_mut(table)
        {
            gap.until = Some(ts.max(gap.after));
        }
    }

    /// Whether it is a shard of a table whose gap a snapshot has yet to end.
    pub(super) fn awaits_with_shards(&self, table: &TableName, scope: &Scope) -> bool {
        let Some(merged) = scope.router.merged_into(table) else { return false };
        self.snapshots().iter().any(|(shard, snapshot)| {
            *snapshot == Snapshot::Awaited
                && self.is_in_gap(shard)
                && scope.router.merged_into(shard).as_ref() == Some(&merged)
        })
    }

    /// Whether the sink has rows of it, or may have. One that awaits its first snapshot has none.
    pub(in crate::source::binlog) fn is_at_sink(&self, table: &TableName, scope: &Scope) -> bool {
        self.is_in(table, scope) && (!self.snapshots().contains_key(table) || self.is_in_gap(table))
    }

    /// The tables in scope that `rules` name, as the source or the sink does, and their fellow
    /// shards.
    pub(crate) fn named_by(&self, rules: &TableFilter, scope: &Scope) -> Vec<TableName> {
        let tables = || self.catalog.base_tables().filter(|table| self.is_in(table, scope));
        let at_sink = |table: &TableName| scope.router.route(table).name;
        let named =
            tables().filter(|table| rules.includes(table) || rules.includes(&at_sink(table)));
        let named = std::collections::BTreeSet::from_iter(named.map(at_sink));
        tables().filter(|table| named.contains(&at_sink(table))).cloned().collect()
    }

    /// Takes over from the tables at a place that has been left behind.
    pub(in crate::source::binlog) fn succeed(&mut self, old: &Self) {
        self.catalog.edit().adopt_ids(&old.catalog);
        let is_here = |(table, _): &(&TableName, _)| self.catalog.has_heard_of(table);
        let changed = old.ledger.changed.iter().filter(is_here);
        let changed = changed.map(|(table, ts)| (table.clone(), *ts)).collect();
        let ledger = self.ledger.edit();
        (ledger.changed, ledger.gaps) = (changed, old.ledger.gaps.clone());
    }
}

/// Tells the sink of a table or view that has gone with no statement that the sink has had.
pub(in crate::source::binlog) fn farewell(schema: Arc<TableSchema>, ts: CommitTs) -> SchemaChange {
    let (kind, noun) = match schema.columns.is_empty() {
        true => (DdlKind::DropView, "VIEW"),
        false => (DdlKind::DropTable, "TABLE"),
    };
    let query = format!("DROP {noun} IF EXISTS {}", quote_name(&schema.name.table));
    SchemaChange { kind, query, ..SchemaChange::unprompted(&TableVersion { schema, since: ts }) }
}
