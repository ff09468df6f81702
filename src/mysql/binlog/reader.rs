//! Reads events in order, and keeps the position.

use std::{path::Path, time::Duration};

use super::{
    Body, Coordinates, Event, Fingerprint,
    event::{Format, Header, code},
    input::{self, Arrival, FileInput, Input, MAGIC_LENGTH, ServerInput, damaged},
    unpack::{self, Payload},
};
use crate::{
    model::{Error, READ_ALL_AFRESH, Result},
    mysql::{
        client::Packets,
        cursor::{Cursor, Malformed, Parsed},
    },
};

const CHECKSUM_LENGTH: usize = 4;
/// Room for rewritten events beyond this is given back.
const KEPT_SCRATCH: usize = 4 << 20;

#[derive(Debug)]
pub(crate) enum Next<'a> {
    Event(Event<'a>),
    /// Nothing came for 50 ms. Call again.
    Waiting,
    /// The server has nothing more to send for now.
    Heartbeat,
    End,
}

/// Callers see only plain events: checksums are verified and compression is undone.
pub(crate) struct BinlogReader {
    input: Input,
    format: Option<Format>,
    position: Coordinates,
    fingerprint: Option<Fingerprint>,
    /// A file's position names another file after a rotate event.
    rotated: bool,
    ended: bool,
    payload: Payload,
    /// Holds an event that had to be rewritten.
    scratch: Vec<u8>,
}

/// What one step through the input found.
enum Step {
    Event(Header),
    Pause(Next<'static>),
}

impl BinlogReader {
    /// Yields the file's format description, and then its events from `offset`.
    pub(crate) fn open_file(path: &Path, offset: u64) -> Result<Self> {
        let file = FileInput::open(path).map_err(|error| error.at(path.display()))?;
        let start = Coordinates { file: file.name.clone(), offset: offset.max(MAGIC_LENGTH) };
        Ok(Self::new(Input::File(file), start))
    }

    pub(super) fn from_server(
        packets: Packets,
        start: Coordinates,
        follow: bool,
        read_timeout: Duration,
    ) -> Result<Self> {
        Ok(Self::new(Input::Server(ServerInput::new(packets, follow, read_timeout)?), start))
    }

    fn new(input: Input, position: Coordinates) -> Self {
        Self {
            input,
            format: None,
            position,
            fingerprint: None,
            rotated: false,
            ended: false,
            payload: Payload::default(),
            scratch: Vec::new(),
        }
    }

    /// Just past the last event, or the start of the next file after a rotation. The events of a
    /// compressed transaction all share its end.
    pub(crate) fn position(&self) -> &Coordinates {
        &self.position
    }

    /// Of the event that ends at the position. None at the head of a file.
    pub(crate) fn fingerprint(&self) -> Option<Fingerprint> {
        self.fingerprint
    }

    /// Whether the file was begun by its server starting, rather than by a rotation.
    pub(crate) fn follows_server_start(mut self) -> Result<bool> {
        self.next()?;
        Ok(self.format.is_some_and(|format| format.follows_server_start))
    }

    /// Steps over one event as it is stored, not counting the format description, to learn its
    /// fingerprint. There is none if the binlog ends first.
    pub(crate) fn skip_event(&mut self) -> Result<()> {
        loop {
            match self.step().map_err(|error| error.at(&self.position))? {
                Step::Event(Header { code: code::FORMAT_DESCRIPTION, .. })
                | Step::Pause(Next::Waiting) => {}
                _ => return Ok(()),
            }
        }
    }

