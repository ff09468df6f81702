//! `lakefeed restore`

use std::{path::PathBuf, process::ExitCode, sync::Arc, time::Instant};

use indicatif::ProgressBar;
use tokio::runtime::Handle;

use super::{
    archive_arg::ArchiveArg,
    display::{counted, report_restore},
    feed_args::changefeed_id,
    print,
    supervise::stop_on_signal,
};
use crate::{
    config::{FeedConfig, RedoConfig, StoreUri},
    feed::{
        Feed,
        restore::{Plan, Request},
    },
    model::{CommitTs, Error, Flag, Progress, Result, TableName, printable},
    sql::quote_name,
};

/// It is stored with a prefix.
const MAX_NAME_LENGTH: usize = 64;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The lake: what the feed has as --sink-uri, or a copy or archive of it
    #[arg(long, value_name = "URI")]
    storage: String,

    #[command(flatten)]
    archive: ArchiveArg,

    /// The server: mysql://user:password@host:3306/
    ///
    /// The password can also come from LAKEFEED_SINK_PASSWORD. Tables that are there already are
    /// refused, unless it ends in ?existing-tables=replace.
    #[arg(long, value_name = "URI")]
    sink_uri: String,

    /// Stop after the last transaction up to this time: a TSO, or a time such as
    /// 2026-01-31T08:00:00Z [default: the lake's checkpoint, or the end of the redo log]
    #[arg(long, value_name = "TS")]
    target_ts: Option<CommitTs>,

    /// Go on from the lake's end through this redo log: what the feed has as consistent.storage
    #[arg(long, value_name = "URI")]
    redo: Option<String>,

    /// A TOML file with filter.rules, routes or masking keys. They go by the lake's names
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Check the lake and the server, show what would be restored, and write nothing
    #[arg(long)]
    dry_run: bool,

    /// Tells apart restores that go into one server at the same time
    #[arg(long, value_name = "NAME", default_value = "default", value_parser = name)]
    name: String,

    /// Drop the tables that an unfinished restore of this name has made, and begin again
    #[arg(long)]
    start_over: bool,
}

fn name(text: &str) -> Result<String, String> {
    changefeed_id(text).ok().filter(|name| name.len() <= MAX_NAME_LENGTH).ok_or_else(|| {
        format!("expected up to {MAX_NAME_LENGTH} letters and digits, with hyphens between them")
    })
}

pub(super) fn restore(args: Args, runtime: &Handle, terminal: &ProgressBar) -> Result<ExitCode> {
    let config = FeedConfig::load(&args.sink_uri, args.config.as_deref(), None)?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let request = Request {
        lake: StoreUri::parse(&args.storage)?,
        archive: args.archive.choice()?,
        redo: args.redo.as_deref().map(RedoConfig::parse_storage).transpose()?,
        config,
        // As in TiCDC, a ts of 0 means none.
        target_ts: args.target_ts.and_then(CommitTs::unless_zero),
        name: args.name,
        starts_over: args.start_over,
    };
    let plan = Plan::make(request, runtime)?;
    print(&describe(&plan)?)?;
    require_thawed(&plan)?;
    let goal = plan.goal.with_time();
    if args.dry_run {
        return print(&format!("Would restore to ts {goal}")).map(|()| ExitCode::SUCCESS);
    }

    let (progress, stop) = (Arc::new(Progress::default()), Arc::new(Flag::default()));
    stop_on_signal(runtime, stop.clone())?;
    let feed = Feed::new(plan.job.clone(), runtime.clone(), progress.clone(), stop);
    let rows = plan.point.tables.iter().map(|table| table.rows).sum();
    let started = Instant::now();
    let reporter = runtime.spawn(report_restore(progress.clone(), rows, terminal.clone()));
    let outcome = plan.carry_out(&feed);
    reporter.abort();
    terminal.finish_and_clear();
    for (view, create) in outcome? {
        let database = quote_name(&view.database);
        print(&format!(
            "Not restored: the view {}. Once the target has what it needs, run:\n  USE {database}; {create};",
            printable(&view.to_string())
        ))?;
    }
    let (rows, seconds) = (counted(progress.rows_published.get(), "row"), started.elapsed());
    print(&format!("Applied {rows} in {:.1} s\nRestored to ts {goal}", seconds.as_secs_f64()))?;
    Ok(ExitCode::SUCCESS)
}

fn require_thawed(plan: &Plan) -> Result<()> {
    let frozen = plan.frozen_files()?;
    if frozen.is_empty() {
        return Ok(());
    }
    print(&format!("To be thawed first:\n{}", frozen.join("\n")))?;
    Err(Error::needs_person(
        format!("{} of the archive must be thawed first", counted(frozen.len() as u64, "file")),
        "nothing was written; ask the store for each that is listed on stdout, as with `aws s3api \
         restore-object` or `az storage blob set-tier`, and run this again once they can be read",
    ))
}

fn describe(plan: &Plan) -> Result<String> {
    let (point, namer, mut lines) = (&plan.point, plan.namer()?, Vec::new());
    let name = |name: &TableName| match namer(name) {
        same if same == *name => same.to_string(),
        other => format!("{name} as {other}"),
    };
    let mut line = |line: String| lines.push(printable(&line));
    line(format!("From the lake, at ts {}:", point.ts.with_time()));
    for table in &point.tables {
        let ((origin, ts), rows) = (table.origin, counted(table.rows, "row"));
        line(format!("  {}: from {origin} at ts {ts}, up to {rows}", name(&table.schema.name)));
    }
    point.views.iter().for_each(|view| line(format!("  {}: a view", name(&view.name))));
    if plan.goal > point.ts {
        line(format!("Then from the redo log, up to ts {}", plan.goal.with_time()));
    }
    line("Not restored:".into());
    plan.omissions.iter().for_each(|omission| line(format!("  {omission}")));
    plan.resumes_at.iter().for_each(|ts| line(format!("Resuming an earlier run, from ts {ts}")));
    Ok(lines.join("\n"))
}
