//! The flags that guard an HTTP address.

use std::path::PathBuf;

use super::token_arg::TokenArg;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Listening")]
pub(super) struct ListenArgs {
    #[command(flatten)]
    token: TokenArg,

    /// Serve HTTPS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The PEM file with that certificate's key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// A host name by which callers reach this server; requests for any other are refused
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_host: Vec<String>,
}

#[cfg(feature = "server")]
impl ListenArgs {
    pub(super) fn at(self, address: String) -> crate::model::Result<crate::server::ListenConfig> {
        Ok(crate::server::ListenConfig {
            address,
            token: self.token.read()?,
            tls: self.tls_cert.zip(self.tls_key),
            hosts: self.allow_host,
        })
    }
}

/// `what` is the subcommand or the flag that needs it.
#[cfg(not(feature = "server"))]
pub(super) fn not_built(what: &str) -> crate::model::Error {
    crate::model::Error::usage(
        format!("{what} needs the Cargo feature `server`, which this lakefeed was built without"),
        "build it with `--features server`, or with the default features",
    )
}
