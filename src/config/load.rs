//! Lays the given settings over the defaults, and checks those that depend on each other.

use std::{num::NonZero, path::Path, thread, time::Duration};

use super::{
    BinaryEncoding, CanalOptions, ColumnSelector, Compression, CsvOptions, DateSeparator,
    FeedConfig, Flush, Format, GlueConfig, LayoutStyle, MaskKeys, Output, ParquetOptions,
    RedoConfig, Selection, Skips, SnapshotConfig, SpoolConfig, SyncedStatus, Upkeep, access,
    document::Document,
    kind::{Kind, UNBOUNDED},
    selection::{column_rules, table_rules},
    settings::{Ignored, Settings},
    sink_uri::{SINK_URI, SinkDraft},
};
use crate::model::{CommitTs, Error, Result};

impl FeedConfig {
    /// The URI beats the file, which beats the defaults.
    pub(crate) fn load(
        sink_uri: &str,
        config_file: Option<&Path>,
        time_zone: Option<&str>,
    ) -> Result<Self> {
        let document = config_file.map(Document::read).transpose()?;
        Self::from_document(SINK_URI, sink_uri, document.as_ref(), time_zone)
    }

    /// For a command that takes a feed's sink under another flag, which its errors then name.
    pub(crate) fn load_as(flag: &str, sink_uri: &str, config_file: Option<&Path>) -> Result<Self> {
        let document = config_file.map(Document::read).transpose()?;
        Self::from_document(flag, sink_uri, document.as_ref(), None)
    }

    pub(super) fn from_document(
        uri_name: &str,
        sink_uri: &str,
        document: Option<&Document>,
        time_zone: Option<&str>,
    ) -> Result<Self> {
        let in_uri = |error: Error| error.at(uri_name);
        let (sink, parameters, uri_warnings) = SinkDraft::split(sink_uri).map_err(in_uri)?;
        let mut given = Settings::from_uri(parameters).map_err(in_uri)?;
        let mut ignored = Ignored::default();
        if let Some(document) = document {
            given.add(document, &mut ignored)?;
        }
        let sink = sink.finish(uri_name, &mut given, &mut ignored)?;
        let mask_keys = MaskKeys::load(&mut given)?;
        let mut config = Self {
            selection: Selection::load(&mut given, &mask_keys)?,
            skips: skips(&mut given),
            mask_keys,
            output: output(&mut given, time_zone)?,
            flush: flush(&mut given),
            memory_quota: memory_quota(&mut given)?,
            threads: threads(&mut given),
            error_stuck_duration: given
                .take("changefeed-error-stuck-duration")
                .unwrap_or(Duration::from_mins(30)),
            synced: synced(&mut given),
            spool: spool(&mut given)?,
            snapshot: snapshot(&mut given),
            redo: RedoConfig::load(&mut given, sink.store().ok(), &mut ignored)?,
            upkeep: Upkeep::load(&mut given, sink.store().ok())?,
            glue: (GlueConfig::load(&mut given)?.zip(sink.store().ok()))
                .map(|(glue, lake)| glue.admitted(lake))
                .transpose()?,
            sink,
            warnings: uri_warnings.iter().map(|text| format!("{uri_name}: {text}")).collect(),
        };
        for path in given.untaken() {
            ignored.add(path, "it applies to another protocol");
        }
        let doubts = doubts(&config);
        config.warnings.extend(ignored.warnings().chain(doubts));
        Ok(config)
    }

    /// For a flag that stands in for `memory-quota`.
    pub(crate) fn parse_memory(flag: &str, text: &str) -> Result<u64> {
        let kind = Kind::Bytes(0, UNBOUNDED);
        let bytes = kind.read_text(text).and_then(|bytes| bytes.try_into().ok());
        checked_quota(flag, bytes.ok_or_else(|| kind.refusal(flag))?)
    }
}

fn skips(given: &mut Settings) -> Skips {
    let ts = given.take::<Vec<u64>>("filter.ignore-txn-start-ts").unwrap_or_default();
    let gtids = given.take("filter.ignore-txn-gtids").unwrap_or_default();
    Skips { ts: ts.into_iter().map(CommitTs).collect(), gtids }
}

fn column_selector(mut given: Settings) -> Result<ColumnSelector> {
    let (matcher, columns) = ("sink.column-selectors.matcher", "sink.column-selectors.columns");
    Ok(ColumnSelector {
        matcher: table_rules(given.take(matcher).unwrap_or_default(), matcher)?,
        columns: column_rules(given.take(columns).unwrap_or_default(), columns)?,
    })
}

