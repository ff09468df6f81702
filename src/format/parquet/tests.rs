use bytes::Bytes;
use jiff::tz::TimeZone;
use parquet::file::metadata::ParquetMetaDataReader;

use super::{column_names, read_parquet};
use crate::{
    config::{Compression, Format, Output, ParquetOptions},
    format::{
        Encoded, Encoder, Line,
        fixtures::{INT, TS, Table, every_type, random_text, schema, varchar},
        join_files,
    },
    model::{ColumnType, Date, DateTime, RowBatch, RowId, TableVersion, Time, Timestamp, Value},
};

fn encoder(table: &Table, format: Format, compression: Compression) -> Encoder {
    let output = Output { format, compression, ..Output::default() };
    Encoder::new(&output, &TimeZone::UTC, table.schema())
}

/// The first `rows` rows as a file, handed over `batch` at a time.
fn file(table: &Table, encoder: &Encoder, rows: usize, batch: usize) -> Bytes {
    let part = |rows: &[usize]| {
        let mut out = Encoded::default();
        for &row in rows {
            encoder.write(&mut out, RowId::nth(TS, row as u64), Line::Insert(table.row(row)));
        }
        Bytes::from(out.bytes)
    };
    encoder.pack(Vec::from_iter(0..rows).chunks(batch).map(part).collect()).unwrap().into()
}

fn in_groups_of(row_group_rows: u32) -> Format {
    Format::Parquet(ParquetOptions { row_group_rows, ..ParquetOptions::default() })
}

fn version(table: &Table) -> TableVersion {
    TableVersion { schema: table.schema().clone().into(), since: TS }
}

#[test]
fn a_joined_file_of_large_values_is_read_in_small_batches() {
    let large = vec![b'x'; 100_000];
    let table =
        Table::new(schema(&[("v", varchar(100_000))], &[]), &[&[Value::Bytes(&large)][..]; 100]);
    let encoder = encoder(&table, in_groups_of(1000), Compression::None);
    let output = Output { format: in_groups_of(1000), ..Output::default() };
    let files = vec![file(&table, &encoder, 100, 10); 2];
    let joined = join_files(files, &output, table.schema(), Compression::None).unwrap();
    let mut rows = 0;
    let mut check = |batch: RowBatch| {
        assert!(batch.text_bytes() < 2 << 20, "{}", batch.text_bytes());
        rows += batch.changes().len();
        Ok(())
    };
    read_parquet(joined, &version(&table), &mut check).unwrap();
    assert_eq!(rows, 200);
}

