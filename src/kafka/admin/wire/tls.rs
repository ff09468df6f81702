//! TLS to a broker, on rustls.

use std::{fmt::Display, path::Path, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct,
    Error::InvalidCertificate,
    RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::unreachable;
use crate::{
    config::KafkaTls,
    model::{Error, Result},
};

pub(super) struct Tls(TlsConnector);

impl Tls {
    /// It reads files.
    pub(super) fn new(settings: &KafkaTls) -> Result<Self> {
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().map_err(Error::internal)?;
        let builder =
            builder.dangerous().with_custom_certificate_verifier(Arc::new(Trust::new(settings)?));
        let config = match &settings.identity {
            Some((cert, path)) => {
                let key = PrivateKeyDer::from_pem_file(path).map_err(unusable(path))?;
                let key = aws_lc_rs::sign::any_supported_type(&key).map_err(unusable(path))?;
                let identity = SingleCertAndKey::from(CertifiedKey::new(certificates(cert)?, key));
                builder.with_client_cert_resolver(Arc::new(identity))
            }
            None => builder.with_no_client_auth(),
        };
        Ok(Self(Arc::new(config).into()))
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

fn unusable<E: Display>(path: &Path) -> impl Fn(E) -> Error {
    move |error| {
        let cause = format!("cannot use {}: {error}", path.display());
        Error::needs_person(cause, "`ca`, `cert` and `key` are PEM files with no passphrase")
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(unusable(path))
}

#[derive(Debug)]
struct Trust {
    /// Without it, any certificate is taken.
    verifier: Option<Arc<WebPkiServerVerifier>>,
    /// Those in `ca`. A broker may show one of them itself, as librdkafka lets it. `openssl` marks a
    /// self-signed one as an authority, which rustls would not take from a server.
    pinned: Vec<CertificateDer<'static>>,
}

impl Trust {
    fn new(settings: &KafkaTls) -> Result<Self> {
        if !settings.verifies {
            return Ok(Self { verifier: None, pinned: Vec::new() });
        }
        let pinned = settings.ca.as_deref().map(certificates).transpose()?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            pinned.clone().unwrap_or_else(|| rustls_native_certs::load_native_certs().certs),
        );
        let provider = aws_lc_rs::default_provider().into();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        let verifier = verifier.map_err(|_| {
            Error::needs_person("no authority is trusted", "give the brokers' in `ca`, as PEM")
        })?;
        Ok(Self { verifier: Some(verifier), pinned: pinned.unwrap_or_default() })
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(verifier) = &self.verifier else { return Ok(ServerCertVerified::assertion()) };
        match verifier.verify_server_cert(shown, chain, host, ocsp, now) {
            // Its dates are checked before this, and have errors of their own.
            Err(InvalidCertificate(CertificateError::Other(_))) if self.pinned.contains(shown) => {
                verify_server_name(&ParsedCertificate::try_from(shown)?, host)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        signed: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let verdict =
            self.verifier.as_ref().map(|by| by.verify_tls12_signature(signed, shown, signature));
        verdict.unwrap_or(Ok(HandshakeSignatureValid::assertion()))
    }

    fn verify_tls13_signature(
        &self,
        signed: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let verdict =
            self.verifier.as_ref().map(|by| by.verify_tls13_signature(signed, shown, signature));
        verdict.unwrap_or(Ok(HandshakeSignatureValid::assertion()))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        aws_lc_rs::default_provider().signature_verification_algorithms.supported_schemes()
    }
}
