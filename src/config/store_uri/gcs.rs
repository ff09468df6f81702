//! `gs://bucket/prefix`.

use std::path::PathBuf;

use super::parts::{bucket_and_prefix, choice, endpoint};
use crate::{
    config::uri::{self, Query},
    model::{Error, Result},
};

pub(super) const PARAMETERS: &[&str] =
    &["endpoint", "credentials-file", "storage-class", "predefined-acl"];
const STORAGE_CLASSES: &[&str] =
    &["STANDARD", "NEARLINE", "COLDLINE", "ARCHIVE", "MULTI_REGIONAL", "REGIONAL"];
const ACLS: &[&str] = &[
    "private",
    "project-private",
    "bucket-owner-read",
    "bucket-owner-full-control",
    "authenticated-read",
    "public-read",
];

#[derive(Clone, Debug)]
pub(crate) struct GcsUri {
    pub(crate) bucket: String,
    /// Decoded, with no slash at either end. Empty for the whole bucket.
    pub(crate) prefix: String,
    pub(crate) endpoint: Option<String>,
    pub(crate) credentials_file: Option<PathBuf>,
    pub(crate) storage_class: Option<&'static str>,
    /// As the XML API spells it.
    pub(crate) predefined_acl: Option<&'static str>,
}

impl GcsUri {
    pub(super) fn parse(after_scheme: &str, query: &mut Query) -> Result<Self> {
        let (bucket, prefix) =
            bucket_and_prefix(after_scheme, "bucket", "write gs://bucket/prefix")?;
        Ok(Self {
            bucket,
            prefix,
            // TiCDC speaks the JSON API, so an endpoint written for it ends in that API's path.
            endpoint: endpoint(query)?.map(|url| url.trim_end_matches("/storage/v1").to_owned()),
            credentials_file: query.take("credentials-file")?.as_deref().map(path).transpose()?,
            storage_class: choice(query, "storage-class", STORAGE_CLASSES)?,
            predefined_acl: choice(query, "predefined-acl", ACLS)?,
        })
    }
}

/// Errors name the path, so it must not be the key itself.
fn path(text: &str) -> Result<PathBuf> {
    if text.contains('{') {
        return Err(Error::usage(
            "`credentials-file` is not the path of a file",
            "save the key, and give its path",
        ));
    }
    uri::bare_path(text).map_err(|error| error.at("`credentials-file`"))
}
