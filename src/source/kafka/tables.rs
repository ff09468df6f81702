//! The columns and versions of tables in topics that others wrote.
//!
//! Statements define a table where the reader sees them all, and so does the schema file. Otherwise
//! its messages do, by their types alone, so that every lane makes the same of them.

use std::{collections::HashMap, sync::Arc};

use xxhash_rust::xxh3::xxh3_64;

use super::{
    chunk::Plan,
    message::Message,
    place::{Current, TopicKind},
    run::Run,
};
use crate::{
    format::decode::{Columns, MessageRows},
    kafka::stamp::{Definition, Table},
    lake::agree_on_version,
    model::{
        Attachment, CommitTs, DdlKind, Error, Result, RowId, SchemaChange, Subject, TableName,
        TableSchema, TableVersion,
    },
    source::stored::{Definitions, Described},
    sql::Effect,
};

const UNDEFINED: &str = "it does not describe its columns, and nothing else defines its table";
/// A table seldom has more than two: that of a delete, and that of any other message.
const MAX_FINGERPRINTS: usize = 16;

/// Only saves work: what comes of a message never depends on it.
#[derive(Default)]
pub(super) struct Tables(HashMap<TableName, Plans>);

/// For the current version, by fingerprint.
struct Plans {
    table: TableVersion,
    is_wanted: bool,
    by_fingerprint: Vec<(u64, Arc<Plan>)>,
}

impl Tables {
    pub(super) fn rows(
        &mut self,
        run: &mut Run<'_>,
        (name, fingerprint): (&TableName, u64),
        first: RowId,
        message: Message<'_>,
    ) -> Result<()> {
        if first.ts <= run.place.after {
            return Ok(());
        }
        if let Some(plans) = self.0.get(name)
            && let Some((_, plan)) = plans.by_fingerprint.iter().find(|it| it.0 == fingerprint)
        {
            return if plans.is_wanted { run.rows(plan, first, message, false) } else { Ok(()) };
        }
        if !run.stretch.scope.names(name) {
            return Ok(());
        }
        let reject =
            |run: &Run<'_>, problem| run.rejects.take(message, &format!("{name}: {problem}"));
        let table = match schema_of(run, name, fingerprint, message) {
            Ok(schema) => version_of(run, schema, fingerprint, first.ts)?,
            Err(problem) => return reject(run, problem),
        };
        if self.0.get(name).is_some_and(|plans| plans.table.since != table.since) {
            self.0.remove(name);
        }
        let new = Plans { is_wanted: run.wants(&table.schema), table, by_fingerprint: Vec::new() };
        let plans = self.0.entry(name.clone()).or_insert(new);
        let (source, value) = (run.source, message.value().unwrap_or_default());
        let zone = source.zone.clone();
        match MessageRows::like(source.uri.protocol, value, &plans.table.schema, zone) {
            Ok(rows) => {
                let plan = Arc::new(Plan { table: plans.table.clone(), rows });
                plans.by_fingerprint.truncate(MAX_FINGERPRINTS);
                plans.by_fingerprint.insert(0, (fingerprint, plan));
                self.rows(run, (name, fingerprint), first, message)
            }
            Err(problem) => reject(run, problem),
        }
    }

