//! What comes of changing each key for a feed that exists, for the docs and their test.

use super::keys::Key;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Change {
    Free,
    NewVersion,
    Refused,
}

/// A table's first row that has the key, or `*`, decides. A key with no row is free to change, and
/// applies at once. A test holds each honoured key to what the feed does.
#[rustfmt::skip]
const CHANGES: &[(&str, &str, Change, &str)] = &[
    ("", "case-sensitive ignore-ineligible-table force-replicate", Change::Free, FILTERS_TABLES),
    ("", "sql-mode", Change::Free, AFTER_LAST_ROW),
    ("filter", "rules", Change::Free, FILTERS_TABLES),
    ("filter.event-filters", "*", Change::Free, AFTER_LAST_ROW),
    ("routes", "*", Change::NewVersion, TREATS_OTHERWISE),
    ("masks", "*", Change::NewVersion, TREATS_OTHERWISE),
    ("masking", "key-env key-file", Change::NewVersion, "If the key is another one. It is refused unless the old one is given too; tables that the key masks get a snapshot"),
    ("sink", "transaction-atomicity encoder-concurrency safe-mode schema-registry debezium-disable-schema", Change::Free, ""),
    ("sink", "*", Change::NewVersion, ""),
    ("sink.column-selectors", "*", Change::NewVersion, "Earlier rows lack a column that is let in, until a resnapshot"),
    ("sink.csv", "*", Change::NewVersion, ""),
    ("sink.parquet", "*", Change::NewVersion, ""),
    ("sink.cloud-storage-config", "output-raw-change-event output-column-id", Change::NewVersion, ""),
    ("sink.kafka-config.codec-config", "enable-tidb-extension", Change::NewVersion, ""),
    ("sink.kafka-config", "partition-num", Change::Free, MOVES_ROWS),
    ("sink.kafka-config", "checkpoint-topic", Change::Free, "Another topic is another feed, which begins anew"),
    ("sink.dispatchers", "*", Change::Free, MOVES_ROWS),
    ("consistent", "level storage", Change::Refused, "While the sink is behind the log, since only the log knows where the source goes on; and for a prefix that is not empty. [Otherwise free](redo.md#changing-a-feed)"),
];
const AFTER_LAST_ROW: &str = "Applies after the last published row";
const MOVES_ROWS: &str = "A row's later changes may go to another partition than its earlier ones";
const FILTERS_TABLES: &str =
    "Tables that are left out go at once, and those that join get a snapshot";
const TREATS_OTHERWISE: &str = "A table that is now treated otherwise also gets a snapshot";

impl Key {
    /// With a remark, which may be empty.
    pub(super) fn on_change(&self) -> (Change, &'static str) {
        let has_key = |names: &str| names == "*" || names.split(' ').any(|name| name == self.name);
        let row = CHANGES.iter().find(|(table, names, ..)| *table == self.table && has_key(names));
        row.map_or((Change::Free, ""), |&(_, _, change, remark)| (change, remark))
    }
}
