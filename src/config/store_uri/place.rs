//! Whether two stores share objects.

use std::{
    mem,
    path::{Path, PathBuf},
};

use super::StoreUri;
use crate::{config::access, model::Result};

impl StoreUri {
    pub(in crate::config) fn overlaps(&self, other: &Self) -> bool {
        let (own, others) = (self.place(), other.place());
        mem::discriminant(self) == mem::discriminant(other)
            && self.service() == other.service()
            && (own.starts_with(&others) || others.starts_with(&own))
    }

    pub(in crate::config) fn admit_place(&self) -> Result<()> {
        if let Self::Local(path) = self {
            access::allowed_path(path)?;
        }
        access::unreserved(&self.place())
    }

    /// Absolute for a directory, and relative for a bucket and its prefix.
    pub(in crate::config) fn place(&self) -> PathBuf {
        let (bucket, prefix) = match self {
            Self::Local(path) => return access::real_path(path).unwrap_or_else(|| path.clone()),
            Self::S3(s3) => (&s3.bucket, &s3.prefix),
            Self::Gcs(gcs) => (&gcs.bucket, &gcs.prefix),
            Self::Azure(azure) => (&azure.container, &azure.prefix),
        };
        Path::new(&bucket.to_ascii_lowercase()).join(prefix)
    }

    fn service(&self) -> Option<&str> {
        match self {
            Self::Azure(azure) => self.endpoint().or(azure.account_name.as_deref()),
            _ => self.endpoint(),
        }
    }

    pub(super) fn endpoint(&self) -> Option<&str> {
        match self {
            Self::Local(_) => None,
            Self::S3(s3) => s3.endpoint.as_deref(),
            Self::Gcs(gcs) => gcs.endpoint.as_deref(),
            Self::Azure(azure) => azure.endpoint.as_deref(),
        }
    }
}
