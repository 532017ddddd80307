//! The catalogue and the stored files.
//!
//! The uploaded bytes are the only truth. The `catalogue` names them and keeps a summary, `files`
//! holds them, and analyses are rebuilt into a `cache` when needed. So a better classifier improves
//! old links, and replicas share nothing but the two stores.

mod background;
mod cache;
mod catalogue;
mod deletion;
mod error;
mod files;
mod intake;
mod labels;
mod reading;
mod runs;
mod secret;
mod spool;
mod stored_file;
mod sweep;
mod upload;
mod workers;

use std::fs::{DirBuilder, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use cache::Cache;
use catalogue::Catalogue;
use files::Files;
use jiff::Timestamp;
use workers::Workers;

use crate::analysis::{ANALYSIS_VERSION, Analysis};
use crate::import::Limits;
use crate::training::Rules;

pub use catalogue::{Listing, NewPin, Order, Pin, Search};
pub use error::{Result, StoreError};
pub use files::{Bucket, Location};
pub use intake::{Intake, Progress, Receipt, Submission};
pub use labels::Labels;
pub use secret::Secret;
pub use upload::{Kind, Owner, Upload};

pub struct StoreOptions {
    /// Holds uploads on their way in, and by default both stores.
    pub data_dir: PathBuf,
    pub database_url: Option<Secret>,
    pub storage: Option<Location>,
    pub cache_bytes: u64,
    pub workers: usize,
    pub queue_length: usize,
    pub max_upload_bytes: u64,
    pub retention: Option<Duration>,
    pub quota_bytes: Option<u64>,
    pub limits: Limits,
    pub rules: Rules,
}

/// The analyses of this moment.
pub struct Load {
    pub running: usize,
    pub waiting: usize,
    pub cached_bytes: u64,
}

pub struct Store {
    options: StoreOptions,
    catalogue: Catalogue,
    files: Files,
    cache: Arc<Cache<Analysis>>,
    workers: Workers,
    /// Tells summaries that this version and these rules would make from stale ones.
    stamp: String,
    /// Shared by all servers on this data folder.
    lock: File,
}

impl Store {
    pub async fn open(options: StoreOptions) -> Result<Arc<Self>> {
        let folder = &options.data_dir;
        create_private_folder(folder)?;
        let sqlite = Catalogue::sqlite_url(&folder.join("catalogue.db"));
        let store = Self {
            catalogue: Catalogue::open(options.database_url.as_ref().unwrap_or(&sqlite)).await?,
            files: Files::open(options.storage.as_ref().unwrap_or(&Location::Folder(folder.join("files"))))?,
            cache: Cache::new(options.cache_bytes),
            workers: Workers::new(options.workers, options.queue_length),
            stamp: format!("{ANALYSIS_VERSION}:{}", options.rules.fingerprint()),
            lock: File::create(folder.join("lock"))?,
            options,
        };
        if let Err(error) = store.files.check().await {
            tracing::warn!(%error, "no file can be stored or opened until this is put right");
        }
        store.recover().await?;
        store.keep_reserve().await;
        Ok(Arc::new(store))
    }

    /// A server that is alone with its catalogue knows that every unfinished upload is dead.
    async fn recover(&self) -> Result<()> {
        if self.options.database_url.is_none() && self.lock.try_lock().is_ok() {
            if let Err(error) = self.remove_leftovers(Timestamp::now()).await {
                tracing::warn!(%error, "left unfinished uploads to the sweep");
            }
            self.lock.unlock()?;
        }
        // Some network file systems have no locks. There, no server ever takes itself to be alone.
        self.lock.lock_shared().ok();
        Ok(())
    }

    /// Its uploads and labels. Adding and deleting go through the store itself.
    pub fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    pub async fn upload(&self, id: &str) -> Result<Upload> {
        self.catalogue.upload(id).await
    }

    pub fn load(&self) -> Load {
        Load {
            running: self.workers.running(),
            waiting: self.workers.waiting(),
            cached_bytes: self.cache.used_bytes(),
        }
    }

    pub fn retention(&self) -> Option<Duration> {
        self.options.retention
    }

    /// Whether both stores answer.
    pub async fn check(&self) -> Result<()> {
        self.catalogue.check().await?;
        self.files.check().await
    }
}

/// GPU machines are shared, and a snapshot names its owner's code.
fn create_private_folder(folder: &Path) -> std::io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}
