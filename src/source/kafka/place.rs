//! The position of a Kafka source: offsets, and what it knows of tables there.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use imbl::OrdMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    kafka::stamp::Definition,
    lake::Partition,
    model::{Attachment, CommitTs, Error, Origin, Position, Result, StoredPosition, TableName},
    source::{
        Kind,
        stored::{Definitions, current, pairs, unreadable, versioned},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum TopicKind {
    /// lakefeed wrote it, with control records.
    Own,
    /// TiCDC wrote it, with commit ts and watermarks.
    Watermarked,
    Plain,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Place {
    source: Kind,
    /// Absent until a message has told.
    pub(super) kind: Option<TopicKind>,
    /// Where the feed began. Nothing up to this ts is sent.
    pub(super) after: CommitTs,
    /// The lake's checkpoint when this lane joined. No ts that the lane makes up is below it.
    pub(super) floor: CommitTs,
    /// Everything up to this ts has been read.
    pub(super) clock: CommitTs,
    /// A lane's own partition comes first.
    pub(super) inputs: Vec<InputPlace>,
    /// The snapshots that have begun and not ended, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) snapshots: Vec<OpenSnapshot>,
    /// The hash of the attachment that holds the tables.
    #[serde(rename = "tables")]
    tables_hash: String,
    #[serde(skip)]
    pub(super) marks: u64,
    #[serde(skip)]
    tables: Tables,
    /// Shared by the positions that have the same tables.
    #[serde(skip)]
    stored_tables: Arc<OnceLock<Result<Attachment>>>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(super) struct InputPlace {
    #[serde(flatten)]
    pub(super) partition: Partition,
    /// That of the first message that is not behind the position.
    pub(super) offset: i64,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(super) struct OpenSnapshot {
    #[serde(flatten)]
    pub(super) table: TableName,
    pub(super) version: CommitTs,
    /// Where each input was when it began. A replay reads its rows again from there.
    pub(super) offsets: Vec<i64>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Tables {
    /// The version that each table's rows are in.
    #[serde(with = "pairs")]
    #[schemars(with = "Vec<(TableName, Current)>")]
    pub(super) current: OrdMap<TableName, Arc<Current>>,
    /// A `binlog-catalog`: what the topic's statements have defined.
    #[schemars(with = "serde_json::Value")]
    pub(super) followed: Definitions,
    /// The ts of the last statement.
    pub(super) last_statement: CommitTs,
    /// The ts of the last statement about each table whose columns it did not give.
    #[serde(with = "pairs")]
    #[schemars(with = "Vec<(TableName, CommitTs)>")]
    pub(super) changed: OrdMap<TableName, CommitTs>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Current {
    pub(super) definition: Definition,
    /// That of the message which began it, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) fingerprint: Option<u64>,
}

impl Current {
    pub(super) fn defined(definition: Definition) -> Arc<Self> {
        Arc::new(Self { definition, fingerprint: None })
    }
}

impl Default for Tables {
    fn default() -> Self {
        let (current, last_statement, changed) = Default::default();
        Self { current, followed: Definitions::new(), last_statement, changed }
    }
}

impl Place {
    pub(super) fn new(after: CommitTs, floor: CommitTs) -> Self {
        Self {
            source: Kind::Kafka,
            kind: None,
            after,
            floor,
            clock: CommitTs::ZERO,
            inputs: Vec::new(),
            snapshots: Vec::new(),
            tables_hash: String::new(),
            marks: 0,
            tables: Tables::default(),
            stored_tables: Arc::default(),
        }
    }

    pub(crate) fn restore(position: &StoredPosition) -> Result<Self> {
        let place: Self = current(Deserialize::deserialize(&position.state))?;
        let tables = position.attachments.iter().find(|found| found.hash == place.tables_hash);
        let tables = current(serde_json::from_slice(&tables.ok_or_else(unreadable)?.bytes))?;
        Ok(Self { marks: position.marks, tables, ..place })
    }

    pub(super) fn add_input(&mut self, partition: Partition, offset: i64) {
        self.inputs.push(InputPlace { partition, offset });
    }

    /// Where reading has to begin again.
    pub(super) fn first_needed(&self, input: usize) -> i64 {
        let earlier = self.snapshots.first().and_then(|oldest| oldest.offsets.get(input));
        earlier.copied().unwrap_or(self.inputs[input].offset)
    }

    pub(super) fn tables(&self) -> &Tables {
        &self.tables
    }

    pub(super) fn tables_mut(&mut self) -> &mut Tables {
        self.stored_tables = Arc::default();
        &mut self.tables
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.inputs[..] {
            [InputPlace { partition, offset }] => write!(f, "offset {offset} of {partition}"),
            inputs => write!(f, "ts {} of {} partitions", self.ts(), inputs.len()),
        }
    }
}

impl Position for Place {
    fn ts(&self) -> CommitTs {
        self.clock.max(self.after)
    }

    /// Its transactions have no origins, so there is none to wait for.
    fn has_passed(&self, _: &Origin) -> bool {
        true
    }

    fn to_stored(&self) -> Result<StoredPosition> {
        let tables = self.stored_tables.get_or_init(|| {
            let bytes = serde_json::to_vec(&versioned(&self.tables)).map_err(Error::internal)?;
            Ok(Attachment::new(bytes.into()))
        });
        let tables = tables.clone()?;
        let named = versioned(Self { tables_hash: tables.hash.clone(), ..self.clone() });
        let state = serde_json::to_value(named).map_err(Error::internal)?;
        Ok(StoredPosition { ts: self.ts(), marks: self.marks, state, attachments: vec![tables] })
    }
}

#[cfg(test)]
mod tests {
    use super::{super::dating::Choice, *};
    use crate::{generated::assert_schema_current, model::Versioned};

    #[test]
    fn the_published_schemas_match_the_stored_state() {
        assert_schema_current::<Versioned<Place>>("kafka-position");
        assert_schema_current::<Versioned<Tables>>("kafka-tables");
        assert_schema_current::<Versioned<Choice>>("kafka-mark");
    }
}
