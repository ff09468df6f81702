//! Shards merged into one table.
//!
//! The table has every column that any shard has, each wide enough for all. So an ALTER that adds
//! or widens reaches it with the first shard, and one that drops or narrows with the last.

mod fit;
mod join;
mod types;

use std::sync::Arc;

use imbl::OrdMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) use fit::Fit;

use super::{
    Transform,
    mask::Methods,
    stored::{self, StoredTable},
};
use crate::{
    model::{Charset, Column, ColumnType, CommitTs, Error, Filler, Result, TableName, TableSchema},
    sql::{quote_name, same_name},
};

#[derive(Clone)]
pub(super) struct Merged {
    /// Before it is masked.
    pub(super) schema: Arc<TableSchema>,
    pub(super) methods: Methods,
    /// When its version began. Nothing until the next row or statement begins one.
    pub(super) since: Option<CommitTs>,
    /// Whether it may hold rows of a table that is no longer among its shards.
    pub(super) has_orphans: bool,
    slots: Vec<Slot>,
    last_id: u32,
    shards: OrdMap<TableName, Shard>,
}

/// A column of the merged table, as far as its shards do not determine it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Slot {
    id: u32,
    name: String,
    /// What the rows of a shard without it get: the same that its ALTER will give them.
    filler: Filler,
}

#[derive(Clone)]
struct Shard {
    schema: Arc<TableSchema>,
    /// The slot of each of its columns, and then of each that names it.
    slots: Vec<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct StoredMerged {
    table: StoredTable,
    methods: Methods,
    since: Option<CommitTs>,
    has_orphans: bool,
    slots: Vec<Slot>,
    last_id: u32,
    /// Each with the slots of its columns.
    shards: Vec<(StoredTable, Vec<u32>)>,
}

impl Merged {
    /// It has no columns until shards are placed in it and joined.
    pub(super) fn new(name: TableName) -> Self {
        Self {
            schema: Arc::new(super::rows::bare_table(name, Vec::new())),
            methods: Vec::new(),
            since: None,
            has_orphans: false,
            slots: Vec::new(),
            last_id: 0,
            shards: OrdMap::new(),
        }
    }

    pub(super) fn shard(&self, name: &TableName) -> Option<&Arc<TableSchema>> {
        self.shards.get(name).map(|shard| &shard.schema)
    }

    pub(super) fn shards(&self) -> impl Iterator<Item = &Arc<TableSchema>> {
        self.shards.values().map(|shard| &shard.schema)
    }

    /// Whether all of its rows are this shard's.
    pub(super) fn is_only(&self, shard: &TableName) -> bool {
        !self.has_orphans && self.shards.keys().eq([shard])
    }

    /// The shard's rows stay, and so the table's shape does too.
    pub(super) fn remove(&mut self, shard: &TableName) {
        self.has_orphans |= self.shards.remove(shard).is_some();
    }

    /// Takes in a shard's new shape, in place of that of `was`. Its columns are recognised by their
    /// ids if a statement led from one to the other, and else by their names. [`Self::join`] must
    /// follow.
    pub(super) fn place(
        &mut self,
        transform: &Transform,
        schema: &Arc<TableSchema>,
        was: &TableName,
        by_id: bool,
    ) -> Result<()> {
        let (old, columns) = (self.shards.remove(was), with_shard_columns(transform, schema)?);
        let kept = |column: &Column| {
            let old = old.as_ref()?;
            let is_same = |old: &Column| {
                if by_id { old.id == column.id } else { same_name(&old.name, &column.name) }
            };
            old.schema.columns.iter().zip(&old.slots).find(|(old, _)| is_same(old))
        };
        let mut slots = Vec::from_iter(columns.iter().map(|c| kept(c).map_or(0, |(_, id)| *id)));
        for column in &columns {
            if let Some((old, id)) = kept(column).filter(|(old, _)| old.name != column.name) {
                self.rename(*id, &old.name, &column.name, &schema.name)?;
            }
        }
        for (at, column) in columns.iter().enumerate() {
            if slots[at] == 0 {
                let is_added = by_id && old.is_some() && at < schema.columns.len();
                slots[at] = self.slot_for(column, &slots, is_added.then_some(&schema.name))?;
            }
        }
        self.shards.insert(schema.name.clone(), Shard { schema: schema.clone(), slots });
        Ok(())
    }

    /// The first shard to rename a column renames it for all.
    fn rename(&mut self, id: u32, from: &str, to: &str, shard: &TableName) -> Result<()> {
        match self.slots.iter_mut().find(|slot| slot.id == id) {
            Some(slot) if same_name(&slot.name, from) => slot.name = to.to_owned(),
            Some(slot) if !same_name(&slot.name, to) => {
                let [from, to, other] = [from, to, &slot.name].map(quote_name);
                let why = format!("one renames {from} to {to}, and the other to {other}");
                return Err(self.conflict(shard, self.holder(id), &why));
            }
            _ => {}
        }
        Ok(())
    }

