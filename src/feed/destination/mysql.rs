//! Another server as a feed's destination.

use std::{fmt, sync::Arc};

use super::{Destination, Unclaimed};
use crate::{
    config::{BinlogUri, MysqlSink, SourceUri},
    feed::{Feed, Finding, inbox::Mailbox, source::Source},
    lake::{Resumption, Settings, WriterId},
    model::{CommitTs, Error, Mark, Result, TableName, TableSchema},
    sink::mysql::{Target, Writer, losses},
    source::Stretch,
};

pub(super) struct MysqlEnd(Target);

impl MysqlEnd {
    pub(super) fn open(
        feed: &Feed,
        config: &MysqlSink,
        findings: &mut Vec<Finding>,
    ) -> Result<Self> {
        let mut target = Target::open(config, &feed.job.changefeed_id)?;
        let source = match &feed.job.source {
            SourceUri::Binlog(BinlogUri::Server(server)) => Some(server),
            _ => None,
        };
        findings.extend(target.check_server(source)?.into_iter().map(Finding::Problem));
        Ok(Self(target))
    }
}

impl Unclaimed for MysqlEnd {
    fn peek(&self) -> Option<Resumption> {
        self.0.resumption()
    }

    fn mailbox(&self) -> Option<Mailbox> {
        Some(Mailbox::Mysql(self.0.requests().into()))
    }

    fn living(&self, _: &Feed) -> Result<Vec<(TableName, String)>> {
        Ok(self.0.living())
    }

    fn check_tables(&mut self, tables: &[Arc<TableSchema>]) -> Result<Vec<Finding>> {
        let warnings = losses(tables.iter().map(|table| &**table)).into_iter().map(|loss| {
            let remedy =
                "if those columns hold such values and they matter, store them in binary columns";
            Finding::Warning(Error::usage(format!("the target does not get {loss}"), remedy))
        });
        Ok(self.0.check_tables(tables)?.into_iter().map(Finding::Problem).chain(warnings).collect())
    }

    fn claim(mut self: Box<Self>, _: &Feed, writer: &mut WriterId) -> Result<Box<dyn Destination>> {
        self.0.claim(writer)?;
        Ok(self)
    }
}

impl Destination for MysqlEnd {
    fn resumption(&self, _: &Feed) -> Result<Option<Resumption>> {
        Ok(self.0.resumption())
    }

    fn recover(&mut self, _: &Feed, source: &mut dyn Source, _: &Settings) -> Result<()> {
        if !source.is_another_server() {
            return source.find_again();
        }
        source.fail_over(&self.0.origins(), self.0.highest_ts().unwrap_or_default())?;
        tracing::warn!("the server has changed; going on by GTID, from its {source}");
        self.0.fail_over();
        Ok(())
    }

    fn break_off(&mut self, _: &Feed, after: CommitTs) -> Result<Option<CommitTs>> {
        let highest = self.0.highest_ts().or(self.0.is_failing_over().then_some(after));
        self.0.break_off();
        Ok(highest)
    }

    fn marks(&self) -> Vec<Mark> {
        self.0.marks().to_vec()
    }

    fn highest_ts(&self) -> Option<CommitTs> {
        self.0.highest_ts()
    }

    fn is_failing_over(&self) -> bool {
        self.0.is_failing_over()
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

impl fmt::Display for MysqlEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
