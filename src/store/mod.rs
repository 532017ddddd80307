//! The catalogue and the stored files.
//!
//! The uploaded bytes are the only truth. The `catalogue` names them and keeps a summary, `files`
//! holds them, and analyses are rebuilt when needed, saved in a `disk_cache` and kept open in a `cache`.
//! So a better classifier improves old links, and replicas share nothing but the two stores.

mod background;
mod binding;
mod cache;
mod catalogue;
mod deletion;
mod disk_cache;
mod error;
mod files;
mod folders;
mod intake;
mod journal;
mod labels;
mod reading;
mod retention;
mod runs;
mod saved;
mod saving;
mod secret;
mod spool;
mod stored_file;
mod sweep;
mod upload;
mod workers;

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use jiff::Timestamp;

use binding::Whereabouts;
use cache::Cache;
use catalogue::Catalogue;
pub use catalogue::{JobEntry, Listing, NewPin, Order, Pin, RunChoice, Search};
use disk_cache::DiskCache;
pub use error::{Result, StoreError};
use files::Files;
pub use files::{Bucket, Location};
pub use intake::{Intake, Progress, Receipt, Submission};
pub use labels::{Edit, Labels, checked_job};
pub use retention::Retention;
use saved::Maker;
pub use secret::{ID_LENGTH, Secret};
pub use upload::{Kind, Owner, Upload};
use workers::Workers;

use crate::analysis::ANALYSIS_VERSION;
use crate::import::Limits;
use crate::memory::{Admitted, Memory};
use crate::model::MIB;
use crate::training::Rules;

const ANALYSES: &str = "analyses";
const CATALOGUE: &str = "catalogue.db";
const FILES: &str = "files";
const LOCK: &str = "lock";
const TOKEN: &str = "token";
/// Uploads on their way in live outside the budget. There may be one for each so many bytes of it.
const BUDGET_BYTES_PER_UPLOAD: u64 = 24 * MIB;

pub struct StoreOptions {
    /// Holds uploads on their way in, and by default both stores.
    pub data_dir: PathBuf,
    pub database_url: Option<Secret>,
    pub storage: Option<Location>,
    /// For all analyses and the work on them, the cached ones included.
    pub memory_bytes: u64,
    pub cache_bytes: u64,
    pub disk_cache_bytes: u64,
    pub workers: usize,
    pub queue_length: usize,
    pub max_upload_bytes: u64,
    pub retention: Option<Retention>,
    pub quota_bytes: Option<u64>,
    pub limits: Limits,
    pub rules: Rules,
}

/// The analyses of this moment.
pub struct Load {
    pub running: usize,
    pub waiting: usize,
    pub cached_bytes: u64,
    pub leased_bytes: u64,
    pub budget_bytes: u64,
}

pub struct Store {
    options: StoreOptions,
    catalogue: Catalogue,
    /// The catalogue's id, which its copies share, and its whereabouts, which they do not.
    identity: (String, Whereabouts),
    files: Files,
    cache: Arc<Cache<Admitted>>,
    disk_cache: Arc<DiskCache>,
    maker: Maker,
    memory: Arc<Memory>,
    /// The memory that large files were found to need, by hash.
    needs: Mutex<HashMap<String, u64>>,
    workers: Workers,
    /// Tells summaries that this version and these rules would make from stale ones.
    stamp: String,
    /// Shared by all servers on this data folder.
    lock: File,
}

impl Store {
    /// It changes nothing in the storage until [`Self::start`].
    pub async fn open(options: StoreOptions) -> Result<Arc<Self>> {
        let folder = &options.data_dir;
        folders::write_privately();
        folders::make_private(folder, is_own_name)?;
        let (catalogue, whereabouts) = match &options.database_url {
            Some(url) => {
                let catalogue = Catalogue::open(url, journal::Journal::Rollback).await?;
                let database = catalogue.database_name().await?;
                (catalogue, Whereabouts::named(database))
            }
            None => {
                let url = Catalogue::sqlite_url(&folder.join(CATALOGUE));
                (Catalogue::open(&url, journal::journal_for(folder)?).await?, Whereabouts::of_folder(folder)?)
            }
        };
        let cache = Cache::new(options.cache_bytes);
        let (evicting, unmapping, analyses) = (cache.clone(), cache.clone(), folder.join(ANALYSES));
        if analyses.is_dir() {
            folders::make_private(&analyses, disk_cache::is_own_name)?;
        }
        let disk_cache =
            DiskCache::new(analyses, options.disk_cache_bytes, move |hash| unmapping.remove(hash));
        let stamp = format!("{ANALYSIS_VERSION}:{}", options.rules.fingerprint());
        let queue_length =
            options.queue_length.min((options.memory_bytes / BUDGET_BYTES_PER_UPLOAD) as usize);
        Ok(Arc::new(Self {
            identity: (catalogue.id().await?, whereabouts),
            catalogue,
            files: Files::new(
                options.storage.clone().unwrap_or_else(|| Location::Folder(folder.join(FILES))),
            )?,
            cache,
            disk_cache: Arc::new(disk_cache),
            maker: Maker::new(&stamp),
            memory: Memory::new(options.memory_bytes, move || evicting.evict()),
            needs: Mutex::default(),
            workers: Workers::new(options.workers, queue_length)?,
            stamp,
            // NFS gives a shared lock only on a file that is open for reading.
            lock: File::options().read(true).append(true).create(true).open(folder.join(LOCK))?,
            options,
        }))
    }

    /// A storage that is away may come back, and another catalogue's can still be read, so neither stops it.
    pub async fn start(&self) -> Result<()> {
        match self.claim_storage().await {
            Err(StoreError::ForeignStorage) if self.catalogue.some_files(1).await?.is_empty() => {
                return Err(StoreError::ForeignStorage);
            }
            Err(error) => tracing::warn!(%error, "no file can be stored until this is put right"),
            Ok(()) => {
                if let Some(folder) = self.files.folder() {
                    folders::make_private(folder, files::is_own_name)?;
                }
            }
        }
        self.catalogue.count_runs().await?;
        self.catalogue.renew_index().await?;
        self.recover().await?;
        self.keep_reserve().await;
        Ok(())
    }

    /// Where a server that was given no token keeps its own.
    pub fn token_file(&self) -> PathBuf {
        self.options.data_dir.join(TOKEN)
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
            waiting: self.waiting(),
            cached_bytes: self.cache.used_bytes(),
            leased_bytes: self.memory.leased_bytes(),
            budget_bytes: self.memory.budget_bytes(),
        }
    }

    /// For a worker or for memory.
    fn waiting(&self) -> usize {
        self.workers.waiting() + self.memory.waiting()
    }

    pub fn retention(&self) -> Option<Retention> {
        self.options.retention
    }

    /// Whether both stores answer.
    pub async fn check(&self) -> Result<()> {
        self.catalogue.check().await?;
        self.check_storage().await
    }
}

/// Whether vramscope wrote the entry of this name in a data folder.
fn is_own_name(name: &str) -> bool {
    name.starts_with(CATALOGUE) || [ANALYSES, FILES, LOCK, TOKEN, deletion::RESERVE].contains(&name)
}
