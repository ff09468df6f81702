//! Checks a sink URI's parameters and a config file against the list of keys. Either may hold
//! secrets, so errors name keys and lines, never values.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    document::{Document, Table},
    keys::{self, Key, Role},
    kind::{Checked, Kind},
    nearest,
    store_uri::SinkParameter,
};
use crate::model::{Error, Result};

/// The honoured keys that were given and have not been taken yet, by dotted path.
#[derive(Default)]
pub(super) struct Settings {
    values: BTreeMap<String, Checked>,
    repeated: BTreeMap<String, Vec<Settings>>,
    /// Those that the file has, even if empty.
    tables: BTreeSet<String>,
}

/// The keys that have no effect, by the reason.
#[derive(Default)]
pub(super) struct Ignored(BTreeMap<&'static str, BTreeSet<String>>);

impl Ignored {
    pub(super) fn add(&mut self, path: String, why: &'static str) {
        self.0.entry(why).or_default().insert(path);
    }

    pub(super) fn warnings(self) -> impl Iterator<Item = String> {
        self.0
            .into_iter()
            .map(|(why, paths)| format!("ignoring `{}`: {why}", Vec::from_iter(paths).join("`, `")))
    }
}

impl Settings {
    pub(super) fn from_uri(parameters: Vec<SinkParameter>) -> Result<Self> {
        let mut settings = Self::default();
        for (key, text) in parameters {
            if let Role::NotBuilt { off, feature } = key.role {
                require_off(key.name, Some(text.to_ascii_lowercase()), off, feature)?;
            } else {
                let value = key.kind.read_text(&text).ok_or_else(|| key.kind.refusal(key.name))?;
                settings.values.insert(key.path(), value);
            }
        }
        Ok(settings)
    }

    /// Adds the document's keys, except those that are set already.
    pub(super) fn add(&mut self, document: &Document, ignored: &mut Ignored) -> Result<()> {
        Reader { document, ignored }.read_table("", "", &document.root, self)
    }

    pub(super) fn take<T: TryFrom<Checked>>(&mut self, path: &str) -> Option<T> {
        self.values.remove(path)?.try_into().ok()
    }

    /// An empty string counts as none.
    pub(super) fn take_text(&mut self, path: &str) -> Option<String> {
        self.take(path).filter(|text: &String| !text.is_empty())
    }

    /// Leaves it to be taken.
    pub(super) fn peek<T: TryFrom<Checked>>(&self, path: &str) -> Option<T> {
        self.values.get(path)?.clone().try_into().ok()
    }

    /// As a URI would spell it.
    pub(super) fn take_as_text(&mut self, path: &str) -> Option<String> {
        Some(match self.values.remove(path)? {
            Checked::Bool(value) => value.to_string(),
            Checked::Number(number) => number.to_string(),
            Checked::Duration(duration) => format!("{}ms", duration.as_millis()),
            Checked::Text(text) => text,
            Checked::Texts(texts) => texts.join(","),
            Checked::Numbers(_) => return None,
        })
    }

    /// The entries of one of the [`keys::REPEATED`] tables.
    pub(super) fn take_entries(&mut self, table: &str) -> Vec<Self> {
        self.repeated.remove(table).unwrap_or_default()
    }

    pub(super) fn has_table(&self, table: &str) -> bool {
        self.tables.contains(table)
    }

    /// Removes the keys whose paths meet `test`, as having no effect.
    pub(super) fn discard(
        &mut self,
        test: impl Fn(&str) -> bool,
        into: &mut Ignored,
        why: &'static str,
    ) {
        self.values.extract_if(.., |path, _| test(path)).for_each(|(path, _)| into.add(path, why));
    }

    pub(super) fn untaken(self) -> impl Iterator<Item = String> {
        self.values.into_keys()
    }
}

struct Reader<'a> {
    document: &'a Document,
    ignored: &'a mut Ignored,
}

