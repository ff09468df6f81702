//! Dates and times as stored: today's formats, those before MySQL 5.6.4, and MariaDB 5.3's.

use crate::{
    model::{Date, DateTime, Time, Timestamp},
    mysql::cursor::{Cursor, Parsed, ensure},
};

/// By the digits of the fraction. Those with one are MariaDB's.
pub(super) const OLD_TIME_BYTES: [u8; 7] = [3, 4, 4, 5, 5, 5, 6];
pub(super) const OLD_DATETIME_BYTES: [u8; 7] = [8, 6, 6, 7, 7, 7, 8];
/// The microseconds in the last of so many digits.
pub(super) const UNIT: [u32; 7] = [1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
const MILLION: u64 = 1_000_000;

#[inline(always)]
pub(super) fn checked_date(year: u64, month: u64, day: u64) -> Parsed<Date> {
    ensure(year <= 9999 && month <= 12 && day <= 31)?;
    Ok(Date { year: year as u16, month: month as u8, day: day as u8 })
}

/// Takes hours, minutes, seconds and microseconds.
#[inline(always)]
pub(super) fn checked_datetime(date: Date, [h, m, s, micros]: [u64; 4]) -> Parsed<DateTime> {
    ensure(h < 24 && m < 60 && s < 60 && micros < MILLION)?;
    Ok(DateTime { date, hour: h as u8, minute: m as u8, second: s as u8, micros: micros as u32 })
}

#[inline(always)]
pub(super) fn checked_time(negative: bool, [h, m, s, micros]: [u64; 4]) -> Parsed<Time> {
    ensure(h < 839 && m < 60 && s < 60 && micros < MILLION)?;
    let micros = (((h * 60 + m) * 60 + s) * MILLION + micros) as i64;
    Ok(Time { micros: if negative { -micros } else { micros } })
}

#[inline(always)]
fn checked_timestamp(seconds: u64, micros: u64) -> Parsed<Timestamp> {
    ensure(micros < MILLION)?;
    Ok(Timestamp { seconds: seconds as u32, micros: micros as u32 })
}

/// Each byte of a fraction holds two digits.
#[inline(always)]
fn micros(row: &mut Cursor<'_>, fraction: u8) -> Parsed<u64> {
    Ok(match fraction.div_ceil(2) {
        0 => 0,
        1 => row.uint_be(1)? * 10_000,
        2 => row.uint_be(2)? * 100,
        _ => row.uint_be(3)?,
    })
}

#[inline(always)]
pub(super) fn date(row: &mut Cursor<'_>) -> Parsed<Date> {
    let packed = row.uint(3)?;
    checked_date(packed >> 9, packed >> 5 & 15, packed & 31)
}

/// From the bit fields that columns and JSON share.
#[inline(always)]
pub(super) fn unpack_datetime(fields: u64, micros: u64) -> Parsed<DateTime> {
    let months = fields >> 22;
    let date = checked_date(months / 13, months % 13, fields >> 17 & 31)?;
    checked_datetime(date, [fields >> 12 & 31, fields >> 6 & 63, fields & 63, micros])
}

#[inline(always)]
pub(super) fn datetime(row: &mut Cursor<'_>, fraction: u8) -> Parsed<DateTime> {
    unpack_datetime(row.uint_be(5)? ^ 1 << 39, micros(row, fraction)?)
}

#[inline(always)]
pub(super) fn timestamp(row: &mut Cursor<'_>, fraction: u8) -> Parsed<Timestamp> {
    checked_timestamp(row.uint_be(4)?, micros(row, fraction)?)
}

/// The fields and the fraction together are one signed number, offset to be positive.
#[inline]
pub(super) fn time(row: &mut Cursor<'_>, fraction: u8) -> Parsed<Time> {
    let width = fraction.div_ceil(2);
    let signed = row.uint_be(3 + width)? as i64 - (1 << (23 + 8 * width));
    let (fields, part) = (signed.abs() >> (8 * width), signed.abs() & ((1 << (8 * width)) - 1));
    let (fields, micros) = (fields as u64, part as u64 * u64::from(UNIT[usize::from(2 * width)]));
    checked_time(signed < 0, [fields >> 12, fields >> 6 & 63, fields & 63, micros])
}

pub(super) fn old_time(row: &mut Cursor<'_>, fraction: u8) -> Parsed<Time> {
    if fraction == 0 {
        let signed = row.int(3)?;
        let digits = signed.unsigned_abs();
        return checked_time(signed < 0, [digits / 10_000, digits / 100 % 100, digits % 100, 0]);
    }
    const ZERO: u64 = 839 * 3600 * MILLION;
    let offset = old_micros(row, OLD_TIME_BYTES[usize::from(fraction)], fraction)?;
    ensure(0 < offset && offset < 2 * ZERO)?;
    Ok(Time { micros: offset as i64 - ZERO as i64 })
}

pub(super) fn old_datetime(row: &mut Cursor<'_>, fraction: u8) -> Parsed<DateTime> {
    // One number in mixed radix, the microseconds lowest.
    let (mut number, radixes) = match fraction {
        0 => (row.u64()?, [1, 100, 100, 100, 100, 100]),
        _ => {
            let width = OLD_DATETIME_BYTES[usize::from(fraction)];
            (old_micros(row, width, fraction)?, [MILLION, 60, 60, 24, 32, 13])
        }
    };
    let [micros, second, minute, hour, day, month] = radixes.map(|radix| {
        let digit = number % radix;
        number /= radix;
        digit
    });
    checked_datetime(checked_date(number, month, day)?, [hour, minute, second, micros])
}

pub(super) fn old_timestamp(row: &mut Cursor<'_>, fraction: u8) -> Parsed<Timestamp> {
    match fraction {
        0 => checked_timestamp(row.uint(4)?, 0),
        _ => checked_timestamp(row.uint_be(4)?, old_micros(row, fraction.div_ceil(2), fraction)?),
    }
}

/// MariaDB counts in units of the fraction's last digit.
fn old_micros(row: &mut Cursor<'_>, width: u8, fraction: u8) -> Parsed<u64> {
    Ok(row.uint_be(width)?.saturating_mul(UNIT[usize::from(fraction)].into()))
}
