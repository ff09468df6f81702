//! Runs DDL on a real server, follows it from the binlog, and compares after every statement.

use std::{collections::BTreeMap, env, ops::Range, sync::Arc};

use mysql::{Conn, prelude::Queryable};

use super::{
    oracle::{Oracle, Verdict, agree},
    random_ddl::{Existing, Generator},
};
use crate::{
    model::{Subject, TableName, TableSchema},
    sql::{Catalog, Effect, Session, Statement, parse},
    test_server::{Flavor, Server, on_each_server},
};

const STATEMENTS_PER_SEED: usize = 60;

/// With the bits that a binlog has for them.
const SQL_MODES: [(&str, u64); 8] = [
    ("", 0),
    ("", 0),
    ("STRICT_ALL_TABLES", 1 << 22),
    ("REAL_AS_FLOAT", 1),
    ("PIPES_AS_CONCAT", 2),
    ("ANSI_QUOTES", 4),
    ("NO_BACKSLASH_ESCAPES", 1 << 20),
    ("ORACLE", 1 << 9 | 4 | 2),
];

/// A server, and a catalog that follows its binlog.
pub(super) struct Pair {
    user: Conn,
    pub(super) oracle: Oracle,
    session: Session,
    pub(super) catalog: Catalog,
    /// Follows the `query` of each effect instead, under the default `sql_mode`.
    replayed: Catalog,
    checked: BTreeMap<TableName, (Arc<TableSchema>, Existing)>,
    row_images: usize,
    history: Vec<String>,
}

impl Pair {
    pub(super) fn new(server: &Server) -> Self {
        let oracle = Oracle::new(server);
        let catalog = Catalog::new(oracle.dialect);
        let id = "SELECT ID FROM information_schema.COLLATIONS WHERE COLLATION_NAME = @@collation_server";
        let mut pair = Self {
            user: server.connect(),
            oracle,
            session: Session {
                database: Some("d1".to_owned()),
                server_collation: server.value(id).parse().ok(),
                ..Session::default()
            },
            replayed: catalog.clone(),
            catalog,
            checked: BTreeMap::new(),
            row_images: 0,
            history: Vec::new(),
        };
        if pair.oracle.dialect.mariadb {
            pair.set("system_versioning_alter_history=KEEP");
        }
        pair.start_afresh();
        pair
    }

    fn start_afresh(&mut self) {
        self.oracle.logged_statements();
        self.user.select_db("copy").unwrap();
        self.oracle.rows("DROP DATABASE IF EXISTS d2");
        self.oracle.rows("DROP DATABASE IF EXISTS d1");
        self.catalog = Catalog::new(self.oracle.dialect);
        self.replayed = self.catalog.clone();
        self.checked.clear();
        self.set_sql_mode("");
        self.must_run("CREATE DATABASE d1");
        self.user.select_db("d1").unwrap();
        self.must_run("CREATE SCHEMA IF NOT EXISTS d2 DEFAULT CHARSET = utf8 COLLATE utf8_bin");
        self.must_run("CREATE TABLE parent (id INT PRIMARY KEY)");
        self.history.clear();
    }

    fn set(&mut self, setting: &str) {
        self.user.query_drop(format!("SET {setting}")).unwrap();
    }

    fn set_sql_mode(&mut self, name: &str) {
        self.session.sql_mode = SQL_MODES.iter().find(|mode| mode.0 == name).unwrap().1;
        self.set(&format!("sql_mode='{name}'"));
    }

    fn vary_session(&mut self, generator: &mut Generator, seed: u64) {
        let modes = &SQL_MODES[..SQL_MODES.len() - usize::from(!generator.dialect.mariadb)];
        generator.sql_mode = generator.rng.choice(modes).unwrap().0;
        self.set_sql_mode(generator.sql_mode);
        // MariaDB gives old TIMESTAMP columns a default or not by the algorithm that it picks.
        let explicit =
            if generator.dialect.mariadb { !seed.is_multiple_of(3) } else { !generator.one_in(3) };
        let zone = generator.pick("+00:00|-03:30");
        self.set(&format!("explicit_defaults_for_timestamp={explicit}, time_zone='{zone}'"));
        self.session.explicit_defaults_for_timestamp = Some(explicit);
        self.session.time_zone = crate::sql::time_zone(zone);
    }

    #[track_caller]
    pub(super) fn must_run(&mut self, statement: &str) {
        self.user.query_drop(statement).unwrap_or_else(|error| panic!("{error}: {statement}"));
        self.follow(true).unwrap_or_else(|difference| panic!("{difference}\nafter: {statement}"));
    }

