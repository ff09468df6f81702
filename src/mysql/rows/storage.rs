//! How a column's values lie in a row image, as a table map describes it.

use std::fmt;

use crate::mysql::{
    cursor::{Cursor, Malformed, Parsed, ensure},
    decimal, temporal,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    Int {
        bytes: u8,
    },
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Bit {
        bits: u8,
    },
    Year,
    Date,
    Time {
        fraction: u8,
    },
    DateTime {
        fraction: u8,
    },
    Timestamp {
        fraction: u8,
    },
    /// The formats from before 5.6.4. Only MariaDB gives them a fraction, and does not log it.
    OldTime {
        fraction: u8,
    },
    OldDateTime {
        fraction: u8,
    },
    OldTimestamp {
        fraction: u8,
    },
    Char {
        bytes: u16,
    },
    VarChar {
        bytes: u16,
        compressed: bool,
    },
    /// `prefix` is the width of each value's length.
    Blob {
        prefix: u8,
        compressed: bool,
    },
    Enum {
        bytes: u8,
    },
    Set {
        bytes: u8,
    },
    Json {
        prefix: u8,
    },
    Geometry {
        prefix: u8,
    },
    Vector {
        prefix: u8,
    },
}

/// Where one value ends.
#[derive(Clone, Copy, Debug)]
pub(super) enum Extent {
    Fixed(u8),
    /// After a length of so many bytes.
    Prefixed(u8),
}

impl Extent {
    #[inline(always)]
    pub(super) fn take<'a>(self, row: &mut Cursor<'a>) -> Parsed<&'a [u8]> {
        match self {
            Self::Fixed(bytes) => row.take(bytes.into()),
            Self::Prefixed(width) => row.prefixed(width),
        }
    }
}

impl Storage {
    /// Reads the metadata that goes with a type code. None if the code is not known.
    pub(super) fn parse(code: u8, metadata: &mut Cursor<'_>) -> Parsed<Option<Self>> {
        let mut within = |low, high| {
            let byte = metadata.u8()?;
            ensure((low..=high).contains(&byte)).map(|()| byte)
        };
        Ok(Some(match code {
            1 => Self::Int { bytes: 1 },
            2 => Self::Int { bytes: 2 },
            9 => Self::Int { bytes: 3 },
            3 => Self::Int { bytes: 4 },
            8 => Self::Int { bytes: 8 },
            4 => within(4, 4).map(|_| Self::Float)?,
            5 => within(8, 8).map(|_| Self::Double)?,
            246 => {
                let precision = within(1, decimal::MAX_DIGITS)?;
                Self::Decimal { precision, scale: within(0, precision)? }
            }
            16 => {
                let bits = within(0, 7)? + 8 * within(0, 8)?;
                ensure((1..=64).contains(&bits)).map(|()| Self::Bit { bits })?
            }
            13 => Self::Year,
            10 | 14 => Self::Date,
            19 => Self::Time { fraction: within(0, 6)? },
            18 => Self::DateTime { fraction: within(0, 6)? },
            17 => Self::Timestamp { fraction: within(0, 6)? },
            11 => Self::OldTime { fraction: 0 },
            12 => Self::OldDateTime { fraction: 0 },
            7 => Self::OldTimestamp { fraction: 0 },
            15 => Self::VarChar { bytes: metadata.u16()?, compressed: false },
            141 => Self::VarChar { bytes: metadata.u16()?, compressed: true },
            252 | 140 => Self::Blob { prefix: within(1, 4)?, compressed: code == 140 },
            245 => Self::Json { prefix: within(1, 4)? },
            255 => Self::Geometry { prefix: within(1, 4)? },
            242 => Self::Vector { prefix: within(1, 4)? },
            254 => match metadata.array()? {
                [247, bytes @ 1..=2] => Self::Enum { bytes },
                [248, bytes @ 1..=8] => Self::Set { bytes },
                // The length's two high bits are folded, inverted, into the real type's code.
                [real, low] if real | 0x30 == 254 => {
                    Self::Char { bytes: u16::from(!real & 0x30) << 4 | u16::from(low) }
                }
                _ => return Err(Malformed),
            },
            _ => return Ok(None),
        }))
    }

    pub(super) fn extent(self) -> Extent {
        use Extent::{Fixed, Prefixed};
        match self {
            Self::Int { bytes } | Self::Enum { bytes } | Self::Set { bytes } => Fixed(bytes),
            Self::Float => Fixed(4),
            Self::Double => Fixed(8),
            Self::Decimal { precision, scale } => Fixed(decimal::stored_bytes(precision, scale)),
            Self::Bit { bits } => Fixed(bits.div_ceil(8)),
            Self::Year => Fixed(1),
            Self::Date => Fixed(3),
            Self::Time { fraction } => Fixed(3 + fraction.div_ceil(2)),
            Self::DateTime { fraction } => Fixed(5 + fraction.div_ceil(2)),
            Self::Timestamp { fraction } | Self::OldTimestamp { fraction } => {
                Fixed(4 + fraction.div_ceil(2))
            }
            Self::OldTime { fraction } => Fixed(temporal::OLD_TIME_BYTES[usize::from(fraction)]),
            Self::OldDateTime { fraction } => {
                Fixed(temporal::OLD_DATETIME_BYTES[usize::from(fraction)])
            }
            Self::Char { bytes } | Self::VarChar { bytes, .. } => {
                Prefixed(if bytes > 255 { 2 } else { 1 })
            }
            Self::Blob { prefix, .. }
            | Self::Json { prefix }
            | Self::Geometry { prefix }
            | Self::Vector { prefix } => Prefixed(prefix),
        }
    }

    pub(super) fn is_old_temporal(self) -> bool {
        matches!(self, Self::OldTime { .. } | Self::OldDateTime { .. } | Self::OldTimestamp { .. })
    }

    pub(super) fn is_compressed(self) -> bool {
        matches!(self, Self::VarChar { compressed: true, .. } | Self::Blob { compressed: true, .. })
    }
}

/// For messages.
impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Int { bytes } => write!(f, "a {bytes}-byte integer"),
            Self::Float => write!(f, "float"),
            Self::Double => write!(f, "double"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Bit { bits } => write!(f, "bit({bits})"),
            Self::Year => write!(f, "year"),
            Self::Date => write!(f, "date"),
            Self::Time { fraction } => write!(f, "time({fraction})"),
            Self::DateTime { fraction } => write!(f, "datetime({fraction})"),
            Self::Timestamp { fraction } => write!(f, "timestamp({fraction})"),
            Self::OldTime { .. } => write!(f, "an old-format time"),
            Self::OldDateTime { .. } => write!(f, "an old-format datetime"),
            Self::OldTimestamp { .. } => write!(f, "an old-format timestamp"),
            Self::Char { bytes } => write!(f, "char or binary of {bytes} bytes"),
            Self::VarChar { bytes, .. } => write!(f, "varchar or varbinary of {bytes} bytes"),
            Self::Blob { prefix, .. } => write!(f, "text or blob with a {prefix}-byte length"),
            Self::Enum { bytes } => write!(f, "a {bytes}-byte enum"),
            Self::Set { bytes } => write!(f, "a {bytes}-byte set"),
            Self::Json { .. } => write!(f, "json"),
            Self::Geometry { .. } => write!(f, "geometry"),
            Self::Vector { .. } => write!(f, "vector"),
        }
    }
}
