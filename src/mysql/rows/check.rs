//! Compares a table map with the tracked schema, so that drift stops the feed.

use super::{TableMap, storage::Storage, table_map::MappedColumn};
use crate::{
    charset::decode_text,
    model::{Charset, Column, ColumnType, TableSchema},
    mysql::version::Dialect,
    sql::{charset_of_collation, same_name},
};

/// The storage of each logged column, completed with what only the schema knows.
pub(super) fn storages(map: &TableMap, schema: &TableSchema) -> Result<Vec<Storage>, String> {
    if let Some(code) = map.unknown_type {
        let position = map.columns.len() + 1;
        return Err(format!("column {position} has type code {code}, which lakefeed cannot read"));
    }
    let (logged, tracked) = (map.columns.len(), schema.logged.len());
    if logged != tracked {
        return Err(format!("the binlog has {logged} columns, but the schema has {tracked}"));
    }
    if !schema.logged.iter().flatten().copied().eq(0..schema.columns.len()) {
        return Err("the schema exports columns that the binlog does not hold".to_owned());
    }
    let storage = |(index, (mapped, slot)): (usize, (&MappedColumn, &Option<usize>))| match slot {
        Some(slot) => {
            let column = &schema.columns[*slot];
            compare(mapped, column, map.dialect).map_err(|(logged, tracked)| {
                let name = &column.name;
                format!("column `{name}` is {logged} in the binlog, but {tracked} in the schema")
            })
        }
        None if map.hides_length(mapped) => Err(format!(
            "column {} is virtual and {}, whose length MariaDB does not log",
            index + 1,
            mapped.storage
        )),
        None => Ok(mapped.storage),
    };
    map.columns.iter().zip(&schema.logged).enumerate().map(storage).collect()
}

/// What the binlog says, and what the schema says.
type Difference = (String, String);

fn same<T: PartialEq>(logged: T, tracked: T, say: impl Fn(T) -> String) -> Result<(), Difference> {
    if logged == tracked { Ok(()) } else { Err((say(logged), say(tracked))) }
}

fn compare(
    mapped: &MappedColumn,
    column: &Column,
    dialect: Dialect,
) -> Result<Storage, Difference> {
    use ColumnType as T;
    if let Some(name) = mapped.name.as_ref().filter(|name| !same_name(name, &column.name)) {
        return Err((format!("named `{name}`"), format!("named `{}`", column.name)));
    }
    let storage = expected_storage(&column.ty, mapped.storage, dialect);
    if !storage.is_old_temporal() {
        same(mapped.storage, storage, |storage| storage.to_string())?;
    }
    let say = |yes: &'static str, no: &'static str| move |is| if is { yes } else { no }.to_owned();
    same(mapped.nullable, column.nullable, say("nullable", "NOT NULL"))?;

    let logged_charset = mapped.collation.and_then(charset_of_collation);
    let same_charset = |tracked: Charset| {
        same(logged_charset.unwrap_or(tracked), tracked, |charset| charset.name().to_owned())
    };
    match &column.ty {
        T::Int { unsigned, .. }
        | T::Decimal { unsigned, .. }
        | T::Float { unsigned, .. }
        | T::Double { unsigned, .. } => {
            same(mapped.unsigned.unwrap_or(*unsigned), *unsigned, say("unsigned", "signed"))
        }
        T::Char { charset, .. } | T::VarChar { charset, .. } | T::Text { charset, .. } => {
            same_charset(*charset)
        }
        T::Binary { .. } | T::VarBinary { .. } | T::Blob { .. } | T::Uuid | T::Inet4 | T::Inet6 => {
            same_charset(Charset::BINARY)
        }
        T::Enum { members } | T::Set { members } => same_members(mapped, logged_charset, members),
        T::Vector { dimensions } => {
            let tracked = u64::from(*dimensions);
            same(mapped.dimensions.unwrap_or(tracked), tracked, |n| format!("vector({n})"))
        }
        _ => Ok(()),
    }?;
    Ok(storage)
}

