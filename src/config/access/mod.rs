//! What a feed that an API caller defines may use of the server's machine.
//!
//! Whatever names a path, a variable, a store or a cloud's endpoint passes this gate while it is
//! parsed. So what the operator's own flags name, which is parsed before [`Allowed::confine`],
//! stays free, as does every command that never confines.

mod identity;
mod paths;
mod variables;

use std::{path::PathBuf, sync::OnceLock};

use super::StoreUri;
use crate::model::{Error, Result};
pub(super) use identity::{admit_aws_endpoint, admit_identity};
pub(crate) use paths::allowed_path;
pub(super) use paths::{admit_place, allowed_glob, named_path, real_path};
pub(super) use variables::{
    default_variable, is_variable_name, named_variable, permits, variable_holding,
};

static GATE: OnceLock<Gate> = OnceLock::new();

/// What the operator lets callers name.
#[derive(Debug, Default)]
pub(crate) struct Allowed {
    /// Directories, each with all that is below it, or single files.
    pub(crate) paths: Vec<PathBuf>,
    /// A `*` at the end stands for any rest.
    pub(crate) variables: Vec<String>,
    /// The server's own stores, even if they lie under one of `paths`.
    pub(crate) reserved: Vec<StoreUri>,
}

struct Gate {
    paths: paths::Paths,
    variables: variables::Variables,
}

impl Allowed {
    /// For the whole process, and for good.
    pub(crate) fn confine(self) -> Result<()> {
        let gate = Gate {
            paths: paths::Paths::new(&self.paths, &self.reserved)?,
            variables: variables::Variables::new(self.variables)?,
        };
        GATE.set(gate).map_err(|_| Error::internal("the process is confined already"))
    }
}
