//! Kafka partitions as a feed's source.

use std::{fmt, sync::Arc};

use super::Source;
use crate::{
    config::{KafkaSourceUri, SinkUri},
    feed::{Feed, Job, Start},
    lake::Resumption,
    model::{CommitTs, Error, Outlet, Position, Progress, Result, StoredPosition, TableSchema},
    source::{
        Scope, Stretch,
        kafka::{KafkaSource, Place, Until},
    },
};

/// A source that has no position yet.
pub(in crate::feed) struct Unplaced(KafkaSource, Arc<Progress>);

struct Placed {
    source: KafkaSource,
    place: Place,
    follows: bool,
    progress: Arc<Progress>,
}

/// The ts after which a new feed begins, unless the job asks for what a topic cannot give.
pub(in crate::feed) fn check_job(job: &Job) -> Result<CommitTs> {
    let (problem, remedy) = match job.start {
        _ if job.config.redo.is_some() => {
            ("a redo log does not apply to Kafka, which is a log itself", "leave out [consistent]")
        }
        Start::Default | Start::Earliest => return Ok(CommitTs::ZERO),
        Start::Time(ts) => return Ok(ts),
        Start::At(_) | Start::After(_) => {
            ("--start-position names a place in a binlog, not in Kafka", "give --start-ts instead")
        }
    };
    Err(Error::usage(problem, remedy))
}

impl Unplaced {
    pub(super) fn open(feed: &Feed, uri: &KafkaSourceUri) -> Result<Self> {
        let job = &feed.job;
        check_job(job)?;
        if let SinkUri::Kafka(sink) = &job.config.sink
            && uri.topics.includes(&sink.default_topic)
            && sink.cluster.brokers.iter().any(|broker| uri.cluster.brokers.contains(broker))
        {
            return Err(Error::usage(
                format!("the feed would read the topic {}, which it writes", sink.default_topic),
                "give the sink a topic that the source does not name or match",
            ));
        }
        let settings = (&job.config, &job.foreign, job.schema_file.as_deref());
        let source = KafkaSource::open(uri, feed.seat.clone(), settings, &feed.runtime)?;
        Ok(Self(source, feed.progress.clone()))
    }

    pub(super) fn place(self, job: &Job, last: Option<Resumption>) -> Result<Box<dyn Source>> {
        let Self(source, progress) = self;
        let place = match last {
            None => source.begin(check_job(job)?)?,
            Some(last) => Place::restore(&last.position)?,
        };
        Ok(Box::new(Placed { source, place, follows: !job.until_caught_up, progress }))
    }
}

impl Source for Placed {
    fn position(&self) -> Arc<dyn Position> {
        Arc::new(self.place.clone())
    }

    fn tables(&self, _: &Scope) -> Vec<Arc<TableSchema>> {
        Vec::new()
    }

    fn restore(&mut self, position: &StoredPosition) -> Result<()> {
        self.place = Place::restore(position)?;
        self.source.add_partitions(&mut self.place)
    }

    /// Only a lake has a directory for each version, and workers cannot change its settings.
    fn begin_new_versions(&mut self) {}

    fn rescope(&mut self, _: &Scope, _: &Scope) -> Result<()> {
        Ok(())
    }

    fn preview(&self, stretch: &Stretch, outlet: &dyn Outlet) -> Result<()> {
        self.source.stream(self.place.clone(), (stretch, Until::Replayed), outlet).map(drop)
    }

    fn stream(&mut self, stretch: &Stretch, outlet: &dyn Outlet) -> Result<()> {
        let until = if self.follows && stretch.is_live { Until::Stopped } else { Until::CaughtUp };
        self.place = self.source.stream(self.place.clone(), (stretch, until), outlet)?;
        Ok(())
    }
}

/// The sink's last commit comes after the source has ended.
impl Drop for Placed {
    fn drop(&mut self) {
        self.source.tell_group(CommitTs(self.progress.checkpoint_ts.get()), true);
    }
}

impl fmt::Display for Placed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.fmt(f)
    }
}
