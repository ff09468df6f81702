//! One value as text that no setting changes.

use jiff::tz::TimeZone;

use super::scalar::{self, Exponent};
use crate::model::{ColumnType, Out, Value, enum_label, write_set_labels};

/// Spells a value so that [`super::decode::push_text`] reads it back, unless its type is binary:
/// then the bytes are as they are. A fraction has no trailing zeros, so that a wider column
/// spells the same value alike. NULL is empty.
///
/// Hashes and ciphertexts are made of this text, so it is kept for good.
pub(crate) fn spell_value(out: &mut Vec<u8>, ty: &ColumnType, value: Value<'_>) {
    let start = out.len();
    match (value, ty) {
        (Value::Null, _) => {}
        (Value::UInt(index), ColumnType::Enum { members }) => {
            out.extend_from_slice(enum_label(members, index).as_bytes());
        }
        (Value::UInt(mask), ColumnType::Set { members }) => write_set_labels(out, members, mask),
        (Value::Int(number), _) => out.put_signed(number),
        (Value::UInt(number), _) => out.put_unsigned(number),
        (Value::Float(number), _) => scalar::float(out, number, Exponent::WhenFarFromOne),
        (Value::Double(number), _) => scalar::float(out, number, Exponent::WhenFarFromOne),
        (Value::Date(date), _) => scalar::date(out, date),
        (Value::DateTime(reading), _) => scalar::date_time(out, reading, 6),
        (Value::Timestamp(instant), _) => scalar::timestamp(out, instant, &TimeZone::UTC, 6),
        (Value::Time(time), _) => scalar::time(out, time, 6),
        (Value::Bytes(bytes), _) => out.extend_from_slice(bytes),
    }
    let has_fraction = matches!(value, Value::DateTime(_) | Value::Timestamp(_) | Value::Time(_))
        || matches!(ty, ColumnType::Decimal { .. }) && out[start..].contains(&b'.');
    if has_fraction {
        while out.pop_if(|last| *last == b'0').is_some() {}
        out.pop_if(|last| *last == b'.');
    }
}
