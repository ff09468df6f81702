//! The members of ENUM and SET. Rows hold only their numbers, so these texts are row values.

use super::{Field, Generated, Table};
use crate::{
    charset::decode_text,
    model::{Charset, ColumnType},
    sql::quote::quote_name,
};

fn is_beyond_utf8mb3(c: char) -> bool {
    c.len_utf8() == 4
}

/// Only the charsets in which users meet the question are told apart.
fn can_hold(charset: Charset, c: char) -> bool {
    match charset.name() {
        "ascii" => c.is_ascii(),
        "latin1" => !encoding_rs::WINDOWS_1252.encode(c.encode_utf8(&mut [0; 4])).2,
        "binary" => true,
        _ => charset.max_char_bytes() == 4 || !is_beyond_utf8mb3(c),
    }
}

impl Field {
    fn members(&self) -> &[String] {
        match &self.ty {
            ColumnType::Enum { members } | ColumnType::Set { members } => members,
            _ => &[],
        }
    }

    /// Makes the members what the server stores: in the column's charset, without end spaces.
    pub(super) fn store_members(&mut self, in_hex: &[(usize, Vec<u8>)]) {
        let charset = self.encoding.as_ref().map_or(Charset::UTF8MB4, |encoding| encoding.charset);
        let (ColumnType::Enum { members } | ColumnType::Set { members }) = &mut self.ty else {
            return;
        };
        for (at, bytes) in in_hex {
            members[*at] = decode_text(charset, bytes);
        }
        for member in members.iter_mut().filter(|_| charset != Charset::BINARY) {
            let characters = member.trim_end_matches(' ').chars();
            *member = characters.map(|c| if can_hold(charset, c) { c } else { '?' }).collect();
        }
    }

    /// CONVERT TO keeps the members' bytes as they are, and reads them in the new charset.
    pub(super) fn check_members_survive(&self, to: Charset) -> Result<(), String> {
        let from = self.encoding.as_ref().map_or(Charset::BINARY, |encoding| encoding.charset);
        let is_wide =
            |charset: Charset| matches!(charset.name(), "ucs2" | "utf16" | "utf16le" | "utf32");
        let is_utf8 = |charset: Charset| charset.name().starts_with("utf8");
        let survives = |c: char| {
            c.is_ascii() && !is_wide(from) && !is_wide(to)
                || is_utf8(from) && is_utf8(to) && can_hold(to, c)
        };
        if from == to || self.members().iter().flat_map(|member| member.chars()).all(survives) {
            return Ok(());
        }
        Err(format!(
            "the server garbles the members of {} as it converts them",
            quote_name(&self.name)
        ))
    }
}

/// A member whose `?`, if it came from SHOW CREATE TABLE, may stand for a four-byte character.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DoubtfulMember {
    pub(crate) column: String,
    pub(crate) is_of_set: bool,
    /// From 0.
    pub(crate) index: usize,
}

impl Table {
    pub(in crate::sql) fn doubtful_members(&self) -> Vec<DoubtfulMember> {
        let is_wide = |field: &&Field| {
            field.encoding.as_ref().is_some_and(|encoding| can_hold(encoding.charset, '\u{10000}'))
        };
        let is_logged = |field: &&Field| !matches!(field.generated, Some(Generated::Virtual(_)));
        let mut doubtful = Vec::new();
        for field in self.fields.iter().filter(is_wide).filter(is_logged) {
            let marked = field.members().iter().enumerate().filter(|(_, text)| text.contains('?'));
            doubtful.extend(marked.map(|(index, _)| DoubtfulMember {
                column: field.name.clone(),
                is_of_set: matches!(field.ty, ColumnType::Set { .. }),
                index,
            }));
        }
        doubtful
    }

    pub(in crate::sql) fn spell_member(&mut self, member: &DoubtfulMember, text: &str) {
        for field in self.fields.iter_mut().filter(|field| field.name == member.column) {
            if let ColumnType::Enum { members } | ColumnType::Set { members } = &mut field.ty {
                text.clone_into(&mut members[member.index]);
            }
        }
    }

    /// SHOW CREATE TABLE has `?` for a four-byte character in a member (MySQL 5.7 has four).
    /// Where that is the only difference from what was tracked, the tracked members are right.
    pub(in crate::sql) fn unmask_members(&mut self, tracked: &Self) {
        for field in &mut self.fields {
            let Some(old) = tracked.field(&field.name) else { continue };
            let masked_as = |mask| {
                let masked =
                    old.members().iter().map(|member| member.replace(is_beyond_utf8mb3, mask));
                masked.eq(field.members().iter().cloned())
            };
            let is_alike = old.ty.name() == field.ty.name() && old.encoding == field.encoding;
            if is_alike && !old.members().is_empty() && (masked_as("?") || masked_as("????")) {
                field.ty = old.ty.clone();
            }
        }
    }
}
