//! Converts each of the server's charsets to UTF-8, as the server's own CONVERT does.

mod converter;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use converter::{Converter, decode_text};
