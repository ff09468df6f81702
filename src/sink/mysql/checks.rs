//! What can be known about a target before anything is written to it.

use std::{collections::HashSet, sync::Arc};

use super::{
    Target, ledger,
    rows::blueprint,
    session::{Session, text},
    tables::not_ours,
    target::in_target,
};
use crate::{
    config::{ExistingTables, ServerUri},
    model::{Error, Result, TableName, TableSchema},
    mysql::Connection,
    sql::grant_statement,
};

/// TRIGGER only lets the feed see triggers, which it has to refuse.
const PRIVILEGES: [&str; 10] = [
    "SELECT",
    "INSERT",
    "UPDATE",
    "DELETE",
    "CREATE",
    "DROP",
    "ALTER",
    "INDEX",
    "REFERENCES",
    "TRIGGER",
];
const OVERRIDES_READ_ONLY: [&str; 3] = ["SUPER", "CONNECTION_ADMIN", "READ_ONLY ADMIN"];

impl Target {
    /// Returns the problems. `source` is the server that the feed reads, if it reads one.
    pub(crate) fn check_server(&mut self, source: Option<&ServerUri>) -> Result<Vec<Error>> {
        let mut problems = check_account(&mut self.session).map_err(in_target)?;
        if let Some(source) = source
            && self.is_at(source)?
        {
            problems.push(Error::needs_person(
                "it is the source itself",
                "give --sink-uri another server",
            ));
        }
        Ok(problems.into_iter().map(in_target).collect())
    }

    /// By a lock, since one server can have many addresses, and its clones share its ids.
    fn is_at(&mut self, address: &ServerUri) -> Result<bool> {
        let lock = format!("'lakefeed-{:032x}'", fastrand::u128(..));
        self.session.run(&format!("DO GET_LOCK({lock}, 0)")).map_err(in_target)?;
        // The source's own checks report a server that cannot be reached.
        let Ok(mut other) = Connection::open(address) else { return Ok(false) };
        let holder = other.query(&format!("SELECT IS_USED_LOCK({lock})"))?;
        Ok(holder.first().is_some_and(|row| !text(row, 0).is_empty()))
    }

    /// Returns the problems that these tables would meet, under the names that they get here.
    pub(crate) fn check_tables(&mut self, schemas: &[Arc<TableSchema>]) -> Result<Vec<Error>> {
        let problems = self.problems_of(schemas).map_err(in_target)?;
        Ok(problems.into_iter().map(in_target).collect())
    }

    fn problems_of(&mut self, schemas: &[Arc<TableSchema>]) -> Result<Vec<Error>> {
        let listed =
            self.session.rows("SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES")?;
        let existing = HashSet::<_>::from_iter(
            listed.iter().map(|row| TableName::new(text(row, 0), text(row, 1))),
        );
        let (mut problems, mut strangers, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        let is_copied = |schema: &&Arc<TableSchema>| {
            schema.name.database != ledger::DATABASE && !schema.columns.is_empty()
        };
        for schema in schemas.iter().filter(is_copied) {
            let name = &schema.name;
            problems.extend(blueprint(schema, self.session.dialect()).err());
            match self.config.existing_tables {
                _ if !existing.contains(name) => {}
                _ if self.ledger.tables().contains_key(name) => kept.push(name),
                ExistingTables::Refuse => strangers.push(name),
                ExistingTables::Keep => kept.push(name),
                ExistingTables::Replace => {}
            }
        }
        strangers.sort();
        strangers.dedup();
        problems.extend((!strangers.is_empty()).then(|| not_ours(&strangers)));
        match self.refuse_triggers(kept) {
            Err(error) if error.is_transient() => return Err(error),
            outcome => problems.extend(outcome.err()),
        }
        Ok(problems)
    }
}

pub(super) fn check_account(session: &mut Session) -> Result<Vec<Error>> {
    let grants = session.rows("SHOW GRANTS")?;
    let lists =
        grants.iter().filter_map(|row| text(row, 0).strip_prefix("GRANT ")?.split_once(" ON "));
    let lists = Vec::from_iter(lists);
    let granted =
        HashSet::<_>::from_iter(lists.iter().flat_map(|(list, _)| list.split(',').map(str::trim)));
    let has_all = granted.contains("ALL PRIVILEGES");
    let lacking =
        Vec::from_iter(PRIVILEGES.into_iter().filter(|name| !has_all && !granted.contains(name)));
    let mut problems = Vec::new();
    if !lacking.is_empty() {
        let account = session.rows("SELECT CURRENT_USER()")?;
        let account = account.first().map_or("", |row| text(row, 0));
        problems.push(Error::needs_person(
            format!("the account lacks {}", lacking.join(", ")),
            format!(
                "{} It is enough to grant those on the feed's databases and on `{}`",
                grant_statement(&lacking.join(", "), "*.*", account),
                ledger::DATABASE
            ),
        ));
    }
    let overrides = OVERRIDES_READ_ONLY.iter().any(|name| granted.contains(name))
        || lists.iter().any(|(list, on)| *list == "ALL PRIVILEGES" && on.starts_with("*.*"));
    let switches = "SHOW GLOBAL VARIABLES WHERE Value = 'ON' AND \
            Variable_name IN ('read_only', 'super_read_only', 'innodb_read_only')";
    let switches = session.rows(switches)?;
    let mut names = switches.iter().map(|row| text(row, 0));
    problems.extend(names.rfind(|name| *name != "read_only" || !overrides).map(|name| {
        Error::needs_person(format!("it takes no writes: {name} is on"), "switch that off")
    }));
    Ok(problems)
}
