//! Merging, expiry, archival and compaction.

mod image_rule;
mod schedule;

use std::time::Duration;

use super::{ArchiveChoice, DateSeparator, Output, StoreUri, settings::Settings};
use crate::model::{Error, Result};
pub(crate) use image_rule::ImageRule;
pub(crate) use schedule::Schedule;

const DEFAULT_CLEANUP: &str = "0 0 2 * * *";
const DEFAULT_GRACE: Duration = Duration::from_hours(1);

#[derive(Clone, Debug)]
pub(crate) struct Upkeep {
    pub(crate) expiration_days: Option<u32>,
    pub(crate) cleanup_schedule: Schedule,
    pub(crate) archive: Option<StoreUri>,
    /// `archive-uri` is given, and empty.
    pub(crate) declines_archive: bool,
    pub(crate) archive_expiration_days: Option<u32>,
    pub(crate) archive_images: Vec<ImageRule>,
    pub(crate) merges: bool,
    /// For how long the files of a day that has moved are left to their readers.
    pub(crate) grace: Duration,
    pub(crate) compaction_schedule: Option<Schedule>,
}

impl Upkeep {
    /// As in TiCDC, a bad spec is refused even while expiry is off.
    pub(super) fn load(given: &mut Settings, lake: Option<&StoreUri>) -> Result<Self> {
        let mut days = |name| given.take::<u64>(&path(name)).filter(|n| *n > 0).map(|n| n as u32);
        let (days, archive_days) = (days("file-expiration-days"), days("archive-expiration-days"));
        if archive_days.is_some_and(|archive_days| days.is_some_and(|days| archive_days <= days)) {
            return Err(Error::usage(
                "`archive-expiration-days` is not more than `file-expiration-days`",
                "give the age at which days leave the archive, counted from their commits",
            ));
        }
        let images = match given.take::<Vec<String>>(&path("archive-base-images")) {
            Some(rules) => rules.iter().map(|rule| ImageRule::parse(rule)).collect::<Result<_>>(),
            None => Ok(ImageRule::DEFAULT.to_vec()),
        };
        let cleanup = parsed(given, "file-cleanup-cron-spec", Schedule::parse)?;
        let archive = given.take::<String>(&path("archive-uri"));
        let archive = ArchiveChoice::parse(archive.as_deref())
            .map_err(|error| error.at(format!("`{}`", path("archive-uri"))))?;
        let declines_archive = matches!(archive, ArchiveChoice::Declined);
        let archive = if let ArchiveChoice::Given(uri) = archive { Some(uri) } else { None };
        if archive.as_ref().zip(lake).is_some_and(|(archive, lake)| archive.overlaps(lake)) {
            return Err(Error::usage(
                "`archive-uri` is the lake itself, or one lies inside the other",
                "give the archive a prefix of its own, beside the lake or in another store",
            ));
        }
        Ok(Self {
            expiration_days: days,
            cleanup_schedule: cleanup.map_or_else(|| Schedule::parse(DEFAULT_CLEANUP), Ok)?,
            archive,
            declines_archive,
            archive_expiration_days: archive_days,
            archive_images: images
                .map_err(|error| error.at(format!("`{}`", path("archive-base-images"))))?,
            merges: given.take(&path("merge-closed-days")).unwrap_or(false),
            grace: given.take(&path("reader-grace-period")).unwrap_or(DEFAULT_GRACE),
            compaction_schedule: parsed(given, "compaction-cron-spec", Schedule::parse)?,
        })
    }

    /// Whether a clean has anything to do.
    pub(crate) fn cleans(&self) -> bool {
        self.expiration_days.is_some() || self.merges
    }

    /// Warnings about settings that TiCDC allows, but that are hardly ever what was meant.
    pub(super) fn doubts(&self, output: &Output) -> Vec<String> {
        let mut doubts = Vec::new();
        let expires = self.expiration_days.is_some();
        if expires && output.date_separator != DateSeparator::Day {
            doubts.push(
                "`file-expiration-days` has no effect on new files: it needs date-separator = \"day\""
                    .to_owned(),
            );
        }
        if self.merges && output.date_separator != DateSeparator::Day {
            doubts.push(
                "`merge-closed-days` has no effect on new files: it needs date-separator = \"day\""
                    .to_owned(),
            );
        }
        if self.archive_expiration_days.is_some() && self.archive.is_none() {
            doubts.push("`archive-expiration-days` has no effect without `archive-uri`".to_owned());
        }
        if !expires && self.archive.is_some() {
            doubts.push("`archive-uri` has no effect without `file-expiration-days`".to_owned());
        }
        let schedules =
            [self.cleans().then_some(&self.cleanup_schedule), self.compaction_schedule.as_ref()];
        for schedule in schedules.into_iter().flatten().filter(|s| s.looks_like_crontab()) {
            doubts.push(format!(
                "the cron spec {schedule} starts with seconds, though it has five fields: if it is \
                 a crontab line, put a 0 before it"
            ));
        }
        doubts
    }
}

fn path(name: &str) -> String {
    format!("sink.cloud-storage-config.{name}")
}

fn parsed<T>(given: &mut Settings, name: &str, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
    let text = given.take::<String>(&path(name)).filter(|text| !text.trim().is_empty());
    text.map(|text| parse(&text).map_err(|error| error.at(format!("`{}`", path(name))))).transpose()
}
