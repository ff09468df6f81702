//! `lakefeed verify`

use std::{
    fmt::Display, num::NonZero, path::PathBuf, process::ExitCode, sync::Arc, time::Duration,
};

use clap::ValueEnum;
use indicatif::ProgressBar;
use serde::Serialize;
use tokio::runtime::Handle;

use super::{PROBLEM_FOUND, archive_arg::ArchiveArg, display, print};
use crate::{
    config::{BinlogUri, FeedConfig, SinkUri, SourceUri, TableFilter},
    lake,
    model::{CommitTs, Error, Progress, Result},
    verify::{self, Checksum, Datafix, Request},
};

#[derive(Clone, Copy, ValueEnum)]
enum DatafixMode {
    /// Write the SQL to --fix-file
    File,
    /// Run it on the target
    Table,
}

#[derive(clap::Args)]
pub(super) struct Args {
    /// mysql://user:password@host:3306/. Without it, a lake is checked against its own manifests
    #[arg(long, value_name = "URI")]
    source_uri: Option<String>,

    /// The copy: mysql://user:password@host:3306/, or a lake. It is read as `run` reads --sink-uri
    #[arg(long, value_name = "URI")]
    target_uri: String,

    #[command(flatten)]
    archive: ArchiveArg,

    /// The feed's TOML file, for its filter, routes and masks
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// A file that holds the source's password
    #[arg(long, value_name = "FILE", requires = "source_uri")]
    source_password_file: Option<PathBuf>,

    /// The feed that writes a target server
    #[arg(long, value_name = "ID", default_value = "default")]
    changefeed_id: String,

    /// Only these tables of the source, such as 'shop.*,crm.users'
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',', requires = "source_uri")]
    tables: Vec<String>,

    /// Not these tables
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',', requires = "source_uri")]
    ignore_tables: Vec<String>,

    /// Only these columns, beside the key
    #[arg(
        long,
        value_name = "NAMES",
        value_delimiter = ',',
        requires = "source_uri",
        conflicts_with = "datafix"
    )]
    columns: Vec<String>,

    /// Only the rows for which this SQL condition holds
    #[arg(long = "where", value_name = "CONDITION", requires = "source_uri")]
    condition: Option<String>,

    /// Only the keys that the binlog shows to have changed after this time
    #[arg(long, value_name = "TS", requires = "source_uri")]
    since: Option<CommitTs>,

    /// Rows read by one query
    #[arg(long, value_name = "ROWS", default_value = "50000")]
    chunk_size: NonZero<u64>,

    /// How rows are hashed
    #[arg(long, default_value = "xxh3", ignore_case = true)]
    checksum: Checksum,

    /// Repair the target. By default nothing is changed
    #[arg(long, value_name = "MODE", ignore_case = true, requires = "source_uri")]
    datafix: Option<DatafixMode>,

    /// Where --datafix file writes
    #[arg(long, value_name = "FILE", default_value = "repair.sql", requires = "datafix")]
    fix_file: PathBuf,

    /// Chunks or files compared at once
    #[arg(long, value_name = "N", default_value = "4", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: u16,

    /// Read the source no faster than this
    #[arg(long, value_name = "N", requires = "source_uri")]
    max_rows_per_second: Option<NonZero<u64>>,

    /// Wait while the source runs more than this many other statements
    #[arg(long, value_name = "N", default_value = "25")]
    max_threads_running: u64,

    /// How long a target that is behind may stand still, and yet count as being fed [default: 5,
    /// and for a lake flush-interval more]
    #[arg(long, value_name = "SECONDS", requires = "source_uri")]
    patience: Option<u32>,

    /// Keep progress in this file, and go on from it. It is removed at the end
    #[arg(long, value_name = "FILE", requires = "source_uri")]
    resume: Option<PathBuf>,

    /// How many differing rows of each table are named
    #[arg(long, value_name = "N", default_value = "100")]
    max_rows_shown: usize,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn verify(args: Args, runtime: &Handle, terminal: &ProgressBar) -> Result<ExitCode> {
    let (progress, as_json) = (Arc::new(Progress::default()), args.json);
    let request = match args.source_uri.clone() {
        Some(source) => args.into_request(&source)?,
        None => {
            let config = args.feed_config()?;
            if matches!(config.sink, SinkUri::Mysql(_)) {
                return Err(Error::usage(
                    "a server can only be compared with its source",
                    "add --source-uri; or give a lake as --target-uri, to check its files",
                ));
            }
            let audit = runtime.block_on(async {
                let (uri, archive) = (config.sink.store()?, args.archive.choice()?);
                let store =
                    lake::with_archive(&lake::open_store(uri).await?, uri, &archive).await?;
                verify::audit(&store, args.threads.into()).await
            })?;
            return conclude(&audit, audit.intact, as_json);
        }
    };
    let reporter = runtime.spawn(display::report_comparison(progress.clone(), terminal.clone()));
    let report = verify::verify(&request, runtime, &progress);
    reporter.abort();
    terminal.finish_and_clear();
    report.and_then(|report| conclude(&report, report.equal, as_json))
}

fn conclude(
    result: &(impl Display + Serialize),
    is_sound: bool,
    as_json: bool,
) -> Result<ExitCode> {
    let text = match as_json {
        true => serde_json::to_string_pretty(result).map_err(Error::internal)?,
        false => result.to_string(),
    };
    print(&text).map(|()| if is_sound { ExitCode::SUCCESS } else { ExitCode::from(PROBLEM_FOUND) })
}

impl Args {
    fn feed_config(&self) -> Result<FeedConfig> {
        FeedConfig::load_as("--target-uri", &self.target_uri, self.config.as_deref())
    }

    fn into_request(self, source: &str) -> Result<Request> {
        let SourceUri::Binlog(BinlogUri::Server(source)) =
            SourceUri::parse(source, self.source_password_file.as_deref())?
        else {
            return Err(Error::usage(
                "the source of a comparison is a server",
                "give mysql://user@host:3306/",
            ));
        };
        let config = self.feed_config()?;
        let trimmed = |texts: Vec<String>| {
            texts.into_iter().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        let mut rules: Vec<_> = trimmed(self.tables).collect();
        if rules.is_empty() {
            rules.push("*.*".to_owned());
        }
        rules.extend(trimmed(self.ignore_tables).map(|pattern| format!("!{pattern}")));
        Ok(Request {
            source,
            archive: self.archive.choice()?,
            changefeed_id: self.changefeed_id,
            tables: TableFilter::new(&rules, config.selection.case_sensitive)?,
            config,
            columns: trimmed(self.columns).collect(),
            condition: self.condition,
            since: self.since,
            chunk_rows: self.chunk_size.get(),
            checksum: self.checksum,
            threads: self.threads.into(),
            max_rows_per_second: self.max_rows_per_second.map(NonZero::get),
            max_threads_running: self.max_threads_running,
            patience: self.patience.map(|seconds| Duration::from_secs(seconds.into())),
            datafix: self.datafix.map(|mode| match mode {
                DatafixMode::File => Datafix::File(self.fix_file),
                DatafixMode::Table => Datafix::Table,
            }),
            resume_file: self.resume,
            rows_shown: self.max_rows_shown,
        })
    }
}
