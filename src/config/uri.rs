//! Splits a URI into its parts. Any part may be a piece of a badly escaped secret, so errors
//! repeat none of them.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::{
    access::{allowed_path, named_path},
    nearest,
};
use crate::model::{Error, Result};

/// The scheme in lower case, and what follows `://`. A bare path has neither.
pub(super) fn split_scheme(uri: &str) -> Option<(String, &str)> {
    let (scheme, rest) = uri.split_once("://")?;
    (!scheme.contains(['/', '?'])).then(|| (scheme.trim_start().to_ascii_lowercase(), rest))
}

/// Undoes percent-encoding. A `+` stays a plus, since AWS secrets are full of them.
pub(super) fn decode(part: &str) -> Result<String> {
    percent_decode_str(part)
        .decode_utf8()
        .map(Into::into)
        .map_err(|_| Error::usage("a % escape does not spell UTF-8", "write a literal % as %25"))
}

/// The path of what follows `file://`.
pub(super) fn file_path(rest: &str) -> Result<PathBuf> {
    let path = rest.strip_prefix("localhost").filter(|path| path.starts_with('/')).unwrap_or(rest);
    if !["/", "./", "../"].iter().any(|start| path.starts_with(start)) {
        return Err(Error::usage(
            "file:// is not followed by an absolute path",
            "write three slashes, as in file:///data/lake, or leave out file://",
        ));
    }
    decode(path).and_then(named_path)
}

/// Refuses what is more likely a mistyped URI, since paths are logged and created.
pub(super) fn bare_path(text: &str) -> Result<PathBuf> {
    let first_part = text.split('/').next().unwrap_or_default();
    let exists = |path| allowed_path(path).is_ok() && path.exists();
    if text.trim().is_empty() || (first_part.contains(':') && !exists(Path::new(first_part))) {
        return Err(neither());
    }
    // A shell does not expand the tilde of a quoted argument.
    named_path(match (text.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => text.into(),
    })
}

pub(super) fn neither() -> Error {
    Error::usage(
        "it is neither a URI nor a path",
        "start a URI with its scheme, as in mysql://user@host:3306/ or s3://bucket/prefix, and a \
         path that holds a colon with ./",
    )
}

/// The parameters that nothing has taken yet.
pub(super) struct Query(Vec<Parameter>);

struct Parameter {
    /// In lower case, with `-` for `_`.
    name: String,
    value: String,
    /// From 1.
    position: usize,
}

impl Query {
    pub(super) fn parse(query: &str) -> Result<Self> {
        let parameter = |(pair, position): (&str, usize)| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            Ok(Parameter { name: Self::name(name)?, value: decode(value)?, position })
        };
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        pairs.zip(1..).map(parameter).collect::<Result<_>>().map(Self)
    }

    pub(super) fn name(spelled: &str) -> Result<String> {
        Ok(decode(spelled)?.trim().to_ascii_lowercase().replace('_', "-"))
    }

    /// Gives a parameter a value, unless it has one.
    pub(super) fn add_default(&mut self, name: &str, value: Option<String>) {
        if let Some(value) = value.filter(|_| self.0.iter().all(|given| given.name != name)) {
            self.0.push(Parameter { name: name.to_owned(), value, position: 0 });
        }
    }

    /// An empty value counts as none, as it does when a shell variable is not set.
    pub(super) fn take(&mut self, name: &str) -> Result<Option<String>> {
        let mut found = self.0.extract_if(.., |parameter| parameter.name == name);
        let value = found.next().map(|parameter| parameter.value);
        if found.any(|other| Some(&other.value) != value.as_ref()) {
            return Err(Error::usage(format!("`{name}` is given twice"), "remove one of them"));
        }
        Ok(value.filter(|value| !value.is_empty()))
    }

    pub(super) fn take_path(&mut self, name: &str) -> Result<Option<PathBuf>> {
        let path = self.take(name)?.map(named_path).transpose();
        path.map_err(|error| error.at(format_args!("`{name}`")))
    }

    /// A sentence about each parameter that is left.
    pub(super) fn unknown(&self, known: &[&str]) -> Vec<String> {
        let describe = |given: &Parameter| {
            Self::describe_unknown(&given.name, &given.value, given.position, known)
        };
        self.0.iter().map(describe).collect()
    }

    pub(super) fn describe_unknown(
        name: &str,
        value: &str,
        position: usize,
        known: &[&str],
    ) -> String {
        match nearest(name, known.iter().copied()) {
            Some(near) if strsim::damerau_levenshtein(name, near) <= 3 => {
                format!("parameter `{name}` is unknown; did you mean `{near}`?")
            }
            Some(near) => format!("parameter number {position} is unknown; did you mean `{near}`?"),
            // Only a later one can be the tail of a secret with an & in it.
            None if position == 1 && name.len() <= 16 && !value.is_empty() => {
                format!("parameter `{name}` is unknown")
            }
            None => format!("parameter number {position} is unknown (in a value, write & as %26)"),
        }
    }
}
