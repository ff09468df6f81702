//! A table's definition, edited for a sink that gets other columns than the source has.

use crate::{
    model::{Charset, Column, ColumnType, Filler, TableName, TableSchema},
    sql::{
        catalog::read_table,
        collation::Encoding,
        session::{Dialect, same_name},
        table::{
            DefaultValue, Expression, Field, Generated, Index, IndexKind, KeyPart, KeySource, Table,
        },
    },
};

const ASCII_BIN: u16 = 65;
const UTF8MB4_BIN: u16 = 46;
/// A longer masked column is indexed by its start, which depends on all of the value.
const MAX_INDEXED_LENGTH: u32 = 128;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Definition {
    pub(super) name: TableName,
    pub(super) table: Table,
    pub(super) mariadb: bool,
}

impl Definition {
    /// Fields that are not exported have the id 0. Without a `create_statement` that can be read,
    /// there are only the columns and the primary key.
    pub(crate) fn of(schema: &TableSchema) -> Self {
        let read = |(mariadb, version)| {
            let dialect = Dialect { mariadb, version, lower_case_table_names: 0 };
            let table = read_table(&schema.name, &schema.create_statement, dialect)?;
            Some(Self { name: schema.name.clone(), table, mariadb })
        };
        // A schema does not say what server it is from, but only that one spells it alike.
        let mut readings = [(false, 90_000), (true, 110_800)].into_iter().filter_map(read);
        let is_alike = |read: &Self| schema.create_statement.starts_with(&read.create_statement());
        let found = readings.clone().find(is_alike).or_else(|| readings.next());
        let mut definition = found.unwrap_or_else(|| Self::plain(schema, |_| None, None));
        for field in &mut definition.table.fields {
            let column = schema.columns.iter().find(|column| same_name(&column.name, &field.name));
            field.id = column.map_or(0, |column| column.id);
        }
        definition
    }

    /// The index of the schema's AUTO_INCREMENT column, if it exports one.
    pub(crate) fn counter_of(schema: &TableSchema) -> Option<usize> {
        let definition =
            schema.create_statement.contains("AUTO_INCREMENT").then(|| Self::of(schema))?;
        let field = definition.table.fields.iter().find(|field| field.auto_increment)?;
        schema.columns.iter().position(|column| same_name(&column.name, &field.name))
    }

    pub(crate) fn is_system_versioned(schema: &TableSchema) -> bool {
        schema.create_statement.contains("VERSIONING")
            && Self::of(schema).table.is_system_versioned()
    }

    /// With an AUTO_INCREMENT that gives out no id up to `highest`.
    pub(crate) fn counting_above(mut self, highest: u64) -> Self {
        let next = self.table.options.entry("AUTO_INCREMENT".to_owned()).or_default();
        *next = next.parse::<u64>().unwrap_or(0).max(highest.saturating_add(1)).to_string();
        self
    }

