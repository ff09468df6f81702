//! The defaults that `GET` shows, and that clients send back.

use serde_json::{Value, json};

use super::spelling::{json_name, json_value};
use crate::config::keys::{self, Key};

/// Their keys, like those marked `in_uri`, may be set by the sink URI, so a default could mislead.
const SET_BY_URIS: [&str; 3] = ["sink.kafka-config", "sink.mysql-config", "sink.safe-mode"];

pub(super) fn is_default(key: Key, value: &Value) -> bool {
    let default = key.default().and_then(|default| key.kind.read(&default));
    // An empty `archive-uri` gives up the lake's archive, and a dispatcher has two names for a key.
    key.name != "archive-uri"
        && !keys::REPEATED.contains(&key.table)
        && default.is_some()
        && key.kind.read(value) == default
}

pub(super) fn is_shown(key: Key) -> bool {
    let path = key.path();
    let mut hidden = SET_BY_URIS.iter().chain(&keys::REPEATED).chain(&keys::SWITCHES);
    !key.in_uri
        && !hidden.any(|start| path.starts_with(start))
        && key.default().is_some_and(|default| default != "")
}

pub(super) fn shown() -> Value {
    let mut shown = json!({});
    for key in keys::all().filter(|key| is_shown(*key)) {
        let tables = key.table.split_terminator('.');
        let table = tables.fold(&mut shown, |outer, name| &mut outer[json_name("", name)]);
        table[json_name(key.table, key.name)] = json_value(key, key.default().into());
    }
    shown
}
