//! The metrics of feeds. They are read from each feed's progress when they are asked for.

use std::{fmt, sync::Arc};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet},
    metrics::MetricType,
};

use crate::{
    model::{CommitTs, Counter, LATENCY_SECONDS, Operation, Progress, Timings},
    server::feeds::{FeedName, State},
};

const STATES: [State; 5] =
    [State::Normal, State::Warning, State::Stopped, State::Failed, State::Finished];

/// A name, its help, and how to read it.
type Metric<F> = (&'static str, &'static str, F);
type Count = fn(&Progress) -> &Counter;
type Seconds = fn(&Watched) -> Option<f64>;

#[rustfmt::skip]
const COUNTERS: [Metric<Count>; 6] = [
    ("rows_read", "Rows that the sink has taken in, published or not.", |of| &of.rows_read),
    ("rows_published", "Rows that are durable in the sink.", |of| &of.rows_published),
    ("files_published", "Data files published in a lake.", |of| &of.files_published),
    ("published_bytes", "The size of those files.", |of| &of.bytes_published),
    ("snapshot_rows", "Rows that snapshots have read.", |of| &of.snapshot_rows),
    ("retries", "Times that the feed has started over after an error.", |of| &of.retries),
];

#[rustfmt::skip]
const GAUGES: [Metric<Count>; 3] = [
    ("snapshot_tables_left", "Tables that await their snapshots.", |of| &of.snapshot_tables_left),
    ("buffered_bytes", "Rows that the sink holds in memory.", |of| &of.buffered_bytes),
    ("memory_quota_bytes", "The feed's memory-quota.", |of| &of.memory_quota),
];

/// Each is left out while it is not known.
#[rustfmt::skip]
const TIMES: [Metric<Seconds>; 5] = [
    ("checkpoint_timestamp_seconds", "The time of the checkpoint.",
        |feed| (feed.checkpoint_ts > CommitTs::ZERO).then(|| feed.checkpoint_ts.millis() as f64 / 1000.0)),
    ("lag_seconds", "The age of the oldest change that the sink may lack.",
        |feed| Some(feed.unfinished()?.lag()?.as_secs_f64())),
    ("redo_lag_seconds", "The age of the oldest change that the redo log may lack.",
        |feed| Some(feed.unfinished()?.redo_lag()?.as_secs_f64())),
    ("source_retention_seconds", "How long the source keeps its binlog.",
        |feed| Some(feed.unfinished()?.retention()?.as_secs_f64())),
    ("source_purge_in_seconds", "Time left before the source may purge the resume position.",
        |feed| Some(feed.unfinished()?.time_to_purge()?.as_secs_f64())),
];

pub(super) struct Watched {
    pub(super) name: FeedName,
    pub(super) state: State,
    pub(super) checkpoint_ts: CommitTs,
    pub(super) progress: Arc<Progress>,
}

impl Watched {
    /// A feed that has reached its end is behind in nothing, and needs no binlog.
    fn unfinished(&self) -> Option<&Progress> {
        (self.state != State::Finished).then_some(&self.progress)
    }

    fn labels(&self) -> [(&str, &str); 2] {
        [("namespace", &self.name.namespace), ("changefeed", &self.name.id)]
    }
}

pub(super) struct FeedMetrics(pub(super) Vec<Watched>);

impl FeedMetrics {
    fn encode_states(&self, mut family: MetricEncoder) -> fmt::Result {
        for feed in &self.0 {
            for state in STATES {
                let labels = (feed.labels(), [("state", state.name())]);
                family.encode_family(&labels)?.encode_gauge(&u64::from(feed.state == state))?;
            }
        }
        Ok(())
    }

    fn encode_requests(
        &self,
        mut family: MetricEncoder,
        encode: fn(MetricEncoder, &Timings) -> fmt::Result,
    ) -> fmt::Result {
        for feed in &self.0 {
            for operation in Operation::ALL {
                let labels = (feed.labels(), [("operation", operation.name())]);
                encode(family.encode_family(&labels)?, feed.progress.store_requests.of(operation))?;
            }
        }
        Ok(())
    }
}

impl Collector for FeedMetrics {
    fn encode(&self, mut all: DescriptorEncoder) -> fmt::Result {
        use MetricType::{Counter, Gauge, Histogram};
        let help = "1 for the state that the feed is in.";
        self.encode_states(all.encode_descriptor("feed_state", help, None, Gauge)?)?;
        for (name, help, read) in TIMES {
            let mut family = all.encode_descriptor(name, help, None, Gauge)?;
            for (feed, seconds) in self.0.iter().filter_map(|feed| Some((feed, read(feed)?))) {
                family.encode_family(&feed.labels())?.encode_gauge(&seconds)?;
            }
        }
        for (name, help, read) in GAUGES {
            let mut family = all.encode_descriptor(name, help, None, Gauge)?;
            for feed in &self.0 {
                family.encode_family(&feed.labels())?.encode_gauge(&read(&feed.progress).get())?;
            }
        }
        for (name, help, read) in COUNTERS {
            let mut family = all.encode_descriptor(name, help, None, Counter)?;
            for feed in &self.0 {
                encode_count(family.encode_family(&feed.labels())?, read(&feed.progress))?;
            }
        }
        let help = "Requests to a store that failed, after the client's own retries.";
        let errors = all.encode_descriptor("store_request_errors", help, None, Counter)?;
        self.encode_requests(errors, |series, timings| encode_count(series, &timings.errors))?;
        let help = "How long requests to a store took, with the client's own retries.";
        let times =
            all.encode_descriptor("store_request_duration_seconds", help, None, Histogram)?;
        self.encode_requests(times, encode_timings)
    }
}

impl fmt::Debug for FeedMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(Watched::labels)).finish()
    }
}

fn encode_count(mut series: MetricEncoder, counter: &Counter) -> fmt::Result {
    series.encode_counter::<NoLabelSet, _, u64>(&counter.get(), None)
}

fn encode_timings(mut series: MetricEncoder, timings: &Timings) -> fmt::Result {
    let bounds = LATENCY_SECONDS.into_iter().chain([f64::INFINITY]);
    let buckets = Vec::from_iter(bounds.zip(timings.buckets.iter().map(Counter::get)));
    let count = buckets.iter().map(|(_, count)| count).sum();
    series.encode_histogram::<NoLabelSet>(timings.micros.get() as f64 / 1e6, count, &buckets, None)
}
