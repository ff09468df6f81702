//! The client's side of TLS, for the protocols that we speak ourselves: MySQL's and Kafka's.

use std::{fmt::Display, path::Path, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct,
    Error::InvalidCertificate,
    RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};

use crate::model::{Error, Result};

/// What a server's certificate must prove.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Proof {
    Nothing,
    Authority,
    AuthorityAndName,
}

pub(crate) struct ClientTls<'a> {
    pub(crate) proof: Proof,
    /// Without it, the system's authorities are trusted.
    pub(crate) ca: Option<&'a Path>,
    /// The client's certificate and key.
    pub(crate) identity: Option<(&'a Path, &'a Path)>,
    /// What the user calls those three files.
    pub(crate) settings: [&'static str; 3],
}

impl ClientTls<'_> {
    /// It reads the files.
    pub(crate) fn load(&self) -> Result<Arc<ClientConfig>> {
        let [ca_setting, cert_setting, key_setting] = self.settings;
        let (provider, verifies) =
            (Arc::new(aws_lc_rs::default_provider()), self.proof != Proof::Nothing);
        let given =
            self.ca.filter(|_| verifies).map(|ca| certificates(ca_setting, ca)).transpose()?;
        let roots = verifies.then(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(
                given.clone().unwrap_or_else(|| rustls_native_certs::load_native_certs().certs),
            );
            roots
        });
        let verifier = Verifier {
            roots,
            pinned: given.unwrap_or_default(),
            checks_name: self.proof == Proof::AuthorityAndName,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::internal)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((cert, path)) = self.identity else {
            return Ok(builder.with_no_client_auth().into());
        };
        let key = PrivateKeyDer::from_pem_file(path).map_err(unusable(key_setting, path))?;
        let key = aws_lc_rs::sign::any_supported_type(&key).map_err(unusable(key_setting, path))?;
        let identity =
            SingleCertAndKey::from(CertifiedKey::new(certificates(cert_setting, cert)?, key));
        Ok(builder.with_client_cert_resolver(Arc::new(identity)).into())
    }
}

fn unusable<E: Display>(setting: &str, path: &Path) -> impl Fn(E) -> Error {
    move |error| {
        Error::needs_person(
            format!("cannot use {} as {setting}: {error}", path.display()),
            format!("set {setting} to a readable PEM file that has no passphrase"),
        )
    }
}

fn certificates(setting: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(unusable(setting, path))?;
    if found.is_empty() {
        return Err(unusable(setting, path)("it holds no certificate"));
    }
    Ok(found)
}

#[derive(Debug)]
struct Verifier {
    /// None accepts any certificate.
    roots: Option<RootCertStore>,
    /// Those in the `ca` file. A server may show one of them itself, as OpenSSL lets it. `openssl`
    /// marks a self-signed one as an authority, which rustls would not take from a server.
    pinned: Vec<CertificateDer<'static>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verdict<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let all = self.algorithms.all;
            match verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all)
            {
                // Its dates are checked before this, and have errors of their own.
                Err(InvalidCertificate(CertificateError::Other(_)))
                    if self.pinned.contains(certificate) => {}
                verdict => verdict?,
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        // A signature by a key that nobody vouches for proves nothing, and checking it would
        // refuse the version 1 certificates that old servers have.
        if self.roots.is_none() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        rustls::crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        if self.roots.is_none() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        rustls::crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
