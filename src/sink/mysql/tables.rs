//! Which of the target's tables the feed may touch, and whether they can take its rows.

use super::{
    Target,
    ledger::Owned,
    rows::Plan,
    session::{Shown, text},
};
use crate::{
    config::ExistingTables,
    model::{Error, Result, TableName, some_of},
    sql::{Blueprint, quote_name, quote_text},
};

pub(super) const READ_AFRESH: &str = "to copy the table afresh, run `lakefeed resnapshot \
    --storage SINK-URI --tables DB.TABLE`, and start the feed again";

/// What a table needs before it can take a version's rows.
pub(super) enum Preparation {
    Make,
    /// The version has columns that no statement announced, as when a shard joins a merged table.
    Widen(String),
}

/// How the ledger names a database.
pub(super) fn whole_database(database: &str) -> TableName {
    TableName::new(database, "")
}

pub(super) fn not_ours(names: &[&TableName]) -> Error {
    Error::needs_person(
        format!("tables are in the way that this feed did not create: {}", some_of(names, 5)),
        "drop them, leave them out in filter.rules, or choose other names with [[routes]]; or \
         add to the sink URI existing-tables=keep, to write into them as they are, or \
         existing-tables=replace, to let snapshots replace them",
    )
}

pub(super) fn lost(name: &TableName) -> Error {
    Error::needs_person(format!("{name} has gone, and this feed did not drop it"), READ_AFRESH)
}

impl Target {
    /// What is under that name, which from now on is the feed's. Fails if it may not be.
    pub(super) fn take_over(&mut self, name: &TableName) -> Result<Option<Shown>> {
        let shown = self.session.show(name)?;
        if matches!(shown, Some(Shown::Table(_))) && self.ledger.is_waiting(name) {
            self.ledger.set_table(name, None);
        }
        if shown.is_none() || self.ledger.tables().contains_key(name) {
            return Ok(shown);
        }
        let folded = |name: &TableName| name.to_string().to_lowercase();
        let mut owned = self.ledger.tables().keys().filter(|_| self.session.folds_names);
        if let Some(twin) = owned.find(|other| folded(other) == folded(name)) {
            return Err(Error::needs_person(
                format!("{name} and {twin} are one table there (lower_case_table_names)"),
                "leave one of them out in filter.rules",
            ));
        }
        if self.config.existing_tables == ExistingTables::Refuse {
            return Err(not_ours(&[name]));
        }
        self.ledger.set_table(name, Some(Owned { is_adopted: true, ..Owned::default() }));
        Ok(shown)
    }

    /// A table that was only to be kept may not make way for another.
    pub(super) fn check_may_replace(&self, name: &TableName) -> Result<()> {
        let is_adopted = self.ledger.tables().get(name).is_some_and(|owned| owned.is_adopted);
        if !is_adopted || self.config.existing_tables == ExistingTables::Replace {
            return Ok(());
        }
        Err(Error::needs_person(
            format!("{name} is in the way, and this feed did not create it"),
            "drop it, or add existing-tables=replace to the sink URI",
        ))
    }

    /// Leaves an empty table that is unfinished until [`Self::finish`]. It commits.
    pub(super) fn make(&mut self, blueprint: &Blueprint) -> Result<()> {
        let name = blueprint.name();
        let shown = self.take_over(name)?;
        let is_adopted = matches!(shown, Some(Shown::Table(_)))
            && self.config.existing_tables != ExistingTables::Replace
            && self.ledger.tables().get(name).is_some_and(|owned| owned.is_adopted);
        if is_adopted && !self.session.rows(&format!("SELECT 1 FROM {name} LIMIT 1"))?.is_empty() {
            return Err(Error::needs_person(
                format!("{name} has rows, and would have to start empty"),
                "empty it, or add existing-tables=replace to the sink URI; if it is a copy of the \
                 source's table already, start from its position with --start-position",
            ));
        }
        let definition = Some(blueprint.create_statement());
        let owned = Owned { definition, is_adopted, is_unfinished: true, ..Owned::default() };
        self.ledger.set_table(name, Some(owned));
        self.make_database(&name.database, None)?;
        self.commit()?;
        if is_adopted {
            return self.refuse_triggers([name]);
        }
        self.drop_shown(name, shown)?;
        match self.session.define(Some(&name.database), &blueprint.create_statement()) {
            Err(error) if !error.is_transient() => {
                // A table that a person makes in its place is not the feed's to discard.
                self.ledger.set_table(name, None);
                self.commit()?;
                Err(Error::needs_person(
                    format!("cannot create {name}: {}", Error::from(error).cause()),
                    "mend what the server names; or create the table there yourself, and add \
                     existing-tables=keep to the sink URI; or leave it out in filter.rules",
                ))
            }
            made => Ok(made?),
        }
    }

    pub(super) fn finish(&mut self, name: &TableName) {
        self.ledger.edit_table(name, |owned| owned.is_unfinished = false);
    }

    /// `statement` is the source's own, if it has one. It commits.
    pub(super) fn make_database(&mut self, database: &str, statement: Option<&str>) -> Result<()> {
        let quoted = quote_name(database);
        if !self.session.rows_if_there(&format!("SHOW CREATE DATABASE {quoted}"))?.is_empty() {
            return Ok(());
        }
        self.ledger.set_table(&whole_database(database), Some(Owned::default()));
        self.commit()?;
        Ok(self.session.define(None, statement.unwrap_or(&format!("CREATE DATABASE {quoted}")))?)
    }

