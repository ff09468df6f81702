//! Tests of the whole folder, most of them against real servers, and what they share.

mod events;
mod login;
mod values;

use std::{sync::Arc, time::Duration};

use super::*;
use crate::{
    config::{Secret, ServerUri, Tls},
    model::{
        BlobSize, Charset, Column, ColumnType, CommitTs, Error, IntSize, RowBatch, TableName,
        TableSchema, TableVersion,
    },
    test_server::Server,
};

fn uri(port: u16) -> ServerUri {
    ServerUri {
        host: "127.0.0.1".to_owned(),
        port,
        user: "root".to_owned(),
        password: Secret::new(""),
        tls: Tls::default(),
        server_id: None,
        read_timeout: Duration::from_secs(60),
    }
}

fn connect(server: &Server) -> Connection {
    Connection::open(&uri(server.port())).unwrap()
}

fn end_of_binlog(server: &Server) -> Coordinates {
    let (file, offset) = server.binlog_position();
    Coordinates { file, offset }
}

fn dump(server: &Server, from: &Coordinates) -> BinlogReader {
    connect(server).dump(7, &from.file, from.offset as u32, false).unwrap()
}

/// The next event, as `describe` gives it. None at the end.
fn next_event<T>(reader: &mut BinlogReader, describe: impl FnOnce(Body<'_>) -> T) -> Option<T> {
    loop {
        match reader.next().unwrap() {
            Next::Event(event) => return Some(describe(event.body)),
            Next::End => return None,
            Next::Waiting | Next::Heartbeat => {}
        }
    }
}

fn first_error(mut reader: BinlogReader) -> Error {
    loop {
        match reader.next() {
            Ok(next) => assert!(!matches!(next, Next::End), "no error came"),
            Err(error) => return error,
        }
    }
}

fn empty_batch(schema: &Arc<TableSchema>) -> RowBatch {
    RowBatch::new(TableVersion { schema: schema.clone(), since: CommitTs::ZERO })
}

/// A table of database `d`, as `information_schema` describes it.
fn schema_of(server: &Server, table: &str) -> Arc<TableSchema> {
    let rows = server.query(&format!(
        "SELECT column_name, data_type, column_type, is_nullable, character_set_name, extra
         FROM information_schema.columns WHERE table_schema = 'd' AND table_name = '{table}'
         ORDER BY ordinal_position"
    ));
    let (mut columns, mut logged) = (Vec::new(), Vec::new());
    for (row, id) in rows.into_iter().zip(1..) {
        let [name, bare, full, nullable, charset, extra] = row.try_into().unwrap();
        let is_stored = !extra.contains("VIRTUAL");
        logged.push(is_stored.then_some(columns.len()));
        if is_stored {
            let ty = column_type(&bare, &full, Charset::named(&charset));
            columns.push(Column {
                id,
                name,
                ty,
                nullable: nullable == "YES",
                default: None,
                filler: Default::default(),
            });
        }
    }
    Arc::new(schema(table, columns, logged))
}

fn schema(table: &str, columns: Vec<Column>, logged: Vec<Option<usize>>) -> TableSchema {
    TableSchema {
        name: TableName::new("d", table),
        columns,
        logged,
        primary_key: Vec::new(),
        handle_key: Vec::new(),
        unique_columns: Vec::new(),
        create_statement: String::new(),
    }
}

fn column_type(bare: &str, full: &str, charset: Option<Charset>) -> ColumnType {
    use ColumnType as T;
    let arguments: Vec<_> = full.split(['(', ')']).nth(1).unwrap_or("0").split(',').collect();
    let members = || arguments.iter().map(|member| member.trim_matches('\'').to_owned()).collect();
    let length: u32 = arguments[0].parse().unwrap_or(0);
    let (fraction, unsigned, zerofill) = (length as u8, full.contains("unsigned"), false);
    let int = |size| T::Int { size, unsigned, zerofill, width: None };
    let size = match bare.get(..4) {
        Some("tiny") => BlobSize::Tiny,
        Some("medi") => BlobSize::Medium,
        Some("long") => BlobSize::Long,
        _ => BlobSize::Regular,
    };
    match (bare, charset) {
        ("tinyint", _) => int(IntSize::Tiny),
        ("smallint", _) => int(IntSize::Small),
        ("mediumint", _) => int(IntSize::Medium),
        ("int", _) => int(IntSize::Regular),
        ("bigint", _) => int(IntSize::Big),
        ("decimal", _) => {
            let scale = arguments[1].parse().unwrap();
            T::Decimal { precision: length as u8, scale, unsigned, zerofill }
        }
        ("float", _) => T::Float { digits: None, unsigned, zerofill },
        ("double", _) => T::Double { digits: None, unsigned, zerofill },
        ("bit", _) => T::Bit { bits: length as u8 },
        ("year", _) => T::Year,
        ("date", _) => T::Date,
        ("time", _) => T::Time { fraction },
        ("datetime", _) => T::DateTime { fraction },
        ("timestamp", _) => T::Timestamp { fraction },
        ("enum", _) => T::Enum { members: members() },
        ("set", _) => T::Set { members: members() },
        ("char", Some(charset)) => T::Char { length, charset },
        ("varchar", Some(charset)) => T::VarChar { length, charset },
        ("binary", _) => T::Binary { length },
        ("varbinary", _) => T::VarBinary { length },
        ("json", _) => T::Json,
        ("geometry", _) => T::Geometry { shape: "geometry" },
        ("point", _) => T::Geometry { shape: "point" },
        ("vector", _) => T::Vector { dimensions: length },
        ("uuid", _) => T::Uuid,
        ("inet4", _) => T::Inet4,
        ("inet6", _) => T::Inet6,
        (_, Some(charset)) if bare.ends_with("text") => T::Text { size, charset },
        _ if bare.ends_with("blob") => T::Blob { size },
        _ => panic!("no test has a column of type {full}"),
    }
}
