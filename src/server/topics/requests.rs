//! The parameters of the routes.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::{
    kafka::admin::Detail,
    model::{Error, Result},
};

const MAX_POLL: Duration = Duration::from_secs(30);
const POLL_TIMEOUT: &str = "^[0-9]+(ns|us|ms|s|m|h|days?)?$";

#[derive(Deserialize, JsonSchema)]
pub(super) struct TopicPath {
    pub(super) name: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Showing {
    /// Shows only this partition.
    #[schemars(range(max = i32::MAX))]
    partition: Option<u32>,
    /// Adds `timestampOfLatestRecord`, reading for at most this long, and 30 seconds at most. A
    /// number without a unit is seconds.
    #[schemars(regex(pattern = POLL_TIMEOUT))]
    poll_timeout: Option<String>,
}

/// A flattened [`Showing`] would be given its numbers as text.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Listing {
    /// Shows only this partition of each topic.
    #[schemars(range(max = i32::MAX))]
    partition: Option<u32>,
    /// As for one topic.
    #[schemars(regex(pattern = POLL_TIMEOUT))]
    poll_timeout: Option<String>,
    /// Whether to list Kafka's own topics, as it does by default.
    #[serde(rename = "listInternal", default, deserialize_with = "in_any_case")]
    pub(super) list_internal: Option<bool>,
}

/// Python's `requests` sends `False`.
fn in_any_case<'de, D: Deserializer<'de>>(from: D) -> Result<Option<bool>, D::Error> {
    String::deserialize(from)?.to_lowercase().parse().map(Some).map_err(serde::de::Error::custom)
}

impl Showing {
    pub(super) fn detail(&self) -> Result<Detail> {
        detail(self.partition, self.poll_timeout.as_deref())
    }
}

impl Listing {
    pub(super) fn detail(&self) -> Result<Detail> {
        detail(self.partition, self.poll_timeout.as_deref())
    }
}

fn detail(partition: Option<u32>, poll_timeout: Option<&str>) -> Result<Detail> {
    if partition.is_some_and(|partition| i32::try_from(partition).is_err()) {
        let remedy = format!("give a number from 0 to {}", i32::MAX);
        return Err(Error::usage("`partition` is too large", remedy));
    }
    let poll_timeout = poll_timeout.map(|text| {
        patience(text).ok_or_else(|| {
            let remedy = "give a whole number and its unit, as in 500ms or 3s";
            Error::usage("`poll_timeout` is not a duration", remedy)
        })
    });
    Ok(Detail { partition, poll_timeout: poll_timeout.transpose()? })
}

fn patience(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let unit = match unit {
        _ if digits.is_empty() => return None,
        "ns" => Duration::from_nanos(1),
        "us" => Duration::from_micros(1),
        "ms" => Duration::from_millis(1),
        "s" | "" => Duration::from_secs(1),
        "m" => Duration::from_mins(1),
        "h" => Duration::from_hours(1),
        "day" | "days" => Duration::from_hours(24),
        _ => return None,
    };
    let nanos = digits.parse().unwrap_or(u128::MAX).saturating_mul(unit.as_nanos());
    Some(Duration::from_nanos(nanos.min(MAX_POLL.as_nanos()) as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poll_timeout_is_what_its_schema_says_and_has_a_ceiling() {
        let (pattern, endless) = (regex::Regex::new(POLL_TIMEOUT).unwrap(), "9".repeat(50));
        for (text, millis) in [
            ("3", Some(3000)),
            ("03s", Some(3000)),
            ("250ms", Some(250)),
            ("7000us", Some(7)),
            ("5000000000ns", Some(5000)),
            ("0h", Some(0)),
            ("1m", Some(30_000)),
            ("2days", Some(30_000)),
            (&endless, Some(30_000)),
            ("", None),
            ("s", None),
            ("-1s", None),
            ("1.5s", None),
            ("1 s", None),
        ] {
            assert_eq!(patience(text), millis.map(Duration::from_millis), "{text}");
            assert_eq!(pattern.is_match(text), millis.is_some(), "{text}");
        }
    }
}
