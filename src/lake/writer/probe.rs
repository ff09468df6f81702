//! Proves that a store can do all that the commit protocol asks of it.

use std::path::Path;

use crate::{
    config::StoreUri,
    lake::layout::{PRIVATE, open_store},
    model::{Error, Result},
    store::{Created, Store},
};

/// Writes, updates, copies and deletes a small object of its own, and leaves nothing behind.
pub(crate) async fn probe(uri: &StoreUri, store: &Store) -> Result<()> {
    let StoreUri::Local(root) = uri else { return try_writes(store).await };
    // Local writes make directories, so they are tried in one that then goes whole.
    let existing = root.ancestors().find(|directory| directory.is_dir()).unwrap_or(Path::new("."));
    let directory = tempfile::Builder::new()
        .prefix(".lakefeed-probe")
        .tempdir_in(existing)
        .map_err(|error| {
            Error::needs_person(
                format!("cannot write to {store}: {}", error.kind()),
                "let this user write there, or choose another directory",
            )
        })?;
    try_writes(&open_store(&StoreUri::Local(directory.path().to_owned())).await?).await
}

async fn try_writes(store: &Store) -> Result<()> {
    let path = format!("{PRIVATE}/probe-{:032x}", fastrand::u128(..));
    let copy = format!("{path}-copy");
    let _ = store.create(&path, "first".into()).await?;
    let overwrote = async {
        let second = store.create(&path, "second".into()).await?;
        store.raise(&path, "third".into(), |found| found == b"first").await?;
        // This is also the first use of the storage class.
        store.copy_to_data(&path, &copy).await?;
        Ok::<_, Error>(second == Created::Ours || store.copy_to_data(&path, &copy).await?)
    };
    let overwrote = overwrote.await;
    let deleted = futures::future::try_join(store.delete(&path), store.delete(&copy)).await;
    if overwrote? {
        return Err(Error::needs_person(
            format!("{store} overwrote an object on a create-only write, so rows could repeat"),
            "use a store that honours If-None-Match, such as Amazon S3 or a current MinIO",
        ));
    }
    deleted.map(drop)
}
