//! A second store that reads go on to, and objects whose class keeps them from being read.

use std::sync::Arc;

use object_store::ObjectStoreExt;

use super::{Store, cloud::reply::Reply, location};
use crate::{config::StoreUri, model::Result};

impl Store {
    /// Begins the path of an object in the archive. No object's own path begins with a slash.
    pub(crate) const ARCHIVED: &str = "/archive/";

    /// [`Self::get`] then takes archived paths too. Nothing is written there.
    pub(crate) fn with_archive(self, uri: StoreUri, archive: Self) -> Self {
        Self { archive: Some(Arc::new((uri, archive))), ..self }
    }

    pub(crate) fn archive(&self) -> Option<&(StoreUri, Self)> {
        self.archive.as_deref()
    }

    pub(crate) fn without_archive(&self) -> Self {
        Self { archive: None, ..self.clone() }
    }

    /// For messages.
    pub(crate) fn uri_of(&self, path: &str) -> String {
        let (store, path) = self.locate(path);
        format!("{}/{path}", store.name.trim_end_matches('/'))
    }

    /// The store that holds the object, and its path there.
    pub(crate) fn locate<'a>(&'a self, path: &'a str) -> (&'a Self, &'a str) {
        match self.archive().zip(path.strip_prefix(Self::ARCHIVED)) {
            Some(((_, archive), path)) => (archive, path),
            None => (self, path),
        }
    }

    /// Whether the object must be thawed before it can be read. It asks for one byte, since a
    /// class alone does not say whether a thawed copy is at hand.
    pub(crate) async fn is_frozen(&self, path: &str) -> Result<bool> {
        let (store, path) = self.locate(path);
        if store.local.is_some() {
            return Ok(false);
        }
        match store.objects.get_range(&location(path)?, 0..1).await {
            Err(error) if Reply::of(&error).is_frozen() => Ok(true),
            read => store.unless_absent("read", path, read).map(|_| false),
        }
    }
}
