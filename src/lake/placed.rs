//! A lake's journal with each file as it is now: merged and archived files take the place of those
//! that the feed published.
//!
//! They come in commits of their own, just before the first checkpoint that passes their first
//! row. So a file still follows its version's schema, and a checkpoint still follows every file
//! that begins up to it.

use std::{collections::VecDeque, sync::Arc};

use super::{
    DataEntry, Entry, Head, Journal, Published, Retention, Settings, Tier,
    records::record::read_settings, retention::tiers::Merge,
};
use crate::{
    model::{CommitTs, Result},
    store::Store,
};

type Commit = (Published, Arc<Settings>);

pub(crate) struct Placed {
    journal: Journal,
    store: Store,
    retention: Retention,
    /// The lake's next commit.
    own: Option<Commit>,
    /// Those not yet read, the earliest last.
    merges: Vec<Merge>,
    /// The archive's journal, and the ts up to which it has given all files.
    archive: Option<(Journal, CommitTs)>,
    waiting: Vec<(DataEntry, Arc<Settings>)>,
    ready: VecDeque<Commit>,
    /// The highest that is ready, or has been given.
    checkpoint: CommitTs,
}

impl Placed {
    /// All of a lake that must be there, and its archive's files if the store has that.
    pub(crate) async fn whole(store: &Store) -> Result<Self> {
        Self::since(store, Some("")).await
    }

    /// As [`Self::whole`], but it may lack archived files of dates before `first`, or of any date.
    pub(crate) async fn since(store: &Store, first: Option<&str>) -> Result<Self> {
        // It comes first, so that the journal reaches past all that it says has moved.
        let retention = Retention::read(store).await?;
        let mut merges = Vec::from_iter(retention.merges.values().cloned());
        merges.sort_by_key(|merge| std::cmp::Reverse(merge.begins));
        let archive = match store.archive().zip(first) {
            Some(((_, archive), first)) => {
                Some((Journal::of_archive(archive, first).await?, CommitTs::ZERO))
            }
            None => None,
        };
        let journal = Journal::whole(store).await?;
        Ok(Self { retention, merges, archive, ..Self::as_published(store, journal) })
    }

    /// For the commits after those of [`Self::whole`]. Their files may have moved since.
    pub(crate) fn as_published(store: &Store, journal: Journal) -> Self {
        Self {
            journal,
            store: store.clone(),
            retention: Retention::default(),
            own: None,
            merges: Vec::new(),
            archive: None,
            waiting: Vec::new(),
            ready: VecDeque::new(),
            checkpoint: CommitTs::ZERO,
        }
    }

    pub(crate) fn head(&self) -> &Head {
        &self.journal.head
    }

    /// As [`Journal::next`].
    pub(crate) async fn next(&mut self) -> Result<Option<Commit>> {
        while self.ready.is_empty() {
            if self.own.is_none() {
                self.own = self.journal.next().await?;
            }
            let own = self.own.as_ref().map(|(commit, _)| commit.checkpoint_ts);
            let limit = own.unwrap_or(self.head().checkpoint_ts);
            while let Some(merge) = self.merges.pop_if(|merge| merge.begins <= limit) {
                self.read_merge(&merge).await?;
            }
            let reached = self.read_archive(limit).await?;
            let due = self.waiting.extract_if(.., |(file, _)| file.first.ts <= limit);
            let checkpoint = self.checkpoint;
            self.ready.extend(due.map(|(file, settings)| {
                (Published { entries: vec![Entry::Data(file)], ..at(checkpoint) }, settings)
            }));
            if let Some(ts) = reached {
                self.checkpoint = checkpoint.max(ts);
                self.ready.push_back((at(self.checkpoint), self.head().settings.clone()));
            } else if let Some((mut commit, settings)) = self.own.take() {
                commit
                    .entries
                    .retain(|entry| !matches!(entry, Entry::Data(f) if self.has_moved(f)));
                self.checkpoint = checkpoint.max(limit);
                self.ready.push_back((commit, settings));
            } else {
                break;
            }
        }
        Ok(self.ready.pop_front())
    }

    fn has_moved(&self, file: &DataEntry) -> bool {
        match self.retention.tier(&file.table, &file.date, file.last.ts) {
            None => self.store.archive().is_some(),
            Some(tier) => tier == Tier::Merged,
        }
    }

    async fn read_merge(&mut self, merge: &Merge) -> Result<()> {
        for (settings, mut files) in merge.read(&self.store).await?.files {
            let settings = Arc::new(read_settings(&self.store, &settings).await?);
            files.retain(|file| self.retention.holds(&file.table, &file.date));
            self.waiting.extend(files.into_iter().map(|file| (file, settings.clone())));
        }
        Ok(())
    }

    /// Reads one commit, unless it has come to `limit`, and returns how far it has come then.
    async fn read_archive(&mut self, limit: CommitTs) -> Result<Option<CommitTs>> {
        let Some((archive, reached)) = self.archive.as_mut().filter(|(_, ts)| *ts < limit) else {
            return Ok(None);
        };
        let Some((commit, settings)) = archive.next().await? else { return Ok(None) };
        *reached = commit.checkpoint_ts.max(*reached);
        for entry in commit.entries {
            if let Entry::Data(mut file) = entry
                && !self.retention.holds(&file.table, &file.date)
            {
                file.path.insert_str(0, Store::ARCHIVED);
                self.waiting.push((file, settings.clone()));
            }
        }
        Ok(Some(limit.min(*reached)))
    }
}

fn at(checkpoint_ts: CommitTs) -> Published {
    Published { resume_ts: checkpoint_ts, checkpoint_ts, ..Published::default() }
}
