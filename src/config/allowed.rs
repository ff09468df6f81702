//! What the service's operator lets API callers name.

use std::path::PathBuf;

use super::{StoreUri, access};
use crate::model::Result;

#[derive(Debug, Default)]
pub(crate) struct Allowed {
    /// Directories, each with all that is below it, or single files.
    pub(crate) paths: Vec<PathBuf>,
    /// A `*` at the end stands for any rest.
    pub(crate) variables: Vec<String>,
    /// The server's own stores, even if they lie under one of `paths`.
    pub(crate) reserved: Vec<StoreUri>,
}

impl Allowed {
    /// For the whole process, and for good.
    pub(crate) fn confine(self) -> Result<()> {
        let reserved = self.reserved.iter().map(StoreUri::place).collect();
        access::confine(&self.paths, self.variables, reserved)
    }
}