    pub(crate) fn next(&mut self) -> Result<Next<'_>> {
        let mut header = loop {
            if self.payload.is_open() {
                let body = stored_body(&self.input, self.format);
                match self.payload.advance(body).map_err(|_| self.bad_payload())? {
                    Some(header) => break header,
                    None => continue,
                }
            }
            match self.step().map_err(|error| error.at(&self.position))? {
                Step::Pause(pause) => return Ok(pause),
                Step::Event(Header { code: code::TRANSACTION_PAYLOAD, .. }) => {
                    let body = stored_body(&self.input, self.format);
                    self.payload.open(body).map_err(|_| self.bad_payload())?;
                }
                Step::Event(header) => break header,
            }
        };
        let server = self.format.map(|format| format.server).unwrap_or_default();
        let mut body = match self.payload.is_open() {
            true => self.payload.body(),
            false => stored_body(&self.input, self.format),
        };
        let place = || event_start(&self.position, self.fingerprint);
        self.scratch.clear();
        self.scratch.shrink_to(KEPT_SCRATCH);
        match header.code {
            code::TABLE_MAP => {
                self.scratch.extend_from_slice(body);
                self.scratch.push(server.dialect() as u8);
                body = &self.scratch;
            }
            code @ code::COMPRESSED_QUERY..=code::LAST_COMPRESSED_ROWS => {
                header.code = unpack::inflate_event(code, body, &mut self.scratch)
                    .map_err(|_| damaged("a compressed event cannot be unpacked").at(place()))?;
                body = &self.scratch;
            }
            _ => {}
        }
        match Body::parse(&header, body, server) {
            Ok(Some(body)) => Ok(Next::Event(Event { seconds: header.seconds, body })),
            Ok(None) => Err(not_understood(header.code).at(place())),
            Err(Malformed) => {
                Err(damaged(format!("an event of type {} is malformed", header.code)).at(place()))
            }
        }
    }

    fn bad_payload(&self) -> Error {
        damaged("a compressed transaction cannot be unpacked")
            .at(event_start(&self.position, self.fingerprint))
    }

    /// Reads up to the next event that the binlog really holds at the position.
    #[inline]
    fn step(&mut self) -> Result<Step> {
        while !self.ended {
            let header = match self.input.advance()? {
                Arrival::Event(header) => header,
                Arrival::Waiting => return Ok(Step::Pause(Next::Waiting)),
                Arrival::End => break,
            };
            let streamed = matches!(self.input, Input::Server(_));
            match header.code {
                code::HEARTBEAT | code::HEARTBEAT_V2 if streamed => {
                    return Ok(Step::Pause(Next::Heartbeat));
                }
                code::ROTATE if streamed && (header.is_artificial() || self.format.is_none()) => {
                    self.follow_artificial_rotate()?;
                }
                code::FORMAT_DESCRIPTION => {
                    if self.read_format(&header)? {
                        return Ok(Step::Event(header));
                    }
                }
                code::START_ENCRYPTION if !streamed => return Err(input::encrypted()),
                // The server decrypts for us, and repeats this event before a mid-file start.
                code::START_ENCRYPTION if header.log_pos == 0 => {}
                code::START_ENCRYPTION => self.move_past(&header),
                _ => {
                    self.fingerprint = Some(self.verify(&header)?);
                    self.move_past(&header);
                    if header.code == code::ROTATE {
                        self.rotate(rotate_target(stored_body(&self.input, self.format)))?;
                    }
                    return Ok(Step::Event(header));
                }
            }
        }
        self.ended = true;
        Ok(Step::Pause(Next::End))
    }

    #[inline]
    fn verify(&self, header: &Header) -> Result<Fingerprint> {
        let Some(format) = self.format else {
            return Err(damaged("the binlog does not begin with a format description"));
        };
        let event = self.input.event();
        let crc = match format.has_checksums {
            true => checksum(event).ok_or_else(|| damaged("the event fails its checksum"))?,
            false => crc32fast::hash(event),
        };
        Ok(Fingerprint { length: header.length, crc })
    }

    #[inline]
    fn move_past(&mut self, header: &Header) {
        match &self.input {
            Input::File(file) => {
                // A relay log goes on after a rotate event.
                if std::mem::take(&mut self.rotated) {
                    self.position.file.clone_from(&file.name);
                }
                self.position.offset = file.offset;
            }
            Input::Server(_) => self.position.offset = offset_after(self.position.offset, header),
        }
    }

