//! Carries rows from one version's columns to a later one's, as the server's ALTERs did.

use crate::{
    format::decode::push_text,
    lake::{Carried, Step},
    model::{
        ColumnType, DateTime, Error, Op, Result, RowBatch, RowId, TableSchema, TableVersion, Value,
        enum_label, set_labels,
    },
};

enum Source {
    Column(usize),
    Null,
    /// One row of one column, of the type that the column had when it was added.
    Constant(RowBatch),
}

pub(super) struct Reshape {
    to: TableVersion,
    /// One for each column. Absent if rows stay as they are.
    sources: Option<Vec<Source>>,
}

impl Reshape {
    /// From the first of `steps` to the last.
    pub(super) fn new(steps: &[Step<'_>]) -> Result<Self> {
        let to = steps[steps.len() - 1].version.table.clone();
        let source = |mut column: usize| {
            for step in steps[1..].iter().rev() {
                match &step.carried[column] {
                    Carried::Column(earlier) => column = *earlier,
                    Carried::Null => return Ok(Source::Null),
                    Carried::Constant(text) => return constant(&step.version.table, column, text),
                }
            }
            Ok(Source::Column(column))
        };
        let sources = (steps.len() > 1).then(|| (0..to.schema.columns.len()).map(source).collect());
        Ok(Self { sources: sources.transpose()?, to })
    }

    pub(super) fn apply(&self, batch: RowBatch) -> Result<RowBatch> {
        let Some(sources) = &self.sources else { return Ok(batch) };
        let mut reshaped = RowBatch::new(self.to.clone());
        let type_of =
            |batch: &'_ RowBatch, column: usize| batch.table().schema.columns[column].ty.clone();
        let types = sources.iter().map(|source| match source {
            Source::Column(column) => type_of(&batch, *column),
            Source::Constant(one) => type_of(one, 0),
            Source::Null => ColumnType::Json,
        });
        let columns = sources.iter().zip(types).zip(&self.to.schema.columns);
        let columns: Vec<_> =
            columns.map(|((source, from), to)| (source, from != to.ty, from, to)).collect();
        for change in batch.changes() {
            reshaped.begin(change.id, change.op, 0, 0);
            let old = batch.old_row(change).filter(|_| change.op == Op::Update);
            for row in old.into_iter().chain([batch.row(change)]) {
                for (source, is_retyped, from, to) in &columns {
                    let value = match source {
                        Source::Column(column) => row.get(*column),
                        Source::Null => Value::Null,
                        Source::Constant(one) => one.row(&one.changes()[0]).get(0),
                    };
                    if *is_retyped {
                        push_as(&mut reshaped, value, from, &to.ty)
                            .ok_or_else(|| unfit(&to.name))?;
                    } else {
                        reshaped.push(value);
                    }
                }
            }
        }
        Ok(reshaped)
    }
}

/// Whether two rows that one step tells apart are told apart in the same way by the next.
pub(super) fn keeps_key(step: &Step<'_>, next: &Step<'_>) -> bool {
    let (old, new) = (&step.version.table.schema, &next.version.table.schema);
    let key = |schema: &TableSchema| match &schema.handle_key[..] {
        [] => (0..schema.columns.len()).collect(),
        key => key.to_vec(),
    };
    let (old_key, new_key) = (key(old), key(new));
    let is_kept = |(a, b): (&usize, &usize)| {
        next.carried[*b] == Carried::Column(*a) && old.columns[*a].ty == new.columns[*b].ty
    };
    old.handle_key.is_empty() == new.handle_key.is_empty()
        && old_key.len() == new_key.len()
        && old_key.iter().zip(&new_key).all(is_kept)
}

fn constant(table: &TableVersion, column: usize, text: &str) -> Result<Source> {
    let column = &table.schema.columns[column];
    let schema = TableSchema { columns: vec![column.clone()], ..TableSchema::clone(&table.schema) };
    let mut one = RowBatch::new(TableVersion { schema: schema.into(), since: table.since });
    one.begin(RowId::default(), Op::Insert, 0, 0);
    push_text(&mut one, &column.ty, text).ok_or_else(|| unfit(&column.name))?;
    Ok(Source::Constant(one))
}

fn unfit(column: &str) -> Error {
    Error::needs_person(
        format!("what older rows hold in column `{column}` cannot be worked out"),
        "take a new snapshot of the table, with `lakefeed resnapshot`",
    )
}

/// For the changes of type that a lineage allows. A row that was deleted before the ALTER need not
/// fit the new type, so a value that does not is kept as it is, never to be seen.
fn push_as(
    batch: &mut RowBatch,
    value: Value<'_>,
    from: &ColumnType,
    to: &ColumnType,
) -> Option<()> {
    use ColumnType as T;
    let text = match (value, from) {
        (Value::UInt(index), T::Enum { members }) => enum_label(members, index).to_owned(),
        (Value::UInt(mask), T::Set { members }) => set_labels(members, mask),
        (Value::Int(number), _) => number.to_string(),
        (Value::UInt(number), _) => number.to_string(),
        (Value::Bytes(digits), T::Decimal { .. }) => String::from_utf8_lossy(digits).into_owned(),
        _ => {
            batch.push(match (value, to) {
                (Value::Float(number), T::Double { .. }) => Value::Double(number.into()),
                (Value::Date(date), T::DateTime { .. }) => {
                    Value::DateTime(DateTime { date, ..DateTime::default() })
                }
                _ => value,
            });
            return Some(());
        }
    };
    match to {
        T::Decimal { scale: scale @ 1.., .. } => {
            let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
            let padded = format!("{whole}.{fraction:0<width$}", width = usize::from(*scale));
            batch.push(Value::Bytes(padded.as_bytes()));
        }
        T::Int { unsigned: false, .. } => batch.push(text.parse().map_or(value, Value::Int)),
        T::Int { .. } | T::Bit { .. } => batch.push(text.parse().map_or(value, Value::UInt)),
        T::Enum { .. } | T::Set { .. } => return push_text(batch, to, &text),
        _ => batch.push(Value::Bytes(text.as_bytes())),
    }
    Some(())
}
