//! A set of files that have the same columns and format: one version's changes, or a base image.

use jiff::Timestamp;

use super::{Obstacle, names::claim};
use crate::{
    catalog::hive,
    config::{Compression, DateSeparator, Format, LayoutStyle, Output, ParquetOptions},
    format::{
        self,
        parquet::{ParquetType, column_names, has_exact_column, meta},
    },
    lake::{BaseImage, History, Layout, Tier, Version},
    model::{ColumnType, CommitTs, TableSchema},
    store::Store,
};

pub(super) struct Files<'a> {
    pub(super) schema: &'a TableSchema,
    pub(super) output: Output,
    /// The version, or the image's ts.
    pub(super) since: CommitTs,
    pub(super) is_base: bool,
    pub(super) tier: Tier,
    /// Which dates count, where some of the version's have moved.
    pub(super) dates: Option<Dates>,
    /// Within the lake or its archive. They are all beneath it, as `nesting` says.
    pub(super) directory: String,
    pub(super) nesting: Nesting,
    /// None has been written yet, or all have expired.
    pub(super) is_empty: bool,
    /// Whether partitions have directories of their own.
    pub(super) is_partitioned: bool,
}

/// A day is in two places for a while as it moves, and must be read in one.
pub(super) struct Dates {
    /// Those up to this one are elsewhere.
    pub(super) after: Option<String>,
    /// Unless more may follow.
    pub(super) last: Option<String>,
    /// Those in between that are elsewhere.
    pub(super) except: Vec<String>,
}

impl Dates {
    fn of(history: &History, version: &Version, tier: Tier, own: &[String]) -> Option<Self> {
        let others = version.days.keys().filter(|date| own.binary_search(date).is_err());
        let (before, later): (Vec<_>, Vec<_>) =
            others.partition(|date| own.first().is_none_or(|first| *date < first));
        let last = own.last().filter(|_| tier != Tier::Published).cloned();
        let except = later.into_iter().filter(|date| last.as_ref().is_none_or(|last| *date < last));
        let (after, except) = (before.last().copied().cloned(), Vec::from_iter(except.cloned()));
        let moves = !history.retention.merges.is_empty() || history.retention.archive.is_some();
        (moves && version.output().date_separator == DateSeparator::Day).then_some(Self {
            after,
            last,
            except,
        })
    }
}

pub(super) enum Nesting {
    /// They are in the directory itself, with nothing else.
    Flat,
    /// At any depth, among index files.
    Ticdc,
    /// In `{key}={date}/{version_level}`, beside other versions.
    ByDate {
        key: &'static str,
        version_level: String,
        first: String,
        /// Unless more may follow.
        last: Option<String>,
    },
}

pub(super) struct Field {
    pub(super) name: String,
    pub(super) ty: FieldType,
}

#[derive(Clone, Copy)]
pub(super) enum FieldType {
    Plain(ParquetType),
    /// canal-json's list of one row, which maps names to text.
    Rows,
    /// canal-json's object that holds `commitTs`.
    Extension,
}

/// A regular expression for the date level in a data file's path, in either layout.
pub(super) const DATE_IN_PATH: &str = "([0-9-]+)/(?:schema_version=[0-9]+/)?CDC[^/]*$";
pub(super) const BIGINT: ParquetType = ParquetType::Int { bits: 64 };

impl<'a> Files<'a> {
    /// One set for each tier that has, or may get, changes of the version after that ts.
    pub(super) fn all_of(history: &History, version: &'a Version, after: CommitTs) -> Vec<Self> {
        let is_read = |tier: &Tier| {
            history.days_in(version, *tier).any(|(_, day)| day.last_ts > after)
                || *tier == Tier::Published && is_open(history, version)
        };
        let tiers = Tier::ALL.into_iter().filter(is_read);
        tiers.map(|tier| Self::of_version(history, version, tier)).collect()
    }

    pub(super) fn of_version(history: &History, version: &'a Version, tier: Tier) -> Self {
        let (output, since, name) =
            (history.output_in(version, tier), version.table.since, &version.table.schema.name);
        let layout = history.layout_in(version, tier);
        let dates = Vec::from_iter(history.days_in(version, tier).map(|(date, _)| date.to_owned()));
        let is_growing = tier == Tier::Published && is_open(history, version);
        let own_directory = layout.data_directory(name, since, 0, "");
        let (directory, nesting) = match (output.layout, layout.date_key()) {
            (LayoutStyle::Ticdc, _) => (own_directory, Nesting::Ticdc),
            (LayoutStyle::Hive, None) => (own_directory, Nesting::Flat),
            (LayoutStyle::Hive, Some(key)) => {
                // No zone is a whole day behind UTC.
                let eve = CommitTs::from_millis(since.millis().saturating_sub(86_400_000));
                let eve = jiff::tz::Offset::UTC.to_datetime(eve.instant()).date();
                let nesting = Nesting::ByDate {
                    key,
                    version_level: format!("{}={since}", Layout::VERSION_KEY),
                    first: dates.first().cloned().unwrap_or_else(|| layout.date(eve)),
                    last: dates.last().filter(|_| !is_growing).cloned(),
                };
                (layout.table_directory(name), nesting)
            }
        };
        Self {
            schema: &version.table.schema,
            output,
            since,
            is_base: false,
            tier,
            dates: Dates::of(history, version, tier, &dates),
            directory,
            nesting,
            is_empty: dates.is_empty(),
            is_partitioned: !version.output().lanes
                && version.days.values().flat_map(|day| day.files.keys()).any(|p| *p != 0),
        }
    }

