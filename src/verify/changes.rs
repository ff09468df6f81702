//! What the source's binlog says has happened to the compared tables lately.

use std::{
    collections::{HashMap, HashSet},
    sync::Mutex,
};

use super::{Request, lock, pair::Shard, pairing::Pairing};
use crate::{
    config::{BinlogUri, Selection},
    model::{
        CommitTs, DdlKind, Item, Op, Outlet, RawRows, Result, StoredPosition, Subject, TableName,
    },
    source::{
        Scope,
        binlog::{BinlogSource, Run, Start},
    },
};

/// Beyond this many changed keys, a table is compared whole.
const MAX_KEYS: usize = 1_000_000;

pub(super) enum Since<'a> {
    Time(CommitTs),
    /// A feed's own, which knows the schemas of its moment.
    Position(&'a StoredPosition),
}

pub(super) enum Event<'a> {
    /// A state that a row came into or left.
    Row { key: &'a [u8], row: &'a [u8], was_ever_absent: bool },
    /// A statement may have changed any row.
    Statement,
}

type Each<'a> = dyn FnMut(usize, Event<'_>) + Send + 'a;

pub(super) struct Binlog<'a> {
    pub(super) request: &'a Request,
    pub(super) pairing: &'a Pairing<'a>,
}

impl Binlog<'_> {
    /// Reads to the binlog's present end. `each` gets the index of the pair.
    pub(super) fn replay(&self, since: Since<'_>, each: &mut Each<'_>) -> Result<()> {
        let tables = self.pairing.pairs.iter().enumerate();
        let pairs: HashMap<_, _> = tables
            .flat_map(|(at, pair)| {
                pair.sources.iter().map(move |shard| (&shard.table.schema.name, (at, shard)))
            })
            .collect();
        let rules = pairs.keys().map(ToString::to_string).collect();
        let scope = Scope::new(&Selection { rules, case_sensitive: true, ..Selection::default() })?;
        let source = BinlogSource::open(
            &BinlogUri::Server(self.request.source.clone()),
            &self.request.config,
        )?;
        let state = match since {
            Since::Time(ts) => source.begin(&Start::Time(ts), &scope, None)?,
            Since::Position(position) => source.resume(position)?,
        };
        let until = Some(source.end()?);
        let run = Run {
            scope,
            marks: Vec::new(),
            target_ts: None,
            until,
            winds_up: Default::default(),
            live: None,
            progress: Default::default(),
        };
        source
            .stream(state, &run, &Listener { pairing: self.pairing, pairs, each: Mutex::new(each) })
            .map(drop)
    }
}

struct Listener<'a, 'b> {
    pairing: &'a Pairing<'a>,
    pairs: HashMap<&'a TableName, (usize, &'a Shard<'a>)>,
    each: Mutex<&'a mut Each<'b>>,
}

impl Listener<'_, '_> {
    fn take_rows(&self, rows: &dyn RawRows) -> Result<()> {
        let (mut each, mut bytes, mut old_bytes) = (lock(&self.each), Vec::new(), Vec::new());
        for batch in rows.decode()? {
            let Some(&(index, shard)) = self.pairs.get(&batch.table().schema.name) else {
                continue;
            };
            let pair = &self.pairing.pairs[index];
            if !shard.is_like(&batch.table().schema) {
                each(index, Event::Statement);
                continue;
            }
            let batch = shard.mapping.rows(batch)?;
            let picker = pair.picker(&batch.table().schema)?;
            for change in batch.changes() {
                let key_bytes = picker.encode(batch.row(change), &mut bytes);
                let (key, mut was_ever_absent) = (&bytes[..key_bytes], true);
                if let Some(old) = batch.old_row(change).filter(|_| change.op == Op::Update) {
                    let old_key_bytes = picker.encode(old, &mut old_bytes);
                    let old_key = &old_bytes[..old_key_bytes];
                    was_ever_absent = old_key != key;
                    each(index, Event::Row { key: old_key, row: &old_bytes, was_ever_absent });
                }
                each(index, Event::Row { key, row: &bytes, was_ever_absent });
            }
        }
        Ok(())
    }
}

impl Outlet for Listener<'_, '_> {
    fn send(&self, item: Item<Box<dyn RawRows>>) -> Result<()> {
        use DdlKind::*;
        match item {
            Item::Rows(rows, _) => self.take_rows(&*rows)?,
            Item::Schema(change, _) => {
                let keeps_rows = matches!(
                    change.kind,
                    CreateTable
                        | AddIndex
                        | DropIndex
                        | RenameIndex
                        | IndexVisibility
                        | AddForeignKey
                        | DropForeignKey
                        | SetDefault
                        | SetAutoIncrement
                        | TableComment
                );
                if let Subject::Table(schema) = &change.subject
                    && let Some((index, _)) = self.pairs.get(&schema.name).filter(|_| !keeps_rows)
                {
                    lock(&self.each)(*index, Event::Statement);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn wants_to_stop(&self) -> bool {
        false
    }
}

/// For each pair, the keys that have changed, or nothing if all of it must be compared.
pub(super) struct ChangedKeys(Vec<Option<HashSet<Vec<u8>>>>);

impl ChangedKeys {
    pub(super) fn since(ts: CommitTs, binlog: &Binlog<'_>) -> Result<Self> {
        let (mut changed, mut held) = (vec![Some(HashSet::new()); binlog.pairing.pairs.len()], 0);
        let max_bytes = binlog.request.config.memory_quota as usize / 4;
        if !changed.is_empty() {
            let mut take = |pair: usize, event: Event<'_>| match (event, &mut changed[pair]) {
                (Event::Row { key, .. }, Some(keys))
                    if keys.len() < MAX_KEYS && held < max_bytes =>
                {
                    held += if keys.insert(key.to_vec()) { key.len() + 64 } else { 0 };
                }
                (_, keys) => *keys = None,
            };
            binlog.replay(Since::Time(ts), &mut take).map_err(|error| error.at("--since"))?;
        }
        Ok(Self(changed))
    }

    pub(super) fn of(&self, pair: usize) -> Option<&HashSet<Vec<u8>>> {
        self.0[pair].as_ref()
    }
}
