//! The shape of a table's rows, as the rest of the program sees it.

use std::collections::BTreeSet;

use super::{Field, Generated, Index, IndexKind, KeySource, Table, definition::DefaultValue};
use crate::{
    model::{Column, ColumnType, Filler, TableName, TableSchema, big_endian},
    sql::session::{Dialect, same_name},
};

impl Table {
    pub(in crate::sql) fn schema(&self, name: &TableName, dialect: Dialect) -> TableSchema {
        let mut columns = Vec::new();
        let mut logged = Vec::new();
        for field in &self.fields {
            let exported = !matches!(field.generated, Some(Generated::Virtual(_)));
            logged.push(exported.then_some(columns.len()));
            columns.extend(exported.then(|| field.column()));
        }
        logged.resize(logged.len() + self.hidden_index_columns(dialect), None);

        let mut primary_key = Vec::new();
        let mut handle_key: Option<Vec<usize>> = None;
        let mut unique_columns = BTreeSet::new();
        for index in self.indexes.iter().filter(|index| index.is_unique()) {
            let position = |name| columns.iter().position(|column| same_name(&column.name, name));
            let parts: Vec<_> =
                self.key_columns(index).into_iter().map(|name| position(name?)).collect();
            let key: Vec<usize> = parts.iter().copied().flatten().collect();
            unique_columns.extend(key.iter().copied());
            let identifies =
                key.len() == parts.len() && key.iter().all(|&at| !columns[at].nullable);
            if index.kind == IndexKind::Primary {
                primary_key = key;
            } else if identifies && handle_key.as_ref().is_none_or(|best| key.len() < best.len()) {
                handle_key = Some(key);
            }
        }
        TableSchema {
            name: name.clone(),
            columns,
            logged,
            handle_key: match handle_key {
                Some(key) if primary_key.is_empty() => key,
                _ => primary_key.clone(),
            },
            primary_key,
            unique_columns: unique_columns.into_iter().collect(),
            create_statement: self.create_statement(name, dialect.mariadb),
        }
    }

    /// The columns of a unique index, with those that MariaDB adds. None for an expression.
    fn key_columns<'a>(&'a self, index: &'a Index) -> Vec<Option<&'a str>> {
        let declared = index.parts.iter().filter(|part| part.source != KeySource::Period);
        let mut names: Vec<_> = declared.map(|part| part.column()).collect();
        let has_period = names.len() < index.parts.len();
        if let Some((start, end)) = self.row_start().zip(self.row_end())
            && !names.contains(&Some(&start.name))
            && !names.contains(&Some(&end.name))
        {
            names.push(Some(&end.name));
        }
        if let Some(period) = self.period.as_ref().filter(|_| has_period) {
            names.extend([Some(period.end.as_str()), Some(period.start.as_str())]);
        }
        names
    }
}

impl Field {
    fn column(&self) -> Column {
        let default = self.default.as_ref().map(|default| match default {
            DefaultValue::Text(text) => text.clone(),
            DefaultValue::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            DefaultValue::Now => "CURRENT_TIMESTAMP".to_owned(),
            DefaultValue::Expression(expression) => expression.to_string(),
        });
        let (name, ty) = (self.name.clone(), self.ty.clone());
        Column { id: self.id, name, ty, nullable: self.nullable, default, filler: self.filler() }
    }

    fn filler(&self) -> Filler {
        use ColumnType::*;
        let hex = |bytes: &[u8]| hex_simd::encode_to_string(bytes, hex_simd::AsciiCase::Lower);
        let zero = |whole: &str, digits: u8| match digits {
            0 => whole.to_owned(),
            _ => format!("{whole}.{}", "0".repeat(digits.into())),
        };
        if self.auto_increment || self.generated.is_some() {
            return Filler::Unknown;
        }
        Filler::Value(match (&self.default, &self.ty) {
            (Some(DefaultValue::Now | DefaultValue::Expression(_)), _) => return Filler::Unknown,
            (Some(DefaultValue::Text(text)), _) => text.clone(),
            (Some(DefaultValue::Bytes(bytes)), Bit { .. }) => big_endian(bytes).to_string(),
            (Some(DefaultValue::Bytes(bytes)), _) => hex(bytes),
            (None, _) if self.nullable => return Filler::Null,
            (None, Int { .. } | Float { .. } | Double { .. } | Bit { .. } | Year) => "0".to_owned(),
            (None, Decimal { scale, .. }) => zero("0", *scale),
            (None, Date) => "0000-00-00".to_owned(),
            (None, Time { fraction }) => zero("00:00:00", *fraction),
            (None, DateTime { fraction } | Timestamp { fraction }) => {
                zero("0000-00-00 00:00:00", *fraction)
            }
            (None, Binary { length }) => "00".repeat(*length as usize),
            (None, Enum { members }) => members.first().cloned().unwrap_or_default(),
            (None, Json) => "null".to_owned(),
            (None, Geometry { .. } | Vector { .. } | Uuid | Inet4 | Inet6) => {
                return Filler::Unknown;
            }
            (None, _) => String::new(),
        })
    }
}
