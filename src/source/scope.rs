//! Which tables are wanted, by their names and keys alone, and which of them need a snapshot
//! because of routes and masks.

use crate::{
    config::{MaskMethod, Masks, Router, Selection, TableFilter},
    model::{Result, TableName, TableSchema},
};

/// The tables that a feed is asked to export.
#[derive(Clone)]
pub(crate) struct Scope {
    filters: Vec<TableFilter>,
    skips_keyless: bool,
    /// The matchers of the event filters.
    filtered: Vec<TableFilter>,
    pub(super) router: Router,
    masks: Masks,
    mask_key_fingerprint: Option<String>,
    unnarrowed: Option<Box<Self>>,
}

impl Scope {
    pub(crate) fn new(selection: &Selection) -> Result<Self> {
        let own = Self {
            filters: vec![selection.table_filter()?],
            skips_keyless: selection.ignore_ineligible_table,
            filtered: (selection.event_filters.iter())
                .map(|entry| TableFilter::new(&entry.matcher, selection.case_sensitive))
                .collect::<Result<_>>()?,
            router: selection.router()?,
            masks: selection.mask_rules()?,
            mask_key_fingerprint: selection.mask_key_fingerprint.clone(),
            unnarrowed: None,
        };
        Ok(Self {
            filters: selection.table_filters()?,
            skips_keyless: selection.skips_keyless(),
            unnarrowed: (!selection.narrowed_by.is_empty()).then(|| own.clone().into()),
            ..own
        })
    }

    /// As it was before later settings left tables out ahead of their time.
    pub(super) fn unnarrowed(&self) -> &Self {
        self.unnarrowed.as_deref().unwrap_or(self)
    }

    /// Whether the table's rows go to the same place under `other`, and are masked alike.
    pub(super) fn treats_alike(
        &self,
        other: &Self,
        table: &TableName,
        schema: Option<&TableSchema>,
    ) -> bool {
        let columns =
            || schema.iter().flat_map(|schema| &schema.columns).map(|column| &*column.name);
        let methods = self.masks.methods(table, columns());
        self.router.route(table) == other.router.route(table)
            && methods == other.masks.methods(table, columns())
            && (self.mask_key_fingerprint == other.mask_key_fingerprint
                || !methods.into_iter().flatten().any(MaskMethod::needs_key))
    }

    pub(super) fn has_masks(&self) -> bool {
        !self.masks.rules().is_empty()
    }

    /// Whether it is a shard whose truncation calls for a snapshot. Under an event filter the
    /// merged table may be meant to keep rows that the source has not.
    pub(super) fn refills(&self, table: &TableName) -> bool {
        self.router.merged_into(table).is_some()
            && !self.filtered.iter().any(|matcher| matcher.includes(table))
    }

    pub(crate) fn names(&self, table: &TableName) -> bool {
        self.filters.iter().all(|filter| filter.includes(table))
    }

    pub(crate) fn names_database(&self, database: &str) -> bool {
        self.filters.iter().all(|filter| filter.includes_database(database))
    }

    /// The rules that include tables, but none of these.
    pub(super) fn idle_rules(&self, tables: &[&TableName]) -> Vec<&str> {
        self.filters.iter().flat_map(|filter| filter.idle_rules(tables)).collect()
    }

    pub(crate) fn includes(&self, table: &TableName, schema: Option<&TableSchema>) -> bool {
        self.names(table)
            && !(self.skips_keyless && schema.is_some_and(|s| s.handle_key.is_empty()))
    }
}
