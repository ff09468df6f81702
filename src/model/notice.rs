//! What a source says of its own history: that it has missed changes, or left some out on purpose.
//!
//! A notice travels as a hidden statement about lakefeed's own database. So it keeps its place
//! among the changes and is stored exactly once, also by way of a redo log or into an archive.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CommitTs, DdlKind, Error, Result, SchemaChange, Subject, TableName, Versioned};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Notice {
    pub(crate) event: Event,
    /// The feed had missed nothing up to this ts.
    pub(crate) after: CommitTs,
    /// The tables that lack later changes, each until its next snapshot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) tables: Vec<TableName>,
    /// More of them, by their names at the sink. They join `tables` once routes have been applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) routed: Vec<TableName>,
    /// Any other table that the sink has is no longer the feed's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) all_tables: bool,
    /// Those of `tables` that did not exist yet at `after`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) created: Vec<TableName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) moved: Option<Moved>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) skipped: Option<Skipped>,
    /// For a lost manifest: where the feed stood when a person gave it up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) written_off: Option<CommitTs>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Event {
    Resnapshot,
    Rebind,
    Skip,
    /// Routes, masks or their key have changed.
    Settings,
    /// The filter or the routes no longer lead to the tables.
    LeftOut,
    /// The lake no longer knows all that it published.
    LostManifest,
    /// A person moved the checkpoint forward.
    SkipAhead,
}

/// The feed went on from another place in a binlog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Moved {
    pub(crate) from: String,
    pub(crate) to: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Skipped {
    pub(crate) ts: CommitTs,
    pub(crate) gtid: Option<String>,
    /// The exported tables that it is known to have changed.
    pub(crate) tables: Vec<TableName>,
}

impl Notice {
    pub(crate) const DATABASE: &str = "_lakefeed";

    pub(crate) fn new(event: Event, after: CommitTs, tables: Vec<TableName>) -> Self {
        let (routed, created, all_tables) = (Vec::new(), Vec::new(), false);
        let (moved, skipped, written_off) = (None, None, None);
        Self { event, after, tables, routed, all_tables, created, moved, skipped, written_off }
    }

    /// Nothing if this is any other statement.
    pub(crate) fn read(database: &str, kind: DdlKind, query: &str) -> Result<Option<Self>> {
        if database != Self::DATABASE || kind != DdlKind::None || query.is_empty() {
            return Ok(None);
        }
        match serde_json::from_str(query) {
            Ok(Versioned { format_version: FORMAT_VERSION, body }) => Ok(Some(body)),
            _ => Err(Error::needs_person(
                "the record of a gap or a skipped transaction is damaged, or of a newer format",
                "use the lakefeed that wrote it, or a newer one",
            )),
        }
    }

    pub(crate) fn of(change: &SchemaChange) -> Result<Option<Self>> {
        match &change.subject {
            Subject::Database(name) => Self::read(name, change.kind, &change.query),
            Subject::Table(_) => Ok(None),
        }
    }

    pub(crate) fn to_statement(&self, ts: CommitTs) -> Result<SchemaChange> {
        let query =
            serde_json::to_string(&Versioned { format_version: FORMAT_VERSION, body: self });
        let (subject, query) =
            (Subject::Database(Self::DATABASE.to_owned()), query.map_err(Error::internal)?);
        Ok(SchemaChange { hidden: true, ..SchemaChange::new(ts, subject, DdlKind::None, query) })
    }

    pub(crate) fn has_gap(&self) -> bool {
        self.all_tables || !self.tables.is_empty() || !self.routed.is_empty()
    }

    pub(crate) fn renamed(mut self, rename: impl Fn(&TableName) -> TableName) -> Self {
        let skipped = self.skipped.as_mut().map(|skipped| (&mut skipped.tables, Vec::new()));
        let routed = std::mem::take(&mut self.routed);
        let lists = [(&mut self.tables, routed), (&mut self.created, Vec::new())];
        for (names, more) in lists.into_iter().chain(skipped) {
            *names = names.iter().map(&rename).chain(more).collect();
            names.sort();
            names.dedup();
        }
        self
    }
}

impl Event {
    /// Why there is a gap, as one clause.
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::Resnapshot => "a resnapshot",
            Self::Rebind => "a rebind",
            Self::Skip => "skipped DDL",
            Self::Settings => "a change of settings",
            Self::LeftOut => "left out of the feed",
            Self::LostManifest => "a lost manifest",
            Self::SkipAhead => "an overwritten checkpoint",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_schema_matches_the_record() {
        crate::generated::assert_schema_current::<Versioned<Notice>>("notice");
    }
}
