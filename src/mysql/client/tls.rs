//! MySQL's `ssl-mode` levels on rustls.

use std::io;

use rustls::{CertificateError, ClientConnection, pki_types::ServerName};

use super::QueryError;
use crate::{
    config::{SslMode, Tls},
    model::{Error, Result},
    tls::{ClientTls, Proof},
};

pub(super) fn session(settings: &Tls, host: &str) -> Result<ClientConnection> {
    let tls = ClientTls {
        proof: match settings.mode {
            SslMode::VerifyIdentity => Proof::AuthorityAndName,
            SslMode::VerifyCa => Proof::Authority,
            SslMode::Disabled | SslMode::Preferred | SslMode::Required => Proof::Nothing,
        },
        ca: settings.ca.as_deref(),
        identity: settings.cert.as_deref().zip(settings.key.as_deref()),
        settings: ["ssl-ca", "ssl-cert", "ssl-key"],
    };
    let config = tls.load()?;
    let name = ServerName::try_from(host.to_owned()).map_err(|_| {
        Error::needs_person(
            "TLS does not allow this host name",
            "use the server's IP address in the URI",
        )
    })?;
    ClientConnection::new(config, name).map_err(Error::internal)
}

/// Explains a failed handshake.
pub(super) fn failure(error: io::Error) -> QueryError {
    use CertificateError::{NotValidForName, NotValidForNameContext};
    let remedy = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        None => return error.into(),
        Some(rustls::Error::InvalidCertificate(
            NotValidForName | NotValidForNameContext { .. },
        )) => "connect by a name that is in the certificate, or set ssl-mode=VERIFY_CA",
        Some(rustls::Error::InvalidCertificate(_)) => {
            "set ssl-ca to the certificate of the CA that signed the server's, such as the ca.pem \
             in its data directory; the server's must be X.509 version 3 and not expired"
        }
        Some(_) => {
            "the server must offer TLS 1.2 or 1.3 with an ECDHE cipher, and accept ssl-cert if \
             that is set; on a trusted network, ssl-mode=DISABLED does without"
        }
    };
    Error::needs_person(format!("the TLS handshake failed: {error}"), remedy).into()
}
