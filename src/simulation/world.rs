//! What one seed makes happen: feeds that start, fail and overlap, with upkeep beside them.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use fastrand::Rng;
use futures::future::join_all;
use tokio::{
    sync::oneshot,
    task::{JoinHandle, LocalSet, spawn_local},
    time::sleep,
};

use super::{
    bucket::{Bucket, Fate, LATEST_LANDING, Link, Step, Write},
    checker::{self, Expected},
    process::{Process, settings_for},
    script::{FIRST_MILLIS, Mask, Script, TABLES},
    source::Database,
};
use crate::{
    config::{
        CanalOptions, CsvOptions, DateSeparator, FeedConfig, Format, LayoutStyle, Output, Schedule,
    },
    lake::{Contents, Retention, Totals},
    maintenance::{
        clean::{self, Mode},
        compaction::{self, Compacted},
    },
    model::{Error, Result, clock, lock},
    store::Store,
};

pub(super) const ALL_TABLES: Mask = (1 << TABLES) - 1;

/// A way to break the protocol on purpose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Defect {
    /// Recovery takes every announced file for published.
    NoRebuild,
    /// Recovery forgets what is published beyond the position.
    ForgetsWhatIsAhead,

    CheckpointRunsAhead,
    StoreOverwrites,
}

pub(super) struct World {
    pub(super) database: Database,
    pub(super) bucket: Arc<Mutex<Bucket>>,
    pub(super) defect: Option<Defect>,
    dice: RefCell<Rng>,
    processes: Cell<usize>,
    /// How often each thing of interest has happened.
    events: RefCell<BTreeMap<&'static str, u64>>,
    /// Errors that no injected fault and no rival explains.
    failures: RefCell<Vec<String>>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Outcome {
    pub(super) writes: Vec<Write>,
    pub(super) requests: u64,
    pub(super) events: BTreeMap<&'static str, u64>,
    /// What the checker makes of the writes.
    pub(super) verdict: Result<(), String>,
    pub(super) failures: Vec<String>,
}

/// On one thread, whose clock leaps from each timer to the next.
pub(super) fn simulate<T>(seed: u64, story: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    // Writers' tokens come from this thread's own generator.
    fastrand::seed(seed);
    LocalSet::new().block_on(&runtime, async {
        clock::follow_runtime_from(FIRST_MILLIS);
        story.await
    })
}

/// The checker lets any be deleted, as it does not read which are on record.
async fn require_base_images(world: &World, store: &Store) {
    for file in Retention::read(store).await.unwrap().bases.iter().flat_map(|base| &base.files) {
        if !lock(&world.bucket).objects.contains_key(&file.path) {
            world.fail("a base image", &Error::internal(format!("{} is gone", file.path)));
        }
    }
}

pub(super) fn run(seed: u64, defect: Option<Defect>) -> Outcome {
    let mut dice = Rng::with_seed(seed);
    let (compacts, expires) = (dice.u8(..6) == 0, dice.u8(..3) == 0);
    let (length, backfilled) = (dice.usize(6..16), dice.u64(..=ALL_TABLES) & dice.u64(..));
    let script = Script::new(&mut dice, length, if compacts { ALL_TABLES } else { backfilled });
    let world = Rc::new(World::new(script, defect, dice));
    let upkeep = Upkeep { compacts, expires: expires || compacts && seed.is_multiple_of(2) };

    let (left_out, totals) = simulate(seed, async {
        let janitors = if upkeep.compacts || upkeep.expires { world.roll(1..3) } else { 0 };
        let janitors =
            Vec::from_iter((0..janitors).map(|_| spawn_local(upkeep.run(world.clone()))));
        let left_out = run_feeds(&world).await;
        finish(janitors).await;
        let store = world.link(Fate::default()).store();
        let last = upkeep.once(&store, true).await.and(Contents::read(&store).await);
        require_base_images(&world, &store).await;
        let totals = last.map(|lake| lake.tables.iter().map(|table| table.totals).sum::<Totals>());
        (
            left_out,
            totals.map_err(|error| world.fail("the last upkeep", &error)).unwrap_or_default(),
        )
    });
    let Bucket { writes, requests, .. } = std::mem::take(&mut *lock(&world.bucket));
    let expected = Expected {
        script: &world.database.script,
        left_out,
        on_record: (totals.files, totals.rows),
    };
    let verdict = checker::check(&writes, &expected);
    for write in &writes {
        world.note(if write.bytes.is_some() { "" } else { kind_of(&write.path).1 });
    }
    Outcome {
        writes,
        requests,
        events: world.events.take(),
        verdict,
        failures: world.failures.take(),
    }
}

/// Returns the tables that some feed left out.
async fn run_feeds(world: &Rc<World>) -> Mask {
    let (mut output, mut scope, mut left_out) = (world.output(), ALL_TABLES, 0);
    let (mut server, mut feeds, mut fails_over) = (0, Vec::new(), false);
    let troubled = world.roll(1..5);
    for life in 0..=troubled {
        if life > 0 && world.roll(0..5) == 0 {
            output = world.output();
        }
        if life == troubled || world.roll(0..6) == 0 {
            scope = if life == troubled { ALL_TABLES } else { world.roll(1..ALL_TABLES + 1) };
            left_out |= !scope;
        }
        if fails_over {
            // Files of the old server are withdrawn, which is safe only once none can still land.
            finish(std::mem::take(&mut feeds)).await;
            server += 1;
        }
        fails_over = world.roll(0..4) == 0;
        let mut fate = if life == troubled { Fate::default() } else { world.fate(24) };
        if fails_over && life < troubled && world.roll(0..2) == 0 {
            // The hardest case: the old server's last commit is only partly there.
            fate = Fate { stops_at: Some(Step::WriteTo("/CDC0")), ..Fate::default() };
        }
        let (feed, stopped) = world.start_feed(fate, scope, output.clone(), server);
        feeds.push(feed);
        // Now and then the next is started by mistake, while this one is well.
        let is_mistake = world.roll(0..8) == 0 || world.defect == Some(Defect::StoreOverwrites);
        let patience = if is_mistake { world.roll(0..300) } else { 60_000 };
        let _ = tokio::time::timeout(Duration::from_millis(patience), stopped).await;
    }
    let has_rivals = feeds.iter().any(|feed| !feed.is_finished());
    let last = world.processes.get();
    finish(feeds).await;
    if has_rivals || lock(&world.bucket).owner() != Some(last) || world.has_noted("fenced") {
        finish(vec![world.start_feed(Fate::default(), scope, output, server).0]).await;
    }
    left_out
}

/// Waits for the processes, and then for their last writes to land.
async fn finish(processes: Vec<JoinHandle<()>>) {
    for ended in join_all(processes).await {
        ended.unwrap();
    }
    sleep(Duration::from_millis(LATEST_LANDING + 1)).await;
}

impl World {
    pub(super) fn new(script: Script, defect: Option<Defect>, dice: Rng) -> Self {
        let overwrites = defect == Some(Defect::StoreOverwrites);
        Self {
            database: Database { script, committed: Cell::new(0) },
            bucket: Arc::new(Mutex::new(Bucket { overwrites, ..Bucket::default() })),
            defect,
            dice: dice.into(),
            processes: Cell::new(0),
            events: RefCell::default(),
            failures: RefCell::default(),
        }
    }

