//! Column types, under all their names.

use super::cursor::{Cursor, Parsed};
use crate::{
    model::{BlobSize, Charset, ColumnType, IntSize},
    sql::{
        collation::{CharsetSpec, EncodingSpec},
        quote::quote_name,
        session::mode,
        table::{ColumnSpec, Expression, Field, type_sql},
    },
};

/// Each type's own name first, then its other names. A phrase comes before its beginnings.
const NAMES: [&[&str]; 16] = [
    &["tinyint", "int1"],
    &["smallint", "int2"],
    &["mediumint", "int3", "middleint"],
    &["int", "integer", "int4"],
    &["bigint", "int8"],
    &["bool", "boolean"],
    &["decimal", "dec", "numeric", "fixed"],
    &["float", "float4"],
    &["double", "float8"],
    &["year", "sql_tsi_year"],
    &[
        "nvarchar",
        "national varchar",
        "national varcharacter",
        "national char varying",
        "national character varying",
        "nchar varchar",
        "nchar varcharacter",
        "nchar varying",
    ],
    &["nchar", "national char", "national character"],
    &["varchar", "varcharacter", "char varying", "character varying", "varchar2"],
    &["char", "character"],
    &["mediumblob", "long varbinary", "long raw"],
    &[
        "mediumtext",
        "long varchar",
        "long varcharacter",
        "long char varying",
        "long character varying",
        "long",
    ],
];

/// Stands in until the column's charset has been worked out.
const UNRESOLVED: Charset = Charset::UTF8MB4;

