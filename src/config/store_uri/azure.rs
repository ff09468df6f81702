//! `azure://container/prefix`.

use base64_simd::STANDARD as BASE64;

use super::parts::{bucket_and_prefix, choice, endpoint, word};
use crate::{
    config::{Secret, access, uri::Query},
    model::{Error, Result},
};

pub(super) const PARAMETERS: &[&str] = &[
    "endpoint",
    "account-name",
    "account-key",
    "sas-token",
    "access-tier",
    "encryption-scope",
    "encryption-key",
];
const ENCRYPTION_KEY_BYTES: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct AzureUri {
    pub(crate) container: String,
    /// Decoded, with no slash at either end. Empty for the whole container.
    pub(crate) prefix: String,
    /// The account's address, without the container.
    pub(crate) endpoint: Option<String>,
    pub(crate) account_name: Option<String>,
    pub(crate) account_key: Option<Secret>,
    pub(crate) sas_token: Option<Secret>,
    pub(crate) access_tier: Option<&'static str>,
    pub(crate) encryption_scope: Option<String>,
    /// In Base64.
    pub(crate) encryption_key: Option<Secret>,
    /// An API caller chose the endpoint, so only the variables that are allowed count.
    pub(super) is_foreign: bool,
}

impl AzureUri {
    pub(super) fn parse(after_scheme: &str, query: &mut Query) -> Result<Self> {
        const FORM: &str = "write azure://container/prefix?account-name=NAME";
        let (container, prefix) = bucket_and_prefix(after_scheme, "container", FORM)?;
        if container.contains('.') {
            return Err(Error::usage("it does not begin with the name of a container", FORM));
        }
        let mut parsed = Self {
            container,
            prefix,
            endpoint: endpoint(query)?,
            account_name: query.take("account-name")?,
            account_key: query.take("account-key")?.map(Secret::new),
            sas_token: query.take("sas-token")?.map(Secret::new),
            access_tier: choice(query, "access-tier", &["Hot", "Cool", "Cold", "Archive"])?,
            encryption_scope: word(query, "encryption-scope")?,
            encryption_key: query.take("encryption-key")?.map(Secret::new),
            is_foreign: false,
        };
        parsed.validate()?;
        Ok(parsed)
    }

    /// Fills in what the URI leaves out from the variables that TiCDC and the Azure CLI read.
    pub(crate) fn or_from(&self, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let variable =
            |name: &str| variable(name).filter(|_| !self.is_foreign || access::permits(name));
        let first = |names: &[&str]| names.iter().find_map(|name| variable(name));
        let mut uri = self.clone();
        uri.account_name = uri
            .account_name
            .or_else(|| first(&["AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"]));
        let has_principal = ["AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_CLIENT_SECRET"]
            .iter()
            .all(|name| variable(name).is_some());
        if uri.account_key.is_none() && uri.sas_token.is_none() && !has_principal {
            match first(&["AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"]) {
                Some(key) => uri.account_key = Some(Secret::new(key)),
                None => uri.sas_token = variable("AZURE_STORAGE_SAS_TOKEN").map(Secret::new),
            }
        }
        if uri.encryption_key.is_none() && uri.encryption_scope.is_none() {
            uri.encryption_key = variable("AZURE_ENCRYPTION_KEY").map(Secret::new);
        }
        uri.validate().map_err(|error| error.at("the AZURE_ environment variables"))?;
        Ok(uri)
    }

    fn validate(&mut self) -> Result<()> {
        self.encryption_key = self.encryption_key.as_ref().map(encryption_key).transpose()?;
        let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric());
        let is_base64 = |key: &Secret| BASE64.check(key.expose().as_bytes()).is_ok();
        let is_signed = |token: &Secret| {
            object_store::azure::split_sas(token.expose())
                .is_ok_and(|pairs| pairs.iter().any(|(name, _)| name == "sig"))
        };
        let (cause, remedy) = if !self.account_name.as_deref().is_none_or(is_plain) {
            ("the account's name is not all letters and digits", "give an address as `endpoint`")
        } else if !self.account_key.as_ref().is_none_or(is_base64) {
            ("the account key is not Base64", "copy it whole from the account's access keys")
        } else if !self.sas_token.as_ref().is_none_or(is_signed) {
            ("the SAS token has no signature", "give it whole; in a URI, write each & in it as %26")
        } else if self.account_key.is_some() && self.sas_token.is_some() {
            ("`account-key` and `sas-token` are both given", "remove one of them")
        } else if self.encryption_key.is_some() && self.encryption_scope.is_some() {
            ("`encryption-key` and `encryption-scope` are both given", "remove one of them")
        } else {
            return Ok(());
        };
        Err(Error::usage(cause, remedy))
    }
}

/// TiCDC takes the key's own bytes, and Azure's tools their Base64. The lengths tell them apart.
fn encryption_key(given: &Secret) -> Result<Secret> {
    let text = given.expose();
    if text.len() == ENCRYPTION_KEY_BYTES {
        return Ok(Secret::new(BASE64.encode_to_string(text)));
    }
    match BASE64.decode_to_vec(text) {
        Ok(bytes) if bytes.len() == ENCRYPTION_KEY_BYTES => Ok(given.clone()),
        _ => Err(Error::usage(
            "the encryption key is not an AES-256 key",
            "give 32 bytes, as they are or in Base64",
        )),
    }
}
