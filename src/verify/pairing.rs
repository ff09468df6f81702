//! Which table of the target each of the source's becomes.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Request,
    database::Database,
    pair::{Pair, mismatch, pair, position},
    target::{End, Target},
};
use crate::{
    config::Selection,
    model::{Error, Result, TableName},
    sql::quote_name,
    transform::Transform,
};

pub(super) struct Pairing<'t> {
    pub(super) pairs: Vec<Pair<'t>>,
    /// The tables whose rows cannot be compared, each with the reason.
    pub(super) problems: Vec<(TableName, String)>,
}

impl<'t> Pairing<'t> {
    /// Whether DDL has changed or removed a table of the source since it was paired.
    pub(super) fn is_outdated(&self, source: &Database) -> bool {
        self.pairs.iter().flat_map(|pair| &pair.sources).any(|shard| {
            match source.schema(&shard.table.schema.name) {
                Ok(now) => !shard.is_like(&now),
                Err(error) => !error.is_transient(),
            }
        })
    }

    pub(super) fn of(
        request: &Request,
        selection: &Selection,
        transform: &'t Transform,
        source: &Database,
        target: &Target<'_>,
    ) -> Result<Self> {
        let filter = selection.table_filter()?;
        let is_wanted = |name: &TableName| filter.includes(name) && request.tables.includes(name);
        let (mut schemas, mut problems) = (Vec::new(), Vec::new());
        let source_tables: BTreeSet<_> = source.tables()?.into_iter().collect();
        for name in source_tables.iter().filter(|name| filter.includes(name)) {
            match source.schema(name) {
                Ok(schema) if selection.ignore_ineligible_table && schema.handle_key.is_empty() => {
                }
                Ok(schema) => schemas.push(schema),
                Err(error) if error.is_transient() => return Err(error),
                Err(error) if is_wanted(name) => {
                    problems.push((name.clone(), error.cause().to_owned()))
                }
                Err(_) => {}
            }
        }
        let mut routed = BTreeMap::<TableName, Vec<_>>::new();
        for (mapping, schema) in
            transform.map_tables(&schemas)?.into_iter().zip(schemas.iter().cloned())
        {
            routed.entry(mapping.schema.name.clone()).or_default().push((schema, mapping));
        }
        let target_tables: BTreeSet<_> = match &target.end {
            End::Server(database) => database.tables()?.into_iter().collect(),
            End::Lake(_, history) => history
                .tables
                .iter()
                .filter(|(_, t)| !t.is_gone)
                .map(|(name, _)| name.clone())
                .collect(),
        };
        let fold = |name: &TableName| match &target.end {
            End::Server(database) => database.fold_name(name.clone()),
            End::Lake(..) => name.clone(),
        };
        let in_target = BTreeSet::from_iter(target_tables.iter().map(fold));
        let in_source = BTreeSet::from_iter(routed.keys().chain(&source_tables).map(fold));
        // A server may well have other databases than those that it is fed.
        let databases = BTreeSet::from_iter(routed.keys().map(|name| fold(name).database));
        let is_stray = |name: &&TableName| {
            is_wanted(name)
                && databases.contains(&fold(name).database)
                && !in_source.contains(&fold(name))
        };
        problems.extend(
            target_tables
                .iter()
                .filter(is_stray)
                .map(|name| (name.clone(), "only the target has it".to_owned())),
        );

        let mut claims = BTreeMap::<_, usize>::new();
        routed.keys().for_each(|name| *claims.entry(fold(name)).or_default() += 1);
        let mut pairs = Vec::new();
        for (name, shards) in routed {
            // A merged table is compared whole, or not at all.
            if !shards.iter().any(|(schema, _)| is_wanted(&schema.name)) {
                continue;
            }
            let pair = match in_target.contains(&fold(&name)) {
                true if claims[&fold(&name)] > 1 => Err(mismatch(
                    "the target takes it and another for one table (lower_case_table_names)",
                )),
                true => pair(request, source, target, shards),
                false => Err(mismatch("the target has no such table")),
            };
            match pair {
                Ok(pair) => pairs.push(pair),
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => problems.push((name, error.cause().to_owned())),
            }
        }
        if pairs.is_empty() && problems.is_empty() {
            return Err(Error::usage(
                "no table that the source's account can see matches --tables and the feed's filter",
                "check the patterns, such as 'shop.*', and GRANT SELECT on the tables",
            ));
        }
        let is_somewhere =
            |name: &&String| pairs.iter().any(|pair| position(&pair.shape.schema, name).is_some());
        if let Some(name) =
            request.columns.iter().find(|name| !pairs.is_empty() && !is_somewhere(name))
        {
            return Err(Error::usage(
                format!("no table has a column {}", quote_name(name)),
                "correct --columns",
            ));
        }
        Ok(Self { pairs, problems })
    }
}
