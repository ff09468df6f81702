//! The binlog and SELECT must give the same values, each through its own decoder.

use fastrand::Rng;

use super::*;
use crate::{
    model::{Op, Result, RowId, Value},
    test_server::{Flavor, on_each_server, on_servers},
};

/// The changes to a table since `from`, and its last table map.
fn streamed(
    server: &Server,
    from: &Coordinates,
    schema: &Arc<TableSchema>,
) -> Result<(RowBatch, TableMap)> {
    let (mut reader, mut batch, mut map) = (dump(server, from), empty_batch(schema), None);
    let mut handle = |body: Body<'_>| -> Result<()> {
        match (body, &map) {
            (Body::TableMap(body), _) => map = Some(TableMap::parse(body)?),
            (Body::Rows(kind, body), Some(map)) if map.name == schema.name => {
                let decoder = RowDecoder::new(map, schema).unwrap();
                let (before, count) =
                    (batch.changes().len() as u64, decoder.count_rows(kind, body)?);
                decoder.decode(kind, body, CommitTs::ZERO, before, &mut batch)?;
                assert_eq!(batch.changes().len() as u64, before + count);
                assert_eq!(map.count_rows(kind, body).unwrap_or(count), count);
            }
            _ => {}
        }
        Ok(())
    };
    while let Some(result) = next_event(&mut reader, &mut handle) {
        result?;
    }
    Ok((batch, map.unwrap()))
}

fn selected(server: &Server, schema: &Arc<TableSchema>) -> RowBatch {
    let (mut connection, mut batch) = (connect(server), empty_batch(schema));
    let decoder = SelectDecoder::new(schema).unwrap();
    connection.query("SET character_set_results = NULL").unwrap();
    let select = format!("SELECT {} FROM {} ORDER BY id", decoder.select_list(), schema.name);
    connection
        .stream_rows(&select, |row| decoder.decode(row, RowId::default(), 0, &mut batch))
        .unwrap();
    batch
}

fn shown(value: Value<'_>) -> String {
    match value {
        Value::Bytes(bytes) => format!("{:.3000}", String::from_utf8_lossy(bytes)),
        other => format!("{other:?}"),
    }
}

/// Checks that the last changes since `from` are the table's rows, in order.
#[track_caller]
fn assert_decoders_agree(server: &Server, from: &Coordinates, table: &str) -> RowBatch {
    let schema = schema_of(server, table);
    let (log, select) = (streamed(server, from, &schema).unwrap().0, selected(server, &schema));
    assert!((1..=log.changes().len()).contains(&select.changes().len()));
    let mut differences = Vec::new();
    for (logged, read) in log.changes().iter().rev().zip(select.changes().iter().rev()) {
        let pairs = log.row(logged).values().zip(select.row(read).values());
        for ((a, b), column) in pairs.zip(&schema.columns).filter(|((a, b), _)| a != b) {
            differences.push(format!("{:?}: logged {}, read {}", column.ty, shown(a), shown(b)));
        }
    }
    assert!(differences.is_empty(), "{:.6000}", differences.join("\n"));
    log
}

/// A column's type, and the literals to put in it.
type Sample = (String, Vec<String>);

/// The literals are separated by bars.
fn sample(ty: &str, literals: &str) -> Sample {
    (ty.to_owned(), literals.split('|').map(str::to_owned).collect())
}

/// Fills a new table with the samples, each column ending in NULLs, and compares the decoders.
#[track_caller]
fn check_samples(server: &Server, table: &str, samples: &[Sample]) -> RowBatch {
    let columns: String = (samples.iter().enumerate())
        .map(|(index, (ty, _))| format!(", c{index} {ty} NULL"))
        .collect();
    let row = |id: usize| {
        let literals = samples.iter().map(|(_, all)| all.get(id).map_or("NULL", String::as_str));
        format!("({id}, {})", literals.collect::<Vec<_>>().join(", "))
    };
    let count = samples.iter().map(|(_, literals)| literals.len()).max().unwrap();
    let (from, rows) = (end_of_binlog(server), (0..=count).map(row).collect::<Vec<_>>());
    server.sql(&format!(
        "SET sql_mode = '', time_zone = '+00:00'; CREATE DATABASE IF NOT EXISTS d;
         CREATE TABLE d.{table} (id INT PRIMARY KEY {columns}) CHARSET utf8mb4;
         INSERT INTO d.{table} VALUES {}",
        rows.join(",\n")
    ));
    assert_decoders_agree(server, &from, table)
}

