//! Keeps the server's own cloud identity from hosts that a caller names. Such a host would get a
//! bearer token, a session token, or at least requests that it can replay.

use std::{env, sync::LazyLock};

use regex::Regex;

use super::{AzureUri, StoreUri, plain_address};
use crate::{
    config::access::{default_variable, is_confined, permits},
    model::{Error, Result},
};

/// Exact forms, since anyone can have a host under `amazonaws.com`.
static CLOUDS_OWN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"(?x) ^https://(
            (s3|glue)(-fips)?(\.dualstack)?(\.[a-z]{2}(-[a-z]+)+-[0-9]+)?\.amazonaws\.com(\.cn)?
          | storage\.googleapis\.com
          | [a-z0-9]+\.blob\.core\.(windows\.net|chinacloudapi\.cn|usgovcloudapi\.net)
        )$",
    )
    .ok()
});
const AWS_ENDPOINTS: [&str; 3] =
    ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_GLUE"];
const AWS_KEYS: [&str; 2] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
const AZURE_PRINCIPAL: [&str; 3] = ["AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_CLIENT_SECRET"];
const GOOGLE_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";

pub(super) fn admit(store: &mut StoreUri) -> Result<()> {
    match store {
        StoreUri::S3(s3) if s3.access_key.is_none() => admit_aws_endpoint(s3.endpoint.as_deref()),
        StoreUri::Gcs(gcs) if gcs.credentials_file.is_none() => {
            match is_foreign(gcs.endpoint.as_deref()) && !is_lent(GOOGLE_FILE) {
                true => Err(refusal("`credentials-file`", GOOGLE_FILE)),
                false => Ok(()),
            }
        }
        StoreUri::Azure(azure) if is_foreign(azure.endpoint.as_deref()) => admit_azure(azure),
        _ => Ok(()),
    }
}

/// For requests that have no keys of their own, and so use the AWS credential chain.
pub(in crate::config) fn admit_aws_endpoint(endpoint: Option<&str>) -> Result<()> {
    let endpoint = endpoint.map(|text| plain_address(text).unwrap_or_else(|| text.to_owned()));
    let operators = |name| env::var(name).ok().and_then(|text| plain_address(text.trim()));
    let is_operators = AWS_ENDPOINTS.into_iter().any(|name| operators(name) == endpoint);
    // The chain tries these first, and so never gets to a profile or a role.
    let has_keys = AWS_KEYS.into_iter().all(is_lent)
        && (permits("AWS_SESSION_TOKEN") || env::var_os("AWS_SESSION_TOKEN").is_none());
    if is_foreign(endpoint.as_deref()) && !is_operators && !has_keys {
        let variables = "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and any AWS_SESSION_TOKEN";
        return Err(refusal("`access-key` and `secret-access-key`", variables));
    }
    Ok(())
}

fn admit_azure(azure: &mut AzureUri) -> Result<()> {
    azure.is_foreign = true;
    let filled = azure.or_from(lent)?;
    // That variable could choose the machine's identity in place of the principal.
    let choice = env::var("AZURE_TOKEN_CREDENTIALS").unwrap_or_default().to_ascii_lowercase();
    let has_principal = AZURE_PRINCIPAL.into_iter().all(is_lent)
        && matches!(choice.trim(), "" | "prod" | "environmentcredential");
    match filled.account_key.is_some() || filled.sas_token.is_some() || has_principal {
        true => Ok(()),
        false => Err(refusal("`account-key` or `sas-token`", "AZURE_STORAGE_KEY")),
    }
}

fn is_foreign(endpoint: Option<&str>) -> bool {
    is_confined() && endpoint.is_some_and(|endpoint| !is_clouds_own(endpoint))
}

fn is_clouds_own(endpoint: &str) -> bool {
    CLOUDS_OWN.as_ref().is_some_and(|form| form.is_match(endpoint))
}

fn is_lent(name: &str) -> bool {
    lent(name).is_some()
}

/// Trimmed, as the stores read it.
fn lent(name: &str) -> Option<String> {
    default_variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn refusal(parameters: &str, variables: &str) -> Error {
    Error::usage(
        "it has an `endpoint` and no credentials, and the server does not send its own there",
        format!(
            "give {parameters}, or have the server's operator set {variables} and add them with \
             --allow-env"
        ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_that_nobody_else_can_have_is_the_clouds_own() {
        for (endpoint, expected) in [
            ("https://s3.amazonaws.com", true),
            ("https://s3.dualstack.eu-west-1.amazonaws.com", true),
            ("https://glue-fips.us-gov-west-1.amazonaws.com", true),
            ("https://storage.googleapis.com", true),
            ("https://lake.blob.core.windows.net", true),
            ("http://s3.amazonaws.com", false),
            ("https://s3.amazonaws.com.example", false),
            ("https://x.execute-api.eu-west-1.amazonaws.com", false),
            ("https://glue.s3-eu-west-1.amazonaws.com", false),
            ("https://x.example/.blob.core.windows.net", false),
        ] {
            assert_eq!(is_clouds_own(endpoint), expected, "{endpoint}");
        }
    }
}
