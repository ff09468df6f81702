//! The protocol's framing, over TCP or TLS.

use std::{
    io::{self, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

use rustls::{ClientConnection, StreamOwned};

use crate::mysql::buffer::ReadBuffer;

const HEADER: usize = 4;
/// A frame of this length is continued by another.
const FULL_FRAME: usize = 0xFF_FFFF;
/// No event is longer, since its length has 32 bits.
const MAX_PACKET: u64 = 1 << 32;
const TLS_READ_SIZE: usize = 128 << 10;

pub(in crate::mysql) fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut)
}

enum Transport {
    Plain(TcpStream),
    Tls(Box<StreamOwned<ClientConnection, BufferedSocket>>),
}

/// By itself, rustls would make a system call for every 4 KiB.
struct BufferedSocket(BufReader<TcpStream>);

impl Read for BufferedSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for BufferedSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.get_mut().flush()
    }
}

/// Counts what arrives, so that a slow packet is not mistaken for silence.
struct Link {
    transport: Transport,
    received: u64,
}

impl Read for Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = match &mut self.transport {
            Transport::Plain(socket) => socket.read(buffer)?,
            Transport::Tls(stream) => stream.read(buffer)?,
        };
        self.received += read as u64;
        Ok(read)
    }
}

pub(in crate::mysql) struct Packets {
    link: Link,
    buffer: ReadBuffer,
    sequence: u8,
}

impl Packets {
    pub(super) fn new(socket: TcpStream) -> Self {
        let link = Link { transport: Transport::Plain(socket), received: 0 };
        Self { link, buffer: ReadBuffer::default(), sequence: 0 }
    }

    pub(super) fn start_tls(&mut self, mut tls: ClientConnection) -> io::Result<()> {
        let socket = BufReader::with_capacity(TLS_READ_SIZE, self.socket().try_clone()?);
        let mut socket = BufferedSocket(socket);
        while tls.is_handshaking() {
            tls.complete_io(&mut socket)?;
        }
        // Nothing that came in the clear may pass for part of the encrypted stream.
        self.buffer.clear();
        self.link.transport = Transport::Tls(Box::new(StreamOwned::new(tls, socket)));
        Ok(())
    }

    pub(super) fn is_tls(&self) -> bool {
        matches!(self.link.transport, Transport::Tls(_))
    }

    fn socket(&self) -> &TcpStream {
        match &self.link.transport {
            Transport::Plain(socket) => socket,
            Transport::Tls(stream) => stream.sock.0.get_ref(),
        }
    }

    pub(in crate::mysql) fn set_read_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.socket().set_read_timeout(Some(timeout))
    }

    pub(in crate::mysql) fn bytes_received(&self) -> u64 {
        self.link.received
    }

    /// Reads the next packet. After a timeout it may be called again.
    #[inline]
    pub(in crate::mysql) fn read(&mut self) -> io::Result<&[u8]> {
        let (mut frames, mut end) = (0_usize, 0);
        loop {
            self.fill(end + HEADER)?;
            let header = &self.buffer.unread()[end..end + HEADER];
            let length = u32::from_le_bytes([header[0], header[1], header[2], 0]) as usize;
            // A server that is closing the connection sends its reason out of turn.
            let out_of_turn = header[3] != self.sequence.wrapping_add(frames as u8);
            if (out_of_turn && (header[3] > 1 || length > 1024)) || end as u64 > MAX_PACKET {
                let cause = "what it sends is not the MySQL protocol";
                return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
            }
            frames += 1;
            end += HEADER + length;
            self.fill(end)?;
            if length < FULL_FRAME {
                break;
            }
        }
        // Closes the gaps that the later frames' headers leave, by moving the earlier frames up.
        for frame in (0..frames - 1).rev() {
            let start = frame * (HEADER + FULL_FRAME) + HEADER;
            let to = frames * HEADER + frame * FULL_FRAME;
            self.buffer.unread().copy_within(start..start + FULL_FRAME, to);
        }
        self.sequence = self.sequence.wrapping_add(frames as u8);
        self.buffer.take(frames * HEADER, end - frames * HEADER);
        Ok(self.last())
    }

    #[inline]
    pub(in crate::mysql) fn last(&self) -> &[u8] {
        self.buffer.item()
    }

    #[inline]
    fn fill(&mut self, length: usize) -> io::Result<()> {
        if self.buffer.fill(&mut self.link, length)? {
            return Ok(());
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }

    pub(in crate::mysql) fn send_command(
        &mut self,
        command: u8,
        argument: &[u8],
    ) -> io::Result<()> {
        self.sequence = 0;
        self.send(&[&[command], argument].concat())
    }

    pub(super) fn send(&mut self, packet: &[u8]) -> io::Result<()> {
        let mut framed = Vec::with_capacity(packet.len() + HEADER);
        let empty_last = packet.len().is_multiple_of(FULL_FRAME).then_some(&[][..]);
        for frame in packet.chunks(FULL_FRAME).chain(empty_last) {
            framed.extend_from_slice(&frame.len().to_le_bytes()[..3]);
            framed.push(self.sequence);
            framed.extend_from_slice(frame);
            self.sequence = self.sequence.wrapping_add(1);
        }
        match &mut self.link.transport {
            Transport::Plain(socket) => socket.write_all(&framed),
            Transport::Tls(stream) => stream.write_all(&framed).and_then(|()| stream.flush()),
        }
    }
}
