//! Reads a [`Selection`] from the settings.

use super::{EventFilter, Mask, MaskKeys, Route, Selection, table_rules};
use crate::{config::settings::Settings, model::Result};

impl Selection {
    pub(in crate::config) fn load(given: &mut Settings, keys: &MaskKeys) -> Result<Self> {
        let default = Self::default();
        let rules = given.take::<Vec<_>>("filter.rules").filter(|rules| !rules.is_empty());
        let forced = given.take("force-replicate").unwrap_or(false);
        let event_filters =
            given.take_entries("filter.event-filters").into_iter().map(event_filter);
        let mut selection = Self {
            rules: table_rules(rules.unwrap_or(default.rules), "filter.rules")?,
            case_sensitive: given.take("case-sensitive").unwrap_or(default.case_sensitive),
            ignore_ineligible_table: given.take("ignore-ineligible-table").unwrap_or(false)
                && !forced,
            event_filters: event_filters.collect::<Result<_>>()?,
            sql_mode: given.take("sql-mode").unwrap_or(default.sql_mode),
            routes: given
                .take_entries("routes")
                .into_iter()
                .map(Route::load)
                .collect::<Result<_>>()?,
            masks: given
                .take_entries("masks")
                .into_iter()
                .map(Mask::load)
                .collect::<Result<_>>()?,
            mask_key_fingerprint: None,
            narrowed_by: Vec::new(),
        };
        let key = keys.current.as_ref().filter(|_| selection.needs_mask_key());
        selection.mask_key_fingerprint = key.map(|key| key.fingerprint().to_owned());
        Ok(selection)
    }
}

fn event_filter(mut given: Settings) -> Result<EventFilter> {
    let path = |name: &str| format!("filter.event-filters.{name}");
    let mut list = |name| given.take::<Vec<_>>(&path(name)).unwrap_or_default();
    let matcher = table_rules(list("matcher"), &path("matcher"))?;
    let (ignore_event, ignore_sql) = (list("ignore-event"), list("ignore-sql"));
    let mut condition =
        |name| given.take(&path(name)).filter(|sql: &String| !sql.trim().is_empty());
    Ok(EventFilter {
        matcher,
        ignore_event,
        ignore_sql,
        ignore_insert_value_expr: condition("ignore-insert-value-expr"),
        ignore_delete_value_expr: condition("ignore-delete-value-expr"),
        ignore_update_old_value_expr: condition("ignore-update-old-value-expr"),
        ignore_update_new_value_expr: condition("ignore-update-new-value-expr"),
    })
}
