//! What about a server would stop a feed, or surprise its users. Each finding comes with its fix.

use std::collections::HashSet;

use super::{
    BinlogSource,
    place::Place,
    server::{Listed, Server, text},
    state::State,
};
use crate::{
    model::{Result, TableName, some_of},
    mysql::Connection,
    source::{
        Finding, Scope,
        finding::{problem, warning},
    },
    sql::{grant_statement, quote_name},
};

/// A feed should be able to stay down over a night without losing its place.
const MIN_RETENTION_SECONDS: f64 = 86_400.0;
const NAMES_SHOWN: usize = 10;
const DATABASE_DENIED: u16 = 1044;
/// From this MySQL on, cascades go through the SQL layer and are logged.
const LOGS_CASCADES: u32 = 90600;

impl BinlogSource {
    /// Settings and privileges. Until these pass, the binlog cannot be read at all.
    pub(crate) fn check_server(&self) -> Result<Vec<Finding>> {
        let Some(server) = self.server() else { return Ok(Vec::new()) };
        if server.variable("log_bin") != "ON" {
            return Ok(vec![problem(
                "the binlog is off (log_bin = OFF)",
                "put log_bin and server_id in the server's option file, drop skip-log-bin, and restart it. \
                 On RDS, set the backup retention to a day or more; on Aurora, set binlog_format = ROW in \
                 the cluster parameter group and reboot",
            )]);
        }
        let mut connection = server.connection()?;
        let mut findings = Vec::new();
        for (variable, needed) in [("binlog_format", "ROW"), ("binlog_row_image", "FULL")] {
            let found = server.variable(variable);
            if !found.is_empty() && found != needed {
                let cause =
                    format!("{variable} is {found}, and whole rows are logged only under {needed}");
                findings.push(problem(cause, how_to_set(server, variable, needed)));
            }
        }
        findings.extend(check_privileges(server, &mut connection)?);
        findings.extend(check_replica(server, &mut connection));
        findings.extend(check_retention(server, &mut connection));
        if !server.has_gtids() {
            findings.push(warning(
                "GTIDs are off, so the feed cannot follow a failover to a replica",
                "SET GLOBAL enforce_gtid_consistency = ON; SET GLOBAL gtid_mode = OFF_PERMISSIVE; \
                 SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = ON; with each step \
                 finished on the source and all replicas before the next, and the first and last in \
                 the option file too. On RDS or Aurora, set those two in the parameter group",
            ));
        }
        Ok(findings)
    }

    pub(crate) fn check_tables(&self, state: &State, scope: &Scope) -> Result<Vec<Finding>> {
        let Some(server) = self.server() else { return Ok(Vec::new()) };
        let mut connection = server.connection()?;
        let schemas: Vec<_> = state.tables.known_in(scope).collect();
        let visible = server.tables(&mut connection)?;
        let mut findings = check_snapshot_privileges(server, &mut connection, state, &visible)?;
        let names: Vec<_> = visible.iter().map(|table| &table.name).collect();
        let idle_rules = scope.idle_rules(&names);
        if !idle_rules.is_empty() || !names.iter().any(|name| scope.names(name)) {
            let rules: String = idle_rules.iter().map(|rule| format!(" '{rule}'")).collect();
            findings.push(warning(
                format!("no table that the account can see matches the filter{rules}"),
                "if some should, check filter.rules, and GRANT SELECT on them to the feed's account",
            ));
        }

        let status = server.status(&mut connection)?;
        let lists =
            |column, database: &str| text(&status, column).split(',').any(|name| name == database);
        let is_unlogged = |database: &str| match text(&status, 2) {
            "" => lists(3, database),
            _ => !lists(2, database),
        };
        if let Some(names) =
            listed(schemas.iter().map(|s| &s.name).filter(|name| is_unlogged(&name.database)))
        {
            findings.push(problem(
                format!(
                    "binlog-do-db or binlog-ignore-db keeps these tables out of the binlog: {names}"
                ),
                "change that option and restart the server, or leave them out in filter.rules",
            ));
        }
        if let Some(names) =
            listed(schemas.iter().filter(|s| s.handle_key.is_empty()).map(|s| &s.name))
        {
            findings.push(warning(
                format!("these tables have no primary key, so each update is a delete and an insert: {names}"),
                "ALTER TABLE … ADD PRIMARY KEY (…), or set ignore-ineligible-table = true to leave them out",
            ));
        }
        let merged = visible.iter().filter(|table| table.engine.eq_ignore_ascii_case("MRG_MyISAM"));
        if let Some(names) =
            listed(merged.map(|table| &table.name).filter(|name| scope.names(name)))
        {
            findings.push(warning(
                format!("a write through a MERGE table is logged for it alone, and a write to one of its parts for that part alone: {names}"),
                "write through one or the other, and leave the rest out in filter.rules",
            ));
        }
        let logs_cascades = !server.dialect.mariadb
            && server.dialect.version >= LOGS_CASCADES
            && server.variable("innodb_native_foreign_keys") != "ON";
        let cascading =
            schemas.iter().filter(|schema| !logs_cascades && cascades(&schema.create_statement));
        if let Some(names) = listed(cascading.map(|schema| &schema.name)) {
            findings.push(warning(
                format!("the server does not log what cascading foreign keys do to these tables: {names}"),
                "have the application change child rows itself, and make the keys ON DELETE RESTRICT ON UPDATE RESTRICT",
            ));
        }
        Ok(findings)
    }
}

