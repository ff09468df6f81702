//! The value that a literal default has once it is stored in its column.
//!
//! `DECIMAL(6,2) DEFAULT 1.5` gives `1.50`, so that a definition followed through the binlog
//! equals the one that SHOW CREATE TABLE gives.

use super::{Context, Expression, Field, Literal, definition::DefaultValue, temporal_default};
use crate::{
    charset::decode_text,
    model::{ColumnType, big_endian},
    sql::session::same_name,
};

impl Literal {
    pub(super) fn as_default_of(&self, field: &Field, cx: &Context) -> Option<DefaultValue> {
        use ColumnType::*;
        let text = match self {
            Self::Null => return None,
            Self::Expression(expression) => {
                return Some(DefaultValue::Expression(expression.clone()));
            }
            Self::Now { fraction: asked } => {
                return Some(match field.ty {
                    DateTime { fraction } | Timestamp { fraction }
                        if *asked == 0 || *asked >= fraction =>
                    {
                        DefaultValue::Now
                    }
                    _ => {
                        DefaultValue::Expression(Expression(format!("CURRENT_TIMESTAMP({asked})")))
                    }
                });
            }
            Self::Number(number) => plain_number(number),
            Self::Text(text) => text.clone(),
            Self::Bytes(bytes) => match &field.encoding {
                Some(encoding) => decode_text(encoding.charset, bytes),
                None if is_numeric(&field.ty) => big_endian(bytes).to_string(),
                None => String::from_utf8_lossy(bytes).into_owned(),
            },
        };
        let is_number = matches!(self, Self::Number(_));
        let bytes =
            || if let Self::Bytes(bytes) = self { bytes.clone() } else { text.clone().into() };
        let stored = match &field.ty {
            // MySQL accepts only an empty literal here, and ignores it.
            Text { .. } | Blob { .. } | Json | Geometry { .. } if !cx.dialect.mariadb => {
                return None;
            }
            Text { .. } | Blob { .. } if is_number => {
                return Some(DefaultValue::Expression(Expression(text)));
            }
            Binary { length } => {
                let mut bytes = bytes();
                bytes.resize(bytes.len().max(*length as usize), 0);
                return Some(DefaultValue::Bytes(bytes));
            }
            ty if ty.is_binary() => return Some(DefaultValue::Bytes(bytes())),
            Bit { .. } => {
                let number = round(&text, 0).and_then(|whole| whole.parse().ok());
                let number = number.filter(|_| is_number).unwrap_or_else(|| big_endian(&bytes()));
                let unused = (number.leading_zeros() as usize / 8).min(7);
                return Some(DefaultValue::Bytes(number.to_be_bytes()[unused..].to_vec()));
            }
            Int { .. } => round(&text, 0),
            Decimal { scale, .. } => round(&text, (*scale).into()),
            Float { digits, .. } => text.trim().parse::<f32>().ok().map(|n| float(n, *digits)),
            Double { digits, .. } => text.trim().parse::<f64>().ok().map(|n| float(n, *digits)),
            Year => year(&text, is_number),
            Date | Time { .. } | DateTime { .. } | Timestamp { .. } => {
                temporal_default::spell(&text, &field.ty, cx)
            }
            Char { .. } => Some(text.trim_end_matches(' ').to_owned()),
            VarChar { length, .. } => Some(text.chars().take(*length as usize).collect()),
            Enum { members } => member(members, &text, is_number),
            Set { members } => subset(members, &text, is_number),
            _ => None,
        };
        // The server accepted it, so a form that is not known here is kept as it was written.
        Some(DefaultValue::Text(stored.unwrap_or(text)))
    }
}

fn is_numeric(ty: &ColumnType) -> bool {
    use ColumnType::*;
    matches!(ty, Int { .. } | Decimal { .. } | Float { .. } | Double { .. } | Year)
}

