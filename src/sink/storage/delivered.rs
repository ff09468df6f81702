//! Recognises what a replay brings that the lake has already.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use super::lines::Lines;
use crate::{
    lake::{Extent, LaneState, Reach},
    model::{CommitTs, Named, Origin, Origins, Position, Result, RowId, SchemaChange, TableName},
};

#[derive(Default)]
pub(super) struct Delivered {
    /// From this server, where a replay gives the same identities.
    rows: HashMap<TableName, HashMap<u16, RowId>>,
    statements: HashSet<(String, Option<String>, CommitTs)>,
    /// From earlier servers.
    foreign: Vec<(Extent, Origin)>,
}

impl Delivered {
    pub(super) fn new(state: &LaneState) -> Self {
        let mut delivered = Self::default();
        for Reach { extent, .. } in &state.ahead {
            match extent.clone() {
                Extent::Rows { table, partition, last } => {
                    delivered.rows.entry(table).or_default().insert(partition, last);
                }
                Extent::Statement { database, table, ts } => {
                    delivered.statements.insert((database, table, ts));
                }
            }
        }
        let foreign = state.foreign.iter();
        delivered.foreign =
            foreign.filter_map(|r| Some((r.extent.clone(), r.origin.clone()?))).collect();
        delivered
    }

    /// The runs of lines that are new to the lake.
    pub(super) fn new_lines(
        &self,
        lines: &Lines,
        origins: &dyn Origins,
    ) -> Result<Vec<Range<usize>>> {
        let name = &lines.table.schema.name;
        let last = self.rows.get(name).and_then(|partitions| partitions.get(&lines.partition));
        let mut old = Vec::from_iter(last.map(|last| 0..lines.count_through(*last)));
        for (extent, origin) in &self.foreign {
            if let Extent::Rows { table, partition, last } = extent
                && (table, *partition) == (name, lines.partition)
            {
                old.extend(origins.named_by(origin)?.into_iter().map(|(ts, named)| {
                    let whole = lines.of_transaction(ts);
                    match named {
                        Named::AsEarlier => whole,
                        Named::AsItself => whole.start..lines.count_through(RowId { ts, ..*last }),
                    }
                }));
            }
        }
        old.sort_by_key(|range| range.start);
        old.push(lines.ends.len()..lines.ends.len());

        let (mut new, mut next) = (Vec::new(), 0);
        for range in old {
            if next < range.start {
                new.push(next..range.start);
            }
            next = next.max(range.end);
        }
        Ok(new)
    }

    pub(super) fn has_statement(&self, change: &SchemaChange, origins: &dyn Origins) -> bool {
        let (database, table) = change.subject.names();
        let transaction = origins.of(change.ts).map(|origin| origin.transaction);
        let is_foreign = self.foreign.iter().any(|(extent, origin)| {
            matches!(extent, Extent::Statement { database: d, table: t, .. } if (d, t) == (&database, &table))
                && transaction.as_ref() == Some(&origin.transaction)
        });
        is_foreign || self.statements.contains(&(database, table, change.ts))
    }

    /// True once: when a replay from `resume` can no longer meet what earlier servers delivered.
    pub(super) fn end_failover(&mut self, resume: &dyn Position) -> bool {
        let ended = !self.foreign.is_empty()
            && self.foreign.iter().all(|(_, origin)| resume.has_passed(origin));
        if ended {
            self.foreign.clear();
        }
        ended
    }
}
