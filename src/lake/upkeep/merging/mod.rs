//! Merges a closed day's files into a few large ones, under a directory of their own.
//!
//! The manifests go on naming the files that the feed published. A `merged-day` record names
//! those that stand in for them, and counts once the retention record names it.

mod groups;

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;

use crate::{
    lake::{
        Condition, Entry, History, Journal, Roster, Tier, Totals,
        current::Limits,
        examine,
        layout::{self, LanePaths},
        or_write_off,
        records::record,
        retention::{merged_day::MergedDay, tiers::Merge},
    },
    model::{Attachment, Error, Result},
    store::{Created, Store},
};
pub(in crate::lake) use groups::{Directory, Groups, directory, fetch};

/// The files of some dates, which must be closed, sorted for merging.
pub(crate) struct Merger<'a> {
    store: &'a Store,
    history: &'a History,
    groups: Groups<'a>,
    /// By date: each group's index, and the hash of its settings.
    dates: HashMap<String, Vec<(usize, String)>>,
}

impl<'a> Merger<'a> {
    pub(crate) async fn new(
        store: &'a Store,
        history: &'a History,
        wanted: &BTreeSet<&str>,
        limits: &'a Limits,
    ) -> Result<Self> {
        check_records(store, history)?;
        let (mut groups, mut dates) = (Groups::new(store, history, limits)?, HashMap::new());
        let mut journal = Journal::whole(store).await?;
        while let Some((commit, settings)) = journal.next().await? {
            for entry in &commit.entries {
                if let Entry::Data(file) = entry
                    && wanted.contains(file.date.as_str())
                    && file.last.ts <= history.head.checkpoint_ts
                    && history.retention.holds(&file.table, &file.date)
                    && !history.disowns(file)
                    && let Some(at) = groups.add(file, &settings)?
                {
                    let of_date: &mut Vec<_> = dates.entry(file.date.clone()).or_default();
                    of_date.push((at, commit.settings.clone()));
                }
            }
        }
        Ok(Self { store, history, groups, dates })
    }

    /// Writes the date's merged files and their record, none of which counts yet.
    pub(crate) async fn write(&self, date: &str, uploaded: i64) -> Result<(Merge, Totals)> {
        let (through, mut day) = (self.history.head.checkpoint_ts, MergedDay::default());
        let mut rows = HashMap::new();
        for (at, settings) in self.dates.get(date).into_iter().flatten() {
            let group = &self.groups.all[*at];
            let (file, bytes) = self.groups.join(group, Tier::Merged, group.number).await?;
            put(self.store, &file.path, &file.hash, bytes).await?;
            require_sound(self.store, &file.path, &file.hash, file.bytes).await?;
            *rows.entry((&group.directory.0, file.version)).or_insert(0) += file.rows;
            day.files.entry(settings.clone()).or_default().push(file);
        }
        // Another clean may have thinned the manifests since the history was read.
        for (name, table) in &self.history.tables {
            for version in
                table.versions.iter().filter(|_| self.history.retention.holds(name, date))
            {
                let expected = version.days.get(date).map(|day| day.totals.rows);
                if expected != rows.get(&(name, version.table.since)).copied() {
                    return Err(Error::transient(
                        format!("the files of {name} for {date} changed while they were merged"),
                        "run one clean at a time",
                    ));
                }
            }
        }
        let files = || day.files.values().flatten();
        let Attachment { hash, bytes } = Attachment::new(record::encode(&day)?);
        let record = format!("{}/{date}-{hash}", layout::merged_days());
        record::create_once(self.store, &record, bytes).await?;
        let begins = files().map(|file| file.first.ts).min().unwrap_or(through);
        let merge = Merge { record, begins, through, uploaded, is_swept: false };
        Ok((merge, files().map(Totals::of).sum()))
    }
}

/// A file that a lost manifest named would be deleted with its day, and never copied.
pub(super) fn check_records(lake: &Store, history: &History) -> Result<()> {
    if history.head.settings.output.lanes {
        return Err(Roster::refusal_of_moves(lake));
    }
    if history.lacks_records() {
        let problem = "lacks a manifest, so not every file can be merged or archived";
        let error = record::damaged(lake, &LanePaths::main().manifests, problem);
        return Err(or_write_off(error, &history.head));
    }
    Ok(())
}

/// Never replaces a file: a rival's may count already. An earlier attempt's has the same bytes.
pub(in crate::lake) async fn put(
    store: &Store,
    path: &str,
    hash: &str,
    bytes: Bytes,
) -> Result<()> {
    let size = bytes.len() as u64;
    match store.create_data(path, bytes.into()).await {
        Ok(Created::Ours) => Ok(()),
        Ok(Created::Taken) => Err(unsound(store, path)),
        Err(error) if error.is_transient() => Err(error),
        Err(error) => match examine(store, path, hash, size).await {
            Ok(Condition::Frozen) => Ok(()),
            _ => Err(error),
        },
    }
}

/// Reads a copy back, before what it was made from is deleted.
pub(super) async fn require_sound(store: &Store, path: &str, hash: &str, size: u64) -> Result<()> {
    match examine(store, path, hash, size).await? {
        Condition::Intact | Condition::Frozen => Ok(()),
        Condition::Missing | Condition::Altered => Err(unsound(store, path)),
    }
}

pub(super) fn unsound(store: &Store, path: &str) -> Error {
    Error::needs_person(
        format!("the copy {path} in {store} is not what the lake's files add up to"),
        "nothing was deleted; remove that copy and clean again",
    )
}
