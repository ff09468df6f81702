//! What a DDL statement means for the feed: new versions, snapshots to take, and what sinks hear.

use std::sync::Arc;

use super::{SUPPLY_SCHEMA, Snapshot, Tables, farewell};
use crate::{
    model::{
        CommitTs, DdlKind, Error, READ_AFRESH, READ_ALL_AFRESH, Result, SchemaChange, Subject,
        TableName, TableSchema,
    },
    source::Scope,
    sql::{Catalog, Ddl, Effect},
};

impl Tables {
    /// Follows a statement, and returns what sinks must hear of. The first table or database
    /// that it changes takes `ts`, and each further one the next; `ts` is left at the last.
    /// A table for which a skipped statement cannot be followed is read afresh.
    pub(in crate::source::binlog) fn apply(
        &mut self,
        ddl: &Ddl,
        ts: &mut CommitTs,
        scope: &Scope,
        is_skipped: bool,
    ) -> Result<Vec<SchemaChange>> {
        let mut statement = Applying {
            before: (*self.catalog).clone(),
            scope,
            vacated: Vec::new(),
            named: Vec::new(),
            is_lenient: ddl.is_lenient(),
            is_skipped,
        };
        let (mut changes, mut is_first) = (Vec::new(), true);
        for effect in self.catalog.edit().apply(ddl) {
            if !matches!(effect, Effect::DroppedWithDatabase(_)) && !std::mem::take(&mut is_first) {
                *ts = ts.next(0);
            }
            let ts = *ts;
            changes.extend(match effect {
                Effect::DroppedWithDatabase(table) => {
                    self.close_gap(&table, ts);
                    self.remove(&table).map(|_| None)?
                }
                Effect::Changed { subject: Subject::Database(name), kind, query, .. } => {
                    let is_wanted = scope.names_database(&name);
                    let subject = Subject::Database(name);
                    is_wanted.then_some(SchemaChange::new(ts, subject, kind, query))
                }
                Effect::Changed { subject: Subject::Table(schema), kind, query, renamed_from } => {
                    let step =
                        TableStep { name: schema.name.clone(), ts, kind, query, renamed_from };
                    self.follow(step, Ok(schema), &mut statement)?
                }
                Effect::Lost { table, kind, query, renamed_from, reason } => self.follow(
                    TableStep { name: table, ts, kind, query, renamed_from },
                    Err(reason),
                    &mut statement,
                )?,
            });
        }
        Ok(changes)
    }

    /// Returns whether the table awaited a snapshot.
    fn remove(&mut self, table: &TableName) -> Result<bool> {
        let ledger = self.ledger.edit();
        ledger.changed.remove(table);
        match ledger.snapshots.remove(table) {
            // A reader's view holds DDL off, so its connection must have been lost.
            Some(Snapshot::Reading) => Err(Error::transient(
                format!("{table} was altered while its snapshot was being read"),
                "run the same command again; the table is read afresh",
            )),
            snapshot => Ok(snapshot.is_some()),
        }
    }

