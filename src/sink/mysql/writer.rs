//! The sink's loop: takes changes in order, and commits them in groups of whole transactions.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    sync::Arc,
    time::Duration,
};

use futures::Stream;
use tokio::time::Instant;

use super::{
    Target,
    apply::Applier,
    ledger::{self, StatementId},
    rows::{Plan, RowMaker, Rows, blueprint},
    snapshots::{Snapshot, Snapshots},
    target::in_target,
};
use crate::{
    config::FeedConfig,
    lake::Settings,
    model::{
        DdlKind, Error, Item, Mark, Notice, Origins, Position, Progress, Result, SchemaChange,
        Subject, TableName,
    },
    sink::{
        Sink,
        transactional::{Next, next},
    },
    sql::quote_name,
};

/// How long rows wait for more to share their commit.
const LINGER: Duration = Duration::from_millis(50);
/// How long a position waits that has moved past nothing for the target.
const IDLE_LINGER: Duration = Duration::from_secs(1);
/// Larger groups gain little, and hold their locks longer.
const MAX_GROUP_BYTES: u64 = 8 << 20;

pub(crate) struct Writer<'a> {
    target: &'a mut Target,
    settings: Settings,
    progress: Arc<Progress>,
    maker: Arc<RowMaker>,
    group_bytes: usize,
    latest: Arc<dyn Position>,
    /// Rows before `latest` that are not written yet.
    whole: Group,
    /// Rows after it.
    partial: Group,
    /// Whether any rows have come after it.
    is_mid_transaction: bool,
    /// Some of those are written, so nothing can be committed before the next position.
    has_written_part: bool,
    /// When to commit.
    due: Option<Instant>,
    /// What the open transaction has written: its tables, and how many rows.
    written: (BTreeSet<TableName>, u64),
    /// The versions that each table was found to fit.
    admitted: HashMap<TableName, Vec<Arc<Plan>>>,
    /// The statements that a replay will bring again.
    to_skip: Vec<StatementId>,
    snapshots: Snapshots,
}

#[derive(Default)]
struct Group {
    rows: Vec<Rows>,
    bytes: usize,
    count: u64,
}

impl Group {
    fn push(&mut self, rows: Rows) {
        self.bytes += rows.bytes();
        self.count += rows.count;
        self.rows.push(rows);
    }
}

impl<'a> Writer<'a> {
    /// Commits `start`, with the settings that apply from there.
    pub(crate) fn new(
        target: &'a mut Target,
        start: Arc<dyn Position>,
        settings: &Settings,
        config: &FeedConfig,
        progress: Arc<Progress>,
    ) -> Result<Self> {
        target.checkpoint_limit = Some(start.checkpoint_ts());
        progress.checkpoint_ts.set(target.begin_at(settings, start.to_stored()?)?.0);
        progress.resume_ts.set(start.ts().0);
        target.make_waiting_views(None).map_err(in_target)?;
        Ok(Self {
            settings: settings.clone(),
            progress,
            maker: Arc::new(RowMaker::new(target.session.dialect())),
            group_bytes: (config.memory_quota / 8).min(MAX_GROUP_BYTES) as usize,
            latest: start,
            whole: Group::default(),
            partial: Group::default(),
            is_mid_transaction: false,
            has_written_part: false,
            due: None,
            written: Default::default(),
            admitted: HashMap::new(),
            to_skip: target.ledger.ahead.applied.clone(),
            snapshots: Snapshots::new(config.spool.clone()),
            target,
        })
    }
}

impl Sink for Writer<'_> {
    type Preparer = RowMaker;
    type Outcome = ();

    fn preparer(&self) -> Arc<RowMaker> {
        self.maker.clone()
    }

    /// It blocks on the target, so it needs a thread to itself.
    async fn consume(
        mut self,
        mut items: impl Stream<Item = Result<Item<Result<Vec<Rows>>>>> + Unpin,
    ) -> Result<()> {
        let ended = loop {
            self.progress.buffered_bytes.set((self.whole.bytes + self.partial.bytes) as u64);
            match next(&mut items, self.due.filter(|_| !self.has_written_part)).await {
                Next::Item(
                    Err(error) | Ok(Item::Rows(Err(error), _) | Item::SnapshotRows(Err(error))),
                ) => break Err(error),
                Next::Item(Ok(item)) => self.accept(item),
                Next::Commit => self.commit(),
                Next::End => break Ok(()),
            }
            .map_err(in_target)?;
        };
        let finished = self.finish().map_err(in_target);
        ended.and(finished)
    }
}

