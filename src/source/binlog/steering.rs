//! What people have asked of a feed. It is part of the position, so that a replay does the same.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{state::State, tables::farewell};
use crate::{
    config::{Skips, TableFilter},
    model::{CommitTs, Error, Event, Notice, Result, SchemaChange, StoredPosition, TableName},
    mysql::Gtid,
    source::Scope,
    sql::Catalog,
};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", default)]
pub(super) struct Steering {
    skipped_ts: Vec<CommitTs>,
    skipped_gtids: Vec<Gtid>,
    /// The requests that have been met, and may not have been removed yet.
    requests: Vec<String>,
    /// These come before the next transaction, each with a ts of its own.
    pub(super) notices: Vec<Notice>,
    /// So do the DROPs of these. A view has no definition.
    pub(super) dropped: Vec<(TableName, Option<String>)>,
    /// The least ts that they take.
    pub(super) not_before: CommitTs,
}

impl Steering {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn skips(&self, ts: CommitTs, gtid: Option<&Gtid>) -> bool {
        self.skipped_ts.contains(&ts) || gtid.is_some_and(|gtid| self.skipped_gtids.contains(gtid))
    }

    /// The sink may not call a later ts complete before it has heard of the gap.
    pub(super) fn whole_until(&self) -> Option<CommitTs> {
        self.notices.iter().filter(|notice| notice.has_gap()).map(|notice| notice.after).min()
    }
}

/// It reads no attachment. Empty for a position of another kind.
pub(crate) fn requests_met(position: &StoredPosition) -> Vec<String> {
    Vec::deserialize(&position.state["steering"]["requests"]).unwrap_or_default()
}

pub(crate) fn skipped_gtids(skips: &Skips) -> Result<Vec<Gtid>> {
    let parse = |text: &String| {
        text.parse().map_err(|expected: String| {
            let cause = format!("filter.ignore-txn-gtids: {text:.100?} is not one transaction");
            Error::usage(cause, expected)
        })
    };
    skips.gtids.iter().map(parse).collect()
}

impl State {
    pub(super) fn steer(&mut self) -> &mut Steering {
        Arc::make_mut(&mut self.steering)
    }

    /// While the sink has something beyond the position, a replay must still skip what was skipped.
    pub(crate) fn skip(&mut self, skips: &Skips, is_settled: bool) -> Result<()> {
        fn set<T: PartialEq>(stored: &mut Vec<T>, given: Vec<T>, is_settled: bool) {
            stored.retain(|old| !is_settled && !given.contains(old));
            stored.extend(given);
        }
        set(&mut self.steer().skipped_ts, skips.ts.clone(), is_settled);
        set(&mut self.steer().skipped_gtids, skipped_gtids(skips)?, is_settled);
        Ok(())
    }

    pub(crate) fn note_requests(&mut self, met: &[String]) {
        // A rebind meets none, and must not forget those that are met.
        if !met.is_empty() {
            self.steer().requests = met.to_vec();
        }
    }

    /// Has the tables that `rules` name read afresh, and returns how many they are. Nothing beyond
    /// this position may have been published.
    pub(crate) fn reread(&mut self, rules: &TableFilter, scope: &Scope) -> usize {
        let mut tables = self.tables.named_by(rules, scope);
        let count = tables.len();
        tables.retain(|table| self.tables.is_at_sink(table, scope));
        self.open_gaps(Event::Resnapshot, tables);
        count
    }

    pub(super) fn open_gaps(&mut self, event: Event, mut tables: Vec<TableName>) {
        tables.retain(|table| !self.tables.is_in_gap(table));
        tables.iter().for_each(|table| self.tables.open_gap(table, self.ts));
        self.announce(Notice::new(event, self.ts, tables));
    }

    pub(super) fn announce(&mut self, notice: Notice) {
        if notice.has_gap() && self.ts != CommitTs::ZERO {
            self.steer().notices.push(notice);
        }
    }

    /// Moves past what the sink has yet to hear of, and returns it.
    pub(super) fn take_untold(&mut self) -> Result<Vec<SchemaChange>> {
        let mut changes = Vec::new();
        if self.steering.notices.is_empty() {
            return Ok(changes);
        }
        let Steering { notices, dropped, not_before, .. } = self.steer();
        let (notices, dropped) = (std::mem::take(notices), std::mem::take(dropped));
        let not_before = std::mem::take(not_before);
        for notice in notices {
            self.advance_to(self.ts.next(0).max(not_before));
            changes.push(notice.to_statement(self.ts)?);
        }
        for (name, definition) in dropped {
            let mut catalog = Catalog::new(self.tables.catalog().dialect());
            match definition {
                Some(create) => drop(catalog.define_table(&name, &create)),
                None => catalog.name_view(&name),
            }
            self.advance_to(self.ts.next(0));
            self.tables.close_gap(&name, self.ts);
            changes.extend(catalog.table_or_view(&name).map(|schema| farewell(schema, self.ts)));
        }
        Ok(changes)
    }
}
