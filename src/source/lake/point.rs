//! A lake's tables and views at one time, and the shortest reading that gives them.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    LakePlace, LakeSource,
    mending::Names,
    reach::{Chain, Reach, last_change},
    restarts::{Restarts, all_versions},
};
use crate::{
    lake::{Cause, Head, Settings, Version},
    model::{CommitTs, DdlKind, Error, Result, Skipped, TableSchema},
    source::{
        Finding,
        stored::{Bookmark, Wanted},
        warning,
    },
};

pub(crate) struct Point {
    pub(crate) ts: CommitTs,
    pub(crate) tables: Vec<Recovered>,
    /// In the order of their creation.
    pub(crate) views: Vec<Arc<TableSchema>>,
    /// Those under which the tables' changes were written.
    pub(crate) settings: Vec<Arc<Settings>>,
    pub(crate) warnings: Vec<Finding>,
    /// Reading from here under no filter gives these tables, and no others.
    pub(crate) start: Bookmark<LakePlace>,
    pub(super) names: Names,
}

pub(crate) struct Recovered {
    pub(crate) schema: Arc<TableSchema>,
    /// As it was under each other name that it passes through.
    pub(crate) aliases: Vec<Arc<TableSchema>>,
    /// What its first rows are, such as "its snapshot", and their ts.
    pub(crate) origin: (&'static str, CommitTs),
    /// To be read, at most.
    pub(crate) rows: u64,
}

impl Bookmark<LakePlace> {
    /// Nothing unless a restore stored it.
    pub(crate) fn restores_to(&self) -> Option<CommitTs> {
        self.place.restores_to
    }
}

impl LakeSource {
    pub(crate) fn head(&self) -> &Head {
        &self.history.head
    }

    /// Fails unless the wanted tables are whole at `ts`, or made so by a log that goes on from
    /// there to `goal`. `resumed` is where an earlier restore to `ts` left off.
    pub(crate) fn point(
        &self,
        ts: CommitTs,
        goal: CommitTs,
        resumed: Option<Bookmark<LakePlace>>,
        wanted: &Wanted<'_>,
    ) -> Result<Point> {
        let history = &self.history;
        let reach = Reach::new(history, wanted.scope)?;
        if ts > history.head.checkpoint_ts {
            return Err(Error::needs_person(
                format!("ts {} is after the checkpoint of {}", ts.with_time(), self.store),
                format!("{}; or add --redo, to go on through a redo log", reach.advice()),
            ));
        }
        reach.require(ts, |flaw| !(flaw.passes && flaw.until <= goal))?;

        let is_current = |since, ended: Option<_>| since <= ts && ended.is_none_or(|end| ts < end);
        let current = all_versions(history)
            .filter(|v| is_current(v.table.since, v.ended) && wanted.includes(&v.table.schema));
        let (mut chains, mut lives, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        for version in current {
            if ts < reach.left_at(version) {
                chains.push(reach.chain(version, ts));
                lives.extend(reach.life(version));
                warnings.extend(self.doubt_before_snapshot(version, ts));
            } else if version.has_schema_file && version.kind != DdlKind::DropTable {
                warnings.push(warning(
                    format!("{} is not restored: it had left the feed", version.table.schema.name),
                    "restore it by itself, to an earlier time. If the feed exports it again, run \
                     `lakefeed resnapshot` for it first",
                ));
            }
        }
        let versions = Vec::from_iter(chains.iter().flat_map(|chain| &chain.versions).copied());
        self.check_records(&versions)?;
        warnings.extend(Self::losses(&versions, wanted.output));
        warnings.extend(self.skipped_within(&lives, ts));

        let start = resumed.unwrap_or_else(|| {
            let restarts = Restarts::only(history, &chains).into();
            let place = LakePlace { landmark: None, restarts, restores_to: Some(ts) };
            Bookmark::new(CommitTs::ZERO, place)
        });
        self.check_identity(&start.place)?;
        for restart in start.place.restarts.tables.iter().filter(|restart| restart.ts > start.ts) {
            restart.find(history).map_err(|error| {
                Error::needs_person(error.cause(), "add --start-over, to take a newer image")
            })?;
        }

        let views = history.views.values().flatten();
        let views = views.filter(|view| is_current(view.definition.since, view.ended));
        let mut views = Vec::from_iter(views.map(|view| &view.definition).filter(|view| {
            !view.schema.create_statement.is_empty()
                && wanted.scope.names(&view.schema.name)
                && ts < reach.left_out_from(&view.schema)
        }));
        views.sort_by_key(|view| view.since);
        let settings = history.settings.iter().filter(|(after, _)| *after < ts);
        Ok(Point {
            ts,
            tables: chains.iter().filter_map(|chain| recovered(chain, ts)).collect(),
            views: views.into_iter().map(|view| view.schema.clone()).collect(),
            settings: settings.map(|(_, settings)| settings.clone()).collect(),
            names: Names::new(history, &chains, ts),
            warnings,
            start,
        })
    }

    fn skipped_within(&self, versions: &[&Version], ts: CommitTs) -> Vec<Finding> {
        let warn = |skipped: &Skipped| {
            let version = versions.iter().find(|version| {
                (version.table.since..=ts).contains(&skipped.ts)
                    && skipped.tables.contains(&version.table.schema.name)
            })?;
            let name = &version.table.schema.name;
            Some(warning(
                format!(
                    "{name} lacks the rows of the transaction at ts {}, which was skipped",
                    skipped.ts
                ),
                "for the table as the source has it, restore to a time after `lakefeed resnapshot`",
            ))
        };
        self.history.skipped().filter_map(warn).collect()
    }

    /// A table is read afresh when changes were missed, and the lake may not say since when.
    fn doubt_before_snapshot(&self, version: &Version, ts: CommitTs) -> Option<Finding> {
        let name = &version.table.schema.name;
        let versions = &self.history.tables.get(name)?.versions;
        let next = versions.iter().find(|next| Some(next.table.since) == version.ended)?;
        let last = last_change(version).unwrap_or(version.table.since);
        (next.cause == Cause::Snapshot && last < ts && version.gap().is_none()).then(|| {
            warning(
                format!(
                    "{name} was read afresh at ts {}, and may have missed changes after ts {last}",
                    next.table.since
                ),
                "if the feed had left it out then, restore to a time from that snapshot on",
            )
        })
    }
}

fn recovered(Chain { base, versions }: &Chain<'_>, ts: CommitTs) -> Option<Recovered> {
    let (first, schema) = (versions.first()?, versions.last()?.table.schema.clone());
    let origin = match (base, first.kind) {
        (Some(base), _) => ("a base image", base.ts),
        (None, DdlKind::CreateTable) => ("its creation", first.table.since),
        (None, DdlKind::TruncateTable) => ("its truncation", first.table.since),
        (None, _) => ("its snapshot", first.table.since),
    };
    let mut rows = base.iter().flat_map(|base| &base.files).map(|file| file.rows).sum();
    for version in versions {
        let mut day_before = CommitTs::ZERO;
        for day in version.days.values() {
            if day_before < ts && base.is_none_or(|base| day.last_ts > base.ts) {
                rows += day.totals.rows;
            }
            day_before = day.last_ts;
        }
    }
    let mut names = BTreeSet::from([&schema.name]);
    let aliases = versions.iter().map(|version| &version.table.schema);
    let aliases = aliases.filter(|alias| names.insert(&alias.name)).cloned().collect();
    Some(Recovered { schema, aliases, origin, rows })
}
