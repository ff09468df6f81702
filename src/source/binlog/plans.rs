//! What to do with each table id's rows, worked out once for each table map.

use std::{collections::HashMap, sync::Arc};

use super::{state::State, tables::SUPPLY_SCHEMA};
use crate::{
    model::{
        CommitTs, Error, READ_AFRESH, READ_ALL_AFRESH, Result, TableName, TableSchema, TableVersion,
    },
    mysql::{self, RowDecoder, TableMap},
    source::Scope,
};

/// A server hands out new table ids for ever, so the cache starts afresh at this size.
const MAX_PLANS: usize = 20_000;

pub(super) struct Export {
    pub(super) table: TableVersion,
    pub(super) decoder: RowDecoder,
}

pub(super) enum Plan {
    Export(Arc<Export>),
    /// The rows are only counted, since identities must not depend on the filter.
    Skip(TableMap),
}

#[derive(Default)]
pub(super) struct Plans {
    by_id: HashMap<u64, (Vec<u8>, Plan)>,
}

impl Plans {
    /// For when a schema, a version or what is exported has changed.
    pub(super) fn clear(&mut self) {
        self.by_id.clear();
    }

    /// Only between transactions.
    pub(super) fn trim(&mut self) {
        if self.by_id.len() > MAX_PLANS {
            self.clear();
        }
    }

    pub(super) fn for_rows(&self, body: &[u8]) -> Result<&Plan> {
        let found = self.by_id.get(&mysql::rows_table_id(body)?);
        found.map(|(_, plan)| plan).ok_or_else(|| {
            Error::needs_person(
                "the binlog is damaged: rows have no table map before them",
                "check the file with mysqlbinlog, and read from a sound copy or another replica",
            )
        })
    }

    /// Takes in a table map of the transaction at `ts`.
    pub(super) fn map(
        &mut self,
        body: &[u8],
        ts: CommitTs,
        state: &mut State,
        scope: &Scope,
    ) -> Result<()> {
        let id = mysql::table_id(body)?;
        if self.by_id.get(&id).is_some_and(|(known, _)| known == body) {
            return Ok(());
        }
        let map = TableMap::parse(body)?;
        let name = state.tables.catalog().fold_name(map.name.clone());
        let mut plan = None;
        state.tables.notice(&name, scope);
        if state.tables.is_exported(&name, scope) {
            let (schema, decoder) =
                schema_for(&map, &name, ts, state).map_err(|error| error.at(&name))?;
            // Only now may it be known to have no key.
            if state.tables.is_exported(&name, scope) {
                let table = TableVersion { schema, since: state.version_of(&name) };
                plan = Some(Plan::Export(Arc::new(Export { table, decoder })));
            }
        }
        self.by_id.insert(id, (body.to_vec(), plan.unwrap_or(Plan::Skip(map))));
        Ok(())
    }
}

/// The tracked schema if the map agrees with it; else one that a person supplied; else, for a
/// table that was never known, what a map with full metadata says.
fn schema_for(
    map: &TableMap,
    name: &TableName,
    ts: CommitTs,
    state: &mut State,
) -> Result<(Arc<TableSchema>, RowDecoder)> {
    let fit =
        |schema: Arc<TableSchema>| RowDecoder::new(map, &schema).map(|decoder| (schema, decoder));
    let tables = &mut state.tables;
    let problem = match tables.catalog().table(name).map(fit) {
        Some(Ok(found)) => return Ok(found),
        Some(Err(difference)) => {
            if let Some(Ok(found)) = tables.take_supplied(name).map(fit) {
                tables.begin_version(name, ts);
                return Ok(found);
            }
            format!("its rows do not fit the tracked schema: {difference}")
        }
        None => {
            let described = map.create_statement();
            if let Some(Ok(found)) =
                described.and_then(|create| tables.define(name, &create).ok()).map(fit)
            {
                tracing::warn!(
                    "{name}: its schema is taken from the binlog's row metadata, which has no \
                     unique keys or defaults; --schema-file gives the whole of it"
                );
                return Ok(found);
            }
            "its schema at this point is unknown: it was changed later or is older than the \
             binlog, or the account may not read it"
                .to_owned()
        }
    };
    // A request can name only a table that the feed has heard of.
    let way_out = if tables.catalog().has_heard_of(name) { READ_AFRESH } else { READ_ALL_AFRESH };
    Err(Error::needs_person(problem, SUPPLY_SCHEMA).or_else(way_out))
}
