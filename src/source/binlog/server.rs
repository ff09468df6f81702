//! What a live server says of itself.

use std::{collections::HashMap, sync::OnceLock};

use jiff::tz::TimeZone;

use crate::{
    config::ServerUri,
    model::{Error, Result, TableName},
    mysql::{BinlogReader, Connection, Coordinates, GtidSet},
    sql::Dialect,
};

const COMMIT_CHECKS: usize = 10;
pub(super) const SYSTEM_DATABASES: &str =
    "('mysql', 'sys', 'information_schema', 'performance_schema')";

/// A table or a view that the account can see.
pub(super) struct Listed {
    pub(super) name: TableName,
    pub(super) is_view: bool,
    pub(super) engine: String,
}

pub(super) struct Server {
    pub(super) uri: ServerUri,
    /// Tells this server from a replica that has taken its address.
    pub(super) identity: String,
    pub(super) dialect: Dialect,
    variables: HashMap<String, String>,
    /// The server's clock less ours.
    pub(super) clock_offset_millis: i64,
    system_zone: OnceLock<TimeZone>,
}

/// One row of a result, where NULL and absent are both empty.
pub(super) fn text(row: &[Option<String>], column: usize) -> &str {
    row.get(column).and_then(Option::as_deref).unwrap_or_default()
}

impl Server {
    pub(super) fn connect(uri: &ServerUri) -> Result<Self> {
        let mut connection = Connection::open(uri)?;
        let variables: HashMap<_, _> = (connection.query("SHOW GLOBAL VARIABLES")?.iter())
            .map(|row| (text(row, 0).to_lowercase(), text(row, 1).to_owned()))
            .collect();
        let clock = connection.query("SELECT CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)")?;
        let clock =
            clock.first().and_then(|row| text(row, 0).parse().ok()).unwrap_or_else(local_millis);
        let version = connection.version();
        let variable = |name: &str| variables.get(name).cloned().unwrap_or_default();
        Ok(Self {
            uri: uri.clone(),
            identity: variable(identity_variable(version.mariadb)),
            dialect: Dialect {
                mariadb: version.mariadb,
                version: version.number,
                lower_case_table_names: variable("lower_case_table_names").parse().unwrap_or(0),
            },
            variables,
            clock_offset_millis: clock - local_millis(),
            system_zone: OnceLock::new(),
        })
    }

    /// The address may have moved since we connected, and our offsets hold on one server only.
    pub(super) fn connection(&self) -> Result<Connection> {
        let mut connection = Connection::open(&self.uri)?;
        let found = connection
            .query(&format!("SELECT @@GLOBAL.{}", identity_variable(self.dialect.mariadb)))?;
        if found.first().is_some_and(|row| text(row, 0) == self.identity) {
            return Ok(connection);
        }
        Err(Error::transient(
            format!("{} has just led to a different server", self.uri),
            "use an address that leads to one server at a time, not one that balances over several",
        ))
    }

    /// A global variable as it was when we connected; empty if the server has none of that name.
    pub(super) fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    pub(super) fn system_zone(&self) -> Result<TimeZone> {
        if let Some(zone) = self.system_zone.get() {
            return Ok(zone.clone());
        }
        let zone = super::system_zone::learn(self.connection()?)?;
        Ok(self.system_zone.get_or_init(|| zone).clone())
    }

    pub(super) fn has_gtids(&self) -> bool {
        self.dialect.mariadb || self.variable("gtid_mode") == "ON"
    }

    pub(super) fn now_millis(&self) -> u64 {
        (local_millis() + self.clock_offset_millis).max(0) as u64
    }

    /// The row of `SHOW MASTER STATUS`, under whichever name this server has for it.
    pub(super) fn status(&self, connection: &mut Connection) -> Result<Vec<Option<String>>> {
        let renamed = !self.dialect.mariadb && self.dialect.version >= 80200;
        let statement = if renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
        connection.query(statement)?.pop().ok_or_else(|| {
            Error::needs_person("the server writes no binlog", "start it with --log-bin")
        })
    }

    pub(super) fn end(&self, connection: &mut Connection) -> Result<Coordinates> {
        let status = self.status(connection)?;
        coordinates(text(&status, 0), text(&status, 1))
    }

    pub(super) fn tables(&self, connection: &mut Connection) -> Result<Vec<Listed>> {
        let rows = connection.query(&format!(
            "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE, ENGINE FROM information_schema.TABLES \
             WHERE TABLE_SCHEMA NOT IN {SYSTEM_DATABASES}"
        ))?;
        let listed = rows.iter().map(|row| {
            let [database, table] = [0, 1].map(|at| self.dialect.fold(text(row, at).to_owned()));
            Listed {
                name: TableName::new(database, table),
                is_view: text(row, 2).ends_with("VIEW"),
                engine: text(row, 3).to_owned(),
            }
        });
        Ok(listed.collect())
    }

    /// Each binlog file with its size, oldest first.
    pub(super) fn files(&self) -> Result<Vec<Coordinates>> {
        let rows = self.connection()?.query("SHOW BINARY LOGS")?;
        rows.iter().map(|row| coordinates(text(row, 0), text(row, 1))).collect()
    }

    /// The transactions that the server has, and those of them that no binlog file holds.
    pub(super) fn gtids(&self) -> Result<(GtidSet, GtidSet)> {
        let rows = self.connection()?.query(match self.dialect.mariadb {
            true => "SELECT @@GLOBAL.gtid_binlog_pos, ''",
            false => "SELECT @@GLOBAL.gtid_executed, @@GLOBAL.gtid_purged",
        })?;
        let set = |column| {
            rows.first().map_or("", |row| text(row, column)).parse().map_err(Error::internal)
        };
        Ok((set(0)?, set(1)?))
    }

    /// A set with every transaction that was in the binlog at the call, and none that is not there
    /// by the return. Nothing if some commit is taking long.
    pub(super) fn gtids_of_all_logged(&self) -> Result<Option<GtidSet>> {
        let mut committing = GtidSet::default();
        if !self.dialect.mariadb {
            // MySQL logs a transaction before it counts as executed. Until then a thread owns it,
            // which is spelled `uuid:7#12:8#15`.
            let owned = self.connection()?.query("SELECT @@GLOBAL.gtid_owned")?;
            let owned = owned.first().map_or("", |row| text(row, 0)).split('#');
            let parts = owned.enumerate().map(|(nth, part)| match nth {
                0 => part,
                _ => part.trim_start_matches(|c: char| c.is_ascii_digit()),
            });
            let Ok(owned) = parts.collect::<String>().parse() else { return Ok(None) };
            committing = owned;
        }
        for _ in 0..COMMIT_CHECKS {
            let (executed, _) = self.gtids()?;
            if executed.contains_all(&committing) {
                return Ok(Some(executed));
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        Ok(None)
    }

    /// Servers evict a replica whose id another one takes, so only the feed's own stream uses a
    /// configured id, and any other is random.
    pub(super) fn dump(&self, file: &str, offset: u32, is_the_feed: bool) -> Result<BinlogReader> {
        let configured = self.uri.server_id.filter(|_| is_the_feed);
        let id = configured.unwrap_or_else(|| fastrand::u32(1 << 30..));
        self.connection()?.dump(id, file, offset, true)
    }
}

pub(super) fn coordinates(file: &str, offset: &str) -> Result<Coordinates> {
    Ok(Coordinates { file: file.to_owned(), offset: offset.parse().map_err(Error::internal)? })
}

fn identity_variable(mariadb: bool) -> &'static str {
    if mariadb { "server_id" } else { "server_uuid" }
}

fn local_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