/// `007.50` as `7.50`.
fn plain_number(number: &str) -> String {
    let scale = number.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    if number.contains(['e', 'E']) {
        number.parse::<f64>().map_or_else(|_| number.to_owned(), |n| float(n, None))
    } else {
        round(number, scale).unwrap_or_else(|| number.to_owned())
    }
}

/// Rounds half away from zero, on the digits themselves: DECIMAL holds 65 of them.
fn round(number: &str, scale: usize) -> Option<String> {
    let number = number.trim();
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let unsigned = mantissa.trim_start_matches(['-', '+']);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let exponent = isize::from(exponent.parse::<i8>().ok()?);
    // The zeros in front leave room for a carry, and for a negative exponent.
    let padding = 1 + exponent.min(0).unsigned_abs();
    let mut digits =
        ["0".repeat(padding).as_bytes(), whole.as_bytes(), fraction.as_bytes()].concat();
    if !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let point = (padding + whole.len()).checked_add_signed(exponent)?;
    let rounds_up = digits.get(point + scale).is_some_and(|&digit| digit >= b'5');
    digits.resize(point + scale, b'0');
    if rounds_up {
        let last_below_nine = digits.iter().rposition(|&digit| digit != b'9')?;
        digits[last_below_nine] += 1;
        digits[last_below_nine + 1..].fill(b'0');
    }
    let negative = mantissa.starts_with('-') && digits.iter().any(|&digit| digit != b'0');
    let (whole, fraction) = str::from_utf8(&digits).ok()?.split_at(point);
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty());
    let (sign, point) = (if negative { "-" } else { "" }, if scale > 0 { "." } else { "" });
    Some(format!("{sign}{}{point}{fraction}", whole.unwrap_or("0")))
}

fn float<F>(number: F, digits: Option<(u8, u8)>) -> String
where
    F: Copy + Into<f64> + std::fmt::Display + std::fmt::LowerExp,
{
    let size = number.into().abs();
    match digits {
        Some((_, scale)) => format!("{number:.*}", scale.into()),
        None if size == 0.0 || (1e-15..1e15).contains(&size) => number.to_string(),
        None => format!("{number:e}"),
    }
}

fn year(text: &str, is_number: bool) -> Option<String> {
    let year = match round(text, 0)?.parse::<u16>().ok()? {
        0 if is_number || text.len() == 4 => 0,
        year @ 0..70 => year + 2000,
        year @ 70..100 => year + 1900,
        year => year,
    };
    Some(format!("{year:04}"))
}

fn position(members: &[String], name: &str) -> Option<usize> {
    let exact = members.iter().position(|member| member == name);
    exact
        .or_else(|| members.iter().position(|member| same_name(member, name.trim_end_matches(' '))))
}

fn member(members: &[String], text: &str, is_number: bool) -> Option<String> {
    let by_name = position(members, text).filter(|_| !is_number);
    let at = by_name.or_else(|| text.parse::<usize>().ok()?.checked_sub(1))?;
    members.get(at).cloned()
}

fn subset(members: &[String], text: &str, is_number: bool) -> Option<String> {
    let members = members.get(..64).unwrap_or(members);
    let by_name = text.split(',').map(|name| Some(1u64 << position(members, name)?));
    let by_name = by_name.reduce(|a, b| Some(a? | b?))?.filter(|_| !is_number);
    let bits = by_name.or_else(|| text.parse().ok())?;
    let chosen = members.iter().enumerate().filter(|(at, _)| bits >> at & 1 == 1);
    Some(chosen.map(|(_, member)| member.as_str()).collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use super::round;

    #[test]
    fn numbers_round_half_away_from_zero() {
        let cases = [
            ("1.5", 2, "1.50"),
            ("-9.995", 2, "-10.00"),
            ("-0.004", 2, "0.00"),
            ("25e-1", 0, "3"),
            (".5e-3", 3, "0.001"),
            ("1E3", 0, "1000"),
        ];
        for (number, scale, rounded) in cases {
            assert_eq!(round(number, scale).as_deref(), Some(rounded));
        }
        assert_eq!(round("1x", 0), None);
    }
}
