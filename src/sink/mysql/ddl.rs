//! Follows schema changes in the target.
//!
//! DDL commits by itself, so a crash can part it from the checkpoint. CREATE, DROP and TRUNCATE
//! come to the same if they are done again, since no later row is written before they are
//! recorded. An ALTER or RENAME is announced first, with a fingerprint of its table.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    Target,
    ledger::{Owned, Pending, StatementId},
    rows::blueprint,
    session::{Shown, text},
    tables::{READ_AFRESH, lost, whole_database},
};
use crate::{
    model::{DdlKind, Error, Result, SchemaChange, Subject, TableName, TableSchema, hash_of},
    sql::{self, Blueprint, Statement, quote_name, quote_text},
};

/// The server does not know the syntax, or cannot do it with that ALGORITHM or LOCK.
const WANTS_OTHER_WORDS: [u16; 6] = [1064, 1800, 1845, 1846, 4080, 4092];

const BY_HAND: &str = "make that change to the target's table by hand, or leave the statement out \
    with an event filter, and run the command again";

impl Target {
    /// No transaction may be open. What it leaves in the ledger is yet to be committed.
    pub(super) fn follow(&mut self, change: &SchemaChange, id: &StatementId) -> Result<()> {
        let schema = match &change.subject {
            Subject::Database(_) if change.hidden => return Ok(()),
            Subject::Database(name) => return self.follow_database(name, change),
            Subject::Table(schema) => schema,
        };
        let name = &schema.name;
        match change.kind {
            _ if change.hidden => self.pass_over(schema, change),
            DdlKind::DropTable | DdlKind::DropView => self.remove(name),
            _ if schema.columns.is_empty() => match &change.renamed_from {
                Some(old) => self.rename_view(old, name),
                None if schema.create_statement.is_empty() => Ok(()),
                None => self.make_view(schema),
            },
            DdlKind::CreateTable => self.create(&blueprint(schema, self.session.dialect())?),
            DdlKind::TruncateTable => match self.take_over(name)? {
                Some(_) => Ok(self.session.define(None, &format!("TRUNCATE TABLE {name}"))?),
                None => self.create(&blueprint(schema, self.session.dialect())?),
            },
            _ => self.alter(&blueprint(schema, self.session.dialect())?, change, id),
        }
    }

    /// The table stays as it is, and the next ALTER must not make up for this one.
    fn pass_over(&mut self, schema: &TableSchema, change: &SchemaChange) -> Result<()> {
        match &change.renamed_from {
            Some(old) => {
                tracing::info!("the target's {old} keeps its name: the rename is left out")
            }
            None => {
                let blueprint = Blueprint::of(schema, self.session.dialect());
                let definition = blueprint.ok().map(|blueprint| blueprint.create_statement());
                self.ledger.edit_table(&schema.name, |owned| owned.definition = definition);
            }
        }
        Ok(())
    }

    fn create(&mut self, blueprint: &Blueprint) -> Result<()> {
        self.make(blueprint).map(|()| self.finish(blueprint.name()))
    }

    fn remove(&mut self, name: &TableName) -> Result<()> {
        let shown = self.take_over(name)?;
        self.drop_shown(name, shown).map(|()| self.ledger.set_table(name, None))
    }

    fn follow_database(&mut self, name: &str, change: &SchemaChange) -> Result<()> {
        let parsed = sql::parse(&change.query, &Default::default(), self.session.dialect());
        let names_it = matches!(parsed, Statement::Ddl(ddl) if ddl.database() == Some(name));
        let statement = names_it.then_some(change.query.as_str());
        let is_ours = self.ledger.tables().contains_key(&whole_database(name));
        match (change.kind, statement) {
            (DdlKind::CreateDatabase, _) => self.make_database(name, statement),
            (DdlKind::DropDatabase, _) => self.drop_database(name, is_ours),
            (DdlKind::DatabaseCharset, Some(statement)) if is_ours => {
                Ok(self.session.define(Some(name), statement)?)
            }
            _ => Ok(()),
        }
    }

    /// Whatever else the target has in that database stays, and the database with it.
    fn drop_database(&mut self, database: &str, is_ours: bool) -> Result<()> {
        let whole = whole_database(database);
        let owned = self.ledger.tables().range(&whole..).map(|(name, _)| name.clone());
        let owned = Vec::from_iter(owned.take_while(|name| name.database == database));
        owned.iter().filter(|name| **name != whole).try_for_each(|name| self.remove(name))?;
        let literal = quote_text(database);
        let others = self.session.rows(&format!(
            "SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = {literal} UNION \
             SELECT 1 FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = {literal} UNION \
             SELECT 1 FROM information_schema.EVENTS WHERE EVENT_SCHEMA = {literal}"
        ))?;
        let quoted = quote_name(database);
        if !others.is_empty() {
            tracing::warn!("the target's database {quoted} stays: not all in it is this feed's");
        } else if is_ours {
            self.session.define(None, &format!("DROP DATABASE IF EXISTS {quoted}"))?;
            self.ledger.set_table(&whole, None);
        }
        Ok(())
    }

