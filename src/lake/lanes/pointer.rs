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
    /// What `metadata` may be raised to at any moment.
    Next,
    Lane(u16),
    /// How far any lane has come whose topic has no watermarks. Idle lanes take it as their time.
    Furthest,
}

impl Pointer {
    pub(in crate::lake) fn path(self) -> String {
        match self {
            Self::Lake | Self::Lane(0) => layout::CHECKPOINT.to_owned(),
            Self::Lane(number) => LanePaths::of(number).checkpoint,
            Self::Next => layout::next_checkpoint(),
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

/// Raises the lake's checkpoint to the lowest of its lanes'.
#[derive(Default)]
pub(crate) struct Pointers {
    /// The checkpoint that each lane was last seen at.
    lanes: Vec<CommitTs>,
    raised: CommitTs,
}

impl Pointers {
    /// For a lane that is in the roster. `metadata` will not pass this ts without it.
    pub(crate) async fn floor(store: &Store) -> Result<CommitTs> {
        // Workers of an earlier release raise only the latter.
        Ok(Pointer::Next.read(store).await?.max(Pointer::Lake.read(store).await?))
    }

    pub(crate) fn raised(&self) -> CommitTs {
        self.raised
    }

    /// `enrol` gives each partition a lane, and counts them; there is at least one.
    ///
    /// The lanes' checkpoints count only if no partition has come by the time that they are read.
    /// One that comes later has nothing up to an earlier watermark. Without watermarks its lane
    /// dates its rows above [`Self::floor`], so that is raised before the lanes are counted.
    pub(crate) async fn raise_lake(
        &mut self,
        store: &Store,
        mut enrol: impl AsyncFnMut() -> Result<usize>,
    ) -> Result<()> {
        loop {
            let lowest = self.lowest(store).await?;
            match lowest {
                Some(lowest) if lowest <= self.raised => return Ok(()),
                Some(lowest) => Pointer::Next.raise(store, lowest).await?,
                None => {}
            }
            let lanes = enrol().await?;
            if let Some(lowest) = lowest.filter(|_| lanes == self.lanes.len()) {
                Pointer::Lake.raise(store, lowest).await?;
                self.raised = lowest;
                return Ok(());
            }
            self.lanes.resize(lanes, CommitTs::ZERO);
        }
    }

    /// While it stands still, it costs one read.
    async fn lowest(&mut self, store: &Store) -> Result<Option<CommitTs>> {
        let read = async |at: usize| Pointer::Lane(at as u16 + 1).read(store).await;
        let all = 0..self.lanes.len();
        if let Some(slowest) = all.clone().min_by_key(|at| self.lanes[*at])
            && read(slowest).await? > self.lanes[slowest]
        {
            self.lanes = stream::iter(all).map(read).buffered(READS_AT_ONCE).try_collect().await?;
        }
        Ok(self.lanes.iter().min().copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_checkpoint_never_passes_the_floor_of_a_lane_that_it_has_not_counted() {
        let store = Store::over(std::sync::Arc::new(object_store::memory::InMemory::new()));
        let (mut pointers, mut floor) = (Pointers::default(), CommitTs::ZERO);
        Pointer::Lane(1).raise(&store, CommitTs(7)).await.unwrap();
        // A second lane joins just after the count.
        let enrol = async || {
            floor = Pointers::floor(&store).await?;
            Ok(1)
        };
        pointers.raise_lake(&store, enrol).await.unwrap();
        assert_eq!([Pointer::Lake.read(&store).await.unwrap(), floor], [CommitTs(7); 2]);

        Pointer::Lane(1).raise(&store, CommitTs(9)).await.unwrap();
        for (second, lake) in [(0, 7), (8, 8), (10, 9)] {
            Pointer::Lane(2).raise(&store, CommitTs(second)).await.unwrap();
            pointers.raise_lake(&store, async || Ok(2)).await.unwrap();
            assert_eq!(Pointer::Lake.read(&store).await.unwrap(), CommitTs(lake));
        }
    }
}
