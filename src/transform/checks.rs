//! The ways in which a masked value could still get out, and what routes and masks lose.

use std::{slice, sync::Arc};

use super::{
    Transform,
    mask::{Methods, keeps_spelling},
};
use crate::{
    config::{ColumnFilter, MaskMethod, MaskRule},
    model::{Column, Error, Result, TableSchema},
    sql::{Definition, quote_name, same_name},
};

const ALLOW: &str = "correct it; if the column is yet to come, set `optional = true` in that entry";

impl Transform {
    /// For the start of a feed, with the tables that it knows. Returns warnings. Only new masks
    /// must match something, since a masked column may have been dropped since.
    pub(crate) fn check(
        &self,
        tables: &[Arc<TableSchema>],
        before: Option<&Self>,
    ) -> Result<Vec<Error>> {
        for schema in tables {
            self.check_table(schema)?;
        }
        if before.is_none() && self.reshapes() {
            self.map_tables(tables)?;
        }
        let mut warnings = self.losses();
        for rule in self.masks.rules().iter().filter(|rule| !rule.mask.optional) {
            let is_new =
                before.is_none_or(|b| b.masks.rules().iter().all(|old| old.mask != rule.mask));
            match self.check_rule(rule, tables) {
                Err(error) if is_new => return Err(error),
                outcome => warnings.extend(outcome.unwrap_or_else(Some)),
            }
        }
        let names = Vec::from_iter(tables.iter().map(|schema| &schema.name));
        warnings.extend(self.router.idle(&names).into_iter().map(|matcher| {
            let cause = format!("the route of {matcher} matches no table that is known so far");
            Error::usage(cause, "check it for a typing mistake")
        }));
        Ok(warnings)
    }

    fn check_rule(&self, rule: &MaskRule, tables: &[Arc<TableSchema>]) -> Result<Option<Error>> {
        let matched = tables.iter().filter(|schema| rule.matcher.includes(&schema.name));
        let matched = Vec::from_iter(matched.map(|schema| &**schema));
        if !matched.is_empty() {
            return require_columns(rule, &matched).map(|()| None);
        }
        let cause =
            format!("the mask of {:?} matches no table that is known so far", rule.mask.matcher);
        // `*` matches in any table, so it is no sign of which one was meant.
        let telling =
            rule.mask.columns.iter().filter(|text| *text != "*" && !text.starts_with('!'));
        let telling = telling.map(|pattern| ColumnFilter::new(slice::from_ref(pattern)));
        let telling = telling.collect::<Result<Vec<_>>>()?;
        let is_named =
            |name| rule.columns.includes(name) && telling.iter().any(|one| one.includes(name));
        for schema in tables {
            let methods = self.masks.methods(&schema.name, schema.columns.iter().map(|c| &*c.name));
            let mut clear =
                schema.columns.iter().zip(methods).filter(|(_, method)| method.is_none());
            if let Some((column, _)) = clear.find(|(column, _)| is_named(&column.name)) {
                let (table, column) = (&schema.name, quote_name(&column.name));
                return Err(Error::usage(
                    format!("{cause}, and {table} has {column} unmasked"),
                    ALLOW,
                ));
            }
        }
        Ok(Some(Error::usage(cause, "check it for a typing mistake; it takes the source's names")))
    }

    /// For a table that the feed did not know at its start, and that a mask names in full.
    pub(super) fn check_newcomer(&self, source: &TableSchema) -> Result<()> {
        let rules = self.masks.rules().iter().filter(|rule| !rule.mask.optional);
        let mut naming =
            rules.filter(|rule| rule.matcher.is_literal() && rule.matcher.includes(&source.name));
        naming.try_for_each(|rule| require_columns(rule, &[source])).map_err(|e| e.at(&source.name))
    }