    fn follow(
        &mut self,
        step: TableStep,
        schema: Result<Arc<TableSchema>, String>,
        statement: &mut Applying<'_>,
    ) -> Result<Option<SchemaChange>> {
        let TableStep { name, ts, kind, query, renamed_from } = step;
        let (scope, old_name) = (statement.scope, renamed_from.as_ref().unwrap_or(&name));
        let is_new = matches!(kind, DdlKind::CreateTable | DdlKind::CreateView);
        let is_drop = matches!(kind, DdlKind::DropTable | DdlKind::DropView);
        let old_schema = statement.before.table(old_name).or_else(|| schema.clone().ok());
        let is_stranger = self.backfills && !is_new && !statement.has_heard_of(old_name);
        let (was_in_gap, is_gone) = (self.is_in_gap(old_name), is_drop || renamed_from.is_some());
        if is_gone || is_new {
            self.close_gap(old_name, ts);
        }
        let awaited = self.remove(old_name)? || is_stranger;
        if renamed_from.is_some() {
            self.remove(&name)?;
        }
        statement.named.push(name.clone());
        let was_exported = !is_new && !awaited && scope.includes(old_name, old_schema.as_deref());
        let is_wanted = scope.includes(&name, schema.as_deref().ok());
        if was_exported && renamed_from.is_some() {
            statement.vacated.push(old_name.clone());
        }
        if !is_drop {
            self.begin_version(&name, ts);
        }

        let is_view = schema.as_ref().is_ok_and(|schema| schema.columns.is_empty());
        let is_cut_over = !(was_exported || is_stranger)
            && old_name.is_working_copy_of(&name)
            && statement.vacated.contains(&name);
        if is_cut_over {
            tracing::info!(
                "{name}: an online schema change swaps in {old_name}, with the same rows"
            );
        }
        let lacks_rows = !(was_exported || is_new || is_view || is_cut_over);
        let is_lost = statement.is_skipped && schema.is_err() && is_wanted && !is_drop;
        // The sink has the table under its old name, and no snapshot will replace that.
        let is_stranded = is_gone && (was_in_gap || was_exported && is_lost);
        let last = statement.before.table(old_name).filter(|_| is_stranded);
        let farewell = last.map(|schema| farewell(schema, ts));
        if is_lost {
            self.open_gap(&name, CommitTs(ts.0.saturating_sub(1)));
            return Ok(farewell);
        }
        // The shapes that the other shards had may be why they are read afresh.
        let joins_gap = kind == DdlKind::CreateTable && self.awaits_with_shards(&name, scope);
        if is_wanted && (joins_gap || lacks_rows && (awaited || self.backfills)) {
            self.set_snapshot(&name, (!is_drop).then_some(Snapshot::Awaited));
            return Ok(farewell);
        }
        let is_copy = name.is_copy() || old_name.is_copy();
        // An emptied shard may use its keys again, so its old rows cannot stay in the merged table.
        let is_emptied = matches!(kind, DdlKind::TruncateTable | DdlKind::TruncatePartition)
            && scope.refills(&name);
        let strands_rows = is_emptied || scope.router.strands_rows(old_name, &name);
        if is_wanted && self.backfills && !is_copy && strands_rows {
            self.set_snapshot(&name, Some(Snapshot::Awaited));
        }
        let schema = match schema {
            Ok(schema) if is_wanted || was_exported => schema,
            Err(reason) if is_wanted && !is_drop => self.take_supplied(&name).ok_or_else(|| {
                let cause = format!("{name}: cannot follow this DDL: {reason}");
                // A request can name only a table that the feed has before this statement.
                let is_known = was_exported && statement.before.has_heard_of(old_name);
                Error::needs_person(cause, SUPPLY_SCHEMA).or_else(if is_known {
                    READ_AFRESH
                } else {
                    READ_ALL_AFRESH
                })
            })?,
            _ => return Ok(farewell),
        };
        let subject = Subject::Table(schema);
        Ok(Some(SchemaChange {
            ts,
            subject,
            kind,
            query,
            renamed_from,
            is_cut_over,
            is_lenient: statement.is_lenient,
            hidden: !is_wanted,
        }))
    }
}

/// What one statement did to one table.
struct TableStep {
    name: TableName,
    ts: CommitTs,
    kind: DdlKind,
    query: String,
    renamed_from: Option<TableName>,
}

struct Applying<'a> {
    before: Catalog,
    scope: &'a Scope,
    is_lenient: bool,
    is_skipped: bool,
    /// Exported tables that the statement has renamed away so far.
    vacated: Vec<TableName>,
    /// The names that it has given so far, which a later pair of a RENAME may take again.
    named: Vec<TableName>,
}

impl Applying<'_> {
    fn has_heard_of(&self, table: &TableName) -> bool {
        self.before.has_heard_of(table) || self.named.contains(table)
    }
}
