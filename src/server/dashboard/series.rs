//! Each feed's lag and throughput over the last day, in a fixed amount of memory.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{MissedTickBehavior, interval};

use crate::{
    model::{clock, lock},
    server::feeds::{FeedName, Feeds, Hosted, State},
};

const TICK: Duration = Duration::from_secs(2);
/// In each span.
const POINTS: usize = 150;
/// A feed publishes every few seconds, so a point that covered fewer would be a spike or nothing.
const FEWEST_TICKS: usize = 5;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub(super) enum Span {
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    Hour,
    #[serde(rename = "24h")]
    Day,
}

impl Span {
    const ALL: [Self; 3] = [Self::FiveMinutes, Self::Hour, Self::Day];

    const fn ticks_per_point(self) -> usize {
        let minutes = match self {
            Self::FiveMinutes => 5,
            Self::Hour => 60,
            Self::Day => 24 * 60,
        };
        minutes * 60 / TICK.as_secs() as usize / POINTS
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct SeriesReply {
    /// How many points fill the span.
    length: usize,
    /// Oldest first.
    points: Vec<Point>,
}

/// What happened in the ticks up to `time`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(super) struct Point {
    time: u64,
    /// The highest, in seconds.
    lag: Option<f32>,
    /// For each second.
    pub(super) rows: f32,
    pub(super) bytes: f32,
}

/// A feed's counters at one tick.
#[derive(Clone, Copy)]
struct Sample {
    time: u64,
    lag: Option<f32>,
    rows: u64,
    bytes: u64,
}

#[derive(Default)]
struct Series {
    /// Enough for one point of the longest span.
    samples: VecDeque<Sample>,
    ticks: usize,
    spans: [VecDeque<Point>; Span::ALL.len()],
}

impl Series {
    fn add(&mut self, sample: Sample) {
        push(&mut self.samples, sample, Span::Day.ticks_per_point() + 1);
        for span in Span::ALL {
            if self.ticks > 0 && self.ticks.is_multiple_of(span.ticks_per_point()) {
                let point = self.over_last(span.ticks_per_point().max(FEWEST_TICKS));
                push(&mut self.spans[span as usize], point, POINTS);
            }
        }
        self.ticks += 1;
    }

    fn over_last(&self, ticks: usize) -> Point {
        let window = self.samples.range(self.samples.len().saturating_sub(ticks + 1)..);
        let (Some(first), Some(last)) = (window.clone().next(), self.samples.back()) else {
            return Point::default();
        };
        // The wall clock can be set back.
        let seconds = Duration::from_millis(last.time.saturating_sub(first.time)).max(TICK);
        let rate = |from: u64, to: u64| to.saturating_sub(from) as f32 / seconds.as_secs_f32();
        Point {
            time: last.time,
            lag: window.skip(1).filter_map(|sample| sample.lag).reduce(f32::max),
            rows: rate(first.rows, last.rows),
            bytes: rate(first.bytes, last.bytes),
        }
    }
}

fn push<T>(ring: &mut VecDeque<T>, item: T, most: usize) {
    if ring.len() == most {
        ring.pop_front();
    }
    ring.push_back(item);
}

/// A finished feed is behind in nothing, though its checkpoint grows old.
pub(super) fn lag_of(feed: &Hosted) -> Option<Duration> {
    feed.progress.lag().filter(|_| feed.status().state != State::Finished)
}

/// Each series is kept with its feed, since a new one can take the name between two ticks.
#[derive(Default)]
pub(super) struct Sampler(Mutex<BTreeMap<FeedName, (Weak<Hosted>, Series)>>);

impl Sampler {
    /// It goes on until it is dropped.
    pub(super) fn start(feeds: Arc<Feeds>) -> Arc<Self> {
        let sampler = Arc::<Self>::default();
        let weak = Arc::downgrade(&sampler);
        tokio::spawn(async move {
            let mut ticks = interval(TICK);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            while let (_, Some(sampler)) = (ticks.tick().await, weak.upgrade()) {
                sampler.sample(&feeds.all());
            }
        });
        sampler
    }

    fn sample(&self, feeds: &[Arc<Hosted>]) {
        let mut all = lock(&self.0);
        let mut earlier = std::mem::take(&mut *all);
        for feed in feeds {
            let this = Arc::downgrade(feed);
            let own = earlier.remove(&feed.name).filter(|(owner, _)| owner.ptr_eq(&this));
            let mut series = own.map(|(_, series)| series).unwrap_or_default();
            series.add(Sample {
                time: clock::unix_millis(),
                lag: lag_of(feed).map(|lag| lag.as_secs_f32()),
                rows: feed.progress.rows_read.get(),
                bytes: feed.progress.bytes_published.get(),
            });
            all.insert(feed.name.clone(), (this, series));
        }
    }

    pub(super) fn latest(&self, name: &FeedName) -> Point {
        lock(&self.0).get(name).map(|(_, own)| own.over_last(FEWEST_TICKS)).unwrap_or_default()
    }

    pub(super) fn series(&self, name: &FeedName, span: Span) -> SeriesReply {
        let points = lock(&self.0).get(name).map(|(_, own)| own.spans[span as usize].clone());
        SeriesReply { length: POINTS, points: points.unwrap_or_default().into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_span_keeps_its_length_the_mean_rates_and_the_highest_lag() {
        let (mut series, ticks) = (Series::default(), 2 * 24 * 1800);
        for tick in 0..=ticks {
            let lag = Some(if tick == ticks - 20 { 90.0 } else { 1.0 });
            // Bytes come in a burst every ten seconds.
            series.add(Sample { time: tick * 2000, lag, rows: tick * 6, bytes: tick / 5 * 70 });
        }
        for (span, seconds) in Span::ALL.into_iter().zip([300, 3600, 86_400]) {
            let points = &series.spans[span as usize];
            assert_eq!(points.len(), POINTS);
            assert_eq!((points[1].time - points[0].time) * POINTS as u64, seconds * 1000);
            assert!(points.iter().all(|point| point.rows == 3.0));
            assert_eq!(points.iter().filter_map(|point| point.lag).reduce(f32::max), Some(90.0));
        }
        assert!(series.spans[0].iter().all(|point| point.bytes == 7.0));
        assert_eq!(series.samples.len(), 289);
    }
}