fn output(given: &mut Settings, time_zone: Option<&str>) -> Result<Output> {
    let default = Output::default();
    let selectors = given.take_entries("sink.column-selectors").into_iter().map(column_selector);
    let terminator = given.take_text("sink.terminator");
    let digits = given.take::<u64>("sink.file-index-digit");
    let format = match given.take::<String>("sink.protocol").as_deref() {
        Some("canal-json") => Format::CanalJson(canal_options(given)),
        Some("parquet") => Format::Parquet(parquet_options(given)),
        Some(protocol @ ("debezium" | "avro")) => {
            return Err(Error::usage(
                format!("`protocol` is {protocol}, which is for the Kafka sink"),
                "choose csv, canal-json or parquet",
            ));
        }
        _ => Format::Csv(csv_options(given)?),
    };
    let output = Output {
        lanes: false,
        compression: compression(given, &format)?,
        format,
        layout: match given.take::<String>("sink.layout").as_deref() {
            Some("hive") => LayoutStyle::Hive,
            _ => LayoutStyle::Ticdc,
        },
        terminator: terminator.unwrap_or(default.terminator),
        date_separator: match given.take::<String>("sink.date-separator").as_deref() {
            Some("none") => DateSeparator::None,
            Some("year") => DateSeparator::Year,
            Some("month") => DateSeparator::Month,
            _ => DateSeparator::Day,
        },
        partition_separator: given
            .take("sink.enable-partition-separator")
            .unwrap_or(default.partition_separator),
        file_index_digits: digits.map_or(default.file_index_digits, |digits| digits as u8),
        time_zone: time_zone.map_or(default.time_zone, str::to_owned),
        raw_change_event: flag(given, "sink.cloud-storage-config.output-raw-change-event"),
        output_column_id: flag(given, "sink.cloud-storage-config.output-column-id"),
        column_selectors: selectors.collect::<Result<_>>()?,
    };
    // One spelling for each zone, so that `utc` after `UTC` is not a change of settings.
    Ok(match output.zone()?.iana_name() {
        Some(name) => Output { time_zone: name.to_owned(), ..output },
        None => output,
    })
}

fn compression(given: &mut Settings, format: &Format) -> Result<Compression> {
    let is_parquet = matches!(format, Format::Parquet(_));
    Ok(match given.take::<String>("sink.compression").as_deref() {
        Some("none") => Compression::None,
        Some("gzip") => Compression::Gzip,
        Some("zstd") => Compression::Zstd,
        Some("snappy") if is_parquet => Compression::Snappy,
        Some("snappy") => {
            return Err(Error::usage(
                "`compression` is snappy, which is for Parquet only",
                "choose gzip or zstd",
            ));
        }
        _ if is_parquet => Compression::Zstd,
        _ => Compression::None,
    })
}

fn parquet_options(given: &mut Settings) -> ParquetOptions {
    let rows = given.take::<u64>("sink.parquet.row-group-size");
    ParquetOptions {
        row_group_rows: rows.map_or(ParquetOptions::default().row_group_rows, |rows| rows as u32),
        output_old_value: flag(given, "sink.parquet.output-old-value"),
    }
}

fn flag(given: &mut Settings, path: &str) -> bool {
    given.take(path).unwrap_or(false)
}

/// The defaults, with those of the given characters that are there.
pub(super) fn csv_spelling(
    delimiter: Option<String>,
    quote: Option<String>,
    null: Option<String>,
) -> Result<CsvOptions> {
    let default = CsvOptions::default();
    let quote = match quote.as_ref().map(String::as_bytes) {
        None => default.quote,
        Some([]) => None,
        Some(&[quote]) if quote != b'\r' && quote != b'\n' => Some(quote.into()),
        Some(_) => {
            return Err(Error::usage(
                "`sink.csv.quote` is not one ASCII character, or is a line break",
                "give it one character such as '\"', or '' for no quotes",
            ));
        }
    };
    let delimiter = delimiter.unwrap_or(default.delimiter);
    let forbidden = |c| c == '\r' || c == '\n' || Some(c) == quote;
    if !(1..=3).contains(&delimiter.len()) || delimiter.contains(forbidden) {
        return Err(Error::usage(
            "`sink.csv.delimiter` is not one to three bytes, or holds a line break or the quote",
            r#"choose another; an escape such as "\u0001" needs double quotes"#,
        ));
    }
    Ok(CsvOptions { delimiter, quote, null: null.unwrap_or(default.null), ..default })
}

fn csv_options(given: &mut Settings) -> Result<CsvOptions> {
    let [delimiter, quote, null] =
        ["sink.csv.delimiter", "sink.csv.quote", "sink.csv.null"].map(|key| given.take(key));
    Ok(CsvOptions {
        binary_encoding: match given.take::<String>("sink.csv.binary-encoding-method").as_deref() {
            Some("hex") => BinaryEncoding::Hex,
            _ => BinaryEncoding::Base64,
        },
        include_commit_ts: flag(given, "sink.csv.include-commit-ts"),
        output_old_value: flag(given, "sink.csv.output-old-value"),
        output_field_header: flag(given, "sink.csv.output-field-header"),
        output_handle_key: flag(given, "sink.csv.output-handle-key"),
        ..csv_spelling(delimiter, quote, null)?
    })
}

