//! One column's value. Everything MySQL can hold fits, so dates are not checked against a calendar.

/// The column's type says what a variant means; see [`super::ColumnType`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Null,
    /// Signed integers.
    Int(i64),
    /// Unsigned integers, YEAR, BIT, an ENUM's index from 1, a SET's bit mask.
    UInt(u64),
    Float(f32),
    Double(f64),
    Date(Date),
    DateTime(DateTime),
    Timestamp(Timestamp),
    Time(Time),
    /// Valid UTF-8 for text and JSON, plain digits at the column's scale for DECIMAL, and the
    /// bytes themselves for binary types.
    Bytes(&'a [u8]),
}

impl Value<'_> {
    /// How far it moves an AUTO_INCREMENT counter.
    pub(crate) fn as_id(self) -> u64 {
        match self {
            Self::Int(id) => id.try_into().unwrap_or(0),
            Self::UInt(id) => id,
            _ => 0,
        }
    }
}

/// Equal means stored alike: NULL equals NULL, and 0.0 is not -0.0.
impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::UInt(a), Self::UInt(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Double(a), Self::Double(b)) => a.to_bits() == b.to_bits(),
            (Self::Date(a), Self::Date(b)) => a == b,
            (Self::DateTime(a), Self::DateTime(b)) => a == b,
            (Self::Timestamp(a), Self::Timestamp(b)) => a == b,
            (Self::Time(a), Self::Time(b)) => a == b,
            (Self::Bytes(a), Self::Bytes(b)) => a == b,
            _ => false,
        }
    }
}

/// Any part may be zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Date {
    pub(crate) year: u16,
    pub(crate) month: u8,
    pub(crate) day: u8,
}

/// A wall-clock reading in no time zone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DateTime {
    pub(crate) date: Date,
    pub(crate) hour: u8,
    pub(crate) minute: u8,
    pub(crate) second: u8,
    pub(crate) micros: u32,
}

/// An instant since the Unix epoch. The epoch itself stands for `0000-00-00 00:00:00`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timestamp {
    pub(crate) seconds: u32,
    pub(crate) micros: u32,
}

impl Timestamp {
    /// What a clock in `zone` showed at this instant.
    pub(crate) fn in_zone(self, zone: &jiff::tz::TimeZone) -> DateTime {
        if self == Self::default() {
            return DateTime::default();
        }
        // Every 32-bit count of seconds is within jiff's range.
        let instant = jiff::Timestamp::from_second(self.seconds.into()).unwrap_or_default();
        let civil = zone.to_datetime(instant);
        DateTime {
            date: Date {
                year: civil.year() as u16,
                month: civil.month() as u8,
                day: civil.day() as u8,
            },
            hour: civil.hour() as u8,
            minute: civil.minute() as u8,
            second: civil.second() as u8,
            micros: self.micros,
        }
    }
}

/// A signed duration of up to 839 hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time {
    pub(crate) micros: i64,
}

/// Of at most eight bytes.
#[inline(always)]
pub(crate) fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
