//! Works the merged table out from its shards.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{Merged, Shard, types::widest, with_shard_columns};
use crate::{
    config::MaskMethod,
    format::spell_value,
    model::{Column, Filler, Result, TableName, TableSchema},
    sql::{Definition, quote_name, same_name, type_sql},
    transform::{
        Transform,
        rows::{bare_table, with_filler},
        stored::is_same,
    },
};

/// One slot, over the shards so far.
struct Joined<'a> {
    column: Column,
    method: Option<MaskMethod>,
    /// The first shard that has it, and its name and type there.
    model: (&'a Arc<TableSchema>, Column),
    shards: usize,
}

impl Merged {
    /// Returns whether the table has changed.
    pub(in crate::transform) fn join(&mut self, transform: &Transform) -> Result<bool> {
        let shards = self.shards.clone();
        let Some(first) = shards.values().next() else { return Ok(false) };
        let mut by_slot = HashMap::new();
        for shard in shards.values() {
            self.join_columns(transform, shard, &mut by_slot)?;
        }
        self.slots.retain(|slot| by_slot.contains_key(&slot.id));
        let mut joined: Vec<Joined<'_>> = Vec::new();
        for slot in &self.slots {
            let Some(mut next) = by_slot.remove(&slot.id) else { continue };
            if let Some(other) =
                joined.iter().find(|other| same_name(&other.column.name, &slot.name))
            {
                let why = format!("they have different columns named {}", quote_name(&slot.name));
                return Err(self.conflict(&other.model.0.name, &next.model.0.name, &why));
            }
            let column = &mut next.column;
            (column.id, column.name, column.filler) =
                (slot.id, slot.name.clone(), slot.filler.clone());
            column.nullable |= next.shards < shards.len() && with_filler(column, |_| ()).is_none();
            joined.push(next);
        }

        let columns = joined.iter().map(|joined| joined.column.clone()).collect();
        let mut schema = bare_table(self.schema.name.clone(), columns);
        schema.handle_key = self.key(&schema.columns)?;
        schema.unique_columns =
            BTreeSet::from_iter(schema.handle_key.clone()).into_iter().collect();
        if shards.values().all(|shard| !shard.schema.primary_key.is_empty()) {
            schema.primary_key.clone_from(&schema.handle_key);
        }
        schema.create_statement = define(&schema, &joined, first).create_statement();
        let (schema, methods) = (Arc::new(schema), Vec::from_iter(joined.iter().map(|j| j.method)));
        let has_changed = !is_same(&schema, &self.schema) || methods != self.methods;
        if has_changed {
            (self.schema, self.methods) = (schema, methods);
        }
        Ok(has_changed)
    }

    fn join_columns<'a>(
        &self,
        transform: &Transform,
        shard: &'a Shard,
        by_slot: &mut HashMap<u32, Joined<'a>>,
    ) -> Result<()> {
        let methods = transform.methods(&shard.schema)?.into_iter().chain(std::iter::repeat(None));
        let columns = with_shard_columns(transform, &shard.schema)?;
        for ((column, method), id) in columns.into_iter().zip(methods).zip(&shard.slots) {
            let Some(joined) = by_slot.get_mut(id) else {
                let model = (&shard.schema, column.clone());
                by_slot.insert(*id, Joined { column, method, model, shards: 1 });
                continue;
            };
            let (model, theirs) = &joined.model;
            let conflict = |a: String, b: String| {
                let why =
                    format!("{} is {a} in one and {b} in the other", quote_name(&column.name));
                self.conflict(&model.name, &shard.schema.name, &why)
            };
            if method != joined.method {
                let [a, b] = [joined.method, method]
                    .map(|m| m.map_or("not masked".into(), |m| m.to_string()));
                return Err(conflict(a, b));
            }
            joined.column.ty = widest(&joined.column.ty, &column.ty)
                .ok_or_else(|| conflict(type_sql(&theirs.ty), type_sql(&column.ty)))?;
            joined.column.nullable |= column.nullable;
            joined.shards += 1;
        }
        Ok(())
    }

    /// The longest key, which must take in every other. None while any shard has none.
    fn key(&self, columns: &[Column]) -> Result<Vec<usize>> {
        if self.shards().any(|shard| shard.handle_key.is_empty()) {
            return Ok(Vec::new());
        }
        let keys = self.shards.iter().map(|(name, Shard { schema, slots })| {
            let places = schema.handle_key.iter().copied().chain(schema.columns.len()..slots.len());
            let key = places.filter_map(|at| columns.iter().position(|c| c.id == slots[at]));
            (name, Vec::from_iter(key))
        });
        let keys: Vec<(&TableName, Vec<usize>)> = keys.collect();
        let Some((owner, longest)) = keys.iter().rev().max_by_key(|(_, key)| key.len()) else {
            return Ok(Vec::new());
        };
        let is_whole = longest.iter().all(|&at| !columns[at].nullable);
        let misfit = keys.iter().find(|(_, key)| {
            !key.iter().all(|at| longest.contains(at)) || !is_whole && key.len() < longest.len()
        });
        let Some((other, key)) = misfit else { return Ok(longest.clone()) };
        let [a, b] = [longest, key].map(|key| {
            Vec::from_iter(key.iter().map(|&at| quote_name(&columns[at].name))).join(", ")
        });
        Err(self.conflict(owner, other, &format!("their keys are ({a}) and ({b})")))
    }
}

fn define(schema: &TableSchema, joined: &[Joined<'_>], first: &Shard) -> Definition {
    let mut models = HashMap::new();
    for model in joined.iter().map(|joined| joined.model.0).chain([&first.schema]) {
        models.entry(&model.name).or_insert_with(|| Definition::of(model));
    }
    let names = first.schema.columns.iter().zip(&first.slots).filter_map(|(own, id)| {
        Some((&*own.name, &*schema.columns.iter().find(|column| column.id == *id)?.name))
    });
    let model = |at: usize| {
        let (shard, column) = &joined[at].model;
        Some((&models[&shard.name], &*column.name))
    };
    Definition::plain(schema, model, Some((&models[&first.schema.name], &Vec::from_iter(names))))
}

/// Whether adding `column` gives a table's rows what `filler` does, as far as that can be told.
pub(super) fn fills_alike(column: &Column, filler: &Filler) -> bool {
    let spelled = |filler: &Filler| {
        let (column, mut text) = (Column { filler: filler.clone(), ..column.clone() }, Vec::new());
        with_filler(&column, |value| spell_value(&mut text, &column.ty, value)).map(|()| text)
    };
    // A filler of another type is left for the types to be compared.
    let is_foreign = matches!(filler, Filler::Value(_)) && spelled(filler).is_none();
    is_foreign || spelled(&column.filler) == spelled(filler)
}
