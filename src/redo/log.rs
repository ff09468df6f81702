//! A log's objects by name, and its newest meta record. Nothing here writes.

use std::sync::Arc;

use super::{
    admission::GIVE_UP,
    format::{Flaw, Meta, State, VERSION},
};
use crate::{
    config::StoreUri,
    lake::{Log, Resumption, Settings, number_of, numbered},
    model::{CommitTs, Error, Result, StoredPosition, TableName},
    store::Store,
};

pub(super) const FILES: &str = "log";
pub(super) const META: &str = "meta";
pub(super) const ATTACHMENTS: &str = "state";
/// It is emptied at each start, so it has a name that no stranger would use.
const SCRATCH: &str = "_lakefeed/redo-scratch";
/// A reader can lose a race with a writer that replaces what it has just listed.
const READ_ATTEMPTS: usize = 20;

pub(crate) async fn open_store(uri: &StoreUri) -> Result<Store> {
    Store::open(uri, SCRATCH).await
}

pub(super) fn file_path(number: u64, claim: u64) -> String {
    format!("{}-{claim}.log", numbered(FILES, number))
}

/// The number and the claim in the name of a log file. Nothing for a stranger's file.
pub(super) fn parse_file_name(name: &str) -> Option<(u64, u64)> {
    Some((number_of(name)?, name.get(20..)?.strip_prefix('-')?.strip_suffix(".log")?.parse().ok()?))
}

/// A log as one of its meta records shows it.
pub(crate) struct Head {
    pub(super) store: Store,
    pub(super) changefeed_id: String,
    pub(super) state: State,
    pub(super) source: StoredPosition,
}

impl Head {
    /// Of a log that must be there.
    pub(crate) async fn read(store: &Store) -> Result<Arc<Self>> {
        Self::find(store).await?.ok_or_else(|| {
            Error::needs_person(
                format!("{store} holds no redo log that lakefeed wrote"),
                "give the URI that the feed has as `consistent.storage`",
            )
        })
    }

    pub(crate) async fn find(store: &Store) -> Result<Option<Arc<Self>>> {
        let mut attempts = 1..READ_ATTEMPTS;
        loop {
            let (_, meta) = newest_meta(store).await?;
            match Self::load(store, meta).await {
                Err(_) if attempts.next().is_some() => {}
                head => return head,
            }
        }
    }

    pub(super) async fn load(store: &Store, meta: Option<Meta>) -> Result<Option<Arc<Self>>> {
        let Some(Meta { changefeed_id, state: Some(state), .. }) = meta else { return Ok(None) };
        let source = state.resume.load(store).await?;
        Ok(Some(Arc::new(Self { store: store.clone(), changefeed_id, state, source })))
    }

    pub(crate) fn changefeed_id(&self) -> &str {
        &self.changefeed_id
    }

    /// The log holds every transaction after this ts.
    pub(crate) fn start_ts(&self) -> CommitTs {
        self.state.start.ts
    }

    /// The feed's sink had every transaction up to this ts.
    pub(crate) fn checkpoint_ts(&self) -> CommitTs {
        self.state.checkpoint_ts.unwrap_or(self.start_ts())
    }

    /// The last transaction in the log.
    pub(crate) fn resolved_ts(&self) -> CommitTs {
        self.state.resume.ts
    }

    pub(crate) fn file_count(&self) -> u64 {
        self.state.last_run().end.next_file().saturating_sub(self.state.start.file)
    }

    /// The tables of which the log holds only a part of a snapshot, which is of no use.
    pub(crate) fn unfinished_snapshots(&self) -> impl Iterator<Item = &TableName> {
        self.state.last_run().unfinished.iter().map(|snapshot| &snapshot.table)
    }

    /// The file after the log's end, if there is one. A crash can leave it, and so can the loss of
    /// the newest meta record.
    pub(crate) async fn uncounted_file(&self) -> Result<Option<String>> {
        let run = self.state.last_run();
        let path = file_path(run.end.next_file(), run.claim);
        Ok(self.store.size(&path).await?.map(|_| path))
    }

    /// Those under which the log's end was written.
    pub(crate) fn settings(&self) -> &Settings {
        &self.state.settings[&self.state.last_run().settings]
    }

    /// Where the feed's source goes on.
    pub(crate) fn resumption(&self) -> Resumption {
        Resumption { settings: self.settings().clone(), position: self.source.clone() }
    }

    pub(crate) fn require_owner(&self, changefeed_id: &str) -> Result<()> {
        require_owner(&self.store, &self.changefeed_id, changefeed_id)
    }

    /// Fails unless `ts` lies within the log.
    pub(crate) fn require_reach(&self, ts: CommitTs) -> Result<()> {
        let remedy = match ts {
            _ if ts < self.start_ts() => {
                "use a later time or a newer copy of the lake; `consistent.retention` keeps the log for longer"
            }
            _ if ts > self.resolved_ts() => "use an earlier time, or a newer copy of the log",
            _ => return Ok(()),
        };
        let cause = format!("ts {} is outside the log: {}", ts.with_time(), self.range());
        Err(Error::needs_person(cause, remedy))
    }

    /// Of a file that the log counts.
    pub(super) fn path_of(&self, file: u64) -> String {
        file_path(file, self.state.run_of_file(file).claim)
    }

    /// For messages.
    pub(super) fn range(&self) -> String {
        format!(
            "the redo log in {} holds what came after ts {}, up to ts {}",
            self.store,
            self.start_ts().with_time(),
            self.resolved_ts().with_time()
        )
    }
}

pub(super) async fn newest_meta(store: &Store) -> Result<(Log, Option<Meta>)> {
    for _ in 0..READ_ATTEMPTS {
        let log = Log::at_newest(store, META).await?;
        if let Some((number, bytes)) = log.head() {
            let meta = Meta::decode(bytes).and_then(|meta| match meta.number == number {
                true => Ok(meta),
                false => Err(Flaw::Malformed),
            });
            let meta = meta.map_err(|flaw| unusable(store, &numbered(META, number), flaw))?;
            return Ok((log, Some(meta)));
        }
        let names = [store.list(META).await?, store.list(FILES).await?].concat();
        if names.iter().all(|name| number_of(name).is_none()) {
            return Ok((log, None));
        }
    }
    Err(damaged(store, &format!("{META}/"), "has lost its records"))
}

pub(super) fn require_owner(store: &Store, owner: &str, changefeed_id: &str) -> Result<()> {
    if owner == changefeed_id {
        return Ok(());
    }
    Err(Error::usage(
        format!("the redo log in {store} belongs to the changefeed {owner}, not {changefeed_id}"),
        "give each feed a `consistent.storage` of its own",
    ))
}

pub(super) fn unusable(store: &Store, path: &str, flaw: Flaw) -> Error {
    match flaw {
        Flaw::Checksum => damaged(store, path, "is damaged: its checksum does not match"),
        Flaw::Malformed => damaged(store, path, "is not what the log wrote under that name"),
        Flaw::Version(other) => Error::needs_person(
            format!(
                "{path} in the redo log {store} has format version {other}; this lakefeed reads \
                 {VERSION}"
            ),
            "use the lakefeed that wrote this log, or a newer one",
        ),
    }
}

pub(super) fn damaged(store: &Store, path: &str, problem: &str) -> Error {
    Error::needs_person(
        format!("{path} in the redo log {store} {problem}"),
        "put it back from a copy of the log or an earlier object version; nothing after it can be \
         applied without it",
    )
    .or_else(GIVE_UP)
}
