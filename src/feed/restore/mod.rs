//! A restore is a feed into a server that ends at one time: from a lake, and then from a redo log.
//!
//! [`plan`] settles all that can be known before anything is written, [`notes`] says what will not
//! come back, and [`stage`] is the source. The target holds the restore's state only until it is
//! finished. From then on its tables are no longer the restore's to overwrite.

mod notes;
mod plan;
mod stage;

use super::{Feed, Finding, source::shaped::shape};
use crate::{
    lake::WriterId,
    model::{Error, Flag, Result, TableName},
    sink::mysql::Target,
    source::Scope,
};
pub(crate) use plan::{Plan, Request};
use stage::Staged;

impl Plan {
    /// `feed` runs [`Self::job`]. Fails if it is stopped before the end. Returns the views that the
    /// target has refused, with their statements.
    pub(crate) fn carry_out(&self, feed: &Feed) -> Result<Vec<(TableName, String)>> {
        if self.starts_over {
            self.claim(&mut WriterId::new())?.take_back()?;
        }
        let (mut has_lake, mut outcome) = (false, None);
        let attempt = |writer: &mut WriterId| {
            while !feed.was_stopped() {
                let is_interrupted = self.run_stage(feed, has_lake, writer)?;
                if is_interrupted || feed.was_stopped() {
                    continue;
                }
                if has_lake || self.log.is_none() {
                    let target = self.claim(writer)?;
                    let views = target.missing_views();
                    return target.release().map(|()| outcome = Some(views));
                }
                has_lake = true;
            }
            Ok(())
        };
        feed.retry(attempt, || feed.progress.signs_of_delivery())?;
        outcome.ok_or_else(|| {
            Error::transient("stopped before the end of the restore", "run the same command again")
        })
    }

    fn claim(&self, writer: &mut WriterId) -> Result<Target> {
        let mut target = Target::open(&self.sink, &self.job.changefeed_id)?;
        target.claim(writer).map(|()| target)
    }

    /// One life of the sink. Returns whether the log has more for another.
    fn run_stage(&self, feed: &Feed, has_lake: bool, writer: &mut WriterId) -> Result<bool> {
        let mut findings = Vec::new();
        let sink = feed.open_sink(false, &mut findings)?;
        require_sound(&mut findings)?;
        let sink = &mut *sink.claim(feed, writer)?;
        let (last, is_interrupted) = (sink.resumption(feed)?, Flag::default());
        let staged = Staged::new(self, feed, last.as_ref(), has_lake, &is_interrupted)?;
        let (job, transform) = (&self.job, self.transform()?);
        let source = &mut *shape(Box::new(staged), job, transform, last.clone(), &mut findings)?;
        if let Some(last) = &last {
            source.restore(&last.position)?;
            sink.recover(feed, source, &last.settings)?;
        }
        tracing::info!("restoring into {sink} from {source}");
        let stretch = feed.replay(sink, Scope::new(&job.config.selection)?, Some(self.goal));
        sink.write(feed, source, &plan::settings_of(&job.config), &stretch)?;
        Ok(is_interrupted.is_raised())
    }
}

/// Leaves the warnings. All problems but the last are logged.
fn require_sound(findings: &mut Vec<Finding>) -> Result<()> {
    let mut last = None;
    for finding in findings.extract_if(.., |finding| matches!(finding, Finding::Problem(_))) {
        let (Finding::Problem(error) | Finding::Warning(error)) = finding;
        last.replace(error).iter().for_each(|other| tracing::error!("{other}"));
    }
    last.map_or(Ok(()), Err)
}
