//! The paths and stores that a caller may name. A refusal does not repeat the path, which may be a
//! secret in the wrong place, and does not tell whether it exists.

use std::path::{self, Component, Path, PathBuf};

use super::GATE;
use crate::model::{Error, Result};

pub(super) struct Paths {
    /// As the operator spelled them.
    spelled: Vec<PathBuf>,
    /// The same, with links followed.
    real: Vec<PathBuf>,
    /// Absolute for a directory, and relative for a bucket and its prefix. Endpoints are left out,
    /// since one service can have many addresses.
    reserved: Vec<PathBuf>,
}

pub(crate) fn allowed_path(path: &Path) -> Result<()> {
    GATE.get().map_or(Ok(()), |gate| gate.paths.admit(path))
}

pub(in crate::config) fn named_path(path: impl Into<PathBuf>) -> Result<PathBuf> {
    let path = path.into();
    allowed_path(&path).map(|()| path)
}

/// To `glob`, a pattern that starts with a dot matches `..` too.
pub(in crate::config) fn allowed_glob(pattern: &Path) -> Result<()> {
    let may_climb = |part: Component| {
        let part = part.as_os_str().to_string_lossy();
        part.starts_with('.') && part.contains(['*', '?', '['])
    };
    match GATE.get() {
        Some(gate) if pattern.components().any(may_climb) => Err(gate.paths.refusal()),
        _ => allowed_path(pattern),
    }
}

/// A store owns all that is below it, so it may not hold a reserved one either.
pub(in crate::config) fn unreserved(place: &Path) -> Result<()> {
    let overlaps = |own: &PathBuf| own.starts_with(place) || place.starts_with(own);
    match GATE.get() {
        Some(gate) if gate.paths.reserved.iter().any(overlaps) => Err(taken()),
        _ => Ok(()),
    }
}

/// Absolute, with the links followed in the part that exists.
pub(in crate::config) fn real_path(path: &Path) -> Option<PathBuf> {
    let path = path::absolute(path).ok()?;
    // A link that leads nowhere yet counts as existing, and has no real path.
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?))
}

impl Paths {
    pub(super) fn new(allowed: &[PathBuf], reserved: Vec<PathBuf>) -> Result<Self> {
        let (mut spelled, mut real) = (Vec::new(), Vec::new());
        for path in allowed {
            let both = path::absolute(path).ok().zip(real_path(path)).ok_or_else(|| {
                Error::usage(
                    format!("--allow-path '{}' leads nowhere", path.display()),
                    "give the path of a directory or a file",
                )
            })?;
            spelled.push(both.0);
            real.push(both.1);
        }
        Ok(Self { spelled, real, reserved })
    }

    fn admit(&self, path: &Path) -> Result<()> {
        let whole = path::absolute(path).map_err(|_| self.refusal())?;
        // By its spelling first, so that nothing outside is even looked at.
        let is_inside = !whole.components().any(|part| part == Component::ParentDir)
            && self.spelled.iter().chain(&self.real).any(|root| whole.starts_with(root));
        match is_inside.then(|| real_path(&whole)).flatten() {
            Some(real) if self.reserved.iter().any(|own| real.starts_with(own)) => Err(taken()),
            Some(real) if self.real.iter().any(|root| real.starts_with(root)) => Ok(()),
            _ => Err(self.refusal()),
        }
    }

    fn refusal(&self) -> Error {
        let roots = Vec::from_iter(self.spelled.iter().map(|root| root.display().to_string()));
        let ask = "have the server's operator add it with --allow-path";
        let remedy = match roots.is_empty() {
            true => ask.to_owned(),
            false => format!("name one under {}, with no `..`, or {ask}", roots.join(" or ")),
        };
        Error::usage("the server does not allow this path", remedy)
    }
}

fn taken() -> Error {
    Error::usage(
        "it overlaps the store in which the server keeps its state",
        "choose a place that is neither inside the server's --state nor around it",
    )
}
