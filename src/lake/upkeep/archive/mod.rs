//! An archive: a second lake that holds the first one's past, up to one ts for all tables, in
//! merged and compressed files.
//!
//! It has a commit log of its own, so whatever reads a lake reads it, a killed copy is finished by
//! the next, and of two cleans one is fenced off. Files are uploaded before they are announced.

mod outline;
mod pass;
mod progress;
mod span;

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};

use super::merging::{self, Directory, Groups, directory};
use crate::{
    lake::{
        BaseImage, Condition, Placed, Tier, WriterId,
        current::Limits,
        examine,
        history::History,
        journal::{Head, Journal},
        layout,
        records::record::{DataEntry, Entry},
        retention::Retention,
        writer::{lane::Lane, publish::Payloads},
    },
    model::{CommitTs, Error, Result, TableName},
    store::Store,
};
use progress::{Pass, Progress};
pub(crate) use span::with_archive;

/// Follows the feed's id in an archive's log. No feed can have such an id, so none can claim it.
const ID_SUFFIX: &str = " (archive)";
/// The path of an entry that stands for a file which expired before the archive began. Having no
/// directory, it gets no index.
const NEVER_COPIED: &str = "expired";
const UPLOADS_AT_ONCE: usize = 16;
/// Each is held whole.
const CHECKS_AT_ONCE: usize = 2;

pub(crate) struct Archive<'a> {
    pub(crate) store: Store,
    lake: &'a Store,
    history: &'a History,
    limits: &'a Limits,
    /// Absent until the archive has begun.
    progress: Option<Progress>,
    /// Its files of the days that are leaving the lake or that a pass is copying, in order and
    /// without their rows' identities.
    copies: HashMap<Directory, Vec<DataEntry>>,
}

impl<'a> Archive<'a> {
    /// Refuses a store that holds a lake, or the archive of another. It writes nothing.
    pub(crate) async fn open(
        store: Store,
        lake: &'a Store,
        history: &'a History,
        limits: &'a Limits,
    ) -> Result<Self> {
        merging::check_records(lake, history)?;
        let progress = match Journal::open(&store, u64::MAX).await? {
            Some(Journal { head, .. }) if is_archive(&head) => {
                let lake_id = Retention::read(lake).await?.lake_id;
                Some(Progress::read(&store, &head.position, lake_id.as_deref())?)
            }
            None if store.size(layout::CHECKPOINT).await?.is_none() => None,
            _ => return Err(taken(&store, "a lake that is no archive")),
        };
        Ok(Self { store, lake, history, limits, progress, copies: HashMap::new() })
    }

    /// Whether the head is that of an archive into which a copy is under way, or was cut off.
    pub(crate) fn is_being_extended(head: &Head) -> bool {
        Progress::of(head).is_some_and(|progress| progress.pass.is_some())
    }

    /// Up to which ts it has everything. Nothing if it has not begun.
    pub(crate) fn through(&self) -> Option<CommitTs> {
        self.progress.as_ref().map(|progress| progress.through)
    }

    /// Copies every row and statement up to `through`, which the lake's checkpoint has passed, and
    /// checks the copies of the days that are `due` to leave the lake.
    pub(crate) async fn extend(
        &mut self,
        through: CommitTs,
        due: &[(&TableName, &str)],
    ) -> Result<()> {
        match &self.progress {
            Some(progress) if progress.pass.is_none() && through <= progress.through => {
                if !due.is_empty() {
                    self.read_copies(progress.through, due).await?;
                }
            }
            _ => self.progress = Some(self.copy_through(through, due).await?),
        }
        self.check(due).await
    }

    async fn copy_through(
        &mut self,
        through: CommitTs,
        due: &[(&TableName, &str)],
    ) -> Result<Progress> {
        let lake_id = self.lake_id().await?;
        let id = format!("{}{ID_SUFFIX}", self.history.head.changefeed_id);
        let mut lane = Lane::claim(&self.store, &id, &mut WriterId::new(), UPLOADS_AT_ONCE).await?;
        lane.finish_last_commit(Payloads::new()).await?;
        let mut progress = match lane.resumption().await? {
            Some(found) => Progress::read(&self.store, &found.position.state, Some(&lake_id))?,
            None => {
                let begin = |retention: &mut Retention| {
                    retention.begin_archive_of(&self.history.retention);
                    Ok(())
                };
                Retention::update(&self.store, begin).await?;
                lane.adopt(&self.history.head.settings).await?;
                Progress {
                    lake_id,
                    through: CommitTs::ZERO,
                    pass: None,
                    months: Default::default(),
                }
            }
        };
        self.read_copies(progress.through, due).await?;
        if let Some(unfinished) = progress.pass {
            self.run(&mut lane, &mut progress, unfinished).await?;
        }
        // On record before any upload, so that a retry cuts the same files.
        let pass = Pass { through: through.max(progress.through), taken: 0 };
        progress.pass = Some(pass);
        lane.commit(progress.draft_at(progress.through)?, |_| Ok(Default::default())).await?;
        self.run(&mut lane, &mut progress, pass).await.map(|()| progress)
    }

