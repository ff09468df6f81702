//! The store at `--state`: one record to a feed. A feed resumes from the checkpoint in its sink,
//! and from the one here only if that sink is empty.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Definition, FeedName, random_id};
use crate::{
    config::StoreUri,
    lake,
    model::{CommitTs, Error, Fault, Result, Versioned},
    store::Store,
};

const FORMAT_VERSION: u32 = 1;
const DIRECTORY: &str = "changefeeds";
const SCRATCH: &str = "scratch";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum State {
    /// Running.
    Normal,
    /// Running, and retrying after an error.
    Warning,
    /// Paused.
    Stopped,
    /// It needs a person.
    Failed,
    /// It has reached its target, or the end of its files.
    Finished,
}

impl State {
    pub(crate) fn is_running(self) -> bool {
        matches!(self, Self::Normal | Self::Warning)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Normal => "normal",
            Self::Warning => "warning",
            Self::Stopped => "stopped",
            Self::Failed => "failed",
            Self::Finished => "finished",
        }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Record {
    /// Rises with each write, which exposes a second server on the same state.
    pub(super) revision: u64,
    /// Random for each process. A write can succeed and lose its reply.
    pub(super) writer: String,
    pub(crate) name: FeedName,
    pub(crate) definition: Definition,
    pub(crate) created_millis: u64,
    pub(crate) creator_version: String,
    /// Never `warning`.
    pub(super) state: State,
    /// Why it last failed.
    pub(super) failure: Option<Fault>,
    /// Shown while the feed is not running. A feed without snapshots starts an empty sink here.
    pub(super) checkpoint_ts: CommitTs,
}

pub(super) struct Records {
    store: Store,
    writer: String,
}

fn path_of(name: &FeedName) -> String {
    // The hash keeps names apart on a disk that ignores letter case.
    format!("{DIRECTORY}/{name}.{:016x}.json", xxh3_64(name.to_string().as_bytes()))
}

impl Records {
    /// Tests the store, so that the operator hears of a problem before a caller does.
    pub(super) async fn open(uri: &StoreUri) -> Result<Self> {
        let store = Store::open(uri, SCRATCH).await?;
        lake::probe(uri, &store).await.map(|()| Self { store, writer: random_id() })
    }

    /// A record that cannot be read is logged and left alone, lest it keep the others from running.
    pub(super) async fn all(&self) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for name in self.store.list(DIRECTORY).await? {
            let path = format!("{DIRECTORY}/{name}");
            let Some(bytes) = self.store.get(&path).await? else { continue };
            match decode(&bytes).filter(|record| path_of(&record.name) == path) {
                Some(record) => records.push(record),
                None => tracing::error!(
                    "{path} in {} is damaged, or of a newer format, so its feed does not run\n  \
                     remedy: use the lakefeed that wrote it; or remove it and create the feed \
                     again, which goes on from its sink's checkpoint",
                    self.store
                ),
            }
        }
        Ok(records)
    }

    /// Writes the next revision, and returns it.
    pub(super) async fn save(&self, mut record: Record) -> Result<Record> {
        let (known, writer) = (record.revision, self.writer.clone());
        (record.revision, record.writer) = (known + 1, writer.clone());
        let versioned = Versioned { format_version: FORMAT_VERSION, body: &record };
        let bytes = Bytes::from(serde_json::to_vec_pretty(&versioned).map_err(Error::internal)?);
        let path = path_of(&record.name);
        let is_known = move |found: &[u8]| {
            decode(found).is_some_and(|old| old.revision == known || old.writer == writer)
        };
        self.store.raise(&path, bytes.clone(), is_known).await?;
        if self.store.get(&path).await? == Some(bytes) {
            return Ok(record);
        }
        Err(Error::needs_person(
            format!("{path} in {} is not as this server last saw it", self.store),
            "run one server to a --state, and restart this one to read it again",
        ))
    }

    pub(super) async fn remove(&self, name: &FeedName) -> Result<()> {
        if self.store.try_delete(&path_of(name)).await? {
            return Ok(());
        }
        Err(Error::needs_person(
            format!("{} forbids deletes, so the feed stays, paused", self.store),
            "allow deletes under --state",
        ))
    }
}

fn decode(bytes: &[u8]) -> Option<Record> {
    let Versioned { format_version, body } = serde_json::from_slice(bytes).ok()?;
    (format_version == FORMAT_VERSION).then_some(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_schema_matches_the_record() {
        crate::generated::assert_schema_current::<Versioned<Record>>("changefeed");
    }
}
