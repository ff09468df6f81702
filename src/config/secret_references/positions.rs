//! Finds each secret in a URI or a setting, and puts something else in its place. Whatever could
//! be a piece of a badly escaped or misplaced secret is refused, and errors repeat none of it.

use std::ops::Range;

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    MASK,
    reference::{self, FORMS, Reference},
};
use crate::{
    config::{
        kafka, sink_uri, source_uri, store_uri,
        uri::{self, Query},
    },
    model::{Error, Result},
};

/// Keys and parameters by their last name, which says the same wherever it stands.
const SECRETS: [&str; 12] = [
    "secret-access-key",
    "session-token",
    "account-key",
    "sas-token",
    "encryption-key",
    "sasl-password",
    "sasl-oauth-client-secret",
    "sasl-gssapi-password",
    "token",
    "authentication-token",
    "basic-password",
    "oauth2-private-key",
];
/// No secret, but kept and changed along with one, so a reference may stand for it.
const KEY_ID: &str = "access-key";
/// Those whose value is a URI, with secrets of its own.
pub(super) const URIS: [&str; 7] = [
    "storage",
    "archive-uri",
    "claim-check-storage-uri",
    "schema-registry",
    "endpoint",
    "sasl-oauth-token-url",
    "oauth2-issuer-url",
];
/// A sink's URI, a claim-check's in that, and its endpoint.
const MAX_DEPTH: usize = 3;
const MAX_URI_KIB: usize = 64;
/// Enough for a parameter's value, and leaves a reference readable.
const DIVIDERS: &AsciiSet = &CONTROLS.add(b'%').add(b'&').add(b'#').add(b' ');

/// What takes the place of each secret.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::config) enum Rewrite {
    Refer,
    /// What its reference names.
    Resolve,
    Mask,
}

/// Whether a key or a parameter of this name holds a secret, or a URI that may.
pub(in crate::config) fn is_secret(name: &str) -> bool {
    SECRETS.contains(&name) || URIS.contains(&name)
}

pub(super) fn parameters() -> Vec<&'static str> {
    let servers = source_uri::parameters().chain(sink_uri::parameters());
    servers.chain(store_uri::parameters()).chain(kafka::parameters()).collect()
}

impl Rewrite {
    pub(in crate::config) fn uri(self, text: &str) -> Result<String> {
        self.uri_at(text, 1)
    }

    /// `name` is a config key's last name.
    pub(in crate::config) fn setting(self, name: &str, value: &str) -> Result<String> {
        self.value_at(name, value, 0)
    }

    fn value_at(self, name: &str, value: &str, depth: usize) -> Result<String> {
        let is_key_id = name == KEY_ID && (self == Self::Mask || reference::occurs_in(value));
        match value {
            "" => Ok(String::new()),
            _ if SECRETS.contains(&name) || is_key_id => self.secret(value),
            _ if URIS.contains(&name) => self.uri_at(value, depth + 1),
            _ => plain(value).map(|()| value.to_owned()),
        }
    }

    fn secret(self, given: &str) -> Result<String> {
        match (self, Reference::parse(given)) {
            (Self::Mask, _) => Ok(MASK.to_owned()),
            (Self::Resolve, Some(reference)) => reference.read(),
            (Self::Refer, None) => Reference::to(given).map(|reference| reference.to_string()),
            (Self::Resolve, None) | (Self::Refer, Some(_)) => Ok(given.to_owned()),
        }
    }

    fn uri_at(self, text: &str, depth: usize) -> Result<String> {
        if text.len() > MAX_URI_KIB << 10 || depth > MAX_DEPTH {
            return Err(Error::usage(
                format!("the URI is longer than {MAX_URI_KIB} KiB, or has URIs in URIs in it"),
                "move its settings to the config",
            ));
        }
        let text = text.trim_end();
        let shape = reference::blanked(text);
        // In a path, a ? without a value after it belongs to a glob.
        let is_path = uri::split_scheme(&shape).is_none_or(|(scheme, _)| scheme == "file");
        let query = shape.find('?').filter(|&at| !is_path || shape[at..].contains('='));
        let location_end = query.unwrap_or(text.len());

        let password = password_in(&shape[..location_end])?.unwrap_or(location_end..location_end);
        let (before, after) = (&text[..password.start], &text[password.end..location_end]);
        for part in [before, after] {
            no_parameters(part).and_then(|()| plain(part))?;
        }
        let password = self.replaced(&text[password], |password| match password {
            "" => Ok(String::new()),
            _ => self.secret(password).map_err(|error| error.at("the password")),
        })?;
        let mut rewritten = format!("{before}{password}{after}");
        if query.is_some() {
            let start = location_end + 1;
            rewritten += "?";
            rewritten += &self.query(&text[start..], &shape[start..], depth)?;
        }
        Ok(rewritten)
    }

