//! TLS to a broker, on rustls.

use rustls::{Error::InvalidCertificate, pki_types::ServerName};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::unreachable;
use crate::{
    config::KafkaTls,
    model::{Error, Result},
    tls::{ClientTls, Proof},
};

pub(super) struct Tls(TlsConnector);

impl Tls {
    /// It reads files.
    pub(super) fn new(settings: &KafkaTls) -> Result<Self> {
        let tls = ClientTls {
            proof: if settings.verifies { Proof::AuthorityAndName } else { Proof::Nothing },
            ca: settings.ca.as_deref(),
            identity: settings.identity.as_ref().map(|(cert, key)| (cert.as_path(), key.as_path())),
            settings: ["`ca`", "`cert`", "`key`"],
        };
        tls.load().map(|config| Self(config.into()))
    }

    pub(super) async fn secure(&self, host: &str, to: TcpStream) -> Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(host.to_owned()).map_err(unreachable)?;
        self.0.connect(name, to).await.map_err(|error| {
            let cause = format!("the TLS handshake failed: {error}");
            match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(InvalidCertificate(_)) => Error::needs_person(
                    cause,
                    "give the brokers' authority in `ca`; a broker's certificate must have its \
                     host among its subject alternative names",
                ),
                _ => unreachable(cause),
            }
        })
    }
}
