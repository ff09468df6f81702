//! What a statement's meaning depends on besides its text: the server, and the session's settings.

use jiff::tz::{Offset, TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::TableName;

/// The kind of server whose SQL is read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Dialect {
    pub(crate) mariadb: bool,
    /// 80402 for 8.4.2, 101119 for 10.11.19.
    pub(crate) version: u32,
    pub(crate) lower_case_table_names: u8,
}

/// The settings that the binlog records with each statement.
#[derive(Clone, Debug, Default)]
pub(crate) struct Session {
    pub(crate) database: Option<String>,
    /// The bits as the binlog has them.
    pub(crate) sql_mode: u64,
    pub(crate) server_collation: Option<u16>,
    pub(crate) explicit_defaults_for_timestamp: Option<bool>,
    pub(crate) default_utf8mb4_collation: Option<u16>,
    pub(crate) time_zone: Option<TimeZone>,
}

/// By its name, or by an offset such as `-03:30`.
pub(crate) fn time_zone(name: &str) -> Option<TimeZone> {
    let Some((hours, minutes)) = name.split_once(':') else { return TimeZone::get(name).ok() };
    let size =
        i32::from(hours.parse::<i8>().ok()?).abs() * 60 + i32::from(minutes.parse::<u8>().ok()?);
    let seconds = if name.starts_with('-') { -60 * size } else { 60 * size };
    Some(TimeZone::fixed(Offset::from_seconds(seconds).ok()?))
}

impl Dialect {
    pub(super) fn is_mysql_from(self, version: u32) -> bool {
        !self.mariadb && self.version >= version
    }

    /// A database's or table's name as the server compares it.
    pub(crate) fn fold(self, name: String) -> String {
        if self.lower_case_table_names == 0 { name } else { lower_case(&name).collect() }
    }

    pub(crate) fn fold_name(self, name: TableName) -> TableName {
        TableName::new(self.fold(name.database), self.fold(name.table))
    }
}

impl Session {
    /// Reads a definition that spells everything out, as SHOW CREATE does.
    pub(super) fn for_definitions(database: Option<&str>) -> Self {
        Self {
            database: database.map(str::to_owned),
            explicit_defaults_for_timestamp: Some(true),
            ..Self::default()
        }
    }

    pub(super) fn has_mode(&self, bit: u64) -> bool {
        self.sql_mode & bit != 0
    }
}

/// One character for one, as the server does it.
fn lower_case(name: &str) -> impl Iterator<Item = char> {
    name.chars().map(|c| c.to_lowercase().next().unwrap_or(c))
}

/// Compares the names of columns, indexes, constraints or partitions.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
        || (!(a.is_ascii() && b.is_ascii()) && lower_case(a).eq(lower_case(b)))
}

/// Bits of `sql_mode`.
pub(super) mod mode {
    pub(in crate::sql) const REAL_AS_FLOAT: u64 = 1;
    pub(in crate::sql) const PIPES_AS_CONCAT: u64 = 1 << 1;
    pub(in crate::sql) const ANSI_QUOTES: u64 = 1 << 2;
    pub(in crate::sql) const ORACLE: u64 = 1 << 9;
    pub(in crate::sql) const MAXDB: u64 = 1 << 12;
    pub(in crate::sql) const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;
    pub(in crate::sql) const MYSQL_TIME_TRUNCATE_FRACTIONAL: u64 = 1 << 32;
    pub(in crate::sql) const MARIADB_EMPTY_STRING_IS_NULL: u64 = 1 << 32;
    pub(in crate::sql) const MARIADB_TIME_ROUND_FRACTIONAL: u64 = 1 << 34;
}
