//! Reads topics that lakefeed wrote. Their headers say everything but the values, so this thread
//! parses no row, and the inputs are merged back into the order in which they were written.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::json;

use super::{
    Until,
    chunk::Plan,
    message::{Message, OwnedMessage},
    place::{Current, OpenSnapshot},
    run::Run,
};
use crate::{
    config::{MessageProtocol, Output},
    format::decode::{Content, Envelope, MessageRows},
    kafka::stamp::{
        CONTROL_HEADER, Control, ControlRecord, Definition, ROW_HEADER, RowLink, RowStamp,
    },
    model::{
        CommitTs, DdlKind, Error, Item, Mark, Result, RowId, SchemaChange, Subject, TableName,
        TableVersion, lock,
    },
};

/// How long a source that should stop reads on for a watermark, so that its rows are not read again.
const STOP_GRACE: Duration = Duration::from_secs(1);

enum Stamp {
    Row(RowId, RowLink),
    Control(Box<Control>),
}

impl Stamp {
    fn of(message: Message<'_>) -> Result<Self, &'static str> {
        match message.header(ROW_HEADER).map(RowStamp::read).transpose()? {
            Some(RowStamp { id, link: Some(link), .. }) => Ok(Self::Row(id, link)),
            _ => {
                let header = message.header(CONTROL_HEADER);
                let header = header.ok_or("it lacks the headers that earlier messages have")?;
                Control::read(header).map(|control| Self::Control(control.into()))
            }
        }
    }

    fn order(&self) -> u64 {
        match self {
            Self::Row(_, link) => link.order,
            Self::Control(control) => control.order,
        }
    }
}

/// Also if its header cannot be read.
pub(super) fn is_own(message: Message<'_>) -> bool {
    let row = message.header(ROW_HEADER).map(RowStamp::read);
    row.is_some_and(|row| !row.is_ok_and(|row| row.link.is_none()))
        || message.header(CONTROL_HEADER).is_some()
}

/// That of a change, or else of the last watermark before it.
fn ts_in_value(message: Message<'_>) -> Option<CommitTs> {
    match Envelope::read(MessageProtocol::CanalJson, message.value()?).ok()? {
        Envelope { content: Content::Watermark(ts), .. } => Some(ts),
        envelope => envelope.commit_ts,
    }
}

struct Table {
    /// Nothing if the table is left out.
    plan: Option<Arc<Plan>>,
    last: RowId,
}

struct Reader<'a, 'b> {
    run: &'a mut Run<'b>,
    /// That of each input's next message.
    stamps: Vec<Option<Stamp>>,
    /// Whether each has given a message, and lost none since.
    has_begun: Vec<bool>,
    /// By their definitions' ids.
    tables: HashMap<u64, Table>,
    /// The snapshots that the sink has been told of, by their definitions' ids.
    reading: HashMap<u64, TableName>,
    message: OwnedMessage,
}

pub(super) fn read(run: &mut Run<'_>) -> Result<()> {
    let stamps = run.inputs.iter().map(|_| None).collect();
    let has_begun = vec![false; run.inputs.len()];
    let (tables, reading, message) = Default::default();
    let mut reader = Reader { run, stamps, has_begun, tables, reading, message };
    for current in reader.run.place.tables().current.clone().values() {
        reader.plan(&current.definition)?;
    }
    let mut stopping = None;
    loop {
        if reader.run.should_stop()
            && (!reader.run.has_unsettled_items()
                || stopping.get_or_insert_with(Instant::now).elapsed() >= STOP_GRACE)
        {
            return Ok(());
        }
        let goes_on = match reader.next_input()? {
            Ok(input) => reader.take(input)?,
            Err(lacking) => {
                if !reader.run.has_unsettled_items() {
                    reader.run.pass_markers();
                    reader.run.settle()?;
                }
                reader.run.wait_for(lacking)?
            }
        };
        if !goes_on {
            return Ok(());
        }
    }
}

impl Reader<'_, '_> {
    /// The input whose message is next, or else one that has none yet. Each of the writer's Kafka
    /// transactions ends with a watermark in every partition, so none is waited for in vain.
    fn next_input(&mut self) -> Result<Result<usize, usize>> {
        let mut next = (u64::MAX, 0);
        for (input, stamp) in self.stamps.iter_mut().enumerate() {
            while stamp.is_none() {
                let Some(message) = self.run.inputs[input].fill(Duration::ZERO)? else {
                    return Ok(Err(input));
                };
                match (Stamp::of(message), message.value()) {
                    (Ok(found), _) => *stamp = Some(found),
                    (Err(problem), value) => {
                        match value {
                            Some(_) => self.run.rejects.take(message, problem)?,
                            None => self.run.count_tombstone(),
                        }
                        self.run.take(input, &mut self.message);
                        self.has_begun[input] = false;
                    }
                }
            }
            next = next.min((stamp.as_ref().map_or(u64::MAX, Stamp::order), input));
        }
        Ok(Ok(next.1))
    }

