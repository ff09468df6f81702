//! Small files that hold a ts which only rises, and the lake's checkpoint made from its lanes'.

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::{
    lake::{
        layout::{self, LanePaths},
        records::record,
    },
    model::{CommitTs, Error, Result},
    store::Store,
};

const READS_AT_ONCE: usize = 16;
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Checkpoint {
    /// `metadata` has none, since its form is TiCDC's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    format_version: Option<u32>,
    checkpoint_ts: CommitTs,
}

#[derive(Clone, Copy)]
pub(crate) enum Pointer {
    /// `metadata`
    Lake,
    Lane(u16),
    /// How far any lane has come whose topic has no watermarks. Idle lanes take it as their time.
    Furthest,
}

impl Pointer {
    pub(in crate::lake) fn path(self) -> String {
        match self {
            Self::Lake | Self::Lane(0) => layout::CHECKPOINT.to_owned(),
            Self::Lane(number) => LanePaths::of(number).checkpoint,
            Self::Furthest => layout::furthest(),
        }
    }

    /// Zero if it has never been raised.
    pub(crate) async fn read(self, store: &Store) -> Result<CommitTs> {
        let Some(bytes) = store.get(&self.path()).await? else { return Ok(CommitTs::ZERO) };
        match serde_json::from_slice(&bytes) {
            Ok(Checkpoint { format_version: None | Some(FORMAT_VERSION), checkpoint_ts }) => {
                Ok(checkpoint_ts)
            }
            _ => Err(record::damaged(store, &self.path(), "cannot be read")),
        }
    }

    pub(crate) async fn raise(self, store: &Store, ts: CommitTs) -> Result<()> {
        let format_version = (self.path() != layout::CHECKPOINT).then_some(FORMAT_VERSION);
        let content = serde_json::to_vec(&Checkpoint { format_version, checkpoint_ts: ts });
        let content = content.map_err(Error::internal)?;
        let is_lower = move |found: &[u8]| {
            !serde_json::from_slice(found).is_ok_and(|found: Checkpoint| found.checkpoint_ts >= ts)
        };
        store.raise(&self.path(), content.into(), is_lower).await
    }
}

/// The checkpoint that each lane was last seen at.
#[derive(Default)]
pub(crate) struct Pointers(Vec<CommitTs>);

impl Pointers {
    /// The lowest checkpoint of the first `lanes`. While that stands still, it costs one read.
    pub(crate) async fn lowest(&mut self, store: &Store, lanes: usize) -> Result<CommitTs> {
        self.0.resize(lanes, CommitTs::ZERO);
        let read = async |at: usize| Pointer::Lane(at as u16 + 1).read(store).await;
        let Some(slowest) = (0..lanes).min_by_key(|at| self.0[*at]) else {
            return Ok(CommitTs::ZERO);
        };
        if read(slowest).await? > self.0[slowest] {
            self.0 = stream::iter(0..lanes).map(read).buffered(READS_AT_ONCE).try_collect().await?;
        }
        Ok(self.0.iter().min().copied().unwrap_or_default())
    }
}
