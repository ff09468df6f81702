//! A row as a line of CSV.

mod dialect;

use base64_simd::AsOut;
use jiff::tz::TimeZone;

use super::{
    Line,
    scalar::{self, Exponent},
};
use crate::{
    config::{BinaryEncoding, CsvOptions},
    model::{
        ColumnType, CommitTs, Out, Page, Pen, Row, TableSchema, Value, enum_label, write_set_labels,
    },
};
use dialect::{Dialect, double_quotes};

pub(super) struct CsvEncoder {
    options: CsvOptions,
    dialect: Dialect,
    header: Vec<u8>,
    /// The operation, table and database fields of an insert, an update and a delete.
    heads: [Vec<u8>; 3],
    fields: Vec<Field>,
    handle_key: Vec<usize>,
    /// An integer key is written bare; any other in braces.
    handle_in_braces: bool,
    terminator: String,
    zone: TimeZone,
}

struct Field {
    spelling: Spelling,
    wrapping: Wrapping,
    /// The delimiter and the quote, if there is one, and how many bytes they are.
    opening: ([u8; OPENING_BYTES], usize),
    closing: ([u8; 1], usize),
}

/// A delimiter has at most three bytes.
const OPENING_BYTES: usize = 4;

/// What has to be known about a column, beyond a value, to spell that value.
enum Spelling {
    AsItIs,
    Temporal { fraction_digits: u8 },
    Binary(BinaryEncoding),
    Enum(Vec<String>),
    Set(Vec<String>),
}

#[derive(Clone, Copy, PartialEq)]
enum Wrapping {
    /// A number.
    Bare,
    /// Text that cannot hold anything to escape, so it is not searched.
    Quoted,
    /// Text as it is stored, in which this quote is doubled.
    Doubled(u8),
    /// Anything else, which is spelled first and then escaped.
    Escaped,
}

impl CsvEncoder {
    pub(super) fn new(
        options: &CsvOptions,
        terminator: &str,
        zone: &TimeZone,
        schema: &TableSchema,
    ) -> Self {
        let dialect = Dialect::new(options);
        let heads = ["I", "U", "D"].map(|operation| {
            let mut head = Vec::new();
            dialect.text(&mut head, operation.as_bytes());
            for name in [&schema.name.table, &schema.name.database] {
                dialect.delimiter(&mut head);
                dialect.text(&mut head, name.as_bytes());
            }
            head
        });
        let is_integer =
            |column: usize| matches!(schema.columns[column].ty, ColumnType::Int { .. });
        Self {
            options: options.clone(),
            header: header(options, &dialect, terminator, schema),
            heads,
            fields: schema.columns.iter().map(|c| Field::new(&c.ty, options, &dialect)).collect(),
            handle_key: schema.handle_key.clone(),
            handle_in_braces: match schema.handle_key[..] {
                [] => false,
                [only] => !is_integer(only),
                _ => true,
            },
            terminator: terminator.to_owned(),
            zone: zone.clone(),
            dialect,
        }
    }

    pub(super) fn header(&self) -> &[u8] {
        &self.header
    }

    pub(super) fn writes_old_values(&self) -> bool {
        self.options.output_old_value
    }

    pub(super) fn write(
        &self,
        out: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
        ts: CommitTs,
        line: Line<'_>,
    ) {
        let page = &mut Page::new();
        let out = &mut Pen::new(out, page);
        let [insert, update, delete] = &self.heads;
        let (head, is_update, row) = match line {
            Line::Insert(row) => (insert, false, row),
            Line::Delete(row) => (delete, false, row),
            Line::Update { new, .. } => (update, true, new),
            Line::OldHalf(row) => (delete, true, row),
            Line::NewHalf(row) => (insert, true, row),
        };
        out.put_slice(head);
        if self.options.include_commit_ts {
            self.dialect.delimiter(out);
            out.put_unsigned(ts.0);
        }
        if self.options.output_old_value {
            self.dialect.delimiter(out);
            out.put_slice(if is_update { b"true" } else { b"false" });
        }
        if self.options.output_handle_key {
            self.dialect.delimiter(out);
            self.write_handle(out.as_vec(), scratch, row);
        }
        for (column, field) in self.fields.iter().enumerate() {
            if row.is_null(column) {
                self.dialect.delimiter(out);
                out.put_slice(self.options.null.as_bytes());
            } else if field.wrapping == Wrapping::Escaped {
                self.write_escaped(out.as_vec(), scratch, row, column);
            } else {
                out.put_first(field.opening.0, field.opening.1);
                self.spell(out, &field.spelling, field.wrapping, row.get(column));
                out.put_first(field.closing.0, field.closing.1);
            }
        }
        out.put_slice(self.terminator.as_bytes());
        out.as_vec();
    }

    #[inline(never)]
    fn write_escaped(&self, out: &mut Vec<u8>, scratch: &mut Vec<u8>, row: Row<'_>, column: usize) {
        scratch.clear();
        self.spell_bare(scratch, row, column);
        self.dialect.delimiter(out);
        self.dialect.text(out, scratch);
    }

