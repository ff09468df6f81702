//! The decoded lines of a file, waiting for their turn: in memory while it lasts, then on disk.

use std::{cell::RefCell, collections::VecDeque, fs::File, io, mem, os::unix::fs::FileExt, rc::Rc};

use super::line::Line;
use crate::{
    config::FeedConfig,
    model::{Error, Result},
    store::SpoolDirectory,
};

const SLOT_BYTES: usize = 32 << 10;
/// A block ends with the line that takes it past this, and so most fit one slot.
const BLOCK_BYTES: usize = 28 << 10;

#[derive(Clone)]
pub(in crate::source) struct SpoolLimits {
    memory: usize,
    disk: u64,
    directory: SpoolDirectory,
}

impl SpoolLimits {
    pub(in crate::source) fn new(config: &FeedConfig) -> Self {
        Self {
            memory: (config.memory_quota / 8) as usize,
            disk: config.spool.disk_quota,
            directory: SpoolDirectory::of(&config.spool),
        }
    }
}

/// The memory and the one nameless file that all queues share.
#[derive(Clone)]
pub(in crate::source) struct Spool(Rc<RefCell<Shared>>);

struct Shared {
    limits: SpoolLimits,
    held_bytes: usize,
    file: Option<File>,
    file_bytes: u64,
    free_slots: Vec<u64>,
}

enum Block {
    Held(Vec<u8>),
    Spilled { slots: Vec<u64>, bytes: usize },
}

impl Spool {
    pub(in crate::source) fn new(limits: &SpoolLimits) -> Self {
        let (limits, free_slots) = (limits.clone(), Vec::new());
        Self(Rc::new(
            Shared { limits, held_bytes: 0, file: None, file_bytes: 0, free_slots }.into(),
        ))
    }
}

impl Shared {
    fn keep(&mut self, mut block: Vec<u8>) -> Result<Block> {
        if self.held_bytes + block.len() <= self.limits.memory {
            self.held_bytes += block.len();
            block.shrink_to_fit();
            return Ok(Block::Held(block));
        }
        let slots = block.chunks(SLOT_BYTES).map(|part| self.spill(part)).collect::<Result<_>>()?;
        Ok(Block::Spilled { slots, bytes: block.len() })
    }

    fn spill(&mut self, part: &[u8]) -> Result<u64> {
        let slot = self.free_slots.pop().unwrap_or(self.file_bytes);
        self.file_bytes = self.file_bytes.max(slot + SLOT_BYTES as u64);
        if self.file_bytes > self.limits.disk {
            return Err(Error::needs_person(
                "the files that are read side by side do not fit in memory and the spool; with \
                 merged or archived days, they can be a whole day of all tables",
                "raise spool-disk-quota under [sink.cloud-storage-config] in --config, and run the \
                 same command again, which resumes",
            ));
        }
        let file = self.file.take().map_or_else(|| self.limits.directory.file(), Ok);
        let written = file.and_then(|file| self.file.insert(file).write_all_at(part, slot));
        written.map(|()| slot).map_err(|error| self.failure(&error))
    }

    fn fetch(&mut self, block: Block) -> Result<Vec<u8>> {
        let (slots, mut block) = match block {
            Block::Spilled { slots, bytes } => (slots, vec![0; bytes]),
            Block::Held(block) => {
                self.held_bytes -= block.len();
                return Ok(block);
            }
        };
        let file = self.file.as_ref().ok_or_else(|| Error::internal("the spool has no file"))?;
        for (part, slot) in block.chunks_mut(SLOT_BYTES).zip(&slots) {
            file.read_exact_at(part, *slot).map_err(|error| self.failure(&error))?;
        }
        self.free_slots.extend(slots);
        Ok(block)
    }

    fn failure(&self, error: &io::Error) -> Error {
        Error::needs_person(
            format!("cannot use the spool in {}: {error}", self.limits.directory),
            "make room there, or set spool-base-dir",
        )
    }
}

/// Push every line, seal it, and then take the lines. Once empty, it can be filled again.
pub(in crate::source) struct Queue {
    spool: Spool,
    /// The block that is being taken, and how much of it has been.
    front: Vec<u8>,
    taken: usize,
    middle: VecDeque<Block>,
    back: Vec<u8>,
}

impl Queue {
    pub(in crate::source) fn new(spool: &Spool) -> Self {
        let spool = spool.clone();
        Self { spool, front: Vec::new(), taken: 0, middle: VecDeque::new(), back: Vec::new() }
    }

    pub(in crate::source) fn push(&mut self, line: Line<'_>) -> Result<()> {
        line.write(&mut self.back);
        if self.back.len() >= BLOCK_BYTES { self.seal() } else { Ok(()) }
    }

    pub(in crate::source) fn seal(&mut self) -> Result<()> {
        let block = mem::take(&mut self.back);
        if self.front.is_empty() {
            self.front = block;
        } else if !block.is_empty() {
            self.middle.push_back(self.spool.0.borrow_mut().keep(block)?);
        }
        Ok(())
    }

    #[inline]
    pub(in crate::source) fn peek(&self) -> Option<Line<'_>> {
        Line::take(&mut &self.front[self.taken..])
    }

    #[inline]
    pub(in crate::source) fn pop(&mut self) -> Result<()> {
        let mut rest = &self.front[self.taken..];
        Line::take(&mut rest);
        self.taken = self.front.len() - rest.len();
        if rest.is_empty() {
            let next = self.middle.pop_front().map(|block| self.spool.0.borrow_mut().fetch(block));
            (self.front, self.taken) = (next.transpose()?.unwrap_or_default(), 0);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Head, *};
    use crate::model::{CommitTs, Op, RowId};

    #[test]
    fn lines_come_back_in_order_and_the_spool_uses_its_room_again() {
        let limits = SpoolLimits {
            memory: 64 << 10,
            disk: 4 << 20,
            directory: SpoolDirectory::of(&Default::default()),
        };
        let images = |n: u64| vec![n as u8; if n == 500 { 100_000 } else { n as usize }];
        let fill = |queue: &mut Queue, lines| {
            for n in 0..lines {
                let head = Head::new(RowId::nth(CommitTs(1), n), Op::Insert, 0);
                queue.push(Line { head, images: &images(n) })?;
            }
            queue.seal()
        };
        let mut queue = Queue::new(&Spool::new(&limits));
        for _ in 0..5 {
            fill(&mut queue, 2000).unwrap();
            for n in 0..2000 {
                let line = queue.peek().unwrap();
                assert_eq!((line.head.id.seq, line.images), (2 * n, &images(n)[..]));
                queue.pop().unwrap();
            }
            assert!(queue.peek().is_none());
        }
        assert!(fill(&mut queue, 4000).unwrap_err().remedy().contains("spool-disk-quota"));
    }
}
