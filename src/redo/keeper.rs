//! The one writer of a log's meta records. It is fenced as a lake's writer is: each record is
//! created only if its number is free, and counts only if the one before it is still there.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    Head, Tail,
    admission::fingerprint,
    format::{Cursor, Floor, Meta, Milestone, Run, Snapshot, State},
    log::{ATTACHMENTS, newest_meta, require_owner},
    sweep::Sweeper,
};
use crate::{
    lake::{Log, Resume, Settings, WriterId},
    model::{Error, Position, Result, StoredPosition, clock, hash_of},
    store::Store,
};

const CLAIM_ATTEMPTS: usize = 20;
/// The record keeps about this many, so a file outlives `retention` by that fraction at most.
const MILESTONES: u64 = 32;

pub(crate) struct Keeper {
    pub(super) store: Store,
    pub(super) tail: Arc<Tail>,
    log: Log,
    writer: String,
    changefeed_id: String,
    retention: Duration,
    head: Option<Arc<Head>>,
    sweeper: Sweeper,
    /// A record may or may not have been written, so the log must be claimed afresh.
    is_in_doubt: bool,
}

/// A position in a file that is durable, as are all before it.
pub(super) struct Resolved {
    pub(super) end: Cursor,
    pub(super) position: Arc<dyn Position>,
    pub(super) unfinished: Vec<Snapshot>,
}

impl Keeper {
    /// Fences every earlier writer. One that claims again after a fault does not take the log back
    /// from a newer one.
    pub(crate) async fn claim(
        store: &Store,
        changefeed_id: &str,
        id: &mut WriterId,
        retention: Duration,
        tail: Arc<Tail>,
    ) -> Result<Self> {
        for _ in 0..CLAIM_ATTEMPTS {
            let (mut log, last) = newest_meta(store).await?;
            if id.has_claimed() && last.as_ref().is_none_or(|last| last.writer != id.token()) {
                break;
            }
            let (writer, changefeed_id) = (id.token().to_owned(), changefeed_id.to_owned());
            if let Some(Meta { changefeed_id: owner, state: Some(_), .. }) = &last {
                require_owner(store, owner, &changefeed_id)?;
            }
            let state = last.and_then(|last| last.state);
            let claim = Meta { number: log.next_number(), writer, changefeed_id, state };
            if !log.append_bytes(claim.encode()?).await? {
                continue;
            }
            id.note_claim();
            store.clear_scratch().await?;
            let (writer, changefeed_id) = (claim.writer.clone(), claim.changefeed_id.clone());
            let head = Head::load(store, Some(claim)).await?;
            let (store, sweeper) = (store.clone(), Sweeper::default());
            return Ok(Self {
                store,
                tail,
                log,
                writer,
                changefeed_id,
                retention,
                head,
                sweeper,
                is_in_doubt: false,
            });
        }
        Err(fenced(store))
    }

    /// Nothing if no feed has begun the log.
    pub(crate) fn head(&self) -> Option<&Arc<Head>> {
        self.head.as_ref()
    }

    /// Begins the log where a sink stands that has been fed without one. `found` is its position as
    /// it has it, and `at` the same as the source has it.
    pub(crate) async fn adopt(
        &mut self,
        found: &StoredPosition,
        settings: &Settings,
        at: StoredPosition,
    ) -> Result<()> {
        self.begin(settings, at, Some(fingerprint(found))).await
    }

    /// Later files are written under these settings, and follow this position. Whatever the run
    /// before left unfinished is given up.
    pub(crate) async fn begin_run(
        &mut self,
        settings: &Settings,
        at: StoredPosition,
    ) -> Result<()> {
        self.begin(settings, at, None).await
    }

    async fn begin(
        &mut self,
        settings: &Settings,
        position: StoredPosition,
        adopted: Option<String>,
    ) -> Result<()> {
        let resume = self.store_position(&position).await?;
        let mut state = match &self.head {
            Some(head) => State { resume, ..head.state.clone() },
            None => State {
                log: format!("{:032x}", fastrand::u128(..)),
                resume,
                checkpoint_ts: None,
                start: Floor { file: 1, ts: position.ts },
                adopted,
                passed: Vec::new(),
                runs: Vec::new(),
                settings: BTreeMap::new(),
            },
        };
        let first_file = state.runs.last().map_or(1, |run| run.end.next_file());
        let hash = hash_of(serde_json::to_vec(settings).map_err(Error::internal)?);
        state.settings.insert(hash.clone(), settings.clone());
        state.runs.retain(|run| run.begin() < run.end);
        state.runs.push(Run {
            claim: self.log.next_number(),
            first_file,
            end: Cursor::start_of(first_file),
            largest_file_bytes: 0,
            settings: hash,
            unfinished: Vec::new(),
        });
        self.write(state, position).await
    }

