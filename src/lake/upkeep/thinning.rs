//! Takes expired files out of manifests, so that a lake's records follow its size and not its age.
//!
//! The last expired file of each version and partition stays on record. It is how a reader learns
//! that rows are missing, and up to which ts. With the statements, it is carried forward into the
//! first manifest that still has files, so that a reader who finds a manifest gone meets it later.

use std::collections::HashMap;

use crate::{
    lake::{
        history::History,
        layout::{LanePaths, number_of, numbered},
        records::{
            manifest::{Manifest, Published},
            record::{self, DataEntry, Entry},
        },
    },
    model::{CommitTs, Result, TableName},
    store::Store,
};

/// The date and number of a file, by its table, version and partition.
type LastFiles<'a> = HashMap<(&'a TableName, CommitTs, u16), (&'a str, u64)>;

impl History {
    /// Each manifest is replaced in one step, so this can be cut off anywhere.
    pub(crate) async fn thin_manifests(&self, store: &Store) -> Result<()> {
        let (last_files, swept_ts) = self.last_swept();
        if last_files.is_empty() {
            return Ok(());
        }
        let lanes = self.head.cursors.keys().copied();
        for lane in lanes.chain((!self.head.settings.output.lanes).then_some(0)) {
            self.thin_lane(store, &LanePaths::of(lane).manifests, &last_files, swept_ts).await?;
        }
        Ok(())
    }

    async fn thin_lane(
        &self,
        store: &Store,
        directory: &str,
        last_files: &LastFiles<'_>,
        swept_ts: CommitTs,
    ) -> Result<()> {
        let names = store.list(directory).await?;
        let paths = names.iter().filter_map(|name| Some(numbered(directory, number_of(name)?)));
        let paths = Vec::from_iter(paths);
        // The first manifests, for as long as none has a file left.
        let (mut carried, mut emptied, mut is_carrying) = (None::<Manifest>, Vec::new(), true);
        for path in &paths {
            let Some(before) = store.get(path).await? else { continue };
            let mut manifest: Manifest = record::decode(store, path, &before)?;
            let is_past = manifest.commits.last().is_some_and(|c| c.checkpoint_ts >= swept_ts);
            if let Some(mut earlier) = carried.take() {
                earlier.commits.append(&mut manifest.commits);
                earlier.commits.sort_by_key(|commit| commit.number);
                earlier.commits.dedup_by_key(|commit| commit.number);
                manifest = earlier;
            }
            manifest.commits.retain_mut(|commit| self.thin(commit, last_files));
            is_carrying &=
                !is_past && !manifest.commits.iter().any(|commit| self.has_files(commit));
            if is_carrying && Some(path) != paths.last() {
                carried = Some(manifest);
                emptied.push(path.clone());
                continue;
            }
            let after = record::encode(&manifest)?;
            if manifest.commits.is_empty() && emptied.is_empty() {
                store.delete(path).await?;
            } else if after != before {
                store.raise(path, after.clone(), move |found| *found == before).await?;
            }
            let emptied = std::mem::take(&mut emptied);
            if !emptied.is_empty() && store.get(path).await? == Some(after) {
                store.delete_all(emptied).await?;
            }
            if is_past {
                break;
            }
        }
        Ok(())
    }

    fn has_files(&self, commit: &Published) -> bool {
        commit.entries.iter().any(|entry| {
            matches!(entry, Entry::Data(data) if !self.retention.is_swept(&data.table, &data.date))
        })
    }

    /// Also the ts of the last row that has been deleted.
    fn last_swept(&self) -> (LastFiles<'_>, CommitTs) {
        let (mut files, mut ts) = (LastFiles::new(), CommitTs::ZERO);
        for (name, table) in &self.tables {
            for version in &table.versions {
                let days = version.days.iter();
                for (date, day) in days.filter(|(date, _)| self.retention.is_swept(name, date)) {
                    ts = ts.max(day.last_ts);
                    for (partition, number) in &day.files {
                        files.insert((name, version.table.since, *partition), (date, *number));
                    }
                }
            }
        }
        (files, ts)
    }

    /// Returns whether anything is left. A commit stays whole while any of its files does, since
    /// a reader may have stopped partway through it.
    fn thin(&self, commit: &mut Published, last_files: &LastFiles<'_>) -> bool {
        let is_before_last = |data: &DataEntry| {
            let last = last_files.get(&(&data.table, data.version, data.partition));
            last.is_some_and(|last| (data.date.as_str(), data.number) < *last)
        };
        if !self.has_files(commit) {
            commit.entries.retain_mut(|entry| {
                let Entry::Data(data) = entry else { return true };
                data.row_ids.clear();
                !is_before_last(data)
            });
        }
        commit.says_anything()
    }
}
