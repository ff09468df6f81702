//! Stands between a source and its outlet, and keeps the ledger in step with the items.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, PoisonError},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ledger::{Ledger, next_version},
    pipeline::stop,
    rows::ShapedRows,
    shaper::{FIELD, Shaper},
    statements::Following,
    stored::{self, StoredTable},
};
use crate::model::{
    CommitTs, Error, Item, Mark, Notice, Outlet, RawRows, Result, RowId, SchemaChange, Subject,
    TableName, TableSchema, TableVersion, lock,
};

type RawItem = Item<Box<dyn RawRows>>;

/// What a snapshot did to the ledger. A replay does not repeat a snapshot, so its mark says it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Taken {
    ts: CommitTs,
    /// A table, or all the shards of one.
    tables: Vec<TableName>,
    /// Those of them that the ledger had otherwise.
    changed: Vec<StoredTable>,
}

pub(super) struct Shaping<'a> {
    /// Held while an item is sent, since snapshots send from threads of their own.
    run: Mutex<Run>,
    outlet: &'a dyn Outlet,
}

impl<'a> Shaping<'a> {
    /// For a source that starts at `ts`. It takes its own part out of `marks`.
    pub(super) fn new(
        now: Shaper,
        ts: CommitTs,
        marks: &mut [Mark],
        outlet: &'a dyn Outlet,
    ) -> Result<Self> {
        let mut to_replay = Vec::<Taken>::new();
        for taken in
            marks.iter_mut().filter_map(|mark| mark.choice.as_object_mut()?.shift_remove(FIELD))
        {
            to_replay.push(stored::decode(taken.to_string().as_bytes())?);
        }
        to_replay.retain(|taken| taken.ts > ts);
        to_replay.sort_by_key(|taken| taken.ts);
        let run = Run {
            at_position: now.ledger.clone(),
            now,
            to_replay: to_replay.into(),
            beginning: None,
            reading: HashMap::new(),
            statements: Vec::new(),
            vacated: Vec::new(),
            failure: None,
        };
        Ok(Self { run: Mutex::new(run), outlet })
    }

    /// As of the last position that was sent.
    pub(super) fn into_ledger(self) -> Ledger {
        self.run.into_inner().unwrap_or_else(PoisonError::into_inner).at_position
    }
}

impl Outlet for Shaping<'_> {
    fn send(&self, item: RawItem) -> Result<()> {
        let mut run = lock(&self.run);
        // No position may follow an item that was lost, or a statement that was half followed.
        run.failure.clone().map_or(Ok(()), Err)?;
        let items = run
            .shape(item)
            .map_err(|error| if error.is_transient() { error } else { stop(&error) });
        let items = items.inspect_err(|error| run.failure = Some(error.clone()))?;
        items.into_iter().try_for_each(|item| self.outlet.send(item))
    }

    fn wants_to_stop(&self) -> bool {
        self.outlet.wants_to_stop()
    }
}

struct Run {
    now: Shaper,
    at_position: Ledger,
    /// Oldest first.
    to_replay: VecDeque<Taken>,
    /// The tables of a snapshot that the sink has yet to hear of. Shards begin one after another.
    beginning: Option<(CommitTs, Vec<Arc<TableSchema>>)>,
    /// By the name at the sink.
    reading: HashMap<TableName, Taken>,
    /// Those of one transaction wait for its end. If the sink had some when another is refused,
    /// corrected settings could not apply to that transaction.
    statements: Vec<RawItem>,
    vacated: Vec<Arc<TableSchema>>,
    failure: Option<Error>,
}

