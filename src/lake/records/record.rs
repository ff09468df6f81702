//! The records under `_lakefeed/`. Lakes keep them for good: add fields with defaults, and raise
//! [`FORMAT_VERSION`] for any change that an older reader would misread.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{manifest::ManifestLink, resume::Resume, state::LaneState};
use crate::{
    config::{Output, Selection},
    lake::layout,
    model::{
        Column, CommitTs, DdlKind, Error, Mark, Notice, Origin, Result, RowId, SchemaChange,
        Subject, TableName, TableSchema, TableVersion, Versioned,
    },
    store::{Created, Store},
};

const FORMAT_VERSION: u32 = 1;

/// One entry of a lane's commit log.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(in crate::lake) struct Record {
    pub(in crate::lake) number: u64,
    /// The hash of the record before it, which tells that one from what a fenced writer has put
    /// under its number since it was trimmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::lake) follows: Option<String>,
    /// Random for each process, so that no two writers ever write the same record.
    pub(in crate::lake) writer: String,
    pub(in crate::lake) changefeed_id: String,
    /// Absent from a claim, which only fences earlier writers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::lake) commit: Option<Commit>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(in crate::lake) struct Commit {
    /// The hash that names the settings in force.
    pub(in crate::lake) settings: String,
    pub(in crate::lake) resume: Resume,
    /// What `metadata` may say: the resume ts, or less while a snapshot is unpublished.
    pub(in crate::lake) checkpoint_ts: CommitTs,
    /// About to appear, in this order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::lake) announced: Vec<Entry>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::lake) marks: Vec<Mark>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::lake) failover: Option<Failover>,
    /// The new server has caught up with everything that earlier servers delivered. Beside
    /// `failover`, it says that the source goes on from elsewhere and repeats none of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(in crate::lake) failover_ended: bool,
    /// The outcome of all earlier records, which may then be trimmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::lake) base: Option<LaneState>,
    /// With a base: the newest manifest, once the records before this one are folded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::lake) manifest: Option<ManifestLink>,
}

/// The feed moved to another server. From `after` until the failover has ended, no ts is a state
/// that either server had.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Failover {
    pub(crate) after: CommitTs,
    /// Indexes of the previous commit's entries that never appeared, and now never will: the new
    /// server cannot give the same bytes.
    pub(crate) withdrawn: Vec<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Entry {
    Schema(SchemaEntry),
    Data(DataEntry),
    /// The path of an empty file that says a date's directory is complete.
    Marker(String),
}

impl Entry {
    /// Absent for a statement that is filtered out.
    pub(crate) fn path(&self) -> Option<&str> {
        match self {
            Self::Schema(schema) => schema.file.as_ref().map(|file| file.path.as_str()),
            Self::Data(data) => Some(&data.path),
            Self::Marker(path) => Some(path),
        }
    }
}

/// The start of a version of a table or database.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SchemaEntry {
    pub(crate) database: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) table: Option<String>,
    pub(crate) version: CommitTs,
    /// TiCDC's code for the statement; 0 if there is none.
    pub(crate) ddl_type: u8,
    pub(crate) query: String,
    pub(crate) create_statement: String,
    pub(crate) shape: Shape,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) renamed_from: Option<TableName>,
    /// The rows are those that the table of this name had before, not those of `renamed-from`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) cut_over: bool,
    /// The statement ran outside strict mode.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) lenient: bool,
    pub(crate) cause: Cause,
    /// Absent if the statement is filtered out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) file: Option<SchemaFileEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<Origin>,
}

/// What a version's data files hold. Keys are indexes into `columns`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Shape {
    columns: Vec<Column>,
    primary_key: Vec<usize>,
    handle_key: Vec<usize>,
    unique_columns: Vec<usize>,
}

impl Shape {
    pub(crate) fn of(schema: &TableSchema) -> Self {
        Self {
            columns: schema.columns.clone(),
            primary_key: schema.primary_key.clone(),
            handle_key: schema.handle_key.clone(),
            unique_columns: schema.unique_columns.clone(),
        }
    }

    pub(crate) fn into_schema(self, name: TableName, create_statement: String) -> TableSchema {
        let Self { columns, primary_key, handle_key, unique_columns } = self;
        let exported = |mut key: Vec<usize>| {
            key.retain(|column| *column < columns.len());
            key
        };
        TableSchema {
            name,
            logged: (0..columns.len()).map(Some).collect(),
            primary_key: exported(primary_key),
            handle_key: exported(handle_key),
            unique_columns: exported(unique_columns),
            create_statement,
            columns,
        }
    }
}

/// Why a version began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Cause {
    Statement,
    /// Rows came for a version that had no schema file, such as a table older than the feed.
    Rows,
    /// It begins with all of the table's rows, so earlier versions no longer count.
    Snapshot,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SchemaFileEntry {
    pub(crate) path: String,
    pub(crate) content: String,
}

impl SchemaEntry {
    /// With no schema file and no origin.
    pub(crate) fn new(change: SchemaChange, cause: Cause) -> Self {
        let (database, table) = change.subject.names();
        let (create_statement, shape) = match &change.subject {
            Subject::Table(schema) => (schema.create_statement.clone(), Shape::of(schema)),
            Subject::Database(_) => Default::default(),
        };
        Self {
            database,
            table,
            version: change.ts,
            ddl_type: change.kind as u8,
            query: change.query,
            create_statement,
            shape,
            renamed_from: change.renamed_from,
            cut_over: change.is_cut_over,
            lenient: change.is_lenient,
            cause,
            file: None,
            origin: None,
        }
    }

