//! A lane's commit log: numbered records, each written with a create-only put.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future::try_join, stream};

use super::{
    record::{self, Record},
    series,
};
use crate::{
    lake::layout::{LanePaths, numbered},
    model::{Error, Result, hash_of},
    store::{Created, Store},
};

const READS_AT_ONCE: usize = 16;
/// A listing goes stale only when a running writer trims, which it seldom does.
const READ_ATTEMPTS: usize = 5;

pub(crate) struct Log {
    store: Store,
    directory: String,
    /// The newest record's number and bytes.
    head: Option<(u64, Bytes)>,
}

impl Log {
    /// Reads nothing.
    pub(crate) fn empty(store: &Store, directory: &str) -> Self {
        Self { store: store.clone(), directory: directory.to_owned(), head: None }
    }

    /// For a log in which only the newest record counts. It has no head if that has just gone.
    pub(crate) async fn at_newest(store: &Store, directory: &str) -> Result<Self> {
        let mut log = Self::empty(store, directory);
        if let Some(number) = log.numbers().await?.pop() {
            log.head = store.get(&numbered(directory, number)).await?.map(|bytes| (number, bytes));
        }
        Ok(log)
    }

    pub(crate) fn head(&self) -> Option<(u64, &Bytes)> {
        self.head.as_ref().map(|(number, bytes)| (*number, bytes))
    }

    /// Returns the unbroken run of records that ends in the newest.
    pub(in crate::lake) async fn read(
        store: &Store,
        paths: &LanePaths,
    ) -> Result<(Self, Vec<Record>)> {
        let (mut log, mut needs_all) = (Self::empty(store, &paths.log), false);
        for _ in 0..READ_ATTEMPTS {
            let numbers = match needs_all {
                true => series::all(store, &paths.log).await?,
                false => series::ends(store, &paths.log, None).await?,
            };
            if numbers.is_empty() {
                return Ok((log, Vec::new()));
            }
            let may_be_cut = !needs_all && series::may_be_cut(&numbers);
            let records = log.read_run(numbers).await?;
            // A writer that keeps failing as it starts leaves any number of claims between bases.
            if may_be_cut && records.iter().filter(|record| has_base(record)).count() < 2 {
                needs_all = true;
            } else if records.first().is_some_and(|first| first.number == 1)
                || records.iter().any(has_base)
            {
                return Ok((log, records));
            }
        }
        Err(record::damaged(store, &paths.log, "lacks some of its records"))
    }

    async fn read_run(&mut self, mut numbers: Vec<u64>) -> Result<Vec<Record>> {
        // Below a gap, or a break in the hashes, lies only what a fenced writer left after a trim.
        let gap = numbers.windows(2).rposition(|pair| pair[0] + 1 != pair[1]);
        let run = numbers.split_off(gap.map_or(0, |at| at + 1));
        let (store, directory) = (&self.store, &self.directory);
        let mut reads = stream::iter(run.into_iter().rev())
            .map(|number| async move {
                Ok::<_, Error>((number, store.get(&numbered(directory, number)).await?))
            })
            .buffered(READS_AT_ONCE);
        // All before the last base but one is in manifests, even in a store that forbids trimming.
        let (mut found, mut bases) = (Vec::new(), 0);
        while bases < 2
            && let Some((number, Some(bytes))) = reads.try_next().await?
        {
            let record: Record = record::decode(store, &numbered(directory, number), &bytes)?;
            bases += usize::from(has_base(&record));
            found.push((number, bytes, record));
        }
        drop(reads);
        let mut records = Vec::new();
        for (number, bytes, record) in found.into_iter().rev() {
            if record.follows != self.head_hash() {
                records.clear();
            }
            records.push(record);
            self.head = Some((number, bytes));
        }
        Ok(records)
    }

    /// They include the newest, unless the head is.
    async fn numbers(&self) -> Result<Vec<u64>> {
        series::ends(&self.store, &self.directory, self.head().map(|(number, _)| number)).await
    }

    /// What the next record follows.
    pub(in crate::lake) fn head_hash(&self) -> Option<String> {
        self.head.as_ref().map(|(_, bytes)| hash_of(bytes))
    }

    /// Whether another writer has added a record since.
    pub(in crate::lake) async fn has_moved_on(&self) -> Result<bool> {
        Ok(self.numbers().await?.pop() >= Some(self.next_number()))
    }

    pub(crate) fn next_number(&self) -> u64 {
        self.head.as_ref().map_or(1, |(number, _)| number + 1)
    }

