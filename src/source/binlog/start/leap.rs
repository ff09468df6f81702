//! Goes on from a place that does not follow the feed's position: the binlog in between has gone,
//! or is another server's. Commit ts keeps rising.

use std::sync::Arc;

use super::{SchemaFile, Start};
use crate::{
    model::{
        CommitTs, Error, Event, Moved, Notice, Result, StoredPosition, TableName, TableSchema,
    },
    source::{
        Kind, Scope,
        binlog::{
            BinlogSource,
            place::Place,
            state::State,
            tables::{Snapshot, Tables},
        },
    },
    sql::Catalog,
};

/// How far ahead of the source's clock a caller's "now" may be.
const CLOCK_SLACK_MILLIS: u64 = 5_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Leap {
    /// To the same server's present.
    Resnapshot,
    /// With `is_same_data`, a person vouches that the new place has the rows that the sink has.
    Rebind { is_same_data: bool },
    /// To a later time of the same server. Tables that have kept their shape go on from there with
    /// no snapshot, unless `reads_all`.
    #[cfg_attr(not(feature = "server"), expect(dead_code))]
    Ahead { to: CommitTs, reads_all: bool },
}

/// What a leap does.
pub(crate) struct Outlook {
    pub(crate) after: CommitTs,
    pub(crate) moved: Moved,
    /// These go on with no snapshot.
    pub(crate) kept: Vec<TableName>,
    pub(crate) read: Vec<TableName>,
    pub(crate) dropped: Vec<TableName>,
}

impl BinlogSource {
    /// The state to leap from. The sink may have tables that the position does not know.
    pub(crate) fn take_off(
        &self,
        position: &StoredPosition,
        leap: Leap,
        at_sink: &[(TableName, String)],
    ) -> Result<State> {
        let mut state = self.state_before(position, leap)?;
        for (name, definition) in at_sink {
            if !state.tables.catalog().has_heard_of(name) {
                // If that fails, the table is known by its name alone.
                let _ = state.tables.define(name, definition);
            }
            // Whatever the position awaited, the sink has the table by now.
            state.tables.cancel_snapshot(name);
        }
        Ok(state)
    }

    /// How a new feed would begin where the leap ends. `start` is the job's.
    pub(crate) fn landing(
        &self,
        (from, leap): (&State, Leap),
        start: &Start,
        scope: &Scope,
        schema_file: Option<&SchemaFile>,
    ) -> Result<State> {
        match leap {
            Leap::Resnapshot => self.land(&Start::Default, scope, schema_file, Some(from)),
            Leap::Rebind { .. } => self.land(start, scope, schema_file, Some(from)),
            Leap::Ahead { to, .. } if to < from.ts => Err(would_repeat(to, from.ts)),
            Leap::Ahead { to, .. } => {
                let now = self.server().map_or(0, |server| server.now_millis());
                if to.millis() > now + CLOCK_SLACK_MILLIS {
                    let cause = format!("{} is in the source's future", to.with_time());
                    return Err(Error::usage(cause, "give an earlier time"));
                }
                let to = to.min(CommitTs::from_millis(now));
                // What is passed over may have altered any table, so none is vouched for.
                let there = self.land(&Start::Time(to), scope, None, None)?;
                // Some servers time their transactions in whole seconds.
                if there.place.at < from.place.at {
                    return Err(would_repeat(to, from.ts));
                }
                Ok(there)
            }
        }
    }

    /// Of a position that is not a binlog's, only the ts is known.
    fn state_before(&self, position: &StoredPosition, leap: Leap) -> Result<State> {
        let Some(server) = self.server() else {
            return Err(Error::usage(
                "only a server's tables can be read afresh, and the source is files",
                "give --source-uri a mysql:// URI",
            ));
        };
        if Kind::of(&position.state) != Some(Kind::Binlog) {
            let mut blank = State::blank(Place::start_of(""), Catalog::new(self.dialect));
            (blank.ts, blank.marks) = (position.ts, position.marks);
            return match leap {
                Leap::Rebind { is_same_data: false } => Ok(blank),
                _ => Err(Error::needs_person(
                    "the feed has no position in a binlog, so its tables cannot be compared",
                    "run `lakefeed rebind` without --same-data",
                )),
            };
        }
        let state = State::restore(position)?;
        if !matches!(leap, Leap::Rebind { .. }) && self.is_another_server(&state) {
            return Err(Error::needs_person(
                format!("{} is not the server that this feed was reading", server.uri),
                "if the feed is to move there, run `lakefeed rebind` with the flags of `run`",
            ));
        }
        Ok(state)
    }
}

/// The refusal of a leap to `to`, for a sink that has changes up to `reached`.
pub(crate) fn would_repeat(to: CommitTs, reached: CommitTs) -> Error {
    Error::usage(
        format!(
            "going on from {} would repeat rows, as the sink has changes up to {}",
            to.with_time(),
            reached.with_time()
        ),
        "give a time at least a second after that; to export a span again, create a feed with \
         another sink",
    )
}

