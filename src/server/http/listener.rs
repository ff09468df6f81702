//! The socket: its address, TLS, and the limits on connections.

use std::{
    fmt::Display,
    net::ToSocketAddrs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use axum::{Router, http::StatusCode, middleware::from_fn_with_state};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::{
    Code,
    guard::{Guard, require_own_place, require_token},
};
use crate::{
    config::Secret,
    model::{Error, Result},
};

/// Further callers wait, so that they cannot take the descriptors that feeds need.
const MAX_CONNECTIONS: usize = 256;
/// For a handshake, for a request's head, and between requests.
const SILENCE: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 64 << 10;

pub(crate) struct ListenConfig {
    /// HOST:PORT
    pub(crate) address: String,
    pub(crate) token: Option<Secret>,
    /// The PEM files of the certificate chain and of its key.
    pub(crate) tls: Option<(PathBuf, PathBuf)>,
    pub(crate) hosts: Vec<String>,
}

pub(crate) struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    guard: Arc<Guard>,
    url: String,
}

impl Listener {
    pub(crate) async fn bind(config: ListenConfig) -> Result<Self> {
        let ListenConfig { address, token, tls, mut hosts } = config;
        let unusable = |why: &dyn Display| {
            Error::usage(
                format!("cannot listen on {address}: {why}"),
                "give HOST:PORT with a port that is free, such as 127.0.0.1:8300",
            )
        };
        let found = Vec::from_iter(address.to_socket_addrs().map_err(|error| unusable(&error))?);
        let is_loopback = found.iter().all(|address| address.ip().is_loopback());
        if !is_loopback && token.is_none() {
            return Err(Error::usage(
                format!("{address} can be reached from other machines, and there is no token"),
                "set LAKEFEED_TOKEN or give --token-file, with a token such as `openssl rand -hex \
                 32` prints; or listen on 127.0.0.1",
            ));
        }
        let tls = tls.map(|(chain, key)| acceptor(&chain, &key)).transpose()?;
        if !is_loopback && tls.is_none() {
            tracing::warn!("without --tls-cert, the token crosses the network in clear");
        }
        let socket = TcpListener::bind(&found[..]).await.map_err(|error| unusable(&error))?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", socket.local_addr().map_err(Error::internal)?);
        hosts.extend(address.rsplit_once(':').map(|(host, _)| host.to_owned()));
        Ok(Self { socket, tls, guard: Arc::new(Guard { token, hosts, is_loopback }), url })
    }

    /// With the port that the system chose, if it was given as 0.
    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// Serves until it is dropped. The routes of `public` need no token.
    pub(crate) async fn serve(self, private: Router, public: Router) {
        let app = private
            .layer(from_fn_with_state(self.guard.clone(), require_token))
            .merge(public)
            .fallback(async || {
                Code::invalid(StatusCode::NOT_FOUND)
                    .with("there is no such route", "check the path")
            })
            .layer(from_fn_with_state(self.guard, require_own_place));
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = places.clone().acquire_owned().await {
            let stream = match self.socket.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            let (app, tls) = (app.clone(), self.tls.clone());
            tokio::spawn(async move {
                let _place = place;
                let Some(tls) = tls else { return converse(stream, app).await };
                if let Ok(Ok(stream)) = timeout(SILENCE, tls.accept(stream)).await {
                    converse(stream, app).await;
                }
            });
        }
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, app: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(SILENCE).max_buf_size(MAX_HEAD_BYTES);
    let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(app));
    if let Err(error) = connection.await {
        tracing::debug!("a connection ended: {error}");
    }
}

fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor> {
    let unusable = |path: &Path, why: &dyn Display| {
        Error::usage(
            format!("cannot use {} for TLS: {why}", path.display()),
            "give --tls-cert a PEM file with the certificate, and --tls-key one with its key and \
             no passphrase",
        )
    };
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let certificates = certificates.map_err(|error| unusable(chain, &error))?;
    if Vec::is_empty(&certificates) {
        return Err(unusable(chain, &"it holds no certificate"));
    }
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(key, &error))?;
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(certificates, key));
    Ok(Arc::new(config.map_err(|error| unusable(chain, &error))?).into())
}
