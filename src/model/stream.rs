//! What flows from a source to a sink. Neither end knows more of the other than this.

use std::sync::Arc;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CommitTs, Result, RowBatch, RowId, SchemaChange, TableName, TableVersion, hash_of};

/// Items arrive in commit order, and only for transactions whose commit has been read. `R` is
/// the form that rows have at this stage: undecoded at the source, prepared at the sink.
pub(crate) enum Item<R> {
    /// Changes from the stream. A large transaction spans several items.
    Rows(R, Arc<dyn Origins>),
    Schema(SchemaChange, Arc<dyn Origins>),
    /// Every earlier item belongs to a whole transaction, and the source can resume after them.
    Position(Arc<dyn Position>),
    /// Must be durable no later than anything that follows it.
    Mark(Mark),
    /// Until the matching end, all of this table's rows are provisional: after a restart the
    /// source reads the table afresh and does not repeat them.
    SnapshotBegan(SchemaChange),
    /// A table's existing rows. They precede its changes, whenever they arrive.
    SnapshotRows(R),
    /// The table's provisional rows and the mark must become durable as one.
    SnapshotEnded(TableName, Mark),
}

/// Rows as the source read them. Decoding is left to worker threads.
pub(crate) trait RawRows: Send {
    fn bytes(&self) -> usize;
    /// One batch for each table.
    fn decode(&self) -> Result<Vec<RowBatch>>;

    /// One for each batch. A source that knows them without decoding should say so here.
    fn spans(&self) -> Result<Vec<Span>> {
        let span = |batch: &RowBatch| {
            let (first, last) = batch.changes().first().zip(batch.changes().last())?;
            Some(Span { table: batch.table().clone(), first: first.id, last: last.id.ts })
        };
        Ok(self.decode()?.iter().filter_map(span).collect())
    }
}

/// Where one table's rows lie among an item's.
pub(crate) struct Span {
    pub(crate) table: TableVersion,
    pub(crate) first: RowId,
    pub(crate) last: CommitTs,
}

/// Where a source puts its items.
pub(crate) trait Outlet: Sync {
    /// Blocks while the pipeline is full. Fails once the sink has gone.
    fn send(&self, item: Item<Box<dyn RawRows>>) -> Result<()>;
    /// The source should end as soon as it is between transactions.
    fn wants_to_stop(&self) -> bool;
}

/// A place between two transactions, with all that the source needs to go on from there.
pub(crate) trait Position: Send + Sync {
    /// The ts of the last transaction before it.
    fn ts(&self) -> CommitTs;
    /// What a sink that resumes here may call complete. Less than the ts if the source will send a
    /// snapshot again that began before here.
    fn checkpoint_ts(&self) -> CommitTs {
        self.ts()
    }
    fn has_passed(&self, origin: &Origin) -> bool;
    fn to_stored(&self) -> Result<StoredPosition>;
}

#[derive(Clone, Debug)]
pub(crate) struct StoredPosition {
    pub(crate) ts: CommitTs,
    /// The serial number of the last mark before it.
    pub(crate) marks: u64,
    pub(crate) state: serde_json::Value,
    /// Large parts of the state that seldom change, so that a sink can store each once.
    pub(crate) attachments: Vec<Attachment>,
}

#[derive(Clone, Debug)]
pub(crate) struct Attachment {
    pub(crate) hash: String,
    pub(crate) bytes: Bytes,
}

impl Attachment {
    pub(crate) fn new(bytes: Bytes) -> Self {
        Self { hash: hash_of(&bytes), bytes }
    }
}

/// A choice that a source made which its input does not determine, such as when a snapshot
/// began. It is handed back after a restart, so that a replay gives the same commit ts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Mark {
    /// From 1.
    pub(crate) serial: u64,
    /// The source's ts once the choice was made.
    pub(crate) ts: CommitTs,
    /// Only the source reads this.
    pub(crate) choice: serde_json::Value,
}

/// A transaction in terms that hold on every server that has it: for MySQL, GTIDs. A promoted
/// replica may order and time transactions differently, so commit ts cannot do this job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Origin {
    pub(crate) transaction: String,
    /// The transactions that came before it on the server where it was read.
    pub(crate) earlier: String,
}

/// The origins of the transactions in one item.
pub(crate) trait Origins: Send + Sync {
    fn of(&self, ts: CommitTs) -> Option<Origin>;
    /// Those of the item's transactions that `origin` names, by ascending ts.
    fn named_by(&self, origin: &Origin) -> Result<Vec<(CommitTs, Named)>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Named {
    AsEarlier,
    AsItself,
}

/// For a source that is never another server's.
pub(crate) struct NoOrigins;

impl Origins for NoOrigins {
    fn of(&self, _: CommitTs) -> Option<Origin> {
        None
    }

    fn named_by(&self, _: &Origin) -> Result<Vec<(CommitTs, Named)>> {
        Ok(Vec::new())
    }
}
