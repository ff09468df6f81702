//! Sorts files into the groups that each become one file, and joins them.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    config::Format,
    format::join_files,
    lake::{
        DataEntry, History, Layout, RowIds, Settings, Tier,
        current::{
            Limits,
            entry_list::{EntryList, Link},
        },
        expand_row_ids, output_of,
        records::record,
        retention::tiers::compressed,
    },
    model::{Attachment, CommitTs, Error, Result, TableName},
    store::Store,
};

/// Of the files as they are stored. It is fixed, so that every attempt writes the same files.
const GROUP_BYTES: u64 = 128 << 20;
const READS_AT_ONCE: usize = 16;

/// A table, a version, a partition and a date.
pub(in crate::lake) type Directory = (TableName, CommitTs, u16, String);

pub(in crate::lake) fn directory(file: &DataEntry) -> Directory {
    (file.table.clone(), file.version, file.partition, file.date.clone())
}

pub(in crate::lake) struct Groups<'a> {
    lake: &'a Store,
    history: &'a History,
    list: EntryList<'a>,
    /// In the order in which they began.
    pub(in crate::lake) all: Vec<Group>,
    /// Each directory's last.
    open: HashMap<Directory, usize>,
}

pub(in crate::lake) struct Group {
    pub(in crate::lake) directory: Directory,
    /// Among the groups of its directory, from 1.
    pub(in crate::lake) number: u64,
    settings: Arc<Settings>,
    files: Link,
    bytes: u64,
    /// Readers take a snapshot's files apart from later changes.
    is_snapshot: bool,
}

impl<'a> Groups<'a> {
    pub(in crate::lake) fn new(
        lake: &'a Store,
        history: &'a History,
        limits: &'a Limits,
    ) -> Result<Self> {
        let list = EntryList::new(limits)?;
        Ok(Self { lake, history, list, all: Vec::new(), open: HashMap::new() })
    }

    /// A directory's files must come in order. Returns the group's index if this file begins one.
    pub(in crate::lake) fn add(
        &mut self,
        file: &DataEntry,
        settings: &Arc<Settings>,
    ) -> Result<Option<usize>> {
        let (directory, is_snapshot) = (directory(file), file.first.ts == file.version);
        // Such a file is as large as it should be, once decompressed.
        let (is_merged, mut number) = (Tier::of(&file.path) == Tier::Merged, 1);
        if let Some(last) = self.open.get(&directory).map(|at| &mut self.all[*at]) {
            if !is_merged
                && last.is_snapshot == is_snapshot
                && last.bytes + file.bytes <= GROUP_BYTES
            {
                last.bytes += file.bytes;
                return self.list.push(&mut last.files, file).map(|()| None);
            }
            number = last.number + 1;
        }
        let (at, mut files, settings) = (self.all.len(), None, settings.clone());
        self.list.push(&mut files, file)?;
        self.open.insert(directory.clone(), at);
        self.all.push(Group { directory, number, settings, files, bytes: file.bytes, is_snapshot });
        Ok(Some(at))
    }

    /// The group as the file of that number in that tier, with its entry.
    pub(in crate::lake) async fn join(
        &self,
        group: &Group,
        tier: Tier,
        number: u64,
    ) -> Result<(DataEntry, Bytes)> {
        let (mut chain, mut parts) = (group.files, Vec::new());
        while let Some(part) = self.list.pop(&mut chain)? {
            parts.push(part);
        }
        parts.reverse();
        let (table, since, partition, date) = &group.directory;
        let (Some(first), Some(last), Some(version)) =
            (parts.first(), parts.last(), self.history.version_at(table, *since))
        else {
            return Err(Error::internal("files to merge have no version"));
        };
        let fetches = stream::iter(&parts).map(|part| self.fetch(part));
        let files = fetches.buffered(READS_AT_ONCE).try_collect().await?;
        let output = output_of(&first.path, &group.settings.output);
        let merged = compressed(&output);
        let Attachment { hash, bytes } =
            Attachment::new(join_files(files, &output, &version.table.schema, merged.compression)?);

        let mut ids = RowIds::default();
        // Parquet holds its rows' identities itself.
        for part in parts.iter().filter(|_| !matches!(output.format, Format::Parquet(_))) {
            let damaged = || record::damaged(self.lake, &part.path, "has a damaged manifest");
            expand_row_ids(&part.row_ids).ok_or_else(damaged)?.for_each(|id| ids.push(id));
        }
        let layout = Layout::new(&merged).in_tier(tier);
        let entry = DataEntry {
            path: layout.data_file(table, *since, *partition, date, number),
            number,
            last: last.last,
            rows: parts.iter().map(|part| part.rows).sum(),
            row_ids: ids.finish(),
            bytes: bytes.len() as u64,
            hash,
            ..first.clone()
        };
        Ok((entry, bytes))
    }

    async fn fetch(&self, file: &DataEntry) -> Result<Bytes> {
        fetch(self.lake, &file.path, &file.hash).await
    }
}

/// A file that is about to be merged or archived.
pub(in crate::lake) async fn fetch(lake: &Store, path: &str, hash: &str) -> Result<Bytes> {
    let found = lake.get(path).await?.map(Attachment::new);
    found.filter(|file| file.hash == hash).map(|file| file.bytes).ok_or_else(|| {
        Error::needs_person(
            format!("{path} in {lake} is missing or is not as it was published"),
            "nothing was deleted; unless another clean or a compaction has just removed it, put it \
             back from a backup or an earlier object version. Otherwise its day stays unmerged, \
             and can only expire with archive-uri = '', after which a new archive must begin",
        )
    })
}
