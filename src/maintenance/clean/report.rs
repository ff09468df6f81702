//! What a clean did, or would do.

use std::fmt;

use indicatif::{HumanBytes, HumanCount};
use jiff::{Timestamp, civil::Date};

use super::{Mode, plan::Plan, table_day::TableDay};
use crate::{
    config::{DateSeparator, Upkeep},
    lake::{BaseImage, History, Totals},
    model::Error,
};

/// It displays as a summary.
pub(crate) struct Report {
    /// Directories, of days and of base images.
    pub(crate) removed: Vec<String>,
    /// Why a day could not be merged. All else was done.
    pub(crate) failure: Option<Error>,
    pub(super) mode: Mode,
    pub(super) merging: Merging,
    /// Until then, the files of days that have moved are left to their readers.
    pub(super) waits_until: Option<Timestamp>,
    /// A store has forbidden a delete.
    pub(super) is_forbidden: bool,
    totals: Totals,
    /// Absent unless expiry has run.
    cut_off: Option<Date>,
    fresh: usize,
    unfolded: usize,
    archive: Option<String>,
    images_archived: usize,
    left_archive: Totals,
    expires: bool,
    date_separator: DateSeparator,
}

#[derive(Default)]
pub(super) struct Merging {
    pub(super) dates: usize,
    pub(super) from: Totals,
    pub(super) into: Totals,
}

impl Report {
    pub(super) fn new(history: &History, upkeep: &Upkeep, mode: Mode) -> Self {
        Self {
            removed: Vec::new(),
            failure: None,
            mode,
            merging: Merging::default(),
            waits_until: None,
            is_forbidden: false,
            totals: Totals::default(),
            cut_off: None,
            fresh: 0,
            unfolded: 0,
            archive: upkeep.archive.as_ref().map(ToString::to_string),
            images_archived: 0,
            left_archive: Totals::default(),
            expires: upkeep.expiration_days.is_some(),
            date_separator: history.head.settings.output.date_separator,
        }
    }

    /// Whether the catalog may have partitions to drop.
    pub(crate) fn has_removed(&self) -> bool {
        !self.removed.is_empty() || self.left_archive.files > 0
    }

    /// It includes what a killed clean left to delete.
    pub(super) fn add_expiry(&mut self, plan: &Plan, history: &History) {
        (self.removed, self.totals) = removals(plan, history);
        (self.cut_off, self.fresh, self.unfolded) = (Some(plan.cut_off), plan.fresh, plan.unfolded);
    }

    pub(super) fn add_ageing(&mut self, new_images: usize, plan: &Plan, archive: &History) {
        (self.images_archived, self.left_archive) = (new_images, removals(plan, archive).1);
    }

    fn sentences(&self) -> Vec<String> {
        let did = |done, planned| if self.mode == Mode::Delete { done } else { planned };
        let (mut all, going) = (Vec::new(), files(self.totals));
        if let Some(cut_off) = self.cut_off {
            all.push(match &self.archive {
                _ if self.removed.is_empty() => "Nothing to remove".to_owned(),
                None => format!("{} {going}", did("Removed", "Would remove")),
                Some(to) => format!("{} {going} to {to}", did("Moved", "Would move")),
            });
            all.push(format!("The cut-off is {cut_off}, counted back from the checkpoint"));
        } else if !self.expires {
            all.push("Nothing expires: file-expiration-days is 0, or is not set".to_owned());
        }
        for (count, what) in [
            (self.fresh, "Earlier days of tables kept as uploaded too recently"),
            (self.unfolded, "Earlier days of tables kept for want of a base image"),
            (self.images_archived, did("Base images archived", "Base images to archive")),
        ] {
            all.extend((count > 0).then(|| format!("{what}: {count}")));
        }
        if self.left_archive.files > 0 {
            let verb = did("Removed", "Would remove");
            all.push(format!("{verb} {} from the archive", files(self.left_archive)));
        }
        let Merging { dates, from, into } = self.merging;
        let days = if dates == 1 { "1 day".to_owned() } else { format!("{dates} days") };
        all.extend((dates > 0).then(|| match self.mode {
            Mode::Delete => format!("Merged {} of {days} into {}", files(from), files(into)),
            Mode::DryRun => format!("Would merge {} of {days}", files(from)),
        }));
        all.extend(self.waits_until.map(|time| {
            format!(
                "The old files of days that have moved stay for their readers: the first clean \
                 after {time:.0} deletes them, and none before it moves or expires more"
            )
        }));
        if self.is_forbidden {
            all.push("Deletes are forbidden, so files stay that no longer count".to_owned());
        }
        if self.expires && self.date_separator != DateSeparator::Day {
            all.push("Only days expire, and this feed's date-separator is not \"day\"".to_owned());
        }
        all
    }
}

fn removals(plan: &Plan, history: &History) -> (Vec<String>, Totals) {
    let mut days = TableDay::all(history);
    days.retain(|day| {
        plan.is_due(day.table, day.date) || !history.retention.holds(day.table, day.date)
    });
    let image_files = plan.images.iter().flat_map(|image| &image.files);
    let stems =
        days.iter().flat_map(TableDay::directories).map(|directory| match directory.merge {
            Some(_) => directory.merged_file_stem,
            None => directory.file(1),
        });
    let paths = stems.chain(image_files.map(|file| file.path.clone()));
    let mut removed = Vec::from_iter(paths.filter_map(|p| Some(p.rsplit_once('/')?.0.to_owned())));
    removed.dedup();
    let images = plan.images.iter().map(BaseImage::totals);
    (removed, days.iter().map(TableDay::totals).chain(images).sum())
}

fn files(Totals { files, bytes, .. }: Totals) -> String {
    let noun = if files == 1 { "file" } else { "files" };
    format!("{} {noun} ({})", HumanCount(files), HumanBytes(bytes))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.sentences().join(". "))
    }
}
