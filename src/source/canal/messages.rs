//! Makes transactions of messages, and gives them their commit ts.

use std::{collections::HashMap, sync::Arc};

use super::{CanalPlace, CanalSource, tables::Decoders};
use crate::{
    format::decode::CanalMessage,
    model::{
        CommitTs, Error, Result, RowId, SchemaChange, Subject, TableName, TableSchema, TableVersion,
    },
    source::stored::{Definitions, Head, Line, Sender},
    sql::Effect,
};

type Out<'a, 'b> = &'a mut Sender<'b, CanalPlace>;

pub(super) struct Messages<'a> {
    source: &'a CanalSource,
    decoders: Decoders<'a>,
    /// The transaction that the next message may go on with: its own commit ts, and its rows.
    open: Option<(CommitTs, u64)>,
    /// Each table's highest commit ts. Nothing once a lower one has been reported.
    highest: Option<HashMap<TableName, CommitTs>>,
    images: Vec<u8>,
}

impl<'a> Messages<'a> {
    pub(super) fn new(source: &'a CanalSource) -> Self {
        let decoders = Decoders::new(&source.supplied, &source.zone);
        Self { source, decoders, open: None, highest: Some(HashMap::new()), images: Vec::new() }
    }

    /// False, with nothing done, if the message is beyond the target.
    pub(super) fn take(&mut self, line: &[u8], sender: Out<'_, '_>) -> Result<bool> {
        let message = CanalMessage::parse(line).map_err(malformed)?;
        let is_taken = if message.is_ddl {
            self.statement(&message, sender)?
        } else if CanalMessage::is_notice(&message.kind) {
            true
        } else {
            self.rows(&message, sender)?
        };
        if is_taken {
            sender.state.place.count(line);
            if self.open.is_none() {
                sender.passed(sender.state.place.clock)?;
            }
        }
        Ok(is_taken)
    }

    pub(super) fn is_inside_transaction(&self) -> bool {
        self.open.is_some()
    }

    pub(super) fn end_transaction(&mut self, sender: Out<'_, '_>) -> Result<()> {
        self.open = None;
        sender.passed(sender.state.place.clock)
    }

    /// Begins the message's transaction, unless that is beyond the target.
    fn begin(&mut self, message: &CanalMessage<'_>, sender: Out<'_, '_>) -> Result<bool> {
        if self.open.is_some() {
            self.end_transaction(sender)?;
        }
        let head = message.head();
        let ts = match head.commit_ts.filter(|ts| ts.0 <= i64::MAX as u64) {
            Some(ts) => ts.max(sender.state.place.clock.next(0)),
            None => sender.state.place.clock.next(head.commit_millis.unwrap_or(0)),
        };
        let is_due = ts <= sender.target();
        if is_due {
            sender.state.place.clock = ts;
        }
        Ok(is_due)
    }

