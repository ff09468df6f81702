//! A table as it should stand on another server, which has to hold the exported rows.

use crate::{
    model::{BlobSize, Column, ColumnType, TableName, TableSchema},
    sql::{
        Catalog,
        catalog::TableOrView,
        collation::Encoding,
        quote::quote_name,
        session::{Dialect, same_name},
        table::{Field, Generated, Index, IndexKind, KeyPart, KeySource, Table},
    },
};

/// Places on the disks of the server that the definition came from.
const LOCAL_OPTIONS: [&str; 4] = ["DATA DIRECTORY", "INDEX DIRECTORY", "TABLESPACE", "STORAGE"];
/// The options that mean the same to every engine.
const PORTABLE_OPTIONS: [&str; 3] = ["AUTO_INCREMENT", "COMMENT", "SEQUENCE"];

#[derive(Clone, Debug)]
pub(crate) struct Blueprint {
    pub(super) name: TableName,
    pub(super) table: Table,
    /// Of the server where it stands.
    pub(super) dialect: Dialect,
}

impl Blueprint {
    /// Takes a CREATE TABLE as it is, under `name`.
    pub(crate) fn read(name: &TableName, create: &str, dialect: Dialect) -> Result<Self, String> {
        match Catalog::new(dialect).read_definition(name, create, None)? {
            TableOrView::Table(table) => Ok(Self { name: name.clone(), table: *table, dialect }),
            TableOrView::View(_) => Err("it is a view".to_owned()),
        }
    }

    /// An InnoDB table with exactly the schema's columns, whatever a transform has made of them,
    /// and as much of the schema's CREATE TABLE as still fits those.
    pub(crate) fn of(schema: &TableSchema, dialect: Dialect) -> Result<Self, String> {
        let mut blueprint = match schema.create_statement.as_str() {
            "" => Self { name: schema.name.clone(), table: Table::default(), dialect },
            create => Self::read(&schema.name, create, dialect)?,
        };
        let table = &mut blueprint.table;
        if table.is_system_versioned() {
            return Err("it is system-versioned, and SQL cannot write its history".to_owned());
        }
        table.options.retain(|option, _| !LOCAL_OPTIONS.contains(&option.as_str()));
        if !table.has_engine("InnoDB") {
            if table.options.contains_key("ENGINE") {
                table.options.retain(|option, _| PORTABLE_OPTIONS.contains(&option.as_str()));
            }
            table.options.insert("ENGINE".to_owned(), "InnoDB".to_owned());
        }
        let changed = table.take_columns(&schema.columns);
        table.forget_uses_of(&changed);
        table.take_keys(schema);
        Ok(blueprint)
    }

    pub(crate) fn name(&self) -> &TableName {
        &self.name
    }

    /// Without the database's name.
    pub(crate) fn create_statement(&self) -> String {
        self.table.create_statement(&self.name, self.dialect.mariadb)
    }

    pub(crate) fn is_generated(&self, column: &str) -> bool {
        self.table.field(column).is_some_and(|field| field.generated.is_some())
    }

    /// Why `found` cannot take this table's rows unaltered, when they are looked up by `key`.
    /// It may have further columns and indexes.
    pub(crate) fn misfit(&self, found: &Self, key: &[String]) -> Option<String> {
        if !found.table.has_engine("InnoDB") {
            return Some("its engine is not InnoDB".to_owned());
        }
        if found.table.is_system_versioned() {
            return Some("it is system-versioned".to_owned());
        }
        for field in self.table.fields.iter().filter(|field| field.generated.is_none()) {
            let name = quote_name(&field.name);
            match found.table.field(&field.name) {
                None => return Some(format!("it has no column {name}")),
                Some(there) if there.generated.is_some() => {
                    return Some(format!("its column {name} is generated"));
                }
                Some(there) if !is_alike(&field.ty, &there.ty) => {
                    let ty = self.table.field_sql(field, self.dialect.mariadb);
                    return Some(format!("its column {name} has another type than in {ty}"));
                }
                Some(_) => {}
            }
        }
        let lacks_key = !key.is_empty() && !found.table.has_unique_key_within(key);
        lacks_key.then(|| {
            let names = Vec::from_iter(key.iter().map(|name| quote_name(name)));
            format!("it has no unique key on {}", names.join(", "))
        })
    }
}

/// Whether the two store the same values.
pub(super) fn is_alike(a: &ColumnType, b: &ColumnType) -> bool {
    use ColumnType::*;
    match (a, b) {
        (Int { size, unsigned, .. }, Int { size: other, unsigned: sign, .. }) => {
            (size, unsigned) == (other, sign)
        }
        // MariaDB's JSON.
        (Json, Text { size: BlobSize::Long, .. }) | (Text { size: BlobSize::Long, .. }, Json) => {
            true
        }
        // A server shows a four-byte character in a member as `?`.
        (Enum { members }, Enum { members: others })
        | (Set { members }, Set { members: others }) => {
            members.len() == others.len()
                && members.iter().zip(others).all(|(a, b)| a == b || b.contains('?'))
        }
        _ => a == b,
    }
}

/// Nothing unless the table has a unique index of this name, all of whose parts are columns.
#[cfg(feature = "kafka")]
pub(crate) fn unique_index_columns(schema: &TableSchema, name: &str) -> Option<Vec<String>> {
    // A schema does not say which kind of server it is from.
    let Blueprint { table, .. } =
        [(false, 80_400), (true, 101_100)].into_iter().find_map(|(mariadb, version)| {
            let dialect = Dialect { mariadb, version, lower_case_table_names: 0 };
            Blueprint::read(&schema.name, &schema.create_statement, dialect).ok()
        })?;
    let index =
        table.indexes.iter().find(|index| index.is_unique() && same_name(&index.name, name))?;
    index.parts.iter().map(|part| part.column().map(str::to_owned)).collect()
}