    /// Records how far the log and its sink have come, if either has moved.
    pub(super) async fn commit(
        &mut self,
        resolved: Option<Resolved>,
        largest: u64,
    ) -> Result<bool> {
        let Some(head) = self.head.clone() else { return Ok(false) };
        let (mut state, mut source) = (head.state.clone(), head.source.clone());
        let has_moved = self.follow_sink(&mut state) || resolved.is_some();
        if let (Some(Resolved { end, position, unfinished }), Some(run)) =
            (resolved, state.runs.last_mut())
        {
            source = position.to_stored()?;
            (run.end, run.unfinished, run.largest_file_bytes) = (end, unfinished, largest);
            state.resume = self.store_position(&source).await?;
        }
        if has_moved {
            self.write(state, source).await?;
        }
        Ok(has_moved)
    }

    /// Records the sink's last checkpoint, and waits until all that can go has gone.
    pub(crate) async fn close(mut self) -> Result<()> {
        if self.is_in_doubt {
            return Ok(());
        }
        self.commit(None, 0).await?;
        if let Some(head) = self.head {
            self.sweeper.finish(head, self.log.next_number() - 1).await;
        }
        Ok(())
    }

    /// Returns whether anything changed.
    fn follow_sink(&self, state: &mut State) -> bool {
        let before = (state.checkpoint_ts, state.start);
        let now = clock::unix_millis();
        let retention = self.retention.as_millis() as u64;
        if let Some((checkpoint_ts, floor)) = self.tail.delivered() {
            state.checkpoint_ts = state.checkpoint_ts.max(Some(checkpoint_ts));
            let newest = state.passed.last().map_or(state.start, |milestone| milestone.floor);
            if floor.file > newest.file {
                let step = (retention / MILESTONES).max(1);
                // Rounded up, so that milestones of one step are one and none comes due early.
                let unix_millis = now.next_multiple_of(step);
                state.passed.retain(|milestone| milestone.unix_millis < unix_millis);
                state.passed.push(Milestone { unix_millis, floor });
            }
        }
        let due =
            state.passed.partition_point(|milestone| milestone.unix_millis + retention <= now);
        if let Some(milestone) = state.passed.drain(..due).next_back() {
            (state.start, state.adopted) = (milestone.floor, None);
        }
        (state.checkpoint_ts, state.start) != before
    }

    async fn store_position(&self, position: &StoredPosition) -> Result<Resume> {
        let last = self.head.as_ref().map(|head| &head.state.resume);
        Resume::store(&self.store, ATTACHMENTS, self.log.next_number(), position.clone(), last)
            .await
    }

    async fn write(&mut self, mut state: State, source: StoredPosition) -> Result<()> {
        let (start, last) = (Cursor::start_of(state.start.file), state.last_run().claim);
        state.runs.retain(|run| run.end > start || run.claim == last);
        state.settings.retain(|hash, _| state.runs.iter().any(|run| run.settings == *hash));
        let (number, changefeed_id) = (self.log.next_number(), self.changefeed_id.clone());
        let meta =
            Meta { number, writer: self.writer.clone(), changefeed_id, state: Some(state.clone()) };
        self.is_in_doubt = true;
        if !self.log.append_bytes(meta.encode()?).await? {
            return Err(fenced(&self.store));
        }
        self.is_in_doubt = false;
        let (store, changefeed_id) = (self.store.clone(), meta.changefeed_id);
        let head = Arc::new(Head { store, changefeed_id, state, source });
        self.tail.publish(head.clone());
        self.sweeper.start(head.clone(), number).await;
        self.head = Some(head);
        Ok(())
    }
}

fn fenced(store: &Store) -> Error {
    Error::needs_person(
        format!(
            "another lakefeed has taken over the redo log in {store}, so this one is fenced off"
        ),
        "nothing is lost or repeated; run one feed on a log at a time",
    )
}
