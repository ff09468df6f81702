//! What a feed that an API caller defines may use of the server's machine.
//!
//! Whatever names a path, a variable, a store or a cloud's endpoint passes this gate while it is
//! parsed. So what the operator's own flags name, which is parsed before [`confine`],
//! stays free, as does every command that never confines.

mod paths;
mod variables;

use std::{path::PathBuf, sync::OnceLock};

use crate::model::{Error, Result};
pub(crate) use paths::allowed_path;
pub(super) use paths::{allowed_glob, named_path, real_path, unreserved};
pub(super) use variables::{
    default_variable, is_variable_name, named_variable, permits, variable_holding,
};

static GATE: OnceLock<Gate> = OnceLock::new();

struct Gate {
    paths: paths::Paths,
    variables: variables::Variables,
}

/// `reserved` are the places of stores.
pub(super) fn confine(
    paths: &[PathBuf],
    variables: Vec<String>,
    reserved: Vec<PathBuf>,
) -> Result<()> {
    let gate = Gate {
        paths: paths::Paths::new(paths, reserved)?,
        variables: variables::Variables::new(variables)?,
    };
    GATE.set(gate).map_err(|_| Error::internal("the process is confined already"))
}

pub(super) fn is_confined() -> bool {
    GATE.get().is_some()
}
