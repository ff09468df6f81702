//! The environment variables that a caller may have read.

use std::env::{self, VarError};

use super::GATE;
use crate::model::{Error, Result};

pub(super) struct Variables(Vec<String>);

impl Variables {
    pub(super) fn new(patterns: Vec<String>) -> Result<Self> {
        let is_sound = |pattern: &String| {
            pattern == "*" || is_variable_name(pattern.strip_suffix('*').unwrap_or(pattern))
        };
        // Not repeated: a shell may have put the variable's value in place of its name.
        match patterns.iter().all(is_sound) {
            true => Ok(Self(patterns)),
            false => Err(Error::usage(
                "--allow-env is given something other than a variable's name",
                "give a name with no $, or the start of names and a *, as in 'FEED_*'",
            )),
        }
    }

    fn include(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == pattern,
        })
    }
}

pub(in crate::config) fn is_variable_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub(in crate::config) fn permits(name: &str) -> bool {
    GATE.get().is_none_or(|gate| gate.variables.include(name))
}

/// Nothing if it is not set. Errors leave it to the caller to name the variable.
pub(in crate::config) fn named_variable(name: &str) -> Result<Option<String>> {
    if !permits(name) {
        return Err(Error::usage(
            "the server does not allow this variable",
            "have the server's operator add it with --allow-env",
        ));
    }
    match env::var(name) {
        Ok(value) => Ok(Some(value)),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(Error::usage("it is not UTF-8", "set it anew")),
    }
}

/// One that is read without being named. It counts as unset if it is empty or not allowed.
pub(in crate::config) fn default_variable(name: &str) -> Option<String> {
    named_variable(name).ok().flatten().filter(|value| !value.is_empty())
}

/// The first by name of the allowed variables that have this value.
pub(in crate::config) fn variable_holding(secret: &str) -> Option<String> {
    let names = env::vars_os().filter(|(_, value)| value == secret).map(|(name, _)| name);
    let names = names.filter_map(|name| name.into_string().ok());
    names.filter(|name| is_variable_name(name) && permits(name)).min()
}