impl Reader<'_> {
    fn read_table(
        &mut self,
        table: &str,
        pointer: &str,
        entries: &Table,
        into: &mut Settings,
    ) -> Result<()> {
        for (name, value) in entries {
            let (path, pointer) = (keys::join(table, name), format!("{pointer}/{name}"));
            let document = self.document;
            let here = |error| document.at(&pointer, error);
            let misshapen = |form: String| {
                here(Error::usage(
                    format!("`{path}` has the wrong form"),
                    format!("write it as {form}"),
                ))
            };
            if let Some(key) = keys::find(table, name) {
                self.read_key(key, value, into).map_err(here)?;
            } else if keys::REPEATED.contains(&path.as_str()) {
                let tables: Vec<_> = value
                    .as_array()
                    .and_then(|items| items.iter().map(Value::as_object).collect())
                    .ok_or_else(|| misshapen(format!("[[{path}]]")))?;
                for (index, entries) in tables.into_iter().enumerate() {
                    let mut entry = Settings::default();
                    self.read_table(&path, &format!("{pointer}/{index}"), entries, &mut entry)?;
                    into.repeated.entry(path.clone()).or_default().push(entry);
                }
            } else if keys::tables().any(|known| known == path) {
                let entries = value.as_object().ok_or_else(|| misshapen(format!("[{path}]")))?;
                self.read_table(&path, &pointer, entries, into)?;
                into.tables.insert(path);
            } else {
                return Err(here(unknown(table, name)));
            }
        }
        Ok(())
    }

    fn read_key(&mut self, key: Key, value: &Value, into: &mut Settings) -> Result<()> {
        let path = key.path();
        match key.role {
            _ if into.values.contains_key(&path) => {}
            Role::Ignored { why } => self.ignored.add(path, why),
            Role::NotBuilt { off, feature } => require_off(&path, spell(value), off, feature)?,
            // TiCDC writes an empty string for a choice that was not made.
            _ if matches!(key.kind, Kind::Choice(_)) && value.as_str() == Some("") => {}
            // `run` has no use for these, so they never stop it.
            _ if key.table == "synced-status"
                && self.document.is_file()
                && key.kind.read(value).is_none() =>
            {
                self.ignored.add(path, "it is not a number of seconds, so the default holds");
            }
            Role::Honoured { .. } => {
                let checked = key.kind.read(value).ok_or_else(|| refusal(key, value))?;
                into.values.insert(path, checked);
            }
        }
        Ok(())
    }
}

fn refusal(key: Key, value: &Value) -> Error {
    let refusal = key.kind.refusal(&key.path());
    match value.as_str().and_then(|text| key.kind.read_text(text)) {
        Some(_) => Error::usage(refusal.cause(), "write it without quotes"),
        None => refusal,
    }
}

/// Spells a value as the `off` values of keys are spelled, if it could be one of them.
fn spell(value: &Value) -> Option<String> {
    match value {
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::String(text) => Some(format!("'{}'", text.to_ascii_lowercase())),
        Value::Array(items) if items.is_empty() => Some("[]".to_owned()),
        _ => None,
    }
}

fn require_off(name: &str, value: Option<String>, off: &[&str], feature: &str) -> Result<()> {
    if value.is_some_and(|value| off.contains(&value.as_str())) {
        return Ok(());
    }
    Err(Error::usage(
        format!("`{name}` asks for {feature}, which is not supported yet"),
        format!("remove it, or set it to {}", off.join(" or ")),
    ))
}

/// Suggests the same name in another table, else a like name in this one, else one anywhere.
pub(super) fn unknown(table: &str, name: &str) -> Error {
    let mut keys = Vec::from_iter(keys::all());
    keys.sort_by_key(|key| !matches!(key.role, Role::Honoured { .. }));
    let tables = keys::tables().map(keys::split);
    let known = Vec::from_iter(keys.iter().map(|key| (key.table, key.name)).chain(tables));
    let here = known.iter().filter(|known| known.0 == table).map(|known| known.1);
    let named = |name| known.iter().copied().find(|known| known.1 == name);
    let suggestion = named(name)
        .or_else(|| nearest(name, here).map(|near| (table, near)))
        .or_else(|| nearest(name, known.iter().map(|known| known.1)).and_then(named));
    let remedy = match suggestion {
        Some(("", near)) if !table.is_empty() => {
            format!("did you mean `{near}`, at the top level, above the first [table]?")
        }
        Some((table, near)) => format!("did you mean `{}`?", keys::join(table, near)),
        None => "remove it; docs/configuration.md lists the keys".to_owned(),
    };
    Error::usage(format!("unknown key `{}`", keys::join(table, name).escape_debug()), remedy)
}
