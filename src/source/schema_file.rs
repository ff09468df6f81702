//! The file at `--schema-file`: the output of `mysqldump --no-data`.

use std::path::Path;

use crate::{
    config,
    model::{Error, Result},
    sql::{Catalog, Dialect},
};

/// Room for the definitions of well over 100,000 tables.
const MAX_MIB: u64 = 512;

/// Its text, and what that defines.
pub(super) fn read(path: &Path, dialect: Dialect) -> Result<(String, Catalog)> {
    let text = config::read_text_file(path, "schema file", MAX_MIB)?;
    let catalog = Catalog::load_dump(&text, dialect).map_err(|problem| unusable(path, problem))?;
    Ok((text, catalog))
}

pub(super) fn unusable(path: &Path, problem: impl Into<String>) -> Error {
    Error::usage(problem, "make it with `mysqldump --no-data --databases …`").at(path.display())
}
