//! Azure Blob Storage: clients, and what their errors mean.

mod credentials;
pub(super) mod delete;

use async_trait::async_trait;
use object_store::{
    RetryConfig,
    azure::{
        AzureAuthorizer, AzureCredential, AzureCredentialProvider, MicrosoftAzure,
        MicrosoftAzureBuilder,
    },
    client::{HttpConnector, HttpRequest},
};

use super::cloud::{
    self, Bucket, Cloud, Content, environment,
    reply::{self, Reply},
    transport,
};
use crate::{
    config::AzureUri,
    model::{Error, Result},
};
use delete::BlobDeleter;

#[derive(Debug)]
struct Azure {
    uri: AzureUri,
    account: String,
    endpoint: String,
    credentials: AzureCredentialProvider,
}

pub(super) async fn connect(uri: &AzureUri) -> Result<(Bucket, BlobDeleter)> {
    let action = format!("cannot open the container {}", uri.container);
    let uri = uri.or_from(environment::variable)?;
    let account = uri.account_name.clone().ok_or_else(|| {
        Error::usage(
            format!("{action}: no storage account is named"),
            "add account-name to the URI, or set AZURE_STORAGE_ACCOUNT",
        )
    })?;
    let credentials = credentials::find(&uri, &account, &action).await?;
    let endpoint =
        uri.endpoint.clone().unwrap_or_else(|| format!("https://{account}.blob.core.windows.net"));
    let mut root = url::Url::parse(&endpoint).map_err(Error::internal)?;
    if let Ok(mut segments) = root.path_segments_mut() {
        segments.pop_if_empty().push(&uri.container).extend(uri.prefix.split_terminator('/'));
    }
    let prefix = uri.prefix.clone();
    let azure = Azure { uri, account: account.clone(), endpoint, credentials: credentials.clone() };
    let bucket = cloud::connect(azure, &prefix, &action).await?;
    let deleter = BlobDeleter { http: bucket.http.clone(), account, credentials, root };
    Ok((bucket, deleter))
}

#[async_trait]
impl Cloud for Azure {
    type Client = MicrosoftAzure;

    const PARTS_CREATE_ONLY: bool = true;

    fn client(
        &self,
        connector: impl HttpConnector,
        retry: RetryConfig,
    ) -> object_store::Result<MicrosoftAzure> {
        let mut builder = MicrosoftAzureBuilder::new()
            .with_account(&self.account)
            .with_endpoint(self.endpoint.clone())
            .with_container_name(&self.uri.container)
            .with_credentials(self.credentials.clone());
        if let Some(key) = &self.uri.encryption_key {
            builder = builder.with_encryption_key(key.expose());
        }
        builder.with_http_connector(connector).with_retry(retry).build()
    }

    async fn amend(&self, request: &mut HttpRequest, content: Content) -> object_store::Result<()> {
        if request.method() != "PUT" {
            return Ok(());
        }
        let step = transport::parameter(request, "comp");
        let takes_tier = content == Content::Data && step != Some("block");
        let headers = [
            ("x-ms-access-tier", self.uri.access_tier.filter(|_| takes_tier)),
            ("x-ms-encryption-scope", self.uri.encryption_scope.as_deref()),
            ("if-none-match", (step == Some("blocklist")).then_some("*")),
        ];
        if transport::set_headers(request, &headers)? {
            // Only an account key's signature covers headers.
            let credential = self.credentials.get_credential().await?;
            if matches!(*credential, AzureCredential::AccessKey(_)) {
                request.headers_mut().remove("authorization");
                AzureAuthorizer::new(&credential, &self.account).try_authorize(request)?;
            }
        }
        Ok(())
    }

    fn failure(action: &str, error: &object_store::Error) -> Error {
        let reply = Reply::of(error);
        let remedy = match (reply.code(), reply.status) {
            _ if reply.lacks_bucket() => return reply::no_bucket(action, "container"),
            (Some("AuthenticationFailed" | "invalid_client"), _) | (_, Some(401)) => {
                credentials::REMEDY
            }
            (_, Some(403)) => {
                "check the account-key or sas-token and the account's firewall; an identity needs \
                 the role Storage Blob Data Contributor, and a SAS token the permissions rcwdl"
            }
            (Some("InvalidResourceName" | "InvalidUri" | "OutOfRangeInput"), _) => {
                "correct the container's name or the endpoint in the URI"
            }
            (Some("ResourceNotFound"), _) => {
                "check account-name, and that the endpoint is the account's address"
            }
            _ if reply.is_about_settings() || reply.code() == Some("InvalidHeaderValue") => {
                "check the URI's access-tier, encryption-scope and encryption-key, and that the \
                 blob is not archived, leased or immutable"
            }
            _ => return reply.outage(action),
        };
        Error::needs_person(reply.cause(action), remedy)
    }
}
