//! The URI of an archive, and what a lake may remember of it.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{AzureUri, GcsUri, S3Uri, StoreUri, parts::offline};
use crate::model::Result;

const RESERVED: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'&').add(b' ');

/// Which archive a command reads along with a lake.
#[derive(Clone, Debug, Default)]
pub(crate) enum ArchiveChoice {
    #[default]
    Remembered,
    Given(StoreUri),
    Declined,
}

impl ArchiveChoice {
    /// An empty URI declines.
    pub(crate) fn parse(uri: Option<&str>) -> Result<Self> {
        let Some(uri) = uri else { return Ok(Self::Remembered) };
        if uri.trim().is_empty() {
            return Ok(Self::Declined);
        }
        let (store, _, warnings) = StoreUri::split_in_any_class(uri)?;
        warnings.iter().for_each(|warning| tracing::warn!("the archive's URI: {warning}"));
        Ok(Self::Given(store))
    }
}

impl StoreUri {
    /// Only an archive can do without reading its files back.
    pub(super) fn require_online(&self) -> Result<()> {
        match self {
            Self::S3(s3) => match s3.storage_class.as_deref() {
                Some(class @ ("GLACIER" | "DEEP_ARCHIVE")) => Err(offline("storage-class", class)),
                _ => Ok(()),
            },
            Self::Azure(azure) if azure.access_tier == Some("Archive") => {
                Err(offline("access-tier", "Archive"))
            }
            _ => Ok(()),
        }
    }

    /// Where the store is, from any directory, and with nothing that gives access to it.
    pub(crate) fn whereabouts(&self) -> String {
        let (location, other) = match self {
            Self::Local(path) => {
                let whole = path.canonicalize().or_else(|_| std::path::absolute(path));
                (format!("file://{}", whole.as_ref().unwrap_or(path).display()), None)
            }
            Self::S3(s3) => (self.to_string(), s3.region.as_deref().map(|name| ("region", name))),
            Self::Gcs(_) => (self.to_string(), None),
            Self::Azure(azure) => {
                (self.to_string(), azure.account_name.as_deref().map(|name| ("account-name", name)))
            }
        };
        let mut uri = utf8_percent_encode(&location, RESERVED).to_string();
        for (name, value) in self.endpoint().map(|url| ("endpoint", url)).into_iter().chain(other) {
            uri.push(if uri.contains('?') { '&' } else { '?' });
            uri += &format!("{name}={}", utf8_percent_encode(value, RESERVED));
        }
        uri
    }

    /// The store at those [`Self::whereabouts`], with this one's credentials if it is in the same
    /// service. Nothing if it has another endpoint: what a lake says must not send credentials to
    /// a host that the user has not named.
    pub(crate) fn beside(&self, whereabouts: &str) -> Result<Option<Self>> {
        let (other, ..) =
            Self::split_place(whereabouts).map_err(|error| error.at("the lake's archive"))?;
        let is_same_host = self.endpoint() == other.endpoint();
        Ok(match (self, other) {
            (Self::S3(own), Self::S3(other)) if is_same_host => {
                let S3Uri { bucket, prefix, region, .. } = *other;
                Some(Self::S3(S3Uri { bucket, prefix, region, ..*own.clone() }.into()))
            }
            (Self::Gcs(own), Self::Gcs(other)) if is_same_host => {
                let GcsUri { bucket, prefix, .. } = *other;
                Some(Self::Gcs(GcsUri { bucket, prefix, ..*own.clone() }.into()))
            }
            (Self::Azure(own), Self::Azure(other))
                if is_same_host && own.account_name == other.account_name =>
            {
                let AzureUri { container, prefix, .. } = *other;
                Some(Self::Azure(AzureUri { container, prefix, ..*own.clone() }.into()))
            }
            (_, Self::Azure(other)) if other.account_name.is_some() => None,
            (_, other) => other.endpoint().is_none().then_some(other),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_is_remembered_without_secrets_and_reached_with_those_of_its_lake() {
        let keys = "endpoint=http://127.0.0.1:9&access-key=me&secret-access-key=hush";
        let archive = StoreUri::parse(&format!("s3://cold/50%25 a%3Fb&c?{keys}")).unwrap();
        let remembered = archive.whereabouts();
        assert_eq!(remembered, "s3://cold/50%25%20a%3Fb%26c?endpoint=http://127.0.0.1:9");

        let from = |lake: &str| StoreUri::parse(lake).unwrap().beside(&remembered).unwrap();
        let Some(StoreUri::S3(found)) = from(&format!("s3://hot/x?{keys}")) else { panic!() };
        assert_eq!((&*found.prefix, found.access_key.as_deref()), ("50% a?b&c", Some("me")));
        assert!(from("s3://hot/x").is_none() && from("./lake").is_none());
    }
}