    pub(super) fn note(&self, event: &'static str) {
        if !event.is_empty() {
            *self.events.borrow_mut().entry(event).or_default() += 1;
        }
    }

    pub(super) fn has_noted(&self, event: &str) -> bool {
        self.events.borrow().contains_key(event)
    }

    fn fail(&self, who: &str, error: &Error) {
        self.failures.borrow_mut().push(format!("{who}: {}", error.cause()));
    }

    fn roll(&self, range: std::ops::Range<u64>) -> u64 {
        self.dice.borrow_mut().u64(range)
    }

    pub(super) fn link(&self, fate: Fate) -> Link {
        self.processes.update(|count| count + 1);
        Link::new(&self.bucket, self.processes.get(), fate, self.roll(0..u64::MAX))
    }

    fn fate(&self, within_steps: u64) -> Fate {
        let step = self.roll(1..within_steps) as u32;
        Fate {
            stops_at: Some(match self.roll(0..6) {
                0 => Step::Read(step),
                1 => Step::WriteTo(KINDS[self.roll(0..KINDS.len() as u64) as usize].0),
                _ => Step::Write(step),
            }),
            wakes_after: (self.roll(0..3) == 0).then(|| Duration::from_millis(self.roll(1..1200))),
            fault_odds: (self.roll(0..2) == 0).then_some(12),
            ..Fate::default()
        }
    }

