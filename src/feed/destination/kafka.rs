//! Kafka as a feed's destination.

use std::{fmt, sync::Arc};

use super::{Destination, Unclaimed};
use crate::{
    config::KafkaSink,
    feed::{Feed, Finding, inbox::Mailbox, source::Source},
    lake::{Resumption, Settings, WriterId},
    model::{CommitTs, Mark, Result, TableSchema},
    sink::kafka::{Target, Writer},
    source::Stretch,
};

pub(super) struct KafkaEnd(Target);

impl KafkaEnd {
    pub(super) fn open(
        feed: &Feed,
        config: &KafkaSink,
        probes: bool,
        findings: &mut Vec<Finding>,
    ) -> Result<Self> {
        let target = Target::open(config, &feed.job.changefeed_id, &feed.runtime)?;
        findings.extend(target.check(probes).into_iter().map(Finding::Problem));
        Ok(Self(target))
    }
}

impl Unclaimed for KafkaEnd {
    fn peek(&self) -> Option<Resumption> {
        self.0.resumption()
    }

    fn mailbox(&self) -> Option<Mailbox> {
        Some(Mailbox::Kafka(self.0.requests()))
    }

    fn check_tables(&mut self, tables: &[Arc<TableSchema>]) -> Result<Vec<Finding>> {
        Ok(self.0.check_tables(tables)?.into_iter().map(Finding::Problem).collect())
    }

    fn claim(mut self: Box<Self>, _: &Feed, writer: &mut WriterId) -> Result<Box<dyn Destination>> {
        self.0.claim(writer)?;
        Ok(self)
    }
}

/// No row or statement is ever committed beyond the position, so there is none to settle.
impl Destination for KafkaEnd {
    fn resumption(&self, _: &Feed) -> Result<Option<Resumption>> {
        Ok(self.0.resumption())
    }

    fn recover(&mut self, _: &Feed, source: &mut dyn Source, _: &Settings) -> Result<()> {
        if !source.is_another_server() {
            return source.find_again();
        }
        source.fail_over(&[], self.0.highest_ts().unwrap_or_default())?;
        tracing::warn!("the server has changed; going on by GTID, from its {source}");
        self.0.forget_marks();
        Ok(())
    }

    fn break_off(&mut self, _: &Feed, _: CommitTs) -> Result<Option<CommitTs>> {
        let highest = self.0.highest_ts();
        self.0.forget_marks();
        Ok(highest)
    }

    fn marks(&self) -> Vec<Mark> {
        self.0.marks().to_vec()
    }

    fn highest_ts(&self) -> Option<CommitTs> {
        self.0.highest_ts()
    }

    fn is_failing_over(&self) -> bool {
        false
    }

    fn write(
        &mut self,
        feed: &Feed,
        source: &mut dyn Source,
        settings: &Settings,
        stretch: &Stretch,
    ) -> Result<()> {
        let (config, progress) = (&feed.job.config, feed.progress.clone());
        let sink = Writer::new(&mut self.0, source.position(), settings, config, progress)?;
        feed.pipe(sink, Some(&feed.stop), |outlet| source.stream(stretch, outlet))
    }
}

impl fmt::Display for KafkaEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
