//! Lookup tables for the charsets that are not Unicode's own.
//!
//! Each starts from the nearest encoding in `encoding_rs`, or from Latin-1 if there is none, and
//! takes from `corrections.txt` the codes that servers read differently.

use std::{collections::BTreeMap, fmt, sync::OnceLock};

use encoding_rs::Encoding;

use crate::model::{Charset, big_endian};

const CORRECTIONS: &str = include_str!("corrections.txt");

/// Which runs of bytes make one code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scheme {
    SingleByte,
    Big5,
    EucJp,
    EucKr,
    Gb2312,
    Gb18030,
    Gbk,
    ShiftJis,
}

impl Scheme {
    /// Of the code that `bytes` start with. A byte that starts none stands alone.
    #[inline]
    pub(super) fn code_length(self, bytes: &[u8]) -> usize {
        match (self, bytes) {
            (Self::Big5, [0xA1..=0xF9, 0x40..=0x7E | 0xA1..=0xFE, ..])
            | (Self::EucJp, [0xA1..=0xFE, 0xA1..=0xFE, ..] | [0x8E, 0xA1..=0xDF, ..])
            | (Self::EucKr, [0x81..=0xFE, 0x41..=0x5A | 0x61..=0x7A | 0x81..=0xFE, ..])
            | (Self::Gb2312, [0xA1..=0xF7, 0xA1..=0xFE, ..])
            | (Self::Gbk | Self::Gb18030, [0x81..=0xFE, 0x40..=0x7E | 0x80..=0xFE, ..])
            | (Self::ShiftJis, [0x81..=0x9F | 0xE0..=0xFC, 0x40..=0x7E | 0x80..=0xFC, ..]) => 2,
            (Self::EucJp, [0x8F, 0xA1..=0xFE, 0xA1..=0xFE, ..]) => 3,
            (Self::Gb18030, [0x81..=0xFE, 0x30..=0x39, 0x81..=0xFE, 0x30..=0x39, ..]) => 4,
            _ => 1,
        }
    }
}

pub(super) fn nearest(charset: Charset) -> (Scheme, Option<&'static Encoding>) {
    let (scheme, label) = match charset.name() {
        // As a label, "ascii" means Windows-1252.
        "ascii" => (Scheme::SingleByte, "utf-8"),
        "big5" => (Scheme::Big5, "big5"),
        "cp932" | "sjis" => (Scheme::ShiftJis, "shift_jis"),
        "eucjpms" | "ujis" => (Scheme::EucJp, "euc-jp"),
        "euckr" => (Scheme::EucKr, "euc-kr"),
        "gb18030" => (Scheme::Gb18030, "gb18030"),
        "gb2312" => (Scheme::Gb2312, "gbk"),
        "gbk" => (Scheme::Gbk, "gbk"),
        "cp850" | "cp852" | "keybcs2" => (Scheme::SingleByte, ""),
        "koi8r" => (Scheme::SingleByte, "koi8-r"),
        "koi8u" => (Scheme::SingleByte, "koi8-u"),
        "latin7" => (Scheme::SingleByte, "iso-8859-13"),
        "macroman" => (Scheme::SingleByte, "macintosh"),
        "tis620" => (Scheme::SingleByte, "tis-620"),
        // Most are labels of the Encoding Standard as they are.
        name => (Scheme::SingleByte, name),
    };
    (scheme, Encoding::for_label(label.as_bytes()))
}

/// What `encoding` alone makes of one code.
pub(super) fn uncorrected(encoding: Option<&'static Encoding>, code: &[u8]) -> Option<char> {
    let Some(encoding) = encoding else { return code.first().copied().map(char::from) };
    let mut units = [0; 4];
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let (_, _, written) = decoder.decode_to_utf16_without_replacement(code, &mut units, true);
    let mut characters = char::decode_utf16(units[..written].iter().copied());
    characters.next()?.ok().filter(|_| characters.next().is_none())
}

pub(crate) struct Table {
    pub(super) extends_ascii: bool,
    scheme: Scheme,
    encoding: Option<&'static Encoding>,
    /// By the value of a code of one or two bytes.
    short: Vec<Option<char>>,
    /// Corrections of longer codes, which are otherwise left to `encoding`.
    long: BTreeMap<u32, Option<char>>,
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.encoding.fmt(f)
    }
}

impl Table {
    /// Built on first use.
    pub(super) fn of(charset: Charset) -> &'static Self {
        static TABLES: [OnceLock<Table>; 64] = [const { OnceLock::new() }; 64];
        let index = Charset::all().take_while(|&other| other != charset).count();
        TABLES[index].get_or_init(|| Self::build(charset))
    }

    fn build(charset: Charset) -> Self {
        let (scheme, encoding) = nearest(charset);
        let last = if scheme == Scheme::SingleByte { 0xFF } else { u16::MAX };
        let character = |value: u16| match value.to_be_bytes() {
            [0, byte] => uncorrected(encoding, &[byte]),
            pair if scheme.code_length(&pair) == 2 => uncorrected(encoding, &pair),
            _ => None,
        };
        let (mut short, mut long): (Vec<_>, _) =
            ((0..=last).map(character).collect(), BTreeMap::new());
        for (code, character) in corrections(charset) {
            match short.get_mut(code as usize) {
                Some(entry) => *entry = character,
                None => _ = long.insert(code, character),
            }
        }
        let extends_ascii =
            (0..0x80).all(|byte| short[usize::from(byte)] == Some(char::from(byte)));
        Self { extends_ascii, scheme, encoding, short, long }
    }

    /// None for each code that has no character.
    pub(super) fn characters(&self, mut bytes: &[u8]) -> impl Iterator<Item = Option<char>> {
        std::iter::from_fn(move || {
            let code = bytes.split_off(..self.scheme.code_length(bytes))?;
            let value = big_endian(code) as u32;
            let known = self.short.get(value as usize).or_else(|| self.long.get(&value));
            Some(known.copied().unwrap_or_else(|| uncorrected(self.encoding, code)))
        })
    }
}

/// The file's format is described at its top.
fn corrections(charset: Charset) -> impl Iterator<Item = (u32, Option<char>)> {
    let hex = |digits| u32::from_str_radix(digits, 16).ok();
    let lines = CORRECTIONS.lines().filter_map(|line| line.split_once(' '));
    lines
        .filter(move |(name, _)| *name == charset.name())
        .flat_map(|(_, entries)| entries.split(' '))
        .filter_map(move |entry| {
            let (codes, target) = entry.split_once('=')?;
            let (first, last) = codes.split_once('-').unwrap_or((codes, codes));
            let (first, last, target) = (hex(first)?, hex(last)?, hex(target));
            let character = move |code| char::from_u32(target? + (code - first));
            Some((first..=last).map(move |code| (code, character(code))))
        })
        .flatten()
}
