//! Deletes one blob with a request of its own. `object_store` sends even one as a batch, which not
//! every endpoint takes: Azurite fails it when it is signed with a SAS token.

use std::time::Instant;

use object_store::{
    azure::{AzureAuthorizer, AzureCredentialProvider},
    client::{HttpClient, HttpRequest, HttpRequestBody},
    path::Path,
};
use url::Url;

use crate::store::cloud::{self, reply::Refusal};

pub(in crate::store) struct BlobDeleter {
    pub(in crate::store) http: HttpClient,
    pub(in crate::store) account: String,
    pub(in crate::store) credentials: AzureCredentialProvider,
    /// The address of the lake's prefix.
    pub(in crate::store) root: Url,
}

impl BlobDeleter {
    /// An absent blob is no fault.
    pub(in crate::store) async fn delete(&self, path: &Path) -> object_store::Result<()> {
        let (policy, started) = (cloud::retrying(cloud::RETRIES), Instant::now());
        let (mut retries, mut delay) = (0, policy.backoff.init_backoff);
        loop {
            let reply = self.http.execute(self.request(path).await?).await;
            let status = reply.as_ref().ok().map(|reply| reply.status().as_u16());
            let has_time = started.elapsed() < policy.retry_timeout;
            let may_pass = matches!(status, None | Some(408 | 429 | 500..));
            if may_pass && has_time && retries < policy.max_retries {
                tokio::time::sleep(delay.mul_f64(1.0 + fastrand::f64())).await;
                (retries, delay) = (retries + 1, policy.backoff.max_backoff.min(delay * 2));
                continue;
            }
            let (head, _) = reply.map_err(failure)?.into_parts();
            let code = head.headers.get("x-ms-error-code").and_then(|code| code.to_str().ok());
            if head.status.is_success() || code == Some("BlobNotFound") {
                return Ok(());
            }
            let code = code.map(str::to_owned);
            return Err(failure(Refusal { status: head.status.as_u16(), code }));
        }
    }

    async fn request(&self, path: &Path) -> object_store::Result<HttpRequest> {
        let mut url = self.root.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(path.parts());
        }
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = "DELETE".parse().map_err(failure)?;
        *request.uri_mut() = url.as_str().parse().map_err(failure)?;
        let credential = self.credentials.get_credential().await?;
        AzureAuthorizer::new(&credential, &self.account).try_authorize(&mut request)?;
        Ok(request)
    }
}

fn failure(error: impl std::error::Error + Send + Sync + 'static) -> object_store::Error {
    object_store::Error::Generic { store: "Azure", source: Box::new(error) }
}
