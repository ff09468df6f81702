//! What a DDL statement did to a table's rows, which the binlog does not say.

use super::{
    Version,
    lineage::{Carried, Gap},
};
use crate::{
    lake::records::record::Cause,
    model::{Column, ColumnType, DdlKind, Filler, TableSchema},
    sql::{quote_name, same_name},
};

pub(in crate::lake) fn carry(from: &Version, to: &Version) -> Result<Vec<Carried>, Gap> {
    use DdlKind::{DropPartition, ExchangePartition, TruncatePartition};
    let gap = |what: String| Gap(format!("the DDL at {} {what}", to.table.since));
    let is_exchanged = to.kind == DdlKind::None && to.cause == Cause::Statement;
    let drops_duplicates = to.query.to_uppercase().starts_with("ALTER IGNORE");
    if matches!(to.kind, DropPartition | TruncatePartition | ExchangePartition)
        || is_exchanged
        || drops_duplicates
        || to.table.schema.create_statement.contains("\n) ENGINE=BLACKHOLE")
    {
        return Err(gap("removed or moved rows, and the binlog does not say which".to_owned()));
    }

    let (old, new) = (&from.table.schema.columns, &to.table.schema.columns);
    let is_same = |a: &Column, b: &Column| match to.is_cut_over {
        true => same_name(&a.name, &b.name),
        false => a.id == b.id,
    };
    let has_lost_one = old.iter().any(|old| !new.iter().any(|new| is_same(old, new)));
    let is_kept = |before: &Column, after: &Column| {
        let derived = derivation(&to.table.schema, after);
        keeps_values(&before.ty, &after.ty)
            && (!to.is_lenient || holds_every_value(before, after))
            && (derived.is_none() || derived == derivation(&from.table.schema, before))
    };
    let carry = |column: &Column| {
        let name = quote_name(&column.name);
        match (old.iter().position(|old| is_same(old, column)), &column.filler) {
            (Some(at), _) if is_kept(&old[at], column) => Ok(Carried::Column(at)),
            (Some(_), _) => Err(gap(format!("may have rewritten the values of {name}"))),
            (None, _) if to.cause != Cause::Statement => {
                Err(Gap(format!("{name} has been exported only since {}", to.table.since)))
            }
            (None, _) if to.is_cut_over && has_lost_one => {
                Err(gap(format!("swapped in a copy, in which {name} may be new or renamed")))
            }
            (None, Filler::Null) => Ok(Carried::Null),
            (None, Filler::Value(text)) => Ok(Carried::Constant(text.clone())),
            (None, Filler::Unknown) => Err(gap(format!("filled {name} with values of its own"))),
        }
    };
    new.iter().map(carry).collect()
}

/// In strict mode a server refuses to cut a value short, but it rounds and reformats at will.
fn keeps_values(from: &ColumnType, to: &ColumnType) -> bool {
    use ColumnType::*;
    let is_text = |ty: &ColumnType| matches!(ty, VarChar { .. } | Text { .. });
    match (from, to) {
        (Int { .. }, Int { .. } | Decimal { .. }) | (Bit { .. }, Bit { .. }) => true,
        (Decimal { scale: a, .. }, Decimal { scale: b, .. }) => a <= b,
        (Float { .. }, Float { digits: None, .. } | Double { digits: None, .. }) => true,
        (Double { .. }, Double { digits: None, .. }) | (Date, DateTime { .. }) => true,
        (Time { fraction: a }, Time { fraction: b })
        | (DateTime { fraction: a }, DateTime { fraction: b })
        | (Timestamp { fraction: a }, Timestamp { fraction: b }) => a <= b,
        (Enum { members: a }, Enum { members: b }) => a.iter().all(|member| b.contains(member)),
        // A set is spelled in the order of its definition.
        (Set { members: a }, Set { members: b }) => b.iter().filter(|m| a.contains(m)).eq(a),
        (Char { .. }, Char { .. }) => true,
        (Char { .. } | Enum { .. } | Set { .. } | Int { zerofill: false, .. }, _)
            if is_text(to) =>
        {
            true
        }
        (Binary { .. } | VarBinary { .. } | Blob { .. }, VarBinary { .. } | Blob { .. }) => true,
        _ => from == to || is_text(from) && is_text(to),
    }
}

/// Outside strict mode a server cuts short or replaces whatever does not fit.
fn holds_every_value(from: &Column, to: &Column) -> bool {
    use ColumnType::*;
    // How many characters always fit, how many can at most, and of which charset.
    let room = |ty: &ColumnType| match *ty {
        Char { length, charset } | VarChar { length, charset } => {
            Some((length, length, Some(charset)))
        }
        Text { size, charset } => {
            Some((size.max_bytes() / charset.max_char_bytes(), size.max_bytes(), Some(charset)))
        }
        Binary { length } | VarBinary { length } => Some((length, length, None)),
        Blob { size } => Some((size.max_bytes(), size.max_bytes(), None)),
        _ => None,
    };
    let is_wider = match (&from.ty, &to.ty) {
        (Int { size: a, unsigned: x, .. }, Int { size: b, unsigned: y, .. }) => {
            let (a, b) = (*a as u8, *b as u8);
            x == y && a <= b || *x && a < b
        }
        (
            Decimal { precision: p, scale: s, unsigned: x, .. },
            Decimal { precision: q, scale: t, unsigned: y, .. },
        ) => p.saturating_sub(*s) <= q.saturating_sub(*t) && x >= y,
        (Bit { bits: a }, Bit { bits: b }) => a <= b,
        (
            Float { unsigned: x, .. } | Double { unsigned: x, .. },
            Float { unsigned: y, .. } | Double { unsigned: y, .. },
        ) => x >= y,
        (Text { size: a, charset: x }, Text { size: b, charset: y }) if x == y => a <= b,
        (a, b) => match (room(a), room(b)) {
            (Some((_, most, x)), Some((least, _, y))) => {
                most <= least && (x == y || y.is_some_and(|charset| charset.name() == "utf8mb4"))
            }
            (None, None) => !matches!(a, Int { .. }),
            _ => false,
        },
    };
    is_wider && (to.nullable || !from.nullable)
}

/// What makes the server work out the column's values, as its definition spells it.
fn derivation<'a>(schema: &'a TableSchema, column: &Column) -> Option<&'a str> {
    let name = format!("{} ", quote_name(&column.name));
    let mut lines = schema.create_statement.lines().filter(|_| column.filler == Filler::Unknown);
    let definition = lines.find_map(|line| line.trim_start().strip_prefix(&name))?;
    match definition.split_once("GENERATED ALWAYS AS ") {
        Some((_, rest)) => {
            Some(rest.rsplit_once(" STORED").map_or(rest, |(expression, _)| expression))
        }
        None => definition.contains(" AUTO_INCREMENT").then_some("AUTO_INCREMENT"),
    }
}