    /// Every line has its commit ts, for the checker.
    fn output(&self) -> Output {
        let csv = CsvOptions { include_commit_ts: true, quote: None, ..CsvOptions::default() };
        let canal = CanalOptions { tidb_extension: true, ..CanalOptions::default() };
        let is_rare = || self.roll(0..5) == 0;
        Output {
            format: if is_rare() { Format::CanalJson(canal) } else { Format::Csv(csv) },
            layout: if self.roll(0..3) == 0 { LayoutStyle::Hive } else { LayoutStyle::Ticdc },
            date_separator: if is_rare() { DateSeparator::None } else { DateSeparator::Day },
            partition_separator: !is_rare(),
            file_index_digits: 6,
            ..Output::default()
        }
    }

    /// The receiver ends when the feed has ended, crashed or frozen.
    fn start_feed(
        self: &Rc<Self>,
        fate: Fate,
        scope: Mask,
        output: Output,
        server: u64,
    ) -> (JoinHandle<()>, oneshot::Receiver<()>) {
        let (world, (alive, stopped)) = (self.clone(), oneshot::channel());
        let loses_source = fate.fault_odds.is_some() && self.roll(0..3) == 0;
        let (link, dice) = (self.link(fate), self.dice.borrow_mut().fork());
        let feed = spawn_local(async move {
            let (store, settings) = (link.store(), settings_for(scope, output));
            let process = Process { world: &world, store, settings, server, loses_source, dice };
            let note_stop = |path: &str| {
                world.note(kind_of(path).0);
                drop(alive);
            };
            match link.live(process.run(), note_stop).await {
                Some(Err(error)) if error.is_transient() => {}
                Some(Err(error)) if error.cause().contains("fenced off") => world.note("fenced"),
                Some(Err(error)) => world.fail(&format!("feed {}", link.process()), &error),
                Some(Ok(())) | None => {}
            }
        });
        (feed, stopped)
    }
}

/// Text in a path, with what to note if a feed stops just before it, and if it is deleted.
const KINDS: [(&str, &str, &str); 10] = [
    ("/log", "stopped at the log", "log trimmed"),
    ("/manifests", "stopped at a manifest", "manifest thinned away"),
    ("/staging", "stopped at a snapshot's file", "snapshot published"),
    ("_lakefeed/", "stopped at other state", ""),
    ("_base/", "", "base image replaced"),
    ("/meta/schema", "stopped at a schema file", ""),
    ("CDC.index", "stopped at an index", ""),
    ("_SUCCESS", "stopped at a marker", ""),
    ("/CDC", "stopped at a data file", "file expired"),
    ("metadata", "stopped at the checkpoint", ""),
];

fn kind_of(path: &str) -> (&'static str, &'static str) {
    let found = KINDS.into_iter().find(|(part, ..)| path.contains(part));
    found.map_or(("", ""), |(_, stopped, deleted)| (stopped, deleted))
}

#[derive(Clone, Copy)]
struct Upkeep {
    compacts: bool,
    expires: bool,
}

impl Upkeep {
    /// Two runs of `lakefeed compact` and `lakefeed clean`, each with a fate of its own.
    async fn run(self, world: Rc<World>) {
        for _ in 0..2 {
            sleep(Duration::from_millis(world.roll(100..700))).await;
            if !lock(&world.bucket).objects.contains_key("metadata") {
                continue;
            }
            let link = world.link(world.fate(16));
            if let Some(Err(error)) = link.live(self.once(&link.store(), false), |_| ()).await
                && !error.is_transient()
                && !error.remedy().contains("if it has just expired")
            {
                world.fail(&format!("upkeep {}", link.process()), &error);
            }
        }
    }

    /// At the end, every table is in the filter, so none may be beyond compacting.
    async fn once(self, store: &Store, is_at_end: bool) -> Result<()> {
        static DEFAULTS: LazyLock<FeedConfig> =
            LazyLock::new(|| FeedConfig::load("/unused", None, None).unwrap());
        let mut config = DEFAULTS.clone();
        config.upkeep.expiration_days = Some(1);
        if self.compacts {
            config.upkeep.compaction_schedule =
                Some(Schedule::clone(&config.upkeep.cleanup_schedule));
            for (table, outcome) in compaction::compact(store, 1 << 20, &config.spool).await? {
                match outcome {
                    Compacted::Failed(error) => return Err(error),
                    Compacted::Impossible(why) if is_at_end => {
                        return Err(Error::internal(format!("{table} cannot be compacted: {why}")));
                    }
                    _ => {}
                }
            }
        }
        if self.expires {
            clean::clean(store, &config, Mode::Delete).await?.failure.map_or(Ok(()), Err)?;
        }
        Ok(())
    }
}