fn numbers(random: &mut Rng) -> Vec<Sample> {
    let mut samples = vec![
        sample("FLOAT", "0.1|-0e0|3.4e38|1e-45|16777217|1.2345678"),
        sample("FLOAT(7,2) ZEROFILL", "0.1|99999.99"),
        sample("DOUBLE", "0.1|-0e0|1.7976931348623157e308|5e-324|1.2345678901234567e-10"),
        sample("DOUBLE(20,3)", "0.1|-12345678901234567.891"),
        sample("DECIMAL(9,3) ZEROFILL", "0|0.5|120"),
        sample("INT ZEROFILL", "0|42"),
        sample("YEAR", "0|1901|2155"),
    ];
    for size in ["TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT"] {
        samples.push(sample(size, "-1|0|-1e30|1e30"));
        samples.push(sample(&format!("{size} UNSIGNED"), "0|258|1e30"));
    }
    samples.extend([1, 8, 12, 64].map(|bits| sample(&format!("BIT({bits})"), "0|1|258|~0")));
    for (precision, scale) in [(1, 0), (1, 1), (9, 0), (9, 9), (10, 2), (18, 9), (38, 7), (65, 30)]
    {
        let literals = (0..30).map(|_| {
            let mut digits = |most| -> String {
                let zeros = random.usize(..=most);
                (0..most).map(|nth| if nth < zeros { '0' } else { random.digit(10) }).collect()
            };
            let magnitude = format!("0{}.{}0", digits(precision - scale), digits(scale));
            format!("{}{magnitude}", ["", "-"][random.usize(..2)])
        });
        samples.push((format!("DECIMAL({precision},{scale})"), literals.collect()));
    }
    samples
}

fn temporals() -> Vec<Sample> {
    let times = "'-00:00:00.25'|'-800:00:01.000001'|'838:59:59'|'-838:59:59'|'0:0:0'|\
                 '-00:00:01.999999'|'12:34:56.789012'";
    let instants = "'0000-00-00'|'2024-00-09'|'0042-03-01 00:00:00.5'|'1970-01-01 00:00:01'|\
                    '9999-12-31 23:59:59.4'|'2038-01-19 03:14:07.123456'|'2024-02-29 07:08:09.4'";
    let types = [("TIME", times), ("DATETIME", instants), ("TIMESTAMP", instants)];
    let with_fractions = |(name, literals)| {
        (0..=6).map(move |fraction| sample(&format!("{name}({fraction})"), literals))
    };
    types.into_iter().flat_map(with_fractions).chain([sample("DATE", instants)]).collect()
}

fn strings() -> Vec<Sample> {
    let members = |count| (0..count).map(|n| format!("'m{n}'")).collect::<Vec<_>>().join(",");
    let texts = "''|'a  '|' é€编😀\\0'|REPEAT('é', 250)";
    let mut samples = vec![
        sample("GEOMETRY", "ST_GeomFromText('LINESTRING(0 0, 1 1)')"),
        sample("BINARY(4)", "x'AB000000'|''|x'00000020'"),
        sample("VARBINARY(300)", "x'00FF8000'"),
        sample("TINYBLOB", "x'00FF80'|''"),
        sample("MEDIUMBLOB", "REPEAT(x'FF', 70000)"),
        sample("LONGTEXT", "x'61EDA08062'"),
        sample("ENUM('a','é') CHARSET latin1", "'é'|'none'"),
        sample(&format!("ENUM({})", members(300)), "'m299'"),
        sample(&format!("SET({})", members(33)), "'m0,m32'|''"),
        sample(&format!("SET({})", members(64)), "~0|'m63'"),
    ];
    for charset in ["utf8mb4", "latin1", "gbk", "utf16"] {
        let types = ["CHAR(9)", "CHAR(255)", "VARCHAR(9)", "VARCHAR(255)", "TEXT"];
        samples.extend(types.map(|ty| sample(&format!("{ty} CHARSET {charset}"), texts)));
    }
    samples
}