    /// Returns the record's size, or `None` if another writer has taken the log.
    pub(in crate::lake) async fn append(&mut self, record: &Record) -> Result<Option<usize>> {
        let bytes = record::encode(record)?;
        Ok(self.append_bytes(bytes.clone()).await?.then_some(bytes.len()))
    }

    /// Under the next number. Returns false if another writer has taken the log.
    pub(crate) async fn append_bytes(&mut self, bytes: Bytes) -> Result<bool> {
        let next = self.next_number();
        let path = numbered(&self.directory, next);
        if self.store.create(&path, bytes.clone().into()).await? == Created::Taken {
            return Ok(false);
        }
        // The number may have been free only because it was trimmed. Then there is a higher one,
        // and the record before it has gone. A late copy of its put can bring that back, and a
        // directory's listing is not one step, so neither sign is enough alone.
        let follows_head = async {
            let Some((number, known)) = &self.head else { return Ok(true) };
            Ok(self.store.get(&numbered(&self.directory, *number)).await?.as_ref() == Some(known))
        };
        let (follows_head, numbers) = try_join(follows_head, self.numbers()).await?;
        self.head = Some((next, bytes));
        Ok(follows_head && numbers.last() == Some(&next))
    }

    /// A page of them at most.
    pub(crate) async fn trim_below(&self, keep: u64) -> Result<()> {
        let numbers = series::first(&self.store, &self.directory).await?;
        for number in numbers.into_iter().take_while(|number| *number < keep) {
            if !self.store.try_delete(&numbered(&self.directory, number)).await? {
                break;
            }
        }
        Ok(())
    }
}

fn has_base(record: &Record) -> bool {
    record.commit.as_ref().is_some_and(|commit| commit.base.is_some())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use object_store::memory::InMemory;

    use super::*;
    use crate::{
        lake::{Draft, Lane, WriterId},
        model::{CommitTs, StoredPosition},
    };

    async fn commit(lane: &mut Lane, ts: u64) -> Result<()> {
        let (ts, state) = (CommitTs(ts), serde_json::Value::Null);
        let position = StoredPosition { ts, marks: 0, state, attachments: Vec::new() };
        lane.commit(Draft::at(position), |_| Ok(Default::default())).await
    }

    #[tokio::test]
    async fn a_log_that_was_never_trimmed_is_read_no_further_than_one_that_was() {
        let (store, paths) = (Store::over(std::sync::Arc::new(InMemory::new())), LanePaths::main());
        let mut lane = Lane::claim(&store, "feed", &mut WriterId::new(), 1).await.unwrap();
        let mut all = BTreeMap::new();
        for ts in 1..=2500 {
            for name in store.list(&paths.log).await.unwrap() {
                let path = format!("{}/{name}", paths.log);
                all.insert(path.clone(), store.get(&path).await.unwrap().unwrap());
            }
            commit(&mut lane, ts).await.unwrap();
        }
        for (path, bytes) in all {
            assert_eq!(store.create(&path, bytes.into()).await.unwrap(), Created::Ours);
        }
        let (log, records) = Log::read(&store, &paths).await.unwrap();
        assert_eq!(series::all(&store, &paths.log).await.unwrap().len(), 2501);
        assert_eq!(log.next_number(), 2502);
        assert!(has_base(&records[0]) && records.len() <= 10, "{}", records.len());

        // Its writers are fenced as ever, and trim it once they may.
        let mut rival = Lane::claim(&store, "feed", &mut WriterId::new(), 1).await.unwrap();
        assert!(log.has_moved_on().await.unwrap());
        assert!(commit(&mut lane, 2501).await.unwrap_err().cause().contains("fenced"));
        for ts in 2501..=2520 {
            commit(&mut rival, ts).await.unwrap();
        }
        assert!(store.list(&paths.log).await.unwrap().len() <= 10);
    }

    #[tokio::test]
    async fn a_writer_stays_fenced_though_a_late_put_brings_its_last_record_back() {
        let store = Store::over(std::sync::Arc::new(InMemory::new()));
        let mut old = Log::empty(&store, "log");
        assert!(old.append_bytes("old".into()).await.unwrap());
        let mut new = Log::at_newest(&store, "log").await.unwrap();
        for _ in 2..=4 {
            assert!(new.append_bytes("new".into()).await.unwrap());
        }
        new.trim_below(4).await.unwrap();
        assert_eq!(store.create(&numbered("log", 1), "old".into()).await.unwrap(), Created::Ours);
        assert!(!old.append_bytes("old".into()).await.unwrap());
        assert!(new.append_bytes("new".into()).await.unwrap());
    }
}
