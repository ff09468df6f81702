//! Finds AWS credentials, assumes a role with them, and renews them.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_config::{
    Region, default_provider::credentials::DefaultCredentialsChain, sts::AssumeRoleProvider,
};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider, error::CredentialsError},
};
use object_store::{CredentialProvider, aws::AwsCredential};
use tokio::sync::Mutex;

use crate::{config::S3Uri, model::Error, store::cloud::environment};

pub(in crate::store) const REMEDY: &str = "give access-key and secret-access-key in the URI, or set up the \
    usual AWS credentials (environment, profile or role)";
const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(300);
/// What STS says when asking again would not help.
const REFUSALS: [&str; 6] = [
    "AccessDenied",
    "InvalidClientTokenId",
    "InvalidAccessKeyId",
    "SignatureDoesNotMatch",
    "InvalidParameterValue",
    "ValidationError",
];

/// Lends the AWS SDK's credentials to `object_store`. Its failures have an [`Error`] as source.
#[derive(Debug)]
pub(super) struct Renewing {
    provider: SharedCredentialsProvider,
    role: Option<String>,
    current: Mutex<Option<Credentials>>,
}

impl Renewing {
    pub(in crate::store) async fn new(uri: &S3Uri, region: &Region) -> Self {
        let provider = provider(uri, region).await;
        Self { provider, role: uri.role_arn.clone(), current: None.into() }
    }

    fn explain(&self, error: &CredentialsError) -> Error {
        let Some(role) = &self.role else {
            return Error::transient(format!("found no AWS credentials ({error})"), REMEDY);
        };
        let remedy = "check role-arn and external-id, that the role trusts these credentials, and \
            that STS can be reached";
        let first: &dyn std::error::Error = error;
        let causes: Vec<_> =
            std::iter::successors(Some(first), |e| e.source()).map(|e| e.to_string()).collect();
        // Only a code is shown of STS's reply, whose message can echo a session token.
        match REFUSALS.iter().find(|code| causes.iter().any(|cause| cause.contains(*code))) {
            Some(code) => Error::needs_person(format!("cannot assume {role}: {code}"), remedy),
            None => {
                let outline = causes[..causes.len().min(2)].join(": ");
                Error::transient(format!("cannot assume {role}: {outline}"), remedy)
            }
        }
    }
}

#[async_trait::async_trait]
impl CredentialProvider for Renewing {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        let soon = SystemTime::now() + RENEW_BEFORE_EXPIRY;
        let credentials = match current.take().filter(|c| c.expiry().is_none_or(|at| at > soon)) {
            Some(credentials) => credentials,
            None => {
                let provided = self.provider.provide_credentials().await;
                provided.map_err(|error| failure(self.explain(&error)))?
            }
        };
        let credentials = current.insert(credentials);
        Ok(Arc::new(AwsCredential {
            key_id: for_header(credentials.access_key_id())?,
            secret_key: credentials.secret_access_key().trim().to_owned(),
            token: credentials.session_token().map(for_header).transpose()?,
        }))
    }
}

/// A variable that was filled from a file often ends in a line break.
fn for_header(text: &str) -> object_store::Result<String> {
    if text.trim().contains(char::is_control) {
        let cause = "the AWS access key or session token holds a control character";
        return Err(failure(Error::needs_person(cause, "give it on one line")));
    }
    Ok(text.trim().to_owned())
}

fn failure(error: Error) -> object_store::Error {
    object_store::Error::Generic { store: "S3", source: Box::new(error) }
}

pub(crate) async fn provider(uri: &S3Uri, region: &Region) -> SharedCredentialsProvider {
    let base = match (&uri.access_key, &uri.secret_access_key) {
        (Some(key), Some(secret)) => {
            let token = uri.session_token.as_ref().map(|token| token.expose().to_owned());
            SharedCredentialsProvider::new(Credentials::new(
                key,
                secret.expose(),
                token,
                None,
                "URI",
            ))
        }
        _ => SharedCredentialsProvider::new(
            DefaultCredentialsChain::builder().region(region.clone()).build().await,
        ),
    };
    let Some(role) = &uri.role_arn else { return base };
    let mut loader = aws_config::from_env().region(region.clone()).credentials_provider(base);
    if let Some(endpoint) = sts_endpoint(uri) {
        loader = loader.endpoint_url(endpoint);
    }
    let config = loader.load().await;
    let mut assumed = AssumeRoleProvider::builder(role).session_name("lakefeed").configure(&config);
    if let Some(id) = &uri.external_id {
        assumed = assumed.external_id(id);
    }
    SharedCredentialsProvider::new(assumed.build().await)
}

/// A store that is not Amazon's issues its own credentials, and Amazon must not be sent its keys.
fn sts_endpoint(uri: &S3Uri) -> Option<String> {
    let is_amazons = |endpoint: &String| endpoint.contains(".amazonaws.com");
    let store = uri.endpoint.clone().or_else(|| environment::variable("AWS_ENDPOINT_URL_S3"));
    environment::variable("AWS_ENDPOINT_URL_STS").or(store.filter(|endpoint| !is_amazons(endpoint)))
}