    fn alter(&mut self, wanted: &Blueprint, change: &SchemaChange, id: &StatementId) -> Result<()> {
        let name = wanted.name();
        let pending = self.ledger.ahead.pending.clone();
        let pending = pending.filter(|pending| pending.statement.is_repeated_by(id));
        if let Some(Pending { table, rows_of, fingerprint, .. }) = &pending
            && self.fingerprint(table, rows_of.as_ref())? != *fingerprint
        {
            self.note_altered(table, wanted);
            return Ok(());
        }
        let table = pending.map_or_else(|| self.table_before(name, change), |found| found.table);
        let actual = match self.take_over(&table)? {
            Some(Shown::Table(create)) => create,
            _ if self.ledger.tables().contains_key(&table) => return Err(lost(&table)),
            _ => return self.create(wanted),
        };
        let known = self.ledger.tables().get(&table).and_then(|owned| owned.definition.clone());
        let read = |create| Blueprint::read(&table, create, self.session.dialect());
        let before = match &known {
            Some(create) => read(create),
            None if change.is_cut_over => read(&actual),
            None => Ok(wanted.renamed(&table)),
        };
        let query = if change.is_cut_over { "" } else { &change.query };
        let migration = before.and_then(|before| before.migration(wanted, query, known.is_none()));
        let migration = migration.map_err(|problem| Error::needs_person(problem, READ_AFRESH))?;
        if change.is_cut_over && migration.drops_and_adds_columns {
            return Err(Error::needs_person(
                "an online schema change has dropped and added columns, and may have renamed them",
                READ_AFRESH,
            ));
        }
        if let Some(partner) = &migration.partner {
            self.take_over(partner)?;
        }
        if table != *name {
            self.vacate(name)?;
        }
        for column in &migration.computed_columns {
            let column = quote_name(column);
            tracing::warn!(
                "{name}: old rows get the target's own values in the new column {column}"
            );
        }
        if !migration.alternatives.is_empty() {
            let rows_of = migration.partner.or(migration.shuffles_columns.then(|| table.clone()));
            let fingerprint = self.fingerprint(&table, rows_of.as_ref())?;
            let (statement, table) = (id.clone(), table.clone());
            self.ledger.ahead.pending = Some(Pending { statement, table, rows_of, fingerprint });
            self.commit()?;
        }
        // For a column that is added with the time as its default.
        self.session.run(&format!("SET timestamp = {}", change.ts.millis() as f64 / 1000.0))?;
        self.run_first_that_works(&table, &migration.alternatives)?;
        self.session.run("SET timestamp = DEFAULT")?;
        self.note_altered(&table, wanted);
        Ok(())
    }

    /// After an online schema change, the rows are in the table that had this name before.
    fn table_before(&self, name: &TableName, change: &SchemaChange) -> TableName {
        let tables = self.ledger.tables();
        let moved = || tables.iter().find(|(_, owned)| owned.renamed_from.as_ref() == Some(name));
        match change.is_cut_over {
            true if tables.contains_key(name) => name,
            true => moved().map_or(name, |(moved, _)| moved),
            false => change.renamed_from.as_ref().unwrap_or(name),
        }
        .clone()
    }

    /// Makes way for a table that is to be renamed. It commits.
    pub(super) fn vacate(&mut self, name: &TableName) -> Result<()> {
        let shown = self.take_over(name)?;
        if shown.is_some() {
            self.check_may_replace(name)?;
        }
        self.make_database(&name.database, None)?;
        self.drop_shown(name, shown)?;
        // The name is the feed's before anything stands under it.
        self.ledger.set_table(name, Some(Owned::default()));
        Ok(())
    }

    fn run_first_that_works(&mut self, table: &TableName, alternatives: &[String]) -> Result<()> {
        for (nth, statement) in (1..).zip(alternatives) {
            let Err(error) = self.session.define(Some(&table.database), statement) else { break };
            if error.is_transient() {
                return Err(error.into());
            }
            let wants_other_words =
                error.code().is_some_and(|code| WANTS_OTHER_WORDS.contains(&code));
            if nth == alternatives.len() || !wants_other_words {
                let cause = format!("{statement:.500} failed: {}", Error::from(error).cause());
                return Err(Error::needs_person(cause, format!("{BY_HAND}; or, {READ_AFRESH}")));
            }
        }
        Ok(())
    }

    fn note_altered(&mut self, before: &TableName, now: &Blueprint) {
        let was = self.ledger.tables().get(before).cloned().unwrap_or_default();
        let renamed_from = (before != now.name()).then(|| before.clone());
        // Only the last table to have had a name can be the one that a cut-over means.
        let earlier = self.ledger.tables().iter().filter(|_| renamed_from.is_some());
        let earlier = earlier.filter(|(_, owned)| owned.renamed_from == renamed_from);
        for name in Vec::from_iter(earlier.map(|(name, _)| name.clone())) {
            self.ledger.edit_table(&name, |owned| owned.renamed_from = None);
        }
        self.ledger.set_table(before, None);
        let definition = Some(now.create_statement());
        self.ledger.set_table(now.name(), Some(Owned { definition, renamed_from, ..was }));
    }

    fn fingerprint(&mut self, table: &TableName, rows_of: Option<&TableName>) -> Result<String> {
        // MySQL 5.7 works the counter out anew when it restarts.
        static COUNTER: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r" AUTO_INCREMENT=\d+").ok());
        let mut facts = match (self.session.show(table)?, &*COUNTER) {
            (Some(Shown::Table(create)), Some(counter)) => {
                counter.replace(&create, "").into_owned()
            }
            _ => String::new(),
        };
        if let Some(table) = rows_of {
            let rows = self.session.rows(&format!("CHECKSUM TABLE {table}"))?;
            facts.extend(rows.iter().map(|row| text(row, 1)));
        }
        Ok(hash_of(facts))
    }
}
