//! The source's main loop, and when it ends.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use super::{
    BinlogSource,
    sequencer::Sequencer,
    server::Server,
    snapshot::Snapshots,
    state::State,
    transactions::{Step, Transactions},
    views::OldViews,
};
use crate::{
    config::SnapshotConfig,
    model::{CommitTs, Flag, Mark, Outlet, Progress, Result, lock, unless_panic},
    mysql::Coordinates,
    source::Scope,
};

const IDLE_TICK: Duration = Duration::from_secs(60);
/// A transaction can reach the binlog this long after the time that it is stamped with.
const COMMIT_DELAY_MILLIS: u64 = 5000;

/// One stretch of streaming.
pub(crate) struct Run {
    pub(crate) scope: Scope,
    /// The marks that an earlier run made beyond the start.
    pub(crate) marks: Vec<Mark>,
    /// Ends once every transaction up to this ts is sent.
    pub(crate) target_ts: Option<CommitTs>,
    /// Ends once it is here, and no snapshot is left to read.
    pub(crate) until: Option<Coordinates>,
    /// Once it is raised, `until` is where the binlog ends then.
    pub(crate) winds_up: Arc<Flag>,
    /// Absent for a replay, which must make no choice of its own: no snapshot, no idle time.
    pub(crate) live: Option<SnapshotConfig>,
    pub(crate) progress: Arc<Progress>,
}

impl BinlogSource {
    /// Streams from `state`, and returns the last position sent. After an error too, every whole
    /// transaction before it has been sent.
    pub(crate) fn stream(&self, state: State, run: &Run, outlet: &dyn Outlet) -> Result<State> {
        if self.server().is_none() && state.place.at > self.logs.end()? {
            tracing::info!("there is nothing to read: the files end before {state}");
            return Ok(state);
        }
        let reader = self.logs.open(&state.place, true)?;
        let dialect = state.tables.catalog().dialect();
        let mut reader =
            Transactions::new(&self.logs, reader, &state.place, dialect, Some(&self.spool));
        let sequencer = Mutex::new(Sequencer::new(self, state, run, outlet)?);
        let live = self.server().zip(run.live.as_ref());
        let snapshots = live.map(|(server, config)| {
            Snapshots::new(server, config, &sequencer, outlet, &run.progress)
        });

        let streamed = std::thread::scope(|threads| {
            let mut idle =
                IdleClock { server: live.map(|(server, _)| server), last_tick: Instant::now() };
            let mut until = run.until.clone();
            let mut views = live.map(|(server, _)| OldViews::new(server));
            let follow = || loop {
                if until.is_none() && run.winds_up.is_raised() {
                    until = Some(self.logs.end()?);
                }
                {
                    let mut sequencer = lock(&sequencer);
                    let mut is_reading = match &mut views {
                        Some(views) => views.tend(&mut sequencer)?,
                        None => false,
                    };
                    is_reading |= match &snapshots {
                        Some(snapshots) => snapshots.tend(&mut sequencer, threads)?,
                        None => false,
                    };
                    if outlet.wants_to_stop() || sequencer.has_reached_target() {
                        return Ok(());
                    }
                    if !is_reading
                        && until.as_ref().is_some_and(|end| sequencer.state.place.at >= *end)
                    {
                        return idle.start(&mut sequencer);
                    }
                }
                let step = reader.next()?;
                let mut sequencer = lock(&sequencer);
                match &step {
                    Step::End => return Ok(()),
                    Step::Heartbeat => {
                        run.progress.heartbeats.add(1);
                        idle.tick(&mut sequencer, run)?;
                        run.progress.note_idle(sequencer.state.ts);
                    }
                    Step::Transaction => {
                        if let Some(snapshots) = &snapshots {
                            snapshots.begin_those_before(reader.position(), &mut sequencer)?;
                        }
                        run.progress.note_reading(reader.transaction().commit_millis());
                    }
                    _ => {}
                }
                if !sequencer.has_reached_target() {
                    sequencer.take(&step, &reader)?;
                }
            };
            let followed = unless_panic("the binlog's reader", follow);
            // At a target, snapshots that have begun are let finish.
            snapshots.iter().for_each(|snapshots| snapshots.close(followed.is_ok()));
            followed
        });
        let mut sequencer = lock(&sequencer);
        let sent = sequencer.send();
        streamed.and(snapshots.as_ref().map_or(Ok(()), Snapshots::outcome)).and(sent)?;
        Ok(sequencer.state.clone())
    }
}

/// Moves time on while a live server has nothing to send, so that checkpoints do not stall.
struct IdleClock<'a> {
    server: Option<&'a Server>,
    last_tick: Instant,
}

impl IdleClock<'_> {
    fn safe_ts(&self) -> Option<CommitTs> {
        self.server.map(|server| {
            CommitTs::from_millis(server.now_millis().saturating_sub(COMMIT_DELAY_MILLIS))
        })
    }

    /// Gives a first ts to a feed that has met no transaction yet.
    fn start(&self, sequencer: &mut Sequencer<'_>) -> Result<()> {
        let ts = self.safe_ts().filter(|_| sequencer.state.ts == CommitTs::ZERO);
        ts.map_or(Ok(()), |ts| sequencer.idle_until(ts))
    }

    fn tick(&mut self, sequencer: &mut Sequencer<'_>, run: &Run) -> Result<()> {
        let Some(ts) = self.safe_ts() else { return Ok(()) };
        if self.last_tick.elapsed() < IDLE_TICK && run.target_ts.is_none_or(|target| ts < target) {
            return self.start(sequencer);
        }
        self.last_tick = Instant::now();
        sequencer.idle_until(ts)
    }
}
