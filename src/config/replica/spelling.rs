//! How JSON and TOML spell the same keys and values.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::Value;

use crate::{
    config::{
        document::Table,
        keys::{self, Key},
        kind::{Checked, Kind},
        settings,
    },
    model::{Error, Result},
};

/// The JSON names that do not follow the rule, with the keys' paths. Both names are taken.
const EXCEPTIONS: [(&str, &str); 6] = [
    ("file_index_width", "sink.file-index-digit"),
    ("advance_timeout", "sink.advance-timeout-in-sec"),
    ("send-all-bootstrap-at-start", "sink.send-all-bootstrap-at-start"),
    ("max_multi_update_row_count", "sink.mysql-config.max-multi-update-row"),
    ("tls-certificate-path", "sink.pulsar-config.tls-certificate-file"),
    ("tls-private-key-path", "sink.pulsar-config.tls-key-file-path"),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Names {
    Json,
    Toml,
}

/// Gives what takes the place of a key's value, if anything does.
type Change<'a> = &'a dyn Fn(Key, Value) -> Result<Option<Value>>;

pub(super) fn json_name(table: &str, name: &str) -> String {
    let path = keys::join(table, name);
    match EXCEPTIONS.iter().find(|exception| exception.1 == path) {
        Some((name, _)) => (*name).to_owned(),
        None if table.starts_with("sink.pulsar-config") => name.to_owned(),
        None => name.replace('-', "_"),
    }
}

fn toml_name(table: &str, given: &str) -> String {
    let exceptions = EXCEPTIONS.iter().filter(|exception| exception.0 == given);
    let found = exceptions.map(|exception| keys::split(exception.1)).find(|key| key.0 == table);
    found.map_or_else(|| given.replace('_', "-"), |key| key.1.to_owned())
}

/// Takes either kind of name, and drops what stands for "not given". Values are left for
/// `Settings` to refuse, since the sink URI may override them.
pub(super) fn respell(root: &Table, names: Names, change: Change) -> Result<Table> {
    respell_table("", root, names, change)
}

fn respell_table(table: &str, entries: &Table, names: Names, change: Change) -> Result<Table> {
    let (mut respelled, mut seen) = (Table::new(), Vec::new());
    for (given, value) in entries.iter().filter(|(_, value)| !value.is_null()) {
        let name = toml_name(table, given);
        let path = keys::join(table, &name);
        if seen.contains(&name) {
            return Err(Error::usage(format!("`{path}` is given twice"), "remove one spelling"));
        }
        let inner = |value: &Value| {
            let entries = value.as_object().ok_or_else(|| misshapen(&path))?;
            respell_table(&path, entries, names, change)
        };
        let value = if let Some(key) = keys::find(table, &name) {
            let changed = plain_value(key, value).map(|value| change(key, value)).transpose();
            let changed = changed.map_err(|error| error.at(format_args!("`{path}`")))?.flatten();
            changed.map(|value| if names == Names::Json { json_value(key, value) } else { value })
        } else if keys::REPEATED.contains(&path.as_str()) {
            let items = value.as_array().ok_or_else(|| misshapen(&path))?;
            let items = items.iter().map(inner).collect::<Result<Vec<_>>>()?;
            (!items.is_empty()).then(|| items.into())
        } else if keys::tables().any(|known| known == path) {
            let inner = inner(value)?;
            (!inner.is_empty() || keys::SWITCHES.contains(&path.as_str())).then(|| inner.into())
        } else {
            return Err(settings::unknown(table, &name));
        };
        let spelled = if names == Names::Json { json_name(table, &name) } else { name.clone() };
        respelled.extend(value.map(|value| (spelled, value)));
        seen.push(name);
    }
    Ok(respelled)
}

fn misshapen(path: &str) -> Error {
    let form = if keys::REPEATED.contains(&path) { "a list of objects" } else { "an object" };
    Error::usage(format!("`{path}` has the wrong form"), format!("write it as {form}"))
}

/// As TOML would have it. Nothing for a zero that the key cannot take, which is how Go writes a
/// field that was not set.
fn plain_value(key: Key, given: &Value) -> Option<Value> {
    // JSON has one kind of number, and some tools write a large one as 1.8e12.
    let is_whole = |number: &f64| number.fract() == 0.0 && (0.0..9e18).contains(number);
    let number = given.as_u64().or(given.as_f64().filter(is_whole).map(|number| number as u64));
    let value = match (key.kind, number) {
        // A smaller number is rather a forgotten unit.
        (Kind::Millis(..), Some(nanos @ (0 | 1_000_000..))) => {
            let duration = SignedDuration::try_from(Duration::from_nanos(nanos));
            duration
                .map_or(nanos.into(), |duration| format!("{duration:#}").replace(' ', "").into())
        }
        (_, Some(number)) => number.into(),
        (_, None) => given.clone(),
    };
    let is_zero = match key.kind {
        Kind::Count(..) => number == Some(0),
        Kind::Bytes(..) | Kind::Millis(..) => number == Some(0) || given == "",
        Kind::Choice(_) => given == "",
        _ => false,
    };
    (!is_zero || key.kind.read(&value).is_some()).then_some(value)
}

/// In the types that TiCDC's clients decode: a size is a number, and so is a top-level duration.
pub(super) fn json_value(key: Key, value: Value) -> Value {
    match key.kind.read(&value) {
        Some(Checked::Number(number)) => number.into(),
        Some(Checked::Duration(duration)) if key.table.is_empty() => {
            u64::try_from(duration.as_nanos()).map_or(value, Value::from)
        }
        _ => value,
    }
}
