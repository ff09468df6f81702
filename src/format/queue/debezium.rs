//! Debezium's JSON envelopes, as TiCDC lays them out.

use serde_json::{Value as Json, json};

use super::{Note, Occasion, debezium_fields::Field, names_of};
use crate::{
    config::DebeziumOptions,
    format::{Line, canal_types, json_string::quoted},
    model::{CommitTs, DdlKind, Out, Row, SchemaChange, Subject, TableName, TableSchema},
};

pub(super) struct Encoder {
    source: Source,
    fields: Vec<Field>,
    /// In table order.
    key: Vec<usize>,
    with_old_value: bool,
    /// What follows the payload of a key and of a value.
    pub(super) endings: [String; 2],
}

impl Encoder {
    pub(super) fn new(options: &DebeziumOptions, feed: &str, schema: &TableSchema) -> Self {
        let TableName { database, table } = &schema.name;
        let name = |last: &str| format!("{feed}.{database}.{table}.{last}");
        let fields =
            Vec::from_iter(schema.columns.iter().map(|column| Field::new(column, options)));
        let mut key = schema.handle_key.clone();
        key.sort_unstable();

        let declared = Vec::from_iter(fields.iter().map(|field| field.declare(options)));
        let of_key = key.iter().map(|at| declared[*at].clone()).collect();
        let image = |field| member(field, true, structure(&name("Value"), declared.clone()));
        let envelope = [vec![image("before"), image("after")], event_fields()].concat();
        Self {
            source: Source::new(feed, database, table),
            with_old_value: options.with_old_value,
            endings: [
                ending(options, || structure(&name("Key"), of_key)),
                ending(options, || structure(&name("Envelope"), envelope)),
            ],
            fields,
            key,
        }
    }

