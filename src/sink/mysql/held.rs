//! A table's changes, waiting on disk until its snapshot is in the target.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, Write},
    sync::Arc,
};

use super::rows::{Line, Plan, Rows};
use crate::{
    config::SpoolConfig,
    model::{CommitTs, Error, Op, Result},
    store::SpoolDirectory,
};

const OPS: [Op; 3] = [Op::Insert, Op::Update, Op::Delete];

#[derive(Default)]
pub(super) struct Held {
    /// Nameless, so that a crash leaves nothing behind.
    file: Option<BufWriter<File>>,
    plans: Vec<Arc<Plan>>,
    batches: u64,
    pub(super) bytes: u64,
}

impl Held {
    pub(super) fn push(&mut self, rows: &Rows, config: &SpoolConfig) -> Result<()> {
        self.batches += 1;
        self.bytes += rows.bytes() as u64;
        self.write(rows, config).map_err(failed)
    }

    fn write(&mut self, rows: &Rows, config: &SpoolConfig) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::new(SpoolDirectory::of(config).file()?)),
        };
        let plan = self.plans.iter().position(|plan| Arc::ptr_eq(plan, &rows.plan));
        let plan = plan.unwrap_or_else(|| {
            self.plans.push(rows.plan.clone());
            self.plans.len() - 1
        });
        let head = [plan, rows.count as usize, rows.lines.len(), rows.text.len()].map(|n| n as u64);
        let lines = rows.lines.iter().flat_map(|Line { ts, op, needs_leniency, id, bounds }| {
            let [start, middle, end] = bounds.map(|bound| bound as u64);
            let op = OPS.iter().take_while(|other| *other != op).count() as u64;
            [ts.0, op, u64::from(*needs_leniency), *id, start, middle, end]
        });
        head.into_iter().chain(lines).try_for_each(|word| file.write_all(&word.to_le_bytes()))?;
        file.write_all(&rows.text)
    }

    /// In the order in which they came.
    pub(super) fn replay(self, mut take: impl FnMut(Rows) -> Result<()>) -> Result<()> {
        let Some(file) = self.file else { return Ok(()) };
        let mut file = file.into_inner().map_err(|error| failed(error.into_error()))?;
        file.rewind().map_err(failed)?;
        let mut file = BufReader::new(file);
        (0..self.batches).try_for_each(|_| take(read(&mut file, &self.plans).map_err(failed)?))
    }
}

fn read(file: &mut impl Read, plans: &[Arc<Plan>]) -> io::Result<Rows> {
    let [plan, count, lines, text] = words(file)?;
    let lines = (0..lines).map(|_| {
        let [ts, op, needs_leniency, id, bounds @ ..] = words::<7>(file)?;
        Ok(Line {
            ts: CommitTs(ts),
            op: *OPS.get(op as usize).ok_or(io::ErrorKind::InvalidData)?,
            needs_leniency: needs_leniency == 1,
            id,
            bounds: bounds.map(|bound| bound as usize),
        })
    });
    let (lines, mut text) = (lines.collect::<io::Result<_>>()?, vec![0; text as usize]);
    file.read_exact(&mut text)?;
    let plan = plans.get(plan as usize).ok_or(io::ErrorKind::InvalidData)?.clone();
    Ok(Rows { plan, lines, text, count, origins: None })
}

fn words<const N: usize>(file: &mut impl Read) -> io::Result<[u64; N]> {
    let mut words = [[0; 8]; N];
    file.read_exact(words.as_flattened_mut())?;
    Ok(words.map(u64::from_le_bytes))
}

fn failed(error: io::Error) -> Error {
    Error::needs_person(
        format!("cannot keep changes on disk while a snapshot is loaded: {error}"),
        "make room in spool-base-dir, or name a directory there that can be written",
    )
}
