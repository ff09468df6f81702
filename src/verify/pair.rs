//! One table of the target beside those that feed it: which columns are compared, and in what form.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{
    Request,
    database::{Database, Table},
    target::{End, Target},
};
use crate::{
    format::decode::row_codec,
    lake::History,
    model::{
        Column, ColumnType, CommitTs, Error, Result, Row, TableName, TableSchema, TableVersion,
        Value,
    },
    sql::{Blueprint, Condition, Predicate, quote_name, same_name},
    transform::{Mapping, masked_columns},
};

/// One table of the target, with all that feeds it.
pub(super) struct Pair<'t> {
    /// More than one where shards are merged.
    pub(super) sources: Vec<Shard<'t>>,
    /// The compared columns under the target's name, with the key first.
    pub(super) shape: TableVersion,
    /// How many of them tell rows apart: all, if there is no key.
    pub(super) key_length: usize,
    /// Absent for a lake.
    pub(super) on_server: Option<Table>,
    pub(super) has_binary_json: bool,
    /// For each column, whether one end has it as JSON and the other as text, as MariaDB does.
    pub(super) is_loose_json: Vec<bool>,
    /// The columns that the target works out for itself.
    pub(super) generated: Vec<String>,
    /// The key has the same values at both ends, so that SQL on it selects the same rows.
    pub(super) has_plain_key: bool,
    /// It sorts alike too, and is a key at both ends.
    pub(super) has_ranges: bool,
    /// For a lake, which has no server to apply `--where`.
    condition: Option<Condition>,
}

/// A table of the source, and what the feed makes of it.
pub(super) struct Shard<'t> {
    pub(super) table: Table,
    pub(super) mapping: Mapping<'t>,
}

/// Encodes the compared columns of one schema's rows, to bytes that are equal when the rows are.
pub(super) struct Picker {
    columns: Vec<usize>,
    is_loose_json: Vec<bool>,
    key_length: usize,
    predicate: Option<Predicate>,
}

impl Picker {
    pub(super) fn selects(&self, row: Row<'_>) -> bool {
        self.predicate.as_ref().is_none_or(|predicate| predicate.holds(row))
    }

    /// Returns the length of the key, with which the bytes begin.
    pub(super) fn encode(&self, row: Row<'_>, out: &mut Vec<u8>) -> usize {
        let mut key_bytes = 0;
        out.clear();
        for (nth, (column, is_loose_json)) in
            (1..).zip(self.columns.iter().zip(&self.is_loose_json))
        {
            let value = row.get(*column);
            let tidied = match value {
                Value::Bytes(text) if *is_loose_json => super::json::tidy(text),
                _ => None,
            };
            row_codec::write(out, tidied.as_deref().map_or(value, Value::Bytes));
            if nth == self.key_length {
                key_bytes = out.len();
            }
        }
        key_bytes
    }
}

impl Pair<'_> {
    pub(super) fn name(&self) -> &TableName {
        &self.shape.schema.name
    }

    pub(super) fn has_key(&self) -> bool {
        !self.shape.schema.handle_key.is_empty()
    }

    /// For rows of either end, as the feed leaves them.
    pub(super) fn picker(&self, schema: &TableSchema) -> Result<Picker> {
        let columns = self.shape.schema.columns.iter().map(|wanted| position(schema, &wanted.name));
        let predicate = self
            .condition
            .as_ref()
            .map(|condition| condition.bind(&schema.columns, &TimeZone::UTC));
        Ok(Picker {
            columns: columns
                .collect::<Option<_>>()
                .ok_or_else(|| Error::internal("a compared column is lost"))?,
            is_loose_json: self.is_loose_json.clone(),
            key_length: self.key_length,
            predicate: predicate.transpose().map_err(|error| error.at("--where"))?,
        })
    }
}

impl Shard<'_> {
    /// Whether rows of that schema have the columns that it has now.
    pub(super) fn is_like(&self, then: &TableSchema) -> bool {
        let now = &self.table.schema.columns;
        now.len() == then.columns.len()
            && now
                .iter()
                .zip(&then.columns)
                .all(|(a, b)| a.name == b.name && is_alike(&a.ty, &b.ty))
    }
}

