//! The command line, one file to a subcommand. Results go to stdout; logs and progress to stderr.

mod archive_arg;
mod changefeed;
mod check;
mod clean;
mod compact;
mod completions;
mod confirm;
mod ddl;
mod display;
mod examples;
mod feed_args;
mod inspect;
mod listen_args;
mod logging;
#[cfg(all(test, feature = "glue", feature = "kafka", feature = "server"))]
mod manual;
mod rebind;
mod redo;
mod resnapshot;
mod restore;
mod run;
mod serve;
mod supervise;
mod token_arg;
mod verify;

use std::{io::Write, process::ExitCode};

use clap::{
    CommandFactory, Parser, Subcommand,
    error::{ContextKind, ContextValue},
};

use crate::model::{Error, ErrorKind, Result};

const PROBLEM_FOUND: u8 = 1;
const BAD_USAGE: u8 = 2;
const FAILED: u8 = 3;

/// Exports every change in a MySQL or MariaDB database to a data lake, exactly once.
#[derive(Parser)]
#[command(version, after_help = examples::OVERVIEW)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    log: logging::LogArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Export changes. The same command run again resumes where it left off
    #[command(after_help = examples::RUN)]
    Run(run::Args),
    /// Test the source and the sink with `run`'s flags, and write no data
    #[command(after_help = examples::CHECK)]
    Check(feed_args::FeedArgs),
    /// Show a lake's checkpoint, tables, versions, files and rows
    #[command(after_help = examples::INSPECT)]
    Inspect(inspect::Args),
    /// Print the SQL that lets an engine query a lake's changes and current rows
    #[command(after_help = examples::DDL)]
    Ddl(ddl::Args),
    /// Archive and remove expired days, and merge closed ones, as the config says
    #[command(after_help = examples::CLEAN)]
    Clean(clean::Args),
    /// Fold each table's history into a base image, so that old days can expire
    #[command(after_help = examples::COMPACT)]
    Compact(compact::Args),
    /// Rebuild tables on a server from a lake, as they were at one time. It resumes if run again
    #[command(after_help = examples::RESTORE)]
    Restore(restore::Args),
    /// Ask a feed to read tables afresh, as after a purged binlog or a difference that `verify` found
    #[command(after_help = examples::RESNAPSHOT)]
    Resnapshot(resnapshot::Args),
    /// Move a feed to a server or position that does not continue its GTIDs. It takes `run`'s flags, and asks first
    #[command(after_help = examples::REBIND)]
    Rebind(rebind::Args),
    /// Show a redo log's timestamps, or bring a sink to its end
    #[command(subcommand, after_help = examples::REDO)]
    Redo(redo::Command),
    /// Compare a copy with its source, or a lake with its own manifests
    #[command(after_help = examples::VERIFY)]
    Verify(verify::Args),
    /// Run many feeds, with a dashboard, metrics and TiCDC's HTTP API
    #[command(after_help = examples::SERVE)]
    Serve(serve::Args),
    /// Create, show, pause, resume, change and remove the feeds of `lakefeed serve`
    #[command(after_help = examples::CHANGEFEED)]
    Changefeed(changefeed::Args),
    /// Print the script that completes commands and flags in a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions(completions::Args),
}

pub(crate) fn main() -> ExitCode {
    let Cli { command, log } =
        Cli::try_parse().unwrap_or_else(|error| logging::refuse_usage(&without_uris(error)));
    let terminal = log.start();
    let outcome = runtime().and_then(|runtime| match command {
        Command::Run(args) => run::run(args, runtime.handle(), &terminal),
        Command::Restore(args) => restore::restore(args, runtime.handle(), &terminal),
        Command::Resnapshot(args) => resnapshot::resnapshot(args, runtime.handle()),
        Command::Rebind(args) => rebind::rebind(args, runtime.handle()),
        Command::Check(args) => check::check(args, runtime.handle()),
        Command::Inspect(args) => runtime.block_on(inspect::inspect(args)),
        Command::Ddl(args) => runtime.block_on(ddl::ddl(args)),
        Command::Clean(args) => runtime.block_on(clean::clean(args)),
        Command::Compact(args) => runtime.block_on(compact::compact(args)),
        Command::Verify(args) => verify::verify(args, runtime.handle(), &terminal),
        Command::Completions(args) => completions::completions(args, Cli::command()),
        Command::Serve(args) => serve::serve(args, runtime.handle()),
        Command::Changefeed(args) => runtime.block_on(changefeed::changefeed(args)),
        Command::Redo(command) => redo::redo(command, runtime.handle(), &terminal),
    });
    outcome.unwrap_or_else(|error| {
        log.report(&error);
        ExitCode::from(if error.kind() == ErrorKind::Usage { BAD_USAGE } else { FAILED })
    })
}

/// A URI in the wrong place would be quoted whole, with its password or keys.
fn without_uris(mut error: clap::Error) -> clap::Error {
    let quoted = error.context().filter_map(|(kind, value)| match value {
        ContextValue::String(text) => Some((kind, format!("{}://…", text.split_once("://")?.0))),
        _ => None,
    });
    for (kind, shortened) in quoted.collect::<Vec<_>>() {
        error.insert(kind, ContextValue::String(shortened));
        error.remove(ContextKind::Suggested);
    }
    error
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Runtime::new().map_err(Error::internal)
}

/// A reader that has seen enough, such as `head`, is no failure.
fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(Error::needs_person(
            format!("cannot write to stdout: {error}"),
            "check where it leads",
        )),
        _ => Ok(()),
    }
}
