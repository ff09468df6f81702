//! Reads tables' existing rows beside the stream, each table in a view of its own.
//!
//! A reader opens a [`view`] at some binlog position and leaves a request. The stream begins the
//! snapshot when it gets there, and sends the table's changes from then on. So every change is
//! either in the view or in the stream. Shards that are merged into one table share a view.

mod rows;
mod view;

use std::{
    collections::{HashMap, HashSet},
    sync::{Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use super::{
    sequencer::{Sequencer, Shown},
    server::{Server, text},
    tables::Snapshot,
};
use crate::{
    config::SnapshotConfig,
    model::{
        Error, Flag, Outlet, Pace, Progress, READ_ALL_AFRESH, Result, TableName, TableVersion,
        in_current_span, lock, unless_panic,
    },
    mysql::Coordinates,
    sql::quote_text,
};
use view::{Refusal, Viewer};

const POLL: Duration = Duration::from_millis(50);
/// A view holds DDL off, and on some engines writers, until the stream gets to it. So none opens
/// while the stream is further behind than this.
const MAX_LAG: Duration = Duration::from_secs(2);
const CATCH_UP_ROUNDS: usize = 10;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);

pub(super) struct Snapshots<'a, 's> {
    server: &'a Server,
    config: &'a SnapshotConfig,
    sequencer: &'a Mutex<Sequencer<'s>>,
    outlet: &'a dyn Outlet,
    progress: &'a Progress,
    throttle: Pace,
    abandoned: Flag,
    /// Never held while waiting for the sequencer or the sink: readers take it with a table locked.
    gate: Mutex<Gate>,
}

#[derive(Default)]
struct Gate {
    requests: Vec<Request>,
    /// The end of the last transaction that the stream has let through.
    passed: Option<Coordinates>,
    readers: usize,
    /// A shard is claimed by the name of the table that it is merged into.
    claimed: HashSet<TableName>,
    /// When to try a table again, and how often it has been tried.
    deferred: HashMap<TableName, (Instant, u32)>,
    /// How often the server has not had a table that the stream has.
    missed: HashMap<TableName, u32>,
    /// The stream has passed all that the server had logged by then.
    caught_up_to: Option<Instant>,
    is_estimated: bool,
    is_closed: bool,
    failure: Option<Error>,
}

/// Dropping it refuses it.
struct Request {
    /// The table that awaits a snapshot and then its fellow shards.
    shown: Vec<Shown>,
    at: Coordinates,
    reply: mpsc::Sender<Vec<TableVersion>>,
}

impl<'a, 's> Snapshots<'a, 's> {
    pub(super) fn new(
        server: &'a Server,
        config: &'a SnapshotConfig,
        sequencer: &'a Mutex<Sequencer<'s>>,
        outlet: &'a dyn Outlet,
        progress: &'a Progress,
    ) -> Self {
        let throttle = Pace::new(config.rows_per_second);
        Self {
            server,
            config,
            sequencer,
            outlet,
            progress,
            throttle,
            abandoned: Flag::default(),
            gate: Mutex::default(),
        }
    }

    /// For the stream to call between steps. Returns whether any snapshot is left to read.
    pub(super) fn tend<'t>(
        &'t self,
        sequencer: &mut Sequencer<'_>,
        threads: &'t thread::Scope<'t, '_>,
    ) -> Result<bool> {
        let left = sequencer.state.tables.snapshots().len();
        self.progress.snapshot_tables_left.set(left as u64);
        if left == 0 {
            return Ok(false);
        }
        self.outcome()?;
        let mut gate = lock(&self.gate);
        if gate.readers == 0 {
            gate.passed = Some(sequencer.state.place.at.clone());
        }
        while gate.readers < self.config.threads.min(left) {
            gate.readers += 1;
            threads.spawn(in_current_span(|| {
                let outcome = unless_panic("a snapshot's reader", || self.read_tables());
                let mut gate = lock(&self.gate);
                gate.readers -= 1;
                gate.failure =
                    gate.failure.take().or(outcome.err().filter(|_| !self.should_stop()));
            }));
        }
        drop(gate);
        self.begin_those_reached(sequencer).map(|()| true)
    }

    /// For the stream to call before it takes the transaction that ends at `end`.
    pub(super) fn begin_those_before(
        &self,
        end: &Coordinates,
        sequencer: &mut Sequencer<'_>,
    ) -> Result<()> {
        let mut gate = lock(&self.gate);
        if gate.readers == 0 {
            return Ok(());
        }
        gate.passed = Some(end.clone());
        let due: Vec<_> = gate.requests.extract_if(.., |request| request.at < *end).collect();
        drop(gate);
        self.begin(due, sequencer)
    }

    fn begin_those_reached(&self, sequencer: &mut Sequencer<'_>) -> Result<()> {
        let at = &sequencer.state.place.at;
        let due: Vec<_> =
            lock(&self.gate).requests.extract_if(.., |request| request.at <= *at).collect();
        self.begin(due, sequencer)
    }

    fn begin(&self, requests: Vec<Request>, sequencer: &mut Sequencer<'_>) -> Result<()> {
        for Request { shown, reply, .. } in requests {
            let versions = sequencer.begin_snapshot(&shown, self.server.now_millis())?;
            if !versions.is_empty() {
                // Its reader has gone only if it failed, which ends the run.
                let _ = reply.send(versions);
            }
        }
        Ok(())
    }

    /// No further snapshot begins.
    pub(super) fn close(&self, lets_readers_finish: bool) {
        if !lets_readers_finish {
            self.abandoned.raise();
        }
        let mut gate = lock(&self.gate);
        gate.is_closed = true;
        gate.requests.clear();
    }

    pub(super) fn outcome(&self) -> Result<()> {
        lock(&self.gate).failure.clone().map_or(Ok(()), Err)
    }

    fn should_stop(&self) -> bool {
        self.abandoned.is_raised() || self.outlet.wants_to_stop()
    }

    fn read_tables(&self) -> Result<()> {
        let mut viewer = Viewer::connect(self.server, self.config.lock_timeout)?;
        let router = &lock(self.sequencer).scope().router;
        let claim = |table: &TableName| router.merged_into(table).unwrap_or_else(|| table.clone());
        loop {
            self.await_stream(&mut viewer)?;
            if !std::mem::replace(&mut lock(&self.gate).is_estimated, true) {
                self.estimate()?;
            }
            let wanted = lock(self.sequencer).state.tables.snapshots().clone();
            let mut gate = lock(&self.gate);
            if wanted.is_empty() || gate.is_closed || self.should_stop() {
                return Ok(());
            }
            let now = Instant::now();
            let next = wanted.iter().find(|(table, snapshot)| {
                **snapshot == Snapshot::Awaited
                    && !gate.claimed.contains(&claim(table))
                    && gate.deferred.get(*table).is_none_or(|(until, _)| *until <= now)
            });
            let Some((table, _)) = next else {
                drop(gate);
                thread::sleep(POLL);
                continue;
            };
            gate.claimed.insert(claim(table));
            drop(gate);
            self.read_table(&mut viewer, table)
                .map_err(|error| error.at(format!("snapshot of {table}")))?;
            lock(&self.gate).claimed.remove(&claim(table));
        }
    }

    fn await_stream(&self, viewer: &mut Viewer<'_>) -> Result<()> {
        // A stream that only just keeps up must not put snapshots off for ever.
        for _ in 0..CATCH_UP_ROUNDS {
            if lock(&self.gate).caught_up_to.is_some_and(|then| then.elapsed() < MAX_LAG) {
                break;
            }
            let (asked, end) = (Instant::now(), viewer.binlog_end()?);
            if !self.await_position(&end) {
                break;
            }
            lock(&self.gate).caught_up_to = Some(asked);
        }
        Ok(())
    }

    /// Returns false if the stream has ended before it.
    fn await_position(&self, at: &Coordinates) -> bool {
        while lock(self.sequencer).state.place.at < *at {
            if lock(&self.gate).is_closed {
                return false;
            }
            thread::sleep(POLL / 10);
        }
        true
    }

    fn read_table(&self, viewer: &mut Viewer<'_>, table: &TableName) -> Result<()> {
        let (reply, answer) = mpsc::channel();
        let sequencer = lock(self.sequencer);
        let shards = sequencer.state.tables.fellow_shards(table, sequencer.scope());
        let catalog = sequencer.state.tables.catalog().clone();
        drop(sequencer);
        let is_known = |table: &TableName| catalog.table(table).is_some();
        match viewer.open(&[vec![table.clone()], shards].concat(), is_known, &self.gate, reply) {
            Ok(mut view) => {
                self.begin_those_reached(&mut lock(self.sequencer))?;
                if let Ok(versions) = answer.recv() {
                    let catalog = lock(self.sequencer).state.tables.catalog().clone();
                    let rows = versions.iter().try_fold(0, |sent, version| {
                        let is_versioned = catalog.is_system_versioned(&version.schema.name);
                        self.send_rows(&mut view, version, is_versioned, sent)
                    })?;
                    // Before the view closes, since until then no DDL can touch the table.
                    lock(self.sequencer).end_snapshot(&versions)?;
                    match versions.len() - 1 {
                        0 => tracing::info!("snapshot of {table}: read {rows} rows"),
                        more => tracing::info!(
                            "snapshot of {table} and {more} more shards: read {rows} rows"
                        ),
                    }
                }
            }
            Err(Refusal::Busy) => {
                tracing::warn!(
                    "snapshot of {table}: a long transaction or DDL holds the table; trying again"
                );
                self.defer(table);
            }
            Err(Refusal::Gone(since)) => self.await_drop(table, &since)?,
            Err(Refusal::Failed(error)) => return Err(error),
        }
        viewer.close()
    }

    fn defer(&self, table: &TableName) {
        let mut gate = lock(&self.gate);
        let tries = gate.deferred.get(table).map_or(0, |(_, tries)| *tries);
        let delay = (POLL * 4 * 2u32.pow(tries.min(10))).min(MAX_RETRY_DELAY);
        gate.deferred.insert(table.clone(), (Instant::now() + delay, tries + 1));
    }

    /// A table that the server no longer has is dropped or renamed before `since` in the stream.
    fn await_drop(&self, table: &TableName, since: &Coordinates) -> Result<()> {
        if !self.await_position(since)
            || !lock(self.sequencer).state.tables.snapshots().contains_key(table)
        {
            return Ok(());
        }
        // It may have come back under the same name, but not time after time.
        self.defer(table);
        if *lock(&self.gate).missed.entry(table.clone()).and_modify(|n| *n += 1).or_insert(1) < 5 {
            return Ok(());
        }
        // The lake has nothing of a table that the feed never knew, such as a temporary one.
        let mut sequencer = lock(self.sequencer);
        if sequencer.state.tables.catalog().table(table).is_none() {
            tracing::warn!("snapshot of {table}: the table is gone");
            sequencer.give_up_snapshot(table);
            return Ok(());
        }
        Err(Error::needs_person(
            "the table is gone, and the binlog does not say so",
            format!("leave it out in filter.rules. {READ_ALL_AFRESH}"),
        ))
    }

    fn estimate(&self) -> Result<()> {
        let wanted = lock(self.sequencer).state.tables.snapshots().clone();
        let mut databases: Vec<_> =
            wanted.keys().map(|table| quote_text(&table.database)).collect();
        databases.dedup();
        if databases.is_empty() {
            return Ok(());
        }
        let mut connection = self.server.connection()?;
        // MySQL 8 would give the counts of up to a day ago. Other servers have no such variable.
        let _ = connection.query("SET information_schema_stats_expiry = 0");
        let sizes = connection.query(&format!(
            "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_ROWS FROM information_schema.TABLES \
             WHERE TABLE_SCHEMA IN ({})",
            databases.join(", ")
        ))?;
        let sizes = sizes
            .iter()
            .filter(|row| wanted.contains_key(&TableName::new(text(row, 0), text(row, 1))));
        let rows: u64 = sizes.filter_map(|row| text(row, 2).parse::<u64>().ok()).sum();
        tracing::info!("the snapshot begins. Tables: {}. Rows: about {rows}", wanted.len());
        self.progress.snapshot_rows_estimated.set(self.progress.snapshot_rows.get() + rows);
        Ok(())
    }
}
