//! Dates and times in defaults, from any of the forms that the server reads to the one it shows.

use jiff::{SignedDuration, civil, tz::TimeZone};

use super::Context;
use crate::{
    model::ColumnType,
    sql::session::{mode, time_zone},
};

/// None if `text` is in no form known here.
pub(in crate::sql) fn spell(text: &str, ty: &ColumnType, cx: &Context) -> Option<String> {
    let text = text.trim();
    match *ty {
        ColumnType::Time { fraction } => time(text, fraction, cx),
        ColumnType::DateTime { fraction } => date_time(text, fraction, false, cx),
        ColumnType::Timestamp { fraction } => date_time(text, fraction, true, cx),
        _ => {
            let ([year, month, day, ..], _) = date_time_parts(text)?;
            Some(format!("{year:04}-{month:02}-{day:02}"))
        }
    }
}

fn numbers(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()).collect()
}

/// The fraction of a second as it is shown, and whether rounding it carried into the seconds.
fn fraction_of(digits: &str, kept: u8, cx: &Context) -> Option<(String, bool)> {
    let rounds = if cx.dialect.mariadb {
        cx.session.has_mode(mode::MARIADB_TIME_ROUND_FRACTIONAL)
    } else {
        !cx.session.has_mode(mode::MYSQL_TIME_TRUNCATE_FRACTIONAL)
    };
    let width = usize::from(kept);
    let one_more: u32 = format!("{digits:0<7}").get(..=width)?.parse().ok()?;
    let value = (one_more + if rounds { 5 } else { 0 }) / 10;
    let second = 10u32.pow(kept.into());
    let shown = if kept == 0 { String::new() } else { format!(".{:0width$}", value % second) };
    Some((shown, value >= second))
}

fn time(text: &str, kept: u8, cx: &Context) -> Option<String> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let parts: Option<Vec<u32>> = numbers(whole).iter().map(|part| part.parse().ok()).collect();
    let mut parts: Vec<u64> = parts?.into_iter().map(u64::from).collect();
    let days = if whole.contains(' ') && parts.len() > 1 { Some(parts.remove(0)) } else { None };
    let [hours, minutes, seconds] = match parts[..] {
        [hours] if days.is_some() => [hours, 0, 0],
        [packed] => [packed / 10000, packed / 100 % 100, packed % 100],
        [hours, minutes] => [hours, minutes, 0],
        [hours, minutes, seconds] => [hours, minutes, seconds],
        _ => return None,
    };
    let (fraction, carry) = fraction_of(fraction, kept, cx)?;
    let total = ((days.unwrap_or(0) * 24 + hours) * 60 + minutes) * 60 + seconds + u64::from(carry);
    let sign = if text.starts_with('-') { "-" } else { "" };
    Some(format!("{sign}{:02}:{:02}:{:02}{fraction}", total / 3600, total / 60 % 60, total % 60))
}

/// Year to second, and the digits of the fraction.
fn date_time_parts(text: &str) -> Option<([i16; 6], &str)> {
    let mut fields = numbers(text);
    if let [packed] | [packed, _] = fields[..] {
        let year_digits = if matches!(packed.len(), 8 | 14) { 4 } else { packed.len().min(2) };
        let pairs = (year_digits..14).step_by(2).map(|at| packed.get(at..at + 2).unwrap_or("0"));
        fields.splice(..1, [&packed[..year_digits]].into_iter().chain(pairs.take(5)));
    }
    let mut parts = [0; 6];
    for (part, field) in parts.iter_mut().zip(&fields) {
        *part = field.parse().ok()?;
    }
    if fields.first()?.len() <= 2 && parts != [0; 6] {
        parts[0] += if parts[0] < 70 { 2000 } else { 1900 };
    }
    Some((parts, fields.get(6).copied().unwrap_or("")))
}

fn date_time(text: &str, kept: u8, to_utc: bool, cx: &Context) -> Option<String> {
    let (text, own_zone) = match text.rfind(['+', '-']) {
        Some(at) if text[..at].contains(':') => {
            (&text[..at], time_zone(&text[at..]).filter(|_| cx.dialect.is_mysql_from(80019)))
        }
        _ => (text, None),
    };
    let ([year, month, day, hour, minute, second], fraction) = date_time_parts(text)?;
    let (fraction, carry) = fraction_of(fraction, kept, cx)?;
    let exact = || {
        let small = |part: i16| i8::try_from(part).ok();
        let date = civil::Date::new(year, small(month)?, small(day)?).ok()?;
        let time = civil::Time::new(small(hour)?, small(minute)?, small(second)?, 0).ok()?;
        let local =
            date.to_datetime(time).checked_add(SignedDuration::from_secs(carry.into())).ok()?;
        let session_zone = cx.session.time_zone.clone().unwrap_or(TimeZone::UTC);
        let written_in = own_zone.unwrap_or_else(|| session_zone.clone());
        let shown_in = if to_utc { TimeZone::UTC } else { session_zone };
        let shown = if written_in == shown_in {
            local
        } else {
            shown_in.to_datetime(written_in.to_timestamp(local).ok()?)
        };
        Some(shown.strftime("%Y-%m-%d %H:%M:%S").to_string())
    };
    // A date with zero parts is in no calendar, and so in no zone.
    let whole = exact().unwrap_or_else(|| {
        format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
    });
    Some(whole + &fraction)
}
