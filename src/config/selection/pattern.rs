//! One part of a table or column rule: a name with wildcards, a quoted name or a regex.

use regex::{Regex, RegexBuilder};

#[derive(Clone, Debug)]
pub(super) enum Pattern {
    Any,
    /// In lower case, unless letter case counts.
    Name(String),
    Regex(Regex),
}

/// A name to match, with its lower-case form worked out once.
pub(super) struct Candidate<'a> {
    name: &'a str,
    folded: String,
}

impl<'a> Candidate<'a> {
    pub(super) fn new(name: &'a str, case_sensitive: bool) -> Self {
        Self { name, folded: fold(name, case_sensitive) }
    }
}

fn fold(name: &str, case_sensitive: bool) -> String {
    if case_sensitive { name.to_owned() } else { name.to_lowercase() }
}

impl Pattern {
    /// Reads the pattern at the start of `text`, and returns it with the rest.
    pub(super) fn parse(text: &str, case_sensitive: bool) -> Result<(Self, &str), String> {
        match text.chars().next() {
            None | Some('.') => Err("a name is missing".to_owned()),
            Some('/') => {
                let (source, rest) =
                    up_to_unescaped(&text[1..], '/').ok_or("a / is never closed")?;
                Ok((Self::regex(source, case_sensitive)?, rest))
            }
            Some(quote @ ('"' | '`')) => {
                let (name, rest) = unquote(&text[1..], quote).ok_or("a quote is never closed")?;
                Ok((Self::Name(fold(&name, case_sensitive)), rest))
            }
            Some(_) => Self::wildcards(text, case_sensitive),
        }
    }

    fn regex(source: &str, case_sensitive: bool) -> Result<Self, String> {
        let regex = RegexBuilder::new(source).case_insensitive(!case_sensitive).build();
        regex.map(Self::Regex).map_err(|error| {
            let message = error.to_string();
            message.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
        })
    }

    fn wildcards(text: &str, case_sensitive: bool) -> Result<(Self, &str), String> {
        // The name is dropped at the first wildcard.
        let (mut name, mut regex) = (Some(String::new()), String::new());
        let mut rest = text;
        while let Some(next) = rest.chars().next().filter(|&next| next != '.') {
            rest = &rest[next.len_utf8()..];
            let literal = match next {
                '*' | '?' | '[' => {
                    name = None;
                    match next {
                        '*' => regex.push_str(".*"),
                        '?' => regex.push('.'),
                        _ => rest = push_class(rest, &mut regex)?,
                    }
                    continue;
                }
                '\\' => take_escaped(&mut rest)?,
                _ if next.is_ascii_alphanumeric() || "$_".contains(next) || !next.is_ascii() => {
                    next
                }
                _ => return Err(format!("{next:?} needs a backslash before it, or a quoted name")),
            };
            if let Some(name) = &mut name {
                name.push(literal);
            }
            push_literal(literal, &mut regex);
        }
        let pattern = match name {
            Some(name) => Self::Name(fold(&name, case_sensitive)),
            None if regex == ".*" => Self::Any,
            None => Self::regex(&format!("(?s)^{regex}$"), case_sensitive)?,
        };
        Ok((pattern, rest))
    }

    pub(super) fn matches(&self, candidate: &Candidate) -> bool {
        match self {
            Self::Any => true,
            Self::Name(name) => *name == candidate.folded,
            Self::Regex(regex) => regex.is_match(candidate.name),
        }
    }
}

fn push_literal(literal: char, regex: &mut String) {
    regex.push_str(&regex::escape(literal.encode_utf8(&mut [0; 4])));
}

/// Takes the character after a backslash.
fn take_escaped(rest: &mut &str) -> Result<char, String> {
    let escaped = rest.chars().next().filter(|c| !c.is_ascii_alphanumeric());
    let escaped = escaped.ok_or("a backslash must be followed by punctuation")?;
    *rest = &rest[escaped.len_utf8()..];
    Ok(escaped)
}

/// Translates the class that follows a `[`, and returns what follows its `]`.
fn push_class<'a>(text: &'a str, regex: &mut String) -> Result<&'a str, String> {
    let (class, rest) = up_to_unescaped(text, ']').ok_or("a [ is never closed")?;
    let negated = class.strip_prefix('!');
    let mut members = negated.unwrap_or(class);
    if members.is_empty() {
        return Err("a [] is empty".to_owned());
    }
    regex.push_str(if negated.is_some() { "[^" } else { "[" });
    let length = members.len();
    while let Some(member) = members.chars().next() {
        let first = members.len() == length;
        members = &members[member.len_utf8()..];
        match member {
            '-' if !first && !members.is_empty() => regex.push('-'),
            '\\' => push_literal(take_escaped(&mut members)?, regex),
            _ => push_literal(member, regex),
        }
    }
    regex.push(']');
    Ok(rest)
}

/// Splits around the first `end` that has no backslash before it.
fn up_to_unescaped(text: &str, end: char) -> Option<(&str, &str)> {
    let mut escaped = false;
    text.split_once(|c| {
        let found = c == end && !escaped;
        escaped = c == '\\' && !escaped;
        found
    })
}

/// Reads up to the closing quote. A doubled quote stands for itself.
fn unquote(mut text: &str, quote: char) -> Option<(String, &str)> {
    let mut name = String::new();
    loop {
        let (part, rest) = text.split_once(quote)?;
        name.push_str(part);
        let Some(more) = rest.strip_prefix(quote) else { return Some((name, rest)) };
        name.push(quote);
        text = more;
    }
}
