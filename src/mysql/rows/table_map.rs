//! The event that says which table the next rows belong to, and how they are laid out.

use super::{
    RowsEvent, RowsKind, create,
    event::{Layout, bit},
    malformed, metadata,
    storage::Storage,
};
use crate::{
    model::{Error, Result, TableName},
    mysql::{
        cursor::{Cursor, Malformed, Parsed, ensure},
        version::Dialect,
    },
};

/// Twice what a server allows.
const MAX_COLUMNS: usize = 8192;

#[derive(Clone, Debug)]
pub(crate) struct TableMap {
    pub(crate) name: TableName,
    pub(super) dialect: Dialect,
    /// Ends early at a column whose type is not known.
    pub(super) columns: Vec<MappedColumn>,
    pub(super) unknown_type: Option<u8>,
    /// Each part's column, and its prefix length or 0.
    pub(super) primary_key: Vec<(usize, u64)>,
    /// None if the map alone does not tell where values end.
    layout: Option<Layout>,
}

/// The optional fields are filled in as far as `binlog_row_metadata` goes.
#[derive(Clone, Debug)]
pub(super) struct MappedColumn {
    pub(super) storage: Storage,
    pub(super) nullable: bool,
    pub(super) unsigned: Option<bool>,
    pub(super) collation: Option<u16>,
    pub(super) name: Option<String>,
    /// In the column's own charset.
    pub(super) members: Option<Vec<Vec<u8>>>,
    pub(super) shape: Option<&'static str>,
    pub(super) dimensions: Option<u64>,
    pub(super) invisible: bool,
}

/// The id in a table map, without parsing the rest.
#[inline]
pub(crate) fn table_id(body: &[u8]) -> Result<u64> {
    Cursor(body).uint(6).map_err(|_| malformed("a table map"))
}

impl TableMap {
    /// Takes the bytes of a `Body::TableMap`.
    pub(crate) fn parse(body: &[u8]) -> Result<Self, Error> {
        Self::read(body).map_err(|_| malformed("a table map"))
    }

    fn read(body: &[u8]) -> Parsed<Self> {
        let (&dialect, body) = body.split_last().ok_or(Malformed)?;
        let dialect = Dialect::from_byte(dialect).ok_or(Malformed)?;
        let mut body = Cursor(body);
        let (_id, _flags) = (body.uint(6)?, body.u16()?);
        let mut name = || {
            let name = String::from_utf8_lossy(body.packed_bytes()?);
            ensure(body.u8()? == 0).map(|()| name)
        };
        let name = TableName::new(name()?, name()?);
        let codes = body.packed_bytes()?;
        ensure((1..=MAX_COLUMNS).contains(&codes.len()))?;
        let mut type_metadata = Cursor(body.packed_bytes()?);
        let nullable = body.take(codes.len().div_ceil(8))?;

        let (columns, primary_key) = (Vec::with_capacity(codes.len()), Vec::new());
        let mut map =
            Self { name, dialect, columns, unknown_type: None, primary_key, layout: None };
        for (index, &code) in codes.iter().enumerate() {
            // Not an error yet: the table may be one that is not exported.
            let Some(storage) = Storage::parse(code, &mut type_metadata)? else {
                return Ok(Self { unknown_type: Some(code), ..map });
            };
            map.columns.push(MappedColumn {
                storage,
                nullable: bit(nullable, index),
                unsigned: None,
                collation: None,
                name: None,
                members: None,
                shape: None,
                dimensions: None,
                invisible: false,
            });
        }
        ensure(type_metadata.is_empty())?;
        metadata::read(body, &mut map)?;
        if !map.columns.iter().any(|column| map.hides_length(column)) {
            map.layout = Some(Layout::new(map.columns.iter().map(|column| column.storage)));
        }
        Ok(map)
    }

    /// MariaDB's old temporal formats take more bytes with a fraction, which it does not log.
    pub(super) fn hides_length(&self, column: &MappedColumn) -> bool {
        self.dialect == Dialect::MariaDb && column.storage.is_old_temporal()
    }

    /// The rows in an event, whichever columns its images hold. None if it cannot be walked.
    pub(crate) fn count_rows(&self, kind: RowsKind, body: &[u8]) -> Option<u64> {
        self.layout.as_ref()?.count_rows(RowsEvent::parse(kind, body).ok()?).ok()
    }

    /// The table as `binlog_row_metadata=FULL` describes it. None without that.
    pub(crate) fn create_statement(&self) -> Option<String> {
        self.layout.as_ref()?;
        create::statement(self)
    }
}
