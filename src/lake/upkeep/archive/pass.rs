//! One pass over a lake's journal, which commits to the archive all that begins between two ts.

use std::sync::Arc;

use super::{
    Archive, NEVER_COPIED,
    progress::{Pass, Progress},
};
use crate::{
    lake::{
        Cause, DataEntry, Draft, Entry, Failover, Lane, LaneState, Layout, Placed, Published,
        Retention, Settings, Tier,
        upkeep::{
            merging::{self, Groups, directory},
            write_off::repeat_after,
        },
    },
    model::{CommitTs, Error, Result},
};

const ENTRIES_IN_A_COMMIT: usize = 1000;
const ROW_ID_BYTES_IN_A_COMMIT: usize = 8 << 20;

/// What a commit of the lake holds.
enum Item {
    Entry(Box<Entry>),
    /// The index of files that become one, in the place of the first of them.
    Group(usize),
    Failover(CommitTs),
    FailoverEnded,
}

/// Where in the lake's journal an item is.
#[derive(Clone)]
struct Context {
    settings: Arc<Settings>,
    resume_ts: CommitTs,
    checkpoint_ts: CommitTs,
}

/// One commit of the archive. It can hold many of the lake's, or part of one.
struct Batch {
    context: Context,
    entries: Vec<Entry>,
    row_id_bytes: usize,
    failover_after: Option<CommitTs>,
    failover_ended: bool,
}

impl<'a> Archive<'a> {
    pub(super) async fn run(
        &mut self,
        lane: &mut Lane,
        progress: &mut Progress,
        mut pass: Pass,
    ) -> Result<()> {
        let (groups, steps) = self.plan(progress.through, pass).await?;
        let mut open: Option<Batch> = None;
        for (item, context) in steps {
            if let Some(batch) = open.take_if(|batch| !batch.takes(&item, &context)) {
                batch.commit(lane, progress).await?;
            }
            let batch = open.get_or_insert_with(|| Batch {
                context,
                entries: Vec::new(),
                row_id_bytes: 0,
                failover_after: None,
                failover_ended: false,
            });
            pass.taken += usize::from(!item.is_data());
            progress.pass = Some(pass);
            match item {
                Item::Failover(after) => batch.failover_after = Some(after),
                Item::FailoverEnded => batch.failover_ended = true,
                Item::Entry(entry) => batch.entries.push(*entry),
                Item::Group(at) => {
                    let file = self.upload(&groups, at, &batch.context.settings).await?;
                    batch.row_id_bytes += file.row_ids.len();
                    let entry = Entry::Data(file);
                    self.note_copy(&entry, progress.through);
                    batch.entries.push(entry);
                }
            }
        }
        if let Some(batch) = open {
            batch.commit(lane, progress).await?;
        }
        let through = pass.through;
        (progress.through, progress.pass) = (through, None);
        let close = |state: &mut LaneState| Ok((markers(state, through), Default::default()));
        lane.commit(progress.draft_at(through)?, close).await
    }

    /// What is left of the pass.
    async fn plan(
        &self,
        after: CommitTs,
        pass: Pass,
    ) -> Result<(Groups<'a>, Vec<(Item, Context)>)> {
        let (mut groups, mut steps) = (Groups::new(self.lake, self.history, self.limits)?, vec![]);
        let own_retention = Retention::read(&self.store).await?;
        let (mut journal, mut met) = (Placed::whole(self.lake).await?, 0);
        while let Some((mut commit, settings)) = journal.next().await?
            && commit.checkpoint_ts <= pass.through
        {
            repeat_after(&mut commit, after)?;
            let context = Context {
                settings,
                resume_ts: commit.resume_ts.clamp(after, pass.through),
                checkpoint_ts: commit.checkpoint_ts.max(after),
            };
            for (_, mut item) in items(commit).filter(|(ts, _)| after < *ts && *ts <= pass.through)
            {
                met += usize::from(!item.is_data());
                if let Item::Entry(entry) = &mut item
                    && let Entry::Data(file) = &mut **entry
                {
                    let copied = self.copies.get(&directory(file)).and_then(|files| files.last());
                    if copied.is_some_and(|copied| file.last <= copied.last)
                        || self.history.disowns(file)
                    {
                        continue;
                    } else if self.history.retention.holds(&file.table, &file.date) {
                        let Some(at) = groups.add(file, &context.settings)? else { continue };
                        item = Item::Group(at);
                    } else if own_retention.holds(&file.table, &file.date) {
                        return Err(self.hole(file));
                    } else {
                        (file.path, file.row_ids) = (NEVER_COPIED.to_owned(), String::new());
                    }
                } else if met <= pass.taken {
                    continue;
                }
                steps.push((item, context.clone()));
            }
        }
        Ok((groups, steps))
    }

