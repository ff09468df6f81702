//! `[[masks]]`: which columns are masked, and how.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ColumnFilter, TableFilter, column_rules, table_rules};
use crate::{
    config::settings::Settings,
    model::{Result, TableName},
};

/// How to mask these columns of the tables that `matcher` includes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Mask {
    pub(crate) matcher: Vec<String>,
    /// Patterns for one name. The last that matches a column decides.
    pub(crate) columns: Vec<String>,
    pub(crate) method: MaskMethod,
    /// Whether a pattern may match no column.
    pub(crate) optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum MaskMethod {
    Redact,
    Hash,
    Encrypt,
}

impl MaskMethod {
    pub(crate) fn needs_key(self) -> bool {
        self != Self::Redact
    }
}

/// What a column then is, as in "it is hashed".
impl fmt::Display for MaskMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Redact => "redacted",
            Self::Hash => "hashed",
            Self::Encrypt => "encrypted",
        })
    }
}

impl Mask {
    pub(super) fn load(mut given: Settings) -> Result<Self> {
        let (matcher, columns) = ("masks.matcher", "masks.columns");
        Ok(Self {
            matcher: table_rules(given.take(matcher).unwrap_or_default(), matcher)?,
            columns: column_rules(given.take(columns).unwrap_or_default(), columns)?,
            method: match given.take::<String>("masks.method").as_deref() {
                Some("hash") => MaskMethod::Hash,
                Some("encrypt") => MaskMethod::Encrypt,
                _ => MaskMethod::Redact,
            },
            optional: given.take("masks.optional").unwrap_or(false),
        })
    }
}

/// The first mask that matches a column decides.
#[derive(Clone, Debug)]
pub(crate) struct Masks(Arc<[MaskRule]>);

#[derive(Debug)]
pub(crate) struct MaskRule {
    pub(crate) mask: Mask,
    pub(crate) matcher: TableFilter,
    pub(crate) columns: ColumnFilter,
}

impl Masks {
    pub(super) fn new(masks: &[Mask], case_sensitive: bool) -> Result<Self> {
        let rule = |mask: &Mask| {
            let matcher = TableFilter::new(&mask.matcher, case_sensitive)?;
            Ok(MaskRule { mask: mask.clone(), matcher, columns: ColumnFilter::new(&mask.columns)? })
        };
        masks.iter().map(rule).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn rules(&self) -> &[MaskRule] {
        &self.0
    }

    /// One for each of the table's `columns`.
    pub(crate) fn methods<'a>(
        &self,
        table: &TableName,
        columns: impl IntoIterator<Item = &'a str>,
    ) -> Vec<Option<MaskMethod>> {
        let covers = |rule: &&MaskRule| {
            rule.matcher.includes(table) || table.originals().any(|t| rule.matcher.includes(&t))
        };
        let rules = Vec::from_iter(self.0.iter().filter(covers));
        let method = |column| {
            rules.iter().find(|rule| rule.columns.includes(column)).map(|rule| rule.mask.method)
        };
        columns.into_iter().map(method).collect()
    }
}
