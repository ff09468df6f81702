//! DECIMAL as stored: big-endian groups of nine digits on each side of the point, all bits
//! inverted if negative, and the first bit inverted again.

use std::mem;

use crate::{
    model::Out,
    mysql::cursor::{Cursor, Parsed, ensure},
};

/// A column has at most 65, but a decimal inside JSON may have as many as a server computes with.
pub(super) const MAX_DIGITS: u8 = 81;
/// By the number of digits in a group.
const GROUP_BYTES: [u8; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
const POWERS: [u32; 10] =
    [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];

pub(super) fn stored_bytes(precision: u8, scale: u8) -> u8 {
    let side = |digits: u8| digits / 9 * 4 + GROUP_BYTES[usize::from(digits % 9)];
    side(precision - scale) + side(scale)
}

/// Appends the digits, with as many after the point as the scale says.
#[inline(always)]
pub(super) fn write_decimal(
    stored: &mut Cursor<'_>,
    precision: u8,
    scale: u8,
    out: &mut Vec<u8>,
) -> Parsed<()> {
    ensure(scale <= precision && precision <= MAX_DIGITS)?;
    let negative = stored.0.first().is_some_and(|first| first & 0x80 == 0);
    let mut groups = Groups { stored, inverted: if negative { u32::MAX } else { 0 }, sign: 0x80 };
    out.put_first(*b"-", negative.into());

    // Before the point the short group comes first, and after it last.
    let (mut left, mut leading) = (precision - scale, 0);
    while left > 0 && leading == 0 {
        let digits = (left - 1) % 9 + 1;
        (leading, left) = (groups.next(digits)?, left - digits);
    }
    out.put_unsigned(leading.into());
    groups.write(left, out)?;
    out.put_first(*b".", usize::from(scale > 0));
    groups.write(scale, out)
}

struct Groups<'c, 'a> {
    stored: &'c mut Cursor<'a>,
    inverted: u32,
    /// The first bit, until the first group has been read.
    sign: u32,
}

impl Groups<'_, '_> {
    #[inline(always)]
    fn next(&mut self, digits: u8) -> Parsed<u32> {
        let width = GROUP_BYTES[usize::from(digits)];
        let flipped =
            mem::take(&mut self.sign) << (8 * width - 8) ^ self.inverted >> (32 - 8 * width);
        let value = self.stored.uint_be(width)? as u32 ^ flipped;
        ensure(value < POWERS[usize::from(digits)]).map(|()| value)
    }

    /// So many digits, with their leading zeros.
    #[inline(always)]
    fn write(&mut self, mut left: u8, out: &mut Vec<u8>) -> Parsed<()> {
        while left > 0 {
            let digits = left.min(9);
            let value = self.next(digits)?;
            out.put_first([b'0' + (value / POWERS[8]) as u8], usize::from(digits == 9));
            out.put_digits(value % POWERS[8], digits.min(8).into());
            left -= digits;
        }
        Ok(())
    }
}
