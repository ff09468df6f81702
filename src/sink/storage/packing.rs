//! Makes a finished file's lines into Parquet or compresses them, off the sink's thread.

use std::{
    io::{self, Write},
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use object_store::PutPayloadMut;
use tokio::task::JoinHandle;

use crate::{
    format::Encoder,
    model::{Result, RunningHash},
    store::{Payload, WriteAhead},
};

/// Once glibc has freed a large buffer, every thread keeps twice as much memory for good.
const MAX_BLOCK_BYTES: usize = 128 << 10;

pub(super) struct Packing {
    pub(super) parts: Vec<Bytes>,
    pub(super) encoder: Arc<Encoder>,
    /// Set once the file is packed.
    pub(super) digest: Arc<OnceLock<Digest>>,
}

pub(super) struct Digest {
    pub(super) hash: String,
    pub(super) bytes: u64,
}

impl Packing {
    /// The file goes to `ahead` as it is made, or else stays in memory.
    pub(super) fn begin(self, ahead: Option<WriteAhead>) -> JoinHandle<Result<Payload>> {
        tokio::task::spawn_blocking(move || {
            let unpacked: usize = self.parts.iter().map(Bytes::len).sum();
            let block_bytes = (unpacked / 8).clamp(1024, MAX_BLOCK_BYTES);
            let blocks = PutPayloadMut::new().with_block_size(block_bytes);
            let mut file = Packed { ahead, blocks, hash: RunningHash::default(), bytes: 0 };
            self.encoder.pack_into(self.parts, &mut file)?;
            self.digest.get_or_init(|| Digest { hash: file.hash.finish(), bytes: file.bytes });
            match file.ahead {
                Some(ahead) => ahead.finish(),
                None => Ok(Payload::InMemory(file.blocks.freeze())),
            }
        })
    }
}

struct Packed {
    ahead: Option<WriteAhead>,
    blocks: PutPayloadMut,
    hash: RunningHash,
    bytes: u64,
}

impl Write for Packed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(MAX_BLOCK_BYTES)];
        self.hash.update(bytes);
        self.bytes += bytes.len() as u64;
        match &mut self.ahead {
            Some(ahead) => ahead.append(bytes),
            None => self.blocks.extend_from_slice(bytes),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
