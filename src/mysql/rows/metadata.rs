//! The optional fields at the end of a table map. Each lists one fact for one kind of column.

use super::{TableMap, storage::Storage, table_map::MappedColumn};
use crate::{
    model::ColumnType,
    mysql::{
        cursor::{Cursor, Malformed, Parsed, ensure},
        version::Dialect,
    },
};

pub(super) fn read(mut fields: Cursor<'_>, map: &mut TableMap) -> Parsed<()> {
    use Storage::*;
    let mariadb = map.dialect == Dialect::MariaDb;
    let is_number = |s| matches!(s, Int { .. } | Float | Double | Decimal { .. } | Year);
    let is_string = |storage| match storage {
        Char { .. } | VarChar { .. } | Blob { .. } | Vector { .. } => true,
        Geometry { .. } => mariadb,
        _ => false,
    };
    let has_members = |storage| matches!(storage, Enum { .. } | Set { .. });

    let mut seen = [false; 256];
    while !fields.is_empty() {
        let (code, mut field) = (fields.u8()?, Cursor(fields.packed_bytes()?));
        ensure(!std::mem::replace(&mut seen[usize::from(code)], true))?;
        let field = &mut field;
        let those = |wanted: &dyn Fn(Storage) -> bool| -> Vec<usize> {
            (0..map.columns.len()).filter(|&index| wanted(map.columns[index].storage)).collect()
        };
        let (indexes, read_one): (_, fn(&mut Cursor<'_>, &mut MappedColumn) -> Parsed<()>) =
            match code {
                1 => {
                    for (index, set) in flags(field, those(&is_number))? {
                        map.columns[index].unsigned = Some(set);
                    }
                    continue;
                }
                12 => {
                    for (index, set) in flags(field, those(&|_| true))? {
                        map.columns[index].invisible = !set;
                    }
                    continue;
                }
                2 | 10 => {
                    let indexes = those(if code == 2 { &is_string } else { &has_members });
                    default_collation(field, &indexes, &mut map.columns)?;
                    continue;
                }
                8 | 9 => {
                    while !field.is_empty() {
                        let column = field.packed_length()?;
                        ensure(column.max(map.primary_key.len()) < map.columns.len())?;
                        map.primary_key.push((column, if code == 9 { field.packed()? } else { 0 }));
                    }
                    continue;
                }
                3 => (those(&is_string), collation),
                11 => (those(&has_members), collation),
                4 => (those(&|_| true), name),
                5 => (those(&|storage| matches!(storage, Set { .. })), members),
                6 => (those(&|storage| matches!(storage, Enum { .. })), members),
                7 => (those(&|storage| matches!(storage, Geometry { .. })), shape),
                13 => (those(&|storage| matches!(storage, Vector { .. })), dimensions),
                _ => continue,
            };
        indexes.into_iter().try_for_each(|index| read_one(field, &mut map.columns[index]))?;
    }
    Ok(())
}

/// Unlike the other bitmaps, these begin with the highest bit.
fn flags(field: &mut Cursor<'_>, indexes: Vec<usize>) -> Parsed<Vec<(usize, bool)>> {
    let bits = field.take(indexes.len().div_ceil(8))?;
    let flag = |(nth, index): (usize, usize)| (index, bits[nth / 8] & (0x80 >> (nth % 8)) != 0);
    Ok(indexes.into_iter().enumerate().map(flag).collect())
}

/// The commonest collation, and then the columns that have another.
fn default_collation(
    field: &mut Cursor<'_>,
    indexes: &[usize],
    columns: &mut [MappedColumn],
) -> Parsed<()> {
    let default = field.packed()?.try_into().ok();
    indexes.iter().for_each(|&index| columns[index].collation = default);
    while !field.is_empty() {
        let index = *indexes.get(field.packed_length()?).ok_or(Malformed)?;
        collation(field, &mut columns[index])?;
    }
    Ok(())
}

fn collation(field: &mut Cursor<'_>, column: &mut MappedColumn) -> Parsed<()> {
    field.packed().map(|id| column.collation = id.try_into().ok())
}

fn name(field: &mut Cursor<'_>, column: &mut MappedColumn) -> Parsed<()> {
    field.packed_bytes().map(|name| column.name = Some(String::from_utf8_lossy(name).into()))
}

fn members(field: &mut Cursor<'_>, column: &mut MappedColumn) -> Parsed<()> {
    let count = field.packed()?;
    ensure(count <= u16::MAX.into())?;
    let members = (0..count).map(|_| field.packed_bytes().map(<[u8]>::to_vec));
    members.collect::<Parsed<_>>().map(|members| column.members = Some(members))
}

fn shape(field: &mut Cursor<'_>, column: &mut MappedColumn) -> Parsed<()> {
    field.packed_length().map(|code| column.shape = ColumnType::SHAPES.get(code).copied())
}

fn dimensions(field: &mut Cursor<'_>, column: &mut MappedColumn) -> Parsed<()> {
    field.packed().map(|dimensions| column.dimensions = Some(dimensions))
}
