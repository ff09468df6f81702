//! Every path in a lake: TiCDC's or Hive's layout for what readers see, and `_lakefeed/` for our own records.

use std::borrow::Cow;

use jiff::{ToSpan, civil::Date, tz::TimeZone};
use percent_encoding::percent_encode_byte;

use super::Tier;
use crate::{
    config::{DateSeparator, LayoutStyle, Output, StoreUri},
    format,
    model::{CommitTs, Result, Subject, TableName},
    store::Store,
};

pub(super) const CHECKPOINT: &str = "metadata";
pub(super) const PRIVATE: &str = "_lakefeed";
const META: &str = "meta";
/// Set aside for files that belong to no database.
const SCHEMAS: &str = "_schemas";
const BASES: &str = "_base";
pub(super) const MERGED: &str = "_merged";

pub(crate) async fn open_store(uri: &StoreUri) -> Result<Store> {
    open_lane_store(uri, 0).await
}

/// With a scratch directory of the lane's own, since a claim clears it.
pub(crate) async fn open_lane_store(uri: &StoreUri, lane: u16) -> Result<Store> {
    Store::open(uri, &LanePaths::of(lane).scratch).await
}

/// Whether no commit would name it: the checkpoint, our own records, or a base image or a
/// merged file, which is written before it is recorded.
pub(crate) fn is_bookkeeping(path: &str) -> bool {
    path == CHECKPOINT
        || path.split_once('/').is_some_and(|(level, _)| [PRIVATE, BASES, MERGED].contains(&level))
}

/// The paths that readers see.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    is_hive: bool,
    is_merged: bool,
    date_separator: DateSeparator,
    partition_separator: bool,
    has_lanes: bool,
    digits: usize,
    extension: String,
}

impl Layout {
    /// The Hive layout's key for a table's version.
    pub(crate) const VERSION_KEY: &str = "schema_version";

    pub(crate) fn new(output: &Output) -> Self {
        let is_hive = output.layout == LayoutStyle::Hive;
        Self {
            is_hive,
            is_merged: false,
            date_separator: output.date_separator,
            partition_separator: output.partition_separator && !is_hive,
            has_lanes: output.lanes,
            digits: output.file_index_digits.into(),
            extension: format::extension(output),
        }
    }

    /// Merged files have the same paths as any, under a directory of their own.
    pub(super) fn in_tier(self, tier: Tier) -> Self {
        Self { is_merged: tier == Tier::Merged, ..self }
    }

    /// The partition level for a row of that partition; 0 for none.
    pub(crate) fn partition(&self, ordinal: u16) -> u16 {
        if self.partition_separator { ordinal } else { 0 }
    }

    /// The date level for rows of that day; empty for none. Later days sort later.
    pub(crate) fn date(&self, day: Date) -> String {
        match self.date_separator {
            DateSeparator::None => String::new(),
            DateSeparator::Year => day.strftime("%Y").to_string(),
            DateSeparator::Month => day.strftime("%Y-%m").to_string(),
            DateSeparator::Day => day.to_string(),
        }
    }

