//! What a check of either end of a feed can come to.

use crate::model::Error;

pub(crate) enum Finding {
    /// The feed cannot run.
    Problem(Error),
    Warning(Error),
}

pub(super) fn problem(cause: impl Into<String>, remedy: impl Into<String>) -> Finding {
    Finding::Problem(Error::needs_person(cause, remedy))
}

pub(crate) fn warning(cause: impl Into<String>, remedy: impl Into<String>) -> Finding {
    Finding::Warning(Error::needs_person(cause, remedy))
}
