//! How much some data files hold.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::record::DataEntry;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Totals {
    pub(crate) files: u64,
    pub(crate) rows: u64,
    pub(crate) bytes: u64,
}

impl Totals {
    pub(crate) fn of(file: &DataEntry) -> Self {
        Self { files: 1, rows: file.rows, bytes: file.bytes }
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            files: a.files + b.files,
            rows: a.rows + b.rows,
            bytes: a.bytes + b.bytes,
        })
    }
}
