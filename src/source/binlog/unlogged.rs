//! Changes that a session logged as statements, so that the binlog lacks their rows.

use std::collections::{BTreeMap, BTreeSet};

use super::{tables::Tables, transactions::Transaction};
use crate::{
    model::{Error, READ_AFRESH, Result, TableName},
    source::Scope,
};

const KEEP_ROW_FORMAT: &str = "keep binlog_format = ROW in every session";

/// What one transaction's statements say of them.
#[derive(Default)]
pub(super) struct Unlogged {
    /// Those that may have been written, each with whether it may be a temporary one.
    pub(super) tables: BTreeMap<TableName, bool>,
    /// A statement such as a call of a function does not say what it wrote.
    pub(super) has_opaque_statement: bool,
    /// Where such writes may have gone. MySQL logs that; MariaDB only names the function.
    pub(super) databases: BTreeSet<String>,
    /// Some statement gave no hint at all.
    pub(super) may_be_anywhere: bool,
    /// Those that outlive the transaction.
    pub(super) temporaries_made: BTreeSet<TableName>,
    pub(super) temporaries_dropped: BTreeSet<TableName>,
}

impl Unlogged {
    /// A server marks a statement that uses a temporary table, and some others too.
    pub(super) fn write(&mut self, table: TableName, is_marked: bool) {
        if !self.temporaries_made.contains(&table) {
            let may_be_temporary = is_marked && !self.temporaries_dropped.contains(&table);
            *self.tables.entry(table).or_insert(true) &= may_be_temporary;
        }
    }

    pub(super) fn drop_temporary(&mut self, table: TableName) {
        self.temporaries_made.remove(&table);
        self.temporaries_dropped.insert(table);
    }
}

/// Fails if such a change may concern an exported table.
pub(super) fn refuse(transaction: &Transaction, tables: &Tables, scope: &Scope) -> Result<()> {
    let (unlogged, catalog) = (&transaction.unlogged, tables.catalog());
    let mut hidden_in = BTreeSet::new();
    for table in tables.temporaries.real_writes(transaction) {
        let table = catalog.fold_name(table.clone());
        if catalog.is_view(&table) {
            hidden_in.insert(table.database);
        } else if tables.is_exported(&table, scope) {
            let remedy = match catalog.is_versioned_by_transaction(&table) {
                true => {
                    "MariaDB always logs a table that is versioned by transaction id that way. \
                         Leave it out in filter.rules, or version it by timestamp"
                        .to_owned()
                }
                false => format!("{KEEP_ROW_FORMAT}. {READ_AFRESH}"),
            };
            return Err(Error::needs_person(
                format!(
                    "a change to {table} was logged as a statement, so the binlog lacks its rows"
                ),
                remedy,
            ));
        }
    }
    if hidden_in.is_empty() && !unlogged.has_opaque_statement {
        return Ok(());
    }
    hidden_in.extend(unlogged.databases.iter().map(|name| catalog.dialect().fold(name.clone())));
    let is_at_risk = |table: &&TableName| {
        (unlogged.may_be_anywhere || hidden_in.contains(&table.database))
            && tables.is_exported(table, scope)
    };
    let Some(table) = catalog.base_tables().find(is_at_risk) else { return Ok(()) };
    Err(Error::needs_person(
        format!(
            "a change through a view or a stored function was logged as a statement, so the binlog \
             lacks its rows, and they may be those of {table} or another table of that database"
        ),
        format!("{KEEP_ROW_FORMAT}. {READ_AFRESH}; name each database's tables as 'DB.*'"),
    ))
}
