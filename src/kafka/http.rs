//! Requests to the services beside a cluster: one that gives out tokens, and a schema registry.

use std::time::Duration;

use bytes::Bytes;
use object_store::{
    ClientOptions, HeaderValue,
    client::{HttpClient, HttpConnector, HttpRequest, ReqwestConnector},
};

use crate::{
    config::Secret,
    model::{Error, Result, root_cause},
};

pub(crate) struct Http {
    client: HttpClient,
    authorization: Option<HeaderValue>,
}

impl Http {
    /// An account is a user and a password, for basic authentication.
    pub(crate) fn new(account: Option<(&str, &Secret)>) -> Result<Self> {
        let options =
            ClientOptions::new().with_allow_http(true).with_timeout(Duration::from_secs(30));
        let authorization = account.map(|(user, password)| {
            let pair = format!("{user}:{}", password.expose());
            HeaderValue::try_from(format!("Basic {}", base64_simd::STANDARD.encode_to_string(pair)))
        });
        Ok(Self {
            client: ReqwestConnector::default().connect(&options).map_err(Error::internal)?,
            authorization: authorization.transpose().map_err(Error::internal)?,
        })
    }

    /// Posts the body, which comes after its type, or gets the address if there is none. Returns
    /// the reply's status and body, unless the service is in trouble.
    pub(crate) async fn call(
        &self,
        url: &str,
        body: Option<(&'static str, String)>,
    ) -> Result<(u16, Bytes)> {
        let (content_type, body) = body.unzip();
        let mut request = HttpRequest::new(body.unwrap_or_default().into());
        *request.uri_mut() = url.parse().map_err(Error::internal)?;
        if let Some(content_type) = content_type {
            *request.method_mut() = "POST".parse().map_err(Error::internal)?;
            request.headers_mut().insert("content-type", HeaderValue::from_static(content_type));
        }
        if let Some(authorization) = &self.authorization {
            request.headers_mut().insert("authorization", authorization.clone());
        }
        let failed = |why: String| {
            Error::transient(format!("{url}: {why}"), "check that address, and that it is up")
        };
        let exchange = async {
            let (head, body) = self.client.execute(request).await?.into_parts();
            body.bytes().await.map(|body| (head.status.as_u16(), body))
        };
        match exchange.await {
            Ok((status @ (408 | 429 | 500..), _)) => Err(failed(format!("HTTP status {status}"))),
            Ok(reply) => Ok(reply),
            Err(error) => Err(failed(root_cause(&error))),
        }
    }
}
