//! What a feed needs of the place where its changes end up, and which place a job names.

#[cfg(feature = "kafka")]
mod kafka;
mod lake;
mod mysql;

use std::{fmt::Display, sync::Arc};

use super::{Feed, Finding, inbox::Mailbox, source::Source};
use crate::{
    config::SinkUri,
    lake::{Resumption, Settings, WriterId},
    model::{CommitTs, Mark, Result, TableName, TableSchema},
    source::Stretch,
};
use lake::LakeEnd;
use mysql::MysqlEnd;

/// A destination that has been reached, and to which nothing has been written. Every method
/// blocks, here and below.
pub(super) trait Unclaimed {
    /// Where the feed would resume. It disturbs no running writer.
    fn peek(&self) -> Option<Resumption>;

    /// Nothing while the sink is not at hand.
    fn mailbox(&self) -> Option<Mailbox>;

    /// The definition of each table that it has, also beyond its position.
    fn living(&self, _feed: &Feed) -> Result<Vec<(TableName, String)>> {
        Ok(Vec::new())
    }

    /// What stands in the way of these tables, which are as the transform leaves them.
    fn check_tables(&mut self, _tables: &[Arc<TableSchema>]) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    /// Fences every earlier writer. One that claims again after a fault does not take the
    /// destination back from a newer one.
    fn claim(self: Box<Self>, feed: &Feed, writer: &mut WriterId) -> Result<Box<dyn Destination>>;
}

/// A destination that owns its checkpoint, in the hands of its one writer. It displays as its URI.
pub(super) trait Destination: Display {
    /// Where an earlier run left off, and under which settings.
    fn resumption(&self, feed: &Feed) -> Result<Option<Resumption>>;

    /// Settles what that run left half done, and finds its position at the source that is there
    /// now. `source` is at that position. It comes before any write of a feed that resumes.
    fn recover(&mut self, feed: &Feed, source: &mut dyn Source, stored: &Settings) -> Result<()>;

    /// In place of [`Self::recover`], for a source that leaps from the position at `after`: gives
    /// up all that only a replay could settle, as of the next write. If there was any such thing,
    /// returns a ts that no trace of it is above.
    fn break_off(&mut self, feed: &Feed, after: CommitTs) -> Result<Option<CommitTs>>;

    /// The source's marks beyond the position.
    fn marks(&self) -> Vec<Mark>;

    /// The highest ts beyond the position that the destination has a trace of.
    fn highest_ts(&self) -> Option<CommitTs>;

    /// Whether it holds changes from an earlier server that a replay has yet to pass.
    fn is_failing_over(&self) -> bool;

    /// Commits the source's position with the settings that apply from there, and then takes in
    /// the stretch through [`Feed::pipe`].
    fn write(
        &mut self,
        feed: &Feed,
        source: &mut dyn Source,
        settings: &Settings,
        stretch: &Stretch,
    ) -> Result<()>;
}

impl Feed {
    /// With `probes`, a store is tested by writing to it.
    pub(super) fn open_sink(
        &self,
        probes: bool,
        findings: &mut Vec<Finding>,
    ) -> Result<Box<dyn Unclaimed>> {
        Ok(match &self.job.config.sink {
            SinkUri::Store(uri) => Box::new(LakeEnd::open(self, uri, probes)?),
            SinkUri::Mysql(config) => Box::new(MysqlEnd::open(self, config, findings)?),
            #[cfg(feature = "kafka")]
            SinkUri::Kafka(config) => {
                Box::new(kafka::KafkaEnd::open(self, config, probes, findings)?)
            }
            #[cfg(not(feature = "kafka"))]
            SinkUri::Kafka(_) => return Err(crate::model::Error::internal("Kafka is not built")),
        })
    }
}
