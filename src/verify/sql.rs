//! Encoded rows as SQL, on one line of valid UTF-8, so that it can be shown and kept in a file.

use hex_simd::AsciiCase;

use super::pair::Pair;
use crate::{
    format::decode::row_codec,
    model::{
        ColumnType, CommitTs, Error, Op, Result, RowBatch, RowId, TableSchema, TableVersion, Value,
    },
    sink::mysql::literal,
    sql::quote_name,
};

/// `encoded` holds the first `count` compared columns.
pub(super) fn with_values<T>(
    pair: &Pair<'_>,
    encoded: &[u8],
    count: usize,
    work: impl FnOnce(&[Value<'_>]) -> T,
) -> Result<T> {
    let schema = match &pair.shape.schema {
        whole if whole.columns.len() == count => whole.clone(),
        whole => {
            TableSchema { columns: whole.columns[..count].to_vec(), ..(**whole).clone() }.into()
        }
    };
    let mut batch = RowBatch::new(TableVersion { schema, since: CommitTs::ZERO });
    batch.begin(RowId::nth(CommitTs::ZERO, 0), Op::Insert, 0, 0);
    row_codec::read(encoded, &mut batch)
        .ok_or_else(|| Error::internal("a sorted row is garbled"))?;
    Ok(work(&batch.row(&batch.changes()[0]).values().collect::<Vec<_>>()))
}

pub(super) fn literal(value: Value<'_>, ty: &ColumnType, has_binary_json: bool) -> String {
    match value {
        Value::Bytes(bytes) if ty.is_binary() => {
            format!("X'{}'", hex_simd::encode_to_string(bytes, AsciiCase::Upper))
        }
        _ => on_one_line(|out| literal::write(out, value, ty, has_binary_json)),
    }
}

pub(super) fn literals(pair: &Pair<'_>, encoded: &[u8], count: usize) -> Result<Vec<String>> {
    with_values(pair, encoded, count, |values| {
        let columns = values.iter().zip(&pair.shape.schema.columns).zip(&pair.is_loose_json);
        let literals = columns.map(|((value, column), is_loose_json)| {
            let ty = if *is_loose_json { &ColumnType::Json } else { &column.ty };
            literal(*value, ty, pair.has_binary_json)
        });
        literals.collect()
    })
}

/// It holds for the rows that begin with exactly these values.
pub(super) fn condition(pair: &Pair<'_>, encoded: &[u8], count: usize) -> Result<String> {
    with_values(pair, encoded, count, |values| {
        let columns = values.iter().zip(&pair.shape.schema.columns).zip(&pair.is_loose_json);
        let parts = columns.map(|((value, column), is_loose_json)| {
            let (name, ty) = (quote_name(&column.name), &column.ty);
            match (value, ty) {
                (Value::Bytes(_), _) if *is_loose_json => {
                    let json = literal(*value, &ColumnType::Json, pair.has_binary_json);
                    match pair.has_binary_json {
                        true => format!("{name}=CAST({json} AS JSON)"),
                        false => format!("JSON_EQUALS({name}, {json})"),
                    }
                }
                (Value::Bytes(_), ColumnType::Geometry { .. } | ColumnType::Vector { .. }) => {
                    format!("CAST({name} AS BINARY)={}", literal(*value, ty, false))
                }
                (Value::Bytes(_), _) if ty.is_binary() => {
                    format!("{name}={}", literal(*value, ty, false))
                }
                _ => on_one_line(|out| {
                    literal::write_exact_match(out, &name, *value, ty, pair.has_binary_json)
                }),
            }
        });
        parts.collect::<Vec<_>>().join(" AND ")
    })
}

fn on_one_line(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut sql = Vec::new();
    write(&mut sql);
    String::from_utf8_lossy(&sql).replace('\n', "\\n").replace('\r', "\\r")
}
