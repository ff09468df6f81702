//! The binlog of a MySQL or MariaDB server, or its files, as a source.
//!
//! [`transactions`] groups events and holds them in a [`spool`] until their commit. The
//! [`sequencer`] gives each transaction its ts, follows DDL in [`tables`] and passes rows on in
//! [`chunk`]s. [`snapshot`] threads read existing rows beside it. All that a restart needs is in
//! one [`State`], which [`start`] makes for a new feed and finds again for an old one.

mod checks;
mod chunk;
mod files;
mod logs;
mod members;
mod place;
mod plans;
mod retention;
mod sequencer;
mod server;
mod snapshot;
mod spool;
mod start;
mod state;
mod steering;
mod stored;
mod stream;
mod system_zone;
mod tables;
mod transactions;
mod unlogged;
mod views;
mod xa;

pub(crate) use start::{Leap, Outlook, SchemaFile, Start, would_repeat};
pub(crate) use state::State;
pub(crate) use steering::{requests_met, skipped_gtids};
pub(crate) use stream::Run;
pub(crate) use tables::Backfill;

use crate::{
    config::{BinlogUri, FeedConfig},
    model::{CommitTs, Result, StoredPosition},
    mysql::Coordinates,
    sql::Dialect,
    store::SpoolDirectory,
};
use logs::Logs;
use server::Server;
use spool::SpoolLimits;

/// More than most transactions need, and little beside the rest of the quota.
const MAX_SPOOL_MEMORY: u64 = 16 << 20;

/// Every method blocks, so a source lives on threads of its own.
pub(crate) struct BinlogSource {
    logs: Logs,
    dialect: Dialect,
    spool: SpoolLimits,
    /// Prepared XA transactions are part of every position, so they must fit in memory.
    max_prepared_bytes: u64,
    /// Dropping it ends the thread that asks the server for its retention.
    _reporting: Option<std::sync::mpsc::Sender<()>>,
}

impl BinlogSource {
    pub(crate) fn open(uri: &BinlogUri, config: &FeedConfig) -> Result<Self> {
        let logs = match uri {
            BinlogUri::Server(uri) => Logs::Server(Box::new(Server::connect(uri)?)),
            BinlogUri::Files(pattern) => Logs::Files(files::find(pattern)?),
        };
        let spool = SpoolLimits {
            memory: (config.memory_quota / 16).min(MAX_SPOOL_MEMORY) as usize,
            disk: config.spool.disk_quota,
            directory: SpoolDirectory::of(&config.spool),
        };
        Ok(Self {
            dialect: logs.dialect()?,
            logs,
            spool,
            max_prepared_bytes: config.memory_quota / 8,
            _reporting: None,
        })
    }

    /// Finds a stored position at the server that is there now, for a reader that has published
    /// nothing beyond it.
    pub(crate) fn resume(&self, position: &StoredPosition) -> Result<State> {
        let mut state = State::restore(position)?;
        match self.is_another_server(&state) {
            true => self.fail_over(&mut state, std::iter::empty(), CommitTs::ZERO)?,
            false => self.find_again(&mut state)?,
        }
        Ok(state)
    }

    /// Where the binlog ends just now.
    pub(crate) fn end(&self) -> Result<Coordinates> {
        self.logs.end()
    }

    fn server(&self) -> Option<&Server> {
        match &self.logs {
            Logs::Server(server) => Some(server),
            Logs::Files(_) => None,
        }
    }
}