fn documents(random: &mut Rng) -> Vec<Sample> {
    let keys = (0..40).map(|n| format!("'k{}', {n}", n * n)).collect::<Vec<_>>().join(",");
    let doubles = (-20..25).flat_map(|power| {
        ["1", "-1.5", "1.2345678901234567"].map(|digits| format!("CAST({digits}e{power} AS JSON)"))
    });
    let any_double = (0..200).map(|_| f64::from_bits(random.u64(..0x7FF0 << 48)));
    vec![
        sample(
            "JSON",
            &format!(
                r#"'null'|'true'|'""'|'[]'|'{{}}'|'[0e0,-0e0,-32768,65535,-70000,4294967295]'|
                '[-9223372036854775808,18446744073709551615]'|JSON_OBJECT({keys})|
                '{{"b":{{"zz":1,"y":[{{"c":1,"ab":2}}]}},"aa":2,"\\"":3,"!!":4,"\\n\\n":5,"":6}}'|
                JSON_ARRAY(CONVERT(x'000108090A0C0D1F222F5C7FC3A9F09F9880' USING utf8mb4))|
                JSON_ARRAY(70000, REPEAT('x', 70000), JSON_OBJECT('k', 70000, 'ab', -1))|
                JSON_ARRAY(CAST(2.50 AS DECIMAL(3,2)), -0.001, 12345678901234567890123.0, 0.0)|
                JSON_ARRAY(DATE'2024-01-02', TIME'-800:00:01.5', TIMESTAMP'2024-01-02 03:04:05')|
                JSON_ARRAY(x'00FF', b'101', CAST(REPEAT('x', 57) AS BINARY), UNHEX(REPEAT('F', 300)))|
                JSON_ARRAY(ST_GeomFromText('POINT(1 2)'))|
                CONCAT(REPEAT('[', 99), REPEAT(']', 99))"#
            ),
        ),
        ("JSON".to_owned(), doubles.collect()),
        ("JSON".to_owned(), any_double.map(|number| format!("CAST({number:e} AS JSON)")).collect()),
    ]
}

fn mariadb_types(random: &mut Rng) -> Vec<Sample> {
    let mut sparse = |words| {
        let literals = (0..200).map(|_| {
            let word = |_| [0, 0, 0xFFFF, random.u16(..) >> random.u8(..16)][random.usize(..4)];
            let words: String = (0..words).map(word).map(|word| format!("{word:04x}")).collect();
            format!("x'{words}'")
        });
        literals.collect::<Vec<_>>()
    };
    let long = "''|'short'|REPEAT('é', 200)";
    vec![
        ("INET6".to_owned(), sparse(8)),
        ("INET4".to_owned(), sparse(2)),
        ("UUID".to_owned(), sparse(8)),
        sample(
            "INET6",
            "'::'|'::1'|'::1.2.3.4'|'::ffff:1.2.3.4'|'::ffff:0'|'1::'|'1:0:2:3:4:5:6:7'",
        ),
        sample("UUID", "UUID()|'123e4567-e89b-42d3-a456-426614174000'"),
        sample("VARCHAR(255) COMPRESSED CHARSET latin1", long),
        sample("TEXT COMPRESSED", long),
        sample("BLOB COMPRESSED", long),
    ]
}

on_each_server!(every_type_decodes_as_select_reads_it);
fn every_type_decodes_as_select_reads_it(flavor: Flavor) {
    let (server, random) = (Server::start(flavor, &[]), &mut Rng::with_seed(1));
    let mut samples = [numbers(random), temporals(), strings()].concat();
    match flavor {
        Flavor::Mariadb => samples.extend(mariadb_types(random)),
        Flavor::Mysql9 => samples.insert(0, sample("VECTOR(3)", "STRING_TO_VECTOR('[1,2.5,-3]')")),
        _ => {}
    }
    if flavor != Flavor::Mariadb {
        samples.extend(documents(random));
    }
    check_samples(&server, "by_default", &samples);
    if flavor == Flavor::Mariadb {
        server.sql("SET GLOBAL mysql56_temporal_format = OFF");
        check_samples(&server, "old_formats", &temporals());
        server.sql(
            "SET GLOBAL mysql56_temporal_format = ON, GLOBAL column_compression_zlib_wrap = ON",
        );
    }
    if flavor != Flavor::Mysql57 {
        server.sql("SET GLOBAL binlog_row_metadata = FULL");
        let from = end_of_binlog(&server);
        check_samples(&server, "described", &samples);
        assert_map_recreates_the_table(&server, &from, "described");
    }
}