    #[inline(never)]
    fn spell_bare(&self, out: &mut Vec<u8>, row: Row<'_>, column: usize) {
        self.spell(out, &self.fields[column].spelling, Wrapping::Bare, row.get(column));
    }

    #[inline(never)]
    fn write_handle(&self, out: &mut Vec<u8>, scratch: &mut Vec<u8>, row: Row<'_>) {
        scratch.clear();
        scratch.extend(self.handle_in_braces.then_some(b'{'));
        for (nth, &column) in self.handle_key.iter().enumerate() {
            if nth > 0 {
                scratch.extend_from_slice(b", ");
            }
            self.spell_bare(scratch, row, column);
        }
        scratch.extend(self.handle_in_braces.then_some(b'}'));
        self.dialect.text(out, scratch);
    }

    /// A value's text, without what stands around it.
    #[inline(always)]
    fn spell(&self, out: &mut impl Out, spelling: &Spelling, wrapping: Wrapping, value: Value<'_>) {
        let digits = || match *spelling {
            Spelling::Temporal { fraction_digits } => fraction_digits,
            _ => 0,
        };
        match value {
            Value::Null => {}
            Value::Int(value) => out.put_signed(value),
            Value::UInt(value) => match spelling {
                Spelling::Enum(members) => out.put_slice(enum_label(members, value).as_bytes()),
                Spelling::Set(members) => write_set_labels(out.as_vec(), members, value),
                _ => out.put_unsigned(value),
            },
            Value::Float(value) => scalar::float(out, value, Exponent::WhenFarFromOne),
            Value::Double(value) => scalar::float(out, value, Exponent::WhenFarFromOne),
            Value::Date(value) => scalar::date(out, value),
            Value::DateTime(value) => scalar::date_time(out, value, digits()),
            Value::Timestamp(value) => scalar::timestamp(out, value, &self.zone, digits()),
            Value::Time(value) => scalar::time(out, value, digits()),
            Value::Bytes(bytes) => match (wrapping, spelling) {
                (Wrapping::Doubled(quote), _) => double_quotes(out, bytes, quote),
                (_, Spelling::Binary(BinaryEncoding::Base64)) => put_base64(out, bytes),
                (_, Spelling::Binary(BinaryEncoding::Hex)) => {
                    hex_simd::encode_append(bytes, out.as_vec(), hex_simd::AsciiCase::Lower);
                }
                _ => out.put_slice(bytes),
            },
        }
    }
}

impl Field {
    fn new(ty: &ColumnType, options: &CsvOptions, dialect: &Dialect) -> Self {
        let made_of = |alphabet: fn(u8) -> bool| {
            if dialect.passes(alphabet) { Wrapping::Quoted } else { Wrapping::Escaped }
        };
        let digits = made_of(|byte| byte.is_ascii_digit() || b"-:. ".contains(&byte));
        let base64 = made_of(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        let word = |byte: u8| byte.is_ascii_alphanumeric() || b"_- ".contains(&byte);
        let (spelling, wrapping) = match ty {
            ColumnType::Int { .. }
            | ColumnType::Float { .. }
            | ColumnType::Double { .. }
            | ColumnType::Bit { .. }
            | ColumnType::Year => (Spelling::AsItIs, Wrapping::Bare),
            ColumnType::Decimal { .. } | ColumnType::Date => (Spelling::AsItIs, digits),
            ColumnType::Time { fraction }
            | ColumnType::DateTime { fraction }
            | ColumnType::Timestamp { fraction } => {
                (Spelling::Temporal { fraction_digits: *fraction }, digits)
            }
            ColumnType::Enum { members } => {
                let only_words = members.iter().all(|member| member.bytes().all(word));
                let wrapping = if only_words { made_of(word) } else { Wrapping::Escaped };
                (Spelling::Enum(members.clone()), wrapping)
            }
            ColumnType::Set { members } => (Spelling::Set(members.clone()), Wrapping::Escaped),
            _ if ty.is_binary() => (Spelling::Binary(options.binary_encoding), base64),
            _ => (Spelling::AsItIs, dialect.quote().map_or(Wrapping::Escaped, Wrapping::Doubled)),
        };
        let quote = dialect.quote().filter(|_| wrapping != Wrapping::Bare);
        let mut opening = ([0; OPENING_BYTES], 0);
        for (place, byte) in opening.0.iter_mut().zip(options.delimiter.bytes().chain(quote)) {
            (*place, opening.1) = (byte, opening.1 + 1);
        }
        let closing = ([quote.unwrap_or(0)], quote.is_some().into());
        Self { spelling, wrapping, opening, closing }
    }
}

#[inline(always)]
fn put_base64(out: &mut impl Out, bytes: &[u8]) {
    let mut short = [0; 32];
    if bytes.len() <= short.len() / 4 * 3 {
        let length = base64_simd::STANDARD.encode(bytes, short[..].as_out()).len();
        out.put_first(short, length);
    } else {
        base64_simd::STANDARD.encode_append(bytes, out.as_vec());
    }
}

/// As in TiCDC, the handle has no name in it.
fn header(options: &CsvOptions, dialect: &Dialect, end: &str, schema: &TableSchema) -> Vec<u8> {
    let mut header = Vec::new();
    if options.output_field_header {
        let mut names = vec!["ticdc-meta$table", "ticdc-meta$schema"];
        names.extend(options.include_commit_ts.then_some("ticdc-meta$commit-ts"));
        names.extend(options.output_old_value.then_some("ticdc-meta$is-update"));
        names.extend(schema.columns.iter().map(|column| column.name.as_str()));
        dialect.name(&mut header, "ticdc-meta$operation");
        for name in names {
            dialect.delimiter(&mut header);
            dialect.name(&mut header, name);
        }
        header.extend_from_slice(end.as_bytes());
    }
    header
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        config::Format,
        format::fixtures::{INT, Table, every_type, schema, varchar},
    };