    pub(super) fn drop_shown(&mut self, name: &TableName, shown: Option<Shown>) -> Result<()> {
        Ok(match shown {
            Some(Shown::Table(_)) => self.session.define(None, &format!("DROP TABLE {name}")),
            Some(Shown::View) => self.session.define(None, &format!("DROP VIEW {name}")),
            None => Ok(()),
        }?)
    }

    /// No one should take part of a table for the whole. The source reads such a table afresh, and
    /// might never mention it again if it is dropped meanwhile.
    pub(super) fn discard_unfinished(&mut self) -> Result<()> {
        let unfinished = self.ledger.tables().iter().filter(|(_, owned)| owned.is_unfinished);
        let unfinished = Vec::from_iter(unfinished.map(|(name, _)| name.clone()));
        unfinished.iter().try_for_each(|name| self.discard(name))
    }

    /// Takes back what a snapshot has put into a table.
    pub(super) fn discard(&mut self, name: &TableName) -> Result<()> {
        let mut shown = self.session.show(name)?;
        shown.take_if(|shown| matches!(shown, Shown::Table(_)) && self.ledger.is_waiting(name));
        if shown.is_some() && self.ledger.tables().get(name).is_some_and(|owned| owned.is_adopted) {
            self.session.define(None, &format!("TRUNCATE TABLE {name}"))?;
            self.finish(name);
            return Ok(());
        }
        self.drop_shown(name, shown).map(|()| self.ledger.set_table(name, None))
    }

    /// Makes sure that the table can take these rows, unless DDL has to come first.
    pub(super) fn admit(&mut self, plan: &Plan) -> Result<Option<Preparation>> {
        let name = plan.blueprint.name();
        let shown = self.take_over(name)?;
        let Some(owned) = self.ledger.tables().get(name) else {
            return Ok(Some(Preparation::Make));
        };
        let shown = shown.ok_or_else(|| lost(name))?;
        let definition = Some(plan.blueprint.create_statement());
        if let Shown::Table(create) = &shown
            && !(owned.is_adopted || owned.has_older_settings || owned.definition == definition)
            && let Ok(found) = Blueprint::read(name, create, self.session.dialect())
            && let Some(statement) = found.widening_for(&plan.blueprint)
        {
            return Ok(Some(Preparation::Widen(statement)));
        }
        self.check_fit(&plan.blueprint, &plan.key, &shown)?;
        self.ledger.edit_table(name, |owned| {
            (owned.definition, owned.has_older_settings) = (definition, false);
        });
        Ok(None)
    }

    /// It commits.
    pub(super) fn prepare(&mut self, plan: &Plan, preparation: Preparation) -> Result<()> {
        let name = plan.blueprint.name();
        match preparation {
            Preparation::Make => {
                self.make(&plan.blueprint)?;
                self.finish(name);
                self.make_waiting_views(Some(name))?;
                tracing::warn!("{name} was not in the target, so it starts empty there");
            }
            Preparation::Widen(statement) => {
                tracing::warn!("{name} has changed with no statement; running {statement:.500}");
                self.session.define(Some(&name.database), &statement)?;
                let definition = Some(plan.blueprint.create_statement());
                self.ledger.edit_table(name, |owned| owned.definition = definition);
            }
        }
        self.commit().map(drop)
    }

    fn check_fit(&self, wanted: &Blueprint, key: &[String], shown: &Shown) -> Result<()> {
        let name = wanted.name();
        let misfit = match shown {
            Shown::View => Some("it is a view".to_owned()),
            Shown::Table(create) => Blueprint::read(name, create, self.session.dialect())
                .map_or_else(Some, |found| wanted.misfit(&found, key)),
        };
        misfit.map_or(Ok(()), |misfit| {
            Err(Error::needs_person(
                format!("{name} cannot take the source's rows: {misfit}"),
                format!("alter it there to match; or, {READ_AFRESH}"),
            ))
        })
    }

    /// No session can switch triggers off. None can be added to a table that an open transaction
    /// has written to, so a look before the commit misses none.
    pub(super) fn refuse_triggers<'a>(
        &mut self,
        tables: impl IntoIterator<Item = &'a TableName>,
    ) -> Result<()> {
        const TABLES_IN_A_QUERY: usize = 50;
        let selects = Vec::from_iter(tables.into_iter().map(|TableName { database, table }| {
            format!(
                "SELECT EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE, TRIGGER_NAME \
                 FROM information_schema.TRIGGERS \
                 WHERE EVENT_OBJECT_SCHEMA = {} AND EVENT_OBJECT_TABLE = {}",
                quote_text(database),
                quote_text(table)
            )
        }));
        for selects in selects.chunks(TABLES_IN_A_QUERY) {
            if let Some(row) = self.session.rows(&selects.join(" UNION ALL "))?.first() {
                let table = TableName::new(text(row, 0), text(row, 1));
                return Err(Error::needs_person(
                    format!("{table} has the trigger {}", quote_name(text(row, 2))),
                    "drop it in the target: the feed carries what the source's triggers did",
                ));
            }
        }
        Ok(())
    }
}
