//! Where a lane's feed left off, as its log tells it, and whether the lane is that feed's at all.

use super::lane::Lane;
use crate::{
    lake::{
        Pointer, Roster,
        layout::{self, LanePaths},
        records::{
            log::Log,
            record::{Commit, Record, Settings, last_commit, read_settings},
        },
    },
    model::{Error, Result, StoredPosition},
    store::Store,
};

/// Where an earlier run left off.
#[derive(Clone)]
pub(crate) struct Resumption {
    pub(crate) settings: Settings,
    pub(crate) position: StoredPosition,
}

impl Lane {
    /// Where the feed would resume, if the lake has one. It disturbs no running writer.
    pub(crate) async fn peek(store: &Store, changefeed_id: &str) -> Result<Option<Resumption>> {
        Self::peek_at(store, 0, changefeed_id).await
    }

    /// As [`Self::peek`], for the lane of that number.
    pub(crate) async fn peek_at(
        store: &Store,
        number: u16,
        changefeed_id: &str,
    ) -> Result<Option<Resumption>> {
        loop {
            let (log, records) = read_own_log(store, number, changefeed_id).await?;
            match resumption(store, &records).await {
                // That writer may have just deleted parts of this position.
                Err(error) if !error.is_transient() && log.has_moved_on().await? => {}
                found => return found,
            }
        }
    }
}

pub(super) async fn read_own_log(
    store: &Store,
    number: u16,
    changefeed_id: &str,
) -> Result<(Log, Vec<Record>)> {
    // In this order, since a rival may make its first commit in between.
    let has_checkpoint = store.size(&Pointer::Lane(number).path()).await?.is_some();
    let (log, records) = Log::read(store, &LanePaths::of(number)).await?;
    match records.iter().rfind(|record| record.commit.is_some()) {
        Some(Record { changefeed_id: owner, .. }) if owner != changefeed_id => Err(Error::usage(
            format!("{store} belongs to the changefeed {owner}, not {changefeed_id}"),
            format!("resume it with --changefeed-id {owner}, or give the new feed its own prefix"),
        )),
        None if number == 0 && Roster::read(store).await?.is_some() => Err(Error::usage(
            format!("{store} is written by workers, from Kafka"),
            "give --source-uri the topics that they read, or give the new feed its own prefix",
        )),
        None if has_checkpoint => Err(Error::needs_person(
            format!("{store} holds a lake, but no commit log in {}/", layout::PRIVATE),
            "write to an empty prefix; if lakefeed wrote this lake, put that directory back",
        )),
        _ => Ok((log, records)),
    }
}

pub(super) async fn resumption(store: &Store, records: &[Record]) -> Result<Option<Resumption>> {
    let Some(Commit { settings, resume, .. }) = last_commit(records) else { return Ok(None) };
    let position = resume.load(store).await?;
    Ok(Some(Resumption { settings: read_settings(store, settings).await?, position }))
}
