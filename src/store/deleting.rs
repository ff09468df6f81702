//! Deletes, which a bucket may forbid. Nothing that lakefeed promises rests on one.

use std::io;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;

use super::{Store, cloud::reply::Reply, location};
use crate::model::{Operation, Result, Warned};

const DELETES_AT_ONCE: usize = 32;

static WARNED: Warned = Warned::new();

impl Store {
    /// For an object that does no harm if it stays.
    pub(crate) async fn delete(&self, path: &str) -> Result<()> {
        self.try_delete(path).await.map(drop)
    }

    /// False if the store forbids it. An absent object is no fault.
    pub(crate) async fn try_delete(&self, path: &str) -> Result<bool> {
        self.timed(Operation::Delete, path, self.delete_unless_forbidden(path)).await
    }

    async fn delete_unless_forbidden(&self, path: &str) -> Result<bool> {
        let deleted = match &self.blobs {
            Some(blobs) => blobs.delete(&location(path)?).await,
            None => self.objects.delete(&location(path)?).await,
        };
        match deleted {
            Err(error) if is_forbidden(&error) => {
                if WARNED.is_first_of(self) {
                    tracing::warn!(
                        "{}. Export goes on and nothing is lost, but old records, expired days and \
                         replaced files stay, and are paid for\n  remedy: allow deletes on the \
                         prefix, or at least under _lakefeed/; later runs remove what is left",
                        Reply::of(&error).cause(&format!("{self} forbids deletes, as of {path}"))
                    );
                }
                Ok(false)
            }
            deleted => self.unless_absent("delete", path, deleted).map(|_| true),
        }
    }

    /// One request each, since not every store takes a bulk delete. False once one is forbidden.
    pub(crate) async fn try_delete_all(
        &self,
        paths: impl IntoIterator<Item = String>,
    ) -> Result<bool> {
        let deletes = stream::iter(paths).map(|path| async move { self.try_delete(&path).await });
        deletes.buffer_unordered(DELETES_AT_ONCE).try_all(std::future::ready).await
    }

    /// Deletes the objects of `directory` whose names are chosen. It lists no further than the
    /// first page on which that is forbidden, however many such objects have gathered.
    pub(crate) async fn delete_chosen(
        &self,
        directory: &str,
        is_chosen: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let mut after = None;
        loop {
            let mut names = self.list_page(directory, after.as_deref()).await?;
            let chosen = names.iter().filter(|name| is_chosen(name));
            let paths = Vec::from_iter(chosen.map(|name| format!("{directory}/{name}")));
            if !self.try_delete_all(paths).await? || names.len() < Self::LISTING_PAGE {
                return Ok(());
            }
            after = names.pop();
        }
    }

    pub(crate) async fn delete_all(&self, paths: impl IntoIterator<Item = String>) -> Result<()> {
        self.try_delete_all(paths).await.map(drop)
    }
}

fn is_forbidden(error: &object_store::Error) -> bool {
    let outermost: &(dyn std::error::Error + 'static) = error;
    let mut causes = std::iter::successors(Some(outermost), |error| error.source());
    let on_disk = causes.find_map(|cause| cause.downcast_ref::<io::Error>());
    on_disk.is_some_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
        || Reply::of(error).forbids()
}
