//! `lakefeed completions`

use std::process::ExitCode;

use clap::{Arg, Command, ValueHint};
use clap_complete::Shell;

use super::print;
use crate::model::Result;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Whose script to print
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(super) fn completions(args: Args, command: Command) -> Result<ExitCode> {
    // Not straight to stdout, where a closed pipe would make it panic.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut with_hints(command), "lakefeed", &mut script);
    print(String::from_utf8_lossy(&script).trim_end()).map(|()| ExitCode::SUCCESS)
}

fn with_hints(command: Command) -> Command {
    command.mut_args(with_hint).mut_subcommands(with_hints)
}

/// By the value's name in `--help`, so that no flag can be forgotten.
fn with_hint(arg: Arg) -> Arg {
    if !arg.get_action().takes_values() || !arg.get_possible_values().is_empty() {
        return arg;
    }
    let hint = match arg.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()) {
        // A URI may be a path.
        Some("FILE" | "PATH" | "URI") => ValueHint::FilePath,
        Some("DIR") => ValueHint::DirPath,
        _ => ValueHint::Other,
    };
    arg.value_hint(hint)
}
