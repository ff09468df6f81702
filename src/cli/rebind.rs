//! `lakefeed rebind`

use std::{process::ExitCode, sync::Arc};

use tokio::runtime::Handle;

use super::{
    confirm::confirm,
    display::{listed, ts_with_time},
    feed_args::FeedArgs,
    print,
};
use crate::{
    feed::{Feed, Proposal, Start},
    model::{Error, Result},
};

#[derive(clap::Args)]
#[command(
    mut_arg("start_position", |arg| arg.help("With --same-data: where the server had the sink's rows, as FILE:POS or a GTID set [default: its present end]")),
    mut_arg("start_ts", |arg| arg.help("The same, as a time")),
    // They are taken, so that `run`'s command line can be reused, and have no effect.
    mut_args(|arg| match arg.get_id().as_str() {
        "target_ts" | "until_caught_up" | "source_config" | "source_tz" | "dead_letter_uri" => arg.hide(true),
        _ => arg,
    }),
)]
pub(super) struct Args {
    #[command(flatten)]
    feed: FeedArgs,

    /// Take no snapshots: the server has exactly the rows that the sink has, as after a restore
    #[arg(long)]
    same_data: bool,

    /// Do not ask
    #[arg(long, short, alias = "no-confirm")]
    yes: bool,
}

pub(super) fn rebind(args: Args, runtime: &Handle) -> Result<ExitCode> {
    let (mut job, Args { same_data, yes, .. }) = (args.feed.clone().into_job()?, args);
    if !job.reads_server() {
        return Err(Error::usage(
            "a feed can move only to a server",
            "give --source-uri mysql://…",
        ));
    }
    if !(same_data || matches!(job.start, Start::Default)) {
        return Err(Error::usage(
            "snapshots show tables as they are now, so they cannot start in the past",
            "leave out the --start flag; or add --same-data, if the server had the sink's rows there",
        ));
    }
    job.target_ts = None;
    let approve = move |proposal: &Proposal| {
        print(&describe(proposal))?;
        if yes { Ok(()) } else { confirm("--yes") }
    };
    let feed = Feed::new(job, runtime.clone(), Arc::default(), Arc::default());
    feed.rebind(same_data, Box::new(approve))?;
    print("The feed has moved. Start it with `lakefeed run` and the new --source-uri")?;
    Ok(ExitCode::SUCCESS)
}

fn describe(Proposal { outlook, changes_settings, leaves_redo_log }: &Proposal) -> String {
    let mut lines = vec![
        format!("The feed is at  {}", outlook.moved.from),
        format!("  with ts       {}", ts_with_time(outlook.after)),
        format!("It will move to {}", outlook.moved.to),
    ];
    for (tables, fate) in [
        (&outlook.kept, "Taken to have the same rows there as at that ts"),
        (&outlook.read, "To be read afresh, with a gap until then"),
        (&outlook.dropped, "TO BE DROPPED at the sink, as the server shows no such table"),
    ] {
        lines.extend((!tables.is_empty()).then(|| format!("{fate}: {}", listed(tables))));
    }
    for (applies, line) in [
        (*changes_settings, "These are NOT the feed's settings, and will replace them"),
        (*leaves_redo_log, "The feed will go on WITHOUT its redo log: [consistent] is not set"),
        (true, "If the feed is running, it will be fenced off"),
    ] {
        lines.extend(applies.then(|| line.to_owned()));
    }
    lines.join("\n")
}
