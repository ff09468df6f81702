//! Tables' versions and the statements between them, from TiCDC's schema files. Those never go,
//! so every run works the same out of them again.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::{
    PUT_BACK, READS_AT_ONCE,
    listing::{Listing, SchemaPath},
};
use crate::{
    model::{
        CommitTs, DdlKind, Error, Filler, Result, SchemaChange, Subject, TableName, TableSchema,
        TableVersion,
    },
    source::stored::{Definitions, Described},
    sql::{Effect, quote_text},
    store::Store,
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SchemaFile {
    table: String,
    schema: String,
    table_version: CommitTs,
    #[serde(default)]
    query: String,
    #[serde(default, rename = "Type")]
    code: u8,
    table_columns: Option<Vec<FileColumn>>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct FileColumn {
    column_name: String,
    column_type: String,
    column_default: Option<serde_json::Value>,
    column_precision: Option<String>,
    column_scale: Option<String>,
    column_nullable: Option<String>,
    column_is_pk: Option<String>,
    column_elems: Option<Vec<String>>,
}

#[derive(Clone)]
pub(super) struct Version {
    pub(super) table: TableVersion,
    /// Its rows have a ts from `begins`, and below `ends`.
    pub(super) begins: CommitTs,
    pub(super) ends: CommitTs,
    /// An ENUM or a SET is kept as text, since nothing gives its members.
    pub(super) lacks_members: bool,
    columns: Vec<FileColumn>,
}

#[derive(Clone)]
pub(super) struct Versions {
    pub(super) all: Vec<Version>,
    /// Oldest first.
    pub(super) statements: Vec<SchemaChange>,
    /// Of each directory, by its table's directory and its version. A restart of TiCDC can begin
    /// a directory, but no version.
    numbers: HashMap<(String, CommitTs), usize>,
    current: HashMap<TableName, usize>,
    seen: HashSet<String>,
    followed: Definitions,
    supplied: Definitions,
}

impl Versions {
    pub(super) fn new(supplied: Definitions) -> Self {
        let (all, statements, numbers, current, seen) = Default::default();
        Self { all, statements, numbers, current, seen, followed: Definitions::new(), supplied }
    }

    /// Nothing if the version is beyond the checkpoint.
    pub(super) fn number(&self, root: &str, version: CommitTs) -> Option<usize> {
        self.numbers.get(&(root.to_owned(), version)).copied()
    }

    pub(super) fn current(&self) -> impl Iterator<Item = &Version> {
        self.current.values().map(|number| &self.all[*number])
    }

    /// Takes in the new schema files up to the checkpoint.
    pub(super) async fn refresh(&mut self, store: &Store, listing: &Listing) -> Result<()> {
        let is_due = |file: &&SchemaPath| listing.checkpoint.is_none_or(|ts| file.version <= ts);
        let new = listing.schema_files.iter().filter(is_due);
        let reads = new.filter(|file| self.seen.insert(file.path.clone())).map(async |file| {
            let bytes = store.get(&file.path).await?.unwrap_or_default();
            let parsed = serde_json::from_slice::<SchemaFile>(&bytes).ok();
            let parsed = parsed.filter(|parsed| parsed.table_version == file.version);
            let damaged =
                || Error::needs_person(format!("{} in {store} is damaged", file.path), PUT_BACK);
            Ok::<_, Error>((file, parsed.ok_or_else(damaged)?))
        });
        let files: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
        for together in files.chunk_by(|a, b| a.0.version == b.0.version) {
            let exchanges =
                together.iter().any(|(_, file)| file.kind() == DdlKind::ExchangePartition);
            let mut pending = Vec::from_iter(together);
            while let Some(next) = self.next_of(&pending) {
                let (place, file) = pending.remove(next);
                self.add(place, file, exchanges).map_err(|problem| {
                    Error::needs_person(problem, "give the table's definition with --schema-file")
                        .at(format_args!("{} in {store}", place.path))
                })?;
            }
        }
        self.statements.sort_by_key(|statement| statement.ts);
        Ok(())
    }

    /// The pairs of one RENAME share a version. A name has to be vacated before it is taken.
    fn next_of(&self, pending: &[&(&SchemaPath, SchemaFile)]) -> Option<usize> {
        let renames = pending.iter().filter(|(_, file)| file.kind() == DdlKind::RenameTable);
        let old_names: HashSet<_> = renames
            .filter_map(|(_, file)| Definitions::first_table(&file.schema, &file.query))
            .collect();
        (0..pending.len()).min_by_key(|at| {
            let (file, name) = (&pending[*at].1, pending[*at].1.name());
            (file.query.is_empty(), self.current.contains_key(&name), old_names.contains(&name))
        })
    }

    fn add(
        &mut self,
        place: &SchemaPath,
        file: &SchemaFile,
        exchanges: bool,
    ) -> Result<(), String> {
        let (ts, name, kind) = (file.table_version, file.name(), file.kind());
        let (key, is_statement) = ((place.root.clone(), ts), !file.query.is_empty() || exchanges);
        let unchanged = self.current.get(&name).filter(|n| self.all[**n].columns == file.columns());
        if let (Some(&number), false) = (unchanged, is_statement) {
            self.numbers.insert(key, number);
            return Ok(());
        }
        let before = self.followed.clone();
        let effects = self.followed.apply(&file.schema, &file.query).unwrap_or_default();
        let mut renamed_from = None;
        let subject = match kind {
            _ if file.table.is_empty() => {
                if kind == DdlKind::DropDatabase {
                    self.end(ts, |table| table.database == file.schema);
                }
                Subject::Database(file.schema.clone())
            }
            DdlKind::CreateView | DdlKind::DropView => match effects.into_iter().next() {
                Some(Effect::Changed { subject, .. }) => subject,
                _ => return Ok(()),
            },
            _ => {
                renamed_from = effects.into_iter().find_map(|effect| match effect {
                    Effect::Changed { renamed_from, .. } | Effect::Lost { renamed_from, .. } => {
                        renamed_from.map(|old| self.as_spelled(old))
                    }
                    Effect::DroppedWithDatabase(_) => None,
                });
                let schema = Arc::new(match kind {
                    DdlKind::DropTable => file.define(&mut before.clone(), &self.supplied)?,
                    _ => file.define(&mut self.followed, &self.supplied)?,
                });
                let is_first = !is_statement && !self.current.contains_key(&name);
                for ended in renamed_from.iter().chain([&name]) {
                    self.current.remove(ended).into_iter().for_each(|n| self.all[n].ends = ts);
                }
                self.numbers.insert(key, self.all.len());
                if kind != DdlKind::DropTable {
                    self.current.insert(name, self.all.len());
                }
                self.all.push(Version {
                    table: TableVersion { schema: schema.clone(), since: ts },
                    begins: if is_first { CommitTs::ZERO } else { ts },
                    ends: if kind == DdlKind::DropTable { ts } else { CommitTs(u64::MAX) },
                    lacks_members: file.lacks_members(&schema),
                    columns: file.columns().to_vec(),
                });
                Subject::Table(schema)
            }
        };
        let change = SchemaChange {
            renamed_from,
            ..SchemaChange::new(ts, subject, kind, file.query.clone())
        };
        self.statements.extend(is_statement.then_some(change));
        Ok(())
    }

    fn end(&mut self, ts: CommitTs, is_ended: impl Fn(&TableName) -> bool) {
        for (_, number) in self.current.extract_if(|table, _| is_ended(table)) {
            self.all[number].ends = ts;
        }
    }

    /// TiDB ignores the case of names, so a statement may not spell one as the paths do.
    fn as_spelled(&self, name: TableName) -> TableName {
        let folded = |name: &TableName| name.to_string().to_lowercase();
        match self.current.contains_key(&name) {
            true => name,
            false => self
                .current
                .keys()
                .find(|known| folded(known) == folded(&name))
                .cloned()
                .unwrap_or(name),
        }
    }
}

impl SchemaFile {
    fn name(&self) -> TableName {
        TableName::new(&self.schema, &self.table)
    }

    fn kind(&self) -> DdlKind {
        DdlKind::of_code(self.code)
    }

    fn columns(&self) -> &[FileColumn] {
        self.table_columns.as_deref().unwrap_or_default()
    }

    /// DDL says more than the file's list: members, unique keys, and which columns are virtual.
    /// So the list counts only where no definition fits it.
    fn define(
        &self,
        followed: &mut Definitions,
        supplied: &Definitions,
    ) -> Result<TableSchema, String> {
        let columns: Vec<_> = self.columns().iter().map(FileColumn::describe).collect();
        let fits = |schema: &Arc<TableSchema>| {
            let mut listed = columns.iter();
            [schema.columns.len(), schema.logged.len()].contains(&columns.len())
                && schema.columns.iter().all(|known| {
                    listed.any(|said| said.name == known.name && said.agrees_with(&known.ty))
                })
        };
        let name = self.name();
        let known = followed.table(&name).filter(fits);
        let known = known.or_else(|| followed.adopt(&*supplied.table(&name).filter(fits)?));
        if let Some(schema) = known {
            return Ok(Definitions::as_written(&schema));
        }
        let in_key = self.columns().iter().filter(|c| c.column_is_pk.as_deref() == Some("true"));
        let key: Vec<_> = in_key.map(|column| &column.column_name[..]).collect();
        let mut schema = Definitions::as_written(&*followed.define(&name, &columns, &key)?);
        for (column, listed) in schema.columns.iter_mut().zip(self.columns()) {
            if let Some(default) = &listed.column_default {
                column.default = Some(default.as_str().map_or(default.to_string(), str::to_owned));
                column.filler = Filler::Unknown;
            }
        }
        Ok(schema)
    }

    fn lacks_members(&self, schema: &TableSchema) -> bool {
        let has_members = |name: &str| ["enum", "set"].contains(&&name.to_lowercase()[..]);
        self.columns().iter().filter(|listed| has_members(&listed.column_type)).any(|listed| {
            schema.columns.iter().any(|c| c.name == listed.column_name && !has_members(c.ty.name()))
        })
    }
}

impl FileColumn {
    fn describe(&self) -> Described<'_> {
        let name = self.column_type.to_lowercase();
        let (name, unsigned) = name.split_once(' ').unwrap_or((&name, ""));
        let [precision, scale] = [&self.column_precision, &self.column_scale]
            .map(|number| number.as_ref().and_then(|number| number.parse::<u32>().ok()));
        let arguments = match (name, precision, scale, &self.column_elems) {
            ("enum" | "set", .., Some(members)) => {
                format!("({})", Vec::from_iter(members.iter().map(|m| quote_text(m))).join(","))
            }
            ("decimal" | "float" | "double", Some(precision), Some(scale), _) => {
                format!("({precision},{scale})")
            }
            ("bit" | "char" | "varchar" | "binary" | "varbinary" | "decimal", Some(length), ..)
            | ("tinyint", Some(length @ 1), ..)
            | ("time" | "datetime" | "timestamp", _, Some(length), _) => format!("({length})"),
            _ => String::new(),
        };
        let unsigned = if matches!(name, "bit" | "year") { "" } else { unsigned };
        Described {
            name: &self.column_name,
            ty: format!("{name}{arguments} {unsigned}"),
            nullable: self.column_nullable.as_deref() != Some("false"),
        }
    }
}
