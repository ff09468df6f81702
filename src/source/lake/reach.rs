//! The times at which a lake has all of its tables' rows, and what those rows are made from.

use std::collections::HashMap;

use super::restarts::{all_versions, before, key, last_expired};
use crate::{
    lake::{BaseImage, Cause, History, Version},
    model::{CommitTs, DdlKind, Error, Result, TableName, TableSchema},
    source::Scope,
};

const FOREVER: CommitTs = CommitTs(u64::MAX);
const NO_SNAPSHOT: &str = "the lake has no snapshot of the rows that it had at first";
const SHOWN: usize = 5;

/// Start from `base`, or else from how the first version began, and replay each version.
pub(super) struct Chain<'a> {
    pub(super) base: Option<&'a BaseImage>,
    /// Oldest first, and never empty.
    pub(super) versions: Vec<&'a Version>,
}

/// A span of time that cannot be restored.
pub(super) struct Flaw<'a> {
    from: CommitTs,
    /// The first ts that it does not cover.
    pub(super) until: CommitTs,
    /// Nothing if it concerns them all.
    table: Option<&'a TableName>,
    why: String,
    /// What comes at `until` mends it, and a redo log has that too.
    pub(super) passes: bool,
}

pub(super) struct Reach<'a> {
    history: &'a History,
    /// The feed's filter after each ts. Routes hide the names that it went by.
    filters: Vec<(CommitTs, Option<Scope>)>,
    /// Ordered by their start.
    flaws: Vec<Flaw<'a>>,
}

impl<'a> Reach<'a> {
    pub(super) fn new(history: &'a History, scope: &Scope) -> Result<Self> {
        let filters = history.settings.iter().map(|(after, settings)| {
            let selection = Some(&settings.selection).filter(|found| found.routes.is_empty());
            Ok((*after, selection.map(Scope::new).transpose()?))
        });
        let mut reach = Self { history, filters: filters.collect::<Result<_>>()?, flaws: vec![] };
        let mut versions = Vec::from_iter(all_versions(history));
        versions.sort_by_key(|version| version.table.since);
        let first = versions.first().map_or(FOREVER, |version| version.table.since);
        let mut flaws_at_end = HashMap::new();
        for version in versions {
            let earlier = continued(history, version);
            let inherited = match earlier {
                _ if starts_afresh(version) => None,
                Some(earlier) => flaws_at_end.get(&key(earlier)).cloned(),
                None => Some(NO_SNAPSHOT.to_owned()),
            };
            let schema = &version.table.schema;
            let mut flaws = reach.flaws_within(version, inherited);
            let lasting = flaws.iter().find(|flaw| flaw.until == FOREVER);
            flaws_at_end.extend(lasting.map(|flaw| (key(version), flaw.why.clone())));
            if earlier.is_none() && version.kind != DdlKind::CreateTable {
                flaws.push(reach.flaw_before(version));
            }
            if scope.includes(&schema.name, Some(schema)) {
                let end = version.ended.unwrap_or(FOREVER).min(reach.left_at(version));
                flaws.iter_mut().for_each(|flaw| flaw.until = flaw.until.min(end));
                reach.flaws.extend(flaws.into_iter().filter(|flaw| flaw.from < flaw.until));
            }
        }
        for (name, from, until, why) in history.created_in_gaps().filter(|(t, ..)| scope.names(t)) {
            let until = until.unwrap_or(FOREVER);
            reach.flaws.push(Flaw { from, until, table: Some(name), why, passes: true });
        }
        reach.add_for_all(CommitTs::ZERO, first, "the lake has no table yet");
        for (after, end) in &history.failover_windows {
            let until = end.unwrap_or(FOREVER);
            let why = "the feed was changing servers, and neither of them had that state";
            reach.add_for_all(after.next(0), until, why);
        }
        for loss in &history.losses {
            let why =
                "a manifest was lost, and the feed had not yet met `lakefeed resnapshot --all`";
            reach.add_for_all(loss.after.next(0), loss.until.unwrap_or(FOREVER), why);
        }
        reach.flaws.sort_by_key(|flaw| flaw.from);
        Ok(reach)
    }