    /// At least those of the days that are `due`, or that have rows after that ts.
    async fn read_copies(&mut self, after: CommitTs, due: &[(&TableName, &str)]) -> Result<()> {
        let versions = self.history.tables.values().flat_map(|table| &table.versions);
        let later = versions.filter_map(|version| version.first_date_after(after));
        let first = later.chain(due.iter().map(|(_, date)| *date)).min();
        let has_begun = Journal::open(&self.store, u64::MAX).await?.is_some();
        let Some(first) = first.filter(|_| has_begun) else { return Ok(()) };
        let mut journal = Journal::of_archive(&self.store, first).await?;
        while let Some((commit, _)) = journal.next().await? {
            commit.entries.iter().for_each(|entry| self.note_copy(entry, after));
        }
        if !journal.head.is_settled {
            journal.head.newest.iter().for_each(|entry| self.note_copy(entry, after));
        }
        Ok(())
    }

    fn note_copy(&mut self, entry: &Entry, after: CommitTs) {
        if let Entry::Data(file) = entry
            && (file.first.ts > after || self.history.retention.holds(&file.table, &file.date))
        {
            let file = DataEntry { row_ids: String::new(), ..file.clone() };
            self.copies.entry(directory(&file)).or_default().push(file);
        }
    }

    /// Reads back each copy of those days, which together must have all of their rows.
    async fn check(&self, due: &[(&TableName, &str)]) -> Result<()> {
        let mut files = Vec::new();
        for &(name, date) in due {
            for version in self.history.tables.get(name).into_iter().flat_map(|t| &t.versions) {
                let Some(day) = version.days.get(date) else { continue };
                let of = |partition| (name.clone(), version.table.since, partition, date.into());
                let copies = day.files.keys().filter_map(|p| self.copies.get(&of(*p))).flatten();
                let rows = copies.clone().map(|file| file.rows).sum::<u64>();
                // It may have been merged or copied before a manifest was lost.
                let may_have_more = self.history.lost_after(version).is_some();
                if rows < day.totals.rows || rows > day.totals.rows && !may_have_more {
                    return Err(Error::needs_person(
                        format!("{} does not have all rows of {name} for {date}", self.store),
                        "nothing was deleted; put its manifests back from a backup, or set \
                         archive-uri to a new, empty prefix",
                    ));
                }
                files.extend(copies);
            }
        }
        let checks = stream::iter(files).map(|file| self.check_one(file));
        checks.buffer_unordered(CHECKS_AT_ONCE).try_collect().await
    }

    /// One that has gone missing is made again.
    async fn check_one(&self, copy: &DataEntry) -> Result<()> {
        let DataEntry { path, hash, bytes, .. } = copy;
        match examine(&self.store, path, hash, *bytes).await? {
            Condition::Intact | Condition::Frozen => return Ok(()),
            Condition::Altered => return Err(merging::unsound(&self.store, path)),
            Condition::Missing => {}
        }
        let mut groups = Groups::new(self.lake, self.history, self.limits)?;
        let mut journal = Placed::whole(self.lake).await?;
        while let Some((commit, settings)) = journal.next().await? {
            for entry in &commit.entries {
                if let Entry::Data(file) = entry
                    && (copy.first..=copy.last).contains(&file.first)
                    && directory(file) == directory(copy)
                {
                    groups.add(file, &settings)?;
                }
            }
        }
        if let Some(group) = groups.all.first() {
            let (made, content) = groups.join(group, Tier::Archived, copy.number).await?;
            if made.hash == *hash {
                merging::put(&self.store, path, hash, content).await?;
            }
        }
        merging::require_sound(&self.store, path, hash, *bytes).await
    }

    /// Copies the files of one of the lake's images, and reads them back.
    pub(crate) async fn copy_image(&self, image: &BaseImage) -> Result<()> {
        for file in &image.files {
            let content = merging::fetch(self.lake, &file.path, &file.hash).await?;
            merging::put(&self.store, &file.path, &file.hash, content).await?;
            merging::require_sound(&self.store, &file.path, &file.hash, file.bytes).await?;
        }
        Ok(())
    }

    /// Keeps its outlines in step with its commits, and with its own retention record.
    pub(crate) async fn outline(&self, retention: &Retention) -> Result<()> {
        let end = Journal::whole(&self.store).await?.head.next_number;
        outline::keep_up(&self.store, end, retention).await
    }

    async fn lake_id(&self) -> Result<String> {
        if let Some(id) = &self.history.retention.lake_id {
            return Ok(id.clone());
        }
        let name = |retention: &mut Retention| {
            retention.lake_id.get_or_insert_with(|| format!("{:032x}", fastrand::u128(..)));
            Ok(())
        };
        Ok(Retention::update(self.lake, name).await?.lake_id.unwrap_or_default())
    }
}

pub(crate) fn is_archive(head: &Head) -> bool {
    head.changefeed_id.ends_with(ID_SUFFIX)
}

fn taken(store: &Store, by: &str) -> Error {
    Error::usage(
        format!("archive-uri names {store}, which holds {by}"),
        "give each lake's archive an empty prefix of its own",
    )
}