    /// A table with the columns and the key of `schema`, in which the server works nothing out and
    /// enforces nothing else. `model` gives a column's collation, default and comment. The options
    /// and indexes are those of `like`, with its columns' names in `schema`.
    pub(crate) fn plain<'a>(
        schema: &TableSchema,
        model: impl Fn(usize) -> Option<(&'a Self, &'a str)>,
        like: Option<(&Self, &[(&str, &str)])>,
    ) -> Self {
        let field = |(at, column): (usize, &Column)| {
            let model = model(at).and_then(|(definition, name)| definition.table.field(name));
            plain_field(column, model)
        };
        let fields = schema.columns.iter().enumerate().map(field).collect();
        let mut table = Table { fields, ..Table::default() };
        let mut key = Vec::from_iter(
            schema.handle_key.iter().map(|&at| KeyPart::whole(&schema.columns[at].name)),
        );
        if let Some((like, names)) = like {
            table.encoding.clone_from(&like.table.encoding);
            let options = like.table.options.iter().map(|(k, v)| (k.clone(), v.clone()));
            let is_kept = |name: &str| matches!(name, "ENGINE" | "ROW_FORMAT" | "COMMENT");
            table.options = options.filter(|(name, _)| is_kept(name)).collect();
            for index in like.table.indexes.iter().filter_map(|index| renamed(index, names)) {
                for part in key.iter_mut().filter(|_| index.is_unique()) {
                    let same = index.parts.iter().find(|other| other.source == part.source);
                    part.prefix = part.prefix.or(same.and_then(|same| same.prefix));
                }
                let is_ordinary = matches!(index.kind, IndexKind::Unique | IndexKind::Plain);
                if is_ordinary && !index.hash {
                    table.indexes.push(Index { kind: IndexKind::Plain, implied: false, ..index });
                }
            }
        }
        if !key.is_empty() {
            let (name, kind) = match schema.primary_key.is_empty() {
                true => ("lakefeed_key", IndexKind::Unique),
                false => ("PRIMARY", IndexKind::Primary),
            };
            table.indexes.insert(0, Index::new(name.to_owned(), kind, key));
        }
        let fields = &table.fields;
        for part in table.indexes.iter_mut().flat_map(|index| &mut index.parts) {
            let is_part = |field: &&Field| part.column() == Some(&field.name);
            if fields.iter().find(is_part).is_some_and(|field| is_long(&field.ty)) {
                part.prefix = part.prefix.or(Some(MAX_INDEXED_LENGTH));
            }
        }
        Self { name: schema.name.clone(), table, mariadb: false }
    }

    pub(crate) fn create_statement(&self) -> String {
        self.table.create_statement(&self.name, self.mariadb)
    }

    pub(crate) fn is_partitioned(&self) -> bool {
        self.table.partitioning.is_some()
    }

    /// Virtual ones too.
    pub(crate) fn column_names(&self) -> impl Iterator<Item = &str> {
        self.table.fields.iter().map(|field| &*field.name)
    }

    /// Each column of a foreign key, with the table and the column that it refers to.
    pub(crate) fn references(&self) -> impl Iterator<Item = (&str, &TableName, &str)> {
        self.table.foreign_keys.iter().flat_map(|key| {
            let pairs = key.columns.iter().zip(&key.parent_columns);
            pairs.map(|(column, theirs)| (&**column, &key.parent, &**theirs))
        })
    }

    /// The other columns whose values the server works out from these, directly or not.
    pub(crate) fn derived_from(&self, columns: &[String]) -> Vec<String> {
        let mut sources = columns.to_vec();
        while let Some(field) = self.table.fields.iter().find(|field| {
            !sources.contains(&field.name)
                && formula(field).is_some_and(|formula| formula.mentions_any(&sources))
        }) {
            sources.push(field.name.clone());
        }
        sources.split_off(columns.len())
    }

    /// By their places among the foreign keys.
    pub(crate) fn drop_foreign_keys(&mut self, places: &[usize]) {
        let mut at = 0..;
        self.table.foreign_keys.retain(|_| at.next().is_none_or(|at| !places.contains(&at)));
    }

    /// The places of the foreign keys whose parent and its columns meet `test`.
    pub(crate) fn foreign_keys_to(
        &self,
        test: impl Fn(&TableName, &[String]) -> bool,
    ) -> Vec<usize> {
        let keys = self.table.foreign_keys.iter().enumerate();
        keys.filter(|(_, key)| test(&key.parent, &key.parent_columns)).map(|(at, _)| at).collect()
    }

    /// Gives the columns of these names their masked form, and removes whatever needs their true
    /// values. The error is a column that bounds a period.
    pub(crate) fn mask(&mut self, columns: &[&Column]) -> Result<(), String> {
        let masked = Vec::from_iter(columns.iter().map(|column| column.name.clone()));
        let derived = self.derived_from(&masked);
        let gone = [&masked[..], &derived[..]].concat();
        let is_in = |names: &[String], name: &str| names.iter().any(|n| same_name(n, name));
        let has_any = |index: &Index, names: &[String]| {
            index.parts.iter().any(|part| part.column().is_some_and(|name| is_in(names, name)))
        };
        let table = &mut self.table;
        let bounds = table.row_start().into_iter().chain(table.row_end()).map(|field| &field.name);
        let period = table.period.iter().flat_map(|period| [&period.start, &period.end]);
        if let Some(bound) = bounds.chain(period).find(|name| is_in(&masked, name)) {
            return Err(bound.clone());
        }

        let masks_key = table.indexes.iter().any(|i| i.is_unique() && has_any(i, &gone));
        table.partitioning.take_if(|by| {
            // KEY () is by the table's key.
            let is_by_key = by.scheme.0.replace(' ', "").ends_with("()");
            is_by_key && masks_key || by.scheme.mentions_any(&gone) || by.rest.mentions_any(&gone)
        });
        table.checks.retain(|check| !check.condition.mentions_any(&gone));
        table.foreign_keys.retain(|key| !key.columns.iter().any(|name| is_in(&gone, name)));
        table.indexes.retain(|index| {
            let computes = |part: &KeyPart| {
                matches!(&part.source, KeySource::Expression(formula) if formula.mentions_any(&gone))
            };
            let is_ordinary = index.is_unique() || index.kind == IndexKind::Plain;
            !has_any(index, if is_ordinary { &derived } else { &gone })
                && !index.parts.iter().any(computes)
        });
        table.fields.retain(|field| !is_in(&derived, &field.name));
        for field in &mut table.fields {
            field.check.take_if(|check| check.mentions_any(&gone));
            let Some(column) = columns.iter().find(|c| same_name(&c.name, &field.name)) else {
                continue;
            };
            if field.auto_increment {
                table.options.remove("AUTO_INCREMENT");
            }
            let is_retyped = column.ty != field.ty;
            let model = Field {
                default: None,
                encoding: field.encoding.take().filter(|_| !is_retyped),
                ..field.clone()
            };
            *field = Field { invisible: field.invisible, ..plain_field(column, Some(&model)) };
            // Rows that a target has when the column is added must get the masked value too.
            if let (Filler::Value(text), false) = (&column.filler, is_long(&column.ty)) {
                field.default = Some(DefaultValue::Text(text.clone()));
            }
            let is_short = matches!(
                column.ty,
                ColumnType::Char { length, .. } | ColumnType::VarChar { length, .. }
                    if length <= MAX_INDEXED_LENGTH
            );
            let parts = table.indexes.iter_mut().flat_map(|index| &mut index.parts);
            for part in parts.filter(|part| is_retyped && part.column() == Some(&field.name)) {
                part.prefix = (!is_short).then_some(MAX_INDEXED_LENGTH);
            }
        }
        Ok(())
    }
}

