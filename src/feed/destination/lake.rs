//! A lake as a feed's destination.

use std::fmt;

use super::{Destination, Unclaimed};
use crate::{
    config::StoreUri,
    feed::{Feed, inbox::Mailbox, source::Source},
    lake::{self, Draft, Failover, History, Lane, Payloads, Resumption, Settings, WriterId},
    model::{CommitTs, Mark, Result, TableName},
    sink::storage::{Rebuild, Writer},
    source::{Scope, Stretch},
    store::Store,
};

pub(super) struct LakeEnd {
    store: Store,
    resumption: Option<Resumption>,
}

struct ClaimedLake {
    store: Store,
    lane: Lane,
    /// For the next commit.
    broken_off: Option<Failover>,
}

impl LakeEnd {
    pub(super) fn open(feed: &Feed, uri: &StoreUri, probes: bool) -> Result<Self> {
        feed.runtime.block_on(async {
            let store = feed.metered(lake::open_lane_store(uri, feed.lane())).await?;
            let store = store.with_multipart(feed.job.config.flush.parts_at_once);
            if probes {
                lake::probe(uri, &store).await?;
            }
            let resumption = Lane::peek_at(&store, feed.lane(), &feed.job.changefeed_id).await?;
            Ok(Self { store, resumption })
        })
    }
}

impl Unclaimed for LakeEnd {
    fn peek(&self) -> Option<Resumption> {
        self.resumption.clone()
    }

    fn mailbox(&self) -> Option<Mailbox> {
        Some(Mailbox::Lake(self.store.clone()))
    }

    fn living(&self, feed: &Feed) -> Result<Vec<(TableName, String)>> {
        match feed.runtime.block_on(History::read(&self.store)) {
            // A feed runs without its manifests, so the loss of one must not bar its way on.
            Err(error) if !error.is_transient() => {
                tracing::warn!("{}; going by the tables of the feed's position", error.cause());
                Ok(Vec::new())
            }
            history => Ok(history?.living()),
        }
    }

    fn claim(self: Box<Self>, feed: &Feed, writer: &mut WriterId) -> Result<Box<dyn Destination>> {
        let (job, store) = (&feed.job, self.store);
        let claim = Lane::claim_at(
            &store,
            feed.lane(),
            &job.changefeed_id,
            writer,
            job.config.flush.worker_count,
        );
        let lane = feed.runtime.block_on(claim)?;
        Ok(Box::new(ClaimedLake { store, lane, broken_off: None }))
    }
}

impl Destination for ClaimedLake {
    fn resumption(&self, feed: &Feed) -> Result<Option<Resumption>> {
        feed.runtime.block_on(self.lane.resumption())
    }

    /// Finishes the last commit.
    fn recover(&mut self, feed: &Feed, source: &mut dyn Source, stored: &Settings) -> Result<()> {
        let lane = &mut self.lane;
        let missing = feed.runtime.block_on(lane.missing_files())?;
        if source.is_another_server() {
            let withdrawn = feed.runtime.block_on(lane.abandon(&missing))?;
            let failover = Some(Failover { after: source.position().ts(), withdrawn });
            let published = lane.state().ahead.iter().chain(&lane.state().foreign);
            let published: Vec<_> = published.filter_map(|reach| reach.origin.as_ref()).collect();
            source.fail_over(&published, lane.state().highest_ts().unwrap_or_default())?;
            tracing::warn!("the server has changed; going on by GTID, from its {source}");
            let draft = Draft::at(source.position().to_stored()?);
            return self.commit(feed, Draft { failover, ..draft });
        }
        source.find_again()?;
        let mut rebuilt = Payloads::new();
        if let Some(last) = missing.iter().map(|file| file.last.ts).max() {
            tracing::info!(
                "rebuilding {} files that were announced before the last run ended",
                missing.len()
            );
            let stretch = &feed.replay(self, Scope::new(&stored.selection)?, Some(last));
            let sink = Rebuild::new(missing, &stored.output, self.lane.state())?;
            // It is short, and half of it is of no use, so a request to stop waits for it.
            rebuilt = feed.pipe(sink, None, |outlet| source.preview(stretch, outlet))?;
        }
        feed.runtime.block_on(self.lane.finish_last_commit(rebuilt))
    }

    fn break_off(&mut self, feed: &Feed, after: CommitTs) -> Result<Option<CommitTs>> {
        let missing = feed.runtime.block_on(self.lane.missing_files())?;
        let withdrawn = feed.runtime.block_on(self.lane.abandon(&missing))?;
        let traces = missing.iter().map(|file| file.last.ts).chain(self.highest_ts());
        let highest = traces.chain(self.is_failing_over().then_some(after)).max();
        self.broken_off = highest.map(|_| Failover { after, withdrawn });
        Ok(highest)
    }

    fn marks(&self) -> Vec<Mark> {
        if self.broken_off.is_some() { Vec::new() } else { self.lane.state().marks.clone() }
    }

    fn highest_ts(&self) -> Option<CommitTs> {
        self.lane.state().highest_ts()
    }

    fn is_failing_over(&self) -> bool {
        !self.lane.state().foreign.is_empty()
    }

    fn write(
        &mut self,
        feed: &Feed,
        source: &mut dyn Source,
        settings: &Settings,
        stretch: &Stretch,
    ) -> Result<()> {
        if self.broken_off.is_none() {
            feed.runtime.block_on(self.lane.check_no_failover(settings))?;
        }
        feed.runtime.block_on(self.lane.adopt(settings))?;
        let (start, checkpoint_ts) = (source.position(), source.position().checkpoint_ts());
        let (failover_ended, failover) = (self.broken_off.is_some(), self.broken_off.take());
        let draft = Draft::at(start.to_stored()?);
        self.commit(feed, Draft { checkpoint_ts, failover, failover_ended, ..draft })?;
        let config = &feed.job.config;
        // The rest is for the spool, prepared transactions, and rows on their way here.
        let memory = (config.memory_quota / 4 * 3) as usize;
        let sink = Writer::new(
            &mut self.lane,
            start,
            &settings.output,
            &config.flush,
            memory,
            feed.progress.clone(),
        )?;
        feed.pipe(sink, Some(&feed.stop), |outlet| source.stream(stretch, outlet))
    }
}

impl ClaimedLake {
    fn commit(&mut self, feed: &Feed, draft: Draft) -> Result<()> {
        let (checkpoint_ts, resume_ts) = (draft.checkpoint_ts, draft.resume.ts);
        feed.runtime.block_on(self.lane.commit(draft, |_| Ok(Default::default())))?;
        feed.progress.checkpoint_ts.set(checkpoint_ts.0);
        feed.progress.resume_ts.set(resume_ts.0);
        Ok(())
    }
}

impl fmt::Display for ClaimedLake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store.fmt(f)
    }
}
