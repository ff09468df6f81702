//! What every request to a cloud passes through: it gets the user's headers, and a deadline.
//!
//! `object_store` has no way to set a class or an ACL on a copy, and its default headers go on
//! every request, signed or not. So each cloud adds its own just before a request is sent.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use object_store::{
    ClientOptions, HeaderValue,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
        HttpService, ReqwestConnector,
    },
};

use super::{Cloud, Content};

/// How long a store may say nothing.
const SILENCE: Duration = Duration::from_secs(30);
/// Added for what a request carries, so that a slow link still gets a large file through.
const TIME_PER_MIB: Duration = Duration::from_secs(4);
/// For a copy or the joining of parts, which the store may take minutes over.
const ASSEMBLY: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub(super) struct Transport<C> {
    cloud: Arc<C>,
    content: Content,
    /// Times out between bytes. On a write, that timer would run all through the upload.
    reads: HttpClient,
    writes: HttpClient,
}

impl<C> Transport<C> {
    pub(in crate::store) fn new(cloud: Arc<C>) -> object_store::Result<Self> {
        let options = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
        let connector = ReqwestConnector::default();
        let writes = connector.connect(&options)?;
        let reads = connector.connect(&options.with_read_timeout(SILENCE))?;
        Ok(Self { cloud, content: Content::Record, reads, writes })
    }

    /// Shares this one's connections.
    pub(super) fn carrying(&self, content: Content) -> Self {
        let (reads, writes) = (self.reads.clone(), self.writes.clone());
        Self { cloud: self.cloud.clone(), content, reads, writes }
    }
}

impl<C: Cloud> HttpConnector for Transport<C> {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.carrying(self.content)))
    }
}

#[async_trait]
impl<C: Cloud> HttpService for Transport<C> {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.method().is_safe() {
            return self.reads.execute(request).await;
        }
        let amended = self.cloud.amend(&mut request, self.content).await;
        amended.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        let allowed = time_allowed(&request);
        let exchange = async {
            let (head, body) = self.writes.execute(request).await?.into_parts();
            Ok(HttpResponse::from_parts(head, body.bytes().await?.into()))
        };
        let timed = tokio::time::timeout(allowed, exchange).await;
        timed
            .map_err(|elapsed| HttpError::new(HttpErrorKind::Timeout, elapsed))?
            .map_err(repeatable)
    }
}

/// `object_store` repeats a conditional write whose connection was closed, but not one whose
/// connection was reset, which MinIO can do as it refuses one. Both are safe to repeat: a write
/// that went through is then refused, and `Store` looks whose object is there.
fn repeatable(error: HttpError) -> HttpError {
    match error.kind() {
        HttpErrorKind::Interrupted => HttpError::new(HttpErrorKind::Request, error),
        _ => error,
    }
}

fn time_allowed(write: &HttpRequest) -> Duration {
    let copies = write.headers().keys().any(|name| name.as_str().ends_with("-copy-source"));
    if copies || write.method() == "POST" && parameter(write, "uploadId").is_some() {
        return ASSEMBLY;
    }
    SILENCE + TIME_PER_MIB * (write.body().content_length() >> 20) as u32
}

pub(in crate::store) fn parameter<'a>(request: &'a HttpRequest, name: &str) -> Option<&'a str> {
    let pairs = request.uri().query()?.split('&');
    pairs.map(|pair| pair.split_once('=').unwrap_or((pair, ""))).find(|p| p.0 == name).map(|p| p.1)
}

/// In S3's API and GCS's: a put, a copy, or the start of an upload in parts.
pub(in crate::store) fn begins_object(request: &HttpRequest) -> bool {
    match request.method().as_str() {
        "PUT" => parameter(request, "uploadId").is_none(),
        "POST" => parameter(request, "uploads").is_some(),
        _ => false,
    }
}

/// Sets those that have a value, and returns whether there were any.
pub(in crate::store) fn set_headers(
    request: &mut HttpRequest,
    headers: &[(&'static str, Option<&str>)],
) -> object_store::Result<bool> {
    for (name, value) in headers {
        let Some(value) = value else { continue };
        let value = HeaderValue::from_str(value)
            .map_err(|error| object_store::Error::Generic { store: name, source: error.into() })?;
        request.headers_mut().insert(*name, value);
    }
    Ok(headers.iter().any(|(_, value)| value.is_some()))
}
