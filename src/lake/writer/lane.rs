//! The one writer of a lane: it claims the log, commits to it, and keeps it short.

use std::mem;

use super::{
    id::WriterId,
    publish::{Payloads, Publisher},
    resumption::{Resumption, read_own_log, resumption},
};
use crate::{
    lake::{
        Pointer,
        layout::{self, LanePaths, number_of, numbered},
        records::{
            log::Log,
            manifest::{Manifest, kept_entries},
            record::{
                self, Commit, DataEntry, Entry, Failover, Record, Settings, begins_manifest,
                last_commit, read_settings,
            },
            resume::Resume,
            state::LaneState,
        },
    },
    model::{Attachment, CommitTs, Error, Mark, Result, StoredPosition},
    store::Store,
};

/// The log is folded into a manifest at either size, which bounds the work of a start.
const FOLD_AT_RECORDS: usize = if cfg!(test) { 5 } else { 64 };
const FOLD_AT_BYTES: usize = 8 << 20;
const CLAIM_ATTEMPTS: usize = 20;

pub(crate) struct Lane {
    store: Store,
    number: u16,
    paths: LanePaths,
    log: Log,
    publisher: Publisher,
    changefeed_id: String,
    writer: String,
    claim: u64,
    /// The records that no manifest covers yet.
    records: Vec<Record>,
    record_bytes: usize,
    /// Includes the last commit's entries only once they are known to be published.
    state: LaneState,
    settings: String,
}

/// A commit to be made.
pub(crate) struct Draft {
    pub(crate) resume: StoredPosition,
    pub(crate) checkpoint_ts: CommitTs,
    pub(crate) marks: Vec<Mark>,
    pub(crate) failover: Option<Failover>,
    pub(crate) failover_ended: bool,
}

impl Draft {
    pub(crate) fn at(resume: StoredPosition) -> Self {
        let checkpoint_ts = resume.ts;
        Self { resume, checkpoint_ts, marks: Vec::new(), failover: None, failover_ended: false }
    }
}

impl Lane {
    /// Fences every earlier writer. One that claims again after a fault does not take the lane
    /// back from a newer one. [`Self::finish_last_commit`] must come before any commit.
    pub(crate) async fn claim(
        store: &Store,
        changefeed_id: &str,
        id: &mut WriterId,
        uploads: usize,
    ) -> Result<Self> {
        Self::claim_at(store, 0, changefeed_id, id, uploads).await
    }

    /// As [`Self::claim`], for the lane of that number.
    pub(crate) async fn claim_at(
        store: &Store,
        number: u16,
        changefeed_id: &str,
        id: &mut WriterId,
        uploads: usize,
    ) -> Result<Self> {
        let writer = id.token().to_owned();
        for _ in 0..CLAIM_ATTEMPTS {
            let (mut log, mut records) = read_own_log(store, number, changefeed_id).await?;
            if id.has_claimed() && records.last().is_none_or(|last| last.writer != writer) {
                break;
            }
            let (claim, changefeed_id) = (log.next_number(), changefeed_id.to_owned());
            let record = Record {
                number: claim,
                follows: log.head_hash(),
                writer: writer.clone(),
                changefeed_id: changefeed_id.clone(),
                commit: None,
            };
            if log.append(&record).await?.is_none() {
                continue;
            }
            id.note_claim();
            records.push(record);
            store.clear_scratch().await?;
            let mut lane = Self {
                store: store.clone(),
                number,
                paths: LanePaths::of(number),
                log,
                publisher: Publisher::new(store.clone(), uploads, number),
                changefeed_id,
                writer,
                claim,
                state: state_after(&records),
                settings: last_commit(&records).map(|c| c.settings.clone()).unwrap_or_default(),
                records,
                record_bytes: 0,
            };
            lane.fold().await?;
            return Ok(lane);
        }
        Err(fenced(store))
    }

    /// Whether another writer has claimed the lane since this one did.
    #[cfg(feature = "kafka")]
    pub(crate) async fn is_taken_from(store: &Store, number: u16, id: &WriterId) -> Result<bool> {
        let (_, records) = Log::read(store, &LanePaths::of(number)).await?;
        Ok(records.last().is_some_and(|last| id.has_claimed() && last.writer != id.token()))
    }

    pub(crate) fn number(&self) -> u16 {
        self.number
    }

    /// Up to where days may be marked as complete, once this lane has that checkpoint.
    pub(crate) async fn complete_through(&self, checkpoint_ts: CommitTs) -> Result<CommitTs> {
        match self.number != 0 && self.state.has_days_due(checkpoint_ts) {
            true => Pointer::Lake.read(&self.store).await,
            false => Ok(if self.number == 0 { checkpoint_ts } else { CommitTs::ZERO }),
        }
    }