    /// The key of the date level, if the layout is Hive's and has one.
    pub(crate) fn date_key(&self) -> Option<&'static str> {
        match self.date_separator {
            DateSeparator::Year if self.is_hive => Some("commit_year"),
            DateSeparator::Month if self.is_hive => Some("commit_month"),
            DateSeparator::Day if self.is_hive => Some("commit_date"),
            _ => None,
        }
    }

    /// The first ts after a date level, if the layout marks complete ones.
    pub(crate) fn end_of(&self, date: &str, zone: &TimeZone) -> Option<CommitTs> {
        self.date_key()?;
        let (first_day, length) = match self.date_separator {
            DateSeparator::Year => (format!("{date}-01-01"), 1.year()),
            DateSeparator::Month => (format!("{date}-01"), 1.month()),
            _ => (date.to_owned(), 1.day()),
        };
        let next = first_day.parse::<Date>().ok()?.checked_add(length).ok()?;
        let begins = zone.to_timestamp(next.at(0, 0, 0, 0)).ok()?.as_millisecond();
        Some(CommitTs::from_millis(begins.try_into().ok()?))
    }

    /// In the Hive layout, nothing but data and markers is beneath it.
    pub(crate) fn table_directory(&self, table: &TableName) -> String {
        let mut directory = table_directory(table);
        if self.is_merged {
            directory = format!("{MERGED}/{directory}");
        }
        // Engines take any level with an = in it for a partition.
        if self.is_hive { directory.replace('=', "%3D") } else { directory }
    }

    pub(crate) fn data_directory(
        &self,
        table: &TableName,
        version: CommitTs,
        partition: u16,
        date: &str,
    ) -> String {
        let levels = match self.is_hive {
            true => [
                self.date_key().map(|key| format!("{key}={date}")),
                Some(format!("{}={version}", Self::VERSION_KEY)),
                None,
            ],
            false => [
                Some(version.to_string()),
                (partition != 0 && !self.has_lanes).then(|| partition.to_string()),
                (!date.is_empty()).then(|| date.to_owned()),
            ],
        };
        levels.iter().flatten().fold(self.table_directory(table), |path, level| path + "/" + level)
    }

    pub(crate) fn data_file(
        &self,
        table: &TableName,
        version: CommitTs,
        partition: u16,
        date: &str,
        number: u64,
    ) -> String {
        let directory = self.data_directory(table, version, partition, date);
        let lane = if self.has_lanes { format!("_{partition}_") } else { String::new() };
        format!("{directory}/CDC{lane}{number:0width$}.{}", self.extension, width = self.digits)
    }

    /// The index or the marker that belongs to a data file's directory, and goes when it does.
    pub(crate) fn companion_of(&self, data_file: &str) -> Option<String> {
        let marker = self.date_key().map(|_| marker_of(data_file));
        marker.or(index_of(data_file).map(|(index, _)| index))
    }

    pub(crate) fn schema_file(
        &self,
        subject: &Subject,
        version: CommitTs,
        checksum: u32,
    ) -> String {
        let directory = match subject {
            Subject::Database(name) => database_directory(name).into_owned(),
            Subject::Table(schema) => table_directory(&schema.name),
        };
        let root = if self.is_hive { format!("{SCHEMAS}/") } else { String::new() };
        format!("{root}{directory}/{META}/schema_{version}_{checksum:010}.json")
    }

    /// Where the files of a table's base image at `ts` are, in either layout.
    pub(crate) fn base_directory(table: &TableName, ts: CommitTs) -> String {
        format!("{BASES}/{}/{ts}", table_directory(table).replace('=', "%3D"))
    }
}

pub(super) fn directory_of(path: &str) -> &str {
    path.rsplit_once('/').unwrap_or_default().0
}

/// That of the date which a data file of the Hive layout is under.
pub(super) fn marker_of(data_file: &str) -> String {
    format!("{}/_SUCCESS", directory_of(directory_of(data_file)))
}

/// The index that points to a data file, and its content when it does. The Hive layout has none.
pub(super) fn index_of(data_file: &str) -> Option<(String, String)> {
    let (directory, name) = data_file.rsplit_once('/')?;
    let is_hive = directory.rsplit('/').next()?.starts_with(Layout::VERSION_KEY);
    let stem = name.rsplit_once('_').map_or("CDC", |(with_lane, _)| with_lane);
    (!is_hive).then(|| (format!("{directory}/{META}/{stem}.index"), format!("{name}\n")))
}

/// The number of the file that an index names.
pub(super) fn indexed_number(index: &[u8]) -> Option<u64> {
    let name = str::from_utf8(index).ok()?.strip_prefix("CDC")?;
    name.rsplit('_').next()?.split('.').next()?.parse().ok()
}

fn database_directory(name: &str) -> Cow<'_, str> {
    escape(name, &[PRIVATE, CHECKPOINT, SCHEMAS, BASES, MERGED])
}

fn table_directory(name: &TableName) -> String {
    format!("{}/{}", database_directory(&name.database), escape(&name.table, &[META]))
}

