//! The part of a logged block that a sink is to get, on its way to a worker thread.

use std::sync::{Arc, Mutex};

use super::{Head, format::Block, log::unusable};
use crate::model::{CommitTs, RawRows, Result, RowBatch, TableVersion, lock};

/// The block's rows up to `through`, of each table those after the ts that `after` gives.
pub(super) fn select(
    block: Block,
    (head, file): (&Arc<Head>, u64),
    after: impl Fn(&TableVersion) -> Option<CommitTs>,
    through: CommitTs,
) -> Option<Box<dyn RawRows>> {
    let after = block.tables.iter().map(|table| after(table).filter(|ts| *ts < block.last_ts));
    let after = Vec::from_iter(after);
    if block.first_ts > through || after.iter().all(Option::is_none) {
        return None;
    }
    let (head, length, block) = (head.clone(), block.length, Mutex::new(block));
    Some(Box::new(Selected { head, file, length, block, after, through }))
}

struct Selected {
    head: Arc<Head>,
    file: u64,
    length: usize,
    /// It may hold the very batches to return.
    block: Mutex<Block>,
    after: Vec<Option<CommitTs>>,
    through: CommitTs,
}

impl RawRows for Selected {
    fn bytes(&self) -> usize {
        self.length
    }

    fn decode(&self) -> Result<Vec<RowBatch>> {
        let mut block = lock(&self.block);
        let (first_ts, last_ts) = (block.first_ts, block.last_ts);
        let batches = block
            .take_batches()
            .map_err(|flaw| unusable(&self.head.store, &self.head.path_of(self.file), flaw))?;
        let selected = batches.into_iter().zip(&self.after).filter_map(|(mut batch, after)| {
            let after = (*after)?;
            if first_ts <= after || last_ts > self.through {
                batch.retain(|_, change| after < change.id.ts && change.id.ts <= self.through);
            }
            Some(batch)
        });
        Ok(selected.collect())
    }
}
