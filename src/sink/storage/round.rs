//! All that is ready to enter the lake, gathered into one commit.

use std::{collections::HashMap, mem, num::NonZero, sync::LazyLock, thread};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    buffers::Checkpoint,
    file::{Content, SealedFile},
    lines::LineMaker,
};
use crate::{
    format,
    lake::{Cause, Draft, Entry, Lane, LaneState, Payloads, SchemaEntry, SchemaFileEntry},
    model::{Error, Mark, Origin, Progress, Result, SchemaChange, TableName},
    store::Payload,
};

#[expect(clippy::large_enum_variant, reason = "nearly every step is a file")]
enum Step {
    Schema(SchemaChange, Cause, Option<Origin>),
    File(SealedFile),
}

#[derive(Default)]
pub(super) struct Round {
    steps: Vec<Step>,
    /// Snapshots' files, to be uploaded now and announced in this round or a later one.
    to_stage: Vec<(String, Content)>,
    pub(super) marks: Vec<Mark>,
    /// The earliest position that a replay needs in order to repeat the steps.
    pub(super) before: Option<Checkpoint>,
    pub(super) bytes: usize,
    bytes_by_table: HashMap<TableName, usize>,
    /// The most bytes that wait for any one table.
    pub(super) backlog: usize,
}

impl Round {
    pub(super) fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.to_stage.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.steps.len()
    }

    pub(super) fn add_statement(
        &mut self,
        change: SchemaChange,
        origin: Option<Origin>,
        before: &Checkpoint,
    ) {
        self.add(Step::Schema(change, Cause::Statement, origin), before);
    }

    pub(super) fn add_snapshot(&mut self, version: SchemaChange, before: &Checkpoint) {
        self.add(
            Step::Schema(SchemaChange { hidden: false, ..version }, Cause::Snapshot, None),
            before,
        );
    }

    pub(super) fn add_file(&mut self, file: SealedFile, before: &Checkpoint) {
        self.count(&file);
        self.add(Step::File(file), before);
    }

    /// Takes the file's bytes, to upload them to `path` without announcing the file.
    pub(super) fn stage(&mut self, file: &mut SealedFile, path: String) {
        self.count(file);
        self.to_stage.push((path.clone(), mem::take(&mut file.content)));
        file.entry.staged_at = Some(path);
    }

    fn add(&mut self, step: Step, before: &Checkpoint) {
        self.steps.push(step);
        if self.before.as_ref().is_none_or(|earliest| before.serial < earliest.serial) {
            self.before = Some(before.clone());
        }
    }

    fn count(&mut self, file: &SealedFile) {
        let waiting = self.bytes_by_table.entry(file.entry.table.clone()).or_default();
        *waiting += file.content.size();
        self.backlog = self.backlog.max(*waiting);
        self.bytes += file.content.size();
    }

    pub(super) async fn commit(
        mut self,
        lane: &mut Lane,
        draft: Draft,
        maker: &LineMaker,
        progress: &Progress,
    ) -> Result<()> {
        let (paths, contents): (Vec<_>, _) = self.to_stage.into_iter().unzip();
        lane.stage(paths.into_iter().zip(pack(contents).await?).collect()).await?;
        let contents = self.steps.iter_mut().filter_map(|step| match step {
            Step::File(file) => Some(mem::take(&mut file.content)),
            Step::Schema(..) => None,
        });
        let payloads = pack(contents.collect()).await?;

        let (mut files, mut rows, mut bytes) = (0, 0, 0);
        for step in &mut self.steps {
            if let Step::File(file) = step {
                file.entry = file.final_entry();
                (files, rows, bytes) =
                    (files + 1, rows + file.entry.rows, bytes + file.entry.bytes);
            }
        }
        let (checkpoint_ts, resume_ts) = (draft.checkpoint_ts, draft.resume.ts);
        let complete_ts = lane.complete_through(checkpoint_ts).await?;
        lane.commit(draft, |state| {
            let (mut entries, payloads) = entries(self.steps, payloads, state, maker)?;
            entries.extend(state.close_days(complete_ts));
            Ok((entries, payloads))
        })
        .await?;
        progress.files_published.add(files);
        progress.rows_published.add(rows);
        progress.bytes_published.add(bytes);
        progress.checkpoint_ts.set(checkpoint_ts.0);
        progress.resume_ts.set(resume_ts.0);
        Ok(())
    }
}

async fn pack(contents: Vec<Content>) -> Result<Vec<Payload>> {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
    stream::iter(contents).map(Content::into_payload).buffered(*CORES).try_collect().await
}

/// Gives each file its name, and each version its schema file before its first data. `bytes` has
/// one payload for each file among the steps.
fn entries(
    steps: Vec<Step>,
    bytes: Vec<Payload>,
    state: &mut LaneState,
    maker: &LineMaker,
) -> Result<(Vec<Entry>, Payloads)> {
    let (mut entries, mut payloads) = (Vec::new(), Payloads::new());
    let mut bytes = bytes.into_iter();
    let mut add = |state: &mut LaneState, entry: Entry| {
        state.add(&entry);
        entries.push(entry);
    };
    for step in steps {
        match step {
            Step::Schema(change, cause, origin) => {
                add(state, schema_entry(change, cause, origin, maker)?)
            }
            Step::File(SealedFile { table, mut entry, .. }) => {
                if !state.has_schema_file(&entry.table, entry.version) {
                    add(
                        state,
                        schema_entry(SchemaChange::unprompted(&table), Cause::Rows, None, maker)?,
                    );
                }
                (entry.date, entry.number) =
                    state.next_file(&entry.table, entry.partition, &entry.date);
                entry.path = maker.layout.data_file(
                    &entry.table,
                    entry.version,
                    entry.partition,
                    &entry.date,
                    entry.number,
                );
                entry.day_ends = maker.end_of(&entry.date);
                if let (Some(payload), None) = (bytes.next(), &entry.staged_at) {
                    payloads.insert(entry.path.clone(), payload);
                }
                add(state, Entry::Data(entry));
            }
        }
    }
    Ok((entries, payloads))
}

fn schema_entry(
    change: SchemaChange,
    cause: Cause,
    origin: Option<Origin>,
    maker: &LineMaker,
) -> Result<Entry> {
    let SchemaChange { ts, subject, kind, query, .. } = &change;
    let file = format::schema_file(subject, *ts, *kind, query, maker.output().output_column_id);
    let file = SchemaFileEntry {
        path: maker.layout.schema_file(subject, *ts, file.checksum),
        content: String::from_utf8(file.bytes).map_err(Error::internal)?,
    };
    let file = (!change.hidden).then_some(file);
    Ok(Entry::Schema(SchemaEntry { file, origin, ..SchemaEntry::new(change, cause) }))
}
