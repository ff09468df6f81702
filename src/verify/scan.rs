//! Compares piece after piece, on several threads. Each end gives a digest of a piece, and only
//! where those differ are the rows read again and sorted.

use std::{collections::HashSet, sync::Mutex, thread};

use super::{
    Request,
    changes::ChangedKeys,
    checksum::Digest,
    database::Database,
    lag::Judge,
    lock,
    pair::Pair,
    pairing::Pairing,
    pieces::{Cursor, Piece},
    resume::Resume,
    sql,
    suspect::Suspect,
    target::{End, Target},
    throttle::Throttle,
};
use crate::{
    lake::current::{Files, Limits, Tally, fold_table},
    model::{CommitTs, Error, Flag, Progress, Result, RowBatch},
};

type EachRow<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

pub(super) struct Scan<'a> {
    pub(super) request: &'a Request,
    pub(super) source: &'a Database,
    pub(super) target: &'a Target<'a>,
    pub(super) pairing: &'a Pairing<'a>,
    pub(super) changed: Option<&'a ChangedKeys>,
    pub(super) resume: &'a Resume<'a>,
    pub(super) throttle: Throttle<'a>,
    pub(super) judge: &'a Mutex<Judge<'a>>,
    pub(super) progress: &'a Progress,
}

impl Scan<'_> {
    pub(super) fn run(&self) -> Result<()> {
        let Request { config, threads, .. } = self.request;
        let limits = Limits::new(config.memory_quota / *threads as u64, &config.spool);
        let files = match &self.target.end {
            End::Server(_) => None,
            End::Lake(store, history) => {
                let ts = history.head.checkpoint_ts;
                let lineages = self
                    .pairing
                    .pairs
                    .iter()
                    .filter_map(|pair| history.lineage(pair.name(), ts).ok());
                let lineages: Vec<_> = lineages.collect();
                Some(self.target.runtime.block_on(Files::of(
                    store,
                    lineages.iter(),
                    ts,
                    &limits,
                ))?)
            }
        };
        let (cursor, failed) = (Mutex::new(Cursor::default()), Flag::default());
        let work = || {
            while !failed.is_raised() {
                let Some(piece) = self.next_piece(&mut lock(&cursor))? else { break };
                let name = self.pairing.pairs[piece.pair].name();
                self.compare(&piece, files.as_ref(), &limits).map_err(|error| error.at(name))?;
            }
            Ok(())
        };
        thread::scope(|scope| {
            let spawn = |_| scope.spawn(|| work().inspect_err(|_: &Error| failed.raise()));
            let workers: Vec<_> = (0..*threads).map(spawn).collect();
            workers.into_iter().try_for_each(|worker| {
                worker.join().map_err(|_| Error::internal("a thread failed"))?
            })
        })
    }

    pub(super) fn count(&self, pair: usize, rows: u64) {
        lock(self.judge).count(pair, rows);
    }

    fn compare(&self, piece: &Piece<'_>, files: Option<&Files<'_>>, limits: &Limits) -> Result<()> {
        let pair = &self.pairing.pairs[piece.pair];
        let checksum = self.request.checksum;
        // Reading a lake's table twice would cost more than sorting does.
        if files.is_none() {
            let (mut ours, mut theirs) = (Digest::default(), Digest::default());
            self.read_source(piece, &mut |row| {
                ours.add(checksum, row);
                Ok(())
            })?;
            self.read_target(piece, files, limits, &mut |row| {
                theirs.add(checksum, row);
                Ok(())
            })?;
            if ours == theirs {
                self.count(piece.pair, ours.rows);
                return self.resume.note_equal(pair.name(), &piece.range, ours.rows);
            }
        }
        let (mut tally, mut rows, mut is_equal) = (Tally::new(pair.shape.clone(), limits), 0, true);
        self.read_source(piece, &mut |row| {
            rows += 1;
            tally.add(row, 1)
        })?;
        self.read_target(piece, files, limits, &mut |row| tally.add(row, -1))?;
        self.count(piece.pair, rows);
        Suspect::each_in(tally, (piece.pair, pair), &mut |suspect| {
            is_equal = false;
            self.complete(suspect)?.map_or(Ok(()), |suspect| lock(self.judge).take(suspect))
        })?;
        if is_equal { self.resume.note_equal(pair.name(), &piece.range, rows) } else { Ok(()) }
    }

    /// A row that `--where` selects at one end only may be at the other all the same, and is then
    /// neither missing nor extra. Nothing if it turns out to be equal.
    fn complete(&self, mut suspect: Suspect) -> Result<Option<Suspect>> {
        let pair = &self.pairing.pairs[suspect.pair];
        let (End::Server(target), Some(table)) = (&self.target.end, &pair.on_server) else {
            return Ok(Some(suspect));
        };
        if self.request.condition.is_none() || !pair.has_plain_key {
            return Ok(Some(suspect));
        }
        let clauses = format!("WHERE {}", sql::condition(pair, &suspect.key, pair.key_length)?);
        let note = |side: &mut Vec<(Vec<u8>, u64)>, batch: RowBatch| {
            encode(pair, None, &batch, &mut |row| {
                side.push((row.to_vec(), 1));
                Ok(())
            })
        };
        let Suspect { only_in_source: ours, only_in_target: theirs, .. } = &mut suspect;
        if ours.is_empty() {
            let shard = &pair.sources[0];
            self.source.read(&shard.table, &clauses, &mut |batch| {
                note(ours, shard.mapping.rows(batch)?)
            })?;
        } else if theirs.is_empty() {
            target.read(table, &clauses, &mut |batch| note(theirs, batch))?;
        }
        Ok((ours != theirs).then_some(suspect))
    }

    fn clauses(&self, pair: &Pair<'_>, condition: &str) -> String {
        match self.request.condition.as_ref().filter(|_| pair.on_server.is_some()) {
            // On a line of its own, in case it ends in a comment.
            Some(users) => format!("WHERE ({condition}) AND ({users}\n)"),
            None => format!("WHERE {condition}"),
        }
    }

    fn read_source(&self, piece: &Piece<'_>, each: &mut EachRow<'_>) -> Result<()> {
        let pair = &self.pairing.pairs[piece.pair];
        for (shard, condition) in
            pair.sources.iter().flat_map(|t| piece.conditions.iter().map(move |c| (t, c)))
        {
            let read =
                self.source.read(&shard.table, &self.clauses(pair, condition), &mut |batch| {
                    self.progress.rows_read.add(batch.changes().len() as u64);
                    self.throttle.pay(batch.changes().len())?;
                    encode(pair, piece.only, &shard.mapping.rows(batch)?, each)
                });
            read.map_err(|error| error.at("the source"))?;
        }
        Ok(())
    }

    fn read_target(
        &self,
        piece: &Piece<'_>,
        files: Option<&Files<'_>>,
        limits: &Limits,
        each: &mut EachRow<'_>,
    ) -> Result<()> {
        let pair = &self.pairing.pairs[piece.pair];
        match (&self.target.end, &pair.on_server, files) {
            (End::Server(database), Some(table), _) => {
                piece.conditions.iter().try_for_each(|condition| {
                    let mut take = |batch| encode(pair, piece.only, &batch, each);
                    database
                        .read(table, &self.clauses(pair, condition), &mut take)
                        .map_err(|error| error.at("the target"))
                })
            }
            (End::Lake(_, history), _, Some(files)) => {
                let ts = history.head.checkpoint_ts;
                let lineage = history.lineage(pair.name(), ts).map_err(Error::internal)?;
                let mut rows = self
                    .target
                    .runtime
                    .block_on(fold_table(files, &lineage, ts, limits))?
                    .into_rows()?;
                while let Some(batch) = rows.next_batch(CommitTs::ZERO)? {
                    encode(pair, piece.only, &batch, each)?;
                }
                Ok(())
            }
            _ => Err(Error::internal("a table is paired with another kind of target")),
        }
    }
}

fn encode(
    pair: &Pair<'_>,
    only: Option<&HashSet<Vec<u8>>>,
    batch: &RowBatch,
    each: &mut EachRow<'_>,
) -> Result<()> {
    let picker = pair.picker(&batch.table().schema)?;
    let mut bytes = Vec::new();
    for row in
        batch.changes().iter().map(|change| batch.row(change)).filter(|row| picker.selects(*row))
    {
        let key_bytes = picker.encode(row, &mut bytes);
        if only.is_none_or(|keys| keys.contains(&bytes[..key_bytes])) {
            each(&bytes)?;
        }
    }
    Ok(())
}
