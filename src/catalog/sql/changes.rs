//! The view of a table's changes: every row that the lake holds, under today's column names.

use std::collections::HashSet;

use super::{
    Lake, Obstacle, Script,
    files::{BIGINT, Files},
    source::Source,
    syntax::{filtered, nothing, select, subquery, union},
    values::common_type,
};
use crate::{
    format::parquet::{ParquetType, meta},
    lake::{Cause, History, Layout, TableHistory, Version},
    model::{Column, CommitTs, DdlKind},
    sql::same_name,
};

/// They follow the table's own, and are NULL where the files or the engine do not tell.
const ADDED_COLUMNS: [(&str, ParquetType); 8] = [
    (meta::OP, ParquetType::Text),
    (meta::COMMIT_TS, BIGINT),
    (meta::SEQ, BIGINT),
    (meta::IS_UPDATE, ParquetType::Boolean),
    (meta::COMMIT_TIME, ParquetType::Timestamp { is_instant: true }),
    (Layout::VERSION_KEY, BIGINT),
    ("_file", ParquetType::Text),
    ("_line", BIGINT),
];

/// One column, through all of its names and types.
struct Slot<'a> {
    newest_name: &'a str,
    /// One that holds all of its values. Nothing if no version that is read has the column.
    ty: Option<ParquetType>,
}

/// A version, and the slot of each of its columns.
type Placed<'a> = (&'a Version, Vec<usize>);

/// Nothing if the engine can read none of the table's files.
pub(super) fn query(lake: &Lake<'_>, table: &TableHistory, script: &mut Script) -> Option<String> {
    let (sql, newest) = (lake.dialect, table.versions.last()?);
    let (mut slots, mut versions) = trace(lake.history, table);
    versions.sort_by_key(|(version, _)| version.table.since);
    let (mut sources, mut has_failed) = (Vec::new(), false);
    let (mut guards, mut first_file) = (Vec::from_iter(sql.has_no_newer_version(newest)), None);
    for (version, places) in versions {
        let sets = Files::all_of(lake.history, version, CommitTs::ZERO);
        if !sets.is_empty() || std::ptr::eq(version, newest) {
            for (column, &place) in version.table.schema.columns.iter().zip(&places) {
                let ty = ParquetType::of(&column.ty);
                slots[place].ty = Some(slots[place].ty.map_or(ty, |other| common_type(other, ty)));
            }
        }
        guards.extend(lake.has_not_been_merged(version));
        first_file = first_file.or_else(|| lake.first_file(version, CommitTs::ZERO));
        for files in sets {
            match lake.open(files, script) {
                Ok(source) => sources.extend(source.map(|source| (source, places.clone()))),
                Err(Obstacle { cause, remedy }) => {
                    script.warn(&format!("Changes are left out: {cause}. {remedy}"));
                    has_failed = true;
                }
            }
        }
    }
    // Days that move to the archive must not just drop out of a view that reads it.
    guards.extend(
        first_file.filter(|_| lake.archive.is_some()).and_then(|path| sql.still_has(&path)),
    );
    if has_failed && sources.is_empty() {
        return None;
    }

    let shown: Vec<_> = (slots.iter().enumerate())
        .filter_map(|(place, slot)| Some((place, slot.newest_name, slot.ty?)))
        .collect();
    let added = ADDED_COLUMNS.map(|(name, _)| name);
    let mut names = sql.column_names(&Vec::from_iter(shown.iter().map(|slot| slot.1)), &added);
    names.extend(added.map(String::from));
    let types = shown.iter().map(|slot| slot.2).chain(ADDED_COLUMNS.map(|(_, ty)| ty));
    let columns: Vec<_> = names.iter().map(|name| sql.name(name)).zip(types).collect();
    let named = |values: Vec<Option<String>>| {
        let name = |(value, (name, ty)): (Option<String>, &(String, _))| {
            format!("{} AS {name}", value.unwrap_or_else(|| sql.null(*ty)))
        };
        Vec::from_iter(values.into_iter().zip(&columns).map(name))
    };

    let mut parts = Vec::new();
    for (source, places) in &sources {
        let own = shown.iter().map(|&(place, _, ty)| {
            let at = places.iter().position(|own| *own == place)?;
            let stored = ParquetType::of(&source.files.schema.columns[at].ty);
            Some(sql.widen(&source.row[at].value, stored, ty))
        });
        let values = named(own.chain(added_values(lake, source)).collect());
        parts.push(filtered(select(values, &source.scan.from), source.conditions.clone()));
    }
    if parts.is_empty() {
        parts.push(nothing(named(vec![None; columns.len()])));
    }
    Some(match guards.is_empty() {
        false => filtered(format!("SELECT * FROM {}", subquery(&union(&parts), "changes")), guards),
        true => union(&parts),
    })
}

fn added_values(lake: &Lake<'_>, source: &Source<'_>) -> [Option<String>; ADDED_COLUMNS.len()] {
    [
        Some(source.op.clone()),
        source.commit_ts.clone(),
        source.seq.clone(),
        source.is_update.clone(),
        source.commit_time.clone(),
        Some(lake.dialect.cast(&source.files.since.to_string(), BIGINT)),
        Some(source.scan.file.clone()),
        source.line().map(|line| lake.dialect.cast(&line, BIGINT)),
    ]
}

/// Every version under the table's name, and those that it had under earlier names. The newest
/// version's columns get the first slots.
fn trace<'a>(history: &'a History, table: &'a TableHistory) -> (Vec<Slot<'a>>, Vec<Placed<'a>>) {
    let (mut slots, mut placed) = (Vec::<Slot<'_>>::new(), Vec::<Placed<'_>>::new());
    let mut seen = HashSet::new();
    for last in table.versions.iter().rev() {
        let chain = std::iter::successors(Some(last), |version| predecessor(history, version));
        let chain = chain.take_while(|v| seen.insert((&v.table.schema.name, v.table.since)));
        for (nth, version) in chain.enumerate() {
            let successor = placed.last().filter(|_| nth > 0);
            let mut places = Vec::new();
            for column in &version.table.schema.columns {
                let known = match successor {
                    Some((next, places)) => position_in(next, column).map(|at| places[at]),
                    None => slots.iter().position(|slot| same_name(slot.newest_name, &column.name)),
                };
                places.push(known.filter(|place| !places.contains(place)).unwrap_or_else(|| {
                    slots.push(Slot { newest_name: &column.name, ty: None });
                    slots.len() - 1
                }));
            }
            placed.push((version, places));
        }
    }
    (slots, placed)
}

fn predecessor<'a>(history: &'a History, version: &Version) -> Option<&'a Version> {
    history.version_before(version).filter(|_| version.kind != DdlKind::CreateTable)
}

/// Where a column of the version before is in `next`.
fn position_in(next: &Version, column: &Column) -> Option<usize> {
    let has_new_ids = next.is_cut_over || next.cause == Cause::Snapshot;
    next.table.schema.columns.iter().position(|other| match has_new_ids {
        true => same_name(&other.name, &column.name),
        false => other.id == column.id,
    })
}
