//! What S3, GCS and Azure have in common: how their clients are made and first tried.

pub(super) mod environment;
pub(super) mod reply;
pub(super) mod transport;

use std::{fmt::Debug, sync::Arc};

use async_trait::async_trait;
use futures::StreamExt;
use object_store::{
    ObjectStore, RetryConfig,
    client::{HttpClient, HttpConnector, HttpRequest},
    multipart::MultipartStore,
    path::Path,
    prefix::PrefixStore,
};

use crate::model::{Error, Result};
use transport::Transport;

pub(super) const RETRIES: usize = 10;
/// Few, so that a wrong endpoint is reported soon.
pub(super) const FIRST_RETRIES: usize = 2;

/// Only data files take the storage class that the user chose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Record,
    Data,
}

#[async_trait]
pub(super) trait Cloud: Debug + Send + Sync + 'static {
    type Client: ObjectStore + MultipartStore;

    /// Whether [`Self::amend`] makes the last step of an upload in parts create-only.
    const PARTS_CREATE_ONLY: bool = false;

    fn client(
        &self,
        connector: impl HttpConnector,
        retry: RetryConfig,
    ) -> object_store::Result<Self::Client>;

    /// Adds headers to a signed write, and signs it again if that is needed.
    async fn amend(&self, request: &mut HttpRequest, content: Content) -> object_store::Result<()>;

    /// What `error` means, and what to do about it.
    fn failure(action: &str, error: &object_store::Error) -> Error;
}

/// A prefix in a bucket that has answered.
pub(super) struct Bucket {
    pub(super) objects: Arc<dyn ObjectStore>,
    pub(super) data_objects: Arc<dyn ObjectStore>,
    pub(super) uploads: Uploads,
    /// For requests that the clients cannot make.
    pub(super) http: HttpClient,
    pub(super) explain: fn(&str, &object_store::Error) -> Error,
}

/// The clients for uploads in parts.
#[derive(Clone)]
pub(super) struct Uploads {
    pub(super) records: Arc<dyn MultipartStore>,
    pub(super) data: Arc<dyn MultipartStore>,
    pub(super) create_only: bool,
}

/// `action` begins any error.
pub(super) async fn connect<C: Cloud>(cloud: C, prefix: &str, action: &str) -> Result<Bucket> {
    let bad_uri =
        |error: object_store::Error| Error::usage(format!("{action}: {error}"), "correct the URI");
    let prefix = Path::parse(prefix).map_err(|error| bad_uri(error.into()))?;
    let cloud = Arc::new(cloud);
    let transport = Transport::new(cloud.clone()).map_err(|error| C::failure(action, &error))?;
    let client = |content, retries| -> Result<_> {
        let client =
            cloud.client(transport.carrying(content), retrying(retries)).map_err(bad_uri)?;
        Ok(Arc::new(PrefixStore::new(client, prefix.clone())))
    };

    // A read cannot always tell a missing bucket from a missing object; a listing can.
    let mut listing = client(Content::Record, FIRST_RETRIES)?.list(Some(&Path::from("metadata")));
    if let Some(Err(error)) = listing.next().await {
        return Err(C::failure(action, &error));
    }
    let (records, data) = (client(Content::Record, RETRIES)?, client(Content::Data, RETRIES)?);
    Ok(Bucket {
        objects: records.clone(),
        data_objects: data.clone(),
        uploads: Uploads { records, data, create_only: C::PARTS_CREATE_ONLY },
        http: HttpClient::new(transport),
        explain: C::failure,
    })
}

pub(super) fn retrying(max_retries: usize) -> RetryConfig {
    RetryConfig { max_retries, ..RetryConfig::default() }
}
