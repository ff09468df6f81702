//! Watches a few differing rows of a server that has no checkpoint to show that it is being fed.

use std::collections::{BTreeMap, HashMap};

use super::{
    checksum::{Checksum, Digest},
    database::Database,
    pair::Pair,
    pairing::Pairing,
    sql,
    suspect::Suspect,
};
use crate::model::{Result, RowBatch};

const ROWS_WATCHED: usize = 100;

/// What one end holds under each watched key of one table.
type Held<'a> = HashMap<&'a [u8], Digest>;

pub(super) struct Watch<'a> {
    source: &'a Database,
    target: &'a Database,
    tables: Vec<Watched<'a>>,
}

struct Watched<'a> {
    pair: &'a Pair<'a>,
    suspects: Vec<&'a Suspect>,
    clauses: String,
    /// What the target held first. Without a key, a suspect has only the surplus of copies, so
    /// this has to be read.
    first: Option<Held<'a>>,
}

impl<'a> Watch<'a> {
    pub(super) fn new(
        (source, target): (&'a Database, &'a Database),
        pairing: &'a Pairing<'a>,
        behind: &[&'a Suspect],
    ) -> Result<Self> {
        let mut by_pair: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for suspect in behind.iter().step_by(behind.len().div_ceil(ROWS_WATCHED).max(1)) {
            by_pair.entry(suspect.pair).or_default().push(*suspect);
        }
        let tables = by_pair.into_iter().map(|(at, all)| Watched::new(&pairing.pairs[at], all));
        Ok(Self { source, target, tables: tables.collect::<Result<_>>()? })
    }

    /// Whether the target has changed one of the rows, or agrees with the source on all of them,
    /// as it does if it was only read later than the source.
    pub(super) fn is_fed(&mut self) -> Result<bool> {
        let mut all_agree = true;
        for table in &mut self.tables {
            let (mut ours, mut theirs) = (Held::new(), Held::new());
            if let Some(on_server) = &table.pair.on_server {
                let mut take = |batch| table.add(&batch, &mut theirs);
                self.target.read(on_server, &table.clauses, &mut take)?;
            }
            if *table.first.get_or_insert_with(|| theirs.clone()) != theirs {
                return Ok(true);
            }
            for shard in &table.pair.sources {
                let mut take = |batch| table.add(&shard.mapping.rows(batch)?, &mut ours);
                self.source.read(&shard.table, &table.clauses, &mut take)?;
            }
            all_agree &= ours == theirs;
        }
        Ok(all_agree)
    }
}

impl<'a> Watched<'a> {
    fn new(pair: &'a Pair<'a>, suspects: Vec<&'a Suspect>) -> Result<Self> {
        let mut clauses = String::new();
        if pair.has_plain_key {
            let keys = suspects.iter().map(|one| sql::condition(pair, &one.key, pair.key_length));
            clauses = format!("WHERE {}", keys.collect::<Result<Vec<_>>>()?.join(" OR "));
        }
        let mut first = Held::new();
        for suspect in &suspects {
            for (row, _) in &suspect.only_in_target {
                first.entry(&suspect.key).or_default().add(Checksum::Xxh3, row);
            }
        }
        Ok(Self { pair, suspects, clauses, first: pair.has_plain_key.then_some(first) })
    }

    fn add(&self, batch: &RowBatch, held: &mut Held<'a>) -> Result<()> {
        let (picker, mut row) = (self.pair.picker(&batch.table().schema)?, Vec::new());
        for change in batch.changes() {
            let key_bytes = picker.encode(batch.row(change), &mut row);
            if let Some(suspect) = self.suspects.iter().find(|one| one.key == row[..key_bytes]) {
                held.entry(&suspect.key).or_default().add(Checksum::Xxh3, &row);
            }
        }
        Ok(())
    }
}