    pub(super) fn write_key(&self, out: &mut Vec<u8>, row: Row<'_>) {
        if !self.key.is_empty() {
            out.put(*br#"{"payload":"#);
            let mut exact = Vec::new();
            self.write_row(out, row, self.key.iter().copied(), ("exact", &mut exact));
            // Or compaction would take two rows with the same stand-in for one.
            if exact.pop().is_some() {
                out.pop();
                out.put(*b",");
                out.put_slice(&exact);
                out.put(*b"}");
            }
        }
    }

    pub(super) fn write_value(&self, out: &mut Vec<u8>, line: Line<'_>, at: Occasion) {
        let (op, images) = match line {
            Line::Insert(row) | Line::NewHalf(row) => {
                (if at.is_snapshot { b'r' } else { b'c' }, [("before", None), ("after", Some(row))])
            }
            Line::Update { old, new } => (b'u', [("before", Some(old)), ("after", Some(new))]),
            Line::Delete(row) | Line::OldHalf(row) => {
                (b'd', [("after", None), ("before", Some(row))])
            }
        };
        self.source.open_payload(out, at);
        out.put(*br#","transaction":null,"op":""#);
        out.put([op, b'"']);
        let mut exact = Vec::new();
        for (name, row) in images.into_iter().skip((op == b'u' && !self.with_old_value).into()) {
            [",\"", name, "\":"].iter().for_each(|text| out.put_slice(text.as_bytes()));
            match row {
                Some(row) => self.write_row(out, row, 0..self.fields.len(), (name, &mut exact)),
                None => out.put(*b"null"),
            }
        }
        if exact.pop().is_some() {
            out.put(*br#","exact":{"#);
            out.put_slice(&exact);
            out.put(*b"}");
        }
        out.put(*b"}");
    }

    /// `exact` gets a member, and a comma, for each value that the image has a stand-in for.
    fn write_row(
        &self,
        out: &mut Vec<u8>,
        row: Row<'_>,
        columns: impl Iterator<Item = usize>,
        (image, exact): (&str, &mut Vec<u8>),
    ) {
        out.put(*b"{");
        for column in columns {
            let (field, value) = (&self.fields[column], row.get(column));
            out.put_slice(field.opening.as_bytes());
            if !field.write(out, value) {
                exact.extend((quoted(&format!("{image}.{}", field.column.name)) + ":").bytes());
                field.write_text(exact, value);
                exact.push(b',');
            }
            out.put(*b",");
        }
        out.pop_if(|last| *last == b',');
        out.put(*b"}");
    }
}

/// The constant parts of a payload's `source`, between those that vary.
struct Source([String; 3]);

impl Source {
    fn new(feed: &str, database: &str, table: &str) -> Self {
        let [feed, database, table] = [feed, database, table].map(quoted);
        Self([
            format!(
                r#"{{"payload":{{"source":{{"version":"2.4.0.Final","connector":"lakefeed","name":{feed},"ts_ms":"#
            ),
            format!(
                r#","db":{database},"table":{table},"server_id":0,"gtid":null,"file":"","pos":0,"row":0,"thread":0,"query":null,"commit_ts":"#
            ),
            format!(r#","cluster_id":{feed}}},"ts_ms":"#),
        ])
    }

    /// Writes a value up to the end of its `ts_ms`.
    fn open_payload(&self, out: &mut Vec<u8>, at: Occasion) {
        let [head, middle, tail] = self.0.each_ref().map(String::as_bytes);
        out.put_slice(head);
        out.put_unsigned(at.ts.millis());
        out.put(*br#","snapshot":"#);
        out.put_slice(if at.is_snapshot { br#""true""# } else { br#""false""# });
        out.put_slice(middle);
        out.put_unsigned(at.ts.0);
        out.put_slice(tail);
        out.put_unsigned(at.now_millis);
    }

    /// A whole value that is no row. `members` is an object.
    fn note(&self, (ts, now_millis): (CommitTs, u64), members: &Json, ending: &str) -> Vec<u8> {
        let mut value = Vec::new();
        self.open_payload(&mut value, Occasion { ts, now_millis, is_snapshot: false });
        value.extend(format!(",{}{ending}", &members.to_string()[1..]).bytes());
        value
    }
}

fn ending(options: &DebeziumOptions, schema: impl FnOnce() -> Json) -> String {
    if options.with_schema { format!(r#","schema":{}}}"#, schema()) } else { "}".to_owned() }
}

fn structure(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "struct", "fields": fields, "optional": false, "name": name})
}

fn member(field: &str, is_optional: bool, mut schema: Json) -> Json {
    (schema["optional"], schema["field"]) = (json!(is_optional), json!(field));
    schema
}

/// Each word is a field's name, a colon and its type, with a `?` if it is optional.
fn members(list: &str) -> Vec<Json> {
    let fields = list.split_whitespace().filter_map(|word| word.split_once(':'));
    let declare = |(name, ty): (_, &str)| {
        member(name, ty.ends_with('?'), json!({"type": ty.trim_matches('?')}))
    };
    fields.map(declare).collect()
}

fn array(field: &str, items: Json) -> Json {
    member(field, false, json!({"type": "array", "items": items}))
}

fn source_field() -> Json {
    let fields = members(
        "version:string connector:string name:string ts_ms:int64 snapshot:string? db:string \
         table:string? server_id:int64 gtid:string? file:string pos:int64 row:int32 thread:int64? \
         query:string? commit_ts:int64 cluster_id:string",
    );
    member("source", false, structure("io.debezium.connector.mysql.Source", fields))
}

fn event_fields() -> Vec<Json> {
    let block = members("id:string total_order:int64 data_collection_order:int64");
    let transaction = member("transaction", true, structure("event.block", block));
    [vec![source_field()], members("op:string ts_ms:int64?"), vec![transaction]].concat()
}

fn statement_schema() -> Json {
    let of = |name: &str, fields| structure(&format!("io.debezium.connector.{name}"), fields);
    let column = members(
        "name:string jdbcType:int32 typeName:string typeExpression:string? position:int32 \
         optional:boolean?",
    );
    let table = vec![
        array("primaryKeyColumnNames", json!({"type": "string", "optional": false})),
        array("columns", of("schema.Column", column)),
    ];
    let table = member("table", true, of("schema.Table", table));
    let change = of("schema.Change", [members("type:string id:string"), vec![table]].concat());
    let names = members("ts_ms:int64 databaseName:string? schemaName:string? ddl:string?");
    let fields = [vec![source_field()], names, vec![array("tableChanges", change)]].concat();
    of("mysql.SchemaChangeValue", fields)
}

pub(super) fn statement(
    options: &DebeziumOptions,
    feed: &str,
    change: &SchemaChange,
    now_millis: u64,
) -> Note {
    let (database, table) = names_of(change);
    let changes = match &change.subject {
        Subject::Table(schema) => Vec::from_iter(table_change(change, schema)),
        Subject::Database(_) => Vec::new(),
    };
    let payload = json!({
        "databaseName": database, "schemaName": null, "ddl": change.query, "tableChanges": changes,
    });
    let key_schema =
        || structure("io.debezium.connector.mysql.SchemaChangeKey", members("databaseName:string"));
    let key_payload = json!({"databaseName": database});
    let (source, end) = (Source::new(feed, database, table), ending(options, statement_schema));
    Note {
        key: format!(r#"{{"payload":{key_payload}{}"#, ending(options, key_schema)).into(),
        value: source.note((change.ts, now_millis), &payload, &end),
    }
}

fn table_change(change: &SchemaChange, schema: &TableSchema) -> Option<Json> {
    let kind = match change.kind {
        DdlKind::TruncateTable | DdlKind::CreateView | DdlKind::DropView => return None,
        DdlKind::CreateTable => "CREATE",
        DdlKind::DropTable => "DROP",
        _ => "ALTER",
    };
    let names = [&schema.name].into_iter().chain(&change.renamed_from);
    let ids = names.map(|name| format!(r#""{}"."{}""#, name.database, name.table));
    let key = schema.primary_key.iter().map(|at| &schema.columns[*at].name);
    let columns = schema.columns.iter().zip(1..).map(|(column, position)| {
        json!({
            "name": column.name,
            "jdbcType": canal_types::sql_type(&column.ty),
            "typeName": canal_types::mysql_type(&column.ty, false).to_ascii_uppercase(),
            "typeExpression": canal_types::mysql_type(&column.ty, true),
            "position": position,
            "optional": column.nullable,
        })
    });
    let table =
        json!({"primaryKeyColumnNames": Vec::from_iter(key), "columns": Vec::from_iter(columns)});
    let table = (kind != "DROP").then_some(table);
    Some(json!({"type": kind, "id": Vec::from_iter(ids).join(","), "table": table}))
}

pub(super) fn watermark(
    options: &DebeziumOptions,
    feed: &str,
    ts: CommitTs,
    now_millis: u64,
) -> Note {
    let end = |last: &str, fields: fn() -> Vec<Json>| {
        ending(options, || structure(&format!("{feed}.watermark.{last}"), fields()))
    };
    let (source, payload) = (Source::new(feed, "", ""), json!({"transaction": null, "op": "m"}));
    Note {
        key: format!(r#"{{"payload":{{}}{}"#, end("Key", Vec::new)).into(),
        value: source.note((ts, now_millis), &payload, &end("Envelope", event_fields)),
    }
}