fn same_members(
    mapped: &MappedColumn,
    charset: Option<Charset>,
    tracked: &[String],
) -> Result<(), Difference> {
    let Some(logged) = &mapped.members else { return Ok(()) };
    same(logged.len(), tracked.len(), |count| format!("of {count} members"))?;
    // Binary members have no one spelling to compare.
    let Some(charset) = charset.filter(|&charset| charset != Charset::BINARY) else {
        return Ok(());
    };
    logged.iter().zip(tracked).zip(1..).try_for_each(|((logged, tracked), nth)| {
        same(&decode_text(charset, logged), tracked, |text| format!("'{text}' as member {nth}"))
    })
}

/// How a server stores `ty`. Where it has a choice, `logged` shows which it made.
fn expected_storage(ty: &ColumnType, logged: Storage, dialect: Dialect) -> Storage {
    use {ColumnType as T, Storage as S};
    let compressed = logged.is_compressed();
    let bytes = |length: u32, charset: Charset| {
        let header = u32::from(compressed);
        let bytes = length.saturating_mul(charset.max_char_bytes()).saturating_add(header);
        bytes.try_into().unwrap_or(u16::MAX)
    };
    let old = |fraction| fraction == 0 || (dialect == Dialect::MariaDb && fraction <= 6);
    match (ty, logged) {
        (&T::Time { fraction }, S::OldTime { .. }) if old(fraction) => S::OldTime { fraction },
        (&T::DateTime { fraction }, S::OldDateTime { .. }) if old(fraction) => {
            S::OldDateTime { fraction }
        }
        (&T::Timestamp { fraction }, S::OldTimestamp { .. }) if old(fraction) => {
            S::OldTimestamp { fraction }
        }
        (T::Geometry { .. }, S::Geometry { .. }) | (T::Vector { .. }, S::Vector { .. }) => logged,
        (&T::Int { size, .. }, _) => S::Int { bytes: [1, 2, 3, 4, 8][size as usize] },
        (&T::Decimal { precision, scale, .. }, _) => S::Decimal { precision, scale },
        (T::Float { .. }, _) => S::Float,
        (T::Double { .. }, _) => S::Double,
        (&T::Bit { bits }, _) => S::Bit { bits },
        (T::Year, _) => S::Year,
        (T::Date, _) => S::Date,
        (&T::Time { fraction }, _) => S::Time { fraction },
        (&T::DateTime { fraction }, _) => S::DateTime { fraction },
        (&T::Timestamp { fraction }, _) => S::Timestamp { fraction },
        (&T::Char { length, charset }, _) => S::Char { bytes: bytes(length, charset) },
        (&T::Binary { length }, _) => S::Char { bytes: bytes(length, Charset::BINARY) },
        (&T::VarChar { length, charset }, _) => {
            S::VarChar { bytes: bytes(length, charset), compressed }
        }
        (&T::VarBinary { length }, _) => {
            S::VarChar { bytes: bytes(length, Charset::BINARY), compressed }
        }
        (&T::Text { size, .. } | &T::Blob { size }, _) => {
            S::Blob { prefix: size as u8 + 1, compressed }
        }
        (T::Enum { members }, _) => S::Enum { bytes: if members.len() < 256 { 1 } else { 2 } },
        (T::Set { members }, _) => match members.len().div_ceil(8) {
            bytes @ ..=4 => S::Set { bytes: bytes as u8 },
            _ => S::Set { bytes: 8 },
        },
        (T::Json, _) => S::Json { prefix: 4 },
        (T::Geometry { .. }, _) => S::Geometry { prefix: 4 },
        (T::Vector { .. }, _) => S::Vector { prefix: 4 },
        (T::Uuid | T::Inet6, _) => S::Char { bytes: 16 },
        (T::Inet4, _) => S::Char { bytes: 4 },
    }
}
