//! A seeded simulation: writers that die anywhere, and a sink that dies anywhere, must between
//! them deliver what was committed, once, with every snapshot whole or absent.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use object_store::memory::InMemory;
use tokio::runtime::Runtime;

use super::{format::tests::table, *};
use crate::{
    config::{RedoConfig, StoreUri},
    lake::{Resumption, Settings, WriterId},
    model::*,
    sink::{Prepare, Sink},
    store::Store,
};

const TABLES: [&str; 3] = ["a", "b", "c"];

type Rows = BTreeSet<(String, RowId)>;

struct At(CommitTs);

impl Position for At {
    fn ts(&self) -> CommitTs {
        self.0
    }

    fn has_passed(&self, _: &Origin) -> bool {
        true
    }

    fn to_stored(&self) -> Result<StoredPosition> {
        let attachments = vec![Attachment::new((self.0.0 / 10).to_string().into())];
        Ok(StoredPosition { ts: self.0, marks: 0, state: self.0.0.into(), attachments })
    }
}

fn settings() -> Settings {
    Settings { selection: Default::default(), output: Default::default() }
}

fn resumption(position: StoredPosition) -> Resumption {
    Resumption { settings: settings(), position }
}

fn batch(name: &str, ts: u64, rows: std::ops::Range<u64>) -> Vec<RowBatch> {
    let mut batch = RowBatch::new(table(name, 1));
    for row in rows {
        batch.begin(RowId::nth(CommitTs(ts), row), Op::Insert, 0, 0);
        batch.push(Value::UInt(ts));
    }
    vec![batch]
}

/// What a source sends after `ts` until it dies.
fn script(dice: &mut Rng, mut ts: u64) -> Vec<Item<Vec<RowBatch>>> {
    let (mut items, mut open) = (Vec::new(), BTreeMap::new());
    for step in 0..30 {
        let name = TABLES[dice.usize(..3)];
        match (dice.u8(..6), open.get(name).copied()) {
            (0, None) => {
                ts += 1;
                open.insert(name, ts);
                items.push(Item::SnapshotBegan(SchemaChange::unprompted(&table(name, ts))));
            }
            (0, Some(_)) => {
                open.remove(name);
                let mark = Mark { serial: 1, ts: CommitTs(ts), choice: ().into() };
                items.push(Item::SnapshotEnded(TableName::new("d", name), mark));
            }
            (1 | 2, Some(version)) => {
                items.push(Item::SnapshotRows(batch(name, version, 2 * step..2 * step + 2)));
                continue;
            }
            _ => {
                ts += 2;
                for part in 0..dice.u64(1..4) {
                    let rows = batch(TABLES[dice.usize(..3)], ts, 3 * part..3 * part + 3);
                    items.push(Item::Rows(rows, Arc::new(crate::model::NoOrigins)));
                }
            }
        }
        if dice.u8(..4) > 0 {
            items.push(Item::Position(Arc::new(At(CommitTs(ts)))));
        }
    }
    items.truncate(dice.usize(1..=items.len()));
    items
}

/// Commits now and then, and publishes rows and snapshots beyond its position, as a lake does.
#[derive(Default)]
struct Model {
    published: Rows,
    snapshots: BTreeSet<CommitTs>,
    position: Option<StoredPosition>,
    marks: Vec<Mark>,
    checkpoint_ts: CommitTs,
    /// All of these are lost in a crash.
    open: Rows,
    held: BTreeMap<String, (CommitTs, Rows)>,
    items_left: usize,
    dice: Rng,
}

impl Model {
    fn take(&mut self, item: Item<&[RowBatch]>) {
        match item {
            Item::Rows(batches, _) | Item::SnapshotRows(batches) => {
                for batch in batches {
                    let name = &batch.table().schema.name.table;
                    for Change { id, .. } in batch.changes() {
                        let resumed = self.position.as_ref().map_or(CommitTs::ZERO, |at| at.ts);
                        let rows = match self.held.get_mut(name) {
                            Some((_, rows)) => rows,
                            None if id.ts > resumed => &mut self.open,
                            None => panic!("{name} {id:?} is behind the position"),
                        };
                        assert!(rows.insert((name.clone(), *id)), "{name} {id:?} came twice");
                    }
                }
            }
            Item::SnapshotBegan(version) => {
                assert!(version.ts > self.checkpoint_ts, "the checkpoint has passed a snapshot");
                let Subject::Table(schema) = version.subject else { unreachable!() };
                assert!(
                    self.held
                        .insert(schema.name.table.clone(), (version.ts, Rows::new()))
                        .is_none()
                );
            }
            Item::SnapshotEnded(name, mark) => {
                let (version, rows) = self.held.remove(&name.table).unwrap();
                assert!(self.snapshots.insert(version), "a snapshot came twice");
                self.published.extend(rows);
                self.marks.push(mark);
            }
            Item::Position(position) if self.items_left == usize::MAX || self.dice.bool() => {
                self.published.append(&mut self.open);
                let stored = position.to_stored().unwrap();
                self.marks.retain(|mark| mark.serial > stored.marks);
                assert!(position.checkpoint_ts() >= self.checkpoint_ts);
                (self.position, self.checkpoint_ts) = (Some(stored), position.checkpoint_ts());
            }
            _ => {}
        }
    }
}