    pub(super) fn check_masks(&self, source: &TableSchema, methods: &Methods) -> Result<()> {
        if let Some(&at) =
            source.handle_key.iter().find(|at| methods[**at] == Some(MaskMethod::Redact))
        {
            return Err(Error::usage(
                format!(
                    "the key column {} cannot be redacted",
                    quote_name(&source.columns[at].name)
                ),
                "give it the method 'hash' or 'encrypt', which keep rows apart",
            ));
        }
        let definition = Definition::of(source);
        let all = Vec::from_iter(definition.column_names());
        let masked = all.iter().zip(self.masks.methods(&source.name, all.iter().copied()));
        let masked = Vec::from_iter(masked.filter_map(|(name, m)| m.map(|_| (*name).to_owned())));
        let derived = definition.derived_from(&masked);
        for (column, _) in source.columns.iter().zip(methods).filter(|(_, method)| method.is_none())
        {
            let mut parents = definition.references().filter(|(own, ..)| *own == column.name);
            let why = match parents
                .find(|(_, parent, theirs)| self.masks.methods(parent, [*theirs])[0].is_some())
            {
                Some((_, parent, theirs)) => {
                    format!("refers to {parent}.{}, which is masked", quote_name(theirs))
                }
                None if derived.contains(&column.name) => {
                    "is worked out from a masked column".to_owned()
                }
                None => continue,
            };
            return Err(Error::usage(
                format!("{} is not masked, and {why}", quote_name(&column.name)),
                "mask it too, or leave it out with a column selector",
            ));
        }
        Ok(())
    }

    /// A column must stay masked as it was when it or its table is renamed. Unless ids can be
    /// trusted, one that goes while another comes may have been renamed.
    pub(super) fn check_change(
        &self,
        before: &TableSchema,
        after: &TableSchema,
        by_id: bool,
    ) -> Result<()> {
        let with_methods = |schema: &TableSchema| {
            let methods = self.masks.methods(&schema.name, schema.columns.iter().map(|c| &*c.name));
            Vec::from_iter(schema.columns.iter().cloned().zip(methods))
        };
        let (old, new) = (with_methods(before), with_methods(after));
        let is_same = |a: &Column, b: &Column| match by_id {
            true => a.id == b.id,
            false => same_name(&a.name, &b.name),
        };
        let is_new = |column| !old.iter().any(|(old, _)| is_same(old, column));
        let stranger =
            new.iter().find(|(column, method)| !by_id && method.is_none() && is_new(column));
        for (was, method) in &old {
            let heir = new.iter().find(|(column, _)| is_same(was, column));
            let Some((column, now)) = heir.or(stranger.filter(|_| method.is_some())) else {
                continue;
            };
            let name = format!("{}.{}", after.name, quote_name(&column.name));
            if method != now {
                let [method, now] =
                    [method, now].map(|m| m.map_or("not masked".into(), |m| m.to_string()));
                let (was, verb) =
                    (quote_name(&was.name), if heir.is_some() { "is" } else { "may be" });
                return Err(Error::needs_person(
                    format!(
                        "{}.{was}, which is {method}, {verb} renamed to {name}, which is {now}",
                        before.name
                    ),
                    "mask both names alike: add a [[masks]] entry with `optional = true`",
                ));
            }
            if method.is_some_and(MaskMethod::needs_key) && !keeps_spelling(&was.ty, &column.ty) {
                tracing::warn!(
                    "{name} has a new type, so its earlier masked values may not match later ones"
                );
            }
        }
        Ok(())
    }

    /// What no restore can bring back.
    fn losses(&self) -> Vec<Error> {
        let masks = self.masks.rules().iter().map(|rule| &rule.mask);
        let for_good = masks.filter(|mask| mask.method != MaskMethod::Encrypt).map(|mask| {
            Error::usage(
                format!(
                    "a restore cannot bring back {:?} of {:?}, which are {}",
                    mask.columns, mask.matcher, mask.method
                ),
                "if it has to, use the method 'encrypt'",
            )
        });
        let merges = self.router.has_merges().then(|| {
            Error::usage(
                "a restore cannot bring back merged shards, only the table that they are merged into",
                "if it has to, keep a lake without routes as well",
            )
        });
        for_good.chain(merges).collect()
    }
}

/// Each pattern must match some column, exported or not.
fn require_columns(rule: &MaskRule, tables: &[&TableSchema]) -> Result<()> {
    for pattern in rule.mask.columns.iter().filter(|pattern| !pattern.starts_with('!')) {
        let filter = ColumnFilter::new(slice::from_ref(pattern))?;
        let is_exported =
            |table: &&TableSchema| table.columns.iter().any(|c| filter.includes(&c.name));
        let is_defined =
            |table: &&TableSchema| Definition::of(table).column_names().any(|c| filter.includes(c));
        if !tables.iter().any(is_exported) && !tables.iter().any(is_defined) {
            let cause =
                format!("'{pattern}' in the mask of {:?} matches no column", rule.mask.matcher);
            return Err(Error::usage(cause, ALLOW));
        }
    }
    Ok(())
}