    /// Tables that are left out are decoded too, so that no filter changes a ts.
    fn rows(&mut self, message: &CanalMessage<'_>, sender: Out<'_, '_>) -> Result<bool> {
        let names = message.database.as_deref().zip(message.table.as_deref());
        let names = names.filter(|(database, table)| !database.is_empty() && !table.is_empty());
        let (database, table) =
            names.ok_or_else(|| malformed("it names no `database` or no `table`".into()))?;
        let (name, commit_ts) = (TableName::new(database, table), message.head().commit_ts);

        let mut definitions = sender.state.place.definitions.clone();
        let known = definitions.table(&name);
        let batch = match self.decoders.decode(&name, message, &mut definitions) {
            Err(problem) if sender.wants_name(&name) => return Err(malformed(problem).at(name)),
            decoded => decoded.ok(),
        };
        let is_same = known.zip(definitions.table(&name)).is_some_and(|(a, b)| Arc::ptr_eq(&a, &b));
        let since = sender.state.place.versions.get(&name).copied().filter(|_| is_same);
        // A table's first version can begin within a transaction, but no later one.
        let is_first = !sender.state.place.versions.contains_key(&name);
        let open =
            self.open.filter(|open| Some(open.0) == commit_ts && (since.is_some() || is_first));
        if open.is_none() && !self.begin(message, sender)? {
            return Ok(false);
        }
        let (ts, mut row) = (sender.state.place.clock, open.map_or(0, |open| open.1));
        sender.state.place.definitions = definitions;
        if since.is_none() {
            sender.state.place.versions.insert(name.clone(), ts);
        }
        if let Some(batch) = batch {
            let table =
                TableVersion { schema: batch.table().schema.clone(), since: since.unwrap_or(ts) };
            let is_wanted = ts > sender.state.ts && sender.wants(&table.schema);
            for change in batch.changes() {
                if is_wanted {
                    Line::pack(&batch, change, &mut self.images);
                    let head = Head::new(RowId::nth(ts, row), change.op, 0);
                    sender.line(&table, Line { head, images: &self.images })?;
                }
                row += 1;
            }
        }
        self.open = commit_ts.map(|commit_ts| (commit_ts, row));
        commit_ts.into_iter().for_each(|commit_ts| self.watch_order(&name, commit_ts));
        Ok(true)
    }

    /// A topic's partitions, saved one after another, look just like a replay. So none is dropped.
    fn watch_order(&mut self, table: &TableName, ts: CommitTs) {
        let before = self.highest.as_mut().and_then(|highest| highest.insert(table.clone(), ts));
        if before > Some(ts) {
            self.highest = None;
            tracing::warn!(
                "{table}: commitTs falls back to {ts}; all rows are kept, in the files' order"
            );
        }
    }

    fn statement(&mut self, message: &CanalMessage<'_>, sender: Out<'_, '_>) -> Result<bool> {
        let query = message.sql.as_deref().ok_or_else(|| malformed("it has no `sql`".into()))?;
        if !self.begin(message, sender)? {
            return Ok(false);
        }
        let before = sender.state.place.definitions.clone();
        let database = message.database.as_deref().unwrap_or_default();
        let effects = sender.state.place.definitions.apply(database, query).unwrap_or_else(|| {
            tracing::warn!("a statement is not understood; later rows give their own columns");
            Vec::new()
        });
        let mut ts = sender.state.place.clock;
        for effect in effects {
            let place = &mut sender.state.place;
            let (subject, kind, query, renamed_from) = match effect {
                Effect::Changed { subject, kind, query, renamed_from } => {
                    (subject, kind, query, renamed_from)
                }
                Effect::DroppedWithDatabase(table) => {
                    place.versions.remove(&table);
                    continue;
                }
                // It is published with the columns that the table had, until rows say otherwise.
                Effect::Lost { table, kind, query, renamed_from, .. } => {
                    let old_name = renamed_from.as_ref().unwrap_or(&table);
                    let Some(last) =
                        before.table(old_name).or_else(|| self.source.supplied.table(old_name))
                    else {
                        continue;
                    };
                    let schema = TableSchema { name: table, ..TableSchema::clone(&last) };
                    (Subject::Table(schema.into()), kind, query, renamed_from)
                }
            };
            let subject = match subject {
                Subject::Table(schema) => {
                    if let Some(old) = &renamed_from {
                        place.versions.remove(old);
                    }
                    place.versions.insert(schema.name.clone(), ts);
                    Subject::Table(Definitions::as_written(&schema).into())
                }
                database => database,
            };
            place.clock = ts;
            if ts > sender.state.ts {
                let change = SchemaChange::new(ts, subject, kind, query);
                sender.statement(SchemaChange { renamed_from, ..change })?;
            }
            ts = ts.next(0);
        }
        Ok(true)
    }
}

fn malformed(problem: String) -> Error {
    Error::needs_person(
        problem,
        "correct the line or remove it, and run again: each must be one canal-json message, in UTF-8",
    )
}