pub(super) fn pair<'t>(
    request: &Request,
    source: &Database,
    target: &Target<'_>,
    shards: Vec<(Arc<TableSchema>, Mapping<'t>)>,
) -> Result<Pair<'t>> {
    let expected = shards[0].1.schema.clone();
    let found = match &target.end {
        End::Server(database) => database.schema(&expected.name)?,
        End::Lake(_, history) => newest_in(history, &expected.name)?,
    };
    let is_chosen = |column: &Column| {
        request.columns.is_empty()
            || request.columns.iter().any(|name| same_name(name, &column.name))
    };
    let key = &expected.handle_key;
    let others = (0..expected.columns.len())
        .filter(|at| !key.contains(at) && is_chosen(&expected.columns[*at]));
    let compared: Vec<Column> =
        key.iter().copied().chain(others).map(|at| expected.columns[at].clone()).collect();
    if compared.is_empty() {
        return Err(mismatch("it has no key, and none of --columns"));
    }
    if let Some(more) =
        found.columns.iter().find(|c| is_chosen(c) && position(&expected, &c.name).is_none())
    {
        return Err(mismatch(format!("only the target has the column {}", quote_name(&more.name))));
    }
    let (mut as_found, mut is_loose_json) = (Vec::new(), Vec::new());
    for column in &compared {
        let name = quote_name(&column.name);
        let at = position(&found, &column.name)
            .ok_or_else(|| mismatch(format!("the target has no column {name}")))?;
        let theirs = found.columns[at].clone();
        if !is_alike(&column.ty, &theirs.ty) {
            return Err(mismatch(format!("the column {name} has another type in the target")));
        }
        is_loose_json.push((column.ty == ColumnType::Json) != (theirs.ty == ColumnType::Json));
        as_found.push(theirs);
    }

    let own = &shards[0].0;
    let key_names = |schema: &TableSchema| -> Vec<_> {
        schema.handle_key.iter().map(|at| schema.columns[*at].name.to_lowercase()).collect()
    };
    let has_plain_key = shards.len() == 1
        && !key.is_empty()
        && key_names(own) == key_names(&expected)
        && masked_columns(&expected)?
            .iter()
            .all(|(name, _)| !key_names(own).contains(&name.to_lowercase()));
    let (on_server, has_ranges, condition) = match &target.end {
        End::Server(database) => {
            let has_ranges = has_plain_key
                && key_names(own) == key_names(&found)
                && source.key_collations(own)? == database.key_collations(&found)?;
            (Some(Table::new(with_columns(&found, as_found, 0))?), has_ranges, None)
        }
        End::Lake(..) => {
            let condition = request.condition.as_deref().map(|text| Condition::parse(text, ""));
            (None, false, condition.transpose().map_err(|error| error.at("--where"))?)
        }
    };
    let (has_binary_json, blueprint) = match &target.end {
        End::Server(database) => (
            !database.dialect.mariadb,
            Blueprint::read(&found.name, &found.create_statement, database.dialect).ok(),
        ),
        End::Lake(..) => (false, None),
    };
    let names = compared.iter().map(|column| column.name.clone());
    let sources = shards
        .into_iter()
        .map(|(schema, mapping)| Ok(Shard { table: Table::new(schema)?, mapping }));
    Ok(Pair {
        key_length: if key.is_empty() { compared.len() } else { key.len() },
        generated: names
            .filter(|name| blueprint.as_ref().is_some_and(|table| table.is_generated(name)))
            .collect(),
        shape: TableVersion {
            schema: with_columns(&expected, compared, key.len()),
            since: CommitTs::ZERO,
        },
        sources: sources.collect::<Result<_>>()?,
        on_server,
        has_binary_json,
        is_loose_json,
        has_plain_key,
        has_ranges,
        condition,
    })
}

fn newest_in(history: &History, name: &TableName) -> Result<Arc<TableSchema>> {
    let lineage = history
        .lineage(name, history.head.checkpoint_ts)
        .map_err(|gap| mismatch(gap.to_string()))?;
    Ok(lineage.steps[lineage.steps.len() - 1].version.table.schema.clone())
}

/// With these columns, of which the first `key_length` are its key.
fn with_columns(schema: &TableSchema, columns: Vec<Column>, key_length: usize) -> Arc<TableSchema> {
    let (primary_key, unique_columns, logged) = (Vec::new(), Vec::new(), Vec::new());
    let handle_key = (0..key_length).collect();
    TableSchema { columns, handle_key, primary_key, unique_columns, logged, ..schema.clone() }
        .into()
}

pub(super) fn mismatch(cause: impl Into<String>) -> Error {
    Error::needs_person(cause, "")
}

pub(super) fn position(schema: &TableSchema, name: &str) -> Option<usize> {
    schema.columns.iter().position(|column| same_name(&column.name, name))
}

/// Whether the two types give equal values in the same form.
fn is_alike(a: &ColumnType, b: &ColumnType) -> bool {
    use ColumnType::*;
    let is_text = |ty: &ColumnType| {
        matches!(ty, Char { .. } | VarChar { .. } | Text { .. } | Json | Uuid | Inet4 | Inet6)
    };
    match (a, b) {
        (Int { unsigned: a, .. }, Int { unsigned: b, .. }) => a == b,
        (Decimal { scale: a, .. }, Decimal { scale: b, .. }) => a == b,
        // Rows hold members' numbers, and a server shows an emoji in one as `?`.
        (Enum { members: a }, Enum { members: b }) | (Set { members: a }, Set { members: b }) => {
            a.iter().zip(b).all(|(a, b)| a == b || a.contains('?') || b.contains('?'))
        }
        _ => a.name() == b.name() || is_text(a) && is_text(b) || a.is_binary() && b.is_binary(),
    }
}
