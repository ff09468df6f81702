//! Commit timestamps and the row identities built on them.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const COUNTER_BITS: u32 = 18;

/// A transaction's place in time, in TiCDC's TSO form: Unix milliseconds << 18, plus a counter.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
pub(crate) struct CommitTs(pub(crate) u64);

impl CommitTs {
    /// Before every transaction.
    pub(crate) const ZERO: Self = Self(0);
    /// Leaves the counter room to run, and keeps the ts within a signed 64-bit column.
    const MAX_MILLIS: u64 = (1 << (63 - COUNTER_BITS)) - 2;

    pub(crate) fn from_millis(unix_millis: u64) -> Self {
        Self(unix_millis.min(Self::MAX_MILLIS) << COUNTER_BITS)
    }

    /// TiCDC writes 0 for a ts that is not given.
    pub(crate) fn unless_zero(self) -> Option<Self> {
        (self != Self::ZERO).then_some(self)
    }

    pub(crate) fn millis(self) -> u64 {
        self.0 >> COUNTER_BITS
    }

    /// The ts of the next transaction. It rises even if the source's clock does not.
    pub(crate) fn next(self, commit_millis: u64) -> Self {
        Self::from_millis(commit_millis).max(Self(self.0.saturating_add(1)))
    }

    /// For messages.
    pub(crate) fn with_time(self) -> String {
        format!("{self} ({:.3})", self.instant())
    }

    pub(crate) fn instant(self) -> jiff::Timestamp {
        // 46 bits of milliseconds end in the year 4199, well within jiff's range.
        jiff::Timestamp::from_millisecond(self.millis() as i64).unwrap_or(jiff::Timestamp::MAX)
    }
}

impl fmt::Display for CommitTs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for CommitTs {
    type Err = String;

    /// Reads a TSO or an RFC 3339 time.
    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(tso) = text.parse::<u64>() {
            // As a TSO, it would quietly mean the first hours of 1970.
            let millis = match tso.checked_ilog10() {
                Some(9) => tso * 1000,
                Some(12) => tso,
                _ => return Ok(Self(tso)),
            };
            let time = Self::from_millis(millis).instant();
            return Err(format!("it looks like a Unix time, and not a TSO; write it as {time}"));
        }
        text.parse::<jiff::Timestamp>()
            .ok()
            .and_then(|time| u64::try_from(time.as_millisecond()).ok())
            .map(Self::from_millis)
            .ok_or_else(|| {
                "expected a TSO such as 463267587686400000, or a time with its offset such as \
                 2026-01-01T00:00:00Z"
                    .to_owned()
            })
    }
}

/// Names one exported row for good. Rows are ordered by it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub(crate) struct RowId {
    pub(crate) ts: CommitTs,
    /// 2n for row n of the transaction, counted before any filter; 2n + 1 for the insert half
    /// of an update that is written as two rows.
    pub(crate) seq: u64,
}

impl RowId {
    pub(crate) fn nth(ts: CommitTs, row: u64) -> Self {
        Self { ts, seq: 2 * row }
    }

    pub(crate) fn insert_half(self) -> Self {
        Self { seq: self.seq + 1, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_and_its_tso_are_the_same_ts() {
        let tso = CommitTs(463_267_587_686_400_000);
        assert_eq!("2026-01-01T09:00:00+09:00".parse(), Ok(tso));
        assert_eq!("463267587686400000".parse(), Ok(tso));
        assert!("2026-01-01 00:00:00".parse::<CommitTs>().is_err());
    }

    #[test]
    fn a_unix_time_is_not_taken_for_a_tso() {
        for text in ["1767225600", "1767225600000"] {
            let advice = text.parse::<CommitTs>().unwrap_err();
            assert!(advice.ends_with("write it as 2026-01-01T00:00:00Z"), "{advice}");
        }
        assert_eq!("0".parse(), Ok(CommitTs::ZERO));
    }

    #[test]
    fn commit_ts_rises_when_the_clock_falls() {
        let first = CommitTs::ZERO.next(2_000);
        assert_eq!(first.next(1_000), CommitTs(first.0 + 1));
        assert_eq!(first.next(3_000), CommitTs::from_millis(3_000));
    }
}