    /// Returns the last ts that it took. Each table of a statement has one of its own.
    pub(super) fn statement(
        &mut self,
        run: &mut Run<'_>,
        ts: CommitTs,
        (database, query): (&str, &str),
        message: Message<'_>,
    ) -> Result<CommitTs> {
        let is_lane = run.source.seat.lane.is_some();
        let first = Definitions::first_table(database, query);
        if is_lane && run.place.kind == Some(TopicKind::Plain) {
            // Other lanes do not see it, so it is put on record and changes no table.
            let database = first.map_or(database.to_owned(), |table| table.database);
            if !database.is_empty() {
                run.statement(change(
                    ts,
                    Subject::Database(database),
                    DdlKind::MultipleChanges,
                    query,
                ))?;
            }
            return Ok(ts);
        }
        let mut followed = run.place.tables().followed.clone();
        if let Some(name) = first.as_ref().filter(|name| followed.table(name).is_none()) {
            // A lane must know no more of a table than the others do.
            let seen = || Some(current_of(run, name).filter(|_| !is_lane)?.schema);
            let supplied = run.source.supplied.table(name).filter(|_| !has_changed(run, name));
            supplied.or_else(seen).and_then(|schema| followed.adopt(&schema));
        }
        let Some(effects) = followed.apply(database, query) else {
            return run.rejects.take(message, "its statement is not understood").map(|()| ts);
        };
        let mut ts = ts.max(run.place.tables().last_statement.next(0));
        let is_lost = |effect: &&Effect| matches!(effect, Effect::Lost { table, .. } if run.stretch.scope.names(table));
        if let Some(Effect::Lost { table, reason, .. }) = effects.iter().find(is_lost)
            && !is_lane
            && ts > run.place.after
        {
            let problem = format!("cannot follow its statement about {table}: {reason}");
            return run.rejects.take(message, &problem).map(|()| ts);
        }
        run.place.tables_mut().followed = followed;
        for (nth, effect) in effects.into_iter().enumerate() {
            ts = if nth == 0 || matches!(effect, Effect::DroppedWithDatabase(_)) {
                ts
            } else {
                ts.next(0)
            };
            self.follow(run, ts, effect)?;
        }
        run.place.tables_mut().last_statement = ts;
        Ok(ts)
    }

    fn follow(&mut self, run: &mut Run<'_>, ts: CommitTs, effect: Effect) -> Result<()> {
        let mut forget = |run: &mut Run<'_>, name: &TableName| {
            self.0.remove(name);
            run.place.tables_mut().current.remove(name);
            run.place.tables_mut().changed.insert(name.clone(), ts);
        };
        match effect {
            Effect::DroppedWithDatabase(table) => forget(run, &table),
            Effect::Lost { table, kind, query, renamed_from, .. } => {
                renamed_from.iter().chain([&table]).for_each(|name| forget(run, name));
                if run.stretch.scope.names(&table) {
                    run.statement(change(ts, Subject::Database(table.database), kind, &query))?;
                }
            }
            Effect::Changed { subject: Subject::Table(schema), kind, query, renamed_from } => {
                renamed_from.iter().chain([&schema.name]).for_each(|name| forget(run, name));
                let table =
                    TableVersion { schema: Definitions::as_written(&schema).into(), since: ts };
                if !matches!(kind, DdlKind::DropTable | DdlKind::DropView) {
                    let current = Current::defined(Definition::of(&table, ""));
                    run.place.tables_mut().current.insert(schema.name.clone(), current);
                }
                let change = change(ts, Subject::Table(table.schema), kind, &query);
                run.statement(SchemaChange { renamed_from, ..change })?;
            }
            Effect::Changed { subject, kind, query, .. } => {
                if let (Subject::Database(name), DdlKind::DropDatabase) = (&subject, kind) {
                    let known = run.place.tables().current.clone();
                    known.keys().filter(|it| it.database == *name).for_each(|it| forget(run, it));
                }
                run.statement(change(ts, subject, kind, &query))?;
            }
        }
        Ok(())
    }
}

fn change(ts: CommitTs, subject: Subject, kind: DdlKind, query: &str) -> SchemaChange {
    let (query, renamed_from) = (query.to_owned(), None);
    let (is_cut_over, is_lenient, hidden) = Default::default();
    SchemaChange { ts, subject, kind, query, renamed_from, is_cut_over, is_lenient, hidden }
}

fn current_of(run: &Run<'_>, name: &TableName) -> Option<TableVersion> {
    run.place.tables().current.get(name).map(|current| current.definition.table_version())
}

/// Whether a statement has outdated what the schema file says of it.
fn has_changed(run: &Run<'_>, name: &TableName) -> bool {
    run.place.tables().changed.contains_key(name)
}

fn schema_of(
    run: &Run<'_>,
    name: &TableName,
    fingerprint: u64,
    message: Message<'_>,
) -> Result<TableSchema, String> {
    let current = run.place.tables().current.get(name);
    if let Some(current) = current.filter(|current| current.fingerprint == Some(fingerprint)) {
        return Ok(current.definition.table.schema());
    }
    let value = message.value().unwrap_or_default();
    let columns = Columns::read(run.source.uri.protocol, message.key(), value)?;
    let declared = [run.place.tables().followed.table(name), run.source.supplied.table(name)];
    let mut declared = declared.into_iter().flatten();
    if let Some(schema) = declared.find(|it| columns.as_ref().is_none_or(|said| fits(said, it))) {
        return Ok(Definitions::as_written(&schema));
    }
    let columns = columns.ok_or(UNDEFINED)?;
    match current.map(|current| current.definition.table.schema()) {
        Some(schema) if is_thin(&columns, &schema) => Ok(schema),
        _ => inferred(name, &columns),
    }
}

