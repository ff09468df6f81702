//! Passes over a transaction that a person has named, and puts that on record.

use std::collections::BTreeSet;

use super::Sequencer;
use crate::{
    model::{CommitTs, Event, Notice, Result, Skipped, TableName},
    mysql::TableMap,
    source::{
        Scope,
        binlog::{
            spool::{Spool, Spooled},
            tables::Tables,
            transactions::{Outcome, Transaction, Transactions},
            xa::Prepared,
        },
    },
};

impl Sequencer<'_> {
    /// Its rows are left out. Its DDL is followed, since later rows rest on it, and hidden.
    pub(super) fn skip(&mut self, ts: CommitTs, reader: &Transactions<'_>) -> Result<()> {
        let (transaction, mut prepared) = (reader.transaction(), None);
        let mut written = self.skipped_at_prepare(transaction).cloned().unwrap_or_default();
        self.send()?;
        let (after, before) = (self.state.ts, self.state.tables.clone());
        self.state.advance_to(ts);
        self.follow_ddl(transaction, true)?;
        match &transaction.outcome {
            Outcome::Prepare(xid) => {
                let kept = Prepared::skipping(xid, written_by(reader.rows()?)?)?;
                self.state.prepared.insert(xid.clone(), kept);
            }
            Outcome::CommitPrepared(xid) => match self.take_prepared(xid, reader) {
                Err(error) if error.is_transient() => return Err(error),
                // That its rows cannot be found may be why it is skipped.
                found => prepared = found.ok(),
            },
            Outcome::RollbackPrepared(xid) => {
                self.state.prepared.remove(xid);
            }
            Outcome::Commit | Outcome::Rollback => {}
        }
        written.extend(written_by(prepared.as_ref().unwrap_or(reader.rows()?))?);
        let tables = (&before, &self.state.tables);
        let notice = notice((after, ts), (transaction, written), tables, self.scope())?;
        self.send_statement(notice.to_statement(self.state.ts)?, transaction)
    }

    /// The tables of an XA COMMIT whose PREPARE was skipped. It goes on record too, since it is
    /// only now that they lack its rows: a snapshot in between does not have them.
    pub(super) fn skipped_at_prepare(
        &self,
        transaction: &Transaction,
    ) -> Option<&BTreeSet<TableName>> {
        let Outcome::CommitPrepared(xid) = &transaction.outcome else { return None };
        Some(&self.state.prepared.get(xid)?.skipped).filter(|tables| !tables.is_empty())
    }
}

fn written_by(rows: &Spool) -> Result<BTreeSet<TableName>> {
    let mut written = BTreeSet::new();
    rows.for_each(|event| {
        if let Spooled::TableMap(body) = event {
            // That it cannot be read may be why it is skipped.
            written.extend(TableMap::parse(body).ok().map(|map| map.name));
        }
        Ok(())
    })?;
    Ok(written)
}

/// `before` and `now` are the tables on either side of it.
fn notice(
    (after, ts): (CommitTs, CommitTs),
    (transaction, written): (&Transaction, BTreeSet<TableName>),
    (before, now): (&Tables, &Tables),
    scope: &Scope,
) -> Result<Notice> {
    let mut touched = Vec::from_iter(transaction.unlogged.tables.keys().cloned());
    touched.extend(transaction.ddl.iter().flat_map(|ddl| ddl.reshapes()));
    let names = touched.into_iter().chain(written).map(|name| now.catalog().fold_name(name));
    let tables = BTreeSet::from_iter(names.filter(|name| before.is_exported(name, scope)));
    let is_lost = |name: &&TableName| now.is_in_gap(name) && !before.is_in_gap(name);
    let mut notice =
        Notice::new(Event::Skip, after, tables.iter().filter(is_lost).cloned().collect());
    let is_new = |name: &&TableName| !before.catalog().has_heard_of(name);
    notice.created = notice.tables.iter().filter(is_new).cloned().collect();
    let gtid = transaction.gtid.as_ref().map(ToString::to_string);
    let named = gtid.as_ref().map(|gtid| format!(" (GTID {gtid})")).unwrap_or_default();
    tracing::warn!("skipping the transaction at ts {ts}{named}, as [filter] says");
    notice.skipped = Some(Skipped { ts, gtid, tables: tables.into_iter().collect() });
    Ok(notice)
}