    fn add_for_all(&mut self, from: CommitTs, until: CommitTs, why: &str) {
        if from < until {
            self.flaws.push(Flaw { from, until, table: None, why: why.into(), passes: true });
        }
    }

    /// A table that no CREATE began was there before the lake knew of it.
    fn flaw_before(&self, version: &'a Version) -> Flaw<'a> {
        let (name, until) = (&version.table.schema.name, version.table.since);
        let versions = self.history.tables[name].versions.iter();
        let last_life = versions.take_while(|earlier| earlier.table.since < until).last();
        let passes = starts_afresh(version);
        let why = match version.cause {
            Cause::Snapshot => format!("its snapshot is only from ts {until}"),
            _ => NO_SNAPSHOT.to_owned(),
        };
        let from = last_life.and_then(|last| last.ended).unwrap_or_default();
        let created =
            self.history.created_in_gaps().filter(|gap| (gap.0, gap.2) == (name, Some(until)));
        let from = created.map(|(_, from, ..)| from).fold(from, CommitTs::max);
        Flaw { from, until, table: Some(name), why, passes }
    }

    /// Each lasts until a base image makes up for it.
    fn flaws_within(&self, version: &'a Version, inherited: Option<String>) -> Vec<Flaw<'a>> {
        let (since, name) = (version.table.since, &version.table.schema.name);
        let is_exchanged = version.kind == DdlKind::ExchangePartition
            || version.kind == DdlKind::None && version.cause == Cause::Statement;
        let exchanged = is_exchanged.then(|| format!("a partition was exchanged at ts {since}"));
        let unsound = inherited.or(exchanged).map(|why| (since, since, why));
        let expired = last_expired(self.history, version).map(|(date, ts)| {
            (since, ts, format!("its files of {date} have expired, with no base image for then"))
        });
        let keyless = last_change(version).filter(|_| !version.output().keeps_old_keys());
        let keyless = keyless.map(|ts| {
            (since.next(0), ts, "output-raw-change-event hides the old keys of updates".to_owned())
        });
        let bases = self.history.retention.bases.iter();
        let bases = Vec::from_iter(bases.filter(|b| b.version == since && b.table == *name));
        let flaws =
            [unsound, expired, keyless].into_iter().flatten().map(|(from, through, why)| {
                (from, bases.iter().map(|base| base.ts).find(|ts| *ts >= through), why)
            });
        let unfed = version.left_out_after.map(|after| {
            (after.next(0).max(since), None, "the feed's filter left it out for a time".to_owned())
        });
        let flaw = |(from, until, why): (_, Option<_>, _)| Flaw {
            from,
            until: until.unwrap_or(FOREVER),
            table: Some(name),
            why,
            passes: false,
        };
        let gap = version.gap().map(|(from, why)| (from.max(since), None, why));
        flaws.chain(unfed).chain(gap).map(flaw).collect()
    }

    /// From when the version is no table of the feed any more.
    pub(super) fn left_at(&self, version: &Version) -> CommitTs {
        let is_routed = self.filters.last().is_some_and(|(_, filter)| filter.is_none());
        let is_renamed_out =
            is_routed && version.renamed_from.is_some() && !version.has_schema_file;
        if version.kind == DdlKind::DropTable || is_renamed_out {
            return version.table.since;
        }
        let left = version.gap().filter(|_| version.has_left()).map_or(FOREVER, |(from, _)| from);
        // The filter may include its name by now, while the source has no such table any more.
        let unfed = version.left_out_after.filter(|_| version.ended.is_none());
        let left = unfed.map_or(left, |after| left.min(after.next(0)));
        self.left_out_from(&version.table.schema).min(left).max(version.table.since)
    }

    /// From when the feed's filter has left this name out, for good.
    pub(super) fn left_out_from(&self, schema: &TableSchema) -> CommitTs {
        let filters = self.filters.iter().rev();
        let last = filters.take_while(|(_, filter)| !lets_in(filter, schema)).last();
        last.map_or(FOREVER, |(after, _)| after.next(0))
    }

    pub(super) fn chain(&self, last: &'a Version, at: CommitTs) -> Chain<'a> {
        let (mut chain, mut next) = (Chain { base: None, versions: Vec::new() }, Some(last));
        while let Some(version) = next {
            chain.versions.push(version);
            chain.base = self.history.retention.newest_base(&version.table, at);
            let is_first = chain.base.is_some() || starts_afresh(version);
            next = continued(self.history, version).filter(|_| !is_first);
        }
        chain.versions.reverse();
        chain
    }

    /// The versions whose rows add up to this one's, also those that a base image stands for.
    pub(super) fn life(&self, last: &'a Version) -> impl Iterator<Item = &'a Version> + use<'a> {
        let history = self.history;
        std::iter::successors(Some(last), move |version| {
            continued(history, version).filter(|_| !starts_afresh(version))
        })
    }

    /// Fails if a flaw that `counts` covers `at`.
    pub(super) fn require(&self, at: CommitTs, counts: impl Fn(&Flaw<'_>) -> bool) -> Result<()> {
        let covers = |flaw: &&Flaw<'_>| (flaw.from..flaw.until).contains(&at) && counts(flaw);
        let mut flaws = Vec::from_iter(self.flaws.iter().filter(covers));
        flaws.sort_by_key(|flaw| flaw.table);
        flaws.dedup_by_key(|flaw| flaw.table);
        if flaws.is_empty() {
            return Ok(());
        }
        let mut reasons = Vec::from_iter(flaws.iter().take(SHOWN).map(|flaw| match flaw.table {
            Some(table) => format!("{table}: {}", flaw.why),
            None => flaw.why.clone(),
        }));
        reasons.extend((flaws.len() > SHOWN).then(|| format!("{} more", flaws.len() - SHOWN)));
        let of_tables = match flaws.iter().all(|flaw| flaw.table.is_some()) {
            true => "; or leave those tables out in filter.rules",
            false => "",
        };
        Err(Error::needs_person(
            format!("ts {} cannot be restored: {}", at.with_time(), reasons.join("; ")),
            format!("{}{of_tables}", self.advice()),
        ))
    }

    /// Names the newest spans of time that can be restored.
    pub(super) fn advice(&self) -> String {
        let checkpoint = self.history.head.checkpoint_ts;
        let (mut spans, mut from) = (Vec::new(), CommitTs::ZERO);
        for flaw in self.flaws.iter().take_while(|flaw| flaw.from <= checkpoint) {
            spans.extend((from < flaw.from).then(|| (from, CommitTs(flaw.from.0 - 1))));
            from = from.max(flaw.until);
        }
        spans.extend((from <= checkpoint).then_some((from, checkpoint)));
        let shown = spans[spans.len().saturating_sub(SHOWN)..].iter();
        let shown = shown.map(|(a, b)| match a == b {
            true => format!("of {}", a.with_time()),
            false => format!("from {} to {}", a.with_time(), b.with_time()),
        });
        match Vec::from_iter(shown).join(", or ") {
            none if none.is_empty() => "the lake has no time at which all tables are whole, so \
                let its feed take snapshots"
                .to_owned(),
            spans => format!("give a --target-ts {spans}"),
        }
    }
}

/// The ts of the version's last row, unless that is one of its snapshot.
pub(super) fn last_change(version: &Version) -> Option<CommitTs> {
    version.days.values().map(|day| day.last_ts).max().filter(|ts| *ts > version.table.since)
}

fn lets_in(filter: &Option<Scope>, schema: &TableSchema) -> bool {
    filter.as_ref().is_none_or(|filter| filter.names(&schema.name))
}

fn starts_afresh(version: &Version) -> bool {
    version.cause == Cause::Snapshot
        || matches!(version.kind, DdlKind::CreateTable | DdlKind::TruncateTable)
}

/// The version before this one, unless the table was gone in between.
fn continued<'a>(history: &'a History, version: &Version) -> Option<&'a Version> {
    before(history, version)
        .filter(|earlier| version.is_cut_over || earlier.ended == Some(version.table.since))
}
