//! What takes a ts with no transaction behind it: idle time, snapshots and older views. Each choice
//! leaves a mark, so that a replay makes it again at the same place.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
};

use super::Sequencer;
use crate::{
    model::{
        CommitTs, DdlKind, Error, Item, Mark, NoOrigins, Result, SchemaChange, TableName,
        TableVersion,
    },
    source::binlog::{
        members,
        state::{Action, Choice, State},
        stored,
        tables::Snapshot,
    },
};

/// A table as the server defines it.
pub(in crate::source::binlog) struct Shown {
    pub(in crate::source::binlog) table: TableName,
    pub(in crate::source::binlog) create: String,
    /// From [`members::spelled`].
    pub(in crate::source::binlog) spelled: Option<String>,
}

pub(super) struct Replay {
    /// An earlier run's marks that this one has yet to reach.
    marks: VecDeque<(Mark, Choice)>,
    /// The ts of each snapshot that an earlier run finished beyond the resume position.
    finished_snapshots: HashSet<CommitTs>,
}

impl Replay {
    /// A snapshot that was being read at `state` is awaited again, unless a mark ends it.
    pub(super) fn resume(marks: &[Mark], state: &mut State) -> Result<Self> {
        let marks = marks.iter().map(|mark| Ok((mark.clone(), stored::from_json(&mark.choice)?)));
        let marks: VecDeque<(Mark, Choice)> = marks.collect::<Result<_>>()?;
        let finished = marks.iter().filter_map(|(_, choice)| match choice.action {
            Action::EndSnapshot { began } => Some(began),
            _ => None,
        });
        let finished_snapshots: HashSet<_> = finished.collect();
        for (table, snapshot) in state.tables.snapshots().clone() {
            if snapshot == Snapshot::Reading {
                let is_finished = finished_snapshots.contains(&state.tables.last_change(&table));
                state.tables.set_snapshot(&table, (!is_finished).then_some(Snapshot::Awaited));
            }
        }
        Ok(Self { marks, finished_snapshots })
    }
}