fn assert_map_recreates_the_table(server: &Server, from: &Coordinates, table: &str) {
    let original = schema_of(server, table);
    let create = streamed(server, from, &original).unwrap().1.create_statement().unwrap();
    assert!(create.ends_with("PRIMARY KEY (`id`)\n)"), "{create}");
    server.sql(&format!("USE d; DROP TABLE {table}; {create}"));
    for (made, original) in schema_of(server, table).columns.iter().zip(&original.columns) {
        // The map does not tell these from BINARY.
        if !matches!(original.ty, ColumnType::Uuid | ColumnType::Inet4 | ColumnType::Inet6) {
            assert_eq!(made, original);
        }
    }
}

on_servers!(partial_json_updates_give_the_whole_document: mysql80, mysql84, mysql9);
fn partial_json_updates_give_the_whole_document(flavor: Flavor) {
    let server = Server::start(flavor, &[]);
    server.sql(
        r#"CREATE DATABASE d;
        CREATE TABLE d.t (id INT PRIMARY KEY, i JSON, v JSON AS (i->'$.a'), n INT, j JSON, k JSON);
        INSERT INTO d.t (id, j) VALUES (1, JSON_OBJECT('pad', REPEAT('x', 500), 'a', 1, 'é "q".', 2,
            'list', JSON_ARRAY(1, 'two', JSON_OBJECT('x', 'long enough'), 4)));
        INSERT INTO d.t (id, j) SELECT 2, j FROM d.t; UPDATE d.t SET i = j, k = j"#,
    );
    for change in [
        "j = JSON_SET(j, '$.a', 2)",
        "j = JSON_SET(j, '$.new', JSON_OBJECT('b', 2.50, 'aa', 1e0), '$.new.c', 1), n = 1",
        r#"k = JSON_REPLACE(k, '$."é \\"q\\"."', 'x', '$.list[last]', 9, '$.list[last-1].x', '')"#,
        "j = JSON_REMOVE(j, '$.list[0]', '$.a'), i = JSON_SET(i, '$.list[9]', NULL)",
        "j = JSON_SET(j, '$.list[0][0]', 'wrapped', '$.new[1]', 5), k = NULL",
        "j = JSON_REMOVE(j, '$.absent'), n = 2",
    ] {
        let from = end_of_binlog(&server);
        server
            .sql(&format!("SET binlog_row_value_options = PARTIAL_JSON; UPDATE d.t SET {change}"));
        assert_decoders_agree(&server, &from, "t");
        let mut reader = dump(&server, &from);
        let is_partial = |body: Body<'_>| matches!(body, Body::Rows(RowsKind::PartialUpdate, _));
        assert!(std::iter::from_fn(|| next_event(&mut reader, is_partial)).any(|found| found));
    }
}

