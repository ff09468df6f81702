//! The shape of a table's exported rows.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Charset, CommitTs};

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub(crate) struct TableName {
    pub(crate) database: String,
    pub(crate) table: String,
}

impl TableName {
    pub(crate) fn new(database: impl Into<String>, table: impl Into<String>) -> Self {
        Self { database: database.into(), table: table.into() }
    }

    /// The tables of which gh-ost or pt-online-schema-change would give a copy this name.
    pub(crate) fn originals(&self) -> impl Iterator<Item = Self> {
        self.readings_as_copy().map(|(original, _)| Self::new(&self.database, original))
    }

    pub(crate) fn is_copy(&self) -> bool {
        self.readings_as_copy().next().is_some()
    }

    /// Whether it is named as the copy that is to take the place of `original`.
    pub(crate) fn is_working_copy_of(&self, original: &Self) -> bool {
        let names_it = |stem: &str| {
            original.table == stem || self.may_be_cut() && original.table.starts_with(stem)
        };
        let mut readings = self.readings_as_copy();
        self.database == original.database
            && readings.any(|(stem, ending)| matches!(ending, "_gho" | "_new") && names_it(stem))
    }

    fn may_be_cut(&self) -> bool {
        const MAX_NAME: usize = 64;
        self.table.chars().count() == MAX_NAME
    }

    /// Each way to read it as underscores, a table's name and an ending. A name that would be too
    /// long is cut: by gh-ost before its ending, and by pt-online-schema-change at its end. The
    /// latter also puts more underscores in front until the name is free.
    fn readings_as_copy(&self) -> impl Iterator<Item = (&str, &'static str)> {
        let underscores = self.table.bytes().take(10).take_while(|byte| *byte == b'_').count();
        (1..=underscores).flat_map(move |skipped| {
            ["_gho", "_del", "_new", "_old"].into_iter().filter_map(move |ending| {
                let is_percona = matches!(ending, "_new" | "_old");
                let shortest = if is_percona && self.may_be_cut() { 0 } else { ending.len() };
                let mut lengths = (shortest..=ending.len()).rev();
                let stem =
                    lengths.find_map(|n| self.table[skipped..].strip_suffix(&ending[..n]))?;
                (is_percona || skipped == 1).then_some((stem, ending))
            })
        })
    }
}

/// Quoted as in SQL, so it can go into a statement as well as a message.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`.`{}`", self.database.replace('`', "``"), self.table.replace('`', "``"))
    }
}

/// A table between two DDL statements.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TableVersion {
    pub(crate) schema: Arc<TableSchema>,
    /// When this version began. It names the version's directory.
    pub(crate) since: CommitTs,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TableSchema {
    pub(crate) name: TableName,
    /// The exported columns, in table order. Invisible and stored generated columns are among
    /// them; virtual columns and those that a server adds for its own indexes are not.
    pub(crate) columns: Vec<Column>,
    /// For each column of a binlog row image, its index in `columns`, if it is exported.
    pub(crate) logged: Vec<Option<usize>>,
    /// Indexes into `columns`, in key order. Empty if there is no primary key.
    pub(crate) primary_key: Vec<usize>,
    /// What identifies a row: the primary key, else the narrowest unique key whose columns are
    /// all NOT NULL and exported (the oldest on a tie). Empty if there is no such key.
    pub(crate) handle_key: Vec<usize>,
    /// Every exported column that is part of the primary key or of any unique key, ascending.
    pub(crate) unique_columns: Vec<usize>,
    /// The whole CREATE TABLE or CREATE VIEW, without the database's name.
    pub(crate) create_statement: String,
}

/// Lakes store it, with its type, so names here are kept for good.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Column {
    /// From 1 in order of creation. It outlives renames and is not used again after a drop.
    pub(crate) id: u32,
    pub(crate) name: String,
    pub(crate) ty: ColumnType,
    pub(crate) nullable: bool,
    /// A default other than NULL, as text: a literal's value (TIMESTAMP in UTC, BIT as its
    /// bytes), `CURRENT_TIMESTAMP`, or an expression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) default: Option<String>,
    pub(crate) filler: Filler,
}

