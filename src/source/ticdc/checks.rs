//! What TiCDC's files leave open, and the files that have gone.

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    PUT_BACK, READS_AT_ONCE, TicdcPlace, TicdcSource, has_times, listing::Listing,
    versions::Version,
};
use crate::{
    config::Format,
    model::{ColumnType, Error, Result},
    source::{
        Finding,
        stored::{Wanted, old_rows_warning},
        warning,
    },
};

impl TicdcSource {
    pub(super) fn check_begun_files(&self, place: &TicdcPlace) -> Result<()> {
        for (name, resume) in place.partitions.iter().filter(|(_, resume)| resume.is_begun) {
            let (file, series) = (&resume.file, self.listing.series.get(name));
            if series.and_then(|series| series.seek(file)).is_none_or(|(found, _)| found != *file) {
                return Err(Error::needs_person(
                    format!(
                        "file {} of {name} in {}, version {} {}, has gone before it was read",
                        file.number, self.store, file.version, file.date
                    ),
                    format!("{PUT_BACK}, or start again into an empty prefix"),
                ));
            }
        }
        Ok(())
    }

    /// Only a warning, since TiCDC may write an index before its file, and die between them.
    pub(super) async fn lost_files(&self) -> Result<Vec<Finding>> {
        let indexed = self.listing.indexed.iter();
        let reads =
            indexed.map(|(directory, last)| Listing::lost_file(&self.store, directory, *last));
        let lost: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
        let warn = |path| {
            warning(
                format!("{path} in {} is missing, though an index names it", self.store),
                format!("unless TiCDC is writing it or died before it could, {PUT_BACK}"),
            )
        };
        Ok(lost.into_iter().flatten().map(warn).collect())
    }

    pub(super) fn doubts(&self, wanted: &Wanted<'_>) -> Result<Vec<Finding>> {
        let mut doubts = Vec::new();
        if self.listing.checkpoint.is_none() {
            doubts.push(warning(
                format!(
                    "{} has no `metadata`, so nothing says up to where it is whole",
                    self.store
                ),
                "with --until-caught-up all of it is read; otherwise the feed waits for that file",
            ));
        }
        let first =
            self.first_output(&self.listing, &self.versions, |schema| wanted.includes(schema))?;
        let Some(output) = first else { return Ok(doubts) };
        if !has_times(&output) {
            doubts.push(warning(
                "the source's rows have no commit ts, so those that TiCDC wrote again after a \
                 restart cannot be dropped, and rows are dated by their directories",
                "write the source with include-commit-ts = true",
            ));
        }
        let csv = if let Format::Csv(csv) = &output.format { Some(csv) } else { None };
        doubts.extend(
            old_rows_warning(wanted.output)
                .filter(|_| csv.is_some_and(|csv| !csv.output_old_value)),
        );

        let mut doubt = |test: &dyn Fn(&Version) -> bool, cause: &str, remedy: &str| {
            let mut versions =
                self.versions.all.iter().filter(|v| wanted.includes(&v.table.schema));
            if let Some(version) = versions.find(|version| test(version)) {
                doubts.push(warning(format!("{}: {cause}", version.table.schema.name), remedy));
            }
        };
        let has = |version: &Version, test: fn(&ColumnType) -> bool| {
            version.table.schema.columns.iter().any(|column| test(&column.ty))
        };
        doubt(
            &|v| csv.is_some() && self.foreign.csv.is_none() && has(v, ColumnType::is_binary),
            "binary values are taken to be in base64, which hex can pass for",
            "give the changefeed's TOML file as --source-config",
        );
        doubt(
            &|v| {
                self.foreign.time_zone.is_none()
                    && has(v, |ty| matches!(ty, ColumnType::Timestamp { .. }))
            },
            "TIMESTAMP values are taken to be in UTC",
            "give --source-tz the time zone that TiCDC ran in",
        );
        doubt(
            &|version| csv.is_none() && version.lacks_members,
            "nothing gives the members of an ENUM or a SET, so its numbers are kept as text",
            "give the table's definition with --schema-file",
        );
        let is_separated = self.listing.series.values().any(|series| series.has_partition);
        doubt(
            &|v| {
                !is_separated
                    && !self.listing.series.is_empty()
                    && v.table.schema.create_statement.contains("PARTITION BY")
            },
            "if its partitions share a directory, their rows overwrite each other or look replayed",
            "write the source with enable-partition-separator = true",
        );
        Ok(doubts)
    }
}
