//! One life of a feed, from claiming its destination to the first fault. A retry and a restart after a
//! crash take this same path.

use super::{
    Feed, Finding,
    check::{Ends, hand_back},
    destination::Destination,
    orders::{Approve, Orders, Proposal},
    source::Source,
};
use crate::{
    config::{SinkUri, StoreUri},
    lake::{Resumption, Settings, WriterId},
    model::{CommitTs, Error, READ_ALL_AFRESH, Result},
    redo::Place,
    source::{
        Scope, Stretch,
        binlog::{Leap, would_repeat},
    },
};

impl Feed {
    /// With `orders` it only commits to them, and returns false if it had to end before then.
    pub(super) fn live(&self, writer: &mut WriterId, orders: Option<&Orders<'_>>) -> Result<bool> {
        let leap = orders.and_then(|orders| orders.leap);
        let Ends { mut source, destination } = self.sound_ends(!writer.has_claimed(), leap)?;
        let (job, config, source) = (&self.job, &self.job.config, &mut *source);
        let settings =
            Settings { selection: config.selection.clone(), output: config.output.clone() };
        let scope = Scope::new(&settings.selection)?;
        // A target that cannot take what is in the log would stop the feed before it took orders.
        let feeds_server_from_log = config.redo.is_some() && config.sink.store().is_err();
        if orders.is_none() && feeds_server_from_log && self.inbox.has_news().is_raised() {
            return Ok(false);
        }
        let approve = orders.and_then(|orders| orders.approve).zip(destination.peek());
        let approved =
            approve.map(|(approve, last)| self.propose(approve, source, last, (leap, &settings)));
        let approved = approved.transpose()?;
        if job.until_caught_up {
            source.note_end()?;
        }
        let sink = &mut *destination.claim(self, writer)?;

        match hand_back(sink.resumption(self)?, leap, sink)? {
            None => tracing::info!("starting a new feed into {sink} at {source}"),
            Some(Resumption { settings: stored, position }) => {
                source.restore(&position)?;
                let stored_scope = Scope::new(&stored.selection)?;
                if let Some(leap) = leap {
                    let highest_ts = sink.break_off(self, position.ts)?;
                    if leap == (Leap::Rebind { is_same_data: true }) {
                        require_still(sink, approved == Some(position.ts), highest_ts.is_none())?;
                    }
                    if let (Leap::Ahead { to, .. }, Some(reached)) = (leap, highest_ts)
                        && to.millis() < reached.millis() + 1000
                    {
                        return Err(would_repeat(to, reached));
                    }
                    let moved = source.leap(&stored_scope, highest_ts)?.moved;
                    tracing::warn!("leaving {} behind, and going on from {}", moved.from, moved.to);
                    source.supply(true)?;
                } else {
                    tracing::info!("resuming the feed into {sink} at {source}");
                    sink.recover(self, source, &stored)?;
                    source.supply(sink.highest_ts().is_none())?;
                    let must_settle = stored != settings || orders.is_some();
                    // What stopped the feed may lie within a transaction that the sink has part of.
                    let way_out = |error: Error| error.or_else(READ_ALL_AFRESH);
                    if must_settle && !self.catch_up(source, sink, &stored).map_err(way_out)? {
                        return Ok(false);
                    }
                }
                orders.map_or(Ok(()), |orders| source.obey(orders, &stored_scope))?;
                if settings.needs_new_versions_after(&stored) {
                    tracing::info!(
                        "the output settings have changed, so every table begins a new version"
                    );
                    source.begin_new_versions();
                }
                source.rescope(&stored_scope, &scope)?;
            }
        }
        let stretch = match orders {
            Some(_) => self.replay(sink, scope, Some(source.position().ts())),
            None => Stretch { is_live: true, ..self.replay(sink, scope, job.target_ts) },
        };
        sink.write(self, source, &settings, &stretch).map(|()| true)
    }

    /// Returns the ts of the position from which the leap was approved.
    fn propose(
        &self,
        approve: &Approve,
        source: &mut dyn Source,
        last: Resumption,
        (leap, settings): (Option<Leap>, &Settings),
    ) -> Result<CommitTs> {
        let leaves_redo_log =
            self.job.config.redo.is_none() && Place::restore(&last.position)?.is_some();
        let last = hand_back(Some(last.clone()), leap, &self.job.config.sink)?.unwrap_or(last);
        source.restore(&last.position)?;
        let outlook = source.leap(&Scope::new(&last.settings.selection)?, None)?;
        let changes_settings = last.settings != *settings;
        approve(&Proposal { outlook, changes_settings, leaves_redo_log }).map(|()| last.position.ts)
    }

    /// Warnings are logged on the first attempt only, and all problems but the last with them.
    fn sound_ends(&self, is_first: bool, leap: Option<Leap>) -> Result<Ends<'_>> {
        let mut findings = Vec::new();
        // A directory needs no proof that it can create only, and a kill would strand the probe.
        let probes = is_first
            && self.lane() == 0
            && !matches!(self.job.config.sink, SinkUri::Store(StoreUri::Local(_)));
        let ends = self.open_ends(probes, leap, &mut findings)?;
        let mut problem: Option<Error> = None;
        for finding in findings {
            match finding {
                Finding::Warning(warning) if is_first => tracing::warn!("{warning}"),
                Finding::Warning(_) => {}
                Finding::Problem(error) => {
                    problem.replace(error).iter().for_each(|other| tracing::error!("{other}"))
                }
            }
        }
        ends.ok_or_else(|| {
            problem.unwrap_or_else(|| Error::internal("a check failed without a cause"))
        })
    }

    /// Goes on under the stored settings until nothing in the sink is ahead of the position, which
    /// is where new settings can begin. False if the feed has to end before then.
    pub(super) fn catch_up(
        &self,
        source: &mut dyn Source,
        sink: &mut dyn Destination,
        stored: &Settings,
    ) -> Result<bool> {
        let Some(highest_ts) = sink.highest_ts() else { return Ok(true) };
        let target = self.job.target_ts.map_or(highest_ts, |target| target.min(highest_ts));
        // Tables that are now left out go at once: one of them may be why we stopped.
        let selection = stored.selection.narrowed_to(&self.job.config.selection);
        let stretch = self.replay(sink, Scope::new(&selection)?, Some(target));
        sink.write(self, source, &Settings { selection, ..stored.clone() }, &stretch)?;
        Ok(sink.highest_ts().is_none())
    }

    pub(super) fn replay(
        &self,
        sink: &dyn Destination,
        scope: Scope,
        target_ts: Option<CommitTs>,
    ) -> Stretch {
        let (marks, progress) = (sink.marks(), self.progress.clone());
        Stretch { scope, marks, highest_ts: sink.highest_ts(), target_ts, is_live: false, progress }
    }
}

/// Only then does the sink have the rows that a person has vouched for, and no others.
fn require_still(sink: &dyn Destination, has_stayed: bool, is_settled: bool) -> Result<()> {
    let problem = match (has_stayed, is_settled) {
        (true, true) => return Ok(()),
        (false, _) => "has moved on meanwhile",
        (_, false) => "holds changes beyond its position, as its feed did not stop cleanly",
    };
    Err(Error::needs_person(
        format!("{sink} {problem}; the feed has not been moved"),
        "run `lakefeed rebind` without --same-data, to read every table afresh",
    ))
}
