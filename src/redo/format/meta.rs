//! The meta record: which files a log has, how far they count, and where the source resumes. Each
//! is whole, so only the newest is ever read.

use std::collections::BTreeMap;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Flaw, Parsed, Snapshot, VERSION, definitions::from_json};
use crate::{
    lake::{Resume, Settings},
    model::{CommitTs, Error, Result, hash_of},
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Envelope<T> {
    format_version: u64,
    /// XXH3, 128 bits, in hex, of the bytes of `meta` as they stand in the record.
    checksum: String,
    meta: T,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(in crate::redo) struct Meta {
    pub(in crate::redo) number: u64,
    /// Random for each process, so that no two writers ever write the same record.
    pub(in crate::redo) writer: String,
    pub(in crate::redo) changefeed_id: String,
    /// Absent until a feed has chosen where to start.
    pub(in crate::redo) state: Option<State>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(in crate::redo) struct State {
    /// 128 random bits in hex, which tell this log and its copies from any other.
    pub(in crate::redo) log: String,
    /// The source's position at the end of the last run. Its ts is the resolved-ts.
    pub(in crate::redo) resume: Resume,
    /// The sink has everything up to it. Absent until a sink has taken the log up.
    pub(in crate::redo) checkpoint_ts: Option<CommitTs>,
    /// What is left after collection.
    pub(in crate::redo) start: Floor,
    /// For a log that was switched on for an existing feed: a hash of the position that its sink
    /// had. It goes once anything is collected.
    pub(in crate::redo) adopted: Option<String>,
    /// What the sink no longer needs and `retention` still keeps, oldest first.
    pub(in crate::redo) passed: Vec<Milestone>,
    /// Oldest first, and never empty.
    pub(in crate::redo) runs: Vec<Run>,
    /// Those of the runs, by hash.
    pub(in crate::redo) settings: BTreeMap<String, Settings>,
}

/// Files of one writer, under the same settings.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(in crate::redo) struct Run {
    /// The number of the meta record that began it, which is part of its files' names.
    pub(in crate::redo) claim: u64,
    pub(in crate::redo) first_file: u64,
    /// Just after a position. Anything that the run wrote beyond it does not count.
    pub(in crate::redo) end: Cursor,
    pub(in crate::redo) largest_file_bytes: u64,
    pub(in crate::redo) settings: String,
    /// The snapshots that are open at `end`. Once another run follows they never end, and no row
    /// of their tables counts from their start to the end of this run.
    pub(in crate::redo) unfinished: Vec<Snapshot>,
}

/// The place before an entry. The end of a file is entry 0 of the next.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub(in crate::redo) struct Cursor {
    pub(in crate::redo) file: u64,
    pub(in crate::redo) entry: usize,
}

/// Everything after `ts` is in this file or a later one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(in crate::redo) struct Floor {
    pub(in crate::redo) file: u64,
    pub(in crate::redo) ts: CommitTs,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(in crate::redo) struct Milestone {
    /// By then the sink needed nothing below the floor.
    pub(in crate::redo) unix_millis: u64,
    pub(in crate::redo) floor: Floor,
}

impl Cursor {
    pub(in crate::redo) fn start_of(file: u64) -> Self {
        Self { file, entry: 0 }
    }

    /// The first file that lies wholly after it.
    pub(in crate::redo) fn next_file(self) -> u64 {
        self.file.saturating_add(u64::from(self.entry > 0))
    }
}

impl Run {
    pub(in crate::redo) fn begin(&self) -> Cursor {
        Cursor::start_of(self.first_file)
    }
}

impl State {
    pub(in crate::redo) fn last_run(&self) -> &Run {
        &self.runs[self.runs.len() - 1]
    }

    /// The run with the next entry at or after `cursor`; the last run if there is none yet.
    pub(in crate::redo) fn run_at(&self, cursor: Cursor) -> &Run {
        let passed = self.runs.partition_point(|run| run.end <= cursor);
        self.runs.get(passed).unwrap_or(self.last_run())
    }

    pub(in crate::redo) fn run_of_file(&self, file: u64) -> &Run {
        self.run_at(Cursor::start_of(file))
    }

    pub(in crate::redo) fn log_id(&self) -> u128 {
        u128::from_str_radix(&self.log, 16).unwrap_or_default()
    }
}

impl Meta {
    pub(in crate::redo) fn encode(&self) -> Result<Bytes> {
        let meta = serde_json::value::to_raw_value(self).map_err(Error::internal)?;
        let envelope = Envelope { format_version: VERSION.into(), checksum: checksum(&meta), meta };
        serde_json::to_vec(&envelope).map(Bytes::from).map_err(Error::internal)
    }

    pub(in crate::redo) fn decode(bytes: &[u8]) -> Parsed<Self> {
        let envelope: Envelope<&RawValue> =
            serde_json::from_slice(bytes).map_err(|_| Flaw::Checksum)?;
        if envelope.format_version != u64::from(VERSION) {
            return Err(Flaw::Version(envelope.format_version));
        }
        if envelope.checksum != checksum(envelope.meta) {
            return Err(Flaw::Checksum);
        }
        let meta: Self = from_json(envelope.meta.get().as_bytes())?;
        let is_sound = meta.state.iter().all(|State { runs, settings, .. }| {
            !runs.is_empty()
                && runs
                    .iter()
                    .all(|run| settings.contains_key(&run.settings) && run.begin() <= run.end)
                && runs.is_sorted_by(|run, next| run.end.next_file() == next.first_file)
        });
        if is_sound { Ok(meta) } else { Err(Flaw::Malformed) }
    }
}

fn checksum(json: &RawValue) -> String {
    hash_of(json.get())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_schema_matches_the_record() {
        crate::generated::assert_schema_current::<Envelope<Meta>>("redo-meta");
    }
}
