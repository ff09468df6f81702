//! The settings that shape files and paths. Stored in the lake, so that a replay writes alike.

use jiff::tz::{Offset, TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{ColumnType, CommitTs, Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Output {
    pub(crate) format: Format,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) compression: Compression,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) layout: LayoutStyle,
    /// Ends each record.
    pub(crate) terminator: String,
    pub(crate) date_separator: DateSeparator,
    /// Whether each partition has a directory of its own.
    pub(crate) partition_separator: bool,
    /// The width of the number in a data file's name.
    pub(crate) file_index_digits: u8,
    /// An IANA name or ±HH:MM, for TIMESTAMP values and date directories.
    pub(crate) time_zone: String,
    /// Whether an update that changes a key stays one event.
    pub(crate) raw_change_event: bool,
    /// Whether schema files number their columns.
    pub(crate) output_column_id: bool,
    pub(crate) column_selectors: Vec<ColumnSelector>,
    /// Workers write the lake. A file's partition is then its lane, which is part of its name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) lanes: bool,
}

impl Default for Output {
    fn default() -> Self {
        Self {
            format: Format::Csv(CsvOptions::default()),
            compression: Compression::None,
            layout: LayoutStyle::Ticdc,
            terminator: "\r\n".to_owned(),
            date_separator: DateSeparator::Day,
            partition_separator: true,
            file_index_digits: 20,
            time_zone: "UTC".to_owned(),
            raw_change_event: false,
            output_column_id: false,
            column_selectors: Vec::new(),
            lanes: false,
        }
    }
}

impl Output {
    /// Whether the files show which row an update changed, even if it changed the key.
    pub(crate) fn keeps_old_keys(&self) -> bool {
        !self.raw_change_event || self.has_old_rows()
    }

    /// Whether an update is written with the row as it was.
    pub(crate) fn has_old_rows(&self) -> bool {
        match &self.format {
            Format::Csv(csv) => csv.output_old_value,
            Format::CanalJson(_) => true,
            Format::Parquet(parquet) => parquet.output_old_value,
        }
    }

    /// Whether two values of that type can be written alike, since clocks go back after `since`.
    pub(crate) fn can_confuse(&self, ty: &ColumnType, since: CommitTs) -> bool {
        matches!(ty, ColumnType::Timestamp { .. })
            && !matches!(self.format, Format::Parquet(_))
            && self.zone().is_ok_and(|zone| zone.following(since.instant()).next().is_some())
    }

    pub(crate) fn zone(&self) -> Result<TimeZone> {
        let name = &self.time_zone;
        fixed_offset(name).map(TimeZone::fixed).or_else(|| TimeZone::get(name).ok()).ok_or_else(
            || {
                Error::usage(
                    format!("{name:?} is not a time zone"),
                    "give --tz an IANA name such as Europe/Paris, or an offset such as +08:00",
                )
            },
        )
    }
}

fn fixed_offset(text: &str) -> Option<Offset> {
    let (sign, rest) = text.split_at_checked(1)?;
    let sign = [("+", 1), ("-", -1)].into_iter().find(|(s, _)| *s == sign)?.1;
    let (hours, minutes) = rest.split_once(':')?;
    let number = |digits: &str, max| {
        let plain = digits.len() <= 2 && digits.bytes().all(|b| b.is_ascii_digit());
        digits.parse::<i32>().ok().filter(|n| plain && *n <= max)
    };
    Offset::from_seconds(sign * (number(hours, 14)? * 3600 + number(minutes, 59)? * 60)).ok()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Format {
    Csv(CsvOptions),
    CanalJson(CanalOptions),
    Parquet(ParquetOptions),
}

/// Of Parquet's pages, or of a whole text file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Compression {
    #[default]
    None,
    Gzip,
    Zstd,
    /// Only for Parquet.
    Snappy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum LayoutStyle {
    #[default]
    Ticdc,
    Hive,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct ParquetOptions {
    pub(crate) row_group_rows: u32,
    /// Whether an update is written as its old and its new row.
    pub(crate) output_old_value: bool,
}

impl Default for ParquetOptions {
    fn default() -> Self {
        Self { row_group_rows: 131_072, output_old_value: false }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct CsvOptions {
    /// One to three bytes, with no line break and no quote among them.
    pub(crate) delimiter: String,
    /// ASCII, and no line break. Without one, special characters are escaped instead.
    pub(crate) quote: Option<char>,
    pub(crate) null: String,
    pub(crate) binary_encoding: BinaryEncoding,
    pub(crate) include_commit_ts: bool,
    pub(crate) output_old_value: bool,
    pub(crate) output_field_header: bool,
    pub(crate) output_handle_key: bool,
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self {
            delimiter: ",".to_owned(),
            quote: Some('"'),
            null: "\\N".to_owned(),
            binary_encoding: BinaryEncoding::Base64,
            include_commit_ts: false,
            output_old_value: false,
            output_field_header: false,
            output_handle_key: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum BinaryEncoding {
    Base64,
    Hex,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct CanalOptions {
    pub(crate) tidb_extension: bool,
    pub(crate) content_compatible: bool,
    /// Always true under `content_compatible`.
    pub(crate) only_updated_columns: bool,
    pub(crate) delete_only_handle_key: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum DateSeparator {
    None,
    Year,
    Month,
    Day,
}

/// The columns to keep of the tables that `matcher` includes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct ColumnSelector {
    pub(crate) matcher: Vec<String>,
    /// Patterns for one name. The last that matches a column decides.
    pub(crate) columns: Vec<String>,
}