    fn csv(change: impl FnOnce(&mut CsvOptions)) -> Format {
        let mut options = CsvOptions::default();
        change(&mut options);
        Format::Csv(options)
    }

    #[test]
    fn an_update_has_ticdcs_bytes() {
        let items = Table::items();
        assert_eq!(
            items.line(csv(|o| o.include_commit_ts = true), items.update()),
            "\"U\",\"item\",\"shop\",463267587686400001,7,\"2.00\"\r\n"
        );
        let pairs = csv(|o| o.output_old_value = true);
        assert!(items.encoder(pairs.clone()).writes_updates_as_pairs());
        for (line, expected) in [
            (Line::OldHalf(items.row(0)), r#""D","item","shop",true,7,"1.50""#),
            (Line::NewHalf(items.row(1)), r#""I","item","shop",true,7,"2.00""#),
            (Line::Delete(items.row(1)), r#""D","item","shop",false,7,"2.00""#),
        ] {
            assert_eq!(items.line(pairs.clone(), line).trim_end(), expected);
        }
    }

    #[test]
    fn every_type_has_its_spelling() {
        for case in every_type() {
            let table =
                Table::new(schema(&[("c", case.ty)], &[]), &[&[case.value], &[Value::Null]]);
            let line = |row| table.line(csv(|_| {}), Line::Insert(table.row(row)));
            assert_eq!(line(0), format!("\"I\",\"item\",\"shop\",{}\r\n", case.in_csv));
            assert_eq!(line(1), "\"I\",\"item\",\"shop\",\\N\r\n");
        }
    }

    #[test]
    fn text_of_any_type_is_escaped_whatever_the_delimiter_or_quote() {
        for case in every_type() {
            let Some(quoted) = case.in_csv.strip_prefix('"') else { continue };
            let text = quoted[..quoted.len() - 1].replace("\"\"", "\"");
            let table = Table::new(schema(&[("c", case.ty)], &[]), &[&[case.value]]);
            let line = |format| table.line(format, Line::Insert(table.row(0)));
            for special in [" ", "-", ".", ":", "=", "/", "0", "w"] {
                let quoted = line(csv(|o| o.quote = special.chars().next()));
                let doubled = text.replace(special, &special.repeat(2));
                assert!(quoted.ends_with(&format!(",{special}{doubled}{special}\r\n")), "{quoted}");

                let bare = line(csv(|o| (o.quote, o.delimiter) = (None, special.into())));
                let escaped = text.replace('\\', r"\\").replace(special, &format!("\\{special}"));
                assert!(bare.ends_with(&format!("shop{special}{escaped}\r\n")), "{bare}");
            }
        }
    }

    #[test]
    fn the_handle_is_an_integer_or_a_list_in_braces_or_empty() {
        let columns = [("n", INT), ("s", varchar(9))];
        for (key, handle) in
            [(&[0][..], "7"), (&[1], r#"{a""b}"#), (&[1, 0], r#"{a""b, 7}"#), (&[], "")]
        {
            let table =
                Table::new(schema(&columns, key), &[&[Value::Int(7), Value::Bytes(b"a\"b")]]);
            let line = table.line(csv(|o| o.output_handle_key = true), Line::Insert(table.row(0)));
            assert_eq!(line.trim_end(), format!(r#""I","item","shop","{handle}",7,"a""b""#));
        }
    }

    #[test]
    fn header_names_are_bare_unless_they_would_break_the_line() {
        let table = Table::new(schema(&[("a b", INT), ("c,d", INT), ("e\"", INT)], &[]), &[]);
        let encoder = table.encoder(csv(|o| {
            (o.output_field_header, o.include_commit_ts) = (true, true);
            (o.output_old_value, o.output_handle_key) = (true, true);
        }));
        assert_eq!(
            str::from_utf8(encoder.file_header()).unwrap(),
            "ticdc-meta$operation,ticdc-meta$table,ticdc-meta$schema,ticdc-meta$commit-ts,\
             ticdc-meta$is-update,a b,\"c,d\",\"e\"\"\"\r\n"
        );
        assert!(table.encoder(csv(|_| {})).file_header().is_empty());
    }
}
