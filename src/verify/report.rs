//! What a comparison found, for people and as JSON.

use std::fmt;

use serde::Serialize;

use crate::model::{TableName, printable};

#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Report {
    /// Every table was compared, and none differs.
    pub(crate) equal: bool,
    pub(super) tables: Vec<TableReport>,
    /// Where the repair went, if there was one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) repair: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct TableReport {
    /// As the target has it.
    #[serde(flatten)]
    pub(super) name: TableName,
    /// Why its rows were not compared.
    pub(super) problem: Option<String>,
    /// Of the source.
    pub(super) rows: u64,
    pub(super) missing: u64,
    pub(super) extra: u64,
    pub(super) changed: u64,
    /// Of those, the rows that the source has changed since the target last moved.
    pub(super) stale: u64,
    /// Rows that a running feed has yet to deliver. They are no difference.
    pub(super) in_flight: u64,
    /// The first few.
    pub(super) differences: Vec<Difference>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    Missing,
    Extra,
    Changed,
}

#[derive(Serialize)]
pub(super) struct Difference {
    pub(super) kind: Kind,
    /// Each column's SQL literal. A table with no key has all of its columns here.
    pub(super) key: serde_json::Map<String, serde_json::Value>,
    /// Those that differ, in a changed row.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) columns: Vec<String>,
}

impl TableReport {
    pub(super) fn new(name: TableName, problem: Option<String>) -> Self {
        let [rows, missing, extra, changed, stale, in_flight] = [0; 6];
        Self {
            name,
            problem,
            rows,
            missing,
            extra,
            changed,
            stale,
            in_flight,
            differences: Vec::new(),
        }
    }

    fn differing_rows(&self) -> u64 {
        self.missing + self.extra + self.changed
    }

    pub(super) fn is_equal(&self) -> bool {
        self.problem.is_none() && self.differing_rows() == 0
    }
}

impl fmt::Display for TableReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, rows, missing, extra, changed, stale, in_flight, .. } = self;
        let name = printable(&name.to_string());
        if let Some(problem) = &self.problem {
            return writeln!(f, "{name}: NOT COMPARED: {}", printable(problem));
        }
        match self.is_equal() {
            true => write!(f, "{name}: equal (rows: {rows}")?,
            false => write!(
                f,
                "{name}: DIFFERS: {missing} missing, {extra} extra, {changed} changed (rows: {rows}"
            )?,
        }
        if *in_flight > 0 {
            write!(f, "; on their way: {in_flight}")?;
        }
        writeln!(f, ")")?;
        for Difference { kind, key, columns } in &self.differences {
            let kind = ["missing", "extra", "changed"][*kind as usize];
            let key = key
                .iter()
                .map(|(name, value)| format!("{name} = {}", value.as_str().unwrap_or_default()));
            write!(f, "  {kind}: {}", printable(&key.collect::<Vec<_>>().join(", ")))?;
            if !columns.is_empty() {
                write!(f, " (in {})", printable(&columns.join(", ")))?;
            }
            writeln!(f)?;
        }
        if self.differing_rows() > self.differences.len() as u64 {
            writeln!(f, "  … --max-rows-shown names more")?;
        }
        if *stale > 0 {
            writeln!(
                f,
                "  The source has changed {stale} of these since the target last moved. Run the \
                 feed, or give a slow one more --patience."
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tables.iter().try_for_each(|table| table.fmt(f))?;
        let (all, rows) = (self.tables.len(), self.tables.iter().map(|t| t.rows).sum::<u64>());
        match self.tables.iter().filter(|table| !table.is_equal()).count() {
            0 => write!(f, "The target equals the source. Tables: {all}. Rows: {rows}.")?,
            unequal => write!(f, "Tables that are not equal: {unequal} of {all}.")?,
        }
        self.repair.iter().try_for_each(|repair| write!(f, " {repair}"))
    }
}
