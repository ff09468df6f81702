//! A logged-in session, and its text queries.

use std::time::Duration;

use super::{Packets, QueryError, login};
use crate::{
    config::ServerUri,
    model::{Error, Result},
    mysql::{
        ServerVersion,
        cursor::{Cursor, Parsed},
    },
};

const COM_QUIT: u8 = 0x01;
const COM_QUERY: u8 = 0x03;
const ER_UNKNOWN_SYSTEM_VARIABLE: u16 = 1193;

/// A server that works on a query sends no heartbeat, so it gets this many read timeouts.
const QUERY_PATIENCE: u32 = 10;

/// The timeouts are the longest that every platform accepts, about 24 days: a slow sink may keep
/// us from reading for long.
const SESSION: &str = "SET NAMES utf8mb4, SESSION sql_mode = '', time_zone = '+00:00', \
    net_write_timeout = 2147483, wait_timeout = 2147483, sql_quote_show_create = 1, \
    autocommit = 1, sql_select_limit = 18446744073709551615, sql_big_selects = 1";

pub(crate) struct Connection {
    /// Gone once an exchange was left unfinished.
    packets: Option<Packets>,
    version: ServerVersion,
    pub(in crate::mysql) read_timeout: Duration,
}

impl Connection {
    pub(crate) fn open(uri: &ServerUri) -> Result<Self> {
        Self::start_session(uri)
            .map_err(|error| Error::from(error).at(format_args!("{}:{}", uri.host, uri.port)))
    }

    fn start_session(uri: &ServerUri) -> Result<Self, QueryError> {
        let (packets, version) = login::log_in(uri)?;
        let mut connection =
            Self { packets: Some(packets), version, read_timeout: uri.read_timeout };
        connection.query(SESSION)?;
        let newer_settings: &[_] = match version.mariadb {
            true => &["max_statement_time = 0"],
            false => {
                &["max_execution_time = 0", "show_gipk_in_create_table_and_information_schema = 1"]
            }
        };
        for setting in newer_settings {
            match connection.query(&format!("SET SESSION {setting}")) {
                Err(error) if error.code() != Some(ER_UNKNOWN_SYSTEM_VARIABLE) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        if let Some(packets) = &connection.packets {
            packets.set_read_timeout(uri.read_timeout.saturating_mul(QUERY_PATIENCE))?;
        }
        Ok(connection)
    }

    pub(crate) fn version(&self) -> ServerVersion {
        self.version
    }

    /// Runs a statement, or a query with a small result.
    pub(crate) fn query(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>, QueryError> {
        self.query_bytes(sql.as_bytes())
    }

    /// The same, for a query whose literals may hold any bytes.
    pub(crate) fn query_bytes(
        &mut self,
        sql: &[u8],
    ) -> Result<Vec<Vec<Option<String>>>, QueryError> {
        let mut rows = Vec::new();
        self.exchange(sql, |packet| {
            rows.push(text_row(packet).map_err(QueryError::from)?);
            Ok(())
        })?;
        Ok(rows)
    }

    /// Hands each text-protocol row to `on_row`. An error from it closes the connection.
    pub(crate) fn stream_rows(
        &mut self,
        sql: &str,
        on_row: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<(), QueryError> {
        self.exchange(sql.as_bytes(), on_row).map(drop)
    }

    /// Runs a statement whose literals may hold any bytes, and returns how many rows it changed.
    pub(crate) fn execute(&mut self, sql: &[u8]) -> Result<u64, QueryError> {
        self.exchange(sql, |_| Ok(()))
    }

    fn exchange(
        &mut self,
        sql: &[u8],
        on_row: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<u64, QueryError> {
        let mut packets = self.take_packets()?;
        let result = run_query(&mut packets, sql, on_row);
        if result.as_ref().err().is_none_or(|error| error.code().is_some()) {
            self.packets = Some(packets);
        }
        result
    }

    pub(in crate::mysql) fn take_packets(&mut self) -> Result<Packets> {
        self.packets.take().ok_or_else(|| {
            Error::transient("the connection to the server was lost", "run the command again")
        })
    }
}

/// Says goodbye, so that the server does not log an aborted connection.
impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(packets) = &mut self.packets {
            let _ = packets.send_command(COM_QUIT, &[]);
        }
    }
}

fn run_query(
    packets: &mut Packets,
    sql: &[u8],
    mut on_row: impl FnMut(&[u8]) -> Result<()>,
) -> Result<u64, QueryError> {
    packets.send_command(COM_QUERY, sql)?;
    match packets.read()? {
        [0x00, changed @ ..] => return Ok(Cursor(changed).packed()?),
        packet @ [0xFF, ..] => return Err(QueryError::from_packet(packet)),
        column_count => Cursor(column_count).packed()?,
    };
    // The column definitions and then the rows each end in an EOF packet.
    for are_rows in [false, true] {
        loop {
            match packets.read()? {
                packet @ [0xFE, ..] if packet.len() < 9 => break,
                packet @ [0xFF, ..] => return Err(QueryError::from_packet(packet)),
                row if are_rows => on_row(row)?,
                _ => {}
            }
        }
    }
    Ok(0)
}

fn text_row(packet: &[u8]) -> Parsed<Vec<Option<String>>> {
    let (mut packet, mut row) = (Cursor(packet), Vec::new());
    while !packet.is_empty() {
        row.push(packet.nullable_bytes()?.map(|text| String::from_utf8_lossy(text).into_owned()));
    }
    Ok(row)
}
