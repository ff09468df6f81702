//! One spelling of a JSON document, for a column that is JSON at one end and text at the other.
//!
//! `serde_json::Value` would round each decimal to a double, and a repair writes this spelling.

use std::collections::BTreeMap;

use serde_json::{Number, value::RawValue};

/// MySQL stores no more than 100 levels.
const MAX_DEPTH: usize = 128;

/// With its keys sorted and no spaces. Nothing if it is not JSON.
pub(super) fn tidy(text: &[u8]) -> Option<Vec<u8>> {
    let tidied = tidy_value(serde_json::from_slice(text).ok()?, 0)?;
    Some(tidied.get().into())
}

fn tidy_value(value: &RawValue, depth: usize) -> Option<Box<RawValue>> {
    use serde_json::{from_str, value::to_raw_value};
    let text = value.get();
    let inner = |value| tidy_value(value, depth + 1);
    match text.as_bytes().first().filter(|_| depth < MAX_DEPTH)? {
        b'{' => {
            let members = from_str::<BTreeMap<String, &RawValue>>(text).ok()?.into_iter();
            let members = members.map(|(key, value)| Some((key, inner(value)?)));
            to_raw_value(&members.collect::<Option<BTreeMap<_, _>>>()?).ok()
        }
        b'[' => {
            let elements = from_str::<Vec<&RawValue>>(text).ok()?.into_iter().map(inner);
            to_raw_value(&elements.collect::<Option<Vec<_>>>()?).ok()
        }
        b'"' => to_raw_value(&from_str::<String>(text).ok()?).ok(),
        _ => as_double(text).map_or(Some(value.to_owned()), |double| to_raw_value(&double).ok()),
    }
}

/// Nothing for an integer, or for a decimal with digits that a double would lose.
fn as_double(token: &str) -> Option<Number> {
    let double: f64 = token.parse().ok()?;
    let digits = token.trim_end_matches('0').trim_end_matches('.');
    let is_double =
        token.contains(['e', 'E']) || token.contains('.') && digits == double.to_string();
    Number::from_f64(double).filter(|_| is_double)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tidied(text: &str) -> Option<String> {
        tidy(text.as_bytes()).map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn spellings_of_one_document_come_out_alike() {
        let expected = r#"{"a":[100.0,2.5,0.0,10,true,null],"b":"é"}"#;
        let text = r#" {"b": "\u00e9", "a": [1E2, 2.50, 0.00, 10, true, null]}"#;
        assert_eq!(tidied(text).unwrap(), expected);
    }

    #[test]
    fn no_digit_of_a_number_is_lost() {
        let text = "[0.12345678901234567891,123456789012345678901234567890,0.30000000000000004]";
        assert_eq!(tidied(text).unwrap(), text);
    }

    #[test]
    fn what_is_not_json_or_is_too_deep_is_left_to_compare_as_text() {
        assert_eq!(tidied("[1,"), None);
        assert_eq!(tidied(&("[".repeat(9999) + &"]".repeat(9999))), None);
    }
}
