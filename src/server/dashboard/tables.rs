//! What the page shows of a lake's tables. `lake::History` keeps every day and definition of every
//! table, and names no file. This keeps only totals and the newest of each, so its size is bounded.

use std::collections::{BTreeMap, VecDeque};

use schemars::JsonSchema;
use serde::Serialize;

use super::Moment;
use crate::{
    lake::{Cause, DataEntry, Entry, Retention, SchemaEntry, Tier, Totals},
    model::{CommitTs, DdlKind, TableName},
};

const MAX_TABLES: usize = 20_000;
const RECENT_FILES: usize = 5;
const MAX_VERSIONS: usize = 64;
const MAX_DDL_BYTES: usize = 8 << 10;
/// Past this, every table keeps half as many versions, down to one.
const ALL_VERSIONS_BYTES: usize = 16 << 20;
const PAGE_SIZE: usize = 20;

#[derive(Default)]
pub(super) struct Tables {
    /// The days that it says have expired are not counted.
    pub(super) retention: Retention,
    tables: BTreeMap<TableName, Table>,
    /// Some were left out.
    is_full: bool,
    version_bytes: usize,
    halvings: u32,
}

#[derive(Default)]
struct Table {
    totals: Totals,
    is_gone: bool,
    last_change: CommitTs,
    /// Newest first, as are the files.
    versions: VecDeque<Version>,
    earlier_versions: usize,
    files: VecDeque<File>,
}

struct Version {
    since: CommitTs,
    cause: Cause,
    ddl: String,
    rows: u64,
}

struct File {
    path: String,
    date: String,
    last: CommitTs,
    rows: u64,
    bytes: u64,
}

pub(super) struct Wanted {
    /// Part of `database.table`, in any letter case.
    pub(super) search: String,
    pub(super) offset: usize,
    pub(super) chosen: Option<TableName>,
}

impl Tables {
    pub(super) fn add(&mut self, entry: Entry) {
        match entry {
            Entry::Schema(schema) => self.add_statement(schema),
            Entry::Data(file) => self.add_file(file),
            Entry::Marker(_) => {}
        }
    }

    /// If so, the lake has to be read again.
    pub(super) fn counts_what_has_expired(&self, newer: &Retention) -> bool {
        self.tables.keys().any(|name| newer.last_expired(name) != self.retention.last_expired(name))
    }

    fn table(&mut self, name: TableName) -> Option<&mut Table> {
        if self.tables.len() == MAX_TABLES && !self.tables.contains_key(&name) {
            self.is_full = true;
            return None;
        }
        Some(self.tables.entry(name).or_default())
    }

    fn add_file(&mut self, file: DataEntry) {
        if !self.retention.holds(&file.table, &file.date) {
            return;
        }
        let totals = Totals::of(&file);
        let DataEntry { path, table, version, date, last, rows, bytes, .. } = file;
        let Some(table) = self.table(table) else { return };
        table.totals = [table.totals, totals].into_iter().sum();
        table.last_change = table.last_change.max(last.ts);
        if let Some(version) = table.versions.iter_mut().find(|known| known.since == version) {
            version.rows += rows;
        }
        table.files.truncate(RECENT_FILES - 1);
        table.files.push_front(File { path, date, last: last.ts, rows, bytes });
    }

    fn add_statement(&mut self, schema: SchemaEntry) {
        let kind = DdlKind::of_code(schema.ddl_type);
        if let Some(old) = schema.renamed_from.as_ref().and_then(|old| self.tables.get_mut(old)) {
            old.is_gone = true;
        }
        if kind == DdlKind::DropDatabase {
            let from = self.tables.range_mut(TableName::new(&schema.database, "")..);
            let own = from.take_while(|(name, _)| name.database == schema.database);
            own.for_each(|(_, table)| table.is_gone = true);
        }
        // A view has no columns.
        let Some(version) = schema.table_version().filter(|it| !it.schema.columns.is_empty())
        else {
            return;
        };
        let name = &version.schema.name;
        // A statement that is filtered out shows once rows follow it.
        if schema.file.is_some() {
            let ddl = match schema.cause {
                Cause::Statement if !schema.query.is_empty() => &schema.query,
                _ => &schema.create_statement,
            };
            let (since, cause) = (schema.version, schema.cause);
            self.add_version(name, Version { since, cause, ddl: abridged(ddl), rows: 0 });
        }
        if let Some(table) = self.tables.get_mut(name).filter(|it| it.last_change <= schema.version)
        {
            (table.is_gone, table.last_change) = (kind == DdlKind::DropTable, schema.version);
        }
    }

    fn add_version(&mut self, name: &TableName, version: Version) {
        let (most, added) = (MAX_VERSIONS >> self.halvings, version.bytes());
        let Some(table) = self.table(name.clone()) else { return };
        // Each lane says so when it first has rows of a version.
        if table.versions.iter().any(|known| known.since == version.since) {
            return;
        }
        table.versions.push_front(version);
        let freed = table.keep_versions(most);
        self.version_bytes = self.version_bytes + added - freed;
        while self.version_bytes > ALL_VERSIONS_BYTES && MAX_VERSIONS >> self.halvings > 1 {
            self.halvings += 1;
            let most = MAX_VERSIONS >> self.halvings;
            let freed = self.tables.values_mut().map(|table| table.keep_versions(most));
            self.version_bytes -= freed.sum::<usize>();
        }
    }

