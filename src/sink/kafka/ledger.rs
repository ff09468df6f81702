//! What a feed keeps in its checkpoint topic. A record is cut into messages with the keys `NAME/0`,
//! `NAME/1` and so on, of which compaction keeps the last values.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    link::{Blueprint, Link, Until},
    producer::{Producer, Record},
};
use crate::{
    lake::Resumption,
    model::{Attachment, CommitTs, Error, Mark, Result, Versioned},
    sink::transactional::Resume,
};

const FORMAT_VERSION: u32 = 1;
/// Well within any topic's limit.
const PART_BYTES: usize = 128 << 10;
const RECORDS_PARTITION: u32 = 0;
pub(super) const REQUESTS_PARTITION: u32 = 1;
/// Only closed segments are compacted, and a start reads all the rest.
const SETTINGS: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("segment.bytes", "8388608"), ("segment.ms", "3600000")];

const CLAIM: &str = "claim";
const CHECKPOINT: &str = "checkpoint";
const TOPICS: &str = "topics";
const ATTACHMENT: &str = "attachment-";

/// The topics have every transaction up to the position, and nothing of a later one.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Checkpoint {
    #[serde(flatten)]
    resume: Resume,
    /// Those beyond the position.
    marks: Vec<Mark>,
    /// The last watermark. Every table is whole up to it.
    watermark: CommitTs,
    /// That of the last message.
    order: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct TopicList {
    /// Each topic that the feed has written to, and over how many partitions it spreads rows.
    topics: BTreeMap<String, u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Claim {
    /// Names one run of the feed.
    writer: String,
    /// Tells that run's claims apart.
    nonce: u32,
}

/// A feed's state between two Kafka transactions.
#[derive(Clone, Default)]
pub(super) struct State {
    pub(super) resumption: Option<Resumption>,
    pub(super) marks: Vec<Mark>,
    pub(super) watermark: CommitTs,
    pub(super) order: u64,
}

/// What is committed.
#[derive(Default)]
pub(super) struct Ledger {
    pub(super) writer: Option<String>,
    pub(super) state: State,
    pub(super) topics: BTreeMap<String, u32>,
    /// How many messages each record has.
    parts: HashMap<String, usize>,
}

pub(super) fn blueprint(link: &Link) -> Blueprint<'_> {
    Blueprint { name: &link.identity, partitions: REQUESTS_PARTITION + 1, settings: &SETTINGS }
}

/// The last value of each key in a partition.
pub(super) fn latest(
    link: &Link,
    partition: u32,
    until: &Until<'_>,
) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut values = BTreeMap::new();
    link.read(partition as i32, until, |key, value| {
        let key = String::from_utf8_lossy(key).into_owned();
        match value {
            Some(value) => values.insert(key, value.to_vec()),
            None => values.remove(&key),
        };
    })?;
    Ok(values)
}

impl Ledger {
    /// It may lack a commit that has only just been made.
    pub(super) fn peek(link: &Link) -> Result<Self> {
        Self::read(link, &Until::End)
    }

    /// Puts the writer's name on record, and reads up to there, which is after every commit of
    /// the producers that this one has fenced.
    pub(super) fn claim(link: &Link, producer: &mut Producer, writer: &str) -> Result<Self> {
        let claim = encode(&Claim { writer: writer.to_owned(), nonce: fastrand::u32(..) })?;
        Self::default().put(link, producer, CLAIM, &claim)?;
        producer.commit()?;
        Self::read(link, &Until::Value(&claim))
    }