impl Run {
    fn shape(&mut self, item: RawItem) -> Result<Vec<RawItem>> {
        let transform = self.now.transform.clone();
        let wrap = |rows, ledgers| {
            Box::new(ShapedRows { rows, transform: transform.clone(), ledgers }) as _
        };
        let routed = |notice: Notice, ts| {
            notice.renamed(|table| transform.router.route(table).name).to_statement(ts)
        };
        if !transform.reshapes() {
            let filter = |mut change| transform.schema_change(&mut change).map(|()| change);
            return Ok(vec![match item {
                Item::Rows(rows, origins) => Item::Rows(wrap(rows, Vec::new()), origins),
                Item::SnapshotRows(rows) => Item::SnapshotRows(wrap(rows, Vec::new())),
                Item::Schema(change, origins) => match Notice::of(&change)? {
                    Some(notice) => Item::Schema(routed(notice, change.ts)?, origins),
                    None => Item::Schema(filter(change)?, origins),
                },
                Item::SnapshotBegan(version) => Item::SnapshotBegan(filter(version)?),
                other => other,
            }]);
        }
        let mut items = Vec::from_iter(self.begin_snapshot_before(&item)?);
        if !matches!(item, Item::Schema(..) | Item::SnapshotRows(_)) {
            items.append(&mut self.statements);
        }
        match item {
            Item::Rows(rows, origins) => {
                let ledgers = self.meet(&*rows)?;
                items.push(Item::Rows(wrap(rows, ledgers), origins));
            }
            Item::SnapshotRows(rows) => {
                let ledgers = vec![(RowId::default(), self.now.ledger.clone())];
                items.push(Item::SnapshotRows(wrap(rows, ledgers)));
            }
            Item::Schema(change, origins) if let Some(notice) = Notice::of(&change)? => {
                self.statements.push(Item::Schema(routed(notice, change.ts)?, origins));
            }
            Item::Schema(change, origins) => {
                self.replay_through(change.ts)?;
                let (ledger, vacated) = (&mut self.now.ledger, &mut self.vacated);
                let following =
                    Following { transform: &transform, ledger, vacated, changes: Vec::new() };
                for change in following.follow(change)? {
                    if let Subject::Table(schema) = &change.subject {
                        self.refuse_if_reading(&schema.name)?;
                    }
                    self.statements.push(Item::Schema(change, origins.clone()));
                }
            }
            Item::Position(position) => {
                self.replay_through(position.ts())?;
                self.vacated.clear();
                self.at_position = self.now.ledger.clone();
                items.push(Item::Position(self.now.position(position)));
            }
            Item::Mark(mark) => items.push(Item::Mark(mark)),
            Item::SnapshotBegan(mut version) => {
                transform.schema_change(&mut version)?;
                if let Subject::Table(schema) = version.subject {
                    self.beginning.get_or_insert((version.ts, Vec::new())).1.push(schema);
                }
            }
            Item::SnapshotEnded(table, mut mark) => {
                let name = transform.router.route(&table).name;
                if let Some((taken, choice)) =
                    self.reading.remove(&name).zip(mark.choice.as_object_mut())
                {
                    let taken = serde_json::from_slice(&stored::encode(taken)?);
                    choice.insert(FIELD.to_owned(), taken.map_err(Error::internal)?);
                }
                items.push(Item::SnapshotEnded(name, mark));
            }
        }
        Ok(items)
    }

    /// Unless `item` is one more of its shards, or rows that another snapshot sends meanwhile.
    fn begin_snapshot_before(&mut self, item: &RawItem) -> Result<Option<RawItem>> {
        let transform = self.now.transform.clone();
        let Some((_, tables)) = &self.beginning else { return Ok(None) };
        let name = transform.router.route(&tables[0].name).name;
        let is_ours = |schema: &TableSchema| transform.router.route(&schema.name).name == name;
        let waits = match item {
            Item::SnapshotBegan(SchemaChange { subject: Subject::Table(next), .. }) => {
                is_ours(next)
            }
            Item::SnapshotRows(rows) => {
                !rows.spans()?.iter().any(|span| is_ours(&span.table.schema))
            }
            _ => false,
        };
        let Some((ts, tables)) = self.beginning.take_if(|_| !waits) else { return Ok(None) };
        self.replay_through(ts)?;
        let changed = tables.iter().filter(|schema| !self.now.ledger.has(&transform, schema));
        let changed = changed.map(|schema| StoredTable::of(schema)).collect();
        let taken = Taken {
            ts,
            tables: tables.iter().map(|schema| schema.name.clone()).collect(),
            changed,
        };
        self.take_snapshot(ts, &tables)?;
        let target = match self.now.ledger.merged(&name) {
            Some(merged) => transform.merged_target(&merged.schema, &merged.methods)?,
            None => transform.target(&tables[0])?,
        };
        self.reading.insert(name, taken);
        let version = TableVersion { schema: target.schema.clone(), since: ts };
        Ok(Some(Item::SnapshotBegan(SchemaChange::unprompted(&version))))
    }

