//! Groups binlog events into transactions. It knows nothing of schemas or filters.

use std::collections::HashMap;

use super::{
    logs::Logs,
    place::Place,
    spool::{Spool, SpoolLimits, Spooled},
    unlogged::Unlogged,
};
use crate::{
    charset::decode_text,
    model::{Charset, Error, READ_ALL_AFRESH, Result},
    mysql::{BinlogReader, Body, Coordinates, Event, Fingerprint, Gtid, GtidSet, Next, Query},
    sql::{self, Ddl, Dialect, Session, Statement},
};

/// A long transaction is interrupted this often, so that the caller can see to other things.
const EVENTS_PER_TURN: usize = 1024;

pub(super) enum Step {
    /// A whole one, in [`Transactions::transaction`].
    Transaction,
    /// A file begins.
    Format {
        created_seconds: u32,
    },
    PreviousGtids(GtidSet),
    /// Some other event between transactions.
    Between,
    Waiting,
    /// The server has nothing more to send.
    Heartbeat,
    End,
}

#[derive(Debug, Default, PartialEq)]
pub(super) enum Outcome {
    #[default]
    Commit,
    Rollback,
    Prepare(String),
    CommitPrepared(String),
    RollbackPrepared(String),
}

/// All of a transaction but its rows.
#[derive(Default)]
pub(super) struct Transaction {
    pub(super) gtid: Option<Gtid>,
    /// As the server that first ran it logged it, which only MySQL 8 does.
    pub(super) commit_micros: Option<u64>,
    /// The header time of its last event.
    pub(super) seconds: u32,
    pub(super) outcome: Outcome,
    pub(super) ddl: Vec<Ddl>,
    pub(super) unlogged: Unlogged,
    /// The id of the connection that ran it, if it has a statement.
    pub(super) session: u32,
    /// Its DDL may use a temporary table.
    pub(super) is_session_specific: bool,
    /// The first words of a statement that we do not know at all.
    pub(super) unknown_statement: Option<String>,
}

impl Transaction {
    pub(super) fn commit_millis(&self) -> u64 {
        self.commit_micros.map_or(u64::from(self.seconds) * 1000, |micros| micros / 1000)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Between,
    /// After a GTID: one statement, or a BEGIN, comes next.
    Announced,
    Begun,
}

pub(super) struct Transactions<'a> {
    logs: &'a Logs,
    reader: BinlogReader,
    /// The file that `reader` was opened on.
    file: String,
    group: Group,
}

struct Group {
    dialect: Dialect,
    phase: Phase,
    transaction: Transaction,
    /// Absent when only statements are of interest.
    rows: Option<Spool>,
    savepoints: HashMap<String, u64>,
    /// How many rows events and writing statements the transaction has.
    changes: usize,
    /// What its last such statement amounts to, if that emptied a table.
    emptying: Option<Ddl>,
}

impl<'a> Transactions<'a> {
    pub(super) fn new(
        logs: &'a Logs,
        reader: BinlogReader,
        from: &Place,
        dialect: Dialect,
        spool: Option<&SpoolLimits>,
    ) -> Self {
        let group = Group {
            dialect,
            phase: Phase::Between,
            transaction: Transaction::default(),
            rows: spool.map(Spool::new),
            savepoints: HashMap::new(),
            changes: 0,
            emptying: None,
        };
        Self { logs, reader, file: from.at.file.clone(), group }
    }

    pub(super) fn transaction(&self) -> &Transaction {
        &self.group.transaction
    }

    pub(super) fn rows(&self) -> Result<&Spool> {
        self.group.rows.as_ref().ok_or_else(|| Error::internal("rows were not kept"))
    }

    /// That of the server which wrote the current file.
    pub(super) fn dialect(&self) -> Dialect {
        self.group.dialect
    }

    pub(super) fn position(&self) -> &Coordinates {
        self.reader.position()
    }

    pub(super) fn fingerprint(&self) -> Option<Fingerprint> {
        self.reader.fingerprint()
    }