pub(super) fn canal_options(given: &mut Settings) -> CanalOptions {
    let content_compatible = flag(given, "sink.content-compatible");
    CanalOptions {
        tidb_extension: flag(given, "sink.kafka-config.codec-config.enable-tidb-extension"),
        content_compatible,
        only_updated_columns: flag(given, "sink.only-output-updated-columns") || content_compatible,
        delete_only_handle_key: flag(given, "sink.delete-only-output-handle-key-columns"),
    }
}

fn flush(given: &mut Settings) -> Flush {
    let default = Flush::default();
    let workers = given.take::<u64>("sink.cloud-storage-config.worker-count");
    let parts = given.take::<u64>("sink.cloud-storage-config.flush-concurrency");
    let atomicity = given.take::<String>("sink.transaction-atomicity");
    Flush {
        interval: given
            .take("sink.cloud-storage-config.flush-interval")
            .unwrap_or(default.interval),
        file_size: given.take("sink.cloud-storage-config.file-size").unwrap_or(default.file_size),
        worker_count: workers.map_or(default.worker_count, |count| count as usize),
        parts_at_once: parts.map_or(default.parts_at_once, |parts| parts.max(1) as usize),
        whole_transactions: atomicity.is_some_and(|level| level == "table"),
    }
}

fn memory_quota(given: &mut Settings) -> Result<u64> {
    checked_quota("`memory-quota`", given.take("memory-quota").unwrap_or(0))
}

fn checked_quota(name: &str, bytes: u64) -> Result<u64> {
    match bytes {
        0 => Ok(1 << 30),
        _ if bytes >= 1 << 20 => Ok(bytes),
        _ => Err(Error::usage(
            format!("{name} is less than 1MiB"),
            "give it in bytes, or with a unit as in \"256MiB\"",
        )),
    }
}

fn threads(given: &mut Settings) -> usize {
    let caps = ["mounter.worker-num", "sink.encoder-concurrency"].map(|key| given.take::<u64>(key));
    let cap = caps.into_iter().flatten().filter(|&cap| cap > 0).min().unwrap_or(16);
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    cap.min(cores as u64) as usize
}

/// As in TiCDC, 0 means the default.
fn synced(given: &mut Settings) -> SyncedStatus {
    let mut seconds = |path, default| {
        Duration::from_secs(given.take(path).filter(|seconds| *seconds > 0).unwrap_or(default))
    };
    SyncedStatus {
        check_interval: seconds("synced-status.synced-check-interval", 300),
        checkpoint_interval: seconds("synced-status.checkpoint-interval", 15),
    }
}

fn spool(given: &mut Settings) -> Result<SpoolConfig> {
    let directory = given.take_text("sink.cloud-storage-config.spool-base-dir");
    let directory = directory.map(access::named_path).transpose();
    let disk_quota = given.take("sink.cloud-storage-config.spool-disk-quota");
    Ok(SpoolConfig {
        directory: directory.map_err(|error| error.at("`spool-base-dir`"))?,
        disk_quota: disk_quota.unwrap_or(SpoolConfig::default().disk_quota),
    })
}

fn snapshot(given: &mut Settings) -> SnapshotConfig {
    let default = SnapshotConfig::default();
    SnapshotConfig {
        threads: given.take::<u64>("snapshot.threads").map_or(default.threads, |n| n as usize),
        rows_per_second: given.take("snapshot.max-rows-per-second").filter(|&rate| rate > 0),
        lock_timeout: given.take("snapshot.lock-timeout").unwrap_or(default.lock_timeout),
    }
}

/// Warnings about settings that TiCDC allows, but that are hardly ever what was meant.
fn doubts(config: &FeedConfig) -> Vec<String> {
    let mut doubts = Vec::new();
    if config.selection.rules.iter().all(|rule| rule.starts_with('!')) {
        doubts.push("`filter.rules` only excludes, so nothing is exported: put '*.*' first".into());
    }
    doubts.extend(config.upkeep.doubts(&config.output));
    let mut separators = vec![("sink.terminator", &config.output.terminator)];
    if let Format::Csv(csv) = &config.output.format {
        separators.push(("sink.csv.delimiter", &csv.delimiter));
        if separators.iter().any(|(_, separator)| csv.null.contains(*separator)) {
            doubts.push("`sink.csv.null` holds a separator, so readers will split it".into());
        }
    }
    for (path, text) in separators {
        if [r"\n", r"\r", r"\t"].iter().any(|escape| text.contains(escape)) {
            doubts.push(format!("`{path}` holds a real backslash: an escape needs double quotes"));
        }
    }
    doubts
}
