//! Everything that a lake has published, in order, from its manifests and its log. It holds one
//! manifest at a time, reads no data file, and disturbs no writer.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Resumption,
    lanes::{Merged, Pointer},
    layout::{self, LanePaths, number_of, numbered},
    or_write_off,
    records::{
        log::Log,
        manifest::{Manifest, ManifestLink, Published},
        record::{self, Entry, Settings, begins_manifest, last_commit, read_settings},
        series,
    },
    retention::Retention,
    writer::lane::Lane,
};
use crate::{
    model::{CommitTs, Error, Result, StoredPosition},
    store::Store,
};

const CHECKS_AT_ONCE: usize = 16;

/// Where the feed stood when the journal was opened.
#[derive(Clone, Debug)]
pub(crate) struct Head {
    pub(crate) changefeed_id: String,
    pub(crate) settings: Arc<Settings>,
    /// The journal has every row and statement up to this ts, and may have later ones.
    pub(crate) checkpoint_ts: CommitTs,
    /// Above the checkpoint while a snapshot is unpublished.
    pub(crate) resume_ts: CommitTs,
    /// The source's own account of where the feed resumes.
    pub(crate) position: serde_json::Value,
    /// The newest commit's entries. A restart of the feed needs their files to be in place.
    pub(crate) newest: Vec<Entry>,
    /// Whether all of those have appeared. If not, the journal ends before that commit.
    pub(crate) is_settled: bool,
    /// A journal opened from this number has what this one lacks, and nothing else.
    pub(crate) next_number: u64,
    /// With several lanes: the first commit of each that has any of what this journal lacks.
    pub(super) cursors: BTreeMap<u16, u64>,
}

pub(crate) struct Journal {
    /// With several lanes, it has all that is unsettled only once the journal has been read.
    pub(crate) head: Head,
    commits: Commits,
}

#[expect(clippy::large_enum_variant, reason = "a reader has one")]
enum Commits {
    OfOneLane(LaneJournal),
    Merged(Merged),
}

impl Head {
    /// Where the feed would resume. Workers have no one such place, so it is then only their ts.
    pub(crate) async fn resumption(&self, store: &Store) -> Result<Option<Resumption>> {
        if !self.settings.output.lanes {
            return Lane::peek(store, &self.changefeed_id).await;
        }
        let (ts, state) = (self.checkpoint_ts, self.position.clone());
        let position = StoredPosition { ts, marks: 0, state, attachments: Vec::new() };
        Ok(Some(Resumption { settings: Settings::clone(&self.settings), position }))
    }
}

impl Journal {
    /// The commits numbered `from` and above. Nothing if no feed has committed to the store.
    pub(crate) async fn open(store: &Store, from: u64) -> Result<Option<Self>> {
        Self::open_at(store, from, &BTreeMap::new()).await
    }

    /// What the journal that had this head lacks.
    pub(crate) async fn after(store: &Store, head: &Head) -> Result<Option<Self>> {
        Self::open_at(store, head.next_number, &head.cursors).await
    }

    async fn open_at(
        store: &Store,
        from: u64,
        cursors: &BTreeMap<u16, u64>,
    ) -> Result<Option<Self>> {
        if let Some((head, lane)) = LaneJournal::open(store, 0, from).await? {
            return Ok(Some(Self { head, commits: Commits::OfOneLane(lane) }));
        }
        let merged = Merged::open(store, from, cursors).await?;
        Ok(merged.map(|(head, merged)| Self { head, commits: Commits::Merged(merged) }))
    }

    /// All of a lake that must be there.
    pub(crate) async fn whole(store: &Store) -> Result<Self> {
        Self::open(store, 0).await?.ok_or_else(|| {
            Error::needs_person(
                format!("{store} holds no lake that lakefeed wrote"),
                "give the URI that `lakefeed run` has as --sink-uri",
            )
        })
    }

    /// Whether there is a commit beyond what has been read. With one lane, it lists once.
    pub(crate) async fn has_news(store: &Store, read: Option<&Head>) -> Result<bool> {
        let from = read.map_or(0, |head| head.next_number);
        let may_have_lanes = read.is_none_or(|head| head.settings.output.lanes);
        let numbers = series::ends(store, &LanePaths::main().log, from.checked_sub(1)).await?;
        if may_have_lanes && numbers.is_empty() && store.has_beneath(&layout::roster()).await? {
            return Ok(Pointer::Lake.read(store).await?.0 >= from);
        }
        Ok(numbers.last().is_some_and(|newest| *newest >= from))
    }

    /// For an archive, which has one lane: leaves out the commits numbered below `from`.
    pub(super) fn skip_to(&mut self, from: u64) {
        if let Commits::OfOneLane(lane) = &mut self.commits {
            lane.skip_to(from);
        }
    }

    /// The next commit that published anything, with the settings that it was written under.
    /// Its files may since have expired: see [`super::Retention`].
    pub(crate) async fn next(&mut self) -> Result<Option<(Published, Arc<Settings>)>> {
        match &mut self.commits {
            Commits::OfOneLane(lane) => lane.next().await,
            Commits::Merged(merged) => {
                let commit = merged.next(&mut self.head).await?;
                Ok(commit.map(|commit| (commit, self.head.settings.clone())))
            }
        }
    }
}

pub(super) struct LaneJournal {
    store: Store,
    directory: String,
    head: Head,
    from: u64,
    /// The number of the first commit that it does not have.
    until: u64,
    manifests: VecDeque<u64>,
    /// What no manifest holds yet, and the number that one would have.
    unfolded: Option<(u64, Manifest)>,
    /// The number of the last manifest read.
    last_read: u64,
    /// As it was when a manifest was last found missing.
    retention: Retention,
    at_hand: VecDeque<Published>,
    /// The numbers of the commits met. Expiry copies some to a later manifest before it removes theirs.
    met: HashSet<u64>,
    settings: HashMap<String, Arc<Settings>>,
}

