//! Google Cloud Storage, through its XML API: clients, credentials, and what their errors mean.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use object_store::{
    RetryConfig,
    client::{HttpConnector, HttpRequest},
    gcp::{GcpCredentialProvider, GoogleCloudStorage, GoogleCloudStorageBuilder},
};

use super::cloud::{
    self, Bucket, Cloud, Content, environment,
    reply::{self, Reply},
    transport,
};
use crate::{
    config::{GcsUri, read_text_file},
    model::{Error, Result},
};

const CREDENTIALS: &str = "name a service account's current key with credentials-file in the URI \
    or with GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`";
const GCLOUD_FILE: &str = "application_default_credentials.json";

#[derive(Debug)]
struct Gcs {
    uri: GcsUri,
    credentials: GcpCredentialProvider,
}

pub(super) async fn connect(uri: &GcsUri) -> Result<Bucket> {
    let action = format!("cannot open the bucket {}", uri.bucket);
    let credentials = credentials(uri).map_err(|error| error.at(&action))?;
    credentials.get_credential().await.map_err(|e| Reply::of(&e).no_token(&action, CREDENTIALS))?;
    cloud::connect(Gcs { uri: uri.clone(), credentials }, &uri.prefix, &action).await
}

/// Those in a file if there is one, and else the machine's own, from its metadata server.
fn credentials(uri: &GcsUri) -> Result<GcpCredentialProvider> {
    let builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name(&uri.bucket)
        .with_retry(cloud::retrying(cloud::FIRST_RETRIES));
    let is_true = |value: String| value.eq_ignore_ascii_case("true");
    let client = match credentials_file(uri) {
        Some(path) => client_from_file(builder, &path)?,
        None if environment::variable("NO_GCE_CHECK").is_some_and(is_true) => {
            return Err(Error::needs_person("found no credentials", CREDENTIALS));
        }
        None => builder.build().map_err(|error| Error::usage(error.to_string(), CREDENTIALS))?,
    };
    Ok(client.credentials().clone())
}

fn credentials_file(uri: &GcsUri) -> Option<PathBuf> {
    let from_gcloud = || {
        let directory = environment::variable("CLOUDSDK_CONFIG")
            .or_else(|| environment::variable("HOME").map(|home| home + "/.config/gcloud"))?;
        Some(Path::new(&directory).join(GCLOUD_FILE)).filter(|path| path.exists())
    };
    uri.credentials_file
        .clone()
        .or_else(|| environment::variable("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from))
        .or_else(from_gcloud)
}

/// A parser's own message could quote the key, so none is passed on.
fn client_from_file(builder: GoogleCloudStorageBuilder, path: &Path) -> Result<GoogleCloudStorage> {
    if path.to_string_lossy().contains('{') {
        let cause = "GOOGLE_APPLICATION_CREDENTIALS is not the path of a file";
        return Err(Error::usage(cause, "save the key, and give its path"));
    }
    let unusable = |why: &str| Error::usage(format!("{} {why}", path.display()), CREDENTIALS);
    let text = read_text_file(path, "credentials file", 1)?;
    let json: serde_json::Value =
        serde_json::from_str(&text).map_err(|_| unusable("is not a JSON file"))?;
    let builder = match json["type"].as_str() {
        Some("service_account") => builder.with_service_account_key(text),
        Some("authorized_user") => builder.with_application_credentials(path.to_string_lossy()),
        _ => return Err(unusable("is not of the type service_account or authorized_user")),
    };
    builder.build().map_err(|_| unusable("lacks a field, or its key is damaged"))
}

#[async_trait]
impl Cloud for Gcs {
    type Client = GoogleCloudStorage;

    fn client(
        &self,
        connector: impl HttpConnector,
        retry: RetryConfig,
    ) -> object_store::Result<GoogleCloudStorage> {
        let mut builder = GoogleCloudStorageBuilder::new()
            .with_bucket_name(&self.uri.bucket)
            .with_credentials(self.credentials.clone());
        if let Some(endpoint) = &self.uri.endpoint {
            builder = builder.with_base_url(endpoint);
        }
        builder.with_http_connector(connector).with_retry(retry).build()
    }

    async fn amend(&self, request: &mut HttpRequest, content: Content) -> object_store::Result<()> {
        if transport::begins_object(request) {
            let class = self.uri.storage_class.filter(|_| content == Content::Data);
            let acl = self.uri.predefined_acl;
            transport::set_headers(
                request,
                &[("x-goog-storage-class", class), ("x-goog-acl", acl)],
            )?;
        }
        Ok(())
    }

    fn failure(action: &str, error: &object_store::Error) -> Error {
        let reply = Reply::of(error);
        let remedy = match (reply.code(), reply.status) {
            _ if reply.lacks_bucket() => return reply::no_bucket(action, "bucket"),
            (Some("invalid_grant" | "InvalidSecurity"), _) | (_, Some(401)) => CREDENTIALS,
            (_, Some(403)) => {
                "grant roles/storage.objectUser on the bucket, and check that its project's \
                 billing is on and that no retention policy holds the object"
            }
            (Some("InvalidArgument" | "InvalidStorageClass"), _) => {
                "check the URI's storage-class; a bucket with uniform access takes no predefined-acl"
            }
            (Some("InvalidBucketName"), _) => "correct the bucket's name in the URI",
            _ => return reply.outage(action),
        };
        Error::needs_person(reply.cause(action), remedy)
    }
}
