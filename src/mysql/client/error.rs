//! Sorts what servers and sockets report into errors that pass and errors that need a person.

use std::{fmt, io};

use super::is_timeout;
use crate::{
    model::{Error, READ_ALL_AFRESH},
    mysql::cursor::{Cursor, Malformed},
};

/// An [`Error`] that keeps the server's error number, for callers that expect certain failures.
#[derive(Debug)]
pub(crate) struct QueryError {
    code: Option<u16>,
    error: Error,
}

impl QueryError {
    pub(crate) fn code(&self) -> Option<u16> {
        self.code
    }

    pub(crate) fn is_transient(&self) -> bool {
        self.error.is_transient()
    }

    /// Reads a packet that starts with 0xFF.
    pub(in crate::mysql) fn from_packet(packet: &[u8]) -> Self {
        let mut packet = Cursor(packet.get(1..).unwrap_or_default());
        let Ok(code) = packet.u16() else { return Malformed.into() };
        let message = match packet.0 {
            [b'#', _, _, _, _, _, message @ ..] | message => String::from_utf8_lossy(message),
        };
        Self { code: Some(code), error: server_error(code, &message) }
    }
}

fn server_error(code: u16, message: &str) -> Error {
    let cause = format!("the server says: {message} (error {code})");
    let transient = |remedy: &str| Error::transient(&cause, remedy);
    let needs_person = |remedy: &str| Error::needs_person(&cause, remedy);
    let says = |text| message.contains(text);
    let same_id = "another replica or feed uses this server id; give each its own with \
                   server-id in the source URI";
    match code {
        1040 | 1135 | 1203 | 1226 => transient(
            "close other connections, or raise the server's or the account's limit. A feed \
                 takes up to three, and two more for each of snapshot.threads",
        ),
        1053 | 1077..=1080 | 3032 | 3168 => transient("wait until the server is running again"),
        1037 | 1038 | 1041 => transient("free some memory on the server"),
        1205 | 1213 | 1412 | 1684 | 3572 => {
            transient("let the transaction or DDL statement that holds the table finish")
        }
        1317 | 1927 | 1969 | 3024 | 3169 | 4031 => {
            transient("exempt this account from whatever kills its queries or connections")
        }
        1043 | 1047 | 1152 | 1154..=1161 | 1184 | 2006 | 2013 => transient(CHECK_THE_LINK),
        1045 if says("using password: NO") && !says("REPLICATION") => needs_person(
            "no password was given: put it in LAKEFEED_SOURCE_PASSWORD for a source or \
             LAKEFEED_SINK_PASSWORD for a target, or after the user as in mysql://user:password@host/. \
             For a feed of `serve`, write ${env:NAME} after the user. If the account has none, \
             check that it may connect from this host, with TLS if it requires that",
        ),
        1044 | 1045 | 1698 if !says("REPLICATION") => needs_person(
            "check the user and password of the URI, and that the account may connect \
             from this host, with TLS if it requires that",
        ),
        1044 | 1045 | 1142 | 1143 | 1227 | 1370 => needs_person(
            "grant the account that privilege; `lakefeed check` lists all that it lacks",
        ),
        1129 => needs_person("unblock this host with `mysqladmin flush-hosts`"),
        1130 => needs_person("create an account that may connect from this host"),
        1820 | 1862 => needs_person("give the account a new password with ALTER USER"),
        3118 | 3955 | 4151 => needs_person("unlock the account with ALTER USER ... ACCOUNT UNLOCK"),
        3159 => needs_person("add ssl-mode=REQUIRED to the URI"),
        4052 => needs_person(same_id),
        1236 if says("same server_") => needs_person(same_id),
        1236 | 1381 if says("is not open") || says("not using binary log") => {
            needs_person("switch the binlog on: start the server with log_bin and a server_id")
        }
        1236 if says("server_id was not set") => needs_person("start the server with a server_id"),
        1236 => needs_person(
            "the binlog was purged or reset, or no event starts at this position; compare it \
             with SHOW BINARY LOGS, and with the server's error log",
        )
        .or_else(READ_ALL_AFRESH),
        _ => needs_person("mend what the server names, then run the command again"),
    }
}

const CHECK_THE_LINK: &str = "check that the server is running and the network to it is sound";

impl From<io::Error> for QueryError {
    fn from(error: io::Error) -> Self {
        let cause = match error.kind() {
            _ if is_timeout(&error) => "the server did not answer in time".to_owned(),
            io::ErrorKind::UnexpectedEof => "the server closed the connection".to_owned(),
            _ => format!("the connection to the server failed: {error}"),
        };
        Error::transient(cause, CHECK_THE_LINK).into()
    }
}

impl From<Malformed> for QueryError {
    fn from(_: Malformed) -> Self {
        Error::transient("the server sent a malformed packet", CHECK_THE_LINK).into()
    }
}

impl From<Error> for QueryError {
    fn from(error: Error) -> Self {
        Self { code: None, error }
    }
}

impl From<QueryError> for Error {
    fn from(error: QueryError) -> Self {
        error.error
    }
}

impl fmt::Display for QueryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}
