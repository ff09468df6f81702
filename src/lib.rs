//! lakefeed exports every change in a MySQL or MariaDB database to a data lake, exactly once.
//!
//! The product is the `lakefeed` binary, and this crate offers no other API. The folders are
//! listed below from the bottom up: each imports only from groups above its own, and no two folders
//! import each other. `docs/architecture.md` explains how they work together.

mod model;

mod charset;

mod config;
mod sql;
mod tls;

mod format;
mod mysql;
mod store;

mod lake;

#[cfg(feature = "kafka")]
mod kafka;

mod catalog;
mod sink;
mod source;
mod transform;

mod maintenance;
mod redo;

mod feed;
mod verify;

#[cfg(feature = "server")]
mod server;

mod cli;

#[cfg(test)]
#[path = "../tests/suite/support/pages.rs"]
pub mod test_pages;
#[cfg(test)]
#[path = "../tests/suite/support/server.rs"]
pub mod test_server;

#[cfg(test)]
mod generated;
#[cfg(test)]
mod simulation;

#[cfg(any(test, fuzzing))]
pub mod fuzzing;

/// Runs the command line.
#[doc(hidden)]
pub fn main() -> std::process::ExitCode {
    cli::main()
}