    /// `added_to` is the shard, if it had rows without the column.
    fn slot_for(
        &mut self,
        column: &Column,
        taken: &[u32],
        added_to: Option<&TableName>,
    ) -> Result<u32> {
        let named = self.slots.iter().map(|slot| (&slot.name, &slot.id));
        // A shard that lags may know it by an earlier name.
        let lagging = self
            .shards
            .values()
            .flat_map(|s| s.schema.columns.iter().map(|c| &c.name).zip(&s.slots));
        let found = named
            .chain(lagging)
            .find(|(name, id)| same_name(name, &column.name) && !taken.contains(id));
        let Some(slot) = found.and_then(|(_, id)| self.slots.iter().find(|slot| slot.id == *id))
        else {
            if let Some(shard) = added_to.filter(|_| column.filler == Filler::Unknown) {
                let (name, table) = (quote_name(&column.name), &self.schema.name);
                tracing::warn!(
                    "{shard} fills {name} by itself, so the earlier rows of {table} lack those values"
                );
            }
            self.last_id += 1;
            let (name, filler) = (column.name.clone(), column.filler.clone());
            self.slots.push(Slot { id: self.last_id, name, filler });
            return Ok(self.last_id);
        };
        match added_to {
            Some(shard) if !join::fills_alike(column, &slot.filler) => {
                let why = format!("they add {} with different defaults", quote_name(&column.name));
                Err(self.conflict(shard, self.holder(slot.id), &why))
            }
            _ => Ok(slot.id),
        }
    }

    /// A shard that has the slot, or else the table itself.
    fn holder(&self, id: u32) -> &TableName {
        let holder = self.shards.iter().find(|(_, shard)| shard.slots.contains(&id));
        holder.map_or(&self.schema.name, |(name, _)| name)
    }

    fn conflict(&self, a: &TableName, b: &TableName, why: &str) -> Error {
        Error::usage(
            format!("{a} and {b} cannot be merged into {}: {why}", self.schema.name),
            "route one of them elsewhere. Or make the shards agree, and have them read afresh \
             with `lakefeed resnapshot --storage SINK-URI --tables DB.TABLE`",
        )
    }

    pub(super) fn to_stored(&self) -> StoredMerged {
        let shard = |shard: &Shard| (StoredTable::of(&shard.schema), shard.slots.clone());
        StoredMerged {
            table: StoredTable::of(&self.schema),
            methods: self.methods.clone(),
            since: self.since,
            has_orphans: self.has_orphans,
            slots: self.slots.clone(),
            last_id: self.last_id,
            shards: self.shards.values().map(shard).collect(),
        }
    }

    pub(super) fn restore(stored: StoredMerged) -> Result<Self> {
        let StoredMerged { table, methods, since, has_orphans, slots, last_id, shards } = stored;
        let shard = |(table, slots): (StoredTable, Vec<u32>)| {
            let schema = table.into_schema()?;
            let is_whole = slots.len() >= schema.columns.len();
            is_whole
                .then(|| (schema.name.clone(), Shard { schema, slots }))
                .ok_or_else(stored::unreadable)
        };
        let (schema, shards) =
            (table.into_schema()?, shards.into_iter().map(shard).collect::<Result<_>>()?);
        if methods.len() != schema.columns.len() {
            return Err(stored::unreadable());
        }
        Ok(Self { schema, methods, since, has_orphans, slots, last_id, shards })
    }
}

/// The names of the columns that name this shard, and their values.
fn shard_values<'a>(transform: &'a Transform, shard: &'a TableName) -> Vec<(&'a str, &'a str)> {
    transform.router.route(shard).shard_columns.map(|columns| columns.of(shard)).unwrap_or_default()
}

fn with_shard_columns(transform: &Transform, shard: &TableSchema) -> Result<Vec<Column>> {
    let mut columns = shard.columns.clone();
    for (name, _) in shard_values(transform, &shard.name) {
        if columns.iter().any(|column| same_name(&column.name, name)) {
            return Err(Error::usage(
                format!("{} already has a column {}", shard.name, quote_name(name)),
                "give `schema-column` or `table-column` another name",
            ));
        }
        columns.push(Column {
            id: 0,
            name: name.to_owned(),
            ty: ColumnType::VarChar { length: 64, charset: Charset::UTF8MB4 },
            nullable: false,
            default: None,
            filler: Filler::Unknown,
        });
    }
    Ok(columns)
}
