//! `${env:NAME}` and `${file:/path}`.

use std::{fmt, path::Path};

use crate::{
    config::{access, text_file},
    model::{Error, Result},
};

pub(super) const FORMS: &str = "${env:NAME} or ${file:/path}";
const OPENINGS: [&str; 2] = ["${env:", "${file:"];

pub(super) enum Reference {
    Variable(String),
    File(String),
}

impl Reference {
    /// Nothing unless all of `text` is one.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let inside = text.strip_prefix("${")?.strip_suffix('}')?;
        match inside.split_once(':').filter(|_| !inside.contains('}'))? {
            ("env", name) if access::is_variable_name(name) => {
                Some(Self::Variable(name.to_owned()))
            }
            ("file", path) if path.starts_with('/') => Some(Self::File(path.to_owned())),
            _ => None,
        }
    }

    /// For a secret that was given in place of its reference.
    pub(super) fn to(secret: &str) -> Result<Self> {
        let cause = match secret.starts_with('$') {
            true => "it is not a reference, and the server stores no secrets",
            false => "it is given in the clear, and the server stores no secrets",
        };
        access::variable_holding(secret).map(Self::Variable).ok_or_else(|| {
            Error::usage(
                cause,
                format!(
                    "write {FORMS} in its place, naming a variable or a file of the server that \
                     --allow-env or --allow-path covers; in a shell, put it in single quotes"
                ),
            )
        })
    }

    pub(super) fn read(&self) -> Result<String> {
        let secret = match self {
            Self::File(path) => text_file::read_secret(Path::new(path), "secret's file"),
            Self::Variable(name) => access::named_variable(name).and_then(|value| {
                let remedy = "set it in the server's environment, and start the server again";
                value.ok_or_else(|| Error::usage("the variable is not set", remedy))
            }),
        };
        secret.map_err(|error| error.at(self))
    }
}

pub(super) fn occurs_in(text: &str) -> bool {
    OPENINGS.iter().any(|opening| text.contains(opening))
}

/// The same length of text, in which no reference has a character that divides a URI.
pub(super) fn blanked(text: &str) -> String {
    let mut blanked = String::new();
    for piece in text.split_inclusive('}') {
        let openings = OPENINGS.iter().filter_map(|opening| piece.rfind(opening));
        let start = openings.max().filter(|_| piece.ends_with('}')).unwrap_or(piece.len());
        blanked += &piece[..start];
        blanked += &"x".repeat(piece.len() - start);
    }
    blanked
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "${{env:{name}}}"),
            Self::File(path) => write!(f, "${{file:{path}}}"),
        }
    }
}
