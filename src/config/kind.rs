//! The types and ranges of settings, and the one way each is read from a document or a URI.

use std::{fmt, time::Duration};

use jiff::SignedDuration;
use serde_json::Value;

use super::uri::Query;
use crate::model::{Error, Result};

/// The upper bound of a number that has none: TOML's largest integer.
pub(super) const UNBOUNDED: u64 = i64::MAX as u64;

const UNITS: [(&str, u64); 4] =
    [("TiB", 1 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];

/// Ranges include both ends.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Bool,
    Count(u64, u64),
    Bytes(u64, u64),
    /// A duration such as `1h30m`.
    Millis(u64, u64),
    Text,
    /// In any letter case, and with `_` for `-`.
    Choice(&'static [&'static str]),
    Texts,
    Numbers,
    /// Not looked at.
    Any,
}

/// A value that is of its kind and in range.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Checked {
    Bool(bool),
    Number(u64),
    Duration(Duration),
    Text(String),
    Texts(Vec<String>),
    Numbers(Vec<u64>),
}

impl Kind {
    /// Reads a URI parameter, or a TOML string.
    pub(super) fn read_text(self, text: &str) -> Option<Checked> {
        match self {
            Self::Bool => match text.to_ascii_lowercase().as_str() {
                "true" | "t" | "1" => Some(Checked::Bool(true)),
                "false" | "f" | "0" => Some(Checked::Bool(false)),
                _ => None,
            },
            Self::Count(..) => self.read_integer(text.parse().ok()?),
            Self::Bytes(..) => {
                let in_unit = |(unit, size)| Some((text.strip_suffix(unit)?, size));
                let (digits, size) = UNITS.into_iter().find_map(in_unit).unwrap_or((text, 1));
                self.read_integer(digits.trim_end().parse::<u64>().ok()?.checked_mul(size)?)
            }
            Self::Millis(min, max) => {
                let duration = Duration::try_from(text.parse::<SignedDuration>().ok()?).ok()?;
                let range = Duration::from_millis(min)..=Duration::from_millis(max);
                range.contains(&duration).then_some(Checked::Duration(duration))
            }
            Self::Text => Some(Checked::Text(text.to_owned())),
            Self::Choice(choices) => {
                let choice = text.to_ascii_lowercase().replace('_', "-");
                choices.contains(&choice.as_str()).then_some(Checked::Text(choice))
            }
            Self::Texts | Self::Numbers | Self::Any => None,
        }
    }

    fn read_integer(self, number: u64) -> Option<Checked> {
        match self {
            Self::Count(min, max) | Self::Bytes(min, max) => {
                (min..=max).contains(&number).then_some(Checked::Number(number))
            }
            // Go writes a duration as nanoseconds. A small number is rather a forgotten unit.
            Self::Millis(..) if number >= 1_000_000_000 => self.read_text(&format!("{number}ns")),
            _ => None,
        }
    }

    pub(super) fn read(self, value: &Value) -> Option<Checked> {
        match (self, value) {
            (Self::Bool, Value::Bool(value)) => Some(Checked::Bool(*value)),
            (Self::Bool | Self::Count(..), Value::String(_)) => None,
            (_, Value::String(text)) => self.read_text(text),
            (_, Value::Number(number)) => self.read_integer(number.as_u64()?),
            (Self::Texts, Value::Array(items)) => {
                let texts = items.iter().map(|item| item.as_str().map(str::to_owned));
                texts.collect::<Option<_>>().map(Checked::Texts)
            }
            (Self::Numbers, Value::Array(items)) => {
                let number = |item| Self::Count(0, UNBOUNDED).read(item)?.try_into().ok();
                items.iter().map(number).collect::<Option<_>>().map(Checked::Numbers)
            }
            _ => None,
        }
    }

    /// Takes a parameter out of a URI.
    pub(super) fn take_from<T: TryFrom<Checked>>(
        self,
        query: &mut Query,
        name: &str,
    ) -> Result<Option<T>> {
        let Some(text) = query.take(name)? else { return Ok(None) };
        Ok(self.read_text(&text).ok_or_else(|| self.refusal(name))?.try_into().ok())
    }

    pub(super) fn refusal(self, name: &str) -> Error {
        Error::usage(format!("`{name}` has a value that it cannot take"), format!("give it {self}"))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = |count: u64| {
            let unit = UNITS.into_iter().find(|(_, size)| count > 0 && count.is_multiple_of(*size));
            unit.map_or(count.to_string(), |(unit, size)| format!("{}{unit}", count / size))
        };
        let duration = |millis: u64| SignedDuration::from_millis(millis as i64);
        match *self {
            Self::Bool => write!(f, "true or false"),
            Self::Count(min, UNBOUNDED) => write!(f, "a whole number from {min}"),
            Self::Count(min, max) => write!(f, "a whole number from {min} to {max}"),
            Self::Bytes(0, UNBOUNDED) => write!(f, "a size in bytes"),
            Self::Bytes(min, UNBOUNDED) => write!(f, "a size in bytes from {}", bytes(min)),
            Self::Bytes(min, max) => {
                write!(f, "a size in bytes from {} to {}", bytes(min), bytes(max))
            }
            Self::Millis(min, max) => {
                write!(
                    f,
                    "a duration with its unit, from {:#} to {:#}",
                    duration(min),
                    duration(max)
                )
            }
            Self::Text => write!(f, "a string"),
            Self::Choice(choices) => write!(f, "one of `{}`", choices.join("`, `")),
            Self::Texts => write!(f, "a list of strings"),
            Self::Numbers => write!(f, "a list of whole numbers"),
            Self::Any => write!(f, "any value"),
        }
    }
}

macro_rules! unwraps {
    ($($variant:ident($type:ty)),*) => {$(
        impl TryFrom<Checked> for $type {
            type Error = ();

            fn try_from(value: Checked) -> Result<Self, ()> {
                if let Checked::$variant(inner) = value { Ok(inner) } else { Err(()) }
            }
        }
    )*};
}

unwraps!(
    Bool(bool),
    Number(u64),
    Duration(Duration),
    Text(String),
    Texts(Vec<String>),
    Numbers(Vec<u64>)
);
