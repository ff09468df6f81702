//! The variables by which each cloud's tools are set up. `object_store` panics on text that does
//! not fit in a URL or a header, so what goes there is checked first.

use crate::model::{Error, Result};

/// An empty variable counts as none.
pub(in crate::store) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// With no slash at its end.
pub(in crate::store) fn address(name: &str) -> Result<Option<String>> {
    let checked = |text: String| {
        crate::config::plain_address(&text).ok_or_else(|| {
            Error::usage(
                format!("{name} is not a plain http:// or https:// address"),
                "correct the variable, or unset it",
            )
        })
    };
    variable(name).map(checked).transpose()
}

/// Whether `text` can be a part of a host name or of a path as it is.
pub(in crate::store) fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}