    /// False if the message is beyond the target.
    fn take(&mut self, input: usize) -> Result<bool> {
        let Some(stamp) = self.stamps[input].take() else { return Ok(true) };
        self.has_begun[input] = true;
        // Only an open snapshot's messages are wanted again from behind the position.
        let is_behind = self.run.inputs[input].next_offset() < self.run.place.inputs[input].offset;
        let control = match stamp {
            Stamp::Row(id, _) if !is_behind && self.ends_before(id.ts)? => return Ok(false),
            Stamp::Row(id, link) => {
                self.run.take(input, &mut self.message);
                return self.row(id, link, is_behind).map(|()| true);
            }
            Stamp::Control(control) => control,
        };
        self.require_one_writer(input, &control)?;
        let begins = match &control.record {
            ControlRecord::Statement(statement) => Some(statement.ts),
            ControlRecord::SnapshotBegan(definition) => Some(definition.version),
            _ => None,
        };
        if let Some(ts) = begins.filter(|_| !is_behind) {
            if self.ends_before(ts)? {
                return Ok(false);
            }
            self.run.settle()?;
        }
        let before = Vec::from_iter(self.run.place.inputs.iter().map(|input| input.offset));
        for (other, stamp) in self.stamps.iter_mut().enumerate() {
            if other == input || stamp.take_if(|stamp| stamp.order() == control.order).is_some() {
                self.run.take(other, &mut self.message);
                self.has_begun[other] = true;
            }
        }
        match control.record {
            ControlRecord::SnapshotBegan(definition) => self.begin(definition, before, is_behind),
            _ if is_behind => Ok(()),
            ControlRecord::Started => self.abandon_snapshots(|_| true),
            ControlRecord::Definition(definition) => self.define(definition),
            ControlRecord::Statement(statement) => self.statement(statement.into_change()),
            ControlRecord::SnapshotEnded(table) => self.end(&table),
            ControlRecord::Watermark(ts) => {
                self.run.place.clock = self.run.place.clock.max(ts.min(self.run.target()));
                self.run.settle()
            }
        }
        .map(|()| true)
    }

    /// Each writer counts its own messages, so two writers' cannot be merged. One writer sends all
    /// but definitions to every partition that it has begun, and begins none behind a watermark.
    fn require_one_writer(&mut self, input: usize, control: &Control) -> Result<()> {
        let message = self.run.inputs[input].fill(Duration::ZERO)?;
        let header = message.and_then(|it| it.header(CONTROL_HEADER)).map(<[u8]>::to_vec);
        for (other, stamp) in self.stamps.iter().enumerate() {
            let Some(stamp) = stamp else { continue };
            let Some(next) = self.run.inputs[other].fill(Duration::ZERO)? else { continue };
            let is_anothers = match control.record {
                _ if stamp.order() == control.order => {
                    next.header(CONTROL_HEADER) != header.as_deref()
                }
                ControlRecord::Definition(_) => false,
                _ if self.has_begun[other] => true,
                ControlRecord::Watermark(ts) => ts_in_value(next).is_some_and(|next| next < ts),
                _ => false,
            };
            if is_anothers {
                let [one, other] = [input, other].map(|at| &self.run.rejects.partitions[at]);
                return Err(Error::needs_person(
                    format!("different feeds wrote {one} and {other}"),
                    "read each feed's topics with a feed of their own",
                ));
            }
        }
        Ok(())
    }

    /// Whether the reading ends because that ts is beyond the target.
    fn ends_before(&mut self, ts: CommitTs) -> Result<bool> {
        let target = self.run.target();
        if ts <= target || self.run.until == Until::Replayed {
            return Ok(false);
        }
        match self.run.place.snapshots.iter().find(|open| open.version > self.run.place.after) {
            Some(open) => tracing::warn!("the snapshot of {} ends after the target", open.table),
            None => self.run.place.clock = target,
        }
        self.run.settle().map(|()| true)
    }