    fn read(link: &Link, until: &Until<'_>) -> Result<Self> {
        let (mut values, mut ledger) = (latest(link, RECORDS_PARTITION, until)?, Self::default());
        let mut take = |name: &str| {
            let parts = Vec::from_iter((0..).map_while(|n| values.remove(&format!("{name}/{n}"))));
            ledger.parts.insert(name.to_owned(), parts.len());
            parts.concat()
        };
        let claim = decode::<Claim>(link, &take(CLAIM))?;
        let topics = decode::<TopicList>(link, &take(TOPICS))?;
        if let Some(checkpoint) = decode(link, &take(CHECKPOINT))? {
            let Checkpoint { resume, marks, watermark, order } = checkpoint;
            let resumption = resume.load(|hash| {
                let found = Attachment::new(Bytes::from(take(&format!("{ATTACHMENT}{hash}"))));
                if found.hash == hash { Ok(found) } else { Err(damaged(link, "lacks a part")) }
            })?;
            ledger.state = State { resumption: Some(resumption), marks, watermark, order };
        }
        // Rather than start afresh over a checkpoint that has gone, or among another's messages.
        if ledger.state.resumption.is_none() && (topics.is_some() || !values.is_empty()) {
            return Err(damaged(link, "is missing, though the topic has other messages"));
        }
        ledger.writer = claim.map(|claim| claim.writer);
        ledger.topics = topics.map(|list| list.topics).unwrap_or_default();
        Ok(ledger)
    }

    /// Ends the open transaction with the state after it. After an error, it must be read anew.
    pub(super) fn commit(
        &mut self,
        (link, producer): (&Link, &mut Producer),
        state: &State,
        topics: &BTreeMap<String, u32>,
    ) -> Result<()> {
        let Some(Resumption { settings, position }) = state.resumption.clone() else {
            return Err(Error::internal("a commit has no position"));
        };
        let mut stale = self.parts.clone();
        stale.retain(|name, _| name.starts_with(ATTACHMENT));
        for Attachment { hash, bytes } in &position.attachments {
            let name = format!("{ATTACHMENT}{hash}");
            stale.remove(&name);
            if !self.parts.contains_key(&name) {
                self.put(link, producer, &name, bytes)?;
            }
        }
        stale.keys().try_for_each(|name| self.put(link, producer, name, &[]))?;
        if self.topics != *topics {
            self.topics = topics.clone();
            self.put(link, producer, TOPICS, &encode(&TopicList { topics: topics.clone() })?)?;
        }
        let checkpoint = encode(&Checkpoint {
            resume: Resume::of(settings, position),
            marks: state.marks.clone(),
            watermark: state.watermark,
            order: state.order,
        })?;
        self.put(link, producer, CHECKPOINT, &checkpoint)?;
        producer.commit()?;
        self.state = state.clone();
        Ok(())
    }

    /// No bytes remove the record.
    fn put(
        &mut self,
        link: &Link,
        producer: &mut Producer,
        name: &str,
        bytes: &[u8],
    ) -> Result<()> {
        let (before, mut parts) = (self.parts.remove(name).unwrap_or(0), bytes.chunks(PART_BYTES));
        let count = parts.len();
        self.parts.extend((count > 0).then(|| (name.to_owned(), count)));
        (0..count.max(before)).try_for_each(|n| {
            producer.send(Record {
                topic: &link.identity,
                partition: RECORDS_PARTITION,
                key: format!("{name}/{n}").as_bytes(),
                value: parts.next().unwrap_or_default(),
                header: None,
            })
        })
    }
}

pub(super) fn encode(body: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(&Versioned { format_version: FORMAT_VERSION, body }).map_err(Error::internal)
}

/// No bytes are no record.
pub(super) fn decode<T: DeserializeOwned>(link: &Link, json: &[u8]) -> Result<Option<T>> {
    match serde_json::from_slice(json) {
        _ if json.is_empty() => Ok(None),
        Ok(Versioned { format_version: FORMAT_VERSION, body }) => Ok(Some(body)),
        // The parser's own message can quote the content.
        _ => Err(damaged(link, "is damaged, or of a newer format")),
    }
}

fn damaged(link: &Link, problem: &str) -> Error {
    Error::needs_person(
        format!("a record in the checkpoint topic {} {problem}", link.identity),
        "use the lakefeed that wrote it, or a newer one. Nothing else may write to that topic; to \
         send everything afresh, delete it",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generated::assert_schema_current;

    #[test]
    fn the_published_schemas_match_the_stored_records() {
        assert_schema_current::<Versioned<Checkpoint>>("kafka-checkpoint");
        assert_schema_current::<Versioned<TopicList>>("kafka-topics");
        assert_schema_current::<Versioned<Claim>>("kafka-claim");
    }
}