impl State {
    /// Moves to `landing`, which is how a new feed would begin. The sink has the tables of `before`,
    /// and traces up to `highest_ts`.
    pub(crate) fn leap(
        &mut self,
        mut landing: Self,
        leap: Leap,
        (before, now): (&Scope, &Scope),
        highest_ts: Option<CommitTs>,
    ) -> Outlook {
        let is_same_data = leap == Leap::Rebind { is_same_data: true };
        let after = self.ts;
        let is_known =
            !self.place.at.file.is_empty() || self.tables.catalog().base_tables().next().is_some();
        let ts = after.max(highest_ts.unwrap_or_default()).next(0);
        let (old, new) = (&self.tables, &mut landing.tables);
        new.succeed(old);

        let event = match leap {
            Leap::Resnapshot => Event::Resnapshot,
            Leap::Rebind { .. } => Event::Rebind,
            Leap::Ahead { .. } => Event::SkipAhead,
        };
        let skips = matches!(leap, Leap::Ahead { reads_all: false, .. });
        let misses_changes = highest_ts.is_some() || landing.place.at != self.place.at;
        let mut notice = Notice::new(event, after, Vec::new());
        let (mut kept, mut read) = (Vec::new(), Vec::new());
        for name in new.catalog().clone().base_tables() {
            if !new.is_in(name, now) {
                continue;
            }
            let may_go_on = is_same_data || skips && new.catalog().table(name).is_some();
            if may_go_on && goes_on(name, old, new, before, ts) {
                notice.tables.extend((skips && misses_changes).then(|| name.clone()));
                kept.push(name.clone());
                continue;
            }
            read.push(name.clone());
            let is_new = old.catalog().is_view(name) || !old.catalog().has_heard_of(name);
            if is_new || old.is_at_sink(name, before) {
                new.open_gap(name, after);
                notice.tables.push(name.clone());
                notice.created.extend((is_new && is_known).then(|| name.clone()));
            } else {
                new.set_snapshot(name, Some(Snapshot::Awaited));
            }
        }

        let (was, is) = (old.catalog(), new.catalog().clone());
        let mut dropped = Vec::new();
        for name in was.base_tables().filter(|name| old.is_at_sink(name, before)) {
            if is.is_view(name) || !is.has_heard_of(name) {
                new.open_gap(name, after);
                new.cancel_snapshot(name);
                // A merged table outlives its shards, so only those that are read can end its gap.
                notice
                    .tables
                    .extend(before.router.merged_into(name).is_none().then(|| name.clone()));
                let definition = was.table(name).map(|schema| schema.create_statement.clone());
                dropped.extend(definition.map(|create| (name.clone(), Some(create))));
            }
        }
        let views = was.views().filter(|name| before.names(name) && !is.is_view(name));
        dropped.extend(views.map(|name| (name.clone(), None)));

        let moved = Moved { from: self.whereabouts(), to: landing.whereabouts() };
        (notice.all_tables, notice.moved) = (!(is_same_data || skips), Some(moved.clone()));
        let names = dropped.iter().map(|(name, _)| name.clone()).collect();
        let not_before = landing.ts;
        *self = Self {
            ts,
            oldest_version: self.oldest_version,
            marks: self.marks,
            steering: Arc::clone(&self.steering),
            ..landing
        };
        let steering = self.steer();
        steering.notices.push(notice);
        steering.dropped.extend(dropped);
        steering.not_before = not_before;
        Outlook { after, moved, kept, read, dropped: names }
    }

    fn whereabouts(&self) -> String {
        match &self.server {
            _ if self.place.at.file.is_empty() => format!("ts {}", self.ts),
            Some(server) => format!("{} of server {server}", self.place.at),
            None => self.place.at.to_string(),
        }
    }
}

/// Whether the sink's rows of the table are whole, and fit its definition at the new place. If
/// that is spelled otherwise, a version begins at `ts`.
fn goes_on(name: &TableName, old: &Tables, new: &mut Tables, scope: &Scope, ts: CommitTs) -> bool {
    let is_whole = old.is_in(name, scope) && !old.snapshots().contains_key(name);
    let Some(was) = old.catalog().table(name).filter(|_| is_whole) else { return false };
    let Some(is) = new.catalog().table(name) else {
        // It is altered later in the binlog, so the server no longer shows it as it was here.
        return new.define(name, &was.create_statement).is_ok();
    };
    let shape = |schema: &TableSchema| {
        let columns = schema.columns.iter().map(|column| (column.name.clone(), column.ty.clone()));
        (Vec::from_iter(columns), schema.handle_key.clone())
    };
    if was.create_statement != is.create_statement {
        new.begin_version(name, ts);
    }
    shape(&was) == shape(&is)
}
