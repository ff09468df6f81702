//! Takes in what has changed outside the binlog while a feed was down: its scope, and the tables
//! that its account can see.

use std::collections::BTreeSet;

use crate::{
    model::{Error, Event, Notice, Result, TableName},
    source::{
        Finding, Scope,
        binlog::{BinlogSource, checks::listed, state::State, tables::Backfill},
    },
};

const RESNAPSHOT: &str = "run `lakefeed resnapshot --storage SINK-URI --tables DB.TABLE`";

impl BinlogSource {
    /// Returns warnings of the tables that will differ from the source at the sink.
    pub(crate) fn rescope(
        &self,
        state: &mut State,
        before: &Scope,
        now: &Scope,
        backfill: Backfill,
    ) -> Result<Vec<Finding>> {
        let old = state.tables.clone();
        state.tables.rescope(Some(before), now, backfill);
        let tables = || old.catalog().base_tables();
        // A table that goes elsewhere now is another one at the sink.
        let (staying, leaving): (Vec<_>, Vec<_>) = tables()
            .filter(|table| old.is_at_sink(table, before.unnarrowed()))
            .partition(|table| {
                old.is_in(table, now) && before.router.route(table) == now.router.route(table)
            });
        let is_read = |table: &&TableName| state.tables.snapshots().contains_key(*table);
        let name_at_sink = |table: &TableName| before.router.route(table).name;
        let fed = BTreeSet::from_iter(staying.iter().copied().map(name_at_sink));
        let (shards, leaving): (Vec<_>, Vec<_>) =
            leaving.into_iter().partition(|table| fed.contains(&name_at_sink(table)));
        let joining =
            tables().filter(|table| old.is_in(table, now) && !old.goes_on(table, before, now));
        let unread = listed(joining.filter(|table| !is_read(table)));

        let replaced = staying.into_iter().filter(is_read).cloned().collect();
        state.open_gaps(Event::Settings, replaced);
        // Without routes, a lake sees from its settings which tables have left.
        if !(before.router.is_empty() && now.router.is_empty()) {
            let routed = leaving.into_iter().map(name_at_sink).collect();
            state.announce(Notice { routed, ..Notice::new(Event::LeftOut, state.ts, Vec::new()) });
        }

        let Some(server) = self.server() else { return Ok(Vec::new()) };
        // Most were created further on in the binlog, which calls their snapshots off again.
        let visible = server.tables(&mut server.connection()?)?;
        for table in visible.iter().filter(|table| !table.is_view) {
            state.tables.notice(&table.name, now);
        }
        let unread = unread.map(|names| {
            let cause = format!("{names}: joining the feed with no snapshot, as it takes none");
            Error::usage(cause, format!("for all rows as they are now, {RESNAPSHOT}"))
        });
        let shards = listed(shards.into_iter()).map(|names| {
            let cause = format!("{names}: leaving a merged table, which keeps the earlier rows");
            Error::usage(cause, format!("to take them out, {RESNAPSHOT} for the merged table"))
        });
        Ok(unread.into_iter().chain(shards).map(Finding::Warning).collect())
    }
}
