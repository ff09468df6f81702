//! The JSON Schema of `replica_config`. It has types alone, since zeros, nulls and the TOML names
//! are taken too.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::{ReplicaConfig, spelling::json_name};
use crate::config::{
    keys::{self, Key, Role},
    kind::Kind,
};

impl JsonSchema for ReplicaConfig {
    fn schema_name() -> Cow<'static, str> {
        "ReplicaConfig".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({
            "description": "The keys of the config file, with `_` for `-`. Null means the default.",
            "type": "object",
            "properties": properties(""),
        })
    }
}

fn properties(table: &str) -> Value {
    let mut properties_here = json!({});
    for key in keys::all().filter(|key| key.table == table) {
        properties_here[json_name(table, key.name)] = key_schema(key);
    }
    for path in keys::tables().filter(|path| keys::split(path).0 == table) {
        let inner = properties(path);
        properties_here[json_name(table, keys::split(path).1)] = match keys::REPEATED
            .contains(&path)
        {
            true => {
                json!({"type": ["array", "null"], "items": {"type": "object", "properties": inner}})
            }
            false => json!({"type": ["object", "null"], "properties": inner}),
        };
    }
    properties_here
}

fn key_schema(key: Key) -> Value {
    let mut schema = match key.kind {
        Kind::Bool => json!({"type": ["boolean", "null"]}),
        Kind::Count(..) => json!({"type": ["integer", "null"]}),
        Kind::Bytes(..) | Kind::Millis(..) => json!({"type": ["integer", "string", "null"]}),
        Kind::Text | Kind::Choice(_) => json!({"type": ["string", "null"]}),
        Kind::Texts => json!({"type": ["array", "null"], "items": {"type": "string"}}),
        Kind::Numbers => json!({"type": ["array", "null"], "items": {"type": "integer"}}),
        Kind::Any => json!({}),
    };
    let description = key.description();
    schema["description"] = match key.role {
        Role::Honoured { .. } => format!("{description} Takes {}.", key.kind).into(),
        _ => description.into(),
    };
    schema
}
