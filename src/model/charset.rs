//! The character sets that servers have.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(into = "String")]
#[schemars(with = "String")]
pub(crate) struct Charset {
    name: &'static str,
    max_char_bytes: u8,
}

impl Charset {
    pub(crate) const UTF8MB4: Self = Self { name: "utf8mb4", max_char_bytes: 4 };
    pub(crate) const ASCII: Self = Self { name: "ascii", max_char_bytes: 1 };
    pub(crate) const BINARY: Self = Self { name: "binary", max_char_bytes: 1 };

    /// Names, by the most bytes that one character takes.
    const NAMES: [&str; 4] = [
        "armscii8 ascii binary cp1250 cp1251 cp1256 cp1257 cp850 cp852 cp866 dec8 geostd8 greek \
         hebrew hp8 keybcs2 koi8r koi8u latin1 latin2 latin5 latin7 macce macroman swe7 tis620",
        "big5 cp932 euckr gb2312 gbk sjis ucs2",
        "eucjpms ujis utf8mb3",
        "gb18030 utf16 utf16le utf32 utf8mb4",
    ];

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::NAMES.into_iter().zip(1..).flat_map(|(names, max_char_bytes)| {
            names.split(' ').map(move |name| Self { name, max_char_bytes })
        })
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = if name.eq_ignore_ascii_case("utf8") { "utf8mb3" } else { name };
        Self::all().find(|charset| charset.name.eq_ignore_ascii_case(name))
    }

    pub(crate) fn name(self) -> &'static str {
        self.name
    }

    pub(crate) fn max_char_bytes(self) -> u32 {
        self.max_char_bytes.into()
    }
}

impl From<Charset> for String {
    fn from(charset: Charset) -> Self {
        charset.name.to_owned()
    }
}

impl<'de> Deserialize<'de> for Charset {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::named(&String::deserialize(from)?)
            .ok_or_else(|| serde::de::Error::custom("unknown charset"))
    }
}
