//! Mends the definitions that a restore replays, for what it skips behind base images: a parent's
//! renames, which begin no version of its children, and the ids of rows that have gone.

use std::{collections::HashMap, sync::Arc};

use super::{
    LakeSource, Point,
    reach::Chain,
    restarts::{all_versions, version_at},
};
use crate::{
    lake::History,
    model::{CommitTs, DdlKind, SchemaChange, Subject, TableName},
    sql::{Definition, Reference, rename_references, same_name},
};

/// What becomes of the tables' names in a restore.
pub(super) struct Names {
    /// When, from and to, in order.
    renames: Vec<(CommitTs, TableName, TableName)>,
    /// When each table is made in the target, by its last name.
    made: HashMap<TableName, CommitTs>,
}

impl Names {
    pub(super) fn new(history: &History, chains: &[Chain<'_>], ts: CommitTs) -> Self {
        let versions = all_versions(history).filter(|version| version.table.since <= ts);
        let mut renames = Vec::from_iter(versions.filter_map(|version| {
            let table = &version.table;
            Some((table.since, version.renamed_from.clone()?, table.schema.name.clone()))
        }));
        renames.sort();
        let made = chains.iter().filter_map(|Chain { base, versions }| {
            let made = base.map_or(versions.first()?.table.since, |base| base.ts);
            Some((versions.last()?.table.schema.name.clone(), made))
        });
        Self { renames, made: made.collect() }
    }

    fn follow<'a>(&'a self, name: &'a TableName, after: CommitTs, to: CommitTs) -> &'a TableName {
        let between = self.renames.iter().filter(|(at, ..)| after < *at && *at <= to);
        between.fold(name, |name, (_, old, new)| if name == old { new } else { name })
    }
}

impl LakeSource {
    /// For the statements and snapshots that lead to `point`.
    pub(crate) fn mend(&self, point: &Point, change: &mut SchemaChange) {
        let (history, ts) = (&self.history, change.ts);
        let Subject::Table(schema) = &mut change.subject else { return };
        let version = version_at(history, &schema.name, ts).filter(|_| !schema.columns.is_empty());
        let Some(version) = version else { return };

        let (child, since) = (schema.name.clone(), version.table.since);
        let relink = |statement: &str| {
            rename_references(statement, &child.database, |key| {
                (key.parent != child).then(|| self.relinked(point, key, since, ts))?
            })
        };
        change.query = relink(&change.query);
        let mut create = relink(&schema.create_statement);
        if create != schema.create_statement {
            Arc::make_mut(schema).create_statement = create;
        }

        let base = history.retention.newest_base(&version.table, ts);
        let base = base.filter(|base| base.ts == ts && change.kind == DdlKind::None);
        if let Some(highest) = base.and_then(|base| base.highest_id) {
            create = Definition::of(schema).counting_above(highest).create_statement();
            Arc::make_mut(schema).create_statement = create;
        }
    }

    /// A key of a definition from `since`, in the names that the parent has once both tables are
    /// in the target. The server follows later renames by itself.
    fn relinked(
        &self,
        point: &Point,
        key: &Reference,
        since: CommitTs,
        ts: CommitTs,
    ) -> Option<Reference> {
        let (history, names) = (&self.history, &point.names);
        let both = ts.max(*names.made.get(names.follow(&key.parent, since, point.ts))?);
        let parent = names.follow(&key.parent, since, both);
        // The parent's snapshot may be later than the child's.
        let first = || history.tables.get(&key.parent)?.versions.first();
        let then = &version_at(history, &key.parent, since).or_else(first)?.table.schema;
        let now = &version_at(history, parent, both)?.table.schema;
        let renamed = |name: &String| {
            let is_named = |other: &str| same_name(other, name);
            let id = then.columns.iter().find(|column| is_named(&column.name)).map(|old| old.id);
            let heir = now.columns.iter().find(|column| Some(column.id) == id);
            heir.map_or(name, |heir| &heir.name).clone()
        };
        Some(Reference {
            parent: parent.clone(),
            columns: key.columns.iter().map(renamed).collect(),
        })
    }
}
