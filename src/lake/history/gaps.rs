//! The spans of time in which a lake lacks a table's changes, as its feed's notices tell them.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{History, Version, lineage::starts_afresh};
use crate::{
    lake::records::record::Entry,
    model::{CommitTs, Event, Moved, Notice, Skipped, TableName},
};

/// No time after `after` and before `until` is a state of the tables.
#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct GapContents {
    pub(crate) cause: Event,
    pub(crate) after: CommitTs,
    /// When the last of them was whole again. Absent while some are not.
    pub(crate) until: Option<CommitTs>,
    pub(crate) tables: Vec<TableName>,
    /// Those of them that are not whole again yet.
    pub(crate) open: Vec<TableName>,
}

#[derive(Debug, Serialize)]
pub(crate) struct MoveContents {
    pub(crate) cause: Event,
    pub(crate) after: CommitTs,
    #[serde(flatten)]
    pub(crate) moved: Moved,
}

impl Version {
    /// Why it is no state of its table from some ts on: that ts, and one clause.
    pub(crate) fn gap(&self) -> Option<(CommitTs, String)> {
        self.gap_after.map(|(after, event)| (after.next(0), describe(after, event)))
    }

    /// Its table has left the feed, which under routes only a notice can tell.
    pub(crate) fn has_left(&self) -> bool {
        self.ended.is_none() && self.gap_after.is_some_and(|(_, event)| event == Event::LeftOut)
    }
}

fn describe(after: CommitTs, event: Event) -> String {
    format!("it has a gap after ts {after} ({}), until its next snapshot", event.reason())
}

impl History {
    pub(super) fn add_notice(&mut self, mut notice: Notice, ts: CommitTs) {
        self.note_loss(&notice, ts);
        let Notice { after, event, .. } = notice;
        let named = BTreeSet::from_iter(notice.tables.iter().cloned());
        if notice.all_tables {
            let living = self.tables.iter().filter(|(_, table)| {
                let last = table.versions.last();
                !table.is_gone && last.is_some_and(|v| v.left_out_after.is_none() && !v.has_left())
            });
            notice.tables.extend(living.map(|(name, _)| name.clone()));
            notice = notice.renamed(TableName::clone);
        }
        for name in &notice.tables {
            // No snapshot or DROP may ever come for a table that the source does not name.
            let event = if named.contains(name) { event } else { Event::LeftOut };
            let versions = self.tables.get_mut(name).into_iter().flat_map(|t| &mut t.versions);
            for version in versions.filter(|version| version.ended.is_none_or(|end| end > after)) {
                let (_, cause) = version.gap_after.get_or_insert((after, event));
                if event == Event::LeftOut {
                    *cause = event;
                }
            }
        }
        self.notices.push(notice);
    }

    /// When the table was next read, made anew or dropped.
    fn whole_again(&self, name: &TableName, after: CommitTs) -> Option<CommitTs> {
        let table = self.tables.get(name)?;
        let fresh = table.versions.iter().filter(|version| starts_afresh(version));
        let ends = fresh.map(|version| version.table.since).chain(table.database_dropped);
        ends.filter(|ts| *ts > after).min()
    }

    /// The tables that came into being within a gap. Each has the ts before which it is known not
    /// to have existed, that from which it is whole, and one clause.
    pub(crate) fn created_in_gaps(
        &self,
    ) -> impl Iterator<Item = (&TableName, CommitTs, Option<CommitTs>, String)> {
        self.notices.iter().flat_map(move |Notice { created, after, event, .. }| {
            created.iter().map(move |name| {
                (name, after.next(0), self.whole_again(name, *after), describe(*after, *event))
            })
        })
    }

    /// The definition of each table and view that the lake has, or gets from its last commit.
    pub(crate) fn living(&self) -> Vec<(TableName, String)> {
        let settled = self.tables.values().filter(|table| !table.is_gone);
        let settled = settled.filter_map(|table| Some(table.versions.last()?.table.clone()));
        let newest = self.head.newest.iter().filter_map(|entry| match entry {
            Entry::Schema(schema) if !self.head.is_settled => schema.table_version(),
            _ => None,
        });
        let views = self.views.values().filter_map(|views| views.last());
        let views = views.filter(|view| view.ended.is_none()).map(|view| view.definition.clone());
        let schemas = settled.chain(views).chain(newest).map(|version| version.schema);
        let tables = schemas.filter(|schema| !schema.create_statement.is_empty());
        tables.map(|schema| (schema.name.clone(), schema.create_statement.clone())).collect()
    }

    pub(crate) fn skipped(&self) -> impl Iterator<Item = &Skipped> {
        self.notices.iter().filter_map(|notice| notice.skipped.as_ref())
    }

    pub(super) fn moves(&self) -> Vec<MoveContents> {
        let moves = self.notices.iter().filter_map(|Notice { event, after, moved, .. }| {
            Some(MoveContents { cause: *event, after: *after, moved: moved.clone()? })
        });
        moves.collect()
    }

    pub(in crate::lake) fn gaps(&self) -> Vec<GapContents> {
        let gaps = self.notices.iter().map(|notice| self.gap_of(notice));
        let mut gaps = Vec::from_iter(gaps.filter(|gap| !gap.tables.is_empty()));
        gaps.extend(self.lost_spans());
        gaps.sort_by_key(|gap| gap.after);
        gaps
    }

    pub(super) fn gap_of(&self, notice: &Notice) -> GapContents {
        // Of a table that the lake had no row of, it lacks no more than it did.
        let is_affected =
            |name: &&TableName| self.tables.contains_key(*name) || notice.created.contains(name);
        let tables = Vec::from_iter(notice.tables.iter().filter(is_affected).cloned());
        let end = |name: &TableName| self.whole_again(name, notice.after);
        let open = Vec::from_iter(tables.iter().filter(|name| end(name).is_none()).cloned());
        let until = tables.iter().filter_map(end).max().filter(|_| open.is_empty());
        GapContents { cause: notice.event, after: notice.after, until, tables, open }
    }
}