impl Writer<'_> {
    fn accept(&mut self, item: Item<Result<Vec<Rows>>>) -> Result<()> {
        match item {
            Item::Rows(all, origins) => all?.into_iter().try_for_each(|rows| {
                self.accept_rows(Rows { origins: Some(origins.clone()), ..rows })
            }),
            Item::Position(position) => self.accept_position(position),
            Item::Schema(change, origins) => self.accept_statement(&change, &*origins),
            Item::Mark(mark) => {
                self.target.ledger.ahead.marks.push(mark);
                self.commit_within(LINGER);
                Ok(())
            }
            Item::SnapshotBegan(version) => self.begin_snapshot(&version),
            Item::SnapshotRows(all) => all?.into_iter().try_for_each(|rows| self.load(rows)),
            Item::SnapshotEnded(name, mark) => self.end_snapshot(&name, mark),
        }
    }

    fn accept_rows(&mut self, rows: Rows) -> Result<()> {
        self.progress.rows_read.add(rows.count);
        self.admit(&rows.plan)?;
        self.is_mid_transaction = true;
        if self.snapshots.hold(&rows)? {
            return Ok(());
        }
        self.partial.push(rows);
        if self.partial.bytes >= self.group_bytes {
            self.commit_if_whole()?;
            self.has_written_part = true;
            let partial = mem::take(&mut self.partial);
            self.write(partial)?;
        }
        Ok(())
    }

    fn accept_position(&mut self, position: Arc<dyn Position>) -> Result<()> {
        (self.latest, self.is_mid_transaction) = (position, false);
        mem::take(&mut self.partial).rows.into_iter().for_each(|rows| self.whole.push(rows));
        let is_full = self.whole.bytes >= self.group_bytes
            || self.whole.count >= self.target.config.max_transaction_rows;
        if mem::take(&mut self.has_written_part) || is_full {
            return self.commit();
        }
        let is_idle = self.whole.rows.is_empty() && self.target.ledger.ahead.applied.is_empty();
        self.commit_within(if is_idle { IDLE_LINGER } else { LINGER });
        Ok(())
    }

    fn accept_statement(&mut self, change: &SchemaChange, origins: &dyn Origins) -> Result<()> {
        let (database, subject) = match &change.subject {
            Subject::Database(name) => (name, quote_name(name)),
            Subject::Table(schema) => (&schema.name.database, schema.name.to_string()),
        };
        if Notice::of(change)?.is_some() {
            return self.target.keep_notice(change);
        }
        if database == ledger::DATABASE || change.hidden && change.kind == DdlKind::None {
            return Ok(());
        }
        let id = StatementId { subject, ts: Some(change.ts), origin: origins.of(change.ts) };
        if let Some(at) = self.to_skip.iter().position(|done| done.is_repeated_by(&id)) {
            self.to_skip.remove(at);
            return Ok(());
        }
        self.commit_before_ddl()?;
        if let Subject::Table(schema) = &change.subject {
            let name = change.renamed_from.as_ref().unwrap_or(&schema.name);
            self.snapshots.break_off(self.target, name)?;
        }
        let followed = self.target.follow(change, &id);
        followed
            .map_err(|error| error.at(format!("the DDL on {} at ts {}", id.subject, change.ts)))?;
        match &change.subject {
            Subject::Database(name) => self.admitted.retain(|table, _| table.database != *name),
            Subject::Table(schema) => {
                self.target.make_waiting_views(Some(&schema.name))?;
                change.renamed_from.iter().chain([&schema.name]).for_each(|name| {
                    self.admitted.remove(name);
                })
            }
        }
        let ahead = &mut self.target.ledger.ahead;
        ahead.pending.take_if(|pending| pending.statement.is_repeated_by(&id));
        ahead.applied.push(id);
        self.commit()
    }

    /// Checks a table before its first rows of each version, and makes it if the target lacks it.
    fn admit(&mut self, plan: &Arc<Plan>) -> Result<()> {
        const VERSIONS_KEPT: usize = 64;
        let name = plan.blueprint.name();
        let known = self.admitted.get(name).map_or(&[][..], Vec::as_slice);
        if known.iter().any(|known| Arc::ptr_eq(known, plan)) {
            return Ok(());
        }
        if let Some(preparation) = self.target.admit(plan)? {
            // DDL would commit the part that is written, so that is taken back and read again.
            let must_restart = self.has_written_part;
            if must_restart {
                self.abandon()?
            } else {
                self.commit()?
            }
            self.target.prepare(plan, preparation)?;
            if must_restart {
                let cause = format!("{name} needed DDL within a large transaction");
                return Err(Error::transient(cause, "run the command again"));
            }
            self.target.admit(plan)?;
        }
        let known = self.admitted.entry(name.clone()).or_default();
        known.truncate(VERSIONS_KEPT);
        known.insert(0, plan.clone());
        Ok(())
    }

    fn begin_snapshot(&mut self, version: &SchemaChange) -> Result<()> {
        let Subject::Table(schema) = &version.subject else { return Ok(()) };
        let name = &schema.name;
        if name.database == ledger::DATABASE {
            return Ok(());
        }
        self.commit_before_ddl()?;
        self.admitted.remove(name);
        let table = blueprint(schema, self.target.session.dialect())?;
        self.snapshots.begin(self.target, &table, self.latest.ts())?;
        self.target.make_waiting_views(Some(name))
    }

    fn load(&mut self, rows: Rows) -> Result<()> {
        self.progress.rows_read.add(rows.count);
        self.admit(&rows.plan)?;
        self.snapshots.load(rows)
    }

    /// The table's changes since its snapshot began are committed together with the mark.
    fn end_snapshot(&mut self, name: &TableName, mark: Mark) -> Result<()> {
        if self.is_mid_transaction {
            self.commit_if_whole()?;
            self.has_written_part = true;
        }
        if let Some(Snapshot { rows, changes, .. }) = self.snapshots.end(name)? {
            let mut group = Group::default();
            changes.replay(|rows| {
                group.push(rows);
                if group.bytes < self.group_bytes {
                    Ok(())
                } else {
                    self.write(mem::take(&mut group))
                }
            })?;
            self.write(group)?;
            self.written.0.insert(name.clone());
            self.written.1 += rows;
            self.target.finish(name);
        }
        self.target.ledger.ahead.marks.push(mark);
        self.commit_if_whole()
    }

    /// Tables are independent of each other here: no foreign key is checked, and no trigger runs.
    fn write(&mut self, group: Group) -> Result<()> {
        let mut by_table: BTreeMap<_, Vec<&Rows>> = BTreeMap::new();
        for rows in &group.rows {
            by_table.entry(rows.plan.blueprint.name()).or_default().push(rows);
        }
        let Target { session, config, .. } = &mut *self.target;
        for (name, all) in by_table {
            self.written.0.insert(name.clone());
            for version in all.chunk_by(|a, b| Arc::ptr_eq(&a.plan, &b.plan)) {
                let changes = Vec::from_iter(version.iter().flat_map(|rows| rows.changes()));
                Applier::new(session, &version[0].plan, config).apply(&changes)?;
            }
        }
        self.written.1 += group.count;
        Ok(())
    }

    fn commit_within(&mut self, delay: Duration) {
        self.due = self.due.into_iter().chain([Instant::now() + delay]).min();
    }

    fn commit_if_whole(&mut self) -> Result<()> {
        if self.has_written_part { Ok(()) } else { self.commit() }
    }

    fn commit_before_ddl(&mut self) -> Result<()> {
        if self.is_mid_transaction {
            return Err(Error::internal(
                "a schema change came after rows, with no position between",
            ));
        }
        self.commit()
    }

    /// Everything up to the latest position.
    fn commit(&mut self) -> Result<()> {
        let whole = mem::take(&mut self.whole);
        self.write(whole)?;
        let (tables, rows) = mem::take(&mut self.written);
        self.target.refuse_triggers(&tables)?;
        let (ledger, latest) = (&mut self.target.ledger, &self.latest);
        ledger.move_to(self.settings.clone(), latest.to_stored()?);
        ledger.ahead.applied.retain(|statement| {
            statement.ts.is_some()
                || !statement.origin.iter().all(|origin| latest.has_passed(origin))
        });
        let limits = self.snapshots.checkpoint_limit().into_iter();
        self.target.checkpoint_limit = limits.chain([latest.checkpoint_ts()]).min();
        self.progress.checkpoint_ts.set(self.target.commit()?.0);
        self.progress.resume_ts.set(self.latest.ts().0);
        self.progress.rows_published.add(rows);
        self.due = None;
        Ok(())
    }

    /// Takes back what is not committed, and the snapshots that are not finished.
    fn abandon(&mut self) -> Result<()> {
        self.snapshots.wait()?;
        self.target.start_afresh()
    }

    fn finish(&mut self) -> Result<()> {
        self.commit_if_whole()?;
        if self.has_written_part || self.snapshots.checkpoint_limit().is_some() {
            self.abandon()?;
            self.target.commit()?;
        }
        for (view, _) in self.target.ledger.waiting_views() {
            tracing::warn!("the view {view} is not in the target so far; the log says why above");
        }
        Ok(())
    }
}