    pub(crate) fn table_name(&self) -> Option<TableName> {
        self.table.as_ref().map(|table| TableName::new(&self.database, table))
    }

    pub(crate) fn notice(&self) -> Result<Option<Notice>> {
        Notice::read(&self.database, DdlKind::of_code(self.ddl_type), &self.query)
    }

    /// Absent for a database. A view has no columns.
    pub(crate) fn table_version(&self) -> Option<TableVersion> {
        let schema =
            self.shape.clone().into_schema(self.table_name()?, self.create_statement.clone());
        Some(TableVersion { schema: schema.into(), since: self.version })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct DataEntry {
    pub(crate) path: String,
    #[serde(flatten)]
    pub(crate) table: TableName,
    pub(crate) version: CommitTs,
    pub(crate) partition: u16,
    pub(crate) date: String,
    pub(crate) number: u64,
    pub(crate) first: RowId,
    pub(crate) last: RowId,
    pub(crate) rows: u64,
    /// The identity of every row, run-length coded.
    pub(crate) row_ids: String,
    pub(crate) bytes: u64,
    /// XXH3, 128 bits, in hex.
    pub(crate) hash: String,
    /// When the file was begun, in Unix milliseconds: canal-json's `ts`.
    pub(crate) clock: u64,
    /// Where the file waits, if it was uploaded before it was announced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) staged_at: Option<String>,
    /// In the Hive layout: the checkpoint from which its date's directory is complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) day_ends: Option<CommitTs>,
    /// The transaction of the last row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<Origin>,
}

/// All that decides which rows are written, and as which bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Settings {
    pub(crate) selection: Selection,
    pub(crate) output: Output,
}

impl Settings {
    /// Whether a table's files could differ from those written under `before`. With routes, even
    /// a filter can change a table, by its shards.
    pub(crate) fn needs_new_versions_after(&self, before: &Self) -> bool {
        let reshapes = self.selection.reshapes() || before.selection.reshapes();
        self.output != before.output || reshapes && self.selection != before.selection
    }
}

pub(in crate::lake) fn encode(body: &impl Serialize) -> Result<Bytes> {
    let versioned = Versioned { format_version: FORMAT_VERSION, body };
    serde_json::to_vec(&versioned).map(Bytes::from).map_err(Error::internal)
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Header {
    format_version: u32,
}

/// Such a record cannot be decoded, and yet is not damaged.
pub(in crate::lake) fn is_of_another_format(bytes: &[u8]) -> bool {
    serde_json::from_slice(bytes)
        .is_ok_and(|header: Header| header.format_version != FORMAT_VERSION)
}

pub(in crate::lake) fn decode<T: DeserializeOwned>(
    store: &Store,
    path: &str,
    bytes: &[u8],
) -> Result<T> {
    // Only the place: the parser's own message can quote the content.
    let unreadable = |error: serde_json::Error| {
        damaged(store, path, &format!("cannot be read at byte {}", error.column()))
    };
    match serde_json::from_slice::<Header>(bytes).map_err(unreadable)?.format_version {
        FORMAT_VERSION => serde_json::from_slice(bytes).map_err(unreadable),
        other => Err(Error::needs_person(
            format!(
                "{path} in {store} has format version {other}; this lakefeed reads {FORMAT_VERSION}"
            ),
            "use the lakefeed that wrote this lake, or a newer one",
        )),
    }
}

/// Reads an object that the log says is there.
pub(in crate::lake) async fn required(store: &Store, path: &str) -> Result<Bytes> {
    store.get(path).await?.ok_or_else(|| damaged(store, path, "is missing"))
}

/// For an object whose name holds its hash.
pub(in crate::lake) async fn create_once(store: &Store, path: &str, bytes: Bytes) -> Result<()> {
    match store.create(path, bytes.into()).await? {
        Created::Ours => Ok(()),
        Created::Taken => Err(damaged(store, path, "has been altered")),
    }
}

pub(in crate::lake) fn damaged(store: &Store, path: &str, problem: &str) -> Error {
    Error::needs_person(
        format!("{path} in {store} {problem}"),
        "put it back from a backup or an earlier object version; only lakefeed may change a lake",
    )
}

pub(in crate::lake) fn begins_manifest(record: &Record) -> bool {
    record.number == 1 || record.commit.as_ref().is_some_and(|commit| commit.base.is_some())
}

pub(in crate::lake) fn last_commit(records: &[Record]) -> Option<&Commit> {
    records.iter().rev().find_map(|record| record.commit.as_ref())
}

pub(in crate::lake) async fn read_settings(store: &Store, hash: &str) -> Result<Settings> {
    let path = layout::settings(hash);
    decode(store, &path, &required(store, &path).await?)
}

#[cfg(test)]
mod tests {
    use super::{super::manifest::Manifest, *};
    use crate::generated::assert_schema_current;

    #[test]
    fn the_published_schemas_match_the_records() {
        assert_schema_current::<Versioned<Record>>("log-record");
        assert_schema_current::<Versioned<Manifest>>("manifest");
        assert_schema_current::<Versioned<Settings>>("settings");
    }

    #[test]
    fn a_record_from_a_newer_lakefeed_is_refused() {
        let store = Store::over(std::sync::Arc::new(object_store::memory::InMemory::new()));
        let error = decode::<Record>(&store, "log/1", br#"{"format-version":2}"#).unwrap_err();
        assert!(error.cause().contains("format version 2"), "{error}");
    }
}
