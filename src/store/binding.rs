//! Binds a storage to the one catalogue that may add and delete its files.
//!
//! The storage holds a *mark* that names its catalogue. Without the mark, the storage is taken to be away, as
//! the empty folder under an unmounted volume is. With another catalogue's mark, it can only be read.
//!
//! A backup has the id of its original, so the mark also says where the two were when it was written. If both
//! are elsewhere now, they were copied together, and belong together. If the catalogue alone is, it is a copy
//! that points at the original's files, and a deletion in it would take them from the original.

use std::io;
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::files::{Location, is_own_name};
use super::{Result, Store, StoreError, folders};

/// A storage without a mark is this catalogue's if it has any of so many of the catalogue's files.
const FILES_SAMPLED: i64 = 20;

/// Tells a folder, database or bucket from a copy of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Whereabouts {
    name: String,
    /// A file system gives a deleted folder's number to a new one. Not all of them tell this time.
    created_ns: Option<u128>,
}

impl Whereabouts {
    pub fn named(name: String) -> Self {
        Self { name, created_ns: None }
    }

    /// Not its path, which is the same in two containers and changes with a mount point.
    pub fn of_folder(folder: &Path) -> io::Result<Self> {
        let metadata = folder.metadata()?;
        #[cfg(unix)]
        let name = std::os::unix::fs::MetadataExt::ino(&metadata).to_string();
        #[cfg(not(unix))]
        let name = folder.canonicalize()?.display().to_string();
        let created = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Ok(Self { name, created_ns: created.map(|time| time.as_nanos()) })
    }

    fn is(&self, other: &Self) -> bool {
        self.name == other.name
            && self.created_ns.zip(other.created_ns).is_none_or(|(one, other)| one == other)
    }
}

#[derive(Serialize, Deserialize)]
struct Mark {
    catalogue_id: String,
    catalogue: Whereabouts,
    storage: Whereabouts,
}

impl Store {
    /// Fails unless this catalogue may change the storage. Asked before each change, since a volume can go away
    /// and another catalogue can adopt the storage at any time.
    pub(super) async fn claim_storage(&self) -> Result<()> {
        let is_missing = match self.files.folder() {
            Some(folder) => !tokio::fs::try_exists(folder).await?,
            None => false,
        };
        let mark = if is_missing { None } else { self.files.read_mark().await? };
        let Some(mark) = mark.and_then(|bytes| serde_json::from_slice::<Mark>(&bytes).ok()) else {
            return self.claim_unmarked(is_missing).await;
        };
        let own = self.own_mark().await?;
        match (
            mark.catalogue_id == own.catalogue_id,
            mark.catalogue.is(&own.catalogue),
            mark.storage.is(&own.storage),
        ) {
            (true, true, true) => Ok(()),
            (true, _, false) => self.adopt_storage().await,
            _ => Err(StoreError::ForeignStorage),
        }
    }

    /// Fails unless the storage can be read.
    pub(super) async fn check_storage(&self) -> Result<()> {
        match self.claim_storage().await {
            Err(StoreError::ForeignStorage) => Ok(()),
            outcome => outcome,
        }
    }

    async fn claim_unmarked(&self, is_missing: bool) -> Result<()> {
        let hashes = self.catalogue.some_files(FILES_SAMPLED).await?;
        if !is_missing {
            for hash in &hashes {
                if self.files.has(hash).await? {
                    return self.adopt_storage().await;
                }
            }
            if self.files.has_any().await? {
                return Err(StoreError::ForeignStorage);
            }
        }
        if hashes.is_empty() && self.catalogue.bound_storage().await? != Some(self.storage_address()) {
            return self.adopt_storage().await;
        }
        Err(StoreError::Storage(format!(
            "{} does not hold this catalogue's files. Is its volume mounted? If they are gone for good, run \
             vramscope once with --adopt-storage.",
            self.files.folder().map_or_else(|| self.storage_address(), |folder| folder.display().to_string())
        )))
    }

    /// Makes the storage this catalogue's, whoever had it.
    pub async fn adopt_storage(&self) -> Result<()> {
        if let Some(folder) = self.files.folder() {
            folders::make_private(folder, is_own_name)?;
        }
        let mark = serde_json::to_vec(&self.own_mark().await?).expect("a mark is plain data");
        self.files.write_mark(mark).await?;
        self.catalogue.bind_storage(&self.storage_address()).await?;
        tracing::info!("the file storage is now bound to this catalogue");
        Ok(())
    }

    async fn own_mark(&self) -> Result<Mark> {
        let storage = match self.files.folder().map(Path::to_owned) {
            Some(folder) => tokio::task::spawn_blocking(move || Whereabouts::of_folder(&folder)).await??,
            None => Whereabouts::named(self.storage_address()),
        };
        let (catalogue_id, catalogue) = self.identity.clone();
        Ok(Mark { catalogue_id, catalogue, storage })
    }

    /// Without a bucket's endpoint, which replicas may reach by different names.
    fn storage_address(&self) -> String {
        match &self.options.storage {
            None => "the data folder".to_owned(),
            Some(Location::Folder(folder)) => folder.display().to_string(),
            Some(Location::Bucket(bucket)) => {
                format!("s3://{}/{}", bucket.name, bucket.prefix.trim_matches('/'))
            }
        }
    }
}
