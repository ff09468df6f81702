//! What a DDL statement did to one table or database.

use std::sync::Arc;

use super::{CommitTs, TableName, TableSchema, TableVersion};

/// The numbers are TiCDC's `Type` codes in schema files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum DdlKind {
    /// A new version with no statement behind it.
    None = 0,
    CreateDatabase = 1,
    DropDatabase = 2,
    CreateTable = 3,
    DropTable = 4,
    AddColumn = 5,
    DropColumn = 6,
    AddIndex = 7,
    DropIndex = 8,
    AddForeignKey = 9,
    DropForeignKey = 10,
    TruncateTable = 11,
    ModifyColumn = 12,
    SetAutoIncrement = 13,
    RenameTable = 14,
    SetDefault = 15,
    TableComment = 17,
    RenameIndex = 18,
    AddPartition = 19,
    DropPartition = 20,
    CreateView = 21,
    TableCharset = 22,
    TruncatePartition = 23,
    DropView = 24,
    DatabaseCharset = 26,
    AddPrimaryKey = 32,
    DropPrimaryKey = 33,
    IndexVisibility = 41,
    ExchangePartition = 42,
    /// Also any single ALTER for which TiCDC has no code.
    MultipleChanges = 61,
    ReorganizePartition = 64,
    PartitionBy = 71,
    RemovePartitioning = 72,
}

impl DdlKind {
    /// A code with no kind of its own here counts as some ALTER.
    pub(crate) fn of_code(code: u8) -> Self {
        use DdlKind::*;
        #[rustfmt::skip]
        let all = [
            None, CreateDatabase, DropDatabase, CreateTable, DropTable,
            AddColumn, DropColumn, AddIndex, DropIndex, AddForeignKey,
            DropForeignKey, TruncateTable, ModifyColumn, SetAutoIncrement, RenameTable,
            SetDefault, TableComment, RenameIndex, AddPartition, DropPartition,
            CreateView, TableCharset, TruncatePartition, DropView, DatabaseCharset,
            AddPrimaryKey, DropPrimaryKey, IndexVisibility, ExchangePartition, MultipleChanges,
            ReorganizePartition, PartitionBy, RemovePartitioning,
        ];
        all.into_iter().find(|kind| *kind as u8 == code).unwrap_or(MultipleChanges)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Subject {
    Database(String),
    /// The table or view as the statement left it; as it last was, for a drop.
    Table(Arc<TableSchema>),
}

impl Subject {
    /// The database's, and the table's if it is one.
    pub(crate) fn names(&self) -> (String, Option<String>) {
        match self {
            Self::Database(name) => (name.clone(), None),
            Self::Table(schema) => (schema.name.database.clone(), Some(schema.name.table.clone())),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SchemaChange {
    /// The version that begins here.
    pub(crate) ts: CommitTs,
    pub(crate) subject: Subject,
    pub(crate) kind: DdlKind,
    /// One statement about this subject alone. Empty for [`DdlKind::None`].
    pub(crate) query: String,
    pub(crate) renamed_from: Option<TableName>,
    /// An online schema change swapped in a copy that was not exported. The rows are those that
    /// the table of this name had before.
    pub(crate) is_cut_over: bool,
    /// It ran outside strict mode, so the server may have cut values short to make them fit.
    pub(crate) is_lenient: bool,
    /// Filtered out: sinks keep it on record, but do not show it to readers.
    pub(crate) hidden: bool,
}

impl SchemaChange {
    /// Of a statement that renames nothing, ran in strict mode, and is shown to readers.
    pub(crate) fn new(ts: CommitTs, subject: Subject, kind: DdlKind, query: String) -> Self {
        Self {
            ts,
            subject,
            kind,
            query,
            renamed_from: None,
            is_cut_over: false,
            is_lenient: false,
            hidden: false,
        }
    }

    /// The start of a version that no statement began.
    pub(crate) fn unprompted(table: &TableVersion) -> Self {
        Self::new(table.since, Subject::Table(table.schema.clone()), DdlKind::None, String::new())
    }
}