    /// Applies what has been logged, and compares every table that it changed.
    fn follow(&mut self, succeeded: bool) -> Verdict {
        let dialect = self.oracle.dialect;
        let statements = self.oracle.logged_statements();
        if statements.is_empty() && !succeeded {
            return Ok(());
        }
        for text in statements {
            let Session { sql_mode, explicit_defaults_for_timestamp: explicit, .. } = self.session;
            self.history.push(format!("/* mode {sql_mode}, explicit {explicit:?} */ {text};"));
            match parse(&text, &self.session, dialect) {
                Statement::Ddl(ddl) => {
                    for ddl in if succeeded { vec![ddl] } else { ddl.after_failure() } {
                        self.catalog
                            .apply(&ddl)
                            .iter()
                            .try_for_each(|effect| self.replay(effect))?;
                    }
                }
                Statement::Unknown(words) => return Err(format!("{words} is not recognised")),
                _ => {}
            }
        }
        let names = self.oracle.tables();
        agree("tables", &self.catalog.base_tables().cloned().collect::<Vec<_>>(), &names)?;
        self.checked.retain(|name, _| names.contains(name));
        let stored = serde_json::to_string(&self.catalog.to_stored()).unwrap();
        let loaded = Catalog::from_stored(serde_json::from_str(&stored).unwrap())?;
        let lines =
            |catalog| format!("{catalog:#?}").lines().map(str::to_owned).collect::<Vec<_>>();
        if loaded != self.catalog {
            return agree("stored and loaded", &lines(&self.catalog), &lines(&loaded));
        }
        let last = self.history.last().cloned().unwrap_or_default();
        for name in names {
            let schema = self.catalog.table(&name).ok_or("a table is unknown")?;
            // A statement that we took for changing nothing is checked too.
            let is_unchanged =
                self.checked.get(&name).is_some_and(|old| Arc::ptr_eq(&old.0, &schema));
            if !is_unchanged || last.contains(&name.table) {
                self.compare(&schema).map_err(|difference| {
                    format!(
                        "{difference}\n{}\n{}",
                        schema.create_statement,
                        self.oracle.show_create(&name)
                    )
                })?;
                self.checked.insert(name.clone(), (schema, self.oracle.existing(&name)));
            }
        }
        Ok(())
    }

    fn replay(&mut self, effect: &Effect) -> Verdict {
        let (database, query) = match effect {
            Effect::Changed { subject: Subject::Table(table), query, .. } => {
                (&table.name.database, query)
            }
            Effect::Changed { subject: Subject::Database(name), query, .. } => (name, query),
            Effect::DroppedWithDatabase(_) => return Ok(()),
            Effect::Lost { table, reason, .. } => return Err(format!("{table} is lost: {reason}")),
        };
        let session =
            Session { database: Some(database.clone()), sql_mode: 0, ..self.session.clone() };
        if let Statement::Ddl(ddl) = parse(query, &session, self.oracle.dialect) {
            self.replayed.apply(&ddl);
        }
        Ok(())
    }

    fn compare(&mut self, schema: &TableSchema) -> Verdict {
        self.oracle.check_columns(schema)?;
        self.oracle.check_keys(schema)?;
        self.row_images += usize::from(self.oracle.check_row_image(schema)?);
        self.oracle.check_create_statement(schema)?;
        self.oracle.check_show_create(&self.catalog, schema)?;
        let replayed = self.replayed.table(&schema.name).ok_or("the queries do not make it")?;
        let spelling = |schema: &TableSchema| schema.create_statement.replace(' ', "");
        agree("made by the queries", &[spelling(schema)], &[spelling(&replayed)])
    }

    /// Returns how many statements the server accepted.
    fn run_seed(&mut self, seed: u64) -> Result<usize, String> {
        self.start_afresh();
        let mut generator = Generator::new(seed, self.oracle.dialect);
        let mut accepted = 0;
        for _ in 0..STATEMENTS_PER_SEED {
            self.vary_session(&mut generator, seed);
            let tables = self.checked.iter().filter(|(name, _)| name.table != "parent");
            let tables: Vec<_> = tables.map(|(_, (_, existing))| existing.clone()).collect();
            let succeeded = self.user.query_drop(generator.statement(&tables)).is_ok();
            accepted += usize::from(succeeded);
            self.follow(succeeded).map_err(|difference| {
                format!("seed {seed}:\n{}\n=> {difference}", self.history.join("\n"))
            })?;
        }
        Ok(accepted)
    }
}

/// `LAKEFEED_DDL_SEEDS=100..200` asks for others.
fn seeds() -> Range<u64> {
    let range = env::var("LAKEFEED_DDL_SEEDS").unwrap_or("0..4".to_owned());
    let (first, end) = range.split_once("..").expect("a range such as 100..200");
    first.parse().unwrap()..end.parse().unwrap()
}

fn random_ddl_is_followed_exactly(flavor: Flavor) {
    let server = Server::start(flavor, &[]);
    let mut pair = Pair::new(&server);
    let (mut accepted, mut failures) = (0, Vec::new());
    for seed in seeds() {
        match pair.run_seed(seed) {
            Ok(count) => accepted += count,
            Err(failure) => failures.push(failure),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    println!("{flavor:?}: {accepted} statements accepted, {} row images compared", pair.row_images);
    assert!(accepted * 5 > seeds().count() * STATEMENTS_PER_SEED, "only {accepted} were accepted");
    assert!(pair.row_images * 2 > accepted, "only {} row images were seen", pair.row_images);
}
on_each_server!(random_ddl_is_followed_exactly);
