//! Requests and their replies, one at a time, in the newest version that both ends know.

use std::{fmt::Display, time::Duration};

use bytes::Bytes;
use kafka_protocol::{
    messages::{
        ApiVersionsRequest, RequestHeader, ResponseHeader, api_versions_response::ApiVersion,
    },
    protocol::{Decodable, Encodable, HeaderVersion, StrBytes, VersionRange},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::timeout,
};

use super::request::Request;
use crate::{
    config::KafkaCluster,
    kafka::client::UNREACHABLE,
    model::{Error, Result},
};

const MAX_REPLY_BYTES: u32 = 64 << 20;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin + 'static> Stream for T {}

pub(crate) struct Connection {
    /// Gone once an exchange has broken off, as the next would read the rest of its reply.
    stream: Option<Box<dyn Stream>>,
    client_id: StrBytes,
    read_timeout: Duration,
    versions: Vec<ApiVersion>,
    correlation_id: i32,
}

pub(super) fn unreachable(cause: impl Display) -> Error {
    Error::transient(cause.to_string(), UNREACHABLE)
}

impl Connection {
    pub(super) async fn open(stream: impl Stream, cluster: &KafkaCluster) -> Result<Self> {
        let mut connection = Self {
            stream: Some(Box::new(stream)),
            client_id: cluster.client_id.clone().into(),
            read_timeout: cluster.read_timeout,
            versions: Vec::new(),
            correlation_id: 0,
        };
        connection.versions = connection.ask_in(0, &ApiVersionsRequest::default()).await?.api_keys;
        Ok(connection)
    }

    pub(crate) fn version<R: Request>(&self) -> Result<i16> {
        let theirs = self.versions.iter().find(|api| api.api_key == R::KEY as i16);
        let theirs = theirs.map(|api| VersionRange { min: api.min_version, max: api.max_version });
        let shared = theirs.map(|theirs| theirs.intersect(&R::VERSIONS));
        shared.filter(|shared| !shared.is_empty()).map(|shared| shared.max).ok_or_else(|| {
            let cause = format!("the broker knows no version of {:?} that we do", R::KEY);
            Error::needs_person(cause, "use Kafka 2.5 or later")
        })
    }

    pub(crate) async fn ask<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        self.ask_in(self.version::<R>()?, request).await
    }

    /// For what the caller can do without.
    pub(crate) async fn inquire<R: Request>(&mut self, request: &R) -> Option<R::Response> {
        self.ask(request).await.inspect_err(|error| tracing::warn!("{error}")).ok()
    }

    async fn ask_in<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response> {
        self.correlation_id += 1;
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY as i16)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(self.client_id.clone()));
        let mut message = Vec::new();
        header.encode(&mut message, R::header_version(version)).map_err(Error::internal)?;
        request.encode(&mut message, version).map_err(Error::internal)?;

        let stream = self.stream.take();
        let mut stream = stream.ok_or_else(|| unreachable("a broker's connection is lost"))?;
        let reply = timeout(self.read_timeout, exchange(&mut stream, &message)).await;
        let mut reply =
            reply.map_err(|_| unreachable("a broker gave no reply within `read-timeout`"))??;
        let header = ResponseHeader::decode(&mut reply, R::Response::header_version(version)).ok();
        let response = header
            .filter(|header| header.correlation_id == self.correlation_id)
            .and_then(|_| R::Response::decode(&mut reply, version).ok())
            .ok_or_else(|| unreachable("the reply is not in Kafka's protocol"))?;
        self.stream = Some(stream);
        Ok(response)
    }
}

async fn exchange(stream: &mut impl Stream, message: &[u8]) -> Result<Bytes> {
    let lost = |error| unreachable(format_args!("a broker's connection is lost: {error}"));
    let frame = [&(message.len() as u32).to_be_bytes(), message].concat();
    stream.write_all(&frame).await.map_err(lost)?;
    stream.flush().await.map_err(lost)?;
    let length = stream.read_u32().await.map_err(lost)?;
    if length > MAX_REPLY_BYTES {
        let limit = MAX_REPLY_BYTES >> 20;
        return Err(unreachable(format!("the reply is over {limit} MiB, or not Kafka's")));
    }
    let mut reply = vec![0; length as usize];
    stream.read_exact(&mut reply).await.map_err(lost)?;
    Ok(reply.into())
}
