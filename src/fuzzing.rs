//! What the targets in `fuzz/` call. Each takes any bytes, and panics only on a fault of ours.
//!
//! The tests below give the same functions seeded damage, so that every test run does a little.

use std::{collections::HashMap, io::Write};

use crate::{
    model::{CommitTs, Error, Result, RowBatch, TableVersion, Value},
    mysql::{self, BinlogReader, Body, Next, RowDecoder, RowsKind, TableMap},
    sql::{self, Catalog, Dialect, Session, Statement},
};

const MYSQL: Dialect = Dialect { mariadb: false, version: 80_402, lower_case_table_names: 0 };
const MARIADB: Dialect = Dialect { mariadb: true, version: 101_106, lower_case_table_names: 1 };

/// Reads a binlog file: follows its DDL and decodes its rows. Returns how many, or None on an error.
pub fn binlog(input: &[u8]) -> Option<usize> {
    let mut file = tempfile::NamedTempFile::new().expect("a temporary file");
    file.write_all(input).expect("room for a temporary file");
    let mut reader = BinlogReader::open_file(file.path(), 4).ok()?;
    let (mut catalog, mut maps, mut rows) = (Catalog::new(MYSQL), HashMap::new(), 0);
    while let Next::Event(event) = reader.next().ok()? {
        match event.body {
            Body::Format(server) => {
                let (mariadb, version) = (server.mariadb, server.number);
                catalog.set_dialect(Dialect { mariadb, version, ..MYSQL });
            }
            Body::Query(query) => {
                let session = Session {
                    database: Some(query.database.to_owned()),
                    sql_mode: query.settings().sql_mode,
                    ..Session::default()
                };
                run(&String::from_utf8_lossy(query.sql), &session, &mut catalog);
            }
            Body::TableMap(body) => {
                let map = TableMap::parse(body).ok()?;
                map.create_statement();
                maps.insert(mysql::table_id(body).ok()?, map);
            }
            Body::Rows(kind, body) => {
                let map = maps.get(&mysql::rows_table_id(body).ok()?)?;
                rows += decode(map, &catalog, kind, body).ok()?;
            }
            _ => {}
        }
    }
    Some(rows)
}

fn decode(map: &TableMap, catalog: &Catalog, kind: RowsKind, body: &[u8]) -> Result<usize> {
    map.count_rows(kind, body);
    let schema = catalog.table(&map.name).ok_or_else(|| Error::internal("unknown table"))?;
    let decoder = RowDecoder::new(map, &schema).map_err(Error::internal)?;
    let counted = decoder.count_rows(kind, body);
    let mut batch = RowBatch::new(TableVersion { schema: schema.clone(), since: CommitTs::ZERO });
    decoder.decode(kind, body, CommitTs::ZERO, 0, &mut batch)?;
    assert_eq!(counted.ok(), Some(batch.changes().len() as u64));
    for change in batch.changes() {
        for (value, column) in batch.row(change).values().zip(&schema.columns) {
            if let Value::Bytes(bytes) = value {
                assert!(column.ty.is_binary() || str::from_utf8(bytes).is_ok());
            }
        }
    }
    Ok(batch.changes().len())
}

/// Decodes binary JSON, and applies the changes that follow the word `CHANGES`, if any.
pub fn json(input: &[u8]) {
    mysql::fuzzing::json(input);
}

/// Applies statements, separated by semicolons, to an empty catalog of each dialect.
pub fn ddl(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    // The length picks ANSI_QUOTES and NO_BACKSLASH_ESCAPES, so that a seed is plain SQL.
    let sql_mode = [0, 0, 1 << 2, 1 << 20][input.len() % 4];
    let session = Session { database: Some("d".to_owned()), sql_mode, ..Session::default() };
    for dialect in [MYSQL, MARIADB] {
        let mut catalog = Catalog::new(dialect);
        run("CREATE DATABASE d CHARSET utf8mb4", &session, &mut catalog);
        text.split(';').for_each(|statement| run(statement, &session, &mut catalog));
    }
}

fn run(statement: &str, session: &Session, catalog: &mut Catalog) {
    if let Statement::Ddl(ddl) = sql::parse(statement, session, catalog.dialect()) {
        catalog.apply(&ddl);
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use fastrand::Rng;

    fn seeds(target: &str) -> Vec<Vec<u8>> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(target);
        let files = fs::read_dir(folder).unwrap();
        let seeds: Vec<_> = files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
        assert!(!seeds.is_empty());
        seeds
    }

    /// Calls `target` with `rounds` damaged copies of each of its seeds.
    fn damage(name: &str, rounds: u64, mut target: impl FnMut(&[u8])) {
        for seed in seeds(name) {
            for round in 0..rounds {
                let (mut random, mut bytes) = (Rng::with_seed(round), seed.clone());
                for _ in 0..random.u8(1..4) {
                    let at = random.usize(..bytes.len());
                    match random.u8(..12) {
                        0 => bytes.truncate(at + 1),
                        1 => bytes.insert(at, random.u8(..)),
                        2..5 => bytes[at] ^= 1 << random.u8(..8),
                        5..7 => bytes[at] = bytes[random.usize(..bytes.len())],
                        7..9 => bytes[at..].iter_mut().take(4).for_each(|byte| *byte = 0xFF),
                        _ => bytes[at] = random.u8(..),
                    }
                }
                target(&bytes);
            }
        }
    }

    #[test]
    fn a_damaged_binlog_gives_rows_or_an_error() {
        for seed in seeds("binlog") {
            assert!(super::binlog(&seed).is_some_and(|rows| rows >= 5));
        }
        let mut refused = 0;
        damage("binlog", 500, |bytes| refused += usize::from(super::binlog(bytes).is_none()));
        assert!(refused > 0);
    }

    #[test]
    fn damaged_binary_json_gives_json_or_an_error() {
        damage("json", 5_000, super::json);
    }

    #[test]
    fn damaged_ddl_never_panics() {
        damage("ddl", 100, super::ddl);
    }
}
