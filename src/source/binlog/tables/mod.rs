//! Which tables exist at a place in the binlog, in what shape and version, and which of them are
//! exported.

mod ddl;
mod gaps;
mod supplied;
mod temporary;

use std::{collections::BTreeSet, sync::Arc};

use imbl::OrdMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) use gaps::farewell;
pub(super) use supplied::{SUPPLY_SCHEMA, fill_unknown};

use super::stored::{self, Attached};
use crate::{
    model::{Attachment, CommitTs, Result, TableName, TableSchema},
    mysql::Coordinates,
    source::Scope,
    sql::{Catalog, Dialect},
};
use gaps::Gap;
use supplied::Supplied;
use temporary::Temporaries;

/// Which tables get a snapshot as they come into a feed with rows in them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Backfill {
    All,
    /// Those that join the filter of a feed that exists.
    Joining,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Snapshot {
    /// The table sends neither rows nor DDL until its snapshot begins.
    Awaited,
    Reading,
}

#[derive(Clone)]
pub(crate) struct Tables {
    catalog: Attached<Catalog>,
    ledger: Attached<Ledger>,
    /// Whether a table that comes into scope with rows in it gets a snapshot.
    backfills: bool,
    /// The hash of the last schema file given, so that one left on the command line counts once.
    schema_file: Option<String>,
    supplied: Option<Arc<Supplied>>,
    pub(super) temporaries: Temporaries,
}

#[derive(Clone, Default)]
struct Ledger {
    /// The ts of each table's last DDL or snapshot, in scope or not.
    changed: OrdMap<TableName, CommitTs>,
    snapshots: OrdMap<TableName, Snapshot>,
    gaps: OrdMap<TableName, Gap>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct StoredTables {
    /// The hashes of attachments.
    catalog: String,
    tables: String,
    backfills: bool,
    schema_file: Option<String>,
    supplied: Option<StoredSupplied>,
    /// The temporary tables of sessions that log statements, by the session's id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    temporaries: Vec<(u32, BTreeSet<TableName>)>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct StoredSupplied {
    catalog: String,
    used: Vec<TableName>,
    until: Coordinates,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct StoredLedger {
    changed: Vec<(TableName, CommitTs)>,
    snapshots: Vec<(TableName, Snapshot)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<(TableName, Gap)>,
}

impl Tables {
    pub(super) fn new(catalog: Catalog, schema_file: Option<String>) -> Self {
        let (catalog, ledger) = (Attached::new(catalog), Attached::default());
        Self {
            catalog,
            ledger,
            backfills: false,
            schema_file,
            supplied: None,
            temporaries: Temporaries::default(),
        }
    }

    pub(super) fn restore(tables: StoredTables, attachments: &[Attachment]) -> Result<Self> {
        let catalog = |hash: &str| {
            let stored = stored::from_attachment(stored::find(attachments, hash)?)?;
            Catalog::from_stored(stored)
                .map(Attached::new)
                .map_err(|problem| stored::unreadable(&problem))
        };
        let StoredLedger { changed, snapshots, gaps } =
            stored::from_attachment(stored::find(attachments, &tables.tables)?)?;
        let supplied = match tables.supplied {
            Some(StoredSupplied { catalog: hash, used, until }) => {
                Some(Arc::new(Supplied { catalog: catalog(&hash)?, used: used.into(), until }))
            }
            None => None,
        };
        Ok(Self {
            catalog: catalog(&tables.catalog)?,
            ledger: Attached::new(Ledger {
                changed: changed.into(),
                snapshots: snapshots.into(),
                gaps: gaps.into(),
            }),
            backfills: tables.backfills,
            schema_file: tables.schema_file,
            supplied,
            temporaries: Temporaries(tables.temporaries.into()),
        })
    }

    pub(super) fn to_stored(&self, attachments: &mut Vec<Attachment>) -> Result<StoredTables> {
        let supplied = match self.supplied.as_deref() {
            Some(Supplied { catalog, used, until }) => Some(StoredSupplied {
                catalog: catalog.attach(attachments, Catalog::to_stored)?,
                used: used.iter().cloned().collect(),
                until: until.clone(),
            }),
            None => None,
        };
        Ok(StoredTables {
            catalog: self.catalog.attach(attachments, Catalog::to_stored)?,
            tables: self.ledger.attach(attachments, |ledger| StoredLedger {
                changed: ledger.changed.clone().into_iter().collect(),
                snapshots: ledger.snapshots.clone().into_iter().collect(),
                gaps: ledger.gaps.clone().into_iter().collect(),
            })?,
            backfills: self.backfills,
            schema_file: self.schema_file.clone(),
            supplied,
            temporaries: self.temporaries.0.clone().into_iter().collect(),
        })
    }

    pub(super) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub(super) fn set_dialect(&mut self, dialect: Dialect) {
        if self.catalog.dialect() != dialect {
            self.catalog.edit().set_dialect(dialect);
        }
    }

    pub(super) fn define(
        &mut self,
        table: &TableName,
        create: &str,
    ) -> Result<Arc<TableSchema>, String> {
        self.catalog.edit().define_table(table, create)
    }

    /// The tables in scope whose definitions are known.
    pub(crate) fn known_in<'a>(
        &'a self,
        scope: &'a Scope,
    ) -> impl Iterator<Item = Arc<TableSchema>> + 'a {
        let schemas = self.catalog.base_tables().filter_map(|name| self.catalog.table(name));
        schemas.filter(|schema| scope.includes(&schema.name, Some(schema)))
    }

