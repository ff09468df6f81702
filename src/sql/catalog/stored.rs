//! The form in which a catalog is kept in a lake, for good.
//!
//! Definitions are kept as SQL, so the form does not change with the structs that hold them.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::state::{Catalog, Entry, TableOrView, view_schema};
use crate::{
    model::TableName,
    sql::{quote::quote_name, session::Dialect, table::Table},
};

const VERSION: u32 = 1;

/// The definitions of all databases, tables and views at one place in a binlog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct StoredCatalog {
    /// The version of this form: 1.
    version: u32,
    dialect: Dialect,
    /// A CREATE DATABASE for each. It names no charset if that is unknown.
    databases: Vec<String>,
    tables: Vec<StoredTable>,
}

/// A table or a view.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct StoredTable {
    database: String,
    table: String,
    /// The table may exist, but its definition is unknown. `create` is the last that was known.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unknown: bool,
    /// Its CREATE TABLE or CREATE VIEW. Empty for a view of which only the name is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    create: Option<String>,
    /// The id of each column in table order. Absent if they count up from 1 and none is dropped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    column_ids: Vec<u32>,
    /// The highest id ever given. Present with `column-ids`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last_column_id: Option<u32>,
    /// Indexes that the server made for a foreign key, and may drop unasked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    implied_indexes: Vec<String>,
}

impl Catalog {
    pub(crate) fn to_stored(&self) -> StoredCatalog {
        let databases = self.state().databases.iter().map(|(name, encoding)| match encoding {
            Some(encoding) => format!("CREATE DATABASE {} {encoding}", quote_name(name)),
            None => format!("CREATE DATABASE {}", quote_name(name)),
        });
        let tables = self.state().entries.iter().map(|(name, entry)| self.store_entry(name, entry));
        StoredCatalog {
            version: VERSION,
            dialect: self.dialect(),
            databases: databases.collect(),
            tables: tables.collect(),
        }
    }

    fn store_entry(&self, name: &TableName, entry: &Entry) -> StoredTable {
        let (schema, table) = match entry {
            Entry::Table(table, schema) => (Some(Arc::clone(schema)), Some(table)),
            Entry::View(view) => (Some(view_schema(name, Some(view))), None),
            Entry::Unknown(last) => {
                let schema = last.as_ref().map(|last| last.schema(name, self.dialect()));
                (schema.map(Arc::new), last.as_ref())
            }
        };
        let mut stored = StoredTable {
            database: name.database.clone(),
            table: name.table.clone(),
            unknown: matches!(entry, Entry::Unknown(_)),
            create: schema.map(|schema| schema.create_statement.clone()),
            ..StoredTable::default()
        };
        if let Some(table) = table {
            let ids = table.fields.iter().map(|field| field.id);
            if !ids.clone().eq(1..=table.last_field_id) {
                (stored.column_ids, stored.last_column_id) =
                    (ids.collect(), Some(table.last_field_id));
            }
            let implied = table.indexes.iter().filter(|index| index.implied);
            stored.implied_indexes = implied.map(|index| index.name.clone()).collect();
        }
        stored
    }

    pub(crate) fn from_stored(stored: StoredCatalog) -> Result<Self, String> {
        if stored.version != VERSION {
            let version = stored.version;
            return Err(format!(
                "the catalog is of version {version}, and only {VERSION} can be read"
            ));
        }
        let mut catalog = Self::new(stored.dialect);
        for create in &stored.databases {
            catalog
                .define_database(create)
                .map_err(|reason| format!("a stored database: {reason}"))?;
        }
        for table in &stored.tables {
            let name = catalog.fold_name(TableName::new(&table.database, &table.table));
            catalog
                .load_entry(&name, table)
                .map_err(|reason| format!("the stored {name}: {reason}"))?;
        }
        Ok(catalog)
    }

    fn load_entry(&mut self, name: &TableName, stored: &StoredTable) -> Result<(), String> {
        if stored.create.as_deref() == Some("") {
            self.name_view(name);
            return Ok(());
        }
        // A definition that names no charset did not know it, whatever its database knows now.
        match stored.create.as_ref().map(|create| self.read_definition(name, create, None)) {
            Some(Ok(TableOrView::View(view))) => drop(self.put_view(name, Arc::new(view))),
            Some(Ok(TableOrView::Table(table))) => {
                drop(self.put_table(name, stored.complete(*table)?))
            }
            Some(Err(reason)) if !stored.unknown => return Err(reason),
            _ => self.forget(name),
        }
        if stored.unknown {
            self.forget(name);
        }
        Ok(())
    }
}

impl StoredTable {
    /// Adds what SQL cannot say.
    fn complete(&self, mut table: Table) -> Result<Table, String> {
        if let Some(last) = self.last_column_id {
            let in_range = self.column_ids.iter().all(|id| (1..=last).contains(id));
            if !in_range || self.column_ids.len() != table.fields.len() {
                return Err("its column ids do not fit its columns".to_owned());
            }
            table.fields.iter_mut().zip(&self.column_ids).for_each(|(field, id)| field.id = *id);
            table.last_field_id = last;
        }
        // Every index that the table had is listed, so any other was implied just now.
        table.indexes.retain(|index| !index.implied);
        for index in &mut table.indexes {
            index.implied = self.implied_indexes.contains(&index.name);
        }
        Ok(table)
    }
}
