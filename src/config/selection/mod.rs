//! Which tables and events a feed exports, under what names and with what masks. Stored in the
//! lake, so that a replay selects alike.

mod filter;
mod load;
mod mask_keys;
mod masks;
mod pattern;
mod routes;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Output;
use crate::model::Result;
pub(crate) use filter::{ColumnFilter, TableFilter};
pub(super) use filter::{column_rules, expand, table_rules};
pub(crate) use mask_keys::{MaskKey, MaskKeys};
pub(crate) use masks::{Mask, MaskMethod, MaskRule, Masks};
pub(crate) use routes::{Route, Router};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Selection {
    /// Table rules. The last that matches a table decides.
    pub(crate) rules: Vec<String>,
    /// Whether letter case counts in table rules and matchers.
    pub(crate) case_sensitive: bool,
    /// Whether tables with no primary key and no NOT NULL unique key are left out.
    pub(crate) ignore_ineligible_table: bool,
    pub(crate) event_filters: Vec<EventFilter>,
    /// The mode under which the event filters' expressions are read.
    pub(crate) sql_mode: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) routes: Vec<Route>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) masks: Vec<Mask>,
    /// Of the key, if a mask needs one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) mask_key_fingerprint: Option<String>,
    /// The filters of later settings. A feed obeys them too while it catches up under these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) narrowed_by: Vec<Narrowing>,
}

/// The part of a [`Selection`] that leaves out whole tables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Narrowing {
    pub(crate) rules: Vec<String>,
    pub(crate) case_sensitive: bool,
    pub(crate) ignore_ineligible_table: bool,
}

impl Default for Selection {
    fn default() -> Self {
        Self {
            rules: vec!["*.*".to_owned()],
            case_sensitive: false,
            ignore_ineligible_table: false,
            event_filters: Vec::new(),
            sql_mode: String::new(),
            routes: Vec::new(),
            masks: Vec::new(),
            mask_key_fingerprint: None,
            narrowed_by: Vec::new(),
        }
    }
}

impl Selection {
    /// What a lake lacks that is written under these settings. Masks give their own warnings.
    pub(crate) fn losses(&self, output: &Output) -> Vec<&'static str> {
        let losses = [
            (!self.event_filters.is_empty(), "any row changes that the event filters leave out"),
            (!output.column_selectors.is_empty(), "the columns that the selectors leave out"),
            (self.ignore_ineligible_table, "tables without a key (ignore-ineligible-table)"),
            (!output.keeps_old_keys(), "tables that have changed (output-raw-change-event)"),
        ];
        losses.into_iter().filter_map(|(applies, loss)| applies.then_some(loss)).collect()
    }

    /// Without the tables that `next` leaves out. With that on record, a table gets a snapshot even
    /// if it joins again before `next` has come into force. Under routes it leaves none out, since a
    /// lake could not tell from the record which of its tables lack changes.
    pub(crate) fn narrowed_to(&self, next: &Self) -> Self {
        let [own, next] = [self, next].map(|of| Narrowing {
            rules: of.rules.clone(),
            case_sensitive: of.case_sensitive,
            ignore_ineligible_table: of.ignore_ineligible_table,
        });
        let mut narrowed = self.clone();
        if next != own && self.routes.is_empty() && !self.narrowed_by.contains(&next) {
            narrowed.narrowed_by.push(next);
        }
        narrowed
    }

    pub(crate) fn table_filter(&self) -> Result<TableFilter> {
        TableFilter::new(&self.rules, self.case_sensitive)
    }

    /// Its own and those that narrow it. A table must be in all.
    pub(crate) fn table_filters(&self) -> Result<Vec<TableFilter>> {
        let later =
            self.narrowed_by.iter().map(|of| TableFilter::new(&of.rules, of.case_sensitive));
        [self.table_filter()].into_iter().chain(later).collect()
    }

    pub(crate) fn skips_keyless(&self) -> bool {
        self.ignore_ineligible_table || self.narrowed_by.iter().any(|of| of.ignore_ineligible_table)
    }

    pub(crate) fn router(&self) -> Result<Router> {
        Router::new(&self.routes, self.case_sensitive)
    }

    pub(crate) fn mask_rules(&self) -> Result<Masks> {
        Masks::new(&self.masks, self.case_sensitive)
    }

    pub(crate) fn needs_mask_key(&self) -> bool {
        self.masks.iter().any(|mask| mask.method.needs_key())
    }

    pub(crate) fn forget_masks_unless_keyed(&mut self, keys: &MaskKeys) {
        if keys.require(self.mask_key_fingerprint.as_deref()).is_err() {
            self.masks.retain(|mask| !mask.method.needs_key());
        }
    }

    /// Whether it has routes or masks.
    pub(crate) fn reshapes(&self) -> bool {
        !self.routes.is_empty() || !self.masks.is_empty()
    }
}

/// Events to leave out of the tables that `matcher` includes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct EventFilter {
    pub(crate) matcher: Vec<String>,
    /// Names of kinds of event, such as `delete` or `drop table`.
    pub(crate) ignore_event: Vec<String>,
    /// Regular expressions, tried on the text of DDL statements.
    pub(crate) ignore_sql: Vec<String>,
    pub(crate) ignore_insert_value_expr: Option<String>,
    pub(crate) ignore_delete_value_expr: Option<String>,
    pub(crate) ignore_update_old_value_expr: Option<String>,
    pub(crate) ignore_update_new_value_expr: Option<String>,
}
