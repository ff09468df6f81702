//! Which partition each lane reads, and what all workers must have in common.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    lake::{
        Log, Settings,
        layout::{self, LanePaths, numbered},
        records::record,
    },
    model::{Error, Result},
    store::Store,
};

const ATTEMPTS: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Partition {
    pub(crate) topic: String,
    pub(crate) partition: i32,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "topic {}, partition {}", self.topic, self.partition)
    }
}

/// Each change is a new numbered record with the whole state. Lanes are only ever added.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Roster {
    pub(crate) changefeed_id: String,
    /// The topics, their protocol and the consumer group, as one clause.
    pub(crate) source: String,
    pub(crate) settings: Settings,
    /// The first is lane 1.
    pub(crate) lanes: Vec<Partition>,
}

impl Roster {
    /// Nothing unless workers write the lake.
    pub(crate) async fn read(store: &Store) -> Result<Option<Self>> {
        Ok(Self::newest(store).await?.1)
    }

    async fn newest(store: &Store) -> Result<(Log, Option<Self>)> {
        let log = Log::at_newest(store, &layout::roster()).await?;
        let decode = |(number, bytes): (u64, &bytes::Bytes)| {
            record::decode(store, &numbered(&layout::roster(), number), bytes)
        };
        let roster = log.head().map(decode).transpose()?;
        Ok((log, roster))
    }

    pub(crate) fn numbered(&self) -> impl Iterator<Item = (u16, &Partition)> {
        (1..=u16::MAX).zip(&self.lanes)
    }

    pub(crate) fn refusal_of_moves(store: &Store) -> Error {
        Error::usage(
            format!("{store} is written by workers, so its days cannot be merged or archived"),
            "leave out merge-closed-days and archive-uri; expiry and compaction do work",
        )
    }

    /// Fails unless a worker that wants this roster may write the lake. It writes nothing.
    pub(crate) async fn check(&self, store: &Store) -> Result<()> {
        // In this order, since other workers may begin in between.
        let has_checkpoint = store.size(layout::CHECKPOINT).await?.is_some();
        match Self::read(store).await? {
            Some(found) => found.admit(self, store),
            None if has_checkpoint || store.has_beneath(&LanePaths::main().log).await? => {
                Err(Error::usage(
                    format!("{store} holds a lake that is not written from Kafka"),
                    "give the workers a prefix of their own",
                ))
            }
            None => Ok(()),
        }
    }

    fn admit(&self, wanted: &Self, store: &Store) -> Result<()> {
        let problem = if self.changefeed_id != wanted.changefeed_id {
            format!("belongs to the changefeed {}", self.changefeed_id)
        } else if self.source != wanted.source {
            format!("is written from {}, not {}", self.source, wanted.source)
        } else if self.settings != wanted.settings {
            "is written with other filters or output settings, which workers cannot change".into()
        } else {
            return Ok(());
        };
        Err(Error::usage(
            format!("{store} {problem}"),
            "start every worker with the same command and config (`lakefeed inspect --json` shows \
             the settings), or give the new feed its own prefix and group",
        ))
    }

    /// Adds those of its lanes that the lake lacks, and returns the lake's roster.
    pub(crate) async fn enrol(&self, store: &Store) -> Result<Self> {
        for _ in 0..ATTEMPTS {
            let (mut log, found) = Self::newest(store).await?;
            let mut roster = found.unwrap_or_else(|| Self { lanes: Vec::new(), ..self.clone() });
            roster.admit(self, store)?;
            let known = std::collections::BTreeSet::from_iter(&roster.lanes);
            let new = Vec::from_iter(self.lanes.iter().filter(|new| !known.contains(new)).cloned());
            if new.is_empty() {
                return Ok(roster);
            }
            roster.lanes.extend(new);
            if roster.lanes.len() > u16::MAX.into() {
                return Err(Error::needs_person(
                    format!("a lake can have at most {} lanes", u16::MAX),
                    "share the topics out among several feeds",
                ));
            }
            if log.append_bytes(record::encode(&roster)?).await? {
                return Ok(roster);
            }
        }
        Err(Error::transient(
            format!("other workers keep changing the lanes of {store}"),
            "run the same command again",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{generated::assert_schema_current, model::Versioned};

    #[test]
    fn the_published_schema_matches_the_record() {
        assert_schema_current::<Versioned<Roster>>("roster");
    }
}
