//! The sink's loop: takes changes in order, and commits them in groups of whole transactions.

use std::{mem, sync::Arc, time::Duration};

use futures::Stream;
use tokio::time::Instant;

use super::{
    Target,
    emitter::Emitter,
    ledger::Ledger,
    messages::{MessageMaker, Messages},
    registry::Registry,
    snapshots::Snapshots,
};
use crate::{
    config::{FeedConfig, Protocol},
    kafka::stamp::ControlRecord,
    lake::{Resumption, Settings},
    model::{
        Error, Item, Mark, Position, Progress, Result, SchemaChange, Subject, TableName,
        TableVersion,
    },
    sink::{
        Sink,
        transactional::{Next, next},
    },
};

/// How long a position waits that has moved past nothing for the topics.
const IDLE_LINGER: Duration = Duration::from_secs(1);
/// What waits in memory for its position. A larger transaction is sent as it comes.
const MAX_WAITING_BYTES: u64 = 16 << 20;
/// A snapshot that takes more on disk has a Kafka transaction, and its timeout, to itself.
const SMALL_SNAPSHOT_BYTES: u64 = 1 << 20;

pub(crate) struct Writer<'a> {
    ledger: &'a mut Ledger,
    emitter: Emitter<'a>,
    maker: Arc<MessageMaker>,
    registry: Option<Registry>,
    settings: Settings,
    progress: Arc<Progress>,
    snapshots: Snapshots,
    /// All before it has been sent, or waits for a snapshot.
    latest: Arc<dyn Position>,
    /// Whether rows or statements have come after it.
    is_mid_transaction: bool,
    /// Those of them that are not sent yet, and their size.
    waiting: (Vec<Step>, u64),
    max_waiting_bytes: u64,
    /// The open Kafka transaction holds a part of something, and so cannot be committed.
    is_torn: bool,
    /// The rows that it holds.
    rows: u64,
    /// When to commit.
    due: Option<Instant>,
}

enum Step {
    Rows(Messages),
    Statement(SchemaChange),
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
        let (codec, store) = (target.codec(settings.output.zone()?), target.claim_check_store()?);
        let maker = Arc::new(MessageMaker::new(target.topics(), codec, store)?);
        let Target { link, ledger, producer, .. } = target;
        let producer = producer.as_mut().ok_or_else(|| Error::internal("a write has no claim"))?;
        let registry = match &link.config.protocol {
            Protocol::Avro(_, registry) => Some(link.wait_for(Registry::open(registry))?),
            _ => None,
        };
        let committed = (ledger.state.clone(), ledger.topics.clone());
        let mut writer = Self {
            emitter: Emitter::start(
                producer,
                maker.clone(),
                committed,
                &settings.output.time_zone,
            )?,
            ledger,
            maker,
            registry,
            settings: settings.clone(),
            progress,
            snapshots: Snapshots::new(config.spool.clone()),
            latest: start,
            is_mid_transaction: false,
            waiting: Default::default(),
            max_waiting_bytes: (config.memory_quota / 8).min(MAX_WAITING_BYTES),
            is_torn: false,
            rows: 0,
            due: None,
        };
        writer.commit().map(|()| writer)
    }
}

impl Sink for Writer<'_> {
    type Preparer = MessageMaker;
    type Outcome = ();

    fn preparer(&self) -> Arc<MessageMaker> {
        self.maker.clone()
    }

    /// It blocks on the brokers, so it needs a thread to itself.
    async fn consume(
        mut self,
        mut items: impl Stream<Item = Result<Item<Result<Vec<Messages>>>>> + Unpin,
    ) -> Result<()> {
        let ended = loop {
            self.progress.buffered_bytes.set(self.waiting.1);
            let done = match next(&mut items, self.due.filter(|_| !self.is_torn)).await {
                Next::Item(item) => item.and_then(|item| self.accept(item)),
                Next::Commit => self.commit(),
                Next::End => break Ok(()),
            };
            if done.is_err() {
                break done;
            }
        };
        let finished = self.commit_if_whole();
        self.emitter.producer.abort();
        ended.and(finished)
    }
}