/// What a table's rows get in a column that is added to it. The binlog has no rows for that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Filler {
    #[default]
    Null,
    /// As SELECT shows it, with TIMESTAMP in UTC, BIT as a number and binary types in hex.
    Value(String),
    /// Worked out by the server: a clock reading, an expression or AUTO_INCREMENT.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ColumnType {
    /// `width` is the display width, if one was declared. BOOL is a tiny integer of width 1.
    Int {
        size: IntSize,
        unsigned: bool,
        zerofill: bool,
        width: Option<u8>,
    },
    Decimal {
        precision: u8,
        scale: u8,
        unsigned: bool,
        zerofill: bool,
    },
    /// `digits` is the (M, D) of `FLOAT(M,D)`.
    Float {
        digits: Option<(u8, u8)>,
        unsigned: bool,
        zerofill: bool,
    },
    Double {
        digits: Option<(u8, u8)>,
        unsigned: bool,
        zerofill: bool,
    },
    Bit {
        bits: u8,
    },
    Year,
    Date,
    /// `fraction` counts the digits after the second, from 0 to 6.
    Time {
        fraction: u8,
    },
    DateTime {
        fraction: u8,
    },
    Timestamp {
        fraction: u8,
    },
    /// `length` counts characters.
    Char {
        length: u32,
        charset: Charset,
    },
    VarChar {
        length: u32,
        charset: Charset,
    },
    Text {
        size: BlobSize,
        charset: Charset,
    },
    Binary {
        length: u32,
    },
    VarBinary {
        length: u32,
    },
    Blob {
        size: BlobSize,
    },
    Enum {
        members: Vec<String>,
    },
    Set {
        members: Vec<String>,
    },
    /// MySQL's binary JSON. MariaDB's JSON is LONGTEXT.
    Json,
    /// Binary: a four-byte SRID, then WKB. `shape` is the type's name, such as `point`.
    Geometry {
        #[serde(deserialize_with = "known_shape")]
        shape: ShapeName,
    },
    /// Binary: little-endian 32-bit floats.
    Vector {
        dimensions: u32,
    },
    /// MariaDB's own types, exported as their text.
    Uuid,
    Inet4,
    Inet6,
}

/// Under an alias, so that serde does not try to borrow it from its input.
type ShapeName = &'static str;

fn known_shape<'de, D: Deserializer<'de>>(from: D) -> Result<ShapeName, D::Error> {
    let name = String::deserialize(from)?;
    ColumnType::SHAPES
        .into_iter()
        .find(|shape| *shape == name)
        .ok_or_else(|| de::Error::custom("unknown shape"))
}

impl ColumnType {
    /// Of geometry columns, in the order of the binlog's codes.
    pub(crate) const SHAPES: [&str; 8] = [
        "geometry",
        "point",
        "linestring",
        "polygon",
        "multipoint",
        "multilinestring",
        "multipolygon",
        "geometrycollection",
    ];

    /// Whether values are arbitrary bytes rather than UTF-8.
    pub(crate) fn is_binary(&self) -> bool {
        matches!(
            self,
            Self::Binary { .. }
                | Self::VarBinary { .. }
                | Self::Blob { .. }
                | Self::Geometry { .. }
                | Self::Vector { .. }
        )
    }

    /// The type's bare name in lower case, as `information_schema.COLUMNS.DATA_TYPE` has it.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Int { size, .. } => {
                ["tinyint", "smallint", "mediumint", "int", "bigint"][*size as usize]
            }
            Self::Decimal { .. } => "decimal",
            Self::Float { .. } => "float",
            Self::Double { .. } => "double",
            Self::Bit { .. } => "bit",
            Self::Year => "year",
            Self::Date => "date",
            Self::Time { .. } => "time",
            Self::DateTime { .. } => "datetime",
            Self::Timestamp { .. } => "timestamp",
            Self::Char { .. } => "char",
            Self::VarChar { .. } => "varchar",
            Self::Text { size, .. } => {
                ["tinytext", "text", "mediumtext", "longtext"][*size as usize]
            }
            Self::Binary { .. } => "binary",
            Self::VarBinary { .. } => "varbinary",
            Self::Blob { size } => ["tinyblob", "blob", "mediumblob", "longblob"][*size as usize],
            Self::Enum { .. } => "enum",
            Self::Set { .. } => "set",
            Self::Json => "json",
            Self::Geometry { shape } => shape,
            Self::Vector { .. } => "vector",
            Self::Uuid => "uuid",
            Self::Inet4 => "inet4",
            Self::Inet6 => "inet6",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum IntSize {
    Tiny,
    Small,
    Medium,
    Regular,
    Big,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BlobSize {
    Tiny,
    Regular,
    Medium,
    Long,
}

impl BlobSize {
    pub(crate) fn max_bytes(self) -> u32 {
        u32::MAX >> (24 - 8 * self as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_rule_recognises_the_copies_of_online_schema_changes() {
        let (name, long) = (|table: &str| TableName::new("d", table), "x".repeat(64));
        let cut = [format!("_{}_gho", &long[..59]), format!("_{}", &long[..63])];
        for (copy, original, is_working) in [
            ("_t_gho", "t", true),
            ("___t_new", "t", true),
            ("__t_gho", "_t", true),
            ("_t_del", "t", false),
            ("__t_old", "t", false),
        ] {
            assert!(name(copy).originals().any(|found| found == name(original)), "{copy}");
            assert_eq!(name(copy).is_working_copy_of(&name(original)), is_working, "{copy}");
        }
        assert!(
            cut.iter()
                .all(|copy| name(copy).is_copy() && name(copy).is_working_copy_of(&name(&long)))
        );
        assert!(!name("__t_gho").is_working_copy_of(&name("t")));
        assert!(!name("_t_new").is_working_copy_of(&name("t2")));
        assert!(!name("t_new").is_copy() && !name("_t").is_copy());
    }
}
