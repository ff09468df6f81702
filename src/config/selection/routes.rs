//! `[[routes]]`: the names that tables have at the sink, and which of them share one.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{TableFilter, table_rules};
use crate::{
    config::settings::Settings,
    model::{Error, Result, TableName},
};

const SCHEMA: &str = "{schema}";
const TABLE: &str = "{table}";
/// In characters, as on a server.
const MAX_NAME_LENGTH: usize = 64;

/// Where the tables that `matcher` includes go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Route {
    matcher: Vec<String>,
    /// `{schema}` and `{table}` stand for the source's names, here and in `target-table`.
    target_schema: String,
    target_table: String,
    #[serde(flatten)]
    shard_columns: ShardColumns,
}

/// The columns that say where a merged row came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct ShardColumns {
    schema_column: Option<String>,
    table_column: Option<String>,
}

impl ShardColumns {
    /// Each column's name, with its value in the rows of `shard`.
    pub(crate) fn of<'a>(&'a self, shard: &'a TableName) -> Vec<(&'a str, &'a str)> {
        let both = [(&self.schema_column, &shard.database), (&self.table_column, &shard.table)];
        both.into_iter().filter_map(|(name, value)| Some((name.as_deref()?, &**value))).collect()
    }
}

impl Route {
    pub(super) fn load(mut given: Settings) -> Result<Self> {
        let matcher = given.take("routes.matcher").unwrap_or_default();
        let mut name = |key: &str, placeholders: &[&str]| {
            let path = format!("routes.{key}");
            let Some(name) = given.take::<String>(&path).filter(|name| !name.is_empty()) else {
                return Ok(None);
            };
            let rest =
                placeholders.iter().fold(name.clone(), |rest, known| rest.replace(known, "x"));
            let (cause, remedy) = if rest.contains(['{', '}']) {
                ("has an unknown placeholder", "only a target takes any: {schema} and {table}")
            } else if rest.chars().count() > MAX_NAME_LENGTH {
                ("is longer than 64 characters", "shorten it")
            } else if rest.contains(char::is_control) || rest.trim() != rest {
                ("has a control character, or a space at one end", "remove that")
            } else {
                return Ok(Some(name));
            };
            Err(Error::usage(format!("`{path}` {cause}"), remedy))
        };
        let route = Self {
            matcher: table_rules(matcher, "routes.matcher")?,
            target_schema: name("target-schema", &[SCHEMA, TABLE])?.unwrap_or(SCHEMA.into()),
            target_table: name("target-table", &[SCHEMA, TABLE])?.unwrap_or(TABLE.into()),
            shard_columns: ShardColumns {
                schema_column: name("schema-column", &[])?,
                table_column: name("table-column", &[])?,
            },
        };
        match &route.shard_columns {
            ShardColumns { schema_column: Some(a), table_column: Some(b) }
                if a.to_lowercase() == b.to_lowercase() =>
            {
                Err(Error::usage(
                    "`routes.schema-column` and `routes.table-column` are the same",
                    "give each a name of its own",
                ))
            }
            _ => Ok(route),
        }
    }

    /// Whether the matchers of `alike`, which all have this target, can give it two tables.
    fn merges<'a>(&self, alike: impl Iterator<Item = &'a TableFilter> + Clone) -> bool {
        let is_ambiguous = |(part, placeholder): (usize, &str)| {
            let mut names = alike.clone().flat_map(|matcher| matcher.included_names(part));
            let first = names.next();
            let is_one =
                first.is_none_or(|first| first.is_some() && names.all(|name| name == first));
            !is_one
                && ![&self.target_schema, &self.target_table]
                    .iter()
                    .any(|t| t.contains(placeholder))
        };
        self.shard_columns != ShardColumns::default()
            || [SCHEMA, TABLE].into_iter().enumerate().any(is_ambiguous)
    }
}

/// The first route that matches a table decides.
#[derive(Clone, Debug)]
pub(crate) struct Router(Arc<[Rule]>);

#[derive(Debug)]
struct Rule {
    route: Route,
    matcher: TableFilter,
    merges: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Destination<'a> {
    pub(crate) name: TableName,
    /// Present if the table is a shard of that name.
    pub(crate) shard_columns: Option<&'a ShardColumns>,
}

impl Router {
    pub(super) fn new(routes: &[Route], case_sensitive: bool) -> Result<Self> {
        let matchers = routes.iter().map(|route| TableFilter::new(&route.matcher, case_sensitive));
        let matchers: Vec<_> = matchers.collect::<Result<_>>()?;
        let rule = |(route, matcher): (&Route, &TableFilter)| {
            let alike = routes.iter().zip(&matchers).filter(|(other, _)| {
                other.target_schema == route.target_schema
                    && other.target_table == route.target_table
            });
            let merges = route.merges(alike.map(|(_, matcher)| matcher));
            Rule { route: route.clone(), matcher: matcher.clone(), merges }
        };
        Ok(Self(routes.iter().zip(&matchers).map(rule).collect()))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has_merges(&self) -> bool {
        self.0.iter().any(|rule| rule.merges)
    }

    pub(crate) fn route(&self, table: &TableName) -> Destination<'_> {
        let Some(Rule { route, merges, .. }) = self.0.iter().find(|r| r.matcher.includes(table))
        else {
            return Destination { name: table.clone(), shard_columns: None };
        };
        // In one pass, as a name may itself hold a placeholder.
        let fill = |template: &str| {
            let parts = template.split(SCHEMA).map(|part| part.replace(TABLE, &table.table));
            Vec::from_iter(parts).join(&table.database)
        };
        Destination {
            name: TableName::new(fill(&route.target_schema), fill(&route.target_table)),
            shard_columns: merges.then_some(&route.shard_columns),
        }
    }

    /// The table that this one is a shard of.
    pub(crate) fn merged_into(&self, table: &TableName) -> Option<TableName> {
        let Destination { name, shard_columns } = self.route(table);
        shard_columns.map(|_| name)
    }

    /// Whether a table's rows have to go elsewhere, or change, when it is renamed.
    pub(crate) fn strands_rows(&self, from: &TableName, to: &TableName) -> bool {
        let (old, new) = (self.route(from), self.route(to));
        match (old.shard_columns, new.shard_columns) {
            (None, None) => false,
            (Some(a), Some(b)) => old.name != new.name || a.of(from) != b.of(to),
            _ => true,
        }
    }

    /// Where a database goes as a whole: by the first route that takes any name of a table in it.
    pub(crate) fn database(&self, name: &str) -> String {
        let rule = self.0.iter().find(|rule| rule.matcher.includes_whole_database(name));
        match rule.map(|rule| &rule.route.target_schema) {
            Some(template) if !template.contains(TABLE) => template.replace(SCHEMA, name),
            _ => name.to_owned(),
        }
    }

    /// The matchers that include none of `tables`.
    pub(crate) fn idle(&self, tables: &[&TableName]) -> Vec<String> {
        let idle = self.0.iter().filter(|rule| !tables.iter().any(|t| rule.matcher.includes(t)));
        idle.map(|rule| format!("{:?}", rule.route.matcher)).collect()
    }
}
