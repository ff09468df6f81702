//! A server at either end: its tables' definitions and their rows. It needs only SELECT.

use std::sync::{Arc, Mutex};

use super::lock;
use crate::{
    config::ServerUri,
    model::{CommitTs, Error, Result, RowBatch, RowId, TableName, TableSchema, TableVersion},
    mysql::{Connection, SelectDecoder},
    sql::{Catalog, Definition, Dialect, quote_text},
};

const BATCH_BYTES: usize = 128 << 10;

pub(super) struct Database {
    uri: ServerUri,
    pub(super) dialect: Dialect,
    /// Whether it takes table names that differ only in letter case for one.
    folds_names: bool,
    idle: Mutex<Vec<Connection>>,
}

/// A table on a server, with the columns that are read from it.
pub(super) struct Table {
    pub(super) schema: Arc<TableSchema>,
    decoder: SelectDecoder,
    /// A system-versioned table's history is among its rows, as it is in a feed.
    history: &'static str,
}

impl Table {
    pub(super) fn new(schema: Arc<TableSchema>) -> Result<Self> {
        let is_versioned = Definition::is_system_versioned(&schema);
        let history = if is_versioned { " FOR SYSTEM_TIME ALL" } else { "" };
        Ok(Self { decoder: SelectDecoder::new(&schema)?, schema, history })
    }
}

impl Database {
    pub(super) fn new(uri: &ServerUri) -> Result<Self> {
        let mut connection = Connection::open(uri)?;
        let folds_names =
            connection.query("SELECT 1 FROM DUAL WHERE @@lower_case_table_names")?.len() == 1;
        let version = connection.version();
        let dialect = Dialect {
            mariadb: version.mariadb,
            version: version.number,
            lower_case_table_names: 0,
        };
        Ok(Self { uri: uri.clone(), dialect, folds_names, idle: Mutex::new(vec![connection]) })
    }

    /// As the server compares it.
    pub(super) fn fold_name(&self, name: TableName) -> TableName {
        Dialect { lower_case_table_names: self.folds_names.into(), ..self.dialect }.fold_name(name)
    }

    /// A connection on which `work` has failed is not used again.
    pub(super) fn with_connection<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let idle = lock(&self.idle).pop();
        let mut connection = idle.map_or_else(|| Connection::open(&self.uri), Ok)?;
        let outcome = work(&mut connection)?;
        lock(&self.idle).push(connection);
        Ok(outcome)
    }

    /// NULL is empty.
    pub(super) fn query(&self, sql: &str) -> Result<Vec<Vec<String>>> {
        let rows = self.with_connection(|connection| Ok(connection.query(sql)?))?;
        Ok(rows
            .into_iter()
            .map(|row| row.into_iter().map(Option::unwrap_or_default).collect())
            .collect())
    }

    /// By a lock on this one, since a server can have many addresses, and its clones share its ids.
    pub(super) fn is_same_as(&self, other: &Self) -> Result<bool> {
        let lock = format!("'lakefeed-{:032x}'", fastrand::u128(..));
        self.query(&format!("DO GET_LOCK({lock}, 0)"))?;
        Ok(other.query(&format!("SELECT IS_FREE_LOCK({lock})"))? == [["0"]])
    }

    pub(super) fn tables(&self) -> Result<Vec<TableName>> {
        let rows = self.query(
            "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES \
             WHERE TABLE_TYPE NOT LIKE '%VIEW'",
        )?;
        Ok(rows.iter().filter_map(|row| Some(TableName::new(row.first()?, row.get(1)?))).collect())
    }

    pub(super) fn schema(&self, table: &TableName) -> Result<Arc<TableSchema>> {
        let shown = self.query(&format!("SHOW CREATE TABLE {table}"))?;
        let create = shown.first().and_then(|row| row.get(1)).map_or("", String::as_str);
        Catalog::new(self.dialect).define_table(table, create).map_err(|problem| {
            Error::needs_person(
                format!("cannot read its definition: {problem}"),
                "report this message",
            )
        })
    }

    /// Those of the key's columns, on which the order of its rows depends.
    pub(super) fn key_collations(&self, schema: &TableSchema) -> Result<Vec<String>> {
        let columns = self.query(&format!(
            "SELECT COLUMN_NAME, COLLATION_NAME FROM information_schema.COLUMNS \
             WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}",
            quote_text(&schema.name.database),
            quote_text(&schema.name.table),
        ))?;
        let of =
            |at: &usize| columns.iter().find(|row| row.first() == Some(&schema.columns[*at].name));
        Ok(schema.handle_key.iter().filter_map(|at| of(at)?.last().cloned()).collect())
    }

    /// Hands over the rows that `clauses`, such as a WHERE, select.
    pub(super) fn read(
        &self,
        table: &Table,
        clauses: &str,
        each: &mut dyn FnMut(RowBatch) -> Result<()>,
    ) -> Result<()> {
        let Table { schema, decoder, history } = table;
        let select =
            format!("SELECT {} FROM {}{history} {clauses}", decoder.select_list(), schema.name);
        let new_batch =
            || RowBatch::new(TableVersion { schema: schema.clone(), since: CommitTs::ZERO });
        self.with_connection(|connection| {
            let (mut batch, mut bytes) = (new_batch(), 0);
            connection.query("SET character_set_results = NULL")?;
            connection.stream_rows(&select, |packet| {
                decoder.decode(packet, RowId::nth(CommitTs::ZERO, 0), 0, &mut batch)?;
                bytes += packet.len();
                if bytes >= BATCH_BYTES {
                    bytes = 0;
                    each(std::mem::replace(&mut batch, new_batch()))?;
                }
                Ok(())
            })?;
            connection.query("SET character_set_results = utf8mb4")?;
            each(batch)
        })
    }
}
