//! Settings as a tree with the config file's names, whether they came as TOML or as JSON.

use std::{collections::HashMap, path::Path};

use serde_json::{Map, Value};
use toml::de::{DeTable, DeValue};

use super::text_file;
use crate::model::{Error, Result};

pub(super) type Table = Map<String, Value>;

pub(super) struct Document {
    /// The keys of each table are in the order in which they were written.
    pub(super) root: Table,
    name: String,
    /// Of each key of a file, by a pointer such as `/routes/0/matcher`.
    lines: HashMap<String, usize>,
}

impl Document {
    pub(super) fn new(name: &str, root: Table) -> Self {
        Self { root, name: name.to_owned(), lines: HashMap::new() }
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = text_file::read(path, "config file")?;
        let ends = Vec::from_iter(text.match_indices('\n').map(|(offset, _)| offset));
        let line_of = |offset: usize| 1 + ends.partition_point(|&end| end < offset);
        let table = DeTable::parse(&text).map_err(|error| {
            let cause = format!("this is not valid TOML: {}", error.message());
            let line = line_of(error.span().unwrap_or_default().start);
            let remedy = remedy_for(text.split('\n').nth(line - 1).unwrap_or_default());
            Error::usage(cause, remedy).at(format_args!("{}, line {line}", path.display()))
        })?;
        let mut lines = HashMap::new();
        let root = table_of(table.get_ref(), "", &mut |pointer, offset| {
            lines.insert(pointer.to_owned(), line_of(offset));
        });
        Ok(Self { root, name: path.display().to_string(), lines })
    }

    pub(super) fn is_file(&self) -> bool {
        !self.lines.is_empty()
    }

    pub(super) fn at(&self, pointer: &str, error: Error) -> Error {
        match self.lines.get(pointer) {
            Some(line) => error.at(format_args!("{}, line {line}", self.name)),
            None => error.at(&self.name),
        }
    }
}

/// What comes of copying from a web page is hard to see in an editor.
fn remedy_for(line: &str) -> &'static str {
    if line.trim_end().contains('\r') {
        "save the file with LF or CRLF at the ends of its lines"
    } else if line.trim_start().starts_with("```") {
        "remove the lines of ``` around the settings"
    } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "that line holds a no-break space or the like: type plain spaces in its place"
    } else if line.contains(['‘', '’', '“', '”']) {
        "that line holds curly quotes: type straight ones in their place"
    } else {
        "correct that line; strings need quotes, and '...' keeps backslashes"
    }
}

/// `note` is told where each key starts.
fn table_of(table: &DeTable, pointer: &str, note: &mut impl FnMut(&str, usize)) -> Table {
    let mut entries = Vec::from_iter(table);
    entries.sort_by_key(|(name, _)| name.span().start);
    let mut converted = Table::new();
    for (name, value) in entries {
        let pointer = format!("{pointer}/{}", name.get_ref());
        note(&pointer, name.span().start);
        converted.insert(name.get_ref().to_string(), value_of(value.get_ref(), &pointer, note));
    }
    converted
}

/// What JSON cannot hold becomes null, which no key takes.
fn value_of(value: &DeValue, pointer: &str, note: &mut impl FnMut(&str, usize)) -> Value {
    match value {
        DeValue::Boolean(value) => (*value).into(),
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).ok().into()
        }
        DeValue::Float(number) => number.as_str().parse::<f64>().ok().into(),
        DeValue::Datetime(_) => Value::Null,
        DeValue::Table(table) => table_of(table, pointer, note).into(),
        DeValue::Array(items) => (items.iter().enumerate())
            .map(|(index, item)| value_of(item.get_ref(), &format!("{pointer}/{index}"), note))
            .collect(),
    }
}