impl Sequencer<'_> {
    /// Moves time on to `ts`, or to the target if that comes first.
    pub(in crate::source::binlog) fn idle_until(&mut self, ts: CommitTs) -> Result<()> {
        let ts = self.run.target_ts.map_or(ts, |target| ts.min(target));
        if ts <= self.state.ts || !self.replay.marks.is_empty() {
            return Ok(());
        }
        let mark = self.choose(ts, Action::Idle)?;
        self.outlet.send(Item::Mark(mark))
    }

    /// Begins the snapshot of a table and its fellow shards here, as the server defines them.
    /// Returns nothing if, by now, the table awaits none, or the shards are others.
    pub(in crate::source::binlog) fn begin_snapshot(
        &mut self,
        shown: &[Shown],
        now_millis: u64,
    ) -> Result<Vec<TableVersion>> {
        let (ts, tables) = (self.state.ts.next(now_millis), &self.state.tables);
        let Some((first @ Shown { table, .. }, shards)) = shown.split_first() else {
            return Ok(Vec::new());
        };
        if tables.snapshots().get(table) != Some(&Snapshot::Awaited)
            || !self.replay.marks.is_empty()
            || !tables
                .fellow_shards(table, self.scope())
                .iter()
                .eq(shards.iter().map(|shard| &shard.table))
        {
            return Ok(Vec::new());
        }
        if self.is_beyond_target(ts) {
            self.is_held_by_target = true;
            return Ok(Vec::new());
        }
        let shard = |shard: &Shown| Ok((shard.table.clone(), self.if_untracked(shard)?));
        let shards = shards.iter().map(shard).collect::<Result<_>>()?;
        let definition = self.if_untracked(first)?;
        let mark =
            self.choose(ts, Action::BeginSnapshot { table: table.clone(), definition, shards })?;
        self.outlet.send(Item::Mark(mark))?;
        let mut versions = Vec::new();
        for Shown { table, .. } in shown {
            let tables = &mut self.state.tables;
            let schema =
                tables.catalog().table(table).filter(|_| tables.is_in(table, &self.run.scope));
            tables.set_snapshot(table, schema.is_some().then_some(Snapshot::Reading));
            versions.extend(schema.map(|schema| TableVersion { schema, since: ts }));
        }
        for version in &versions {
            self.outlet.send(Item::SnapshotBegan(SchemaChange::unprompted(version)))?;
        }
        Ok(versions)
    }

    /// The server's definition, unless it is the tracked one.
    fn if_untracked(&self, Shown { table, create, spelled }: &Shown) -> Result<Option<String>> {
        let tracked = self.state.tables.catalog();
        let mut shown = tracked.clone();
        // The server's definition stands, and takes from this one only the members that it masks.
        let _ = spelled.as_ref().map(|spelled| shown.define_table(table, spelled));
        let vouched = shown.doubtful_members(table);
        let defined = shown.define_table(table, create).map_err(|problem| {
            Error::needs_person(
                format!("{table}: cannot read the server's definition: {problem}"),
                "leave the table out in filter.rules, and report this message",
            )
        })?;
        if let Some(member) = shown.doubtful_members(table).iter().find(|m| !vouched.contains(m)) {
            return Err(members::unsettled(table, member));
        }
        Ok((tracked.table(table).as_ref() != Some(&defined))
            .then(|| defined.create_statement.clone()))
    }

    /// All of the snapshot's rows must have been sent. Shards end as one, under the first's name.
    pub(in crate::source::binlog) fn end_snapshot(
        &mut self,
        tables: &[TableVersion],
    ) -> Result<()> {
        let Some(first) = tables.first() else { return Ok(()) };
        let mark = self.choose(self.state.ts, Action::EndSnapshot { began: first.since })?;
        tables.iter().for_each(|table| self.state.tables.set_snapshot(&table.schema.name, None));
        self.outlet.send(Item::SnapshotEnded(first.schema.name.clone(), mark))?;
        self.send()
    }

    /// For a table that is gone, and of which nothing was sent.
    pub(in crate::source::binlog) fn give_up_snapshot(&mut self, table: &TableName) {
        self.state.tables.set_snapshot(table, None);
        self.plans.clear();
    }

    /// Whether an earlier run's choices are still to come, so that no new one may be made.
    pub(in crate::source::binlog) fn is_replaying(&self) -> bool {
        !self.replay.marks.is_empty()
    }

    /// Does nothing if a statement has defined, renamed or dropped the view meanwhile.
    pub(in crate::source::binlog) fn export_view(
        &mut self,
        view: TableName,
        definition: String,
        now_millis: u64,
    ) -> Result<()> {
        let ts = self.state.ts.next(if self.state.ts == CommitTs::ZERO { now_millis } else { 0 });
        if self.is_beyond_target(ts) || !self.state.tables.awaits_view(&view, self.scope()) {
            return Ok(());
        }
        let mark = self.choose(ts, Action::ExportView { view: view.clone(), definition })?;
        self.outlet.send(Item::Mark(mark))?;
        self.send_view(&view)
    }

    /// As a statement at the present ts, and the position after it.
    fn send_view(&mut self, view: &TableName) -> Result<()> {
        let schema = self.state.tables.catalog().table_or_view(view);
        if let Some(schema) = schema.filter(|_| self.scope().names(view)) {
            let query = schema.create_statement.replacen("CREATE", "CREATE OR REPLACE", 1);
            let version = SchemaChange::unprompted(&TableVersion { schema, since: self.state.ts });
            let change = SchemaChange { kind: DdlKind::CreateView, query, ..version };
            self.outlet.send(Item::Schema(change, Arc::new(NoOrigins)))?;
        }
        self.send()
    }

    /// Acts on a choice that moves time to `ts`. The caller sends the mark.
    fn choose(&mut self, ts: CommitTs, action: Action) -> Result<Mark> {
        self.send()?;
        let choice = Choice { after: self.state.ts, action };
        let mark = Mark { serial: self.state.marks + 1, ts, choice: stored::to_json(&choice)? };
        self.act_on(&mark, choice.action)?;
        Ok(mark)
    }

    pub(super) fn replay_marks(&mut self) -> Result<()> {
        while let Some((mark, choice)) = self.replay.marks.pop_front() {
            let is_due = choice.after <= self.state.ts;
            if !is_due || self.is_beyond_target(mark.ts) {
                self.is_held_by_target |= is_due;
                self.replay.marks.push_front((mark, choice));
                break;
            }
            if choice.after != self.state.ts {
                return Err(Error::internal(
                    "the replay does not repeat the commit ts of the last run",
                ));
            }
            let Action::ExportView { view, .. } = &choice.action else {
                self.act_on(&mark, choice.action)?;
                continue;
            };
            let view = view.clone();
            self.send()?;
            self.act_on(&mark, choice.action)?;
            self.send_view(&view)?;
        }
        Ok(())
    }

    fn act_on(&mut self, mark: &Mark, action: Action) -> Result<()> {
        self.state.marks = mark.serial;
        self.state.advance_to(mark.ts);
        self.moved();
        if let Action::ExportView { view, definition } = &action {
            self.state.tables.define(view, definition).map_err(Error::internal)?;
        }
        if let Action::BeginSnapshot { table, definition, shards } = action {
            let tables = &mut self.state.tables;
            let left =
                (!self.replay.finished_snapshots.contains(&mark.ts)).then_some(Snapshot::Awaited);
            for (table, definition) in [(table, definition)].into_iter().chain(shards) {
                if let Some(definition) = definition {
                    tables.define(&table, &definition).map_err(Error::internal)?;
                }
                tables.begin_version(&table, mark.ts);
                let is_wanted = tables.is_in(&table, &self.run.scope);
                tables.set_snapshot(&table, left.filter(|_| is_wanted));
            }
            self.plans.clear();
        }
        Ok(())
    }
}