    fn query(self, text: &str, shape: &str, depth: usize) -> Result<String> {
        let known = parameters();
        let (mut pairs, mut start) = (Vec::new(), 0);
        for (index, length) in shape.split('&').map(str::len).enumerate() {
            let pair = &text[start..start + length];
            start += length + 1;
            let (spelled, value) = pair.split_once('=').unwrap_or((pair, ""));
            let name = Query::name(spelled)?;
            if !pair.is_empty() && !known.contains(&name.as_str()) {
                // Before an @, it may be the rest of a password, so its name is not shown.
                let value = if text.contains('@') { "" } else { value };
                let cause = Query::describe_unknown(&name, value, index + 1, &known);
                return Err(Error::usage(cause, "correct it, or remove it"));
            }
            let value = self.replaced(value, |value| {
                if !is_secret(&name) {
                    no_parameters(value)?;
                }
                self.value_at(&name, value, depth)
            });
            let value = value.map_err(|error| error.at(format_args!("`{name}`")))?;
            pairs.push(if pair.contains('=') { format!("{spelled}={value}") } else { pair.into() });
        }
        Ok(pairs.join("&"))
    }

    /// Changes what a part of a URI spells, and keeps the spelling of what stays the same.
    fn replaced(self, part: &str, change: impl FnOnce(&str) -> Result<String>) -> Result<String> {
        let old = uri::decode(part)?;
        let escaped = if self == Self::Resolve { NON_ALPHANUMERIC } else { DIVIDERS };
        Ok(match change(&old)? {
            new if new == old => part.to_owned(),
            new => utf8_percent_encode(&new, escaped).to_string(),
        })
    }
}

/// `location` is a URI without its parameters.
fn password_in(location: &str) -> Result<Option<Range<usize>>> {
    let Some((scheme, rest)) = uri::split_scheme(location) else {
        let first_part = location.split('/').next().unwrap_or_default();
        return if first_part.contains(':') { Err(uri::neither()) } else { Ok(None) };
    };
    let (authority, path) = rest.split_at(rest.find(['/', '#']).unwrap_or(rest.len()));
    let (account, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let is_host = |host: &str| source_uri::host_and_port(host.trim(), 1).is_some();
    let is_sound = scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+')
        && (!authority.contains(':') || !path.contains('@') && hosts.split(',').all(is_host));
    if !is_sound {
        return Err(Error::usage(
            "its host or port is not valid, or its password is not escaped",
            format!("write it as in mysql://user:PASSWORD@host:3306/, with {FORMS} for PASSWORD"),
        ));
    }
    let start = location.len() - rest.len();
    Ok(account.find(':').map(|colon| start + colon + 1..start + account.len()))
}

/// Refuses a secret parameter that follows something other than `?` or `&`.
fn no_parameters(text: &str) -> Result<()> {
    let text = text.to_ascii_lowercase().replace('_', "-");
    if SECRETS.iter().chain(&["password"]).any(|name| text.contains(&format!("{name}="))) {
        return Err(Error::usage(
            "a secret parameter has run into what comes before it",
            "write ? before the first parameter, and & between them",
        ));
    }
    Ok(())
}

/// For text that is stored and shown as it is.
fn plain(text: &str) -> Result<()> {
    if reference::occurs_in(text) {
        return Err(Error::usage(
            "a reference stands where there is no secret",
            "give the value itself; a reference stands for a whole password, key or token",
        ));
    }
    if text.contains("PRIVATE KEY-----") || text.contains("\"refresh_token\"") {
        return Err(Error::usage(
            "it holds a key, and the server stores no secrets",
            "save the key under one of the server's --allow-path directories, and give its path",
        ));
    }
    Ok(())
}
