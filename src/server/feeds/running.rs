//! Starts and stops a feed's run, and records how it ended.

use std::{convert::Infallible, mem, sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::{
    Definition, FeedName, Feeds, Hosted, Record, State,
    apart::{on_thread, span, with_feed},
    hosted::{Run, Turn},
};
use crate::{
    config::SinkUri,
    feed::{Backfill, Job, Start},
    model::{Error, Fault, Flag, Result, clock, lock},
};

/// How long anyone waits for a feed to publish what it has read.
const HALT_TIME: Duration = Duration::from_secs(60);

impl Turn {
    /// False if the run has yet to end. It goes on ending.
    pub(super) async fn halt(&mut self) -> bool {
        if let Some(run) = &mut self.run {
            run.is_asked_to_stop.raise();
            run.stop.raise();
            if timeout(HALT_TIME, &mut run.task).await.is_err() {
                return false;
            }
        }
        self.run = None;
        true
    }
}

impl Feeds {
    pub(super) async fn load(&self, name: &FeedName, definition: &Definition) -> Result<Job> {
        let (own_name, definition, default) =
            (name.clone(), definition.clone(), self.default_source.clone());
        on_thread(name, move || definition.to_job(&own_name, default.as_deref())).await
    }

    /// Stores the change, and then shows it. The caller has the feed's turn.
    pub(super) async fn change(
        &self,
        feed: &Hosted,
        change: impl FnOnce(&mut Record),
    ) -> Result<()> {
        let mut record = Record::clone(&feed.record());
        record.checkpoint_ts = feed.status().checkpoint_ts;
        change(&mut record);
        let saved = self.records.save(record).await?;
        lock(&feed.known).record = saved.into();
        Ok(())
    }

    /// The sink has the true one, so a failure is only logged.
    pub(super) async fn store_checkpoint(&self, feed: &Hosted, turn: &Turn) {
        if !turn.is_removed && feed.status().checkpoint_ts != feed.record().checkpoint_ts {
            self.store_anew(feed).await;
        }
    }

    async fn store_anew(&self, feed: &Hosted) {
        if let Err(error) = self.change(feed, |_| {}).await {
            span(&feed.name).in_scope(|| tracing::warn!("{error}"));
        }
    }

    pub(super) async fn recover_one(self: &Arc<Self>, feed: &Arc<Hosted>) {
        let mut turn = feed.turn.lock().await;
        if turn.is_removed || turn.run.is_some() {
            return;
        }
        let record = feed.record();
        match (self.load(&feed.name, &record.definition).await, record.state) {
            (Ok(job), State::Normal) => {
                // A server that still runs the feed is about to be fenced, and must not store that.
                self.store_anew(feed).await;
                self.start(feed, &mut turn, job);
            }
            (Ok(job), _) => lock(&feed.known).job = Some(job.into()),
            // Not stored, so that the feed runs once the server is started with what it lacked.
            (Err(error), State::Normal) => {
                span(&feed.name).in_scope(|| tracing::error!("{error}"));
                show(feed, State::Failed, Some(Fault::now(&error)));
            }
            (Err(error), _) => span(&feed.name).in_scope(|| tracing::warn!("{error}")),
        }
    }

    pub(super) fn start(self: &Arc<Self>, feed: &Arc<Hosted>, turn: &mut Turn, mut job: Job) {
        if self.is_closing() {
            return;
        }
        // Should the sink have lost its checkpoint, "now" would leave changes out.
        if matches!((&job.start, job.backfill), (Start::Default, Backfill::None)) {
            job.start = feed.going_on(&job).map_or(job.start, Start::Time);
        }
        lock(&feed.known).job = Some(job.clone().into());
        feed.progress.forget_fault();
        let [stop, is_asked_to_stop] = [(); 2].map(|()| Arc::new(Flag::default()));
        let parts = (job, feed.progress.clone(), stop.clone());
        let (feeds, own, asked) = (self.clone(), feed.clone(), is_asked_to_stop.clone());
        let run = async move {
            let outcome = tokio::select! {
                outcome = with_feed(&own.name, parts, |feed| feed.expecting_outages().run()) => outcome,
                never = watch_activity(&own) => match never {},
            };
            match &outcome {
                Ok(()) => tracing::info!("the feed has stopped"),
                Err(error) => log_failure(&own, error),
            }
            // Whoever halts this task has the turn meanwhile, so another task must wait for it.
            tokio::spawn(
                async move { feeds.settle(&own, &asked, outcome).await }.in_current_span(),
            );
        };
        let task = tokio::spawn(run.instrument(span(&feed.name)));
        turn.run = Some(Run { is_asked_to_stop, stop, task });
    }

    async fn settle(&self, feed: &Hosted, is_asked_to_stop: &Flag, outcome: Result<()>) {
        let _turn = feed.turn.lock().await;
        if is_asked_to_stop.is_raised() {
            return;
        }
        let failure = outcome.err().as_ref().map(Fault::now);
        let state = if failure.is_some() { State::Failed } else { State::Finished };
        let end = |record: &mut Record| (record.state, record.failure) = (state, failure.clone());
        if let Err(error) = self.change(feed, end).await {
            tracing::error!("the feed will run again when the server next starts: {error}");
            show(feed, state, failure);
        }
    }
}

async fn watch_activity(feed: &Hosted) -> Infallible {
    let mut seen = None;
    loop {
        let rows = Some(feed.progress.rows_published.get());
        if mem::replace(&mut seen, rows) != rows {
            feed.last_active_millis.set(clock::unix_millis());
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// Without storing it.
fn show(feed: &Hosted, state: State, failure: Option<Fault>) {
    let record = &mut lock(&feed.known).record;
    let record = Arc::make_mut(record);
    (record.state, record.failure) = (state, failure);
}

fn log_failure(feed: &Hosted, error: &Error) {
    // A target's error can name a row's key, which no log may hold.
    if feed.job().is_some_and(|job| matches!(job.config.sink, SinkUri::Mysql(_))) {
        tracing::error!("the feed has failed; `lakefeed changefeed query` says why");
    } else {
        tracing::error!("{error}");
    }
}