#[test]
fn every_value_comes_back_as_it_was() {
    use {ColumnType as T, Value::Bytes};
    let decimal =
        |precision, scale| T::Decimal { precision, scale, unsigned: false, zerofill: false };
    let date = |year, month, day| Date { year, month, day };
    let late = |date| DateTime { date, hour: 23, minute: 59, second: 59, micros: 999_999 };
    let mut cases: Vec<_> = every_type().into_iter().map(|case| (case.ty, case.value)).collect();
    cases.extend([
        (decimal(9, 9), Bytes(b"-0.999999999")),
        (decimal(18, 0), Bytes(b"999999999999999999")),
        (decimal(19, 2), Bytes(b"-99999999999999999.99")),
        (decimal(38, 1), Bytes(b"-9999999999999999999999999999999999999.9")),
        (decimal(65, 30), Bytes(b"-0.000000000000000000000000000007")),
        (T::Bit { bits: 64 }, Value::UInt(u64::MAX)),
        (T::Date, Value::Date(date(0, 1, 1))),
        (T::Date, Value::Date(date(2023, 2, 31))),
        (T::DateTime { fraction: 6 }, Value::DateTime(late(date(1969, 12, 31)))),
        (T::DateTime { fraction: 6 }, Value::DateTime(late(date(9999, 12, 31)))),
        (T::DateTime { fraction: 0 }, Value::DateTime(DateTime::default())),
        (T::Timestamp { fraction: 2 }, Value::Timestamp(Timestamp::default())),
        (
            T::Timestamp { fraction: 0 },
            Value::Timestamp(Timestamp { seconds: u32::MAX, micros: 0 }),
        ),
        (T::Time { fraction: 6 }, Value::Time(Time { micros: -2_880_001_000_001 })),
        (T::Float { digits: None, unsigned: false, zerofill: false }, Value::Float(-0.0)),
    ]);
    let names: Vec<_> = (0..cases.len()).map(|nth| format!("c\"{nth}")).collect();
    let columns: Vec<_> =
        names.iter().zip(&cases).map(|(n, (ty, _))| (n.as_str(), ty.clone())).collect();
    let values: Vec<_> = cases.iter().map(|(_, value)| *value).collect();
    let nulls = vec![Value::Null; values.len()];
    let table = Table::new(schema(&columns, &[]), &[&values, &nulls, &values]);

    for compression in
        [Compression::None, Compression::Gzip, Compression::Zstd, Compression::Snappy]
    {
        let file = file(&table, &encoder(&table, in_groups_of(2), compression), 3, 1);
        let mut rows = 0;
        let mut check = |batch: RowBatch| {
            for change in batch.changes() {
                assert_eq!(change.id, RowId::nth(TS, rows as u64));
                assert_eq!(
                    Vec::from_iter(batch.row(change).values()),
                    Vec::from_iter(table.row(rows).values())
                );
                rows += 1;
            }
            Ok(())
        };
        read_parquet(file, &version(&table), &mut check).unwrap();
        assert_eq!(rows, 3);
    }
}

#[test]
fn a_files_bytes_do_not_depend_on_how_its_rows_were_batched() {
    let mut random = fastrand::Rng::with_seed(1);
    let texts: Vec<_> = (0..6000).map(|_| random_text(&mut random, 120)).collect();
    let rows: Vec<_> =
        texts.iter().map(|t| [Value::Int(t.len() as i64), Value::Bytes(t.as_bytes())]).collect();
    let rows: Vec<_> = rows.iter().map(|row| &row[..]).collect();
    let table = Table::new(schema(&[("n", INT), ("text", varchar(200))], &[]), &rows);
    for format in [in_groups_of(5000), Output::default().format] {
        for compression in [Compression::Gzip, Compression::Zstd] {
            let encoder = encoder(&table, format.clone(), compression);
            assert!(
                file(&table, &encoder, rows.len(), 7) == file(&table, &encoder, rows.len(), 4000)
            );
        }
    }
}

#[test]
fn a_row_group_of_long_rows_ends_early_however_they_were_batched() {
    let long = vec![b'x'; 1 << 20];
    let row = [Value::Bytes(&long)];
    let table = Table::new(schema(&[("text", varchar(200))], &[]), &[&row[..]; 40]);
    let encoder = encoder(&table, in_groups_of(1000), Compression::None);
    let made = file(&table, &encoder, 40, 7);
    assert!(made == file(&table, &encoder, 40, 40));
    let footer = ParquetMetaDataReader::new().parse_and_finish(&made).unwrap();
    assert_eq!(Vec::from_iter(footer.row_groups().iter().map(|group| group.num_rows())), [32, 8]);
}

#[test]
fn a_column_with_one_of_our_names_gets_another() {
    let names = ["_OP", "_op_", "commit_date", "id"];
    let schema = schema(&names.map(|name| (name, INT)), &[]);
    assert_eq!(column_names(&schema), ["_OP__", "_op_", "commit_date_", "id"]);
}

#[test]
fn a_file_that_is_cut_off_or_of_another_table_is_refused() {
    let (items, other) = (Table::items(), Table::new(schema(&[("id", INT)], &[]), &[]));
    let file = file(&items, &encoder(&items, in_groups_of(9), Compression::Zstd), 2, 1);
    let read = |file, table| read_parquet(file, &version(table), &mut |_| Ok(()));
    assert!(read(file.clone(), &other).is_err());
    assert!((0..file.len()).all(|length| read(file.slice(..length), &items).is_err()));
}