struct Entrance<'a>(Mutex<&'a mut Model>);

impl Outlet for Entrance<'_> {
    fn send(&self, item: Item<Box<dyn RawRows>>) -> Result<()> {
        let mut model = self.0.lock().unwrap();
        if model.items_left != usize::MAX {
            model.items_left =
                model.items_left.checked_sub(1).ok_or_else(|| Error::transient("crash", ""))?;
        }
        match item {
            Item::Rows(rows, origins) => model.take(Item::Rows(&rows.decode()?, origins)),
            Item::SnapshotRows(rows) => model.take(Item::SnapshotRows(&rows.decode()?)),
            other => model.take(other.map_rows(|_| &[][..])),
        }
        Ok(())
    }

    fn wants_to_stop(&self) -> bool {
        false
    }
}

impl<R> Item<R> {
    fn map_rows<T>(self, map: impl FnOnce(R) -> T) -> Item<T> {
        match self {
            Self::Rows(rows, origins) => Item::Rows(map(rows), origins),
            Self::SnapshotRows(rows) => Item::SnapshotRows(map(rows)),
            Self::Schema(change, origins) => Item::Schema(change, origins),
            Self::Position(position) => Item::Position(position),
            Self::Mark(mark) => Item::Mark(mark),
            Self::SnapshotBegan(version) => Item::SnapshotBegan(version),
            Self::SnapshotEnded(table, mark) => Item::SnapshotEnded(table, mark),
        }
    }
}

struct World {
    runtime: Runtime,
    store: Store,
    config: RedoConfig,
    progress: Arc<Progress>,
    dice: Rng,
    /// Has had every committed item, straight from the source.
    oracle: Model,
}

impl World {
    fn new(seed: u64, retention: Duration) -> Self {
        let mut dice = Rng::with_seed(seed);
        let config = RedoConfig {
            store: StoreUri::Local("unused".into()),
            max_file_bytes: writer::FRAME_BYTES + dice.usize(..1500),
            flush_interval: Duration::from_secs(600),
            meta_interval: Duration::from_millis(1),
            threads: 1,
            uploads: 3,
            parts_at_once: 1,
            stages_on_disk: seed.is_multiple_of(5),
            lz4: dice.bool(),
            memory_percent: 50,
            retention,
        };
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let (store, oracle) = (
            Store::over(Arc::new(InMemory::new())),
            Model { items_left: usize::MAX, ..Model::default() },
        );
        Self { runtime: runtime.unwrap(), store, config, progress: Arc::default(), dice, oracle }
    }

    fn claim(&self, id: &mut WriterId) -> Result<Keeper> {
        let tail = Arc::new(Tail::new(16 << 10, self.progress.clone()));
        self.runtime.block_on(Keeper::claim(&self.store, "feed", id, self.config.retention, tail))
    }

    fn begin_run(&self, keeper: &mut Keeper) -> Result<CommitTs> {
        let ts = keeper.head().map_or(CommitTs(1), |head| head.resolved_ts());
        self.runtime.block_on(keeper.begin_run(&settings(), At(ts).to_stored()?)).map(|()| ts)
    }

    fn write_run(&mut self) -> Keeper {
        let mut keeper = self.claim(&mut WriterId::new()).unwrap();
        let ts = self.begin_run(&mut keeper).unwrap();
        let items = script(&mut self.dice, ts.0);
        let writer = Writer::new(&mut keeper, &self.config, 1 << 20, &Default::default());
        let encoder = writer.preparer();
        let whole = items.iter().rposition(|item| matches!(item, Item::Position(_)));
        let items = items.into_iter().enumerate().map(|(nth, item)| {
            if Some(nth) <= whole {
                self.oracle.take(match &item {
                    Item::Rows(rows, _) | Item::SnapshotRows(rows) => Item::SnapshotRows(rows),
                    Item::SnapshotBegan(version) => Item::SnapshotBegan(version.clone()),
                    Item::SnapshotEnded(name, mark) => {
                        Item::SnapshotEnded(name.clone(), mark.clone())
                    }
                    _ => Item::Position(Arc::new(At(ts))),
                });
            }
            Ok(item.map_rows(|rows| encoder.prepare_owned(rows)))
        });
        self.runtime.block_on(writer.consume(futures::stream::iter(items))).unwrap();
        self.oracle.held.clear();
        keeper.tail.end();
        keeper
    }

    fn source(&self) -> RedoSource {
        let head = self.runtime.block_on(Head::read(&self.store)).unwrap();
        RedoSource::new(head, self.runtime.handle(), 4 << 10)
    }