fn formula(field: &Field) -> Option<&Expression> {
    match (&field.generated, &field.default) {
        (Some(Generated::Virtual(formula) | Generated::Stored(formula)), _)
        | (_, Some(DefaultValue::Expression(formula))) => Some(formula),
        _ => None,
    }
}

/// Such a column takes no literal as its default, and is indexed only by a prefix.
fn is_long(ty: &ColumnType) -> bool {
    matches!(ty, ColumnType::Text { .. } | ColumnType::Blob { .. })
}

fn plain_field(column: &Column, model: Option<&Field>) -> Field {
    let mut field = Field::new(column.name.clone(), column.ty.clone());
    (field.id, field.nullable) = (column.id, column.nullable);
    let charset = match column.ty {
        ColumnType::Char { charset, .. }
        | ColumnType::VarChar { charset, .. }
        | ColumnType::Text { charset, .. } => Some(charset),
        ColumnType::Enum { .. } | ColumnType::Set { .. } => Some(Charset::UTF8MB4),
        _ => None,
    };
    field.encoding = charset.and_then(|charset| {
        let kept = model.and_then(|model| {
            model
                .encoding
                .clone()
                .filter(|encoding| model.ty == column.ty || encoding.charset == charset)
        });
        kept.or(Encoding::of_id(if charset == Charset::ASCII { ASCII_BIN } else { UTF8MB4_BIN }))
    });
    if let Some(model) = model {
        field.default = model.default.clone().filter(|default| {
            !matches!(default, DefaultValue::Expression(_)) && !is_long(&column.ty)
        });
        field.attributes = model.attributes.clone();
        field.attributes.retain(|keyword, _| keyword == "COMMENT");
    }
    field
}

/// Nothing if a part of it is not among the pairs of old and new `names`.
fn renamed(index: &Index, names: &[(&str, &str)]) -> Option<Index> {
    let part = |part: &KeyPart| {
        let (_, new) = names.iter().find(|(old, _)| part.column() == Some(old))?;
        Some(KeyPart { source: KeySource::Column((*new).to_owned()), ..part.clone() })
    };
    Some(Index { parts: index.parts.iter().map(part).collect::<Option<_>>()?, ..index.clone() })
}
