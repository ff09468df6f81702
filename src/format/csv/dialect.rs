//! How CSV keeps text apart from the delimiters around it: by quotes, or else by backslashes.

use crate::{config::CsvOptions, model::Out};

pub(super) struct Dialect {
    delimiter: Box<[u8]>,
    quote: Option<u8>,
}

impl Dialect {
    pub(in crate::format) fn new(options: &CsvOptions) -> Self {
        let delimiter = options.delimiter.as_bytes().into();
        Self { delimiter, quote: options.quote.map(|quote| quote as u8) }
    }

    #[inline(always)]
    pub(in crate::format) fn delimiter(&self, out: &mut impl Out) {
        match *self.delimiter {
            [only] => out.put([only]),
            _ => out.put_slice(&self.delimiter),
        }
    }

    pub(in crate::format) fn quote(&self) -> Option<u8> {
        self.quote
    }

    /// Whether no text made of these bytes can need escaping. None is a backslash or a line break.
    pub(super) fn passes(&self, alphabet: impl Fn(u8) -> bool) -> bool {
        match self.quote {
            Some(quote) => !alphabet(quote),
            None => !self.delimiter.iter().all(|&byte| alphabet(byte)),
        }
    }

    /// A whole text field.
    pub(in crate::format) fn text(&self, out: &mut Vec<u8>, text: &[u8]) {
        let Some(quote) = self.quote else { return self.backslash(out, text) };
        out.put([quote]);
        double_quotes(out, text, quote);
        out.put([quote]);
    }

    /// A name in the header: bare, as in TiCDC, unless that would break the line apart.
    pub(in crate::format) fn name(&self, out: &mut Vec<u8>, name: &str) {
        let name = name.as_bytes();
        let breaks = |&byte| byte == b'\n' || byte == b'\r' || Some(byte) == self.quote;
        let end = memchr::memmem::find(&[name, &self.delimiter].concat(), &self.delimiter);
        if name.iter().any(breaks) || end != Some(name.len()) {
            self.text(out, name);
        } else {
            out.extend_from_slice(name);
        }
    }

    fn backslash(&self, out: &mut Vec<u8>, text: &[u8]) {
        let lead = self.delimiter.first().copied();
        let (mut copied, mut delimiter_end) = (0, 0);
        for (at, &byte) in text.iter().enumerate() {
            // Delimiters can overlap each other, and the one that follows the text.
            let onward = text[at..].iter().chain(&self.delimiter).take(self.delimiter.len());
            if Some(byte) == lead && onward.eq(&self.delimiter) {
                delimiter_end = at + self.delimiter.len();
            }
            let escaped = match byte {
                b'\n' => b'n',
                b'\r' => b'r',
                _ if byte == b'\\' || at < delimiter_end => byte,
                _ => continue,
            };
            out.extend_from_slice(&text[copied..at]);
            out.extend_from_slice(&[b'\\', escaped]);
            copied = at + 1;
        }
        out.extend_from_slice(&text[copied..]);
    }
}

#[inline(always)]
pub(super) fn double_quotes(out: &mut impl Out, text: &[u8], quote: u8) {
    out.put_escaped(
        text,
        |block| block.is(quote),
        #[inline(always)]
        |out, rest| {
            out.put([quote, quote]);
            &rest[1..]
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::fixtures::{random_text, written};

    fn dialect(delimiter: &str, quote: Option<char>) -> Dialect {
        Dialect::new(&CsvOptions { delimiter: delimiter.into(), quote, ..CsvOptions::default() })
    }

    #[test]
    fn quoted_fields_are_what_the_csv_crate_writes() {
        let mut random = fastrand::Rng::with_seed(3);
        for round in 0..1_000 {
            let (delimiter, quote) = [(",", '"'), ("\t", '\''), (";", '\\')][round % 3];
            let longest = if round % 100 == 0 { 20_000 } else { 40 };
            let fields = [(); 2].map(|()| random_text(&mut random, longest));

            let dialect = dialect(delimiter, Some(quote));
            let ours = written(|out| {
                dialect.text(out, fields[0].as_bytes());
                dialect.delimiter(out);
                dialect.text(out, fields[1].as_bytes());
                out.push(b'\n');
            });
            let theirs = written(|out| {
                let mut writer = csv::WriterBuilder::new();
                writer.delimiter(delimiter.as_bytes()[0]).quote(quote as u8);
                writer.quote_style(csv::QuoteStyle::Always);
                writer.from_writer(out).write_record(&fields).unwrap();
            });
            assert_eq!(ours, theirs);
        }
    }

    #[test]
    fn without_a_quote_line_breaks_backslashes_and_delimiters_are_escaped() {
        let field = |delimiter, text: &str| {
            written(|out| dialect(delimiter, None).text(out, text.as_bytes()))
        };
        assert_eq!(field(",", "a\r\n\\N,\"\t\0"), "a\\r\\n\\\\N\\,\"\t\0");
        assert_eq!(field("#;", "a#;b#"), r"a\#\;b#");
        assert_eq!(field("**", "***a*b"), r"\*\*\*a*b");
        assert_eq!(field("**", "a*"), r"a\*");
        assert_eq!(field("|@|", "a|@"), r"a\|\@");
        assert_eq!(written(|out| dialect("**", None).name(out, "a*")), r"a\*");
    }
}