impl Cursor<'_> {
    /// A column of the type that comes next, with no attributes yet.
    pub(super) fn typed_column(&mut self, column: String) -> Parsed<ColumnSpec> {
        let start = self.at;
        let (mut oracle, mut maxdb) = (
            self.dialect.mariadb && self.session.has_mode(mode::ORACLE),
            self.session.has_mode(mode::MAXDB) && !self.dialect.is_mysql_from(80000),
        );
        if self.sees_at(1, ".") {
            let schema = self.name()?.to_lowercase();
            (oracle, maxdb) = (schema == "oracle_schema", schema == "maxdb_schema");
            self.at += 1;
        }
        let name = match NAMES.iter().find(|names| self.eat_any(names)) {
            Some(names) => names[0].to_owned(),
            None => self.name()?.to_lowercase(),
        };
        let has_length = self.sees("(");
        let standard = match name.as_str() {
            "real" if self.session.has_mode(mode::REAL_AS_FLOAT) => "float",
            "real" => "double",
            "number" if has_length => "decimal",
            "number" => "double",
            "raw" => "varbinary",
            "clob" => "longtext",
            "blob"
                if self.dialect.mariadb && self.session.has_mode(mode::ORACLE) && !has_length =>
            {
                "longblob"
            }
            "date" if oracle => "datetime",
            "timestamp" if maxdb => "datetime",
            "geomcollection" => "geometrycollection",
            name => name,
        };
        let mut spec = ColumnSpec {
            field: Field::new(column, ColumnType::Json),
            encoding: EncodingSpec::default(),
            text_length: None,
            versioned: false,
            members_in_hex: Vec::new(),
            nullable: None,
            implies_not_null: false,
            default: None,
        };
        spec.field.ty = self.type_named(standard, &mut spec)?;
        if standard != name || self.tokens[start].is("VARCHAR2") {
            self.respell_from(start, type_sql(&spec.field.ty));
        }
        Ok(spec)
    }

    fn type_named(&mut self, name: &str, spec: &mut ColumnSpec) -> Parsed<ColumnType> {
        use ColumnType::*;
        let text = |size| Text { size, charset: UNRESOLVED };
        if matches!(name, "nchar" | "nvarchar") {
            spec.encoding.charset = Charset::named("utf8mb3").map(CharsetSpec::Named);
        }
        Ok(match name {
            "tinyint" => self.integer(IntSize::Tiny)?,
            "smallint" => self.integer(IntSize::Small)?,
            "mediumint" => self.integer(IntSize::Medium)?,
            "int" => self.integer(IntSize::Regular)?,
            "bigint" => self.integer(IntSize::Big)?,
            "bool" => Int { size: IntSize::Tiny, unsigned: false, zerofill: false, width: Some(1) },
            "serial" => Int { size: IntSize::Big, unsigned: true, zerofill: false, width: None },
            "decimal" | "float" | "double" => self.fractional(name)?,
            "bit" => Bit { bits: self.length_up_to(64)?.unwrap_or(1).max(1) },
            "year" => {
                self.length::<u8>()?;
                self.sign();
                Year
            }
            "date" => Date,
            "time" => Time { fraction: self.fraction()? },
            "datetime" => DateTime { fraction: self.fraction()? },
            "timestamp" => Timestamp { fraction: self.fraction()? },
            "char" | "nchar" => {
                Char { length: self.length::<u8>()?.unwrap_or(1).into(), charset: UNRESOLVED }
            }
            "varchar" | "nvarchar" => {
                VarChar { length: self.required_length()?, charset: UNRESOLVED }
            }
            "binary" => Binary { length: self.length::<u8>()?.unwrap_or(1).into() },
            "varbinary" => VarBinary { length: self.required_length()? },
            "tinytext" => text(BlobSize::Tiny),
            "text" => {
                spec.text_length = self.length()?.filter(|&length| length > 0);
                text(BlobSize::Regular)
            }
            "mediumtext" => text(BlobSize::Medium),
            "longtext" => text(BlobSize::Long),
            "tinyblob" => Blob { size: BlobSize::Tiny },
            "blob" => {
                spec.text_length = self.length()?.filter(|&length| length > 0);
                let size = spec.text_length.map(|length| BlobSize::holding(length.into()));
                Blob { size: size.unwrap_or(BlobSize::Regular) }
            }
            "mediumblob" => Blob { size: BlobSize::Medium },
            "longblob" => Blob { size: BlobSize::Long },
            "enum" => Enum { members: self.members(spec)? },
            "set" => Set { members: self.members(spec)? },
            "json" if self.dialect.mariadb => {
                spec.encoding.collation = Some("utf8mb4_bin".to_owned());
                let column = quote_name(&spec.field.name);
                spec.field.check = Some(Expression(format!("json_valid({column})")));
                text(BlobSize::Long)
            }
            "json" => Json,
            "vector" => Vector { dimensions: self.length()?.unwrap_or(2048) },
            "uuid" => Uuid,
            "inet4" => Inet4,
            "inet6" => Inet6,
            _ => {
                let shape = ColumnType::SHAPES.into_iter().find(|&shape| shape == name);
                self.length::<u32>()?;
                Geometry {
                    shape: shape.ok_or_else(|| format!("the type `{name:.64}` is not known"))?,
                }
            }
        })
    }

    fn length_up_to(&mut self, most: u8) -> Parsed<Option<u8>> {
        match self.length()? {
            Some(length) if length > most => Err(format!("a length here is at most {most}")),
            length => Ok(length),
        }
    }

    fn required_length(&mut self) -> Parsed<u32> {
        self.length()?.map_or_else(|| self.unexpected("a length"), Ok)
    }

    /// The digits after the second, of a type or of NOW().
    pub(super) fn fraction(&mut self) -> Parsed<u8> {
        if self.eat("( )") { Ok(0) } else { Ok(self.length_up_to(6)?.unwrap_or(0)) }
    }

    /// Whether the number is unsigned, and whether it is filled with zeros.
    fn sign(&mut self) -> (bool, bool) {
        let (mut unsigned, mut zerofill) = (false, false);
        while let Some(word) = self.eat_one(&["SIGNED", "UNSIGNED", "ZEROFILL"]) {
            unsigned |= word != "SIGNED";
            zerofill |= word == "ZEROFILL";
        }
        (unsigned, zerofill)
    }

    fn integer(&mut self, size: IntSize) -> Parsed<ColumnType> {
        let width = self.length()?;
        let (unsigned, zerofill) = self.sign();
        // Some servers show the usual width as if it had been declared.
        let usual = if unsigned { [3, 5, 8, 10, 20] } else { [4, 6, 9, 11, 20] }[size as usize];
        let width = width.filter(|&width| width != usual && width != 0);
        Ok(ColumnType::Int { size, unsigned, zerofill, width })
    }

    fn fractional(&mut self, name: &str) -> Parsed<ColumnType> {
        self.eat("PRECISION");
        let arguments: Vec<u8> =
            if self.sees("(") { self.list_in_parentheses(Self::number)? } else { Vec::new() };
        let (unsigned, zerofill) = self.sign();
        let digits = if let [m, d] = arguments[..] { Some((m, d)) } else { None };
        let first = arguments.first().copied().unwrap_or(0);
        Ok(match name {
            "decimal" => {
                let scale = digits.map_or(0, |(_, scale)| scale);
                let precision = if first == 0 { 10 } else { first };
                if precision > 65 || scale > precision {
                    return Err("a DECIMAL has at most 65 digits, with its scale".to_owned());
                }
                ColumnType::Decimal { precision, scale, unsigned, zerofill }
            }
            // FLOAT(p) asks for p bits.
            "float" if digits.is_some() || first <= 24 => {
                ColumnType::Float { digits, unsigned, zerofill }
            }
            _ => ColumnType::Double { digits, unsigned, zerofill },
        })
    }

    fn members(&mut self, spec: &mut ColumnSpec) -> Parsed<Vec<String>> {
        let mut positions = 0..;
        self.list_in_parentheses(|cursor| match positions.next().zip(cursor.bytes()) {
            Some(member) => {
                spec.members_in_hex.push(member);
                Ok(String::new())
            }
            None => cursor.text(),
        })
    }
}
