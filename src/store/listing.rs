//! What upkeep needs of a store: upload times, listings in pages, and pruning directories.

use std::{future::ready, io::ErrorKind, path::Path};

use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt};
use jiff::Timestamp;

use super::{Store, location};
use crate::model::{Operation, Result};

pub(crate) struct Listed {
    pub(crate) path: String,
    /// By the store's clock.
    pub(crate) uploaded: Timestamp,
}

impl Store {
    /// How many names a cloud gives for one request, at the least.
    pub(crate) const LISTING_PAGE: usize = 1000;

    /// As [`Self::list`], but only the first page of the names that sort after `after`.
    pub(crate) async fn list_page(
        &self,
        directory: &str,
        after: Option<&str>,
    ) -> Result<Vec<String>> {
        let prefix = location(directory)?;
        let listing = match after {
            None => self.objects.list(Some(&prefix)),
            Some(name) => {
                let offset = location(&format!("{directory}/{name}"))?;
                self.objects.list_with_offset(Some(&prefix), &offset)
            }
        };
        // Not every store knows of offsets.
        let listing = listing.try_filter(|meta| ready(meta.location.filename() > after));
        // A disk lists in no order.
        let listing =
            listing.take(if self.local.is_some() { usize::MAX } else { Self::LISTING_PAGE });
        let names = listing.map_ok(|meta| meta.location.filename().unwrap_or_default().to_owned());
        let mut names = self.gather(directory, names).await?;
        names.sort();
        names.truncate(Self::LISTING_PAGE);
        Ok(names)
    }

    /// Every object beneath `directory`, at any depth and in no order.
    pub(crate) async fn list_beneath(&self, directory: &str) -> Result<Vec<Listed>> {
        let listed = |meta: object_store::ObjectMeta| Listed {
            path: meta.location.into(),
            uploaded: Timestamp::from_millisecond(meta.last_modified.timestamp_millis())
                .unwrap_or(Timestamp::MAX),
        };
        let listing = self.objects.list(Some(&location(directory)?));
        self.gather(directory, listing.map_ok(listed)).await
    }

    pub(super) async fn gather<T>(
        &self,
        directory: &str,
        listing: impl Stream<Item = object_store::Result<T>>,
    ) -> Result<Vec<T>> {
        let found = listing.try_collect().map_err(|error| self.failure("list", directory, &error));
        self.timed(Operation::List, directory, found).await
    }

    /// Gives `each` the path and size of every object, in no order, and keeps none.
    pub(crate) async fn walk(&self, mut each: impl FnMut(&str, u64)) -> Result<()> {
        let mut objects = self.objects.list(None);
        let failure = |error| self.failure("list", "the files", &error);
        while let Some(object) = objects.try_next().await.map_err(failure)? {
            each(object.location.as_ref(), object.size);
        }
        Ok(())
    }

    pub(crate) async fn has_beneath(&self, directory: &str) -> Result<bool> {
        let first = self.objects.list(Some(&location(directory)?)).try_next().await;
        Ok(first.map_err(|error| self.failure("list", directory, &error))?.is_some())
    }

    /// On a local disk, removes `directory` and then its parents, as long as each is empty.
    pub(crate) async fn prune(&self, directory: &str) {
        if self.local.is_none() {
            return;
        }
        // A local store is named by its path.
        let root = Path::new(&*self.name);
        for level in Path::new(directory).ancestors().filter(|level| *level != Path::new("")) {
            let removed = tokio::fs::remove_dir(root.join(level)).await;
            if removed.is_err_and(|error| error.kind() != ErrorKind::NotFound) {
                return;
            }
        }
    }
}
