//! What the page shows of each feed, all of it from memory.

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Moment,
    series::{Sampler, lag_of},
};
use crate::{
    config::{FeedConfig, Format, SinkUri},
    lake::Totals,
    maintenance,
    model::{CommitTs, clock},
    server::feeds::{Feeds, Hosted, State},
};

#[derive(Serialize, JsonSchema)]
pub(super) struct Overview {
    version: &'static str,
    /// The page goes by this clock, not the browser's.
    now: u64,
    feeds: Vec<Feed>,
}

#[derive(Serialize, JsonSchema)]
struct Feed {
    namespace: String,
    id: String,
    state: State,
    source: String,
    sink: String,
    sink_kind: Option<&'static str>,
    format: Option<&'static str>,
    checkpoint: Option<Moment>,
    exported: Totals,
    snapshot: Option<Snapshot>,
    error: Option<LastError>,
    upkeep: Vec<Upkeep>,
    lag: Option<f64>,
    rows_per_second: f32,
    bytes_per_second: f32,
}

#[derive(Serialize, JsonSchema)]
struct Snapshot {
    tables_left: u64,
    rows: u64,
    rows_estimated: u64,
}

#[derive(Serialize, JsonSchema)]
struct LastError {
    time: u64,
    message: String,
    remedy: String,
}

#[derive(Serialize, JsonSchema)]
struct Upkeep {
    task: &'static str,
    schedule: String,
    next: Option<i64>,
}

impl Overview {
    pub(super) fn of(feeds: &Feeds, sampler: &Sampler) -> Self {
        let default_source = feeds.default_source.as_ref().map_or("", |source| &source.shown);
        Self {
            version: env!("CARGO_PKG_VERSION"),
            now: clock::unix_millis(),
            feeds: feeds.all().iter().map(|feed| Feed::of(feed, default_source, sampler)).collect(),
        }
    }
}

impl Feed {
    fn of(feed: &Hosted, default_source: &str, sampler: &Sampler) -> Self {
        let (record, job, status, progress) =
            (feed.record(), feed.job(), feed.status(), &feed.progress);
        let (definition, config) = (&record.definition, job.as_ref().map(|job| &job.config));
        let source = definition.source_uri.as_ref().map_or(default_source, |uri| uri.as_str());
        let is_live = status.state.is_running();
        let tables_left = progress.snapshot_tables_left.get();
        let error = status.error().or(status.failure.as_ref()).or(status.warning.as_ref());
        let latest = sampler.latest(&feed.name);
        Self {
            namespace: feed.name.namespace.clone(),
            id: feed.name.id.clone(),
            state: status.state,
            source: without_parameters(source),
            sink: without_parameters(definition.sink_uri.as_str()),
            sink_kind: config.map(|config| match config.sink {
                SinkUri::Store(_) => "lake",
                SinkUri::Mysql(_) => "mysql",
                SinkUri::Kafka(_) => "kafka",
            }),
            format: config.and_then(format_of),
            checkpoint: (status.checkpoint_ts > CommitTs::ZERO)
                .then(|| status.checkpoint_ts.into()),
            exported: Totals {
                files: progress.files_published.get(),
                rows: progress.rows_published.get(),
                bytes: progress.bytes_published.get(),
            },
            snapshot: (is_live && tables_left > 0).then(|| Snapshot {
                tables_left,
                rows: progress.snapshot_rows.get(),
                rows_estimated: progress.snapshot_rows_estimated.get(),
            }),
            error: error.map(|fault| LastError {
                time: fault.unix_millis,
                message: fault.cause.clone(),
                remedy: fault.remedy.clone(),
            }),
            upkeep: config.map(upkeep_of).unwrap_or_default(),
            lag: lag_of(feed).map(|lag| lag.as_secs_f64()),
            rows_per_second: latest.rows,
            bytes_per_second: latest.bytes,
        }
    }
}

fn without_parameters(uri: &str) -> String {
    uri.split_once('?').map_or(uri, |(place, _)| place).to_owned()
}

fn format_of(config: &FeedConfig) -> Option<&'static str> {
    config.sink.store().is_ok().then_some(match config.output.format {
        Format::Csv(_) => "CSV",
        Format::CanalJson(_) => "canal-json",
        Format::Parquet(_) => "Parquet",
    })
}

fn upkeep_of(config: &FeedConfig) -> Vec<Upkeep> {
    let runs = maintenance::next_runs(config).map(|(task, schedule, next)| Upkeep {
        task,
        schedule: schedule.to_string().trim_matches('\'').to_owned(),
        next: next.map(|time| time.as_millisecond()),
    });
    runs.collect()
}
