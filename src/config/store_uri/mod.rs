//! Where a lake is kept.

mod archive;
mod azure;
mod gcs;
mod identity;
mod parts;
mod place;
mod s3;
#[cfg(test)]
mod tests;

use std::{fmt, path::PathBuf};

use super::{
    keys,
    uri::{self, Query},
};
use crate::model::{Error, Result};
pub(crate) use archive::ArchiveChoice;
pub(crate) use azure::AzureUri;
pub(crate) use gcs::GcsUri;
pub(super) use identity::admit_aws_endpoint;
pub(crate) use parts::plain_address;
pub(crate) use s3::S3Uri;

const PARAMETERS: [(&str, &[&str]); 3] =
    [("s3://", s3::PARAMETERS), ("gs://", gcs::PARAMETERS), ("azure://", azure::PARAMETERS)];

/// A config key, and the value that a URI gives it.
pub(super) type SinkParameter = (keys::Key, String);

pub(super) fn parameters() -> impl Iterator<Item = &'static str> {
    let own = PARAMETERS.into_iter().flat_map(|(_, names)| names).copied().chain(["provider"]);
    own.chain(keys::all().filter(|key| key.in_uri).map(|key| key.name))
}

#[derive(Clone, Debug)]
pub(crate) enum StoreUri {
    Local(PathBuf),
    S3(Box<S3Uri>),
    Gcs(Box<GcsUri>),
    Azure(Box<AzureUri>),
}

impl StoreUri {
    /// Takes a whole sink URI too, and ignores the parameters that only matter to a writer.
    pub(crate) fn parse(uri: &str) -> Result<Self> {
        let (store, _, warnings) = Self::split(uri).map_err(|error| error.at("the storage URI"))?;
        for warning in warnings {
            tracing::warn!("the storage URI: {warning}");
        }
        Ok(store)
    }

    /// The store, the parameters that set config keys, and warnings about all others.
    pub(super) fn split(uri: &str) -> Result<(Self, Vec<SinkParameter>, Vec<String>)> {
        let parts = Self::split_in_any_class(uri)?;
        parts.0.require_online().map(|()| parts)
    }

    fn split_in_any_class(uri: &str) -> Result<(Self, Vec<SinkParameter>, Vec<String>)> {
        let mut parts = Self::split_place(uri)?;
        identity::admit(&mut parts.0).map(|()| parts)
    }

    /// For a URI whose credentials come from elsewhere.
    fn split_place(uri: &str) -> Result<(Self, Vec<SinkParameter>, Vec<String>)> {
        let (location, query) = uri.split_once('?').unwrap_or((uri, ""));
        if location.split_once('&').is_some_and(|(_, rest)| rest.contains('=')) {
            return Err(Error::usage(
                "it has parameters but no ? before them",
                "write ? before the first parameter, and & between them",
            ));
        }
        let mut query = Query::parse(query.trim_end())?;
        let mut warnings = Vec::new();
        let store = match uri::split_scheme(location) {
            None => Self::Local(uri::bare_path(location)?),
            Some((scheme, rest)) => match scheme.as_str() {
                "file" | "local" => Self::Local(uri::file_path(rest)?),
                "s3" => Self::S3(S3Uri::parse(rest, &mut query)?.into()),
                "gs" | "gcs" => Self::Gcs(GcsUri::parse(rest, &mut query)?.into()),
                "azure" | "azblob" => Self::Azure(AzureUri::parse(rest, &mut query)?.into()),
                other => return Err(unsupported(other)),
            },
        };
        store.admit_place()?;
        let mut known: Vec<_> = PARAMETERS.iter().flat_map(|(_, names)| *names).copied().collect();
        // The store has taken its own, so whatever is left of these belongs to another.
        for name in &known {
            if query.take(name)?.is_some() {
                return Err(misplaced(name));
            }
        }
        if query.take("provider")?.is_some() {
            warnings.push("`provider` has no effect: use `endpoint` and `force-path-style`".into());
        }
        let mut parameters = Vec::new();
        for key in keys::all().filter(|key| key.in_uri) {
            known.push(key.name);
            parameters.extend(query.take(key.name)?.map(|value| (key, value)));
        }
        warnings.extend(query.unknown(&known));
        Ok((store, parameters, warnings))
    }
}

fn misplaced(name: &str) -> Error {
    let owners = PARAMETERS.iter().filter(|(_, names)| names.contains(&name));
    let schemes: Vec<_> = owners.map(|(scheme, _)| *scheme).collect();
    Error::usage(
        format!("`{name}` applies only to {}", schemes.join(" and ")),
        "remove it, or correct the scheme",
    )
}

fn unsupported(scheme: &str) -> Error {
    let cause = if matches!(scheme, "mysql" | "mariadb" | "kafka" | "kafka+ssl") {
        "it names a server, not a lake"
    } else {
        "its scheme is not supported"
    };
    Error::usage(
        cause,
        "use s3://bucket/prefix, gs://bucket/prefix, azure://container/prefix, file:///directory \
         or a bare path",
    )
}

impl fmt::Display for StoreUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::S3(s3) => write!(f, "s3://{}/{}", s3.bucket, s3.prefix),
            Self::Gcs(gcs) => write!(f, "gs://{}/{}", gcs.bucket, gcs.prefix),
            Self::Azure(azure) => write!(f, "azure://{}/{}", azure.container, azure.prefix),
        }
    }
}