/// Percent-encodes just enough that a name is one level, inside the prefix, and collides with
/// nothing. Percent-decoding gives the name back.
fn escape<'a>(name: &'a str, reserved: &[&str]) -> Cow<'a, str> {
    let is_special = |c: char| matches!(c, '%' | '/' | '\\') || c.is_ascii_control();
    let is_reserved =
        [".", ".."].iter().chain(reserved).any(|word| word.eq_ignore_ascii_case(name));
    if !is_reserved && !name.contains(is_special) {
        return name.into();
    }
    let mut escaped = String::new();
    for (at, c) in name.char_indices() {
        if is_special(c) || (is_reserved && at == 0) {
            escaped += percent_encode_byte(c as u8);
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// Where one lane keeps its records. Names have no extension, so no reader takes them for data.
#[derive(Clone, Debug)]
pub(super) struct LanePaths {
    pub(super) log: String,
    pub(super) manifests: String,
    pub(super) attachments: String,
    pub(super) staging: String,
    /// A lake's only lane has `metadata` in its place.
    pub(super) checkpoint: String,
    scratch: String,
}

impl LanePaths {
    /// A binlog feed has this one lane.
    pub(super) fn main() -> Self {
        Self::of(0)
    }

    /// Workers' lanes count from 1.
    pub(super) fn of(number: u16) -> Self {
        let root = format!("{PRIVATE}/lanes/{number}");
        Self {
            log: format!("{root}/log"),
            manifests: format!("{root}/manifests"),
            attachments: format!("{root}/state"),
            staging: format!("{root}/staging"),
            checkpoint: format!("{root}/checkpoint"),
            scratch: format!("{}/scratch", if number == 0 { PRIVATE } else { &root }),
        }
    }
}

pub(super) fn roster() -> String {
    format!("{PRIVATE}/roster")
}

pub(super) fn next_checkpoint() -> String {
    format!("{PRIVATE}/next-checkpoint")
}

pub(super) fn furthest() -> String {
    format!("{PRIVATE}/furthest")
}

pub(super) fn versions(name: &str) -> String {
    format!("{PRIVATE}/versions/{name}")
}

pub(super) fn retention() -> String {
    format!("{PRIVATE}/retention")
}

pub(crate) fn merged_days() -> String {
    format!("{PRIVATE}/merged")
}

pub(super) fn outlines() -> String {
    format!("{PRIVATE}/outlines")
}

pub(super) fn settings(hash: &str) -> String {
    format!("{PRIVATE}/settings/{hash}")
}

/// Padded, so that names sort as their numbers do.
pub(crate) fn numbered(directory: &str, number: u64) -> String {
    format!("{directory}/{number:020}")
}

/// The number that a name made by [`numbered`] starts with.
pub(crate) fn number_of(name: &str) -> Option<u64> {
    name.get(..20)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn awkward_names_stay_inside_their_own_directory() {
        for (database, table, expected) in [
            ("shop", "a/b", "shop/a%2Fb"),
            ("..", "..", "%2E./%2E."),
            ("meta", "meta", "meta/%6Deta"),
            ("_lakefeed", "50%", "%5Flakefeed/50%25"),
            ("metadata", "订单 #1", "%6Detadata/订单 #1"),
        ] {
            assert_eq!(table_directory(&TableName::new(database, table)), expected);
        }
    }

    #[test]
    fn file_numbers_outgrow_their_width_in_order() {
        let layout = Layout::new(&Output { file_index_digits: 6, ..Output::default() });
        let number = |n| {
            let path = layout.data_file(&TableName::new("d", "t"), CommitTs(1), 0, "", n);
            indexed_number(index_of(&path).unwrap().1.as_bytes())
        };
        assert_eq!((number(999_999), number(1_000_000)), (Some(999_999), Some(1_000_000)));
    }

    #[test]
    fn a_day_ends_when_the_next_begins_whatever_the_clocks_do() {
        let layout = Layout::new(&Output { layout: LayoutStyle::Hive, ..Output::default() });
        for (zone, date, end) in [
            ("America/New_York", "2026-03-08", "2026-03-09T04:00:00Z"),
            ("America/New_York", "2026-11-01", "2026-11-02T05:00:00Z"),
            // Midnight is skipped, then repeated.
            ("America/Havana", "2026-03-07", "2026-03-08T05:00:00Z"),
            ("America/Havana", "2026-10-31", "2026-11-01T04:00:00Z"),
            // The hour before midnight is repeated.
            ("America/Santiago", "2026-04-04", "2026-04-05T04:00:00Z"),
        ] {
            let zone = TimeZone::get(zone).unwrap();
            assert_eq!(layout.end_of(date, &zone), end.parse().ok(), "{date} in {zone:?}");
        }
    }

    proptest! {
        #[test]
        fn escaping_is_reversible(name in "[a-z%/.\\\\\\x00é]{1,6}|meta") {
            let escaped = escape(&name, &[META]);
            prop_assert!(object_store::path::PathPart::parse(&escaped).is_ok());
            prop_assert_eq!(percent_encoding::percent_decode_str(&escaped).decode_utf8()?, &name[..]);
        }
    }
}
