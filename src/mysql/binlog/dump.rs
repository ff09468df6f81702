//! The request that turns a session into a stream of events.

use super::{BinlogReader, Coordinates};
use crate::{
    model::Result,
    mysql::{Connection, QueryError},
};

const COM_BINLOG_DUMP: u8 = 0x12;
const DUMP_NON_BLOCK: u16 = 1;
const DUMP_SEND_ANNOTATE_ROWS: u16 = 2;

impl Connection {
    /// Streams the binlog from `offset` of `file`. With `follow` the server waits for more and
    /// sends a heartbeat each second; otherwise the stream ends where the binlog does.
    pub(crate) fn dump(
        mut self,
        server_id: u32,
        file: &str,
        offset: u32,
        follow: bool,
    ) -> Result<BinlogReader> {
        let heartbeat_nanos = if follow { 1_000_000_000 } else { 0 };
        self.query(&format!(
            "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', \
             @master_heartbeat_period = {heartbeat_nanos}, \
             @source_heartbeat_period = {heartbeat_nanos}, @mariadb_slave_capability = 4"
        ))?;
        // With every event sent, lengths add up to positions even where headers give none.
        let flags = if self.version().mariadb { DUMP_SEND_ANNOTATE_ROWS } else { 0 }
            | if follow { 0 } else { DUMP_NON_BLOCK };
        let request: [&[u8]; 4] =
            [&offset.to_le_bytes(), &flags.to_le_bytes(), &server_id.to_le_bytes(), file.as_ref()];
        let mut packets = self.take_packets()?;
        packets.send_command(COM_BINLOG_DUMP, &request.concat()).map_err(QueryError::from)?;
        let start = Coordinates { file: file.to_owned(), offset: offset.into() };
        BinlogReader::from_server(packets, start, follow, self.read_timeout)
    }
}