    async fn upload(
        &self,
        groups: &Groups<'_>,
        at: usize,
        settings: &Settings,
    ) -> Result<DataEntry> {
        let (group, output) = (&groups.all[at], &settings.output);
        let last = self.copies.get(&group.directory).and_then(|files| files.last());
        let number = last.map_or(1, |last| last.number + 1);
        let (mut file, content) = groups.join(group, Tier::Archived, number).await?;
        if last.is_some_and(|last| file.first <= last.last) {
            return Err(Error::needs_person(
                format!("{} would repeat rows that {} has already", file.path, self.store),
                "it stays readable as it is; set archive-uri to a new, empty prefix",
            ));
        }
        merging::put(&self.store, &file.path, &file.hash, content).await?;
        file.day_ends = Layout::new(output).end_of(&file.date, &output.zone()?);
        Ok(file)
    }

    fn hole(&self, data: &DataEntry) -> Error {
        Error::needs_person(
            format!(
                "the files of {} for {} expired without being copied to {}, so that archive \
                 cannot go on",
                data.table, data.date, self.store
            ),
            "it stays readable as it is; set archive-uri to a new, empty prefix",
        )
    }
}

impl Item {
    fn is_data(&self) -> bool {
        match self {
            Self::Entry(entry) => matches!(**entry, Entry::Data(_)),
            other => matches!(other, Self::Group(_)),
        }
    }
}

impl Batch {
    fn takes(&self, item: &Item, context: &Context) -> bool {
        matches!(item, Item::Entry(_) | Item::Group(_))
            && self.context.settings == context.settings
            && self.entries.len() < ENTRIES_IN_A_COMMIT
            && self.row_id_bytes < ROW_ID_BYTES_IN_A_COMMIT
    }

    async fn commit(self, lane: &mut Lane, progress: &mut Progress) -> Result<()> {
        let Self { context, mut entries, failover_after, failover_ended, .. } = self;
        lane.adopt(&context.settings).await?;
        for entry in &entries {
            if let Entry::Data(file) = entry {
                progress.note_file(&file.date, lane.next_number());
            }
        }
        let draft = Draft {
            checkpoint_ts: context.checkpoint_ts,
            failover: failover_after.map(|after| Failover { after, withdrawn: Vec::new() }),
            failover_ended,
            ..progress.draft_at(context.resume_ts)?
        };
        lane.commit(draft, |state| {
            entries.iter().for_each(|entry| state.add(entry));
            entries.extend(markers(state, context.checkpoint_ts));
            Ok((entries, Default::default()))
        })
        .await
    }
}

/// Each with the ts at which it begins. That is above the checkpoint of any earlier commit, so a
/// finished pass has missed nothing that the feed publishes later.
fn items(commit: Published) -> impl Iterator<Item = (CommitTs, Item)> {
    let unpublished = successor(commit.checkpoint_ts);
    let failover = commit.failover_after.map(|after| (successor(after), Item::Failover(after)));
    let ended = commit.failover_ended.then(|| (successor(commit.resume_ts), Item::FailoverEnded));
    let entries = commit.entries.into_iter().filter_map(move |entry| {
        let ts = match &entry {
            Entry::Data(data) => data.first.ts,
            // Such a version may have begun long before its first rows came.
            Entry::Schema(schema) if schema.cause == Cause::Rows => schema.version.max(unpublished),
            Entry::Schema(schema) => schema.version,
            Entry::Marker(_) => return None,
        };
        Some((ts, Item::Entry(entry.into())))
    });
    failover.into_iter().chain(ended).chain(entries)
}

/// An archive's checkpoint rests on the last ts of a day, which makes that day complete.
fn markers(state: &mut LaneState, checkpoint: CommitTs) -> Vec<Entry> {
    state.close_days(successor(checkpoint))
}

fn successor(ts: CommitTs) -> CommitTs {
    CommitTs(ts.0.saturating_add(1))
}