    pub(super) fn next(&mut self) -> Result<Step> {
        for _ in 0..EVENTS_PER_TURN {
            match self.reader.next()? {
                Next::Event(event) => {
                    let taken = self.group.take(event, self.logs);
                    if let Some(step) = taken.map_err(|error| error.at(self.reader.position()))? {
                        return Ok(step);
                    }
                }
                Next::Heartbeat if self.group.phase == Phase::Between => {
                    return Ok(Step::Heartbeat);
                }
                Next::Waiting | Next::Heartbeat => break,
                Next::End => {
                    let next = self.logs.open_next(&self.file, self.reader.position())?;
                    if self.group.phase != Phase::Between {
                        return Err(Error::needs_person(
                            format!(
                                "{}: the file is cut off inside a transaction",
                                self.position()
                            ),
                            "copy the whole file and run the same command again; everything before \
                             that transaction is exported",
                        ));
                    }
                    let Some(next) = next else { return Ok(Step::End) };
                    self.file.clone_from(&next.position().file);
                    self.reader = next;
                }
            }
        }
        Ok(Step::Waiting)
    }
}

impl Group {
    fn take(&mut self, Event { seconds, body }: Event<'_>, logs: &Logs) -> Result<Option<Step>> {
        let outcome = match body {
            Body::Format(server) => {
                // If a transaction was open, the server crashed while logging it and undid it.
                self.phase = Phase::Between;
                (self.dialect.mariadb, self.dialect.version) = (server.mariadb, server.number);
                return Ok(Some(Step::Format { created_seconds: seconds }));
            }
            Body::PreviousGtids(set) if self.phase == Phase::Between => {
                return Ok(Some(Step::PreviousGtids(set)));
            }
            Body::Other | Body::PreviousGtids(_) => {
                return Ok((self.phase == Phase::Between).then_some(Step::Between));
            }
            Body::Gtid { gtid, commit_micros, opens } => {
                self.expect(Phase::Between, "a transaction begins inside another")?;
                self.begin(if opens { Phase::Begun } else { Phase::Announced });
                (self.transaction.gtid, self.transaction.commit_micros) = (gtid, commit_micros);
                None
            }
            Body::TableMap(body) => self.spool(Spooled::TableMap(body))?,
            Body::Rows(kind, body) => self.spool(Spooled::Rows(kind, body))?,
            Body::Query(query) => self.take_statement(&query, logs)?,
            Body::Xid | Body::XaPrepare { one_phase: true, .. } => Some(Outcome::Commit),
            Body::XaPrepare { xid, .. } => Some(Outcome::Prepare(xid)),
        };
        let Some(outcome) = outcome else { return Ok(None) };
        if self.phase == Phase::Between {
            return Err(out_of_order("a commit has no transaction before it"));
        }
        self.phase = Phase::Between;
        if let Some(ddl) =
            self.emptying.take().filter(|_| self.changes == 1 && outcome == Outcome::Commit)
        {
            self.transaction.unlogged.tables.clear();
            self.transaction.ddl.push(ddl);
        }
        (self.transaction.outcome, self.transaction.seconds) = (outcome, seconds);
        Ok(Some(Step::Transaction))
    }

    fn begin(&mut self, phase: Phase) {
        self.phase = phase;
        self.transaction = Transaction::default();
        self.savepoints.clear();
        (self.changes, self.emptying) = (0, None);
        self.rows.iter_mut().for_each(|rows| rows.truncate(0));
    }

    fn expect(&self, phase: Phase, otherwise: &str) -> Result<()> {
        if self.phase == phase { Ok(()) } else { Err(out_of_order(otherwise)) }
    }

    fn spool(&mut self, event: Spooled<'_>) -> Result<Option<Outcome>> {
        self.expect(Phase::Begun, "rows stand outside any transaction")?;
        self.changes += 1;
        self.rows.as_mut().map_or(Ok(()), |rows| rows.push(event)).map(|()| None)
    }

