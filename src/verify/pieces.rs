//! Cuts the tables into pieces that can be compared one by one: ranges of a key, where both ends
//! sort it alike, or lists of changed keys.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{database::Table, pair::Pair, scan::Scan, sql};
use crate::{
    model::{Result, TableSchema},
    sql::quote_name,
};

const KEYS_IN_A_QUERY: usize = 500;

/// Its bounds are the SQL literals of keys. One that is absent is no bound.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(super) struct Range {
    pub(super) after: Option<Vec<String>>,
    through: Option<Vec<String>>,
}

pub(super) struct Piece<'a> {
    pub(super) pair: usize,
    pub(super) range: Range,
    /// Conditions that select its rows between them, and no row twice.
    pub(super) conditions: Vec<String>,
    /// The keys that count, if not all do.
    pub(super) only: Option<&'a HashSet<Vec<u8>>>,
}

/// Where the next piece begins.
#[derive(Default)]
pub(super) struct Cursor {
    pair: usize,
    after: Option<Vec<String>>,
}

impl<'a> Scan<'a> {
    pub(super) fn next_piece(&self, cursor: &mut Cursor) -> Result<Option<Piece<'a>>> {
        while let Some(pair) = self.pairing.pairs.get(cursor.pair) {
            let (index, after) = (cursor.pair, cursor.after.take());
            let only = self.changed.and_then(|changed| changed.of(index));
            let equal = self.resume.equal_after(pair.name(), &after);
            let range = match &equal {
                Some((range, _)) => range.clone(),
                None if pair.has_ranges && only.is_none() => self.range_after(pair, after)?,
                None => Range::default(),
            };
            cursor.after.clone_from(&range.through);
            cursor.pair += usize::from(range.through.is_none());

            let conditions = match (equal, only) {
                (Some((_, rows)), _) => {
                    self.count(index, rows);
                    continue;
                }
                (_, Some(keys)) if keys.is_empty() => continue,
                (_, Some(keys)) if pair.has_plain_key => key_lists(pair, keys)?,
                _ => vec![range.condition(&pair.shape.schema)],
            };
            return Ok(Some(Piece { pair: index, range, conditions, only }));
        }
        Ok(None)
    }

    fn range_after(&self, pair: &Pair<'_>, after: Option<Vec<String>>) -> Result<Range> {
        let own = &pair.sources[0].table.schema;
        let columns: Vec<_> = own.handle_key.iter().map(|at| own.columns[*at].clone()).collect();
        let order: Vec<_> = columns.iter().map(|column| quote_name(&column.name)).collect();
        let keys = Table::new(TableSchema { columns, ..(**own).clone() }.into())?;
        let mut range = Range { after, through: None };
        let clauses = format!(
            "WHERE {} ORDER BY {} LIMIT {}, 1",
            range.condition(&pair.shape.schema),
            order.iter().map(|name| format!("{}.{name}", own.name)).collect::<Vec<_>>().join(", "),
            self.request.chunk_rows - 1,
        );
        self.source.read(&keys, &clauses, &mut |batch| {
            for change in batch.changes() {
                let values = batch.row(change).values().zip(&keys.schema.columns);
                range.through = Some(
                    values.map(|(value, column)| sql::literal(value, &column.ty, false)).collect(),
                );
            }
            Ok(())
        })?;
        // A key whose literal does not compare equal to it would never be passed.
        range.through.take_if(|through| Some(&*through) == range.after.as_ref());
        Ok(range)
    }
}

impl Range {
    fn condition(&self, shape: &TableSchema) -> String {
        // Spelled out, since servers use no index for a comparison of whole rows.
        let beyond = |bound: &[String], sign: &str, last_sign: &str| {
            let parts = shape.columns.iter().zip(bound).rev();
            parts.fold(String::new(), |rest, (column, value)| {
                match (quote_name(&column.name), &*rest) {
                    (name, "") => format!("{name} {last_sign} {value}"),
                    (name, _) => format!("({name} {sign} {value} OR {name} = {value} AND {rest})"),
                }
            })
        };
        let after = self.after.as_deref().map_or("TRUE".to_owned(), |key| beyond(key, ">", ">"));
        let through =
            self.through.as_deref().map_or("TRUE".to_owned(), |key| beyond(key, "<", "<="));
        format!("{after} AND {through}")
    }
}

fn key_lists(pair: &Pair<'_>, keys: &HashSet<Vec<u8>>) -> Result<Vec<String>> {
    let conditions = keys.iter().map(|key| sql::condition(pair, key, pair.key_length));
    let conditions = conditions.collect::<Result<Vec<_>>>()?;
    Ok(conditions.chunks(KEYS_IN_A_QUERY).map(|some| some.join(" OR ")).collect())
}
