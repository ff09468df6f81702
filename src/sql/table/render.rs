//! Spells a definition as one CREATE TABLE, which reads back as the same definition.
//!
//! It is meant for a session with `sql_mode=''`, `time_zone='+00:00'` and
//! `explicit_defaults_for_timestamp=ON`.

use super::{
    Check, Field, ForeignKey, Generated, Index, IndexKind, KeyPart, KeySource, Period, Table,
    definition::DefaultValue,
};
use crate::{
    model::{ColumnType, TableName},
    sql::quote::{quote_name, quote_text},
};

fn joined(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    items.into_iter().collect::<Vec<_>>().join(separator)
}

fn names(names: &[String]) -> String {
    joined(names.iter().map(|name| quote_name(name)), ",")
}

fn fraction_sql(fraction: u8) -> String {
    if fraction == 0 { String::new() } else { format!("({fraction})") }
}

/// Without a charset.
pub(crate) fn type_sql(ty: &ColumnType) -> String {
    use ColumnType::*;
    let arguments = match ty {
        Int { width: Some(n), .. } | Bit { bits: n } => format!("({n})"),
        Decimal { precision: m, scale: d, .. }
        | Float { digits: Some((m, d)), .. }
        | Double { digits: Some((m, d)), .. } => format!("({m},{d})"),
        Time { fraction } | DateTime { fraction } | Timestamp { fraction } => {
            fraction_sql(*fraction)
        }
        Char { length, .. }
        | VarChar { length, .. }
        | Binary { length }
        | VarBinary { length }
        | Vector { dimensions: length } => format!("({length})"),
        Enum { members } | Set { members } => {
            format!("({})", joined(members.iter().map(|member| quote_text(member)), ","))
        }
        _ => String::new(),
    };
    let sign = match *ty {
        Int { unsigned, zerofill, .. }
        | Decimal { unsigned, zerofill, .. }
        | Float { unsigned, zerofill, .. }
        | Double { unsigned, zerofill, .. } => match (unsigned, zerofill) {
            (_, true) => " unsigned zerofill",
            (true, _) => " unsigned",
            _ => "",
        },
        _ => "",
    };
    format!("{}{arguments}{sign}", ty.name())
}

impl Table {
    pub(in crate::sql) fn create_statement(&self, name: &TableName, mariadb: bool) -> String {
        let declared = self.fields.iter().filter(|field| !field.is_implicit());
        let mut lines: Vec<_> = declared.map(|field| self.field_sql(field, mariadb)).collect();
        lines.extend(self.period.iter().map(Period::sql));
        if let Some((start, end)) = self.row_start().zip(self.row_end())
            && !end.is_implicit()
        {
            lines.push(period_sql("SYSTEM_TIME", &start.name, &end.name));
        }
        lines.extend(self.indexes.iter().map(|index| self.index_sql(index)));
        lines.extend(self.foreign_keys.iter().map(|key| foreign_key_sql(key, name)));
        lines.extend(self.checks.iter().map(Check::sql));

        let mut tail = vec![")".to_owned()];
        tail.extend(self.options.iter().map(|(option, value)| Self::option_sql(option, value)));
        tail.extend(self.encoding.iter().map(|encoding| format!("DEFAULT {encoding}")));
        tail.extend(self.row_end().map(|_| "WITH SYSTEM VERSIONING".to_owned()));
        tail.extend(self.partitioning.iter().map(ToString::to_string));
        let (name, lines) = (quote_name(&name.table), lines.join(",\n  "));
        format!("CREATE TABLE {name} (\n  {lines}\n{}", tail.join(" "))
    }

    pub(in crate::sql) fn option_sql(option: &str, value: &str) -> String {
        format!("{option}{}{value}", if option == "STORAGE" { " " } else { "=" })
    }