    fn take_statement(&mut self, query: &Query<'_>, logs: &Logs) -> Result<Option<Outcome>> {
        // Servers before 5.7 log no GTID event when GTIDs are off.
        if self.phase == Phase::Between {
            self.begin(Phase::Announced);
        }
        let (transaction, statement) = (&mut self.transaction, parse(query, self.dialect, logs)?);
        transaction.session = query.session;
        if matches!(statement, Statement::Dml(_) | Statement::Function(_) | Statement::Ddl(_)) {
            self.changes += 1;
            transaction.is_session_specific = query.is_session_specific;
            transaction.unlogged.databases.extend(query.settings().databases_written);
        }
        let unlogged = &mut transaction.unlogged;
        match statement {
            Statement::Begin | Statement::XaStart => self.phase = Phase::Begun,
            Statement::Commit => return Ok(Some(Outcome::Commit)),
            Statement::Rollback => return Ok(Some(Outcome::Rollback)),
            Statement::XaCommit(xid) => return Ok(Some(Outcome::CommitPrepared(xid))),
            Statement::XaRollback(xid) => return Ok(Some(Outcome::RollbackPrepared(xid))),
            Statement::Savepoint(name) => {
                self.savepoints.insert(name, self.rows.as_ref().map_or(0, Spool::len));
            }
            Statement::RollbackTo(name) => {
                // A savepoint set before the first change is not logged.
                let len = self.savepoints.get(&name).copied().unwrap_or(0);
                self.rows.iter_mut().for_each(|rows| rows.truncate(len));
            }
            Statement::Dml(Some(tables)) => {
                if let [table] = &tables[..] {
                    self.emptying = as_truncate(query, &table.to_string(), self.dialect);
                }
                tables
                    .into_iter()
                    .for_each(|table| unlogged.write(table, query.is_session_specific));
            }
            Statement::Dml(None) => {
                (unlogged.has_opaque_statement, unlogged.may_be_anywhere) = (true, true)
            }
            Statement::Function(database) => {
                unlogged.has_opaque_statement = true;
                unlogged.databases.insert(database);
            }
            Statement::CreateTemporary(table) => drop(unlogged.temporaries_made.insert(table)),
            Statement::DropTemporary(tables) => {
                tables.into_iter().for_each(|table| unlogged.drop_temporary(table))
            }
            Statement::Ddl(ddl) if query.error_code == 0 => transaction.ddl.push(ddl),
            Statement::Ddl(ddl) => transaction.ddl.extend(ddl.after_failure()),
            Statement::Unknown(words) => transaction.unknown_statement = Some(words),
            Statement::XaEnd | Statement::Other => {}
        }
        Ok((self.phase == Phase::Announced).then_some(Outcome::Commit))
    }
}

/// After a restart, MySQL 5.7 logs in these words that a MEMORY table has lost its rows.
fn as_truncate(query: &Query<'_>, table: &str, dialect: Dialect) -> Option<Ddl> {
    let is_plain = !dialect.mariadb && query.error_code == 0;
    (is_plain && query.sql.strip_prefix(b"DELETE FROM ")? == table.as_bytes()).then_some(())?;
    match sql::parse(&format!("TRUNCATE TABLE {table}"), &Session::default(), dialect) {
        Statement::Ddl(ddl) => Some(ddl),
        _ => None,
    }
}

fn parse(query: &Query<'_>, dialect: Dialect, logs: &Logs) -> Result<Statement> {
    match query.sql {
        b"BEGIN" => return Ok(Statement::Begin),
        b"COMMIT" => return Ok(Statement::Commit),
        _ => {}
    }
    let settings = query.settings();
    if settings.incomplete_alter {
        return Ok(Statement::Other);
    }
    let charset = settings.client_collation.and_then(sql::charset_of_collation);
    let charset = charset.unwrap_or(Charset::UTF8MB4);
    let session = Session {
        database: Some(query.database.to_owned()).filter(|name| !name.is_empty()),
        sql_mode: settings.sql_mode,
        server_collation: settings.server_collation,
        explicit_defaults_for_timestamp: settings.explicit_defaults_for_timestamp,
        default_utf8mb4_collation: settings.default_utf8mb4_collation,
        time_zone: match (settings.time_zone.as_deref(), logs) {
            (Some("SYSTEM"), Logs::Server(server)) => Some(server.system_zone()?),
            (name, _) => name.and_then(sql::time_zone),
        },
    };
    Ok(sql::parse(&decode_text(charset, query.sql), &session, dialect))
}

fn out_of_order(problem: &str) -> Error {
    Error::needs_person(
        format!("the binlog is damaged: {problem}"),
        "check the file with mysqlbinlog, and read from a sound copy or another replica",
    )
    .or_else(READ_ALL_AFRESH)
}
