//! An empty place for a feed to write to, on a local disk or in a bucket.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::TryStreamExt;
use object_store::{ObjectStore, ObjectStoreExt};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::{Cloud, Contents, Outcome, Server, clouds, lakefeed};

/// Where the feed keeps its own records, which readers do not look at.
const PRIVATE: &str = "_lakefeed/";

pub struct Lake(Place);

enum Place {
    Local(TempDir),
    Bucket { store: Arc<dyn ObjectStore>, uri: String, prefix: String, runtime: Box<Runtime> },
}

impl Lake {
    pub fn local() -> Self {
        Self(Place::Local(TempDir::with_prefix("lakefeed-lake-").unwrap()))
    }

    /// Under a prefix of its own, so that one server can hold many.
    pub fn on_minio(minio: &Server) -> Self {
        Self::in_bucket(clouds::s3_objects(minio), |place| {
            let (endpoint, key, secret) =
                (minio.endpoint(), Server::ACCESS_KEY, Server::SECRET_KEY);
            format!(
                "s3://{place}?endpoint={endpoint}&region=us-east-1&access-key={key}\
                 &secret-access-key={secret}"
            )
        })
    }

    /// The feed writes through the cloud's relay, and the test reads past it.
    pub fn in_cloud(cloud: &Cloud) -> Self {
        Self::in_bucket(cloud.objects(), |place| cloud.uri(place))
    }

    fn in_bucket(store: Arc<dyn ObjectStore>, uri: impl Fn(&str) -> String) -> Self {
        let prefix = format!("lakes/{:016x}", fastrand::u64(..));
        let uri = uri(&format!("{}/{prefix}", Server::BUCKET));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Self(Place::Bucket { store, uri, prefix, runtime: Box::new(runtime.unwrap()) })
    }

    pub fn uri(&self) -> String {
        match &self.0 {
            Place::Local(_) => format!("file://{}", self.path().display()),
            Place::Bucket { uri, .. } => uri.clone(),
        }
    }

    /// The objects under `_lakefeed/` of a lake in a bucket.
    pub fn private_objects(&self) -> BTreeMap<String, Vec<u8>> {
        let Place::Bucket { store, prefix, runtime, .. } = &self.0 else { panic!("it is local") };
        runtime.block_on(read_bucket(store, &format!("{prefix}/_lakefeed"))).unwrap()
    }

    /// Of a local lake, in a directory of its own.
    pub fn copy(&self) -> Self {
        let (copy, mut cp) = (Self::local(), std::process::Command::new("cp"));
        assert!(
            cp.arg("-R").arg(self.path().join(".")).arg(copy.path()).status().unwrap().success()
        );
        copy
    }

    /// The directory of a local lake.
    pub fn path(&self) -> &Path {
        let Place::Local(directory) = &self.0 else { panic!("the lake is not local") };
        directory.path()
    }

    /// What a reader would see now. A running feed may be halfway through publishing or removing.
    pub fn read(&self) -> Contents {
        let objects = match &self.0 {
            Place::Local(_) => read_directory(self.path()),
            Place::Bucket { store, prefix, runtime, .. } => {
                runtime.block_on(read_bucket(store, prefix)).unwrap()
            }
        };
        Contents { objects }
    }

    /// As [`Self::read`], for a lake in a directory of this one.
    pub fn read_inner(&self, name: &str) -> Contents {
        let objects = match &self.0 {
            Place::Local(_) => read_directory(&self.path().join(name)),
            Place::Bucket { store, prefix, runtime, .. } => {
                runtime.block_on(read_bucket(store, &format!("{prefix}/{name}"))).unwrap()
            }
        };
        Contents { objects }
    }

    /// What `lakefeed inspect --json` says.
    #[track_caller]
    pub fn inspect(&self) -> serde_json::Value {
        let outcome = Outcome::of(&mut lakefeed(&["inspect", "--json", "--storage", &self.uri()]));
        serde_json::from_str(&outcome.succeeded().stdout).unwrap()
    }

    /// The changes of all tables, as `inspect` counts them.
    #[cfg(feature = "kafka")]
    pub fn total_rows(&self) -> u64 {
        let tables = self.inspect()["tables"].as_array().unwrap().clone();
        tables.iter().map(|table| table["rows"].as_u64().unwrap()).sum()
    }

    /// What a feed has left on a clean exit, after [`Contents::check_layout`].
    #[track_caller]
    pub fn checked(&self) -> Contents {
        let contents = self.read();
        contents.check_layout();
        contents
    }
}

fn read_directory(root: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut objects = BTreeMap::new();
    let mut pending: Vec<PathBuf> = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let name = path.strip_prefix(root).unwrap();
        if path.is_file() {
            let name = name.to_str().unwrap().to_owned();
            objects.extend(unless_gone(fs::read(&path)).map(|bytes| (name, bytes)));
        } else if name != Path::new(PRIVATE) {
            // Only the root must be there.
            let entries = fs::read_dir(&path);
            let entries = if path == root { Some(entries.unwrap()) } else { unless_gone(entries) };
            pending.extend(entries.into_iter().flatten().filter_map(unless_gone).map(|e| e.path()));
        }
    }
    objects
}

/// Upkeep may remove a file or a directory once it has been listed.
fn unless_gone<T>(outcome: io::Result<T>) -> Option<T> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        outcome => Some(outcome.unwrap()),
    }
}

async fn read_bucket(
    store: &Arc<dyn ObjectStore>,
    prefix: &str,
) -> object_store::Result<BTreeMap<String, Vec<u8>>> {
    let mut objects = BTreeMap::new();
    let listing: Vec<_> = store.list(Some(&prefix.into())).try_collect().await?;
    for object in listing {
        let name = &object.location.as_ref()[prefix.len() + 1..];
        if !name.starts_with(PRIVATE) {
            let bytes = match store.get(&object.location).await {
                Err(object_store::Error::NotFound { .. }) => continue,
                found => found?.bytes().await?,
            };
            objects.insert(name.to_owned(), bytes.to_vec());
        }
    }
    Ok(objects)
}