impl Writer<'_> {
    fn accept(&mut self, item: Item<Result<Vec<Messages>>>) -> Result<()> {
        match item {
            Item::Rows(all, _) => all?.into_iter().try_for_each(|rows| self.accept_rows(rows)),
            Item::Position(position) => self.accept_position(position),
            Item::Schema(change, _) => {
                // A log can hold a snapshot that its source broke off, and then DDL.
                if let Subject::Table(schema) = &change.subject {
                    self.snapshots.end(change.renamed_from.as_ref().unwrap_or(&schema.name));
                }
                let bytes = change.query.len() + size_of::<Step>();
                self.add(Step::Statement(change), bytes)
            }
            Item::Mark(mark) => {
                self.emitter.state.marks.push(mark);
                self.commit_soon();
                Ok(())
            }
            Item::SnapshotBegan(version) => self.begin_snapshot(version),
            Item::SnapshotRows(all) => all?.iter().try_for_each(|rows| self.load(rows)),
            Item::SnapshotEnded(table, mark) => self.end_snapshot(table, mark),
        }
    }

    /// Registers the schemas before a version's first rows.
    fn admit(&mut self, Messages { table, plan, rows, .. }: &Messages) -> Result<()> {
        self.progress.rows_read.add(*rows);
        if let Some((registry, schemas)) = self.registry.as_ref().zip(plan.writer.schemas())
            && plan.prefixes.get().is_none()
        {
            let prefixes =
                self.maker.topics.link.wait_for(registry.enter(&plan.topic.name, schemas));
            let prefixes = prefixes.map_err(|error| error.at(&table.schema.name))?;
            plan.prefixes.get_or_init(|| prefixes);
        }
        Ok(())
    }

    fn accept_rows(&mut self, messages: Messages) -> Result<()> {
        self.admit(&messages)?;
        self.is_mid_transaction = true;
        if self.snapshots.hold(&messages, false)? {
            return Ok(());
        }
        let bytes = messages.bytes.capacity();
        self.add(Step::Rows(messages), bytes)
    }

    fn add(&mut self, step: Step, bytes: usize) -> Result<()> {
        self.is_mid_transaction = true;
        self.waiting.0.push(step);
        self.waiting.1 += bytes as u64;
        if self.is_torn || self.waiting.1 > self.max_waiting_bytes { self.tear() } else { Ok(()) }
    }

    /// Sends what waits before its position has come, and first commits all that is whole.
    fn tear(&mut self) -> Result<()> {
        self.commit_if_whole()?;
        self.is_torn = true;
        self.send_waiting()
    }

    fn send_waiting(&mut self) -> Result<()> {
        mem::take(&mut self.waiting).0.iter().try_for_each(|step| match step {
            Step::Rows(messages) => self.send(messages, false),
            Step::Statement(change) => self.emitter.statement(change),
        })
    }

    fn send(&mut self, messages: &Messages, is_snapshot: bool) -> Result<()> {
        self.rows += messages.rows;
        self.emitter.rows(messages, is_snapshot)
    }

    /// Nothing is committed any more if `work` fails.
    fn as_one(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let was_torn = mem::replace(&mut self.is_torn, true);
        work(self).map(|()| self.is_torn = was_torn)
    }

    fn accept_position(&mut self, position: Arc<dyn Position>) -> Result<()> {
        if self.is_mid_transaction {
            self.commit_soon()
        } else {
            self.commit_within(IDLE_LINGER)
        }
        self.as_one(Self::send_waiting)?;
        (self.latest, self.is_mid_transaction, self.is_torn) = (position, false, false);
        Ok(())
    }

    fn begin_snapshot(&mut self, version: SchemaChange) -> Result<()> {
        let Subject::Table(schema) = version.subject else { return Ok(()) };
        if self.is_mid_transaction {
            self.tear()?;
        }
        self.snapshots.begin(schema.name.clone(), self.latest.ts());
        self.commit_soon();
        self.as_one(|writer| {
            writer.emitter.begin_snapshot(&TableVersion { schema, since: version.ts })
        })
    }

    fn load(&mut self, messages: &Messages) -> Result<()> {
        self.admit(messages)?;
        if !self.maker.topics.link.config.atomic_snapshots {
            self.commit_soon();
            return self.as_one(|writer| writer.send(messages, true));
        }
        match self.snapshots.hold(messages, true)? {
            true => Ok(()),
            false => Err(Error::internal("a snapshot's rows came unannounced")),
        }
    }

    /// The snapshot, the table's changes since it began and the mark are committed together.
    fn end_snapshot(&mut self, table: TableName, mark: Mark) -> Result<()> {
        if self.is_mid_transaction {
            self.tear()?;
        } else if self.snapshots.bytes_of(&table) > SMALL_SNAPSHOT_BYTES {
            self.commit_if_whole()?;
        }
        self.commit_soon();
        self.as_one(|writer| {
            if let Some(snapshot) = writer.snapshots.end(&table) {
                snapshot.rows.replay(|messages| writer.send(messages, true))?;
                writer.emitter.announce(ControlRecord::SnapshotEnded(table))?;
                snapshot.changes.replay(|messages| writer.send(messages, false))?;
            }
            writer.emitter.state.marks.push(mark);
            Ok(())
        })
    }

    fn commit_soon(&mut self) {
        self.commit_within(self.maker.topics.link.config.flush_interval);
    }

    fn commit_within(&mut self, delay: Duration) {
        self.due = self.due.into_iter().chain([Instant::now() + delay]).min();
    }

    /// Does nothing if there is nothing to commit.
    fn commit_if_whole(&mut self) -> Result<()> {
        if self.is_torn || self.due.is_none() { Ok(()) } else { self.commit() }
    }

    /// Everything up to the latest position.
    fn commit(&mut self) -> Result<()> {
        self.as_one(|writer| {
            let Self { ledger, emitter, latest, .. } = writer;
            let whole_until = latest.checkpoint_ts();
            let limit = writer.snapshots.watermark_limit().unwrap_or(whole_until);
            emitter.watermark(limit.min(whole_until))?;
            let (settings, position) = (writer.settings.clone(), latest.to_stored()?);
            emitter.state.marks.retain(|mark| mark.serial > position.marks);
            emitter.state.resumption = Some(Resumption { settings, position });
            let link = &writer.maker.topics.link;
            ledger.commit((link, emitter.producer), &emitter.state, &emitter.spreads)
        })?;
        self.progress.checkpoint_ts.set(self.emitter.state.watermark.0);
        self.progress.resume_ts.set(self.latest.ts().0);
        self.progress.rows_published.add(mem::take(&mut self.rows));
        self.due = None;
        Ok(())
    }
}
