//! A URI as a place to keep objects, with the two writes that exactly-once delivery rests on:
//! a put that only creates, and an update that only raises. Paths are relative to the URI.

mod archive;
mod azure;
mod cloud;
mod deleting;
mod gcs;
mod listing;
mod local;
mod metering;
mod multipart;
mod s3;
mod spool;
#[cfg(test)]
mod tests;

use std::{fmt, sync::Arc};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload, UpdateVersion, path::Path};

use crate::{
    config::StoreUri,
    model::{Error, Operation, Requests, Result},
};
use azure::delete::BlobDeleter;
use cloud::{Bucket, Content, Uploads, reply::Reply};
use local::LocalDirectory;
pub(crate) use local::ahead::{Payload, WriteAhead};
#[cfg(feature = "glue")]
pub(crate) use s3::credentials::provider as aws_credentials;
pub(crate) use spool::SpoolDirectory;

/// A pointer has few writers, so losing this many races in a row means something else is wrong.
const RAISE_ATTEMPTS: usize = 10;

#[derive(Clone)]
pub(crate) struct Store {
    name: Arc<str>,
    objects: Arc<dyn ObjectStore>,
    /// The same place, written with the storage class that the user chose for data files.
    data_objects: Arc<dyn ObjectStore>,
    local: Option<Arc<LocalDirectory>>,
    /// Only a cloud has these.
    uploads: Option<Uploads>,
    blobs: Option<Arc<BlobDeleter>>,
    archive: Option<Arc<(StoreUri, Store)>>,
    parts_at_once: usize,
    /// Those of the feed that opened it.
    requests: Option<Arc<Requests>>,
    scratch: Arc<str>,
    explain: fn(&str, &object_store::Error) -> Error,
}

/// How a create-only put ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Created {
    /// The object now holds our bytes, whoever put them there.
    Ours,
    /// It already held other bytes, and still does.
    Taken,
}

impl Store {
    /// Writes nothing. `scratch` is where files are kept until they are whole.
    pub(crate) async fn open(uri: &StoreUri, scratch: &str) -> Result<Self> {
        let (name, scratch) = (uri.to_string().into(), Arc::from(scratch));
        let (bucket, blobs) = match uri {
            StoreUri::Local(root) => {
                let local = Arc::new(LocalDirectory::new(root, &scratch)?);
                let store = Self::over(local.objects()?);
                let explain =
                    |action: &str, error: &object_store::Error| local::failure(action, error);
                return Ok(Self { name, scratch, local: Some(local), explain, ..store });
            }
            StoreUri::S3(uri) => (s3::connect(uri).await?, None),
            StoreUri::Gcs(uri) => (gcs::connect(uri).await?, None),
            StoreUri::Azure(uri) => {
                azure::connect(uri).await.map(|(bucket, blobs)| (bucket, Some(blobs.into())))?
            }
        };
        let Bucket { objects, data_objects, uploads, explain, .. } = bucket;
        let uploads = Some(uploads);
        Ok(Self { name, scratch, data_objects, uploads, blobs, explain, ..Self::over(objects) })
    }

