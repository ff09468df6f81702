//! Loads every table's definition from a server, as of a known place in its binlog and with no
//! lock: the binlog itself shows which definitions changed in the meantime.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    model::{Error, Result, TableName},
    mysql::{Connection, Coordinates, QueryError},
    source::{
        Scope,
        binlog::{
            BinlogSource, members,
            place::Place,
            server::{Listed, SYSTEM_DATABASES, Server, text},
        },
    },
    sql::{Catalog, Ddl, quote_name},
};

/// Each attempt reloads only what changed during the last, so they shorten quickly.
const ATTEMPTS: usize = 50;

/// `SHOW CREATE` of each.
#[derive(Default)]
struct Definitions {
    databases: BTreeMap<String, String>,
    /// Absent where it cannot be had.
    tables: BTreeMap<TableName, Option<String>>,
    views: Vec<TableName>,
}

/// What some stretch of the binlog did to definitions.
#[derive(Default)]
struct Changes {
    statements: Vec<Ddl>,
    databases: BTreeSet<String>,
    tables: BTreeSet<TableName>,
}

impl BinlogSource {
    /// The schemas at `past`, or else at a place of this function's choosing near the end.
    pub(super) fn load_schemas(
        &self,
        server: &Server,
        past: Option<Place>,
        scope: &Scope,
        supplied: Option<&Catalog>,
        vouched: Option<&Catalog>,
    ) -> Result<(Place, Catalog)> {
        let mut connection = server.connection()?;
        let mut since_past = Changes::default();
        let mut now = match &past {
            Some(past) => {
                self.collect(past.clone(), &server.end(&mut connection)?, &mut since_past)?
            }
            None => self.seek_end(server)?,
        };
        let mut definitions = Definitions::default();
        let mut racing = Changes::default();
        for _ in 0..ATTEMPTS {
            definitions.load(&mut connection, &racing, server)?;
            definitions.settle_members(&mut connection, server, scope, supplied)?;
            racing = Changes::default();
            let end = self.collect(now.clone(), &server.end(&mut connection)?, &mut racing)?;
            // What is not exported can stay unknown, however busy its DDL is.
            if !racing.tables.iter().any(|table| scope.names(table)) && racing.databases.is_empty()
            {
                let mut present = definitions.catalog(server, &racing, scope)?;
                racing.tables.iter().for_each(|table| present.forget(table));
                return Ok(match past {
                    Some(past) => {
                        since_past.tables.append(&mut racing.tables);
                        (past, definitions.rewind(server, &present, &since_past, scope, vouched)?)
                    }
                    None => (now, present),
                });
            }
            since_past.statements.extend(racing.statements.iter().cloned());
            since_past.databases.extend(racing.databases.iter().cloned());
            since_past.tables.extend(racing.tables.iter().cloned());
            now = end;
        }
        Err(Error::transient(
            "tables keep being altered while their definitions are read",
            "start the feed when the migration has finished",
        ))
    }

    fn collect(&self, from: Place, end: &Coordinates, changes: &mut Changes) -> Result<Place> {
        let names = Catalog::new(self.dialect);
        self.scan(from, end, |transaction, _| {
            for ddl in &transaction.ddl {
                changes
                    .tables
                    .extend(ddl.reshapes().into_iter().map(|table| names.fold_name(table)));
                changes.databases.extend(ddl.database().map(str::to_owned));
                changes.statements.push(ddl.clone());
            }
            true
        })
    }
}

impl Definitions {
    /// Reads the definitions that it lacks or that `stale` names, and drops those that have gone.
    fn load(
        &mut self,
        connection: &mut Connection,
        stale: &Changes,
        server: &Server,
    ) -> Result<()> {
        let mut known = std::mem::take(self);
        let databases = format!(
            "SELECT SCHEMA_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME NOT IN {SYSTEM_DATABASES}"
        );
        for row in connection.query(&databases)? {
            let name = text(&row, 0);
            let create = show(connection, &format!("SHOW CREATE DATABASE {}", quote_name(name)))?;
            self.databases.extend(create.map(|create| (name.to_owned(), create)));
        }
        for Listed { name, is_view, .. } in server.tables(connection)? {
            if is_view {
                self.views.push(name);
                continue;
            }
            let create = match known.tables.remove(&name).filter(|_| !stale.tables.contains(&name))
            {
                Some(create) => create,
                None => show(connection, &format!("SHOW CREATE TABLE {name}"))?,
            };
            self.tables.insert(name, create);
        }
        Ok(())
    }