    pub(in crate::sql) fn field_sql(&self, field: &Field, mariadb: bool) -> String {
        let mut words = vec![quote_name(&field.name), type_sql(&field.ty)];
        words.extend(field.compressed.then(|| "COMPRESSED".to_owned()));
        if field.encoding != self.encoding {
            words.extend(field.encoding.iter().map(ToString::to_string));
        }
        words.extend(field.generated.iter().map(|generated| match generated {
            Generated::Virtual(expression) => format!("GENERATED ALWAYS AS ({expression}) VIRTUAL"),
            Generated::Stored(expression) => format!("GENERATED ALWAYS AS ({expression}) STORED"),
            Generated::RowStart { .. } => "GENERATED ALWAYS AS ROW START".to_owned(),
            Generated::RowEnd { .. } => "GENERATED ALWAYS AS ROW END".to_owned(),
        }));
        let (is_timestamp, fraction) = match field.ty {
            ColumnType::Timestamp { fraction } => (true, fraction),
            ColumnType::DateTime { fraction } => (false, fraction),
            _ => (false, 0),
        };
        let now = format!("CURRENT_TIMESTAMP{}", fraction_sql(fraction));
        words.extend(field.auto_increment.then(|| "AUTO_INCREMENT".to_owned()));
        // MariaDB takes neither word on a generated column.
        if !(mariadb && field.generated.is_some()) {
            words.extend((!field.nullable).then(|| "NOT NULL".to_owned()));
            words.extend(
                (field.nullable && (is_timestamp || field.auto_increment))
                    .then(|| "NULL".to_owned()),
            );
        }
        words.extend(field.default.iter().map(|default| match default {
            DefaultValue::Text(text) => format!("DEFAULT {}", quote_text(text)),
            DefaultValue::Bytes(bytes) if bytes.iter().all(u8::is_ascii_graphic) => {
                format!("DEFAULT {}", quote_text(&String::from_utf8_lossy(bytes)))
            }
            DefaultValue::Bytes(bytes) => {
                format!(
                    "DEFAULT X'{}'",
                    hex_simd::encode_to_string(bytes, hex_simd::AsciiCase::Lower)
                )
            }
            DefaultValue::Now => format!("DEFAULT {now}"),
            DefaultValue::Expression(expression) => format!("DEFAULT ({expression})"),
        }));
        words.extend(field.on_update_now.then(|| format!("ON UPDATE {now}")));

        words.extend(field.invisible.then(|| "INVISIBLE".to_owned()));
        words.extend(field.attributes.values().cloned());
        words.extend(field.check.iter().map(|condition| format!("CHECK ({condition})")));
        words.join(" ")
    }

    pub(in crate::sql) fn index_sql(&self, index: &Index) -> String {
        let name = quote_name(&index.name);
        let head = match index.kind {
            IndexKind::Primary => "PRIMARY KEY".to_owned(),
            IndexKind::Unique => format!("UNIQUE KEY {name}"),
            IndexKind::Plain => format!("KEY {name}"),
            IndexKind::Fulltext => format!("FULLTEXT KEY {name}"),
            IndexKind::Spatial => format!("SPATIAL KEY {name}"),
            IndexKind::Vector => format!("VECTOR KEY {name}"),
        };
        let parts = joined(index.parts.iter().map(|part| self.key_part_sql(part)), ",");
        let mut words = vec![format!("{head} ({parts})")];
        words.extend(index.hash.then(|| "USING HASH".to_owned()));
        words.extend(index.options.values().cloned());
        words.join(" ")
    }

    fn key_part_sql(&self, part: &KeyPart) -> String {
        let source = match &part.source {
            KeySource::Column(name) => quote_name(name),
            KeySource::Expression(expression) => format!("({expression})"),
            KeySource::Period => {
                let period = self.period.as_ref().map_or("", |period| &period.name);
                format!("{} WITHOUT OVERLAPS", quote_name(period))
            }
        };
        let prefix = part.prefix.map(|length| format!("({length})")).unwrap_or_default();
        format!("{source}{prefix}{}", if part.descending { " DESC" } else { "" })
    }
}

impl Check {
    pub(in crate::sql) fn sql(&self) -> String {
        let enforced = if self.enforced { "" } else { " NOT ENFORCED" };
        format!("CONSTRAINT {} CHECK ({}){enforced}", quote_name(&self.name), self.condition)
    }
}

impl Period {
    pub(in crate::sql) fn sql(&self) -> String {
        period_sql(&quote_name(&self.name), &self.start, &self.end)
    }
}

fn period_sql(name: &str, start: &str, end: &str) -> String {
    format!("PERIOD FOR {name} ({},{})", quote_name(start), quote_name(end))
}

pub(in crate::sql) fn foreign_key_sql(key: &ForeignKey, child: &TableName) -> String {
    let parent = if key.parent.database == child.database {
        quote_name(&key.parent.table)
    } else {
        key.parent.to_string()
    };
    let (name, columns) = (quote_name(&key.name), names(&key.columns));
    let mut words = vec![format!("CONSTRAINT {name} FOREIGN KEY ({columns}) REFERENCES {parent}")];
    words.extend(
        (!key.parent_columns.is_empty()).then(|| format!("({})", names(&key.parent_columns))),
    );
    words.extend((!key.actions.is_empty()).then(|| key.actions.clone()));
    words.join(" ")
}