    /// A snapshot replaces all rows, so its tables are then a merged table's only shards.
    fn take_snapshot(&mut self, ts: CommitTs, tables: &[Arc<TableSchema>]) -> Result<()> {
        tables.iter().try_for_each(|schema| self.check(schema))?;
        let Shaper { transform, ledger } = &mut self.now;
        let merged = tables.first().and_then(|first| transform.router.merged_into(&first.name));
        if let Some(merged) = merged.and_then(|name| ledger.merged(&name).cloned()) {
            let gone = merged.shards().filter(|shard| tables.iter().all(|t| t.name != shard.name));
            gone.for_each(|shard| ledger.remove(transform, &shard.name));
        }
        ledger.observe(transform, tables, |merged, _| {
            (merged.since, merged.has_orphans) = (Some(ts), false)
        })
    }

    fn replay_through(&mut self, ts: CommitTs) -> Result<()> {
        while let Some(Taken { ts, tables, changed }) =
            self.to_replay.pop_front_if(|taken| taken.ts <= ts)
        {
            let changed =
                changed.into_iter().map(StoredTable::into_schema).collect::<Result<Vec<_>>>()?;
            let schema = |name: &TableName| {
                let known = || self.now.ledger.known(&self.now.transform, name);
                changed.iter().find(|schema| schema.name == *name).or_else(known).cloned()
            };
            self.take_snapshot(ts, &Vec::from_iter(tables.iter().filter_map(schema)))?;
        }
        Ok(())
    }

    /// Takes in the shapes that rows have. Each counts from its first row, so that the outcome
    /// does not depend on how rows are cut into items.
    fn meet(&mut self, rows: &dyn RawRows) -> Result<Vec<(RowId, Ledger)>> {
        let transform = self.now.transform.clone();
        let mut ledgers = vec![(RowId::default(), self.now.ledger.clone())];
        let mut spans = rows.spans()?;
        spans.sort_by_key(|span| span.first);
        for span in &spans {
            self.replay_among_rows(span.first.ts, &mut ledgers)?;
            let schema = transform.exported(&span.table.schema);
            let name = transform.router.route(&schema.name).name;
            let since = |run: &Self| run.now.ledger.merged(&name).map(|merged| merged.since);
            let before = since(self);
            if before != Some(None) && self.now.ledger.has(&transform, &schema) {
                continue;
            }
            self.check(&schema)?;
            self.now.ledger.observe(&transform, &[schema], |merged, has_changed| {
                merged.since = match merged.since {
                    None => Some(span.table.since),
                    last if has_changed => Some(next_version(last, span.first.ts)),
                    last => last,
                };
            })?;
            if since(self) != before {
                self.refuse_if_reading(&name)?;
            }
            ledgers.push((span.first, self.now.ledger.clone()));
        }
        let last = spans.iter().map(|span| span.last).max();
        self.replay_among_rows(last.unwrap_or_default(), &mut ledgers)?;
        Ok(ledgers)
    }

    fn replay_among_rows(
        &mut self,
        through: CommitTs,
        ledgers: &mut Vec<(RowId, Ledger)>,
    ) -> Result<()> {
        while let Some(ts) =
            self.to_replay.front().map(|taken| taken.ts).filter(|ts| *ts <= through)
        {
            self.replay_through(ts)?;
            ledgers.push((RowId::nth(ts, 0), self.now.ledger.clone()));
        }
        Ok(())
    }

    /// For a shape that no statement led to.
    fn check(&self, schema: &TableSchema) -> Result<()> {
        let Shaper { transform, ledger } = &self.now;
        match ledger.known(transform, &schema.name) {
            Some(before) => transform.check_change(before, schema, false),
            None => transform.check_newcomer(schema),
        }
    }

    /// A snapshot holds DDL off the shards that it reads, but not off one that is made meanwhile.
    fn refuse_if_reading(&self, name: &TableName) -> Result<()> {
        match self.reading.contains_key(name) {
            true => Err(Error::transient(
                format!("a new shard changed {name} while its snapshot was being read"),
                "run the same command again; the shards are read afresh",
            )),
            false => Ok(()),
        }
    }
}
