//! Makes announced entries visible, in the order that readers rely on. Every step can be repeated.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::PutPayload;

use crate::{
    lake::{
        Pointer,
        lanes::share_schema_file,
        layout,
        records::record::{self, Cause, DataEntry, Entry, SchemaEntry},
    },
    model::{CommitTs, Error, Result, hash_of},
    store::{Created, Payload, Store},
};

/// Files' bytes, by path.
pub(crate) type Payloads = BTreeMap<String, Payload>;

pub(super) struct Publisher {
    store: Store,
    uploads: usize,
    pointer: Pointer,
}

impl Publisher {
    pub(in crate::lake) fn new(store: Store, uploads: usize, lane: u16) -> Self {
        Self { store, uploads, pointer: Pointer::Lane(lane) }
    }

    /// All but the markers. A data file that has no payload must be staged, or in place already.
    pub(in crate::lake) async fn publish(
        &self,
        entries: &[Entry],
        mut payloads: Payloads,
    ) -> Result<()> {
        for stage in entries.split_inclusive(is_statement) {
            let (mut versions, mut statement) = (Vec::new(), None);
            let mut partitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for entry in stage {
                match entry {
                    Entry::Schema(schema) if is_statement(entry) => statement = Some(schema),
                    Entry::Schema(schema) => versions.push(self.put_schema(schema)),
                    Entry::Data(data) => {
                        let files = partitions.entry((&data.table, data.partition)).or_default();
                        files.push((data, payloads.remove(&data.path)));
                    }
                    Entry::Marker(_) => {}
                }
            }
            self.all(versions).await?;
            self.all(partitions.into_values().map(|files| self.put_partition(files)).collect())
                .await?;
            if let Some(statement) = statement {
                self.put_schema(statement).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn stage(&self, files: Payloads) -> Result<()> {
        let put = async |(path, payload): (String, _)| {
            self.ours(&path, self.store.create_from(&path, payload, false).await?)
        };
        self.all(files.into_iter().map(put).collect()).await.map(drop)
    }

    /// Raises the checkpoint, and then writes the markers among `entries`, which rest on it.
    pub(in crate::lake) async fn point(&self, ts: CommitTs, entries: &[Entry]) -> Result<()> {
        self.pointer.raise(&self.store, ts).await?;
        let markers = entries.iter().filter_map(|entry| match entry {
            Entry::Marker(path) => Some(self.store.create(path, PutPayload::new())),
            _ => None,
        });
        self.all(markers.collect()).await.map(drop)
    }

    /// The markers among `entries`, less those whose days have expired since they were announced.
    pub(super) async fn unexpired_markers(&self, entries: &[Entry]) -> Result<Vec<Entry>> {
        let check = async |path: &String| {
            let has_files = self.store.has_beneath(layout::directory_of(path)).await?;
            Ok(has_files.then(|| Entry::Marker(path.clone())))
        };
        let markers = entries.iter().filter_map(|entry| match entry {
            Entry::Marker(path) => Some(check(path)),
            _ => None,
        });
        Ok(self.all(markers.collect()).await?.into_iter().flatten().collect())
    }

    /// The data files that are neither in place nor staged.
    pub(super) async fn missing_files(&self, entries: &[Entry]) -> Result<Vec<DataEntry>> {
        let check = async |data: &DataEntry| match self.store.get(&data.path).await? {
            None => Ok(Some(data.clone())),
            Some(bytes) if hash_of(&bytes) == data.hash => Ok(None),
            Some(_) => Err(self.not_ours(&data.path)),
        };
        let unstaged = entries.iter().filter_map(|entry| match entry {
            Entry::Data(data) if data.staged_at.is_none() => Some(check(data)),
            _ => None,
        });
        let mut missing: Vec<_> =
            self.all(unstaged.collect()).await?.into_iter().flatten().collect();
        missing.sort_by_key(|data| data.first);
        Ok(missing)
    }

    /// The indexes of the entries that cannot be published without the `missing` files: those
    /// files, what follows one in its partition, and everything from the next statement on.
    pub(super) fn blocked_by(entries: &[Entry], missing: &[DataEntry]) -> Vec<usize> {
        let missing: HashSet<&str> = missing.iter().map(|data| data.path.as_str()).collect();
        let (mut blocked, mut partitions) = (Vec::new(), HashSet::new());
        for (at, entry) in entries.iter().enumerate() {
            match entry {
                Entry::Data(data) => {
                    let partition = (&data.table, data.partition);
                    if missing.contains(data.path.as_str()) || partitions.contains(&partition) {
                        partitions.insert(partition);
                        blocked.push(at);
                    }
                }
                _ if is_statement(entry) && !blocked.is_empty() => {
                    blocked.extend(at..entries.len());
                    break;
                }
                Entry::Schema(_) | Entry::Marker(_) => {}
            }
        }
        blocked
    }

    async fn put_schema(&self, schema: &SchemaEntry) -> Result<()> {
        let Some(file) = &schema.file else { return Ok(()) };
        match self.store.create(&file.path, file.content.clone().into()).await? {
            Created::Taken if !matches!(self.pointer, Pointer::Lane(0)) => {
                self.ours(&file.path, share_schema_file(&self.store, file).await?)
            }
            created => self.ours(&file.path, created),
        }
    }

    /// In turn, even across dates: [`Self::blocked_by`] withdraws what follows a missing file.
    async fn put_partition(&self, files: Vec<(&DataEntry, Option<Payload>)>) -> Result<()> {
        let mut files = files.into_iter().peekable();
        while let Some((data, payload)) = files.next() {
            if let Some(payload) = payload {
                self.ours(&data.path, self.store.create_from(&data.path, payload, true).await?)?;
            } else if let Some(staged) = &data.staged_at {
                self.move_staged(staged, data).await?;
            }
            let directory = layout::directory_of(&data.path);
            if files.peek().is_none_or(|(next, _)| layout::directory_of(&next.path) != directory) {
                self.raise_index(data).await?;
            }
        }
        Ok(())
    }

    async fn raise_index(&self, newest: &DataEntry) -> Result<()> {
        let Some((index, content)) = layout::index_of(&newest.path) else { return Ok(()) };
        let number = newest.number;
        let is_lower = move |found: &[u8]| layout::indexed_number(found) < Some(number);
        self.store.raise(&index, content.into(), is_lower).await
    }

    async fn move_staged(&self, staged: &str, data: &DataEntry) -> Result<()> {
        let copied = self.store.size(staged).await?.is_some()
            && self.store.copy_to_data(staged, &data.path).await?;
        if !copied {
            match self.store.size(&data.path).await? {
                Some(size) if size == data.bytes => {}
                Some(_) => return Err(self.not_ours(&data.path)),
                None => return Err(record::damaged(&self.store, staged, "is missing")),
            }
        }
        self.store.delete(staged).await
    }

    async fn all<T>(&self, jobs: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
        stream::iter(jobs).buffer_unordered(self.uploads).try_collect().await
    }

    fn ours(&self, path: &str, created: Created) -> Result<()> {
        (created == Created::Ours).then_some(()).ok_or_else(|| self.not_ours(path))
    }

    fn not_ours(&self, path: &str) -> Error {
        Error::needs_person(
            format!("{path} in {} is not the file that this feed announced", self.store),
            "move that file out of the lake and run the same command again",
        )
    }
}

/// A statement's schema file waits for all that comes before it, and all that follows waits for
/// it. A version with no statement only has to precede its own data.
fn is_statement(entry: &Entry) -> bool {
    matches!(entry, Entry::Schema(s) if s.cause == Cause::Statement)
}
