//! Gives transactions their ts and turns them into items. It alone changes the source's state.

mod choices;
mod skip;

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    BinlogSource,
    chunk::{CHUNK_BYTES, Chunk, Gtids},
    logs::Logs,
    plans::{Plan, Plans},
    spool::{Spool, Spooled},
    state::State,
    stream::Run,
    tables::SUPPLY_SCHEMA,
    transactions::{Outcome, Step, Transaction, Transactions},
    unlogged,
};
use crate::{
    model::{
        CommitTs, Error, Item, NoOrigins, Outlet, RawRows, Result, SchemaChange, TableName,
        how_to_skip, unless_panic,
    },
    source::Scope,
};
use choices::Replay;
pub(super) use choices::Shown;

/// How long rows wait for more to share their chunk.
const LINGER: Duration = Duration::from_millis(20);

pub(super) struct Sequencer<'a> {
    source: &'a BinlogSource,
    run: &'a Run,
    outlet: &'a dyn Outlet,
    pub(super) state: State,
    plans: Plans,
    chunk: Chunk,
    gtids: Gtids,
    /// Since when the state has been ahead of the last position sent.
    unsent_since: Option<Instant>,
    replay: Replay,
    /// The next ts would be beyond the target.
    is_held_by_target: bool,
}

impl<'a> Sequencer<'a> {
    pub(super) fn new(
        source: &'a BinlogSource,
        mut state: State,
        run: &'a Run,
        outlet: &'a dyn Outlet,
    ) -> Result<Self> {
        let replay = Replay::resume(&run.marks, &mut state)?;
        let mut sequencer = Self {
            source,
            run,
            outlet,
            state,
            plans: Plans::default(),
            chunk: Chunk::default(),
            gtids: Gtids::default(),
            unsent_since: None,
            replay,
            is_held_by_target: false,
        };
        for change in sequencer.state.take_untold()? {
            sequencer.outlet.send(Item::Schema(change, Arc::new(NoOrigins)))?;
            sequencer.moved();
        }
        sequencer.send()?;
        sequencer.replay_marks()?;
        Ok(sequencer)
    }

    pub(super) fn has_reached_target(&self) -> bool {
        self.is_held_by_target || self.run.target_ts.is_some_and(|target| self.state.ts >= target)
    }

    fn is_beyond_target(&self, ts: CommitTs) -> bool {
        self.run.target_ts.is_some_and(|target| ts > target)
    }

    pub(super) fn take(&mut self, step: &Step, reader: &Transactions<'_>) -> Result<()> {
        match step {
            Step::Waiting | Step::Heartbeat | Step::End => return self.send_if_due(),
            Step::Transaction if self.state.place.is_new(reader)? => {
                let ts = self.state.ts.next(reader.transaction().commit_millis());
                if let Some(target) = self.run.target_ts.filter(|target| ts > *target) {
                    // No mark is needed: the next transaction's ts is the same either way.
                    self.state.advance_to(target);
                    self.moved();
                    return Ok(());
                }
                self.commit(ts, reader)?;
            }
            Step::Format { .. } => {
                self.send()?;
                self.state.tables.set_dialect(reader.dialect());
            }
            Step::PreviousGtids(previous)
                if matches!(self.source.logs, Logs::Files(_))
                    && !self.state.place.gtids.contains_all(previous) =>
            {
                return Err(Error::needs_person(
                    format!("{}: transactions are missing before this file", reader.position()),
                    "copy the whole of the file before it, which was cut off, and run again",
                ));
            }
            _ => {}
        }
        self.state.place.pass(step, reader);
        self.moved();
        self.replay_marks()?;
        // A filter that a statement has outdated can be corrected only from a position after it.
        if matches!(step, Step::Transaction) && !reader.transaction().ddl.is_empty() {
            return self.send();
        }
        self.send_if_due()
    }

    /// Sends the whole transaction, or none of its rows with the state left as it was.
    fn commit(&mut self, ts: CommitTs, reader: &Transactions<'_>) -> Result<()> {
        self.state.tables.expire_supplied(reader.position());
        self.plans.trim();
        let State { ts: ts_before, oldest_version, .. } = self.state;
        let before = (self.state.tables.clone(), self.state.prepared.clone());
        unless_panic("the binlog's reader", || self.try_commit(ts, reader)).map_err(|error| {
            self.chunk.truncate_after(ts_before);
            (self.state.ts, self.state.oldest_version) = (ts_before, oldest_version);
            (self.state.tables, self.state.prepared) = before;
            let gtid = reader.transaction().gtid.as_ref().map(|gtid| format!(" (GTID {gtid})"));
            let place = format!("at {}{}, ts {ts}", self.state.place.at, gtid.unwrap_or_default());
            error.at(place).or_else(how_to_skip(ts, reader.transaction().gtid.as_ref()))
        })
    }

