//! Keeps a feed to one writer.
//!
//! The checkpoint's row names the writer, and each commit requires that. DDL and snapshot rows are
//! in no such commit, so every session also holds a named lock, and checks the name once it has
//! that. A new writer ends the sessions that hold those locks. It thereby also waits out whatever
//! the server was still doing for a writer that has died.

use std::sync::Once;

use super::{
    ledger::{CHECKPOINTS, Ledger},
    session::Session,
};
use crate::{
    config::MAX_LOADERS,
    model::{Error, Result, hash_of},
    sql::quote_text,
};

const ER_NO_SUCH_THREAD: u16 = 1094;
const ER_KILL_DENIED: u16 = 1095;
/// The slot of the session that commits. Those of loaders follow it.
const MAIN: usize = 0;

#[derive(Clone)]
pub(super) struct Fence {
    /// As a literal.
    pub(super) feed: String,
    /// As a literal.
    pub(super) writer: String,
}

impl Fence {
    pub(super) fn new(changefeed_id: &str, writer: &str) -> Self {
        Self { feed: quote_text(changefeed_id), writer: quote_text(writer) }
    }

    /// A writer that claims again after a fault does not take the feed back from a newer one.
    pub(super) fn claim(&self, session: &mut Session, has_claimed: bool) -> Result<()> {
        let check = |session: &mut _| if has_claimed { self.check(session) } else { Ok(()) };
        check(session)?;
        let awaits_ddl = Ledger::has_pending_statement(session, &self.feed)?;
        self.take_lock(session, MAIN, awaits_ddl)?;
        check(session)?;
        Ledger::create_tables(session)?;
        let Self { feed, writer } = self;
        session.run(&format!(
            "INSERT INTO {CHECKPOINTS} (changefeed_id, writer) VALUES ({feed}, {writer}) \
             ON DUPLICATE KEY UPDATE writer = {writer}"
        ))?;
        for slot in 1..=MAX_LOADERS {
            self.take_lock(session, slot, false)?;
            session.run(&format!("DO RELEASE_LOCK({})", self.lock(slot)))?;
        }
        Ok(())
    }

    /// Lets a further session of the writer in. `number` counts from 0.
    pub(super) fn admit_loader(&self, session: &mut Session, number: usize) -> Result<()> {
        let has_lock = session.value(&format!("SELECT GET_LOCK({}, 10)", self.lock(number + 1)))?;
        self.check(session)?;
        match has_lock.as_str() {
            "1" => Ok(()),
            _ => Err(Error::transient("an earlier session has not ended", "run the command again")),
        }
    }

    fn check(&self, session: &mut Session) -> Result<()> {
        let Self { feed, writer } = self;
        let sql = format!(
            "SELECT 1 FROM {CHECKPOINTS} WHERE changefeed_id = {feed} AND writer = {writer}"
        );
        if session.rows_if_there(&sql)?.is_empty() { Err(fenced()) } else { Ok(()) }
    }

    /// A lock's name has 64 characters at most.
    fn lock(&self, slot: usize) -> String {
        format!("'lakefeed-{}-{slot}'", hash_of(&self.feed))
    }

    /// With `awaits_ddl`, a holder may finish its statement, which could have run for hours.
    fn take_lock(&self, session: &mut Session, slot: usize, awaits_ddl: bool) -> Result<()> {
        let (lock, notice, mut seconds) = (self.lock(slot), Once::new(), 0);
        while session.value(&format!("SELECT GET_LOCK({lock}, {seconds})"))? != "1" {
            seconds = 1;
            let holder = session.value(&format!("SELECT IS_USED_LOCK({lock})"))?;
            let Ok(holder) = holder.parse::<u64>() else { continue };
            let doing =
                format!("SELECT COMMAND FROM information_schema.PROCESSLIST WHERE ID = {holder}");
            if awaits_ddl && session.value(&doing)? == "Query" {
                notice.call_once(|| {
                    tracing::info!("waiting for the DDL that the target's connection {holder} runs")
                });
                continue;
            }
            match session.execute(format!("KILL {holder}").as_bytes()) {
                Err(error) if error.code() == Some(ER_KILL_DENIED) => {
                    return Err(Error::needs_person(
                        format!("connection {holder}, of another account, writes this feed"),
                        "stop that lakefeed, or end its connection with KILL",
                    ));
                }
                Err(error) if error.code() != Some(ER_NO_SUCH_THREAD) => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }
}

pub(super) fn fenced() -> Error {
    Error::needs_person(
        "another writer has taken over this feed, or its checkpoint was removed",
        "run one lakefeed for each --changefeed-id; this one has written nothing since",
    )
}
