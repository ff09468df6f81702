//! Chooses a charset's conversion once, and applies it to values.

use std::convert::Infallible;

use super::table::Table;
use crate::model::{Charset, ColumnType, RowBatch, Value};

/// For statements and names. Binary is taken for UTF-8, and what cannot be converted is `?`.
pub(crate) fn decode_text(charset: Charset, bytes: &[u8]) -> String {
    let charset = if charset == Charset::BINARY { Charset::UTF8MB4 } else { charset };
    let mut text = Vec::with_capacity(bytes.len());
    Converter::of(charset).write(bytes, &mut text);
    String::from_utf8(text).unwrap_or_default()
}

/// Never fails: what has no character in Unicode becomes `?`, as it does in a SELECT.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Converter {
    /// Leaves bytes as they are.
    Binary,
    Utf8,
    Ucs2,
    Utf16Be,
    Utf16Le,
    Utf32,
    Table(&'static Table),
}

impl Converter {
    pub(super) fn of(charset: Charset) -> Self {
        match charset.name() {
            "binary" => Self::Binary,
            "utf8mb3" | "utf8mb4" => Self::Utf8,
            "ucs2" => Self::Ucs2,
            "utf16" => Self::Utf16Be,
            "utf16le" => Self::Utf16Le,
            "utf32" => Self::Utf32,
            _ => Self::Table(Table::of(charset)),
        }
    }

    pub(crate) fn of_column(ty: &ColumnType) -> Self {
        use ColumnType::{Char, Text, VarChar};
        match ty {
            Char { charset, .. } | VarChar { charset, .. } | Text { charset, .. } => {
                Self::of(*charset)
            }
            _ if ty.is_binary() => Self::Binary,
            _ => Self::Utf8,
        }
    }

    #[inline(always)]
    pub(crate) fn push(self, bytes: &[u8], batch: &mut RowBatch) {
        if self.leaves_unchanged(bytes) {
            return batch.push(Value::Bytes(bytes));
        }
        let Ok(()) = batch.push_written::<Infallible>(|out| {
            self.convert(bytes, out);
            Ok(())
        });
    }

    #[inline]
    pub(crate) fn write(self, bytes: &[u8], out: &mut Vec<u8>) {
        match self.leaves_unchanged(bytes) {
            true => out.extend_from_slice(bytes),
            false => self.convert(bytes, out),
        }
    }

    #[inline(always)]
    fn leaves_unchanged(self, bytes: &[u8]) -> bool {
        match self {
            Self::Binary => true,
            Self::Utf8 => bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok(),
            Self::Table(table) => table.extends_ascii && bytes.is_ascii(),
            _ => false,
        }
    }

    fn convert(self, bytes: &[u8], out: &mut Vec<u8>) {
        let mut write = |character: Option<char>| match character.unwrap_or('?') {
            ascii @ ..='\x7F' => out.push(ascii as u8),
            other => out.extend_from_slice(other.encode_utf8(&mut [0; 4]).as_bytes()),
        };
        let (pairs, odd) = bytes.as_chunks::<2>();
        let units = |read: fn([u8; 2]) -> u16| pairs.iter().map(move |pair| read(*pair));
        let left_over = match self {
            Self::Binary => return out.extend_from_slice(bytes),
            Self::Utf8 => return mend_utf8(bytes, out),
            Self::Table(table) => return table.characters(bytes).for_each(write),
            Self::Ucs2 => {
                units(u16::from_be_bytes).for_each(|unit| write(char::from_u32(unit.into())));
                odd
            }
            Self::Utf16Be | Self::Utf16Le => {
                let is_big = matches!(self, Self::Utf16Be);
                let units = units(if is_big { u16::from_be_bytes } else { u16::from_le_bytes });
                char::decode_utf16(units).for_each(|character| write(character.ok()));
                odd
            }
            Self::Utf32 => {
                let (codes, rest) = bytes.as_chunks::<4>();
                codes.iter().for_each(|code| write(char::from_u32(u32::from_be_bytes(*code))));
                rest
            }
        };
        if !left_over.is_empty() {
            write(None);
        }
    }
}

/// Servers let surrogates into UTF-8. Each becomes one `?`, like any other stray byte.
fn mend_utf8(mut bytes: &[u8], out: &mut Vec<u8>) {
    while let Err(error) = str::from_utf8(bytes) {
        let (valid, rest) = bytes.split_at(error.valid_up_to());
        out.extend_from_slice(valid);
        out.push(b'?');
        bytes = match rest {
            [0xED, 0xA0..=0xBF, 0x80..=0xBF, rest @ ..] | [_, rest @ ..] | rest @ [] => rest,
        };
    }
    out.extend_from_slice(bytes);
}
