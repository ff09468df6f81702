//! Decides what expires.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::{Timestamp, civil::Date};

use super::{
    HOW_TO_STAY_WHOLE,
    table_day::{LISTINGS_AT_ONCE, TableDay, is_daily},
};
use crate::{
    lake::{BaseImage, History, Need, Retention},
    maintenance::compaction::IMAGES_KEPT,
    model::{CommitTs, Result, TableName, some_of},
    store::Store,
};

const DAY_MILLIS: u64 = 86_400_000;
const TABLES_NAMED: usize = 5;

#[derive(Default)]
pub(super) struct Plan {
    /// The first date that stays whatever its age, in the feed's zone.
    pub(super) cut_off: Date,
    pub(super) due: BTreeMap<TableName, BTreeSet<String>>,
    /// That of the latest day which is due, or of the last row that has expired.
    pub(super) last_ts: CommitTs,
    /// Those of tables that ended, or began afresh, before the cut-off.
    pub(super) images: Vec<BaseImage>,
    /// How many days before the cut-off stay because of their upload times.
    pub(super) fresh: usize,
    /// How many stay because no base image has their changes.
    pub(super) unfolded: usize,
    pub(super) warnings: Vec<String>,
}

impl Plan {
    /// Dates count back from the checkpoint, so a stalled feed loses nothing more. Upload times
    /// count back from `now`, so a backlog is not deleted on arrival.
    pub(super) async fn make(
        store: &Store,
        history: &History,
        retention_days: u32,
        compacts: bool,
        now: Timestamp,
    ) -> Result<Self> {
        let horizon_ts = days_before(history.head.checkpoint_ts, retention_days);
        let stale_before = now.as_millisecond() - i64::from(retention_days) * DAY_MILLIS as i64;
        let cut_off = history.head.settings.output.zone()?.to_datetime(horizon_ts.instant()).date();
        let mut plan = Self { cut_off, ..Self::default() };

        // A lake that has an image is being compacted, if only by hand.
        let needs = history.needs(horizon_ts);
        let guarded = needs.iter().filter(|_| compacts || !history.retention.bases.is_empty());
        let current = guarded.clone().filter(|need| need.is_current());
        let current: HashSet<_> = current.flat_map(|need| need.days.iter().copied()).collect();
        let guarded: HashSet<_> = guarded.flat_map(|need| need.days.iter().copied()).collect();
        let (mut old, mut waiting) = (Vec::new(), BTreeSet::new());
        for day in TableDay::all(history) {
            let last_ts = day.last_ts()?;
            if last_ts >= horizon_ts || !history.retention.holds(day.table, day.date) {
                continue;
            }
            if guarded.contains(&(day.table, day.date)) {
                plan.unfolded += 1;
                // No compaction helps with rows that a table no longer has.
                waiting.extend(current.contains(&(day.table, day.date)).then_some(day.table));
            } else {
                old.push((day, last_ts));
            }
        }
        let checks = old.iter().map(|(day, _)| day.last_upload(store));
        let uploads: Vec<i64> =
            stream::iter(checks).buffered(LISTINGS_AT_ONCE).try_collect().await?;
        for ((day, last_ts), uploaded) in old.iter().zip(uploads) {
            if uploaded >= stale_before {
                plan.fresh += 1;
            } else {
                plan.due.entry(day.table.clone()).or_default().insert(day.date.to_owned());
                plan.last_ts = plan.last_ts.max(*last_ts);
            }
        }

        for (name, table) in &history.tables {
            let days = table.versions.iter().flat_map(|version| &version.days);
            let expired = days.filter(|(date, _)| !history.retention.holds(name, date));
            plan.last_ts = expired.map(|(_, day)| day.last_ts).fold(plan.last_ts, CommitTs::max);
        }

        let (all, needed) =
            (&history.retention.bases, Vec::from_iter(needs.iter().flat_map(|n| n.base)));
        let is_in_use = |image: &BaseImage| {
            let later =
                all.iter().filter(|other| other.ts > image.ts && other.table == image.table);
            let is_recent = later.count() < IMAGES_KEPT;
            needed.iter().any(|base| base.is(image) || is_recent && base.table == image.table)
        };
        let images = all.iter().filter(|image| image.ts < horizon_ts && !is_in_use(image));
        plan.images = images.cloned().collect();
        plan.warn(&needs, &waiting);
        Ok(plan)
    }

    fn warn(&mut self, needs: &[Need<'_>], waiting: &BTreeSet<&TableName>) {
        let loses = |need: &&Need<'_>| {
            need.is_current() && need.days.iter().any(|(t, date)| self.is_due(t, date))
        };
        let broken: BTreeSet<_> = needs.iter().filter(loses).map(|need| need.table).collect();
        if !broken.is_empty() {
            self.warnings.push(format!(
                "the lake will no longer hold whole tables: no base image has the expiring rows \
                 of {}; {HOW_TO_STAY_WHOLE}",
                some_of(&broken, TABLES_NAMED)
            ));
        }
        if !waiting.is_empty() {
            self.warnings.push(format!(
                "old days of {} stay, since no base image has their rows yet; `lakefeed compact` \
                 makes one, or says why it cannot",
                some_of(waiting, TABLES_NAMED)
            ));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.due.is_empty() && self.images.is_empty()
    }

    pub(super) fn days(&self) -> Vec<(&TableName, &str)> {
        let tables = self.due.iter();
        tables.flat_map(|(name, dates)| dates.iter().map(move |date| (name, &**date))).collect()
    }

    pub(super) fn is_due(&self, table: &TableName, date: &str) -> bool {
        self.due.get(table).is_some_and(|dates| dates.contains(date))
    }

    /// Marks all that is due as expired.
    pub(super) fn record(&self, history: &History, retention: &mut Retention) {
        for (name, due) in &self.due {
            let versions = history.tables.get(name).into_iter().flat_map(|table| &table.versions);
            let dates = versions.filter(|version| is_daily(version)).flat_map(|v| v.days.keys());
            let others = dates.filter(|date| !due.contains(*date)).map(String::as_str);
            retention.expire(name, &due.iter().map(String::as_str).collect(), others);
        }
        let is_due = |image: &mut BaseImage| self.images.iter().any(|due| due.is(image));
        let files = retention.bases.extract_if(.., is_due).flat_map(|image| image.files);
        retention.unswept_base_files.extend(files.map(|file| file.path));
    }
}

pub(super) fn days_before(ts: CommitTs, days: u32) -> CommitTs {
    CommitTs::from_millis(ts.millis().saturating_sub(u64::from(days) * DAY_MILLIS))
}