    /// With nothing but what `objects` itself can do.
    pub(crate) fn over(objects: Arc<dyn ObjectStore>) -> Self {
        Self {
            name: "memory".into(),
            data_objects: objects.clone(),
            objects,
            local: None,
            uploads: None,
            blobs: None,
            archive: None,
            parts_at_once: 1,
            requests: None,
            scratch: "".into(),
            explain: |action, error| Reply::of(error).outage(action),
        }
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Option<Bytes>> {
        let (store, path) = self.locate(path);
        Ok(store.get_with_version(path).await?.map(|(bytes, _)| bytes))
    }

    async fn get_with_version(&self, path: &str) -> Result<Option<(Bytes, UpdateVersion)>> {
        let location = location(path)?;
        let read = async {
            let object = self.objects.get(&location).await?;
            let (e_tag, version) = (object.meta.e_tag.clone(), object.meta.version.clone());
            Ok((object.bytes().await?, UpdateVersion { e_tag, version }))
        };
        self.timed(Operation::Read, path, async { self.unless_absent("read", path, read.await) })
            .await
    }

    pub(crate) async fn size(&self, path: &str) -> Result<Option<u64>> {
        let read =
            async { self.unless_absent("read", path, self.objects.head(&location(path)?).await) };
        Ok(self.timed(Operation::Read, path, read).await?.map(|meta| meta.size))
    }

    /// The names of the objects directly in `directory`, sorted.
    pub(crate) async fn list(&self, directory: &str) -> Result<Vec<String>> {
        let listing = self.objects.list(Some(&location(directory)?));
        let names = listing.map_ok(|meta| meta.location.filename().unwrap_or_default().to_owned());
        let mut names = self.gather(directory, names).await?;
        names.sort();
        Ok(names)
    }

    /// Creates an object, whole and durable, unless there is one.
    pub(crate) async fn create(&self, path: &str, content: PutPayload) -> Result<Created> {
        self.create_as(Content::Record, path, content).await
    }

    /// As [`Self::create`], in the storage class chosen for data.
    pub(crate) async fn create_data(&self, path: &str, content: PutPayload) -> Result<Created> {
        self.create_as(Content::Data, path, content).await
    }

    async fn create_as(&self, kind: Content, path: &str, content: PutPayload) -> Result<Created> {
        let write = async {
            if let Some(local) = &self.local {
                local.create(path, content.clone()).await
            } else if let Some(uploads) = self.uploads_for(&content) {
                self.create_in_parts(uploads, kind, path, &content).await
            } else {
                let (objects, mode) = (self.objects_for(kind), PutMode::Create);
                let put = objects.put_opts(&location(path)?, content.clone(), mode.into()).await;
                self.unless_refused("write", path, put)
            }
        };
        if self.timed(Operation::Write, path, write).await? {
            return Ok(Created::Ours);
        }
        // A put can succeed and lose its reply, and S3 also refuses while a rival is under way.
        match self.get(path).await? {
            Some(found) if holds(&found, &content) => Ok(Created::Ours),
            Some(_) => Ok(Created::Taken),
            None => Err(self.contended(path)),
        }
    }

    /// Copies an object to a data path, unless something is there. Returns false if something is,
    /// which may be this very copy if its reply was lost.
    pub(crate) async fn copy_to_data(&self, from: &str, to: &str) -> Result<bool> {
        let copy = async {
            match (&self.local, &self.uploads) {
                (Some(local), _) => local.link(from, to).await,
                (None, Some(uploads)) if uploads.create_only => {
                    let copy = self.copy_in_parts(uploads, &location(from)?, &location(to)?).await;
                    self.unless_beaten(to, copy).await
                }
                _ => self.copy_within(Content::Data, from, to).await,
            }
        };
        self.timed(Operation::Copy, to, copy).await
    }

    async fn copy_within(&self, kind: Content, from: &str, to: &str) -> Result<bool> {
        let objects = self.objects_for(kind);
        let copy = objects.copy_if_not_exists(&location(from)?, &location(to)?).await;
        self.unless_beaten(to, copy).await
    }

    /// Replaces a pointer with `content` if it is absent or `is_lower`, as one atomic step.
    pub(crate) async fn raise(
        &self,
        path: &str,
        content: Bytes,
        is_lower: impl Fn(&[u8]) -> bool + Send + 'static,
    ) -> Result<()> {
        if let Some(local) = &self.local {
            return self.timed(Operation::Write, path, local.raise(path, content, is_lower)).await;
        }
        for _ in 0..RAISE_ATTEMPTS {
            let mode = match self.get_with_version(path).await? {
                None => PutMode::Create,
                Some((found, version)) if is_lower(&found) => PutMode::Update(version),
                Some(_) => return Ok(()),
            };
            let write = async {
                let put = self
                    .objects
                    .put_opts(&location(path)?, content.clone().into(), mode.into())
                    .await;
                self.unless_refused("write", path, put)
            };
            if self.timed(Operation::Write, path, write).await? {
                return Ok(());
            }
        }
        Err(self.contended(path))
    }

    /// Removes what killed writers left half written.
    pub(crate) async fn clear_scratch(&self) -> Result<()> {
        match (&self.local, &self.uploads) {
            (Some(local), _) => local.clear_scratch().await,
            (None, Some(uploads)) if !uploads.create_only => self.clear_uploads(uploads).await,
            _ => Ok(()),
        }
    }

    fn objects_for(&self, kind: Content) -> &dyn ObjectStore {
        match kind {
            Content::Record => &*self.objects,
            Content::Data => &*self.data_objects,
        }
    }

    fn unless_absent<T>(
        &self,
        verb: &str,
        path: &str,
        result: object_store::Result<T>,
    ) -> Result<Option<T>> {
        match result {
            Ok(found) => Ok(Some(found)),
            Err(error @ object_store::Error::NotFound { .. })
                if !Reply::of(&error).lacks_bucket() =>
            {
                Ok(None)
            }
            Err(error) => Err(self.failure(verb, path, &error)),
        }
    }

    /// Whether a conditional write went through.
    fn unless_refused<T>(
        &self,
        verb: &str,
        path: &str,
        result: object_store::Result<T>,
    ) -> Result<bool> {
        use object_store::Error::{AlreadyExists, Precondition};
        match result {
            Ok(_) => Ok(true),
            Err(error @ (AlreadyExists { .. } | Precondition { .. }))
                if !Reply::of(&error).is_about_settings() =>
            {
                Ok(false)
            }
            Err(error) => Err(self.failure(verb, path, &error)),
        }
    }

    /// Whether a create-only write of several steps went through. A rival or a lost reply can fail
    /// any step in its own way, so it counts as refused exactly if the object is there.
    async fn unless_beaten(&self, path: &str, result: object_store::Result<()>) -> Result<bool> {
        match self.unless_refused("write", path, result) {
            Ok(true) => Ok(true),
            _ if self.size(path).await.is_ok_and(|size| size.is_some()) => Ok(false),
            Ok(false) => Err(self.contended(path)),
            Err(error) => Err(error),
        }
    }

    fn contended(&self, path: &str) -> Error {
        Error::transient(
            format!("{self} keeps refusing a conditional write of {path}"),
            "check that no other program writes to this prefix",
        )
    }

    fn failure(&self, verb: &str, path: &str, error: &object_store::Error) -> Error {
        let (action, reply) = (format!("cannot {verb} {path} in {self}"), Reply::of(error));
        if reply.is_frozen() {
            return Error::needs_person(
                reply.cause(&action),
                "its storage class is offline: thaw it with the store's own tools, and run the \
                 command again",
            );
        }
        (self.explain)(&action, error)
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Paths are escaped already; `Path::from` would escape them again.
fn location(path: &str) -> Result<Path> {
    Path::parse(path).map_err(Error::internal)
}

fn holds(found: &[u8], content: &PutPayload) -> bool {
    content.iter().try_fold(found, |rest, part| rest.strip_prefix(&part[..])) == Some(&[])
}
