//! `lakefeed serve`, driven through its routes and through `lakefeed changefeed`.

mod access;
mod commands;
mod dashboard;
mod demo;
mod feeds;
mod listening;
mod openapi;
mod skipping;
#[cfg(feature = "kafka")]
pub mod topics;

use crate::support::{Feed, Server, in_repository, service::Setup, source_uri};

/// A service whose default source is this server.
pub fn reading(server: &Server) -> Setup {
    let uri = source_uri(server).replace(&format!(":{}", Feed::PASSWORD), "");
    Setup::default().args(&["--source-uri", &uri]).env("LAKEFEED_SOURCE_PASSWORD", Feed::PASSWORD)
}

/// A service whose default source is the sample binlog, which its feeds soon finish.
pub fn reading_the_sample() -> Setup {
    Setup::default().args(&["--source-uri", in_repository("examples/binlog").to_str().unwrap()])
}