    pub(super) fn is_in(&self, table: &TableName, scope: &Scope) -> bool {
        scope.includes(table, self.catalog.table(table).as_deref())
    }

    pub(super) fn is_exported(&self, table: &TableName, scope: &Scope) -> bool {
        self.is_in(table, scope) && self.snapshots().get(table) != Some(&Snapshot::Awaited)
    }

    /// Whether it is a view that is to be exported, and whose definition no statement has given.
    pub(super) fn awaits_view(&self, view: &TableName, scope: &Scope) -> bool {
        self.backfills && self.catalog.is_bare_view(view) && scope.names(view)
    }

    pub(super) fn last_change(&self, table: &TableName) -> CommitTs {
        self.ledger.changed.get(table).copied().unwrap_or_default()
    }

    pub(super) fn begin_version(&mut self, table: &TableName, ts: CommitTs) {
        self.ledger.edit().changed.insert(table.clone(), ts);
    }

    pub(super) fn snapshots(&self) -> &OrdMap<TableName, Snapshot> {
        &self.ledger.snapshots
    }

    /// Those whose first snapshots are still to come or to finish, and whether each is known to exist
    /// here. One that was only seen on the server may be created further on in the binlog.
    pub(crate) fn unread(&self) -> impl Iterator<Item = (&TableName, bool)> {
        let unread = self.snapshots().keys().filter(|name| !self.is_in_gap(name));
        unread.map(|name| (name, self.catalog().table(name).is_some()))
    }

    pub(crate) fn snapshots_left(&self) -> usize {
        self.ledger.snapshots.len()
    }

    pub(super) fn set_snapshot(&mut self, table: &TableName, snapshot: Option<Snapshot>) {
        match snapshot {
            Some(snapshot) => _ = self.ledger.edit().snapshots.insert(table.clone(), snapshot),
            None => {
                self.cancel_snapshot(table);
                self.close_gap(table, self.last_change(table));
            }
        }
    }

    pub(super) fn cancel_snapshot(&mut self, table: &TableName) {
        self.ledger.edit().snapshots.remove(table);
    }

    /// The other shards of the table that this one is merged into. One snapshot reads them all,
    /// since at the sink it replaces all of that table's rows.
    pub(super) fn fellow_shards(&self, table: &TableName, scope: &Scope) -> Vec<TableName> {
        let Some(merged) = scope.router.merged_into(table) else { return Vec::new() };
        let others = self.catalog.base_tables().filter(|other| *other != table);
        let shards =
            others.filter(|other| scope.router.merged_into(other).as_ref() == Some(&merged));
        shards.filter(|shard| self.is_in(shard, scope)).cloned().collect()
    }

    /// Whether the rows that were exported of it `before` are as they would be `now`.
    pub(super) fn goes_on(&self, table: &TableName, before: &Scope, now: &Scope) -> bool {
        self.is_in(table, before)
            && before.treats_alike(now, table, self.catalog.table(table).as_deref())
    }

    /// Changes the scope from `before` to `now`. A new feed has none before.
    pub(crate) fn rescope(&mut self, before: Option<&Scope>, now: &Scope, backfill: Backfill) {
        self.backfills = backfill == Backfill::All;
        for table in self.snapshots().clone().keys() {
            if !self.is_in(table, now) {
                self.set_snapshot(table, None);
            }
        }
        // A view that joins the feed or gets another route is exported afresh.
        if let Some(before) = before.filter(|_| self.backfills) {
            for view in self.catalog.clone().views() {
                if now.names(view) && !self.goes_on(view, before, now) {
                    self.catalog.edit().name_view(view);
                }
            }
        }
        if self.backfills || backfill == Backfill::Joining && before.is_some() {
            for table in self.catalog.clone().base_tables() {
                if self.is_in(table, now)
                    && !before.is_some_and(|before| self.goes_on(table, before, now))
                {
                    self.set_snapshot(table, Some(Snapshot::Awaited));
                }
            }
        }
    }

    /// A table that the account could not see, or that was made under `sql_log_bin = 0`, has rows
    /// that the feed has not heard of either. Makes it await a snapshot, if the feed takes any.
    pub(super) fn notice(&mut self, table: &TableName, scope: &Scope) {
        if self.backfills && !self.catalog.has_heard_of(table) && self.is_exported(table, scope) {
            self.set_snapshot(table, Some(Snapshot::Awaited));
        }
    }
}
