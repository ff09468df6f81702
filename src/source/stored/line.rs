//! A change as flat bytes, which can wait on disk and be merged without being decoded.

use crate::{
    format::decode::row_codec,
    model::{Change, CommitTs, Op, RowBatch, RowId},
};

#[derive(Clone, Copy, Debug)]
pub(in crate::source) struct Head {
    pub(in crate::source) id: RowId,
    pub(in crate::source) op: Op,
    pub(in crate::source) partition: u16,
    pub(in crate::source) old_partition: u16,
}

#[derive(Clone, Copy)]
pub(in crate::source) struct Line<'a> {
    pub(in crate::source) head: Head,
    /// The old row, then the new one.
    pub(in crate::source) images: &'a [u8],
}

impl Head {
    pub(super) const BYTES: usize = 32;

    pub(in crate::source) fn new(id: RowId, op: Op, partition: u16) -> Self {
        Self { id, op, partition, old_partition: partition }
    }

    /// What goes before images of that length.
    pub(super) fn to_bytes(self, images: usize) -> [u8; Self::BYTES] {
        let rest =
            self.op as u64 | u64::from(self.partition) << 16 | u64::from(self.old_partition) << 32;
        let words = [self.id.ts.0, self.id.seq, rest, images as u64].map(u64::to_le_bytes);
        let mut bytes = [0; Self::BYTES];
        bytes.copy_from_slice(words.as_flattened());
        bytes
    }
}

impl<'a> Line<'a> {
    /// Replaces `images` with those of the change.
    pub(in crate::source) fn pack(batch: &RowBatch, change: &Change, images: &mut Vec<u8>) {
        images.clear();
        for row in batch.images(change) {
            row.values().for_each(|value| row_codec::write(images, value));
        }
    }

    pub(super) fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.head.to_bytes(self.images.len()));
        out.extend_from_slice(self.images);
    }

    /// Takes the line at the start of `bytes`.
    pub(super) fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let words: [[u8; 8]; 4] = bytes.split_off(..Head::BYTES)?.as_chunks().0.try_into().ok()?;
        let [ts, seq, rest, length] = words.map(u64::from_le_bytes);
        let head = Head {
            id: RowId { ts: CommitTs(ts), seq },
            op: *[Op::Insert, Op::Update, Op::Delete].get(usize::from(rest as u16))?,
            partition: (rest >> 16) as u16,
            old_partition: (rest >> 32) as u16,
        };
        Some(Self { head, images: bytes.split_off(..length as usize)? })
    }
}