    fn try_commit(&mut self, ts: CommitTs, reader: &Transactions<'_>) -> Result<()> {
        let (transaction, rows) = (reader.transaction(), reader.rows()?);
        if self.state.steering.skips(ts, transaction.gtid.as_ref())
            || self.skipped_at_prepare(transaction).is_some()
        {
            return self.skip(ts, reader);
        }
        // A position may be sent only while the state is that before the transaction.
        let is_large = rows.len() > CHUNK_BYTES as u64;
        if is_large || !transaction.ddl.is_empty() || transaction.outcome != Outcome::Commit {
            self.send()?;
        }
        self.state.advance_to(ts);
        unlogged::refuse(transaction, &self.state.tables, &self.run.scope)?;
        if let Some(words) = &transaction.unknown_statement {
            if !self.state.tables.take_all_supplied(ts) {
                return Err(Error::needs_person(
                    format!("cannot follow the statement `{words} …`"),
                    SUPPLY_SCHEMA,
                ));
            }
            self.plans.clear();
        }
        self.follow_ddl(transaction, false)?;
        match &transaction.outcome {
            Outcome::Commit => self.gather(rows, reader),
            Outcome::Rollback => Ok(()),
            Outcome::Prepare(xid) => {
                let catalog = self.state.tables.catalog();
                let is_wanted =
                    |table: &TableName| self.run.scope.names(&catalog.fold_name(table.clone()));
                let prepared = self.source.keep_prepared(
                    xid,
                    rows,
                    &is_wanted,
                    self.state.prepared.values(),
                )?;
                self.state
                    .prepared
                    .insert(xid.clone(), prepared.stored_if(!self.scope().has_masks()));
                Ok(())
            }
            Outcome::RollbackPrepared(xid) => {
                self.state.prepared.remove(xid);
                Ok(())
            }
            Outcome::CommitPrepared(xid) => {
                let rows = self.take_prepared(xid, reader)?;
                self.gather(&rows, reader)
            }
        }
    }

    fn take_prepared(&mut self, xid: &str, reader: &Transactions<'_>) -> Result<Spool> {
        let (kept, tables) = (self.state.prepared.remove(xid), &self.state.tables);
        let is_wanted = |table: &TableName| {
            tables.is_exported(&tables.catalog().fold_name(table.clone()), &self.run.scope)
        };
        self.source.prepared_rows(xid, kept, &is_wanted, reader.position())
    }

    fn follow_ddl(&mut self, transaction: &Transaction, is_skipped: bool) -> Result<()> {
        let mut ts = self.state.ts;
        for (nth, ddl) in self.state.tables.temporaries.follow(transaction).iter().enumerate() {
            ts = if nth == 0 { ts } else { ts.next(0) };
            self.plans.clear();
            for change in self.state.tables.apply(ddl, &mut ts, &self.run.scope, is_skipped)? {
                let hidden = change.hidden || is_skipped;
                self.send_statement(SchemaChange { hidden, ..change }, transaction)?;
            }
            self.state.ts = ts;
        }
        Ok(())
    }

    fn send_statement(&self, change: SchemaChange, transaction: &Transaction) -> Result<()> {
        let mut gtids = Gtids::default();
        gtids.add(change.ts, transaction.gtid.as_ref(), &self.state.place.gtids);
        self.outlet.send(Item::Schema(change, Arc::new(gtids)))
    }

    fn gather(&mut self, rows: &Spool, reader: &Transactions<'_>) -> Result<()> {
        // A transaction that spans chunks cannot be taken back, so it is checked through first.
        let spans_chunks = rows.len() > CHUNK_BYTES as u64;
        if spans_chunks {
            self.walk(rows, None, false)?;
        }
        self.walk(rows, Some(reader), spans_chunks)
    }

    /// Counts and checks the rows, and adds them to the chunk if told whose they are.
    fn walk(
        &mut self,
        rows: &Spool,
        of: Option<&Transactions<'_>>,
        spans_chunks: bool,
    ) -> Result<()> {
        let (ts, mut counted) = (self.state.ts, 0);
        rows.for_each(|event| {
            let (kind, body) = match event {
                Spooled::TableMap(body) => {
                    return self.plans.map(body, ts, &mut self.state, &self.run.scope);
                }
                Spooled::Rows(kind, body) => (kind, body),
                Spooled::Omitted(rows) => {
                    counted += rows;
                    return Ok(());
                }
            };
            let first = counted;
            match self.plans.for_rows(body)? {
                Plan::Skip(map) => counted += map.count_rows(kind, body).unwrap_or(0),
                Plan::Export(export) => {
                    let count = export.decoder.count_rows(kind, body);
                    counted += count.map_err(|error| error.at(&export.table.schema.name))?;
                    if let Some(reader) = of {
                        let gtid = reader.transaction().gtid.as_ref();
                        self.gtids.add(ts, gtid, &self.state.place.gtids);
                        self.chunk.push(
                            export,
                            (kind, body),
                            (ts, gtid, reader.position()),
                            first..counted,
                        );
                    }
                }
            }
            if spans_chunks && self.chunk.bytes() >= CHUNK_BYTES {
                self.send_chunk()?;
            }
            Ok(())
        })
    }

    fn moved(&mut self) {
        self.unsent_since.get_or_insert_with(Instant::now);
    }

    fn send_if_due(&mut self) -> Result<()> {
        let has_lingered = || self.unsent_since.is_some_and(|since| since.elapsed() >= LINGER);
        if self.chunk.bytes() >= CHUNK_BYTES || has_lingered() { self.send() } else { Ok(()) }
    }

    fn send_chunk(&mut self) -> Result<()> {
        let (chunk, gtids) = (mem::take(&mut self.chunk), mem::take(&mut self.gtids));
        if chunk.is_empty() {
            Ok(())
        } else {
            self.outlet.send(Item::Rows(Box::new(chunk), Arc::new(gtids)))
        }
    }

    /// Sends the rows so far, and the position after them.
    pub(super) fn send(&mut self) -> Result<()> {
        self.send_chunk()?;
        match self.unsent_since.take() {
            Some(_) => self.outlet.send(Item::Position(Arc::new(self.state.clone()))),
            None => Ok(()),
        }
    }

    pub(super) fn scope(&self) -> &'a Scope {
        &self.run.scope
    }
}
