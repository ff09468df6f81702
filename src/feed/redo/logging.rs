//! The redo log as a feed's destination, and switching it on for a sink that has had none.

use std::{fmt, sync::Arc};

use super::{Logging, log_memory};
use crate::{
    config::{RedoConfig, StoreUri},
    feed::{
        Feed, Finding,
        destination::{Destination, Unclaimed},
        inbox::Mailbox,
        source::Source,
    },
    lake::{self, Resumption, Settings, WriterId},
    model::{CommitTs, Error, Mark, Result, TableSchema, lock},
    redo::{self, Head, Keeper, Writer},
    source::Stretch,
    store::Store,
};

pub(in crate::feed) struct LogEnd {
    config: RedoConfig,
    store: Store,
    resumption: Option<Resumption>,
    /// Only until the feed is under way: from then on the log does not wait for the sink.
    sink: Option<Box<dyn Unclaimed>>,
}

struct ClaimedLog {
    config: RedoConfig,
    store: Store,
    logging: Arc<Logging>,
    /// Given to `logging` on drop.
    keeper: Option<Keeper>,
    /// A sink with a past, while the log has none.
    adopted: Option<Box<dyn Destination>>,
}

impl LogEnd {
    pub(in crate::feed) fn open(
        feed: &Feed,
        config: &RedoConfig,
        probes: bool,
        findings: &mut Vec<Finding>,
    ) -> Result<Self> {
        let is_under_way =
            feed.logging.as_ref().is_some_and(|logging| logging.tail.head().is_some());
        let sink = (!is_under_way).then(|| feed.open_sink(probes, findings)).transpose()?;
        let (store, head) = feed.runtime.block_on(async {
            let store = feed.metered(redo::open_store(&config.store)).await?;
            let store = store.with_multipart(config.parts_at_once);
            let is_local = matches!(config.store, StoreUri::Local(_));
            // As for a lake, only `check` probes a directory.
            if feed.logging.is_none() || !is_under_way && !is_local {
                lake::probe(&config.store, &store).await?;
            }
            Head::find(&store).await.map(|head| (store, head))
        })?;
        let (in_sink, name) = (sink.as_ref().and_then(|sink| sink.peek()), &feed.job.config.sink);
        let resumption = match head {
            None => redo::hand_back(in_sink, name)?,
            Some(head) => {
                head.require_owner(&feed.job.changefeed_id)?;
                if sink.is_some() {
                    redo::admit(&head, in_sink.as_ref(), name)?;
                }
                Some(head.resumption())
            }
        };
        Ok(Self { config: config.clone(), store, resumption, sink })
    }
}

impl Unclaimed for LogEnd {
    fn peek(&self) -> Option<Resumption> {
        self.resumption.clone()
    }

    fn mailbox(&self) -> Option<Mailbox> {
        self.sink.as_ref()?.mailbox()
    }

    fn check_tables(&mut self, tables: &[Arc<TableSchema>]) -> Result<Vec<Finding>> {
        // A sink that is behind the log has the tables of its own time.
        let is_level = |sink: &&mut Box<dyn Unclaimed>| {
            let ts = |of: Option<&Resumption>| of.map(|of| of.position.ts);
            ts(sink.peek().as_ref()) == ts(self.resumption.as_ref())
        };
        self.sink.as_mut().filter(is_level).map_or(Ok(Vec::new()), |sink| sink.check_tables(tables))
    }

    fn claim(self: Box<Self>, feed: &Feed, writer: &mut WriterId) -> Result<Box<dyn Destination>> {
        let Self { config, store, sink, .. } = *self;
        let logging =
            feed.logging.clone().ok_or_else(|| Error::internal("a log with no reader"))?;
        let (id, tail) = (&feed.job.changefeed_id, logging.tail.clone());
        let keeper =
            feed.runtime.block_on(Keeper::claim(&store, id, writer, config.retention, tail))?;
        let sink = sink.filter(|sink| keeper.head().is_none() && sink.peek().is_some());
        let adopted = sink.map(|sink| sink.claim(feed, &mut WriterId::new())).transpose()?;
        Ok(Box::new(ClaimedLog { config, store, logging, keeper: Some(keeper), adopted }))
    }
}

impl ClaimedLog {
    fn keeper(&mut self) -> Result<&mut Keeper> {
        self.keeper.as_mut().ok_or_else(|| Error::internal("the log has no keeper"))
    }

    /// Feeds the sink directly until it has nothing beyond its position, and begins the log there.
    fn adopt(
        &mut self,
        feed: &Feed,
        sink: &mut dyn Destination,
        source: &mut dyn Source,
        stored: &Settings,
    ) -> Result<()> {
        sink.recover(feed, source, stored)?;
        let is_settled = feed.catch_up(source, sink, stored)? && !sink.is_failing_over();
        let found = sink.resumption(feed)?.filter(|_| is_settled).ok_or_else(|| {
            Error::needs_person(
                format!("the redo log cannot begin yet: {sink} holds changes beyond its position"),
                "run the feed once without [consistent], with --until-caught-up",
            )
        })?;
        tracing::info!("switching the redo log on: it begins at {source}");
        let at = source.position().to_stored()?;
        feed.runtime.block_on(self.keeper()?.adopt(&found.position, stored, at))
    }
}

impl Destination for ClaimedLog {
    fn resumption(&self, feed: &Feed) -> Result<Option<Resumption>> {
        match &self.adopted {
            Some(sink) => sink.resumption(feed),
            None => Ok(self.keeper.as_ref().and_then(Keeper::head).map(|head| head.resumption())),
        }
    }

    /// Nothing beyond the log's position counts, so a failover has nothing to recognise again.
    fn recover(&mut self, feed: &Feed, source: &mut dyn Source, stored: &Settings) -> Result<()> {
        if let Some(mut sink) = self.adopted.take() {
            return self.adopt(feed, &mut *sink, source, stored);
        }
        if !source.is_another_server() {
            return source.find_again();
        }
        source.fail_over(&[], CommitTs::ZERO)?;
        tracing::warn!("the server has changed; going on by GTID, from its {source}");
        Ok(())
    }

    fn break_off(&mut self, _: &Feed, _: CommitTs) -> Result<Option<CommitTs>> {
        match self.adopted {
            None => Ok(None),
            Some(_) => Err(Error::needs_person(
                "a redo log cannot begin while its feed moves to another place",
                "run the same command once without [consistent]; with `run`, add --until-caught-up",
            )),
        }
    }

    fn marks(&self) -> Vec<Mark> {
        Vec::new()
    }

    fn highest_ts(&self) -> Option<CommitTs> {
        None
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
        let (config, of_feed) = (self.config.clone(), &feed.job.config);
        let keeper = self.keeper()?;
        feed.runtime.block_on(keeper.begin_run(settings, source.position().to_stored()?))?;
        let memory = log_memory(of_feed.memory_quota, &config) / 2;
        let sink = Writer::new(keeper, &config, memory, &of_feed.spool);
        feed.pipe(sink, Some(&feed.stop), |outlet| source.stream(stretch, outlet))
    }
}

impl Drop for ClaimedLog {
    fn drop(&mut self) {
        *lock(&self.logging.keeper) = self.keeper.take();
    }
}

impl fmt::Display for ClaimedLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the redo log {}", self.store)
    }
}