on_each_server!(rows_keep_their_images_and_thin_ones_are_refused);
fn rows_keep_their_images_and_thin_ones_are_refused(flavor: Flavor) {
    let server = Server::start(flavor, &["--max-allowed-packet=64M"]);
    let from = end_of_binlog(&server);
    server.sql(
        "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, v INT AS (id + 1), b LONGBLOB)
            PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (5), PARTITION b VALUES LESS THAN (9));
         INSERT INTO d.t (id, b) VALUES (1, CONCAT(REPEAT('0123456', 2500000), 'end')), (2, NULL);
         DELETE FROM d.t WHERE id = 2; UPDATE d.t SET id = 7",
    );
    let batch = assert_decoders_agree(&server, &from, "t");
    let ops: Vec<_> = batch.changes().iter().map(|change| change.op).collect();
    assert_eq!(ops, [Op::Insert, Op::Insert, Op::Delete, Op::Update]);
    let update = &batch.changes()[3];
    assert_eq!(update.id, RowId::nth(CommitTs::ZERO, 3));
    assert!(batch.old_row(update).unwrap().values().eq(batch.row(&batch.changes()[0]).values()));
    let partitions = if flavor.is_mysql8_or_later() { (1, 2) } else { (0, 0) };
    assert_eq!((update.old_partition, update.partition), partitions);

    let from = end_of_binlog(&server);
    server.sql("SET binlog_row_image = MINIMAL; DELETE FROM d.t");
    let error = streamed(&server, &from, &schema_of(&server, "t")).unwrap_err();
    assert!(error.cause().contains("`b`") && error.remedy().contains("binlog_row_image=FULL"));
}

on_servers!(a_schema_that_has_drifted_is_refused: mysql84, mariadb);
fn a_schema_that_has_drifted_is_refused(flavor: Flavor) {
    let server = Server::start(flavor, &["--binlog-row-metadata=FULL"]);
    server.sql("CREATE DATABASE d CHARSET latin1");
    for (logged, tracked, complaint) in [
        ("a INT", "a INT, b INT", "the binlog has 1 columns, but the schema has 2"),
        ("a INT", "a BIGINT", "`a` is a 4-byte integer in the binlog, but a 8-byte integer in"),
        ("a INT", "a INT UNSIGNED", "signed in the binlog, but unsigned"),
        ("a INT", "a INT NOT NULL", "nullable in the binlog, but NOT NULL"),
        ("a INT", "b INT", "named `a` in the binlog"),
        ("a DECIMAL(5,2)", "a DECIMAL(5,3)", "decimal(5,2) in the binlog, but decimal(5,3)"),
        ("a CHAR(4)", "a CHAR(1) CHARSET utf8mb4", "latin1 in the binlog, but utf8mb4"),
        ("a ENUM('x','y')", "a ENUM('y','x')", "'x' as member 1 in the binlog, but 'y'"),
    ] {
        let from = end_of_binlog(&server);
        server.sql(&format!(
            "USE d; DROP TABLE IF EXISTS t, u; CREATE TABLE t ({logged}); CREATE TABLE u ({tracked});
             INSERT INTO t VALUES (NULL)"
        ));
        let map = streamed(&server, &from, &schema_of(&server, "t")).unwrap().1;
        let error = RowDecoder::new(&map, &schema_of(&server, "u")).unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
}

on_servers!(the_hidden_columns_of_indexes_are_stepped_over: mysql80, mysql84, mysql9, mariadb);
fn the_hidden_columns_of_indexes_are_stepped_over(flavor: Flavor) {
    let server = Server::start(flavor, &["--binlog-row-metadata=FULL"]);
    let keys = match flavor {
        Flavor::Mariadb => "UNIQUE (j), UNIQUE (id, j), UNIQUE (j, id)",
        _ => {
            "KEY ((id + 1)), KEY ((CAST(j AS CHAR(9) ARRAY))), KEY ((CAST(j AS DECIMAL(5,2) ARRAY)))"
        }
    };
    let from = end_of_binlog(&server);
    server.sql(&format!(
        r#"CREATE DATABASE d CHARSET utf8mb4; CREATE TABLE d.t (id INT PRIMARY KEY, j JSON, {keys});
           INSERT INTO d.t VALUES (1, '["1"]'); UPDATE d.t SET j = '["2", "3"]'"#
    ));
    let mut schema = TableSchema::clone(&schema_of(&server, "t"));
    // MySQL keeps its own out of the binlog.
    if flavor == Flavor::Mariadb {
        schema.logged.extend([None; 3]);
    }
    let batch = streamed(&server, &from, &Arc::new(schema)).unwrap().0;
    let updated: Vec<_> = batch.row(&batch.changes()[1]).values().collect();
    assert_eq!(updated, [Value::Int(1), Value::Bytes(br#"["2", "3"]"#)]);
}
