//! `[catalog.glue]`

use super::{StoreUri, settings::Settings, store_uri::admit_aws_endpoint};
use crate::model::{Error, Result};

/// With a database's own name, it stays within the 255 bytes that Glue takes.
const MAX_PREFIX_LENGTH: usize = 128;

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "glue"), allow(dead_code))]
pub(crate) struct GlueConfig {
    pub(crate) region: Option<String>,
    pub(crate) endpoint: Option<String>,
    pub(crate) database_prefix: String,
}

impl GlueConfig {
    pub(super) fn load(given: &mut Settings) -> Result<Option<Self>> {
        if !given.has_table("catalog.glue") {
            return Ok(None);
        }
        if !cfg!(feature = "glue") {
            return Err(Error::usage(
                "[catalog.glue] is set, but this lakefeed was built without the feature `glue`",
                "remove [catalog.glue], or build lakefeed with its default features",
            ));
        }
        let mut checked = |name: &str, is_sound: fn(&str) -> bool, form: &str| {
            let path = format!("catalog.glue.{name}");
            match given.take::<String>(&path).filter(|text| !text.is_empty()) {
                Some(text) if !is_sound(&text) => Err(Error::usage(
                    format!("`{path}` has the wrong form"),
                    format!("give {form}"),
                )),
                text => Ok(text),
            }
        };
        let prefix_form = format!("up to {MAX_PREFIX_LENGTH} of a-z, 0-9 and _, as in \"lake_\"");
        Ok(Some(Self {
            region: checked("region", is_region, "a region's code, such as \"eu-west-1\"")?,
            endpoint: checked("endpoint", is_endpoint, "a plain http:// or https:// address")?,
            database_prefix: checked("database-prefix", is_prefix, &prefix_form)?
                .unwrap_or_default(),
        }))
    }

    /// A lake in S3 lends Glue its keys, if it has any.
    pub(super) fn admitted(self, lake: &StoreUri) -> Result<Self> {
        if !matches!(lake, StoreUri::S3(s3) if s3.access_key.is_some()) {
            let endpoint = self.endpoint.as_deref();
            admit_aws_endpoint(endpoint).map_err(|error| error.at("[catalog.glue]"))?;
        }
        Ok(self)
    }
}

/// It becomes part of a host's name.
pub(super) fn is_region(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn is_endpoint(text: &str) -> bool {
    !text.contains(['@', '?', '#', ' '])
        && url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

fn is_prefix(text: &str) -> bool {
    text.len() <= MAX_PREFIX_LENGTH
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}
