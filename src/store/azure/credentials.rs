//! Finds Azure credentials, in the order of Microsoft's own libraries.

use object_store::{
    ClientOptions,
    azure::{AzureConfigKey, AzureCredentialProvider, MicrosoftAzureBuilder},
};

use crate::{
    config::AzureUri,
    model::{Error, Result},
    store::cloud::{
        self,
        environment::{self, variable},
        reply::Reply,
    },
};

pub(in crate::store) const REMEDY: &str = "check account-name, and give a current account-key or sas-token \
    in the URI, or set AZURE_STORAGE_KEY, or AZURE_CLIENT_ID, AZURE_TENANT_ID and \
    AZURE_CLIENT_SECRET, or run `az login`";

/// The kinds of identity, as `object_store` names them.
const PRINCIPAL: &str = "client_secret";
const WORKLOAD: &str = "workload_identity";
const MANAGED: &str = "managed_identity";
const CLI: &str = "azure_cli";

/// Returns a provider that has given a credential once. `action` begins any error.
pub(in crate::store) async fn find(
    uri: &AzureUri,
    account: &str,
    action: &str,
) -> Result<AzureCredentialProvider> {
    let builder = MicrosoftAzureBuilder::new()
        .with_account(account)
        .with_container_name(&uri.container)
        .with_client_options(ClientOptions::new().with_allow_http(true))
        .with_retry(cloud::retrying(cloud::FIRST_RETRIES));
    let candidates = match (&uri.account_key, &uri.sas_token) {
        (Some(key), _) => vec![builder.with_access_key(key.expose())],
        (None, Some(token)) => vec![builder.with_config(AzureConfigKey::SasKey, token.expose())],
        (None, None) => {
            let builder = with_identity(builder)?;
            let of_kind = |kind| builder.clone().with_config(AzureConfigKey::CredentialType, kind);
            identity_kinds()?.into_iter().map(of_kind).collect()
        }
    };
    let mut first_failure = None;
    // One that lacks its variables cannot be built.
    for client in candidates.into_iter().filter_map(|builder| builder.build().ok()) {
        match client.credentials().get_credential().await {
            Ok(_) => return Ok(client.credentials().clone()),
            Err(error) => first_failure.get_or_insert(Reply::of(&error).no_token(action, REMEDY)),
        };
    }
    Err(first_failure
        .unwrap_or_else(|| Error::needs_person(format!("{action}: found no credentials"), REMEDY)))
}

/// The kinds to try. An identity that the environment describes is the only one, so that a wrong
/// secret cannot make the feed act as someone else.
fn identity_kinds() -> Result<Vec<&'static str>> {
    let described = [("AZURE_CLIENT_SECRET", PRINCIPAL), ("AZURE_FEDERATED_TOKEN_FILE", WORKLOAD)]
        .into_iter()
        .find_map(|(name, kind)| variable(name).map(|_| kind));
    let choice = variable("AZURE_TOKEN_CREDENTIALS").map(|choice| choice.to_ascii_lowercase());
    Ok(match (choice.as_deref(), described) {
        (None | Some("prod"), Some(kind)) => vec![kind],
        (None, None) => vec![MANAGED, CLI],
        (Some("prod" | "managedidentitycredential"), _) => vec![MANAGED],
        (Some("dev" | "azureclicredential"), _) => vec![CLI],
        (Some("environmentcredential"), _) => vec![PRINCIPAL],
        (Some("workloadidentitycredential"), _) => vec![WORKLOAD],
        (Some(_), _) => {
            return Err(Error::usage(
                "AZURE_TOKEN_CREDENTIALS names a credential that is not supported",
                "unset it, or choose prod, dev, EnvironmentCredential, \
                 WorkloadIdentityCredential, ManagedIdentityCredential or AzureCliCredential",
            ));
        }
    })
}

fn with_identity(builder: MicrosoftAzureBuilder) -> Result<MicrosoftAzureBuilder> {
    let tenant = variable("AZURE_TENANT_ID");
    if !tenant.as_deref().is_none_or(environment::is_plain) {
        return Err(Error::usage("AZURE_TENANT_ID is not an id", "give the tenant's id or domain"));
    }
    let settings = [
        (AzureConfigKey::AuthorityId, tenant),
        (AzureConfigKey::ClientId, variable("AZURE_CLIENT_ID")),
        (AzureConfigKey::ClientSecret, variable("AZURE_CLIENT_SECRET")),
        (AzureConfigKey::FederatedTokenFile, variable("AZURE_FEDERATED_TOKEN_FILE")),
        (AzureConfigKey::AuthorityHost, environment::address("AZURE_AUTHORITY_HOST")?),
        (AzureConfigKey::MsiEndpoint, environment::address("IDENTITY_ENDPOINT")?),
    ];
    let given = settings.into_iter().filter_map(|(key, value)| Some((key, value?)));
    Ok(given.fold(builder, |builder, (key, value)| builder.with_config(key, value)))
}