    pub(crate) async fn resumption(&self) -> Result<Option<Resumption>> {
        self.unless_fenced(resumption(&self.store, &self.records).await).await
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// That of the next commit.
    pub(in crate::lake) fn next_number(&self) -> u64 {
        self.log.next_number()
    }

    pub(crate) fn state(&self) -> &LaneState {
        &self.state
    }

    /// The last commit's data files that must be rebuilt before it can be finished.
    pub(crate) async fn missing_files(&self) -> Result<Vec<DataEntry>> {
        let entries = last_commit(&self.records).map_or(&[][..], |commit| &commit.announced);
        self.unless_fenced(self.publisher.missing_files(entries).await).await
    }

    /// Publishes whatever the last commit still lacks, given its missing files' bytes.
    pub(crate) async fn finish_last_commit(&mut self, rebuilt: Payloads) -> Result<()> {
        self.finish_without(&[], rebuilt).await
    }

    /// Finishes the last commit as far as it can be without its `missing` files, and returns
    /// the entries given up, for the failover that the next commit must record.
    pub(crate) async fn abandon(&mut self, missing: &[DataEntry]) -> Result<Vec<usize>> {
        let entries = last_commit(&self.records).map_or(&[][..], |commit| &commit.announced);
        let withdrawn = Publisher::blocked_by(entries, missing);
        self.finish_without(&withdrawn, Payloads::new()).await?;
        Ok(withdrawn)
    }

    async fn finish_without(&mut self, withdrawn: &[usize], rebuilt: Payloads) -> Result<()> {
        if let Some(commit) = last_commit(&self.records) {
            let entries = commit.announced.iter().enumerate();
            let kept = entries.filter(|(at, _)| withdrawn.binary_search(at).is_err());
            let kept: Vec<Entry> = kept.map(|(_, entry)| entry.clone()).collect();
            self.unless_fenced(self.publisher.publish(&kept, rebuilt).await).await?;
            if has_marker(&kept) {
                let markers = self.publisher.unexpired_markers(&kept).await?;
                self.publisher.point(commit.checkpoint_ts, &markers).await?;
            }
            kept.iter().for_each(|entry| self.state.add(entry));
            self.state.drop_behind(commit.resume.ts);
        }
        // Only those of earlier claims: a newer writer may be staging by now.
        self.delete_below(&self.paths.staging, self.claim, &[]).await
    }

    /// Later commits are made under these settings.
    pub(crate) async fn adopt(&mut self, settings: &Settings) -> Result<()> {
        let Attachment { hash, bytes } = Attachment::new(record::encode(settings)?);
        if hash != self.settings {
            record::create_once(&self.store, &layout::settings(&hash), bytes).await?;
            self.settings = hash;
        }
        Ok(())
    }

    /// What an earlier server delivered is known by table, partition and place in the transaction,
    /// and other settings could give the same rows other ones.
    pub(crate) async fn check_no_failover(&self, next: &Settings) -> Result<()> {
        if self.state.foreign.is_empty()
            || !next.needs_new_versions_after(&read_settings(&self.store, &self.settings).await?)
        {
            return Ok(());
        }
        Err(Error::needs_person(
            format!(
                "the settings of {} cannot change yet: the feed has moved to another server, and \
                 has not passed all that the last one delivered",
                self.store
            ),
            "run it once with the settings that it had and --until-caught-up, then change them",
        ))
    }

    /// A newer writer deletes what it has finished with, which is no damage to the lake.
    async fn unless_fenced<T>(&self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(error) if !error.is_transient() && self.log.has_moved_on().await? => {
                Err(fenced(&self.store))
            }
            other => other,
        }
    }

    /// A path for the writer's `serial`th file that is uploaded before it is announced.
    pub(crate) fn staging_paths(&self) -> impl Fn(u64) -> String + Send + use<> {
        let prefix = numbered(&self.paths.staging, self.claim);
        move |serial| format!("{prefix}-{serial}")
    }

    pub(crate) async fn stage(&self, files: Payloads) -> Result<()> {
        self.publisher.stage(files).await
    }