    /// Corrects the members that the server masks. A table that is not exported is not searched
    /// for them, and becomes unknown.
    fn settle_members(
        &mut self,
        connection: &mut Connection,
        server: &Server,
        scope: &Scope,
        supplied: Option<&Catalog>,
    ) -> Result<()> {
        for (name, shown) in &mut self.tables {
            let Some(create) = shown.as_ref().filter(|create| create.contains('?')) else {
                continue;
            };
            let mut catalog = Catalog::new(server.dialect);
            if catalog.define_table(name, create).is_err()
                || catalog.doubtful_members(name).is_empty()
            {
                continue;
            }
            if !scope.names(name) {
                *shown = None;
                continue;
            }
            let vouched = supplied.and_then(|supplied| supplied.table(name));
            if let Some(vouched) = &vouched {
                // The server's definition stands, and takes only the members that it masks.
                catalog.define_table(name, &vouched.create_statement).map_err(Error::internal)?;
                catalog.define_table(name, create).map_err(Error::internal)?;
            }
            if let (Some(member), None) =
                (members::settle(&mut catalog, name, connection)?, vouched)
            {
                return Err(members::unsettled(name, &member));
            }
            *shown = catalog.table(name).map(|schema| schema.create_statement.clone());
        }
        Ok(())
    }

    /// A catalog of all that `changes` left alone.
    fn catalog(&self, server: &Server, changes: &Changes, scope: &Scope) -> Result<Catalog> {
        let mut catalog = Catalog::new(server.dialect);
        for (name, create) in
            self.databases.iter().filter(|(name, _)| !changes.databases.contains(*name))
        {
            if catalog.define_database(create).is_err() {
                catalog.forget_database_defaults(name);
            }
        }
        for (name, create) in self.tables.iter().filter(|(name, _)| !changes.tables.contains(*name))
        {
            let (problem, remedy) =
                match create.as_ref().map(|create| catalog.define_table(name, create)) {
                    Some(Ok(_)) => continue,
                    Some(Err(problem)) => (problem, "report this message".to_owned()),
                    None => (
                        "the server refuses to show it".to_owned(),
                        format!("GRANT SELECT ON {name} to the feed's account"),
                    ),
                };
            if scope.names(name) {
                return Err(Error::needs_person(
                    format!("{name}: cannot read its definition: {problem}"),
                    format!("{remedy}, or leave the table out in filter.rules"),
                ));
            }
            catalog.forget(name);
        }
        for view in self.views.iter().filter(|name| !changes.tables.contains(*name)) {
            catalog.name_view(view);
        }
        Ok(catalog)
    }

    /// The catalog before `changes`. A table that they touched is taken to have been as `vouched`
    /// has it, or absent, or else as it is now, but only if following them from there leads to the
    /// `present`. Otherwise it is unknown: `CREATE TABLE IF NOT EXISTS` is logged either way.
    fn rewind(
        &self,
        server: &Server,
        present: &Catalog,
        changes: &Changes,
        scope: &Scope,
        vouched: Option<&Catalog>,
    ) -> Result<Catalog> {
        let mut past = self.catalog(server, changes, scope)?;
        let touched = changes.tables.iter().filter(|name| scope.names(name));
        for schema in touched.filter_map(|name| vouched?.table(name)) {
            // If that fails, the table is known by its name alone.
            let _ = past.define_table(&schema.name, &schema.create_statement);
        }
        let shape = |catalog: &Catalog, name| {
            let schema = catalog.table(name)?;
            Some(
                schema
                    .columns
                    .iter()
                    .map(|column| (column.name.clone(), column.ty.clone()))
                    .collect::<Vec<_>>(),
            )
        };
        let mut views: BTreeSet<_> = self.views.iter().collect();
        for (from, to) in changes.statements.iter().flat_map(Ddl::renames).rev() {
            if views.remove(to) {
                views.insert(from);
            }
        }
        let is_renamed =
            |view| changes.statements.iter().flat_map(Ddl::renames).any(|(from, _)| from == view);
        views.into_iter().filter(|view| is_renamed(*view)).for_each(|view| past.name_view(view));
        let mut followed = past.clone();
        let (mut unchanged, mut altered) = (present.clone(), BTreeSet::new());
        for ddl in &changes.statements {
            followed.apply(ddl);
            if !unchanged.apply(ddl).is_empty() {
                altered.extend(ddl.reshapes().into_iter().map(|table| past.fold_name(table)));
            }
        }
        for name in &changes.tables {
            if shape(&followed, name) == shape(present, name) {
                continue;
            }
            match present.table(name).filter(|_| !altered.contains(name)) {
                Some(schema) => drop(past.define_table(name, &schema.create_statement)),
                None => past.forget(name),
            }
        }
        Ok(past)
    }
}

/// Nothing if the object has just gone or the account may not see it.
fn show(connection: &mut Connection, statement: &str) -> Result<Option<String>> {
    const GONE_OR_DENIED: [u16; 5] = [1044, 1049, 1142, 1143, 1146];
    match connection.query(statement) {
        Ok(rows) => Ok(rows.first().map(|row| text(row, 1).to_owned())),
        Err(error) if error.code().is_some_and(|code| GONE_OR_DENIED.contains(&code)) => Ok(None),
        Err(error) => Err(QueryError::into(error)),
    }
}