    /// Returns false for the copy that a server sends before a mid-file start.
    fn read_format(&mut self, header: &Header) -> Result<bool> {
        let format = Format::parse(self.input.event())
            .map_err(|_| damaged("the binlog's format description is damaged"))?;
        let is_first = self.format.replace(format).is_none();
        self.fingerprint = None;
        match &mut self.input {
            Input::Server(_) if self.position.offset > MAGIC_LENGTH => return Ok(false),
            Input::File(file) if is_first && self.position.offset > MAGIC_LENGTH => {
                // Seeking discards the event, which has been read by now.
                file.seek(self.position.offset)?;
            }
            _ => self.move_past(header),
        }
        Ok(true)
    }

    fn follow_artificial_rotate(&mut self) -> Result<()> {
        // It comes before the format description that would say whether it has a checksum.
        let event = self.input.event();
        let end = event.len() - checksum(event).map_or(0, |_| CHECKSUM_LENGTH);
        self.rotate(rotate_target(&event[Header::LENGTH..end]))
    }

    fn rotate(&mut self, target: Parsed<Coordinates>) -> Result<()> {
        self.position = target.map_err(|_| damaged("a rotate event is malformed"))?;
        self.fingerprint = None;
        self.rotated = true;
        Ok(())
    }
}

/// The event's checksum, if it ends in the right one.
#[inline]
fn checksum(event: &[u8]) -> Option<u32> {
    let (covered, expected) = event.split_last_chunk::<CHECKSUM_LENGTH>()?;
    let crc = crc32fast::hash(covered);
    (covered.len() >= Header::LENGTH && crc.to_le_bytes() == *expected).then_some(crc)
}

#[inline]
fn stored_body(input: &Input, format: Option<Format>) -> &[u8] {
    let event = input.event();
    let trailer = if format.is_some_and(|f| f.has_checksums) { CHECKSUM_LENGTH } else { 0 };
    event.get(Header::LENGTH..event.len().saturating_sub(trailer)).unwrap_or_default()
}

/// Lengths give the offset. The header's own position wraps at 4 GiB and may be 0, so it only
/// makes up for events that the server held back.
#[inline]
fn offset_after(offset: u64, header: &Header) -> u64 {
    let counted = offset.saturating_add(header.length.into());
    match header.log_pos {
        0 => counted,
        low => counted.saturating_add_signed((low.wrapping_sub(counted as u32) as i32).into()),
    }
}

fn rotate_target(body: &[u8]) -> Parsed<Coordinates> {
    let mut body = Cursor(body);
    let offset = body.u64()?;
    Ok(Coordinates { file: str::from_utf8(body.0).map_err(|_| Malformed)?.to_owned(), offset })
}

fn event_start(end: &Coordinates, event: Option<Fingerprint>) -> Coordinates {
    let length = event.map_or(0, |event| event.length.into());
    Coordinates { file: end.file.clone(), offset: end.offset.saturating_sub(length) }
}

fn not_understood(code: u8) -> Error {
    if code == code::INCIDENT {
        return Error::needs_person(
            "the server logged an incident here: it made changes that are not in the binlog",
            "see the server's error log for the cause",
        )
        .or_else(READ_ALL_AFRESH);
    }
    Error::needs_person(
        format!("an event of type {code} is not one that lakefeed knows, and may hold changes"),
        "upgrade lakefeed, or report this message together with the server's version",
    )
    .or_else(READ_ALL_AFRESH)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_run_on_where_a_header_wraps_or_says_nothing() {
        let after = |offset, length: u32, log_pos: u32| {
            let fields = [&[0; 9][..], &length.to_le_bytes(), &log_pos.to_le_bytes(), &[0; 2]];
            offset_after(offset, &Header::parse(&fields.concat()).unwrap())
        };
        const WRAP: u64 = 1 << 32;
        assert_eq!(after(WRAP - 10, 30, 20), WRAP + 20);
        assert_eq!(after(WRAP - 30, 30, 0), WRAP);
        assert_eq!(after(3 * WRAP + 100, 30, 0), 3 * WRAP + 130);
        // The server held back an event of 50 bytes.
        assert_eq!(after(WRAP - 60, 30, 20), WRAP + 20);
    }
}