impl LaneJournal {
    /// The commits numbered `from` and above. Nothing if the lane has no commit.
    pub(super) async fn open(store: &Store, lane: u16, from: u64) -> Result<Option<(Head, Self)>> {
        let paths = LanePaths::of(lane);
        let (_, records) = Log::read(store, &paths).await?;
        let (Some(last), Some(commit)) =
            (records.iter().rfind(|record| record.commit.is_some()), last_commit(&records))
        else {
            return Ok(None);
        };
        let is_settled = in_place(store, &commit.announced).await?.len() == commit.announced.len();
        let next_number = last.number + u64::from(is_settled);

        let unfolded = &records[records.iter().position(begins_manifest).unwrap_or(0)..];
        let mut manifests = VecDeque::new();
        if from < unfolded[0].number {
            manifests = manifests_after(store, &paths.manifests, 0).await?;
        }
        let settings = Arc::new(read_settings(store, &commit.settings).await?);
        let head = Head {
            changefeed_id: last.changefeed_id.clone(),
            settings: settings.clone(),
            checkpoint_ts: commit.checkpoint_ts,
            resume_ts: commit.resume.ts,
            position: commit.resume.source.clone(),
            newest: commit.announced.clone(),
            is_settled,
            next_number,
            cursors: BTreeMap::new(),
        };
        let mut journal = Self {
            store: store.clone(),
            directory: paths.manifests,
            head: head.clone(),
            from,
            until: next_number,
            manifests,
            unfolded: Some((unfolded[0].number, Manifest::of(unfolded, next_number))),
            last_read: 0,
            retention: Retention::default(),
            at_hand: VecDeque::new(),
            met: HashSet::new(),
            settings: HashMap::from([(commit.settings.clone(), settings)]),
        };
        journal.skip_to(from);
        Ok(Some((head, journal)))
    }

    /// None may have been read yet.
    fn skip_to(&mut self, from: u64) {
        self.from = self.from.max(from);
        let is_unfolded = self.unfolded.as_ref().is_some_and(|(first, _)| *first <= self.from);
        let begun = self.manifests.partition_point(|first| *first <= self.from);
        self.manifests.drain(..if is_unfolded { begun } else { begun.saturating_sub(1) });
    }

    pub(super) async fn next(&mut self) -> Result<Option<(Published, Arc<Settings>)>> {
        while self.at_hand.is_empty() {
            let (number, manifest) = match (self.manifests.pop_front(), &mut self.unfolded) {
                (Some(number), _) => {
                    let path = numbered(&self.directory, number);
                    let Some(bytes) = self.store.get(&path).await? else {
                        // What expiry has left of it is in a later one, which may be new.
                        self.manifests =
                            manifests_after(&self.store, &self.directory, number).await?;
                        continue;
                    };
                    let manifest = record::decode(&self.store, &path, &bytes);
                    (number, manifest.map_err(|error| self.unreadable(error, &bytes))?)
                }
                (None, None) => return Ok(None),
                (None, unfolded) => unfolded.take().unwrap_or_default(),
            };
            let Manifest { follows, commits } = manifest;
            if let Some(link) =
                follows.filter(|link| number > self.from && link.number > self.last_read)
            {
                self.require_expired(link).await?;
            }
            self.last_read = number;
            let wanted = self.from..self.until;
            let is_new = |c: &Published| wanted.contains(&c.number) && self.met.insert(c.number);
            self.at_hand.extend(commits.into_iter().filter(is_new));
        }
        let Some(commit) = self.at_hand.pop_front() else { return Ok(None) };
        if !self.settings.contains_key(&commit.settings) {
            let settings = read_settings(&self.store, &commit.settings).await?;
            self.settings.insert(commit.settings.clone(), Arc::new(settings));
        }
        let settings = self.settings[&commit.settings].clone();
        Ok(Some((commit, settings)))
    }

    /// Only expiry may remove a manifest, and it records the days first.
    async fn require_expired(&mut self, missing: ManifestLink) -> Result<()> {
        if !self.retention.has_reached(&missing.last_date) {
            self.retention = Retention::read(&self.store).await?;
        }
        if self.retention.has_reached(&missing.last_date) {
            return Ok(());
        }
        let path = numbered(&self.directory, missing.number);
        let error = record::damaged(&self.store, &path, "is missing, so the lake lacks a manifest");
        Err(or_write_off(error, &self.head))
    }

    fn unreadable(&self, error: Error, manifest: &[u8]) -> Error {
        if record::is_of_another_format(manifest) { error } else { or_write_off(error, &self.head) }
    }
}

async fn manifests_after(store: &Store, directory: &str, after: u64) -> Result<VecDeque<u64>> {
    let names = store.list(directory).await?;
    Ok(names.iter().filter_map(|name| number_of(name)).filter(|number| *number > after).collect())
}

/// Those of a commit's entries that have appeared. A marker counts, since its day may have expired.
pub(super) async fn in_place(store: &Store, entries: &[Entry]) -> Result<Vec<Entry>> {
    let checks = entries.iter().cloned().map(|entry| async move {
        let is_there = match entry.path().filter(|_| !matches!(entry, Entry::Marker(_))) {
            Some(path) => store.size(path).await?.is_some(),
            None => true,
        };
        Ok::<_, Error>(is_there.then_some(entry))
    });
    let checks: Vec<_> = checks.collect();
    let found: Vec<_> = stream::iter(checks).buffered(CHECKS_AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}