    fn row(&mut self, id: RowId, link: RowLink, is_behind: bool) -> Result<()> {
        let is_read = match link.is_snapshot {
            true => self.reading.contains_key(&link.definition),
            false => !is_behind && id.ts > self.run.place.after,
        };
        if !is_read {
            return Ok(());
        }
        let message = self.message.get();
        let Some(Table { plan, last }) = self.tables.get_mut(&link.definition) else {
            let problem = "the definition of its table is no longer in the topic";
            return self.run.rejects.take(message, problem).map_err(|error| {
                error.or_else(format_args!(
                    "Definitions are repeated each minute, so a new feed can begin with a \
                     --start-ts a few minutes after {}",
                    id.ts.instant()
                ))
            });
        };
        if id < std::mem::replace(last, id) || id.ts <= self.run.place.clock {
            let partition = &self.run.rejects.partitions[message.input];
            return Err(Error::needs_person(
                format!("{partition}, offset {}: ts {} is out of order", message.offset, id.ts),
                "only one feed may ever write to a topic; give the second its own",
            ));
        }
        plan.as_ref().map_or(Ok(()), |plan| self.run.rows(plan, id, message, link.is_snapshot))
    }

    fn plan(&mut self, definition: &Definition) -> Result<TableVersion> {
        let table = definition.table_version();
        let zone =
            Output { time_zone: definition.time_zone.clone(), ..Output::default() }.zone()?;
        let plan = self.run.wants(&table.schema).then(|| {
            let rows = MessageRows::own(&table.schema, zone);
            Arc::new(Plan { table: table.clone(), rows })
        });
        self.tables.insert(definition.id, Table { plan, last: RowId::default() });
        Ok(table)
    }

    fn define(&mut self, definition: Definition) -> Result<()> {
        if !self.tables.contains_key(&definition.id) {
            let name = definition.table.name.clone();
            self.forget(&name);
            self.plan(&definition)?;
            self.run.place.tables_mut().current.insert(name, Current::defined(definition));
        }
        Ok(())
    }

    fn forget(&mut self, name: &TableName) {
        if let Some(known) = self.run.place.tables().current.get(name) {
            self.tables.remove(&known.definition.id);
            self.run.place.tables_mut().current.remove(name);
        }
    }

    fn statement(&mut self, change: SchemaChange) -> Result<()> {
        let names = match &change.subject {
            Subject::Table(schema) => {
                Vec::from_iter(change.renamed_from.iter().chain([&schema.name]).cloned())
            }
            Subject::Database(name) => {
                let known = self.run.place.tables().current.keys();
                known.filter(|table| table.database == *name).cloned().collect()
            }
        };
        if matches!(change.subject, Subject::Table(_)) || change.kind == DdlKind::DropDatabase {
            self.abandon_snapshots(|table| names.contains(table))?;
            names.iter().for_each(|name| self.forget(name));
        }
        self.run.statement(change)
    }

    fn begin(&mut self, definition: Definition, offsets: Vec<i64>, is_behind: bool) -> Result<()> {
        let (id, table) = (definition.id, definition.table_version());
        let (name, version) = (table.schema.name.clone(), table.since);
        if !is_behind {
            self.abandon_snapshots(|table| *table == name)?;
            self.define(definition)?;
            self.run.place.snapshots.push(OpenSnapshot { table: name.clone(), version, offsets });
        }
        let is_delivered = |mark: &Mark| mark.ts == version && mark.choice == choice(&name);
        let is_due =
            self.run.place.snapshots.iter().any(|s| (&s.table, s.version) == (&name, version))
                && version > self.run.place.after
                && self.run.wants(&table.schema)
                && !self.run.stretch.marks.iter().any(is_delivered)
                && !lock(&self.run.source.seat.abandoned).contains(&(name.clone(), version))
                && self.run.until != Until::Replayed;
        if !is_due {
            return Ok(());
        }
        self.reading.insert(id, name);
        self.run.send(Item::SnapshotBegan(SchemaChange::unprompted(&table)))
    }

    fn end(&mut self, table: &TableName) -> Result<()> {
        let ended = self.run.place.snapshots.extract_if(.., |open| open.table == *table).last();
        let Some(OpenSnapshot { version, .. }) = ended else { return Ok(()) };
        self.run.place.marks += 1;
        if self.reading.extract_if(|_, name| name == table).count() == 0 {
            return Ok(());
        }
        let mark = Mark { serial: self.run.place.marks, ts: version, choice: choice(table) };
        self.run.send(Item::SnapshotEnded(table.clone(), mark))
    }

    /// A sink forgets part of a snapshot only when it starts again.
    fn abandon_snapshots(&mut self, is_void: impl Fn(&TableName) -> bool) -> Result<()> {
        let void = self.run.place.snapshots.extract_if(.., |open| is_void(&open.table));
        lock(&self.run.source.seat.abandoned).extend(void.map(|open| (open.table, open.version)));
        self.reading.values().filter(|table| is_void(table)).min().map_or(Ok(()), |table| {
            Err(Error::transient(
                format!("the feed that writes the topic broke off its snapshot of {table}"),
                "run the same command again",
            ))
        })
    }
}

fn choice(table: &TableName) -> serde_json::Value {
    json!({"format-version": 1, "snapshot": table})
}