    /// One life of a sink.
    fn deliver(
        &self,
        source: &RedoSource,
        sink: &mut Model,
        from: Option<Place>,
        target: Option<u64>,
    ) -> Result<()> {
        (sink.open, sink.held) = Default::default();
        let place = from.map_or_else(
            || admit(&source.head, sink.position.clone().map(resumption).as_ref(), &"the sink"),
            Ok,
        )?;
        sink.position = Some(place.to_stored()?);
        let marks = &sink.marks.clone();
        let reading = Reading {
            marks,
            target_ts: target.map(CommitTs),
            with_snapshots: true,
            leaves_out: &|_| false,
        };
        source.stream(place, &reading, &Entrance(Mutex::new(sink))).map(drop)
    }
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("LAKEFEED_TEST_REDO_SEEDS").map_or(150, |count| count.parse().unwrap())
}

#[test]
fn every_committed_row_arrives_once_whoever_dies_and_nothing_needed_is_collected() {
    for seed in seeds() {
        let mut world = World::new(seed, Duration::ZERO);
        let mut sink = Model { dice: Rng::with_seed(seed), ..Model::default() };
        for _ in 0..4 {
            let keeper = world.write_run();
            for _ in 0..world.dice.usize(..5) {
                let mut source = world.source();
                let target =
                    world.dice.bool().then(|| world.dice.u64(..=source.head.resolved_ts().0));
                if world.dice.bool() {
                    source = source.following(keeper.tail.clone());
                }
                sink.items_left = world.dice.usize(..40);
                let lived = world.deliver(&source, &mut sink, None, target);
                assert!(
                    lived.as_ref().err().is_none_or(Error::is_transient),
                    "seed {seed}: {lived:?}"
                );
                // Such a reader is another process. It fences off a feed, whose next life forgets
                // what was sent.
                if source.tail.is_none() {
                    let place = Place::restore(sink.position.as_ref().unwrap());
                    keeper.tail.note_durable(&place.unwrap().unwrap());
                }
                world.progress.checkpoint_ts.set(sink.checkpoint_ts.0);
            }
            world.runtime.block_on(keeper.close()).unwrap();
        }
        // A last run gives up the snapshots that are still open.
        let mut keeper = world.claim(&mut WriterId::new()).unwrap();
        world.begin_run(&mut keeper).unwrap();
        keeper.tail.end();
        sink.items_left = usize::MAX;
        world
            .deliver(&world.source().following(keeper.tail.clone()), &mut sink, None, None)
            .unwrap();
        assert_eq!(sink.snapshots, world.oracle.snapshots, "seed {seed}");
        assert_eq!(sink.published, world.oracle.published, "seed {seed}");

        let position = sink.position.unwrap();
        keeper.tail.note_durable(&Place::restore(&position).unwrap().unwrap());
        let upstream = hand_back(Some(resumption(position)), &"the sink").unwrap().unwrap();
        assert_eq!(upstream.position.state, sink.checkpoint_ts.0);
        world.runtime.block_on(keeper.close()).unwrap();
        let left = world.runtime.block_on(world.store.list(log::FILES)).unwrap();
        assert!(left.len() <= 1, "seed {seed}: {left:?}");
    }
}

#[test]
fn reading_up_to_any_ts_and_then_from_it_gives_everything_once() {
    for seed in seeds().step_by(30) {
        let mut world = World::new(seed, Duration::from_hours(1));
        (0..3).for_each(|_| drop(world.write_run()));
        let source = world.source();
        let end = source.head.resolved_ts().0;
        for ts in (1..=end).step_by(3) {
            let mut sink = Model { items_left: usize::MAX, ..Model::default() };
            world.deliver(&source, &mut sink, None, Some(ts)).unwrap();
            assert_eq!(sink.position.as_ref().unwrap().ts.0, ts);
            let expected = world.oracle.published.iter().filter(|(_, id)| id.ts.0 <= ts);
            assert_eq!(sink.published, expected.cloned().collect(), "seed {seed}, ts {ts}");

            (sink.marks, sink.checkpoint_ts) = Default::default();
            world
                .deliver(&source, &mut sink, Some(source.seek(CommitTs(ts)).unwrap()), None)
                .unwrap();
            assert_eq!(sink.published, world.oracle.published, "seed {seed}, ts {ts}");
        }
        let error = source.seek(CommitTs(end + 1)).unwrap_err();
        assert!(error.cause().contains(&format!("up to ts {end} ")), "{error}");
    }
}

#[test]
fn a_writer_stays_fenced_after_the_record_that_fenced_it_is_trimmed() {
    let mut world = World::new(1, Duration::ZERO);
    let mut id = WriterId::new();
    let mut stalled = world.claim(&mut id).unwrap();
    world.begin_run(&mut stalled).unwrap();
    let successor = world.write_run();
    world.runtime.block_on(successor.close()).unwrap();
    let before = world.source().head.resolved_ts();

    assert!(world.begin_run(&mut stalled).unwrap_err().cause().contains("fenced off"));
    assert!(world.claim(&mut id).is_err());
    assert_eq!(world.source().head.resolved_ts(), before);
}
