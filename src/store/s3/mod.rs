//! S3 and stores that speak its protocol: clients, and what their errors mean.

pub(super) mod credentials;

use std::sync::Arc;

use async_trait::async_trait;
use aws_config::{
    Region, environment::EnvironmentVariableRegionProvider, meta::region::RegionProviderChain,
    profile::ProfileFileRegionProvider,
};
use object_store::{
    ClientOptions, CredentialProvider, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer, S3CopyIfNotExists, resolve_bucket_region},
    client::{HttpConnector, HttpRequest},
};

use super::cloud::{
    self, Bucket, Cloud, Content, environment,
    reply::{self, Reply},
    transport,
};
use crate::{
    config::{S3Uri, plain_address},
    model::{Error, Result},
};
use credentials::Renewing;

const DEFAULT_REGION: &str = "us-east-1";
const REGION: &str = "give the bucket's region in the URI, as in ?region=eu-west-1";

#[derive(Debug)]
struct S3 {
    uri: S3Uri,
    endpoint: Option<String>,
    region: Region,
    credentials: Arc<Renewing>,
}

pub(super) async fn connect(uri: &S3Uri) -> Result<Bucket> {
    let action = format!("cannot open the bucket {}", uri.bucket);
    let endpoint = endpoint(uri)?;
    let region = region(uri, endpoint.is_some()).await;
    if !environment::is_plain(region.as_ref()) {
        return Err(Error::usage(format!("{action}: its region is not a name"), REGION));
    }
    let credentials = Arc::new(Renewing::new(uri, &region).await);
    credentials.get_credential().await.map_err(|error| S3::failure(&action, &error))?;
    let s3 = S3 { uri: uri.clone(), endpoint, region, credentials };
    cloud::connect(s3, &uri.prefix, &action).await
}

fn endpoint(uri: &S3Uri) -> Result<Option<String>> {
    if uri.use_accelerate_endpoint {
        return Ok(Some(format!("https://{}.s3-accelerate.amazonaws.com", uri.bucket)));
    }
    let mut endpoint = uri.endpoint.clone();
    for name in ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"] {
        if endpoint.is_none() {
            endpoint = environment::address(name)?;
        }
    }
    // `object_store` wants a virtual-hosted endpoint to name the bucket already.
    let with_bucket = |endpoint: String| {
        plain_address(&endpoint.replacen("://", &format!("://{}.", uri.bucket), 1)).ok_or_else(
            || {
                Error::usage(
                    format!("the bucket's name cannot go before the host of {endpoint}"),
                    "remove force-path-style=false, or give the endpoint by its host name",
                )
            },
        )
    };
    if uri.force_path_style { Ok(endpoint) } else { endpoint.map(with_bucket).transpose() }
}

async fn region(uri: &S3Uri, has_endpoint: bool) -> Region {
    let configured = RegionProviderChain::first_try(uri.region.clone().map(Region::new))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new());
    match configured.region().await {
        Some(region) => region,
        None if has_endpoint => Region::new(DEFAULT_REGION),
        None => resolve_bucket_region(&uri.bucket, &ClientOptions::new())
            .await
            .map_or(Region::new(DEFAULT_REGION), Region::new),
    }
}

#[async_trait]
impl Cloud for S3 {
    type Client = AmazonS3;

    fn client(
        &self,
        connector: impl HttpConnector,
        retry: RetryConfig,
    ) -> object_store::Result<AmazonS3> {
        let uri = &self.uri;
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(&uri.bucket)
            .with_region(self.region.as_ref())
            .with_credentials(self.credentials.clone())
            .with_virtual_hosted_style_request(!uri.force_path_style || uri.use_accelerate_endpoint)
            .with_copy_if_not_exists(S3CopyIfNotExists::Multipart)
            .with_disable_bulk_delete(true);
        if let Some(endpoint) = &self.endpoint {
            builder = builder.with_endpoint(endpoint);
        }
        builder.with_http_connector(connector).with_retry(retry).build()
    }

    async fn amend(&self, request: &mut HttpRequest, content: Content) -> object_store::Result<()> {
        let class = self.uri.storage_class.as_deref().filter(|_| content == Content::Data);
        let headers = [
            ("x-amz-storage-class", class),
            ("x-amz-acl", self.uri.acl.as_deref()),
            ("x-amz-server-side-encryption", self.uri.sse),
            ("x-amz-server-side-encryption-aws-kms-key-id", self.uri.sse_kms_key_id.as_deref()),
        ];
        if !transport::begins_object(request) || !transport::set_headers(request, &headers)? {
            return Ok(());
        }
        let digest = request.headers().get("x-amz-content-sha256");
        let digest = digest.and_then(|hex| hex_simd::decode_to_vec(hex.as_bytes()).ok());
        request.headers_mut().remove("authorization");
        let credential = self.credentials.get_credential().await?;
        AwsAuthorizer::new(&credential, "s3", self.region.as_ref())
            .try_authorize(request, digest.as_deref())
    }

    fn failure(action: &str, error: &object_store::Error) -> Error {
        if let object_store::Error::Generic { source, .. } = error
            && let Some(explained) = source.downcast_ref::<Error>()
        {
            return explained.clone().at(action);
        }
        let reply = Reply::of(error);
        let remedy = match (reply.code(), reply.status) {
            _ if reply.lacks_bucket() => return reply::no_bucket(action, "bucket"),
            (Some("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken"), _) => {
                credentials::REMEDY
            }
            // A profile may hold a new token by the next attempt.
            (Some("ExpiredToken"), _) => {
                return Error::transient(reply.cause(action), "renew the session token");
            }
            (Some("RequestTimeTooSkewed"), _) => "set this machine's clock",
            (Some("InvalidBucketName"), _) => "correct the bucket's name in the URI",
            (Some("AuthorizationHeaderMalformed"), _) | (_, Some(301)) => REGION,
            (
                Some(
                    "NotImplemented"
                    | "InvalidStorageClass"
                    | "InvalidArgument"
                    | "InvalidRequest"
                    | "AccessControlListNotSupported",
                ),
                _,
            ) => {
                "check the URI's storage-class, sse and acl, and that the store supports \
                 conditional writes (If-None-Match and If-Match)"
            }
            (Some("KMS.NotFoundException" | "KMS.DisabledException"), _) => {
                "give an enabled key in the bucket's region as sse-kms-key-id"
            }
            (Some("AccessDenied"), _) | (None, Some(403)) => {
                "allow s3:ListBucket on the bucket, and s3:GetObject, s3:PutObject, \
                 s3:DeleteObject and s3:AbortMultipartUpload on the prefix"
            }
            _ => return reply.outage(action),
        };
        Error::needs_person(reply.cause(action), remedy)
    }
}
