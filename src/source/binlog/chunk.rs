//! Rows of committed transactions, gathered for one worker to decode.

use std::{collections::HashMap, ops::Range, sync::Arc};

use super::plans::Export;
use crate::{
    model::{
        CommitTs, Error, Named, Origin, Origins, RawRows, Result, RowBatch, RowId, Span,
        how_to_skip,
    },
    mysql::{Coordinates, Gtid, GtidSet, RowsKind},
};

/// Large enough to make handing it over cheap, small enough to stay in a core's cache.
pub(super) const CHUNK_BYTES: usize = 192 << 10;

#[derive(Default)]
pub(super) struct Chunk {
    bytes: Vec<u8>,
    events: Vec<RowsEvent>,
    /// The file, and where in it each transaction ends, for error messages.
    file: String,
    ends: Vec<(CommitTs, u64, Option<Gtid>)>,
}

struct RowsEvent {
    export: Arc<Export>,
    kind: RowsKind,
    body: Range<usize>,
    ts: CommitTs,
    rows: Range<u64>,
}

impl Chunk {
    pub(super) fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// `rows` numbers the event's rows within the transaction that ends at `end`.
    pub(super) fn push(
        &mut self,
        export: &Arc<Export>,
        (kind, body): (RowsKind, &[u8]),
        (ts, gtid, end): (CommitTs, Option<&Gtid>, &Coordinates),
        rows: Range<u64>,
    ) {
        if self.is_empty() {
            self.file.clone_from(&end.file);
            self.bytes.reserve(CHUNK_BYTES + CHUNK_BYTES / 4);
        }
        if self.ends.last().is_none_or(|(last, ..)| *last != ts) {
            self.ends.push((ts, end.offset, gtid.cloned()));
        }
        let start = self.bytes.len();
        self.bytes.extend_from_slice(body);
        self.events.push(RowsEvent {
            export: export.clone(),
            kind,
            body: start..self.bytes.len(),
            ts,
            rows,
        });
    }

    /// Takes back the transactions after `ts`.
    pub(super) fn truncate_after(&mut self, ts: CommitTs) {
        self.events.truncate(self.events.partition_point(|event| event.ts <= ts));
    }

    fn locate(&self, event: &RowsEvent, error: Error) -> Error {
        let found = self.ends.iter().find(|(ts, ..)| *ts == event.ts);
        let (end, gtid) = found.map_or((0, None), |(_, offset, gtid)| (*offset, gtid.as_ref()));
        let table = &event.export.table.schema.name;
        let place = format!("{table}, in the transaction that ends at {}:{end}", self.file);
        error.at(place).or_else(how_to_skip(event.ts, gtid))
    }
}

impl RawRows for Chunk {
    fn bytes(&self) -> usize {
        self.bytes.len()
    }

    fn decode(&self) -> Result<Vec<RowBatch>> {
        // A table's events can have several plans, as its id in the binlog can change.
        let mut by_table: HashMap<_, usize> = HashMap::new();
        let mut groups: Vec<Vec<&RowsEvent>> = Vec::new();
        for run in self.events.chunk_by(|a, b| Arc::ptr_eq(&a.export, &b.export)) {
            let group =
                *by_table.entry(Arc::as_ptr(&run[0].export.table.schema)).or_insert(groups.len());
            groups.resize_with(groups.len().max(group + 1), Vec::new);
            groups[group].extend(run);
        }
        let decode = |events: Vec<&RowsEvent>| {
            let mut batch = RowBatch::new(events[0].export.table.clone());
            let rows: u64 = events.iter().map(|event| event.rows.end - event.rows.start).sum();
            batch.reserve(2 * rows as usize, events.iter().map(|event| event.body.len()).sum());
            for event in events {
                let body = &self.bytes[event.body.clone()];
                (event.export.decoder.decode(
                    event.kind,
                    body,
                    event.ts,
                    event.rows.start,
                    &mut batch,
                ))
                .map_err(|error| self.locate(event, error))?;
            }
            Ok(batch)
        };
        groups.into_iter().map(decode).collect()
    }

    fn spans(&self) -> Result<Vec<Span>> {
        let mut spans = HashMap::new();
        for run in self.events.chunk_by(|a, b| Arc::ptr_eq(&a.export, &b.export)) {
            let (RowsEvent { export, ts, rows, .. }, last) = (&run[0], run[run.len() - 1].ts);
            let new =
                || Span { table: export.table.clone(), first: RowId::nth(*ts, rows.start), last };
            spans.entry(Arc::as_ptr(&export.table.schema)).or_insert_with(new).last = last;
        }
        Ok(spans.into_values().collect())
    }
}

/// The GTIDs of a chunk's or a statement's transactions.
#[derive(Default)]
pub(super) struct Gtids {
    earlier: GtidSet,
    transactions: Vec<(CommitTs, Gtid)>,
}

impl Gtids {
    /// `earlier` is every transaction before this one.
    pub(super) fn add(&mut self, ts: CommitTs, gtid: Option<&Gtid>, earlier: &GtidSet) {
        let Some(gtid) = gtid else { return };
        match self.transactions.last() {
            Some((last, _)) if *last == ts => return,
            Some(_) => {}
            None => self.earlier = earlier.clone(),
        }
        self.transactions.push((ts, gtid.clone()));
    }
}

impl Origins for Gtids {
    fn of(&self, ts: CommitTs) -> Option<Origin> {
        let at = self.transactions.binary_search_by_key(&ts, |(ts, _)| *ts).ok()?;
        let mut earlier = self.earlier.clone();
        self.transactions[..at].iter().for_each(|(_, gtid)| earlier.insert(gtid));
        Some(Origin {
            transaction: self.transactions[at].1.to_string(),
            earlier: earlier.to_string(),
        })
    }

    fn named_by(&self, origin: &Origin) -> Result<Vec<(CommitTs, Named)>> {
        let (earlier, itself) = parse_origin(origin)?;
        let named = self.transactions.iter().filter_map(|(ts, gtid)| match *gtid == itself {
            true => Some((*ts, Named::AsItself)),
            false => earlier.contains(gtid).then_some((*ts, Named::AsEarlier)),
        });
        Ok(named.collect())
    }
}

fn parse_origin(origin: &Origin) -> Result<(GtidSet, Gtid)> {
    Ok((
        origin.earlier.parse().map_err(Error::internal)?,
        origin.transaction.parse().map_err(Error::internal)?,
    ))
}

/// The transaction and all before it.
pub(super) fn gtids_through(origin: &Origin) -> Result<GtidSet> {
    let (mut all, itself) = parse_origin(origin)?;
    all.insert(&itself);
    Ok(all)
}
