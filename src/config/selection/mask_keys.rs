//! `[masking]`: the keys of masks, from the environment or from files. Only a key's fingerprint is
//! ever shown or stored.

use std::{fmt, path::Path};

use aws_lc_rs::hmac;

use crate::{
    config::{Secret, access, read_text_file, settings::Settings},
    model::{Error, Result},
};

const KEY_ENV: &str = "LAKEFEED_MASK_KEY";
const PREVIOUS_KEY_ENV: &str = "LAKEFEED_PREVIOUS_MASK_KEY";
/// A fingerprint lets anyone test a guess, so a password will not do.
const MIN_LENGTH: usize = 32;
const MAKE_ONE: &str = "make one with `openssl rand -hex 32`";

#[derive(Clone)]
pub(crate) struct MaskKey {
    text: Secret,
    fingerprint: String,
}

impl MaskKey {
    pub(crate) fn new(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let problem = if text.chars().count() < MIN_LENGTH {
            format!("has fewer than {MIN_LENGTH} characters")
        } else if text.contains(char::is_control) {
            "is not one line of text".to_owned()
        } else {
            let mut key = Self { text: Secret::new(text), fingerprint: String::new() };
            let digest = key.derive("lakefeed fingerprint");
            key.fingerprint =
                hex_simd::encode_to_string(&digest.as_ref()[..8], hex_simd::AsciiCase::Lower);
            return Ok(key);
        };
        Err(Error::usage(format!("the masking key {problem}"), MAKE_ONE))
    }

    pub(crate) fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// HMAC-SHA256 under the key itself, so that a user can work out a hash too.
    pub(crate) fn for_hashing(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, self.text.expose().as_bytes())
    }

    /// HKDF's extract step, with `purpose` as the salt. The key is the message here, so no
    /// hashed value can equal a derived key.
    pub(crate) fn derive(&self, purpose: &str) -> hmac::Tag {
        hmac::sign(
            &hmac::Key::new(hmac::HMAC_SHA256, purpose.as_bytes()),
            self.text.expose().as_bytes(),
        )
    }
}

impl fmt::Debug for MaskKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MaskKey({})", self.fingerprint)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct MaskKeys {
    pub(crate) current: Option<MaskKey>,
    /// Those that a sink was written with before.
    previous: Vec<MaskKey>,
}

impl MaskKeys {
    pub(in crate::config) fn load(given: &mut Settings) -> Result<Self> {
        let mut text = |path| given.take_text(path);
        let (file, variable) = (text("masking.key-file"), text("masking.key-env"));
        let previous_variable = text("masking.previous-key-env");
        let current = match file {
            Some(file) => Some(from_file(&file, "masking.key-file")?),
            None => from_env(variable, KEY_ENV, "masking.key-env")?,
        };
        let path = "masking.previous-key-files";
        let files: Vec<String> = given.take(path).unwrap_or_default();
        let mut previous: Vec<_> =
            files.iter().map(|f| from_file(f, path)).collect::<Result<_>>()?;
        previous.extend(from_env(previous_variable, PREVIOUS_KEY_ENV, "masking.previous-key-env")?);
        Ok(Self { current, previous })
    }

    #[cfg(test)]
    pub(crate) fn only(key: MaskKey) -> Self {
        Self { current: Some(key), previous: Vec::new() }
    }

    fn find(&self, fingerprint: &str) -> Option<&MaskKey> {
        self.current.iter().chain(&self.previous).find(|key| key.fingerprint == fingerprint)
    }

    /// The key that something was masked with, which is unknown if it has no fingerprint yet.
    pub(crate) fn require(&self, fingerprint: Option<&str>) -> Result<&MaskKey> {
        let give = format!("set {KEY_ENV}, or `key-file` or `key-env` under [masking]");
        let Some(fingerprint) = fingerprint else {
            let cause = "a mask hashes or encrypts, and there is no masking key";
            return Err(Error::usage(cause, format!("{MAKE_ONE}, and {give}")));
        };
        self.find(fingerprint).ok_or_else(|| {
            let cause = format!("the masking key was the one with the fingerprint {fingerprint}");
            match &self.current {
                None => Error::usage(format!("{cause}, and none is given"), give),
                Some(given) => Error::usage(
                    format!("{cause}, and the one given has {}", given.fingerprint),
                    format!(
                        "give that key. To change keys, give it as {PREVIOUS_KEY_ENV}, or in \
                         `previous-key-files` under [masking]"
                    ),
                ),
            }
        })
    }
}

/// Errors name the setting and not its value, which may be a key in the wrong place.
fn from_file(path: &str, setting: &str) -> Result<MaskKey> {
    access::allowed_path(Path::new(path)).map_err(|error| error.at(setting))?;
    let text = read_text_file(Path::new(path), "file", 1).map_err(|error| {
        let why = error.cause().rsplit(": ").next().unwrap_or_default();
        let remedy = format!("give the path of a text file that holds the key; {MAKE_ONE}");
        Error::usage(format!("cannot read the file: {why}"), remedy)
    });
    text.and_then(|text| MaskKey::new(&text)).map_err(|error| error.at(setting))
}

fn from_env(named: Option<String>, default: &str, setting: &str) -> Result<Option<MaskKey>> {
    let variable = named.as_deref().unwrap_or(default);
    if variable == default && !access::permits(variable) {
        return Ok(None);
    }
    let text = access::named_variable(variable).map_err(|error| error.at(setting))?;
    let key = text.filter(|text| !text.is_empty()).map(|text| MaskKey::new(&text)).transpose();
    key.map_err(|error| error.at(format_args!("{variable} ({setting})")))
}
