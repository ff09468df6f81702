//! Keeps secrets out of what the service stores and shows: a reference stands for each.

mod positions;
mod reference;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Secret, uri};
use crate::model::Result;
pub(super) use positions::{Rewrite, is_secret};

const MASK: &str = "xxxxx";

/// A URI in which each secret is a reference: `${env:NAME}` or `${file:/path}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct StoredUri(String);

impl StoredUri {
    /// A secret that an allowed variable holds becomes a reference to it. Any other is refused.
    pub(crate) fn new(text: &str) -> Result<Self> {
        Rewrite::Refer.uri(text).map(Self)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Reads the variables and files as they are now.
    pub(crate) fn resolve(&self) -> Result<Secret> {
        Rewrite::Resolve.uri(&self.0).map(Secret::new)
    }
}

/// Only the scheme is left of a URI in which the secrets cannot be told from the rest.
pub(crate) fn masked_uri(text: &str) -> String {
    Rewrite::Mask.uri(text).unwrap_or_else(|_| match uri::split_scheme(text) {
        Some((scheme, _)) if scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+') => {
            format!("{scheme}://{MASK}")
        }
        _ => MASK.to_owned(),
    })
}
