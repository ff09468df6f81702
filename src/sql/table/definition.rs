//! Everything that a CREATE TABLE says, with nothing left to inherit or to infer.

use std::collections::BTreeMap;

use super::{Expression, Partitioning};
use crate::{
    model::{ColumnType, TableName},
    sql::{collation::Encoding, session::same_name},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::sql) struct Table {
    pub(in crate::sql) fields: Vec<Field>,
    pub(in crate::sql) last_field_id: u32,
    /// Oldest first.
    pub(in crate::sql) indexes: Vec<Index>,
    pub(in crate::sql) foreign_keys: Vec<ForeignKey>,
    pub(in crate::sql) checks: Vec<Check>,
    /// MariaDB's application-time period. That of system time follows from the fields.
    pub(in crate::sql) period: Option<Period>,
    /// The default for new columns. None if it came from a database whose own is unknown.
    pub(in crate::sql) encoding: Option<Encoding>,
    /// Values as SQL, by the option's name in upper case.
    pub(in crate::sql) options: BTreeMap<String, String>,
    pub(in crate::sql) partitioning: Option<Partitioning>,
}

/// A column, whether it is exported or not.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::sql) struct Field {
    pub(in crate::sql) id: u32,
    pub(in crate::sql) name: String,
    pub(in crate::sql) ty: ColumnType,
    /// Of text, ENUM and SET. The last two can do without, if it is unknown.
    pub(in crate::sql) encoding: Option<Encoding>,
    pub(in crate::sql) nullable: bool,
    pub(in crate::sql) default: Option<DefaultValue>,
    pub(in crate::sql) on_update_now: bool,
    pub(in crate::sql) auto_increment: bool,
    pub(in crate::sql) generated: Option<Generated>,
    pub(in crate::sql) invisible: bool,
    pub(in crate::sql) compressed: bool,
    /// MariaDB keeps a column's CHECK with the column.
    pub(in crate::sql) check: Option<Expression>,
    /// Attributes that shape no row, such as COMMENT and SRID, as SQL by their keyword.
    pub(in crate::sql) attributes: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::sql) enum DefaultValue {
    /// Spelled as the server shows it, with TIMESTAMP in UTC.
    Text(String),
    Bytes(Vec<u8>),
    Now,
    Expression(Expression),
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::sql) enum Generated {
    Virtual(Expression),
    Stored(Expression),
    /// The bounds of MariaDB's system time. They are `implicit` if the server added them.
    RowStart {
        implicit: bool,
    },
    RowEnd {
        implicit: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::sql) struct Index {
    /// Empty until the server's naming rule has been applied.
    pub(in crate::sql) name: String,
    pub(in crate::sql) kind: IndexKind,
    pub(in crate::sql) parts: Vec<KeyPart>,
    /// USING HASH. On MariaDB a unique index of this kind has a hidden column.
    pub(in crate::sql) hash: bool,
    /// Made for a foreign key, and dropped without a word once another index can serve it.
    pub(in crate::sql) implied: bool,
    /// As SQL, by their keyword.
    pub(in crate::sql) options: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sql) enum IndexKind {
    Primary,
    Unique,
    Plain,
    Fulltext,
    Spatial,
    Vector,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::sql) struct KeyPart {
    pub(in crate::sql) source: KeySource,
    pub(in crate::sql) prefix: Option<u32>,
    pub(in crate::sql) descending: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::sql) enum KeySource {
    Column(String),
    /// MySQL adds a hidden virtual column for each of these.
    Expression(Expression),
    /// The table's period, WITHOUT OVERLAPS.
    Period,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::sql) struct ForeignKey {
    /// Empty until the server's naming rule has been applied.
    pub(in crate::sql) name: String,
    pub(in crate::sql) columns: Vec<String>,
    pub(in crate::sql) parent: TableName,
    pub(in crate::sql) parent_columns: Vec<String>,
    /// MATCH, ON DELETE and ON UPDATE, as SQL.
    pub(in crate::sql) actions: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::sql) struct Check {
    /// Empty until the server's naming rule has been applied.
    pub(in crate::sql) name: String,
    pub(in crate::sql) condition: Expression,
    pub(in crate::sql) enforced: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::sql) struct Period {
    pub(in crate::sql) name: String,
    pub(in crate::sql) start: String,
    pub(in crate::sql) end: String,
}

impl Table {
    pub(in crate::sql) fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| same_name(&field.name, name))
    }

    pub(in crate::sql) fn index(&self, name: &str) -> Option<&Index> {
        self.indexes.iter().find(|index| same_name(&index.name, name))
    }

    pub(in crate::sql) fn row_start(&self) -> Option<&Field> {
        self.fields.iter().find(|field| matches!(field.generated, Some(Generated::RowStart { .. })))
    }

    pub(in crate::sql) fn row_end(&self) -> Option<&Field> {
        self.fields.iter().find(|field| matches!(field.generated, Some(Generated::RowEnd { .. })))
    }

    pub(in crate::sql) fn is_system_versioned(&self) -> bool {
        self.row_end().is_some()
    }

    pub(in crate::sql) fn has_engine(&self, engine: &str) -> bool {
        self.options.get("ENGINE").is_some_and(|name| name.eq_ignore_ascii_case(engine))
    }

    /// Gives each column the id that `known` has for its name, or else one that it has not used.
    pub(in crate::sql) fn adopt_ids(&mut self, known: &Self) {
        self.last_field_id = known.last_field_id;
        for field in &mut self.fields {
            field.id = known.field(&field.name).map_or(0, |known| known.id);
        }
        self.number_new_fields();
    }

    pub(super) fn number_new_fields(&mut self) {
        for field in self.fields.iter_mut().filter(|field| field.id == 0) {
            self.last_field_id = self.last_field_id.saturating_add(1);
            field.id = self.last_field_id;
        }
    }
}

impl Field {
    pub(in crate::sql) fn new(name: String, ty: ColumnType) -> Self {
        Self {
            id: 0,
            name,
            ty,
            encoding: None,
            nullable: true,
            default: None,
            on_update_now: false,
            auto_increment: false,
            generated: None,
            invisible: false,
            compressed: false,
            check: None,
            attributes: BTreeMap::new(),
        }
    }

    pub(in crate::sql) fn is_implicit(&self) -> bool {
        matches!(
            self.generated,
            Some(Generated::RowStart { implicit: true } | Generated::RowEnd { implicit: true })
        )
    }

    pub(in crate::sql) fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expression> {
        let generated = match &mut self.generated {
            Some(Generated::Virtual(expression) | Generated::Stored(expression)) => {
                Some(expression)
            }
            _ => None,
        };
        let default = match &mut self.default {
            Some(DefaultValue::Expression(expression)) => Some(expression),
            _ => None,
        };
        generated.into_iter().chain(default).chain(&mut self.check)
    }
}

impl Index {
    pub(in crate::sql) fn new(name: String, kind: IndexKind, parts: Vec<KeyPart>) -> Self {
        Self { name, kind, parts, hash: false, implied: false, options: BTreeMap::new() }
    }

    pub(in crate::sql) fn is_unique(&self) -> bool {
        matches!(self.kind, IndexKind::Primary | IndexKind::Unique)
    }
}

impl KeyPart {
    pub(in crate::sql) fn whole(column: &str) -> Self {
        Self { source: KeySource::Column(column.to_owned()), prefix: None, descending: false }
    }

    pub(in crate::sql) fn column(&self) -> Option<&str> {
        match &self.source {
            KeySource::Column(name) => Some(name),
            _ => None,
        }
    }
}
