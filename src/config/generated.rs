//! Generates the reference tables and the JSON Schema from the list of keys.

use serde_json::{Value, json};

use super::{
    changes::Change,
    keys::{self, Key, Role},
    kind::Kind,
};
use crate::generated::assert_current;

const PAGE: &str = "docs/configuration.md";
const CHANGES_PAGE: &str = "docs/changing-settings.md";
const MARKER: &str = "<!-- The rest of this page is generated from src/config/keys.rs. -->\n";

fn heading(table: &str) -> String {
    match table {
        "" => "Top level".to_owned(),
        _ if keys::REPEATED.contains(&table) => format!("`[[{table}]]`"),
        _ => format!("`[{table}]`"),
    }
}

fn markdown() -> String {
    let mut honoured = String::new();
    let mut not_built = String::new();
    let mut ignored: Vec<(&str, &str, Vec<&str>)> = Vec::new();
    let mut current_table = None;
    for key in keys::all() {
        match key.role {
            Role::Honoured { default, meaning } => {
                if current_table.replace(key.table) != Some(key.table) {
                    honoured += &format!("\n### {}\n\n", heading(key.table));
                    honoured += "| Key | Takes | Default | Meaning |\n|---|---|---|---|\n";
                }
                let default = if default.is_empty() { "required" } else { &format!("`{default}`") };
                let Key { name, kind, in_uri, .. } = key;
                let uri = if in_uri { " (URI)" } else { "" };
                honoured += &format!("| `{name}`{uri} | {kind} | {default} | {meaning} |\n");
            }
            Role::NotBuilt { off, feature } => {
                not_built +=
                    &format!("| `{}` | `{}` | {feature} |\n", key.path(), off.join("`, `"));
            }
            Role::Ignored { why } => match ignored.last_mut() {
                Some(last) if (last.0, last.1) == (key.table, why) => last.2.push(key.name),
                _ => ignored.push((key.table, why, vec![key.name])),
            },
        }
    }
    let ignored = String::from_iter(ignored.iter().map(|(table, why, names)| {
        format!("| {} | `{}` | {why} |\n", heading(table), names.join("`, `"))
    }));
    format!(
        "\n## Keys that are honoured\n\nA key marked (URI) is also a parameter of the sink URI.\n\
         {honoured}\n\
         ## Keys that are an error when switched on\n\n\
         | Key | Accepted | Not supported yet |\n|---|---|---|\n{not_built}\n\
         ## Keys that are ignored with a warning\n\n\
         | Table | Keys | Why |\n|---|---|---|\n{ignored}"
    )
}

fn changes() -> String {
    let mut page = String::new();
    for (change, title) in [
        (Change::Refused, "Refused"),
        (Change::NewVersion, "Starts a new version of every table"),
        (Change::Free, "Free to change"),
    ] {
        let mut rows: Vec<(&str, &str, Vec<&str>)> = Vec::new();
        let honoured = keys::all().filter(|key| matches!(key.role, Role::Honoured { .. }));
        for key in honoured.filter(|key| key.on_change().0 == change) {
            let (_, remark) = key.on_change();
            match rows.iter_mut().find(|row| (row.0, row.1) == (key.table, remark)) {
                Some(row) => row.2.push(key.name),
                None => rows.push((key.table, remark, vec![key.name])),
            }
        }
        page += &format!("\n## {title}\n\n| Table | Keys | Remark |\n|---|---|---|\n");
        page.extend(rows.iter().map(|(table, remark, names)| {
            format!("| {} | `{}` | {remark} |\n", heading(table), names.join("`, `"))
        }));
    }
    page
}

fn from_toml(literal: &str) -> Value {
    json!(literal.parse::<toml::Value>().unwrap())
}

fn key_schema(key: Key) -> Value {
    let mut schema = match key.kind {
        Kind::Bool => json!({"type": "boolean"}),
        Kind::Count(min, max) => json!({"type": "integer", "minimum": min, "maximum": max}),
        Kind::Bytes(min, max) => json!({
            "type": ["integer", "string"],
            "minimum": min,
            "maximum": max,
            "pattern": "^[0-9]+ ?([KMGT]iB)?$",
        }),
        Kind::Millis(..) => json!({"type": ["string", "integer"], "minimum": 1_000_000_000}),
        Kind::Text => json!({"type": "string"}),
        Kind::Choice(choices) => json!({"enum": choices}),
        Kind::Texts => json!({"type": "array", "items": {"type": "string"}}),
        Kind::Numbers => json!({"type": "array", "items": {"type": "integer", "minimum": 0}}),
        Kind::Any => json!({}),
    };
    if let Some(default) = key.default() {
        schema["default"] = default;
    }
    if let Role::NotBuilt { off, .. } = key.role {
        schema["enum"] = off.iter().copied().map(from_toml).collect();
    }
    schema["description"] = key.description().into();
    schema
}

fn table_schema(table: &str) -> Value {
    let mut schema = json!({"type": "object", "additionalProperties": false, "properties": {}});
    let own = Vec::from_iter(keys::all().filter(|key| key.table == table));
    for key in &own {
        schema["properties"][key.name] = key_schema(*key);
    }
    for path in keys::tables() {
        let (parent, name) = keys::split(path);
        if parent == table {
            schema["properties"][name] = table_schema(path);
        }
    }
    if !keys::REPEATED.contains(&table) {
        return schema;
    }
    let required = own.iter().filter(|key| matches!(key.role, Role::Honoured { default: "", .. }));
    schema["required"] = required.map(|key| key.name).collect();
    json!({"type": "array", "items": schema})
}

#[test]
fn the_docs_list_every_key() {
    for (path, generated) in [(PAGE, markdown()), (CHANGES_PAGE, changes())] {
        let page =
            std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let (written, _) = page.split_once(MARKER).unwrap();
        assert_current(path, &format!("{written}{MARKER}{generated}"));
    }
}

#[test]
fn the_json_schema_lists_every_key() {
    let mut schema = table_schema("");
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "lakefeed config file".into();
    assert_current("schemas/config.schema.json", &format!("{schema:#}\n"));
}
