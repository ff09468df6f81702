//! The config file as TiCDC's API spells it in JSON.

mod defaults;
mod schema;
mod spelling;
#[cfg(test)]
mod tests;

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    FeedConfig,
    document::{Document, Table},
    keys::Key,
    secret_references::{self, Rewrite},
    selection,
    settings::{Ignored, Settings},
    sink_uri::SINK_URI,
};
use crate::model::{Error, Result};
use spelling::{Names, respell};

const NAME: &str = "replica_config";

/// Any object, until it is used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct ReplicaConfig(Table);

impl ReplicaConfig {
    /// Takes in the files of rules that it names, which the server would not find.
    pub(crate) fn from_file(path: &Path) -> Result<Self> {
        let document = Document::read(path)?;
        // Only here can a mistake be told with its line.
        Settings::default().add(&document, &mut Ignored::default())?;
        let expanded = respell(&document.root, Names::Json, &|key, value| {
            if has_rule_files(key, &value) { expanded(value) } else { Ok(value) }.map(Some)
        });
        expanded.map(Self).map_err(|error| error.at(path.display()))
    }

    /// In the form that is stored, in which two that mean the same are equal. Secrets are treated
    /// as by [`super::StoredUri::new`].
    pub(crate) fn without_secrets(self) -> Result<Self> {
        let stored = respell(&self.0, Names::Json, &|key, value| {
            let is_implied = defaults::is_shown(key) && defaults::is_default(key, &value);
            (!is_implied).then(|| rewritten(Rewrite::Refer, key, value)).transpose()
        });
        stored.map(Self).map_err(|error| error.at(NAME))
    }

    /// Laid over the defaults. Call it on what [`Self::without_secrets`] has returned.
    pub(crate) fn shown(&self) -> Value {
        let mut shown = defaults::shown();
        lay_over(&mut shown, Value::Object(self.0.clone()));
        shown
    }
}

impl FeedConfig {
    /// As [`Self::load`]. `sink_uri` is resolved already.
    pub(crate) fn from_replica(
        sink_uri: &str,
        config: &ReplicaConfig,
        time_zone: Option<&str>,
    ) -> Result<Self> {
        // A client sends back every default, which is no reason to warn of keys for other sinks.
        let resolved = respell(&config.0, Names::Toml, &|key, value| {
            let is_given = !defaults::is_default(key, &value);
            is_given.then(|| rewritten(Rewrite::Resolve, key, value)).transpose()
        });
        let document = Document::new(NAME, resolved.map_err(|error| error.at(NAME))?);
        Self::from_document(SINK_URI, sink_uri, Some(&document), time_zone)
    }
}

fn rewritten(rewrite: Rewrite, key: Key, value: Value) -> Result<Value> {
    match value {
        Value::String(text) => rewrite.setting(key.name, &text).map(Value::String),
        _ if secret_references::is_secret(key.name) => {
            Err(Error::usage("it is not a string", "put it in quotes"))
        }
        Value::Array(items) => {
            items.into_iter().map(|item| rewritten(rewrite, key, item)).collect()
        }
        other => Ok(other),
    }
}

fn has_rule_files(key: Key, value: &Value) -> bool {
    let names_file = |rule: &Value| rule.as_str().is_some_and(|r| r.trim_ascii().starts_with('@'));
    matches!(key.name, "rules" | "matcher" | "columns")
        && key.path() != "sink.dispatchers.columns"
        && value.as_array().is_some_and(|rules| rules.iter().any(names_file))
}

fn expanded(rules: Value) -> Result<Value> {
    let rules = selection::expand(serde_json::from_value(rules).map_err(Error::internal)?)?;
    // An empty list would mean every table.
    if rules.is_empty() {
        return Err(Error::usage(
            "there is no rule, so nothing would match",
            "add one to the file",
        ));
    }
    Ok(rules.into())
}

fn lay_over(below: &mut Value, above: Value) {
    match (below, above) {
        (Value::Object(below), Value::Object(above)) => {
            for (name, value) in above {
                lay_over(below.entry(name).or_insert(Value::Null), value);
            }
        }
        (below, above) => *below = above,
    }
}