    pub(super) fn show(&self, wanted: &Wanted) -> TablesReply {
        let search = wanted.search.trim().to_lowercase();
        let matching = Vec::from_iter(self.tables.iter().filter(|(name, _)| {
            search.is_empty()
                || format!("{}.{}", name.database, name.table).to_lowercase().contains(&search)
        }));
        let offset = wanted.offset.min(matching.len().saturating_sub(1)) / PAGE_SIZE * PAGE_SIZE;
        let page = matching.iter().skip(offset).take(PAGE_SIZE);
        let chosen = matching.iter().find(|(name, _)| Some(*name) == wanted.chosen.as_ref());
        TablesReply {
            total: self.tables.len(),
            has_more_than_total: self.is_full,
            matching: matching.len(),
            offset,
            page_size: PAGE_SIZE,
            page: page.map(|(name, table)| table.row(name)).collect(),
            chosen: (chosen.or(matching.get(offset)))
                .map(|(name, table)| table.detail(name, &self.retention)),
        }
    }
}

fn abridged(ddl: &str) -> String {
    match ddl.len() > MAX_DDL_BYTES {
        true => format!("{}…", &ddl[..ddl.floor_char_boundary(MAX_DDL_BYTES)]),
        false => ddl.to_owned(),
    }
}

impl Version {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.ddl.len()
    }
}

impl Table {
    /// Returns the bytes freed.
    fn keep_versions(&mut self, most: usize) -> usize {
        let dropped = self.versions.drain(most.min(self.versions.len())..);
        self.earlier_versions += dropped.len();
        dropped.map(|version| version.bytes()).sum()
    }

    fn row(&self, name: &TableName) -> Row {
        let (totals, is_gone, last_change) = (self.totals, self.is_gone, self.last_change.millis());
        Row { name: name.clone(), totals, is_gone, last_change }
    }

    fn detail(&self, name: &TableName, retention: &Retention) -> Detail {
        let versions = self.versions.iter().map(|version| VersionReply {
            since: version.since.into(),
            cause: version.cause,
            ddl: version.ddl.clone(),
            rows: version.rows,
        });
        let is_in_place =
            |file: &&File| retention.tier(name, &file.date, file.last) == Some(Tier::Published);
        let files = self.files.iter().filter(is_in_place).map(|file| FileReply {
            path: file.path.clone(),
            rows: file.rows,
            bytes: file.bytes,
            time: file.last.millis(),
        });
        Detail {
            row: self.row(name),
            versions: versions.collect(),
            earlier_versions: self.earlier_versions,
            recent_files: files.collect(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct TablesReply {
    total: usize,
    has_more_than_total: bool,
    matching: usize,
    offset: usize,
    page_size: usize,
    page: Vec<Row>,
    /// The first of the page, unless the one that was asked for matches.
    chosen: Option<Detail>,
}

#[derive(Serialize, JsonSchema)]
struct Row {
    #[serde(flatten)]
    name: TableName,
    #[serde(flatten)]
    totals: Totals,
    is_gone: bool,
    last_change: u64,
}

#[derive(Serialize, JsonSchema)]
struct Detail {
    #[serde(flatten)]
    row: Row,
    versions: Vec<VersionReply>,
    earlier_versions: usize,
    recent_files: Vec<FileReply>,
}

#[derive(Serialize, JsonSchema)]
struct VersionReply {
    #[serde(flatten)]
    since: Moment,
    cause: Cause,
    ddl: String,
    rows: u64,
}

#[derive(Serialize, JsonSchema)]
struct FileReply {
    path: String,
    rows: u64,
    bytes: u64,
    /// That of its last row.
    time: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(tables: &mut Tables, table: usize, since: u64, ddl: &str) {
        let (since, cause) = (CommitTs(since), Cause::Statement);
        let version = Version { since, cause, ddl: abridged(ddl), rows: 0 };
        tables.add_version(&TableName::new("d", format!("T{table:05}")), version);
    }

    fn show(tables: &Tables, search: &str, offset: usize) -> TablesReply {
        tables.show(&Wanted { search: search.to_owned(), offset, chosen: None })
    }

    #[test]
    fn too_many_tables_are_left_out_and_the_rest_come_in_pages() {
        let mut tables = Tables::default();
        (0..MAX_TABLES + 10).for_each(|table| add(&mut tables, table, 1, ""));
        let last = show(&tables, "", usize::MAX);
        assert_eq!((last.total, last.has_more_than_total), (MAX_TABLES, true));
        assert_eq!((last.offset, last.page.len()), (MAX_TABLES - PAGE_SIZE, PAGE_SIZE));
        let found = show(&tables, " D.t0012", 0);
        assert_eq!((found.matching, &*found.chosen.unwrap().row.name.table), (10, "T00120"));
        assert!(show(&tables, "none", 40).chosen.is_none());
    }

    #[test]
    fn years_of_long_statements_leave_each_table_its_newest() {
        let (mut tables, ddl) = (Tables::default(), "語".repeat(MAX_DDL_BYTES));
        for since in 1..=100 {
            (0..200).for_each(|table| add(&mut tables, table, since, &ddl));
        }
        let held = tables.tables.values().flat_map(|table| &table.versions).map(Version::bytes);
        assert_eq!(held.sum::<usize>(), tables.version_bytes);
        assert!(tables.version_bytes <= ALL_VERSIONS_BYTES);
        let table = show(&tables, "", 0).chosen.unwrap();
        assert_eq!((table.versions.len(), table.earlier_versions), (8, 92));
        assert_eq!(table.versions[0].since.ts, "100");
    }
}