    /// Announces, publishes and points. `entries` numbers the files against the lane's state,
    /// adding each entry to it, and returns them with the bytes of those that are not staged.
    /// After an error the lane must be claimed afresh.
    pub(crate) async fn commit(
        &mut self,
        draft: Draft,
        entries: impl FnOnce(&mut LaneState) -> Result<(Vec<Entry>, Payloads)>,
    ) -> Result<()> {
        let number = self.log.next_number();
        let is_base = self.records.len() >= FOLD_AT_RECORDS || self.record_bytes >= FOLD_AT_BYTES;
        let mut commit = Commit {
            settings: self.settings.clone(),
            resume: self.store_position(draft.resume, number).await?,
            checkpoint_ts: draft.checkpoint_ts,
            announced: Vec::new(),
            marks: draft.marks,
            failover: draft.failover,
            failover_ended: draft.failover_ended,
            base: is_base.then(|| self.state.clone()),
            manifest: None,
        };
        self.state.advance(&commit);
        let payloads;
        (commit.announced, payloads) = entries(&mut self.state)?;
        self.state.drop_behind(commit.resume.ts);

        let (writer, changefeed_id) = (self.writer.clone(), self.changefeed_id.clone());
        let follows = self.log.head_hash();
        let mut record = Record { number, follows, writer, changefeed_id, commit: Some(commit) };
        let folded = is_base.then(|| Manifest::of(self.records.iter().chain([&record]), number));
        if let (Some(folded), Some(commit)) = (folded, &mut record.commit) {
            commit.manifest = folded.into_link(self.records[0].number);
        }
        self.record_bytes += self.log.append(&record).await?.ok_or_else(|| fenced(&self.store))?;
        let before = last_commit(&self.records).map(|commit| commit.checkpoint_ts);
        if let Some(commit) = &record.commit {
            // A start repeats the pointer, in case the last writer died before it.
            let moved = before != Some(commit.checkpoint_ts) || number == self.claim + 1;
            self.unless_fenced(self.publisher.publish(&commit.announced, payloads).await).await?;
            if moved && commit.checkpoint_ts != CommitTs::ZERO || has_marker(&commit.announced) {
                self.publisher.point(commit.checkpoint_ts, &commit.announced).await?;
            }
        }
        self.records.push(record);
        self.fold().await
    }

    async fn store_position(&self, position: StoredPosition, number: u64) -> Result<Resume> {
        let last = last_commit(&self.records).map(|commit| &commit.resume);
        Resume::store(&self.store, &self.paths.attachments, number, position, last).await
    }

    /// Moves the records before the newest base into manifests. Each step can be repeated.
    async fn fold(&mut self) -> Result<()> {
        let starts: Vec<usize> =
            (0..self.records.len()).filter(|at| begins_manifest(&self.records[*at])).collect();
        let Some(&base) = starts.last().filter(|at| **at > 0) else { return Ok(()) };
        // Records before the first start are the tail of a trim, which follows its manifest.
        for pair in starts.windows(2) {
            let (first, next) = (&self.records[pair[0]], &self.records[pair[1]]);
            let manifest = Manifest::of(&self.records[pair[0]..=pair[1]], next.number);
            if !manifest.commits.is_empty() {
                let path = numbered(&self.paths.manifests, first.number);
                // One that is there has the same facts, though another release may spell them otherwise.
                let _ = self.store.create(&path, record::encode(&manifest)?.into()).await?;
            }
        }
        self.records = mem::take(&mut self.records).split_off(base);
        self.record_bytes = 0;
        let Record { number, commit, .. } = &self.records[0];
        self.log.trim_below(*number).await?;
        let in_use = commit.as_ref().map_or(&[][..], |commit| &commit.resume.attachments);
        self.delete_below(&self.paths.attachments, *number, in_use).await
    }

    async fn delete_below(&self, directory: &str, number: u64, keep: &[String]) -> Result<()> {
        let is_unneeded = |name: &str| {
            number_of(name).is_some_and(|n| n < number)
                && !keep.contains(&format!("{directory}/{name}"))
        };
        self.store.delete_chosen(directory, is_unneeded).await
    }
}

fn has_marker(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| matches!(entry, Entry::Marker(_)))
}

/// The state after `records`, less the last commit's entries.
fn state_after(records: &[Record]) -> LaneState {
    let start = records.iter().rposition(begins_manifest).unwrap_or(0);
    let commits: Vec<&Commit> = records[start..].iter().filter_map(|r| r.commit.as_ref()).collect();
    let mut state = commits.first().and_then(|commit| commit.base.clone()).unwrap_or_default();
    for (at, commit) in commits.iter().enumerate() {
        state.advance(commit);
        if let Some(next) = commits.get(at + 1) {
            kept_entries(commit, Some(next)).for_each(|entry| state.add(entry));
            state.drop_behind(commit.resume.ts);
        }
    }
    state
}

fn fenced(store: &Store) -> Error {
    Error::needs_person(
        format!("another lakefeed has taken over {store}, so this one is fenced off"),
        "nothing is lost or repeated; run one feed on a prefix at a time",
    )
}