    /// Nothing for the image of an empty table.
    pub(super) fn of_base(base: &BaseImage, schema: &'a TableSchema) -> Option<Self> {
        let (directory, _) = base.files.first()?.path.rsplit_once('/')?;
        let archived = directory.strip_prefix(Store::ARCHIVED);
        Some(Self {
            schema,
            output: Output {
                format: Format::Parquet(ParquetOptions::default()),
                ..Output::default()
            },
            since: base.ts,
            is_base: true,
            tier: if archived.is_some() { Tier::Archived } else { Tier::Published },
            dates: None,
            directory: archived.unwrap_or(directory).to_owned(),
            nesting: Nesting::Flat,
            is_empty: false,
            is_partitioned: false,
        })
    }

    /// Each file's name, with `number` in place of its number.
    pub(super) fn name(&self, number: &str) -> String {
        let stem = if self.is_base { "part" } else { "CDC" };
        format!("{stem}{number}.{}", format::extension(&self.output))
    }

    pub(super) fn has_dates(&self) -> bool {
        self.output.date_separator != DateSeparator::None
    }

    pub(super) fn is_parquet(&self) -> bool {
        matches!(self.output.format, Format::Parquet(_))
    }

    pub(super) fn text_compression(&self) -> Compression {
        if self.is_parquet() { Compression::None } else { self.output.compression }
    }

    /// Whether a value can hold a line break, or be the same text as stands for NULL.
    pub(super) fn has_free_text(&self) -> bool {
        use ColumnType::{Char, Text, VarChar};
        self.schema
            .columns
            .iter()
            .any(|c| matches!(c.ty, Char { .. } | VarChar { .. } | Text { .. }))
    }

    pub(super) fn has_ambiguous_instants(&self) -> bool {
        let changes_clocks =
            |zone: jiff::tz::TimeZone| zone.following(Timestamp::now()).next().is_some();
        !self.is_parquet()
            && self.schema.columns.iter().any(|c| matches!(c.ty, ColumnType::Timestamp { .. }))
            && self.output.zone().is_ok_and(changes_clocks)
    }

    /// Whether each change that removes or replaces a row shows all of that row.
    pub(super) fn has_old_rows(&self) -> bool {
        let is_keyless = self.schema.handle_key.is_empty();
        let splits_updates = is_keyless && !self.output.raw_change_event;
        match &self.output.format {
            Format::Csv(csv) => csv.output_old_value || splits_updates,
            Format::CanalJson(canal) => !canal.delete_only_handle_key || is_keyless,
            Format::Parquet(parquet) => parquet.output_old_value || splits_updates || self.is_base,
        }
    }

    /// The views read no other line ends, whatever else an engine can be told.
    pub(super) fn require_plain_lines(&self) -> Result<(), Obstacle> {
        match self.is_parquet() || matches!(&*self.output.terminator, "\n" | "\r\n") {
            true => Ok(()),
            false => Err(Obstacle::of_format("its lines end in neither LF nor CRLF")),
        }
    }

    /// What an engine must be told to read. Only in CSV does the order matter.
    pub(super) fn fields(&self) -> Vec<Field> {
        use {
            FieldType::*,
            ParquetType::{Boolean, Text},
        };
        let field = |(name, ty): (&str, FieldType)| Field { name: name.to_owned(), ty };
        let own = self.own_fields().into_iter().zip(&self.schema.columns);
        match &self.output.format {
            Format::Csv(csv) => {
                let leading = hive::leading_fields(csv).into_iter().map(String::from);
                let names = leading.chain(own.map(|(name, _)| name));
                names.map(|name| Field { name, ty: Plain(Text) }).collect()
            }
            Format::CanalJson(canal) => {
                let always =
                    [("type", Plain(Text)), ("es", Plain(BIGINT)), ("data", Rows), ("old", Rows)];
                let extension = canal.tidb_extension.then_some(("_tidb", Extension));
                always.into_iter().chain(extension).map(field).collect()
            }
            Format::Parquet(_) => {
                let added = [
                    (meta::OP, Plain(Text)),
                    (meta::COMMIT_TS, Plain(BIGINT)),
                    (meta::SEQ, Plain(BIGINT)),
                    (meta::IS_UPDATE, Plain(Boolean)),
                ];
                let exact = has_exact_column(self.schema).then_some((meta::EXACT, Plain(Text)));
                own.map(|(name, column)| Field { name, ty: Plain(ParquetType::of(&column.ty)) })
                    .chain(added.into_iter().chain(exact).map(field))
                    .collect()
            }
        }
    }

    /// The field of each of the table's columns, or in canal-json its key.
    pub(super) fn own_fields(&self) -> Vec<String> {
        let columns = &self.schema.columns;
        match self.output.format {
            Format::Csv(_) => (1..=columns.len()).map(|n| format!("f{n}")).collect(),
            Format::CanalJson(_) => columns.iter().map(|column| column.name.clone()).collect(),
            Format::Parquet(_) => column_names(self.schema),
        }
    }

    /// A name for a further column, which no field has.
    pub(super) fn free_name(&self, wanted: &str) -> String {
        let mut taken = self.fields().iter().map(|field| field.name.to_lowercase()).collect();
        claim(wanted.to_owned(), &mut taken)
    }
}

/// Whether more files may be added to a version.
pub(super) fn is_open(history: &History, version: &Version) -> bool {
    history.tables.get(&version.table.schema.name).is_some_and(|table| {
        !table.is_gone && table.versions.last().is_some_and(|last| std::ptr::eq(last, version))
    })
}

pub(super) fn has_commit_ts(output: &Output) -> bool {
    match &output.format {
        Format::Csv(csv) => csv.include_commit_ts,
        Format::CanalJson(canal) => canal.tidb_extension,
        Format::Parquet(_) => true,
    }
}