fn cascades(create_statement: &str) -> bool {
    let keys = create_statement.lines().filter_map(|line| line.split_once(" REFERENCES "));
    keys.into_iter().any(|(_, rest)| rest.contains(" CASCADE") || rest.contains(" SET NULL"))
}

pub(super) fn listed<'a>(names: impl Iterator<Item = &'a TableName>) -> Option<String> {
    Some(some_of(names, NAMES_SHOWN)).filter(|shown| !shown.is_empty())
}

fn how_to_set(server: &Server, variable: &str, value: &str) -> String {
    let statement = set_statement(server, variable, value);
    format!("{statement} On RDS or Aurora, set {variable} in the parameter group")
}

fn set_statement(server: &Server, variable: &str, value: &str) -> String {
    match !server.dialect.mariadb && server.dialect.version >= 80000 {
        true => format!("SET PERSIST {variable} = {value};"),
        false => format!("SET GLOBAL {variable} = {value}; and the same in the option file."),
    }
}

fn grant(connection: &mut Connection, privilege: &str, on: &str) -> Result<String> {
    let account = connection.query("SELECT CURRENT_USER()")?;
    Ok(grant_statement(privilege, on, account.first().map_or("", |row| text(row, 0))))
}

/// Privileges are tried rather than read from SHOW GRANTS, which hides those that roles give.
fn check_privileges(server: &Server, connection: &mut Connection) -> Result<Option<Finding>> {
    let client = if server.dialect.mariadb { "BINLOG MONITOR" } else { "REPLICATION CLIENT" };
    let tried = server.end(connection).and_then(|end| {
        let Place { at, .. } = Place::start_of(&end.file);
        server.dump(&at.file, at.offset as u32, false)?.skip_event()
    });
    match tried {
        Ok(()) => Ok(None),
        Err(error) if error.is_transient() => Err(error),
        Err(error) => Ok(Some(problem(
            format!("the account cannot read the binlog: {}", error.cause()),
            grant(connection, &format!("REPLICATION SLAVE, {client}"), "*.*")?,
        ))),
    }
}

fn check_snapshot_privileges(
    server: &Server,
    connection: &mut Connection,
    state: &State,
    visible: &[Listed],
) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    // MariaDB gives a view of an InnoDB table without a lock.
    let is_locked = |table: &&Listed| {
        state.tables.snapshots().contains_key(&table.name)
            && !(server.dialect.mariadb && table.engine == "InnoDB")
    };
    let locked: HashSet<_> =
        visible.iter().filter(is_locked).map(|table| &table.name.database).collect();
    let mut last_database = None;
    connection.query("SET lock_wait_timeout = 1")?;
    for table in state.tables.snapshots().keys() {
        if last_database.replace(&table.database) == Some(&table.database) {
            continue;
        }
        let database = quote_name(&table.database);
        // The privilege is checked before the table is looked for, so nothing gets locked.
        let lock = format!("LOCK TABLES {database}.`lakefeed privilege check` READ");
        let select = format!("SELECT * FROM {table} LIMIT 0");
        for (privilege, statement, denied) in [
            ("LOCK TABLES", lock, &[DATABASE_DENIED][..]),
            ("SELECT", select, &[DATABASE_DENIED, 1142, 1143]),
        ] {
            let is_needed = privilege != "LOCK TABLES" || locked.contains(&table.database);
            if is_needed
                && connection
                    .query(&statement)
                    .is_err_and(|e| e.code().is_some_and(|code| denied.contains(&code)))
            {
                findings.push(problem(
                    format!(
                        "a snapshot of the tables in {database} needs the {privilege} privilege"
                    ),
                    grant(connection, privilege, &format!("{database}.*"))?,
                ));
            }
        }
    }
    Ok(findings)
}

fn check_replica(server: &Server, connection: &mut Connection) -> Option<Finding> {
    let variable = ["log_replica_updates", "log_slave_updates"]
        .into_iter()
        .find(|v| server.variable(v) == "OFF")?;
    let remedy = format!(
        "put {variable} = ON in the option file and restart the server, or read from its source"
    );
    let sources =
        connection.query("SHOW REPLICA STATUS").or_else(|_| connection.query("SHOW SLAVE STATUS"));
    // MariaDB shows its sources only to accounts with a further privilege.
    let running = "SHOW GLOBAL STATUS WHERE variable_name = 'Slaves_running' AND value > 0";
    if sources.as_ref().map_or_else(
        |_| connection.query(running).is_ok_and(|rows| !rows.is_empty()),
        |sources| !sources.is_empty(),
    ) {
        return Some(problem(
            "this replica leaves its source's changes out of its own binlog",
            remedy,
        ));
    }
    (sources.is_err() && server.variable("read_only") != "OFF").then(|| {
        warning("if this server is a replica, its binlog lacks its source's changes", remedy)
    })
}

fn check_retention(server: &Server, connection: &mut Connection) -> Option<Finding> {
    let (seconds, remedy) = if server.is_rds() {
        let sql = "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'";
        let hours =
            connection.query(sql).ok().and_then(|rows| text(rows.first()?, 0).parse::<f64>().ok());
        (
            hours.unwrap_or(0.0) * 3600.0,
            "CALL mysql.rds_set_configuration('binlog retention hours', 168);".to_owned(),
        )
    } else {
        let seconds = server.retention_seconds()?;
        (seconds, set_statement(server, "binlog_expire_logs_seconds", "604800"))
    };
    (seconds < MIN_RETENTION_SECONDS).then(|| {
        warning(
            format!("binlog retention may be as short as {seconds} seconds; a feed that is down for longer loses its place"),
            remedy,
        )
    })
}
