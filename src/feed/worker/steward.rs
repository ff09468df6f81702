//! What one worker does for the whole lake: it raises `metadata`, and runs upkeep and the catalog.
//! All of it is safe for two at once, as there may be around a rebalance.

use std::time::{Duration, Instant};

use super::Crew;
use crate::{feed::background::Background, lake::Pointers, model::Result};

const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Steward<'a> {
    crew: &'a Crew<'a>,
    /// Only while this worker is the steward.
    background: Option<Background>,
    pointers: Pointers,
    looked: Instant,
}

impl<'a> Steward<'a> {
    pub(super) fn new(crew: &'a Crew<'a>) -> Self {
        Self { crew, background: None, pointers: Pointers::default(), looked: Instant::now() }
    }

    pub(super) fn attend(&mut self, is_steward: bool) -> Result<()> {
        let Crew { feed, job, .. } = self.crew;
        if !is_steward {
            if let Some(ended) = self.background.take() {
                feed.runtime.spawn(ended.finish());
            }
            return Ok(());
        }
        if self.background.is_none() {
            self.background = Some(Background::start(job, &feed.runtime)?);
        }
        if self.looked.elapsed() >= (job.config.flush.interval / 4).min(LONGEST_PAUSE) {
            self.raise()?;
            self.looked = Instant::now();
        }
        Ok(())
    }

    fn raise(&mut self) -> Result<()> {
        let crew = self.crew;
        let enrol = async || Ok(crew.enrol().await?.lanes.len());
        crew.feed.runtime.block_on(self.pointers.raise_lake(&crew.store, enrol))
    }

    /// Every worker does this as it leaves, since its lanes may have been the slowest.
    pub(super) fn finish(mut self) -> Result<()> {
        let (feed, raised) = (self.crew.feed, self.raise());
        feed.progress.checkpoint_ts.set(self.pointers.raised().0);
        self.background.into_iter().for_each(|ended| feed.runtime.block_on(ended.finish()));
        raised
    }
}
