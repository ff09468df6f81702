//! Where changes end up. A sink owns its checkpoint, and hands the source back its position.

#[cfg(feature = "kafka")]
pub(crate) mod kafka;
pub(crate) mod mysql;
pub(crate) mod storage;
mod transactional;

use std::sync::Arc;

use futures::Stream;

use crate::model::{Item, Result, RowBatch};

/// The part of a sink's work that needs no order, and so runs on any worker thread.
pub(crate) trait Prepare: Send + Sync + 'static {
    type Prepared: Send + 'static;

    fn prepare(&self, batches: &[RowBatch]) -> Self::Prepared;

    /// For a sink that has a use for the batches themselves.
    fn prepare_owned(&self, batches: Vec<RowBatch>) -> Self::Prepared {
        self.prepare(&batches)
    }

    /// For a sink that spells a snapshot's rows otherwise.
    fn prepare_snapshot(&self, batches: Vec<RowBatch>) -> Self::Prepared {
        self.prepare_owned(batches)
    }
}

pub(crate) type Prepared<S> = <<S as Sink>::Preparer as Prepare>::Prepared;

pub(crate) trait Sink {
    type Preparer: Prepare;
    type Outcome;

    fn preparer(&self) -> Arc<Self::Preparer>;

    /// Takes items in source order, starting from the position that the sink last made durable,
    /// and leaves out what it has delivered already. When the items end, or one is an error, it
    /// makes every whole transaction before that durable and then returns.
    async fn consume(
        self,
        items: impl Stream<Item = Result<Item<Prepared<Self>>>> + Unpin,
    ) -> Result<Self::Outcome>;
}
