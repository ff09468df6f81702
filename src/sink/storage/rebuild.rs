//! Makes again the files that were announced and never appeared. A writer that is only stalled
//! may yet publish them, so they must come out the same to the byte.

use std::{collections::HashMap, mem, ops::Range, sync::Arc};

use futures::{Stream, StreamExt};

use super::{
    delivered::Delivered,
    file::OpenFile,
    lines::{LineMaker, Lines},
};
use crate::{
    config::Output,
    lake::{DataEntry, LaneState, Payloads},
    model::{Error, Item, READ_ALL_AFRESH, Result, RowId, TableName},
    sink::Sink,
};

pub(crate) struct Rebuild {
    maker: Arc<LineMaker>,
    /// After a failover, a file skips the rows in its range that an earlier server delivered.
    delivered: Delivered,
    missing: HashMap<TableName, Vec<(DataEntry, Option<OpenFile>)>>,
}

impl Rebuild {
    /// `output` must be the settings under which the files were announced.
    pub(crate) fn new(files: Vec<DataEntry>, output: &Output, state: &LaneState) -> Result<Self> {
        let lane = files.first().filter(|_| output.lanes).map_or(0, |file| file.partition);
        let mut missing: HashMap<_, Vec<_>> = HashMap::new();
        for entry in files {
            missing.entry(entry.table.clone()).or_default().push((entry, None));
        }
        Ok(Self {
            maker: Arc::new(LineMaker::new(output, lane)?),
            delivered: Delivered::new(state),
            missing,
        })
    }

    fn take(&mut self, lines: &mut Lines, new: Range<usize>) {
        let files = self.missing.get_mut(&lines.table.schema.name).into_iter().flatten();
        let partition = lines.partition;
        for (entry, file) in files.filter(|(entry, _)| entry.partition == partition) {
            let is_before = |(id, _): &(RowId, usize)| *id < entry.first;
            let range = lines.ends.partition_point(is_before).max(new.start)
                ..lines.count_through(entry.last).min(new.end);
            if !range.is_empty() {
                let file =
                    file.get_or_insert_with(|| OpenFile::new(lines, range.start, entry.clock));
                file.append(lines, range);
            }
        }
    }
}

impl Sink for Rebuild {
    type Preparer = LineMaker;
    type Outcome = Payloads;

    fn preparer(&self) -> Arc<LineMaker> {
        self.maker.clone()
    }

    /// The items must run to the last transaction of the last file.
    async fn consume(
        mut self,
        mut items: impl Stream<Item = Result<Item<Vec<Lines>>>> + Unpin,
    ) -> Result<Payloads> {
        while let Some(item) = items.next().await {
            if let Item::Rows(all, origins) = item? {
                for mut lines in all {
                    for new in self.delivered.new_lines(&lines, &*origins)? {
                        self.take(&mut lines, new);
                    }
                }
            }
        }
        let mut rebuilt = Payloads::new();
        for (entry, file) in self.missing.into_values().flatten() {
            let mut file = file.ok_or_else(|| differs(&entry))?.seal(None);
            let payload = mem::take(&mut file.content).into_payload().await?;
            if file.final_entry().hash != entry.hash {
                return Err(differs(&entry));
            }
            rebuilt.insert(entry.path, payload);
        }
        Ok(rebuilt)
    }
}

fn differs(entry: &DataEntry) -> Error {
    Error::needs_person(
        format!(
            "{}: the source no longer gives the rows that were announced as {} (ts {} to {})",
            entry.table, entry.path, entry.first.ts, entry.last.ts
        ),
        "run once with the source and the lakefeed release that were in use at the crash",
    )
    .or_else(READ_ALL_AFRESH)
}
