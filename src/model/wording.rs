//! Users' names and values, in messages for people.

use std::fmt::Display;

/// The first few, and how many more there are.
pub(crate) fn some_of(items: impl IntoIterator<Item: Display>, shown: usize) -> String {
    let mut items = items.into_iter();
    let named = Vec::from_iter(items.by_ref().take(shown).map(|item| item.to_string())).join(", ");
    match items.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// It cannot steer a terminal, or end a line.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), "\u{fffd}")
}
