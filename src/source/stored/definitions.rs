//! Table definitions for changes that others wrote: followed through DDL where there is any, and
//! otherwise made from what a file says of its columns.

use std::{path::Path, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{
    format::mysql_type,
    model::{BlobSize, Charset, ColumnType, Error, TableName, TableSchema},
    source::schema_file,
    sql::{Catalog, Dialect, Effect, Session, Statement, parse, quote_name},
};

/// TiDB and Canal do not say which server they follow.
const DIALECT: Dialect = Dialect { mariadb: false, version: 80400, lower_case_table_names: 0 };
const UTF8MB4_BIN: u16 = 46;

/// Cloning it takes constant time.
#[derive(Clone)]
pub(in crate::source) struct Definitions(Catalog);

/// A column as a file describes it.
pub(in crate::source) struct Described<'a> {
    pub(in crate::source) name: &'a str,
    /// As in a CREATE TABLE, but perhaps bare: without its length, digits or members.
    pub(in crate::source) ty: String,
    pub(in crate::source) nullable: bool,
}

impl Definitions {
    pub(in crate::source) fn new() -> Self {
        Self(Catalog::new(DIALECT))
    }

    /// From the output of mysqldump, if there is any.
    pub(in crate::source) fn supplied(path: Option<&Path>) -> Result<Self, Error> {
        let Some(path) = path else { return Ok(Self::new()) };
        schema_file::read(path, DIALECT).map(|(_, catalog)| Self(catalog))
    }

    /// The `Arc` is the same until the table changes.
    pub(in crate::source) fn table(&self, name: &TableName) -> Option<Arc<TableSchema>> {
        self.0.table(name)
    }

    /// Nothing if the statement is not recognised.
    pub(in crate::source) fn apply(&mut self, database: &str, query: &str) -> Option<Vec<Effect>> {
        match statement(database, query) {
            Statement::Ddl(ddl) => {
                ddl.reshapes().iter().for_each(|table| self.assume_database(table));
                Some(self.0.apply(&ddl))
            }
            Statement::Unknown(_) => None,
            _ => Some(Vec::new()),
        }
    }

    /// The first table that a statement changes: for a rename, under its old name.
    pub(in crate::source) fn first_table(database: &str, query: &str) -> Option<TableName> {
        let Statement::Ddl(ddl) = statement(database, query) else { return None };
        ddl.reshapes().into_iter().next()
    }

    /// A table that names no charset is of no use without its database's.
    fn assume_database(&mut self, table: &TableName) {
        let name = quote_name(&table.database);
        let query = format!("CREATE DATABASE IF NOT EXISTS {name} CHARSET utf8mb4");
        if let Statement::Ddl(ddl) = statement("", &query) {
            self.0.apply(&ddl);
        }
    }

    /// Takes over a definition from other definitions.
    pub(in crate::source) fn adopt(&mut self, schema: &TableSchema) -> Option<Arc<TableSchema>> {
        self.assume_database(&schema.name);
        self.0.define_table(&schema.name, &schema.create_statement).ok()
    }

    /// Columns keep the ids that they had under the same name.
    pub(in crate::source) fn define(
        &mut self,
        table: &TableName,
        columns: &[Described<'_>],
        primary_key: &[&str],
    ) -> Result<Arc<TableSchema>, String> {
        let definition = |column: &Described<'_>| {
            let (name, null) = (quote_name(column.name), if column.nullable { "" } else { "NOT" });
            column.column_type().ok_or_else(|| format!("the type of {name} is not understood"))?;
            Ok(format!("{name} {} {null} NULL", column.roomy_type()))
        };
        let mut parts = columns.iter().map(definition).collect::<Result<Vec<_>, String>>()?;
        if !primary_key.is_empty() {
            let names: Vec<_> = primary_key.iter().map(|name| quote_name(name)).collect();
            parts.push(format!("PRIMARY KEY ({})", names.join(", ")));
        }
        self.assume_database(table);
        self.0
            .define_table(table, &format!("CREATE TABLE t ({}) CHARSET utf8mb4", parts.join(", ")))
    }

    /// As the rows have it: TiDB writes a vector as text, such as `[1,2]`.
    pub(in crate::source) fn as_written(schema: &TableSchema) -> TableSchema {
        let mut schema = schema.clone();
        for column in &mut schema.columns {
            if let ColumnType::Vector { .. } = column.ty {
                column.ty = ColumnType::Text { size: BlobSize::Long, charset: Charset::UTF8MB4 };
            }
        }
        schema
    }
}

fn statement(database: &str, query: &str) -> Statement {
    let session = Session {
        database: Some(database.to_owned()).filter(|name| !name.is_empty()),
        server_collation: Some(UTF8MB4_BIN),
        explicit_defaults_for_timestamp: Some(true),
        ..Session::default()
    };
    parse(query, &session, DIALECT)
}

impl Described<'_> {
    /// The type's name in lower case, if nothing in brackets follows it.
    pub(in crate::source) fn bare_name(&self) -> Option<String> {
        self.ty.split(' ').next().filter(|_| !self.ty.contains('(')).map(str::to_lowercase)
    }

    /// A bare type gets room for any value. Without members, an ENUM or a SET is kept as its text.
    fn roomy_type(&self) -> &str {
        match self.bare_name().as_deref() {
            Some("char") => "char(255)",
            Some("varchar" | "enum" | "set") => "varchar(16383)",
            Some("binary" | "varbinary") => "varbinary(65535)",
            Some("bit") => "bit(64)",
            Some("vector") => "longtext",
            _ => &self.ty,
        }
    }

    /// Nothing unless the text is one type, with no other column or key smuggled in after it.
    fn column_type(&self) -> Option<ColumnType> {
        let create = format!("CREATE TABLE t (c {}, d INT) CHARSET utf8mb4", self.roomy_type());
        let schema = Catalog::new(DIALECT).define_table(&TableName::new("d", "t"), &create).ok()?;
        let [column, _] = &schema.columns[..] else { return None };
        schema.unique_columns.is_empty().then(|| column.ty.clone())
    }

    /// Whether a column of the `known` type could be described so.
    pub(in crate::source) fn agrees_with(&self, known: &ColumnType) -> bool {
        use ColumnType::{Double, Float, Int};
        let Some(said) = self.column_type() else { return false };
        let bare_name = self.bare_name();
        // Display widths come and go with the server's version.
        let in_full =
            bare_name.is_none() && !matches!(said, Int { .. } | Float { .. } | Double { .. });
        let spell = |ty| mysql_type(ty, in_full).replace(" zerofill", "");
        spell(known) == spell(&said)
            || bare_name.is_some_and(|name| name == known.name() && name != said.name())
    }
}

impl Serialize for Definitions {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.0.to_stored().serialize(to)
    }
}

impl<'de> Deserialize<'de> for Definitions {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Catalog::from_stored(Deserialize::deserialize(from)?).map(Self).map_err(de::Error::custom)
    }
}
