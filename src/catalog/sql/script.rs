//! The text that is printed, and the warnings in it.

use std::collections::{BTreeMap, HashSet};

use crate::model::{TableName, printable, some_of};

/// A warning names this many of the tables that it is about.
const TABLES_NAMED: usize = 3;

#[derive(Default)]
pub(crate) struct Script {
    lines: Vec<String>,
    table: Option<TableName>,
    /// The tables that each is about.
    warnings: BTreeMap<String, Vec<TableName>>,
    /// Two views can read the same files.
    defined: HashSet<TableName>,
}

impl Script {
    pub(crate) fn text(&self) -> String {
        self.lines.join("\n")
    }

    /// Each once, however many tables it is about.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().map(|(warning, tables)| {
            printable(&match tables.is_empty() {
                true => warning.clone(),
                false => format!("{}: {warning}", some_of(tables, TABLES_NAMED)),
            })
        })
    }

    pub(super) fn begin_table(&mut self, table: &TableName) {
        self.lines.push(String::new());
        self.comment(&format!("The table {table}"));
        self.table = Some(table.clone());
    }

    /// The full stop matters: in Spark, a backslash at the end would carry the comment on. Some
    /// clients split a script at every semicolon.
    pub(super) fn comment(&mut self, text: &str) {
        self.lines.push(format!("-- {}.", printable(text).replace(';', ",")));
    }

    /// About the table that was begun last, or else the whole lake.
    pub(super) fn warn(&mut self, warning: &str) {
        let tables = self.warnings.entry(warning.to_owned()).or_default();
        if self.table.is_none() || tables.last() != self.table.as_ref() {
            tables.extend(self.table.clone());
            self.comment(&format!("Warning: {warning}"));
        }
    }

    pub(super) fn statement(&mut self, statement: String) {
        self.lines.push(statement + ";");
    }

    pub(super) fn extend(&mut self, statements: impl IntoIterator<Item = String>) {
        statements.into_iter().for_each(|statement| self.statement(statement));
    }

    /// Creates a table over files, unless this script has done so. Dropping it deletes no file.
    pub(super) fn define(&mut self, table: &TableName, create: String) {
        if self.defined.insert(table.clone()) {
            self.extend([format!("DROP TABLE IF EXISTS {table}"), create]);
        }
    }
}
