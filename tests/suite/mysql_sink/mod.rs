//! One server copied to another, with the source's own SELECT and CHECKSUM TABLE as the judges.

mod crashes;
mod ddl;
mod guards;
mod rows;

use std::thread;

use crate::support::{Feed, Flavor, Server, source_uri};

/// Each would alter or refuse some row, if the feed left it in force.
const AWKWARD_TARGET: [&str; 5] = [
    "--default-time-zone=+09:00",
    "--sql-mode=ANSI_QUOTES,NO_BACKSLASH_ESCAPES,NO_ZERO_DATE,STRICT_ALL_TABLES,PAD_CHAR_TO_FULL_LENGTH",
    "--character-set-server=latin2",
    "--auto-increment-increment=7",
    "--autocommit=0",
];
const PLAIN: &str = "SET sql_mode = '', time_zone = '+00:00', autocommit = 1";
const PASSWORD: &str = "targets-own-secret";

struct Pair {
    source: Server,
    target: Server,
}

impl Pair {
    fn start(flavor: Flavor) -> Self {
        Self::between(flavor, flavor)
    }

    /// The target's account `copier` has the least grants that the docs name.
    fn between(source: Flavor, target: Flavor) -> Self {
        let source = thread::spawn(move || Server::start(source, &[]));
        let target = Server::start(target, &AWKWARD_TARGET);
        let pair = Self { source: source.join().unwrap(), target };
        pair.in_target(&format!(
            "CREATE USER copier IDENTIFIED BY '{PASSWORD}';
             GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, INDEX, REFERENCES, TRIGGER
             ON *.* TO copier"
        ));
        pair
    }

    fn sink_uri(&self) -> String {
        format!("mysql://copier@127.0.0.1:{}/", self.target.port())
    }

    fn feed(&self) -> Feed {
        self.feed_from(&source_uri(&self.source))
    }

    fn feed_from(&self, source_uri: &str) -> Feed {
        Feed::between(source_uri, &self.sink_uri()).env("LAKEFEED_SINK_PASSWORD", PASSWORD)
    }

    /// A feed of one database, named after it.
    fn feed_of(&self, database: &str) -> Feed {
        let rules = format!("[filter]\nrules = ['{database}.*']");
        self.feed().config(&rules).args(&["--changefeed-id", database])
    }

    /// Each row of the result, with commas between its values.
    #[track_caller]
    fn in_target(&self, statements: &str) -> Vec<String> {
        let rows = self.target.query(&format!("{PLAIN}; {statements}"));
        rows.iter().map(|row| row.join(",")).collect()
    }

    fn target_has(&self, database: &str, table: &str) -> bool {
        tables(&self.target, database).iter().any(|name| name == table)
    }

    /// The same tables, with the same columns and rows.
    #[track_caller]
    fn assert_equal(&self, database: &str) {
        let names = tables(&self.source, database);
        assert_eq!(names, tables(&self.target, database));
        for name in names {
            let table = format!("`{database}`.`{}`", name.replace('`', "``"));
            let both = |sql: &str| {
                [&self.source, &self.target].map(|server| {
                    let mut rows = server.query_bytes(&format!("{PLAIN}; {sql} {table}"));
                    rows.sort();
                    rows
                })
            };
            let [expected, found] = both("SELECT * FROM");
            assert_eq!(expected.len(), found.len(), "the rows of {table}");
            for (row, copy) in expected.iter().zip(&found) {
                let shown = |value: &Option<Vec<u8>>| {
                    value.as_ref().map(|bytes| format!("{:.300}", bytes.escape_ascii().to_string()))
                };
                assert_eq!(row.len(), copy.len(), "the columns of {table}");
                if let Some(at) = (0..row.len()).find(|at| row[*at] != copy[*at]) {
                    let [id, value, copy] = [&row[0], &row[at], &copy[at]].map(shown);
                    panic!("{table}, row {id:?}, column {at}: {value:?} became {copy:?}");
                }
            }
            if self.source.flavor() == self.target.flavor() {
                let [expected, found] = both("SHOW FULL COLUMNS FROM").map(|mut columns| {
                    // Privileges differ, and MySQL 8 shows a default in the zone that set it.
                    columns.iter_mut().for_each(|column| (column[5], column[7]) = (None, None));
                    let facts = columns.into_iter().flatten().flatten();
                    Vec::from_iter(facts.map(|fact| String::from_utf8(fact).unwrap())).join(" ")
                });
                assert_eq!(expected, found, "{table}");
            }
        }
    }
}

fn tables(server: &Server, database: &str) -> Vec<String> {
    let sql = format!(
        "SELECT table_name FROM information_schema.tables
         WHERE table_schema = '{database}' AND table_type = 'BASE TABLE'"
    );
    let mut names = server.query(&sql).concat();
    names.sort();
    names
}

/// `count` rows of one column `n`, from 0, for at most 100,000.
pub fn numbers(count: usize) -> String {
    let digits = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION \
        SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)";
    format!(
        "(SELECT n FROM (SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d + 10000 * f.d AS n
          FROM {digits} a, {digits} b, {digits} c, {digits} e, {digits} f) x WHERE n < {count}) numbers"
    )
}
