//! Writes the CREATE TABLE that a table map with full metadata describes.

use super::{TableMap, storage::Storage, table_map::MappedColumn};
use crate::{
    charset::decode_text,
    model::Charset,
    sql::{charset_of_collation, quote_name},
};

/// For the default `sql_mode`, without the database's name.
pub(super) fn statement(map: &TableMap) -> Option<String> {
    let mut parts = Vec::new();
    for column in &map.columns {
        let name = quote_name(column.name.as_ref()?);
        let ty = column_type(column, column.collation.and_then(charset_of_collation))?;
        let null = if column.nullable { "NULL" } else { "NOT NULL" };
        let invisible = if column.invisible { " INVISIBLE" } else { "" };
        parts.push(format!("{name} {ty} {null}{invisible}"));
    }
    let key_part = |&(column, prefix): &(usize, u64)| {
        let name = quote_name(map.columns[column].name.as_ref()?);
        Some(if prefix == 0 { name } else { format!("{name}({prefix})") })
    };
    let key: Vec<_> = map.primary_key.iter().map(key_part).collect::<Option<_>>()?;
    if !key.is_empty() {
        parts.push(format!("PRIMARY KEY ({})", key.join(",")));
    }
    Some(format!("CREATE TABLE {} (\n  {}\n)", quote_name(&map.name.table), parts.join(",\n  ")))
}

fn column_type(column: &MappedColumn, charset: Option<Charset>) -> Option<String> {
    let number =
        |name: &str| Some(name.to_owned() + if column.unsigned? { " unsigned" } else { "" });
    let string = |binary: String, text: String| match charset? {
        Charset::BINARY => Some(binary),
        charset => Some(format!("{text} CHARACTER SET {}", charset.name())),
    };
    let sized = |prefix, bytes: u16| {
        let length = u32::from(bytes) / charset?.max_char_bytes();
        string(format!("{prefix}binary({length})"), format!("{prefix}char({length})"))
    };
    let listed = |name| {
        let charset = charset?;
        let literal = |member: &Vec<u8>| {
            format!("'{}'", decode_text(charset, member).replace('\\', "\\\\").replace('\'', "''"))
        };
        let members: Vec<_> = column.members.as_ref()?.iter().map(literal).collect();
        Some(format!("{name}({}) CHARACTER SET {}", members.join(","), charset.name()))
    };
    Some(match column.storage {
        Storage::Int { bytes: 1 } => number("tinyint")?,
        Storage::Int { bytes: 2 } => number("smallint")?,
        Storage::Int { bytes: 3 } => number("mediumint")?,
        Storage::Int { bytes: 4 } => number("int")?,
        Storage::Int { .. } => number("bigint")?,
        Storage::Float | Storage::Double | Storage::Decimal { .. } => {
            number(&column.storage.to_string())?
        }
        // These print as their SQL names.
        Storage::Bit { .. }
        | Storage::Year
        | Storage::Date
        | Storage::Time { .. }
        | Storage::DateTime { .. }
        | Storage::Timestamp { .. }
        | Storage::Json { .. } => column.storage.to_string(),
        Storage::OldTime { .. } => "time".to_owned(),
        Storage::OldDateTime { .. } => "datetime".to_owned(),
        Storage::OldTimestamp { .. } => "timestamp".to_owned(),
        Storage::Char { bytes } => sized("", bytes)?,
        Storage::VarChar { bytes, compressed } => {
            sized("var", bytes.checked_sub(compressed.into())?)?
        }
        Storage::Blob { prefix, .. } => {
            let size = ["tiny", "", "medium", "long"][usize::from(prefix) - 1];
            string(format!("{size}blob"), format!("{size}text"))?
        }
        Storage::Enum { .. } => listed("enum")?,
        Storage::Set { .. } => listed("set")?,
        Storage::Geometry { .. } => column.shape.unwrap_or("geometry").to_owned(),
        Storage::Vector { .. } => format!("vector({})", column.dimensions?),
    })
}
