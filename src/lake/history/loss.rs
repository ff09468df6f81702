//! What a lake makes of a manifest that has been [written off](crate::lake::upkeep::write_off).
//!
//! Any statement may have been in it, and files of versions that it began go on coming. So no table
//! is trusted until it starts afresh, and no time until the feed has read every table again.

use super::{History, Version, gaps::GapContents, lineage::starts_afresh};
use crate::{
    lake::records::record::DataEntry,
    model::{CommitTs, Event, Notice, TableName},
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Loss {
    /// The records are whole up to this ts.
    pub(crate) after: CommitTs,
    written_off: CommitTs,
    /// That of the notice from which every table is read afresh.
    pub(crate) until: Option<CommitTs>,
}

impl Loss {
    pub(crate) fn lasts_beyond(&self, ts: CommitTs) -> bool {
        self.until.is_none_or(|until| ts < until)
    }

    /// Only a feed that could read the lake's tables knows which of them to drop.
    fn is_ended_by(&self, notice: &Notice) -> bool {
        notice.all_tables && notice.after >= self.written_off
    }
}

impl History {
    /// Opens or ends a loss, if the notice at `ts` does either.
    pub(super) fn note_loss(&mut self, notice: &Notice, ts: CommitTs) {
        for loss in &mut self.losses {
            if loss.until.is_none() && loss.is_ended_by(notice) {
                loss.until = Some(ts);
                // The end of a failover may have been lost too.
                if let Some((_, end)) = self.failover_windows.last_mut() {
                    end.get_or_insert(ts);
                }
            }
        }
        let (after, Some(written_off)) = (notice.after, notice.written_off) else { return };
        if self.losses.iter().any(|loss| loss.written_off == written_off && loss.after <= after) {
            return;
        }
        self.losses.push(Loss { after, written_off, until: None });
        let versions = self.tables.values_mut().flat_map(|table| &mut table.versions);
        for version in versions.filter(|version| version.ended.is_none_or(|end| end > after)) {
            version.gap_after.get_or_insert((after, Event::LostManifest));
        }
    }

    /// For a table that has just got a version: what that goes on from may not be on record.
    pub(super) fn doubt_newest(&mut self, name: &TableName) {
        let Some(loss) = self.losses.iter().find(|loss| loss.until.is_none()) else { return };
        let newest = self.tables.get_mut(name).and_then(|table| table.versions.last_mut());
        if let Some(version) = newest.filter(|version| !starts_afresh(version)) {
            version.gap_after.get_or_insert((loss.after, Event::LostManifest));
        }
    }

    /// The ts after which some of the version's files may have been written off.
    pub(crate) fn lost_after(&self, version: &Version) -> Option<CommitTs> {
        let overlaps = |loss: &&Loss| {
            loss.lasts_beyond(version.table.since)
                && version.ended.is_none_or(|end| end > loss.after)
        };
        self.losses.iter().filter(overlaps).map(|loss| loss.after).min()
    }

    /// Whether the file's version has been written off, so that nothing says how to read it.
    pub(crate) fn disowns(&self, file: &DataEntry) -> bool {
        self.losses.iter().any(|loss| loss.lasts_beyond(file.version))
            && (self.version_at(&file.table, file.version))
                .is_none_or(|version| version.table.since != file.version)
    }

    /// The first day of the version that lacks files which nobody has written off.
    pub(crate) fn day_with_gap<'a>(&'a self, version: &'a Version) -> Option<&'a str> {
        let (date, _) = self.held(version).find(|(_, day)| day.has_gap())?;
        self.lost_after(version).is_none().then_some(date)
    }

    /// Whether files are missing from the records, or have no version, and nobody has said so.
    pub(in crate::lake) fn lacks_records(&self) -> bool {
        let mut versions = self.tables.values().flat_map(|table| &table.versions);
        self.stray_file.is_some() || versions.any(|version| self.day_with_gap(version).is_some())
    }

    /// Each lasts for as long as the gap of the notice that ended it.
    pub(super) fn lost_spans(&self) -> impl Iterator<Item = GapContents> {
        self.losses.iter().map(|loss| {
            let (cause, after) = (Event::LostManifest, loss.after);
            if let Some(notice) = self.notices.iter().find(|notice| loss.is_ended_by(notice)) {
                let gap = self.gap_of(notice);
                let until = gap.until.or(loss.until.filter(|_| gap.open.is_empty()));
                return GapContents { cause, after, until, ..gap };
            }
            let living = self.tables.iter().filter(|(_, table)| !table.is_gone);
            let tables = Vec::from_iter(living.map(|(name, _)| name.clone()));
            GapContents { cause, after, until: None, open: tables.clone(), tables }
        })
    }
}
