//! Kafka partitions as a source: one for a worker's lane, or all of them for any other sink.
//!
//! Each is an [`input`]. The first message tells what kind of topic it is, and so who reads on:
//! [`own`] for lakefeed's, [`watermarked`] for TiCDC's with commit ts, and [`plain`] for the rest.
//! The last two find their columns in [`tables`], and the last its ts by [`dating`]. A [`run`] makes
//! items of what they give it, and leaves the rows in a [`chunk`] for worker threads to decode.

mod chunk;
mod dating;
mod dead_letters;
mod group;
mod input;
mod message;
mod own;
mod place;
mod plain;
mod run;
mod seat;
mod tables;
mod topics;
mod watermarked;

use std::{path::Path, sync::Arc, time::Duration};

use jiff::tz::TimeZone;
use tokio::runtime::Handle;

use super::{Stretch, stored::Definitions};
use crate::{
    config::{FeedConfig, Foreign, KafkaSourceUri},
    lake::{Partition, Pointers},
    model::{CommitTs, Outlet, Result},
};
use dead_letters::DeadLetters;
pub(crate) use group::Group;
pub(crate) use place::Place;
use place::TopicKind;
use run::Run;
pub(crate) use seat::{LaneSeat, Seat};
pub(crate) use topics::Topics;

pub(crate) struct KafkaSource {
    uri: KafkaSourceUri,
    seat: Arc<Seat>,
    runtime: Handle,
    topics: Topics,
    partitions: Vec<Partition>,
    dead_letters: Option<Arc<DeadLetters>>,
    supplied: Definitions,
    zone: TimeZone,
    memory: u64,
    flush_interval: Duration,
}

/// When a reading ends by itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Until {
    Stopped,
    /// At the end that each partition had when it began.
    CaughtUp,
    /// The same, or once every row up to the target has been sent, with any later ones among them.
    Replayed,
}

impl KafkaSource {
    pub(crate) fn open(
        uri: &KafkaSourceUri,
        seat: Arc<Seat>,
        (config, foreign, schema_file): (&FeedConfig, &Foreign, Option<&Path>),
        runtime: &Handle,
    ) -> Result<Self> {
        let topics = Topics::connect(uri)?;
        let partitions = match &seat.lane {
            Some(lane) => vec![lane.partition.clone()],
            None => topics.partitions()?,
        };
        let open = |store| DeadLetters::open(store, runtime).map(Arc::new);
        Ok(Self {
            uri: uri.clone(),
            seat,
            runtime: runtime.clone(),
            topics,
            partitions,
            dead_letters: foreign.dead_letters.as_ref().map(open).transpose()?,
            supplied: Definitions::supplied(schema_file)?,
            zone: foreign.zone()?,
            memory: config.memory_quota,
            flush_interval: config.flush.interval,
        })
    }

    /// At the oldest message that is left. Nothing up to `after` is sent.
    pub(crate) fn begin(&self, after: CommitTs) -> Result<Place> {
        let floor = match &self.seat.lane {
            Some(lane) => self.runtime.block_on(Pointers::floor(&lane.store))?,
            None => CommitTs::ZERO,
        };
        let mut place = Place::new(after, floor);
        self.add_partitions(&mut place).map(|()| place)
    }

    pub(crate) fn add_partitions(&self, place: &mut Place) -> Result<()> {
        self.partitions.iter().try_for_each(|partition| self.add(place, partition))
    }

    fn add(&self, place: &mut Place, partition: &Partition) -> Result<()> {
        if place.inputs.iter().all(|input| input.partition != *partition) {
            place.add_input(partition.clone(), self.topics.bounds(partition)?.start);
        }
        Ok(())
    }

    /// Returns the last position sent.
    pub(crate) fn stream(
        &self,
        place: Place,
        (stretch, until): (&Stretch, Until),
        outlet: &dyn Outlet,
    ) -> Result<Place> {
        let mut run = Run::new(self, place, (stretch, until), outlet)?;
        if matches!(run.place.kind, None | Some(TopicKind::Plain)) {
            plain::read(&mut run)?;
        }
        match run.place.kind {
            Some(TopicKind::Own) => own::read(&mut run)?,
            Some(TopicKind::Watermarked) => watermarked::read(&mut run)?,
            None | Some(TopicKind::Plain) => {}
        }
        Ok(run.finish())
    }

    /// For a source that reads every partition. The sink has everything up to `checkpoint_ts`.
    pub(crate) fn tell_group(&self, checkpoint_ts: CommitTs, waits: bool) {
        if self.seat.lane.is_none() {
            self.topics.commit(&self.seat.durable_offsets(checkpoint_ts), waits);
        }
    }
}