/// Text compares bytewise, since it may be a digest or a ciphertext.
fn plain_field(column: &Column) -> Field {
    use ColumnType::{Char, Text, VarChar};
    let encoding = match column.ty {
        Char { charset, .. } | VarChar { charset, .. } | Text { charset, .. } => {
            Some(Encoding { charset, collation: format!("{}_bin", charset.name()) })
        }
        _ => None,
    };
    let field = Field::new(column.name.clone(), column.ty.clone());
    Field { encoding, nullable: column.nullable, ..field }
}

impl Table {
    /// Returns the names of the fields that have gone or have another type.
    fn take_columns(&mut self, columns: &[Column]) -> Vec<String> {
        let mut changed = Vec::new();
        self.fields.retain_mut(|field| {
            let column = columns.iter().find(|column| same_name(&column.name, &field.name));
            match column {
                None if matches!(field.generated, Some(Generated::Virtual(_))) => return true,
                Some(column) if is_alike(&column.ty, &field.ty) => {
                    field.nullable |= column.nullable && field.generated.is_none();
                    return true;
                }
                Some(column) => *field = plain_field(column),
                None => {}
            }
            changed.push(field.name.clone());
            column.is_some()
        });
        let mut next = 0;
        for column in columns {
            match self.fields.iter().position(|field| same_name(&field.name, &column.name)) {
                Some(at) => next = at + 1,
                None => {
                    self.fields.insert(next, plain_field(column));
                    next += 1;
                }
            }
        }
        // A generated column can rest only on earlier ones, so one pass finds them all.
        self.fields.retain_mut(|field| {
            let is_virtual = matches!(field.generated, Some(Generated::Virtual(_)));
            if field.expressions_mut().any(|expression| expression.mentions_any(&changed)) {
                (field.generated, field.default, field.check) = (None, None, None);
                changed.extend(is_virtual.then(|| field.name.clone()));
                return !is_virtual;
            }
            true
        });
        changed
    }

    fn forget_uses_of(&mut self, changed: &[String]) {
        let is_changed = |name: &String| changed.iter().any(|other| same_name(other, name));
        self.indexes.retain(|index| {
            !index.parts.iter().any(|part| match &part.source {
                KeySource::Column(name) => is_changed(name),
                KeySource::Expression(expression) => expression.mentions_any(changed),
                KeySource::Period => false,
            })
        });
        self.foreign_keys.retain(|key| !key.columns.iter().any(is_changed));
        self.checks.retain(|check| !check.condition.mentions_any(changed));
        self.partitioning
            .take_if(|by| by.scheme.mentions_any(changed) || by.rest.mentions_any(changed));
    }

    /// Leaves no unique key that the rows could break, and makes sure of the one that finds them.
    fn take_keys(&mut self, schema: &TableSchema) {
        let names = |columns: &[usize]| {
            Vec::from_iter(columns.iter().map(|at| schema.columns[*at].name.clone()))
        };
        let (handle, unique) = (names(&schema.handle_key), names(&schema.unique_columns));
        let is_in = |names: &[String], name: &str| names.iter().any(|n| same_name(n, name));
        let exported = Vec::from_iter(schema.columns.iter().map(|column| column.name.clone()));
        // Columns that a transform has added to the key, such as one that names a shard.
        let is_indexed = |name: &String| {
            let parts = self.indexes.iter().flat_map(|index| &index.parts);
            parts.filter_map(KeyPart::column).any(|part| same_name(part, name))
        };
        let added = Vec::from_iter(handle.iter().filter(|name| !is_indexed(name)));
        for index in self.indexes.iter_mut().filter(|index| index.is_unique()) {
            let mut columns = index.parts.iter().filter_map(KeyPart::column);
            if columns.any(|name| is_in(&exported, name) && !is_in(&unique, name)) {
                index.kind = IndexKind::Plain;
                index.name = index.name.replace("PRIMARY", "was_primary");
            } else if self.period.is_none() {
                index.parts.extend(added.iter().map(|name| KeyPart::whole(name)));
            }
        }
        if !handle.is_empty() && !self.has_unique_key_within(&handle) {
            let parts = handle.iter().map(|name| KeyPart::whole(name)).collect();
            let has_primary = self.indexes.iter().any(|index| index.kind == IndexKind::Primary);
            self.indexes.push(match has_primary || schema.primary_key.is_empty() {
                true => Index::new("lakefeed_key".to_owned(), IndexKind::Unique, parts),
                false => Index::new("PRIMARY".to_owned(), IndexKind::Primary, parts),
            });
        }
        // InnoDB counts only in a column that leads an index.
        for field in &mut self.fields {
            let mut leaders = self.indexes.iter().filter_map(|index| index.parts.first()?.column());
            field.auto_increment &= leaders.any(|name| same_name(name, &field.name));
        }
    }

    fn has_unique_key_within(&self, key: &[String]) -> bool {
        let is_in_key = |part: &KeyPart| match &part.source {
            KeySource::Column(name) => key.iter().any(|column| same_name(column, name)),
            KeySource::Expression(_) => false,
            KeySource::Period => true,
        };
        self.indexes.iter().any(|index| index.is_unique() && index.parts.iter().all(is_in_key))
    }
}
