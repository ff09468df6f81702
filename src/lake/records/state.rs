//! What a writer must remember of a lane's past. Its size follows the number of tables, not the
//! lake's age.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::record::{Cause, Commit, Entry, SchemaEntry};
use crate::{
    lake::layout::marker_of,
    model::{CommitTs, DdlKind, Mark, Origin, RowId, TableName},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct LaneState {
    /// By database, then table.
    tables: BTreeMap<String, BTreeMap<String, TableState>>,
    /// What is published beyond the resume position, which a replay must leave out.
    pub(crate) ahead: Vec<Reach>,
    /// The same from earlier servers, which only origins can match.
    pub(crate) foreign: Vec<Reach>,
    /// Marks beyond the resume position.
    pub(crate) marks: Vec<Mark>,
    /// The markers that are not written yet, each with the checkpoint at which it is due.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    open_days: BTreeMap<String, CommitTs>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct TableState {
    /// The newest version that has a schema file.
    version: CommitTs,
    /// The newest file of each of its partitions, ordered by partition.
    newest: Vec<NewestFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct NewestFile {
    partition: u16,
    date: String,
    number: u64,
}

/// How far one published file or statement goes in the source.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Reach {
    pub(crate) extent: Extent,
    pub(crate) origin: Option<Origin>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Extent {
    /// Every row of the partition up to `last`.
    Rows {
        table: TableName,
        partition: u16,
        last: RowId,
    },
    Statement {
        database: String,
        table: Option<String>,
        ts: CommitTs,
    },
}

impl Reach {
    fn ts(&self) -> CommitTs {
        match self.extent {
            Extent::Rows { last, .. } => last.ts,
            Extent::Statement { ts, .. } => ts,
        }
    }
}

impl LaneState {
    /// The highest ts beyond the resume position that the lake has a trace of.
    pub(crate) fn highest_ts(&self) -> Option<CommitTs> {
        self.ahead.iter().map(Reach::ts).chain(self.marks.iter().map(|mark| mark.ts)).max()
    }

    pub(crate) fn has_schema_file(&self, table: &TableName, version: CommitTs) -> bool {
        self.table(table).is_some_and(|state| state.version == version)
    }

    /// The date level and number for a partition's next file. Dates never go back, even where
    /// a zone's clocks do, so no directory is begun twice.
    pub(crate) fn next_file(&self, table: &TableName, partition: u16, date: &str) -> (String, u64) {
        let newest = self.table(table).and_then(|state| {
            let at = state.newest.binary_search_by_key(&partition, |file| file.partition).ok()?;
            Some(&state.newest[at])
        });
        match newest {
            Some(file) if file.date.as_str() >= date => (file.date.clone(), file.number + 1),
            _ => (date.to_owned(), 1),
        }
    }

    fn table(&self, name: &TableName) -> Option<&TableState> {
        self.tables.get(&name.database)?.get(&name.table)
    }

    fn table_mut(&mut self, name: &TableName) -> &mut TableState {
        let tables = self.tables.entry(name.database.clone()).or_default();
        tables.entry(name.table.clone()).or_default()
    }

    fn forget_table(&mut self, name: &TableName) {
        self.tables.get_mut(&name.database).map(|tables| tables.remove(&name.table));
    }

    /// Takes in an entry that is published, or is about to be.
    pub(crate) fn add(&mut self, entry: &Entry) {
        match entry {
            Entry::Schema(schema) => self.add_schema(schema),
            Entry::Marker(path) => drop(self.open_days.remove(path)),
            Entry::Data(data) => {
                self.open_days.extend(data.day_ends.map(|end| (marker_of(&data.path), end)));
                let partition = data.partition;
                let file = NewestFile { partition, date: data.date.clone(), number: data.number };
                let newest = &mut self.table_mut(&data.table).newest;
                match newest.binary_search_by_key(&partition, |file| file.partition) {
                    Ok(at) => newest[at] = file,
                    Err(at) => newest.insert(at, file),
                }
                let extent = Extent::Rows { table: data.table.clone(), partition, last: data.last };
                self.ahead.push(Reach { extent, origin: data.origin.clone() });
            }
        }
    }

    pub(in crate::lake) fn has_days_due(&self, checkpoint: CommitTs) -> bool {
        self.open_days.values().any(|end| *end <= checkpoint)
    }

    /// Takes out the markers that are due at this checkpoint, to be announced.
    pub(crate) fn close_days(&mut self, checkpoint: CommitTs) -> Vec<Entry> {
        let due = self.open_days.extract_if(.., |_, end| *end <= checkpoint);
        due.map(|(path, _)| Entry::Marker(path)).collect()
    }

    fn add_schema(&mut self, schema: &SchemaEntry) {
        let is = |kind: DdlKind| schema.ddl_type == kind as u8;
        if let Some(old_name) = &schema.renamed_from {
            self.forget_table(old_name);
        }
        match schema.table_name() {
            None if is(DdlKind::DropDatabase) => drop(self.tables.remove(&schema.database)),
            None => {}
            Some(name)
                if schema.file.is_none() || is(DdlKind::DropTable) || is(DdlKind::DropView) =>
            {
                self.forget_table(&name);
            }
            Some(name) => {
                *self.table_mut(&name) = TableState { version: schema.version, newest: Vec::new() };
            }
        }
        if schema.cause != Cause::Statement {
            return;
        }
        let extent = Extent::Statement {
            database: schema.database.clone(),
            table: schema.table.clone(),
            ts: schema.version,
        };
        self.ahead.push(Reach { extent, origin: schema.origin.clone() });
    }

    /// Takes in all of a commit but its entries.
    pub(in crate::lake) fn advance(&mut self, commit: &Commit) {
        if commit.failover.is_some() {
            self.foreign.extend(self.ahead.drain(..).filter(|reach| reach.origin.is_some()));
            self.marks.clear();
        }
        if commit.failover_ended {
            self.foreign.clear();
        }
        self.marks.extend(commit.marks.iter().cloned());
        self.marks.retain(|mark| mark.serial > commit.resume.marks);
        self.drop_behind(commit.resume.ts);
    }

    pub(in crate::lake) fn drop_behind(&mut self, resume_ts: CommitTs) {
        self.ahead.retain(|reach| reach.ts() > resume_ts);
    }
}