fn fits(said: &Columns, schema: &TableSchema) -> bool {
    let agrees = |(name, ty): &(String, String)| {
        let known = schema.columns.iter().find(|it| it.name.to_lowercase() == name.to_lowercase());
        let described = Described { name, ty: ty.clone(), nullable: true };
        known.is_some_and(|known| !said.are_declared || described.agrees_with(&known.ty))
    };
    said.types.iter().all(agrees)
        && (said.types.len() == schema.columns.len() || is_thin(said, schema))
}

/// Whether it is a delete that gives just the table's key.
fn is_thin(said: &Columns, schema: &TableSchema) -> bool {
    let is_given =
        |at: &usize| said.types.iter().any(|(name, _)| *name == schema.columns[*at].name);
    said.may_be_thin
        && said.types.len() == schema.handle_key.len()
        && said.types.len() < schema.columns.len()
        && schema.handle_key.iter().all(is_given)
}

fn inferred(name: &TableName, said: &Columns) -> Result<TableSchema, String> {
    let columns = said.types.iter().map(|(name, ty)| {
        let described = Described { name, ty: ty.clone(), nullable: !said.key.contains(name) };
        // No one DECIMAL holds the values of all, so without its digits it stays text.
        let ty = match described.bare_name().as_deref() {
            Some("decimal") => "varchar(67)".to_owned(),
            Some(bare @ ("time" | "datetime" | "timestamp")) => format!("{bare}(6)"),
            Some("varchar") if !described.nullable => "varchar(255)".to_owned(),
            Some("varchar" | "enum" | "set") if described.nullable => "longtext".to_owned(),
            Some("varbinary") if described.nullable => "longblob".to_owned(),
            _ => return described,
        };
        Described { ty, ..described }
    });
    let key = Vec::from_iter(said.key.iter().map(String::as_str));
    let defined = Definitions::new().define(name, &Vec::from_iter(columns), &key)?;
    let mut schema = Definitions::as_written(&defined);
    // Readers match the columns of two versions by id, and only their names are known here.
    for column in &mut schema.columns {
        column.id = (xxh3_64(column.name.to_lowercase().as_bytes()) as u32 >> 2) | 1 << 30;
    }
    Ok(schema)
}

/// The current version if it has that schema. Otherwise one begins, with the row at `ts`.
fn version_of(
    run: &mut Run<'_>,
    schema: TableSchema,
    fingerprint: u64,
    ts: CommitTs,
) -> Result<TableVersion> {
    let hash = |table: &Table| {
        serde_json::to_vec(table)
            .map(|json| Attachment::new(json.into()).hash)
            .map_err(Error::internal)
    };
    let (name, shape) = (schema.name.clone(), hash(&Table::of(&schema))?);
    let current = run.place.tables().current.get(&name).cloned();
    if let Some(current) = &current
        && hash(&current.definition.table)? == shape
    {
        return Ok(current.definition.table_version());
    }
    let changed = run.place.tables().changed.get(&name).copied();
    let last = current.map(|current| current.definition.version);
    let proposed = changed.filter(|_| last.is_none()).map_or(ts, |ts| ts.next(0));
    let last = last.unwrap_or_default();
    let mut since = proposed.max(last.next(0));
    if let Some(lane) = &run.source.seat.lane {
        let shape = format!("{shape}-{}", changed.unwrap_or_default());
        let agreed = agree_on_version(&lane.store, &name, &shape, last, since);
        since = run.source.runtime.block_on(agreed)?;
    }
    let table = TableVersion { schema: schema.into(), since };
    let (definition, fingerprint) = (Definition::of(&table, ""), Some(fingerprint));
    run.place.tables_mut().current.insert(name, Arc::new(Current { definition, fingerprint }));
    Ok(table)
}
