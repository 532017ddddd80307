//! An analysis on its way to the disk cache and back. Whatever fails here only costs a reading of the upload.

use std::fs::File;
use std::sync::Arc;

use foldhash::HashSet;
use tokio::task::spawn_blocking;

use super::reading::Parsed;
use super::{Result, Store, saved};
use crate::column::file::{self, ReadError};
use crate::memory::{Admitted, Lease};

impl Store {
    /// Gives the saved analysis, which holds next to no memory, or else the one that it was given.
    pub(super) async fn save(self: &Arc<Self>, hash: &str, mut parsed: Parsed) -> Result<Parsed> {
        let (store, hash) = (self.clone(), hash.to_owned());
        let save = move || {
            let read = |file| store.read_saved(&hash, &file, &store.memory.lease());
            // Somebody may be looking at an earlier upload of the same file.
            let earlier = store.disk_cache.open(&hash).and_then(|(file, _)| read(file));
            if let Some(saved) = earlier.or_else(|| read(store.write_saved(&hash, &parsed.analysis)?)) {
                parsed.analysis = saved;
            }
            parsed
        };
        self.workers.run(save).result().await
    }

    /// It takes no worker, so it waits for no file that is being read.
    pub(super) async fn open_saved(self: &Arc<Self>, hash: &str) -> Result<Option<Admitted>> {
        let Some((file, metadata)) = self.blocking(hash, |store, hash| store.disk_cache.open(hash)).await?
        else {
            return Ok(None);
        };
        let lease = self.memory.lease_to_map(metadata.len()).await?;
        self.blocking(hash, move |store, hash| store.read_saved(hash, &file, &lease)).await
    }

    /// A mapping shows whatever happens to its file, so each request looks at that first.
    pub(super) async fn is_intact(self: &Arc<Self>, hash: &str, analysis: &Admitted) -> Result<bool> {
        let Some(opened) = analysis.file().cloned() else { return Ok(true) };
        self.blocking(hash, move |store, hash| store.disk_cache.is_unchanged(hash, &opened)).await
    }

    /// Drops all that is derived from a file.
    pub(super) async fn forget(&self, hash: &str) -> Result<()> {
        self.needs().remove(hash);
        let (disk_cache, hash) = (self.disk_cache.clone(), hash.to_owned());
        Ok(spawn_blocking(move || disk_cache.remove(&hash)).await?)
    }

    /// That is how a replica learns of the deletions of others.
    pub(super) async fn forget_deleted(&self) -> Result<()> {
        let disk_cache = self.disk_cache.clone();
        let saved = spawn_blocking(move || {
            disk_cache.trim();
            disk_cache.entries()
        });
        let known: Vec<_> =
            saved.await?.into_iter().map(|entry| entry.hash).chain(self.cache.keys()).collect();
        if !known.is_empty() {
            let stored = HashSet::from_iter(self.catalogue.some_files(i64::MAX).await?);
            for hash in known.iter().filter(|&hash| !stored.contains(hash)) {
                self.forget(hash).await?;
            }
        }
        Ok(())
    }

    pub async fn saved_bytes(&self) -> Result<u64> {
        let disk_cache = self.disk_cache.clone();
        Ok(spawn_blocking(move || disk_cache.entries().iter().map(|entry| entry.size_bytes).sum()).await?)
    }

    fn write_saved(&self, hash: &str, analysis: &Admitted) -> Option<File> {
        if analysis.settle() > self.options.disk_cache_bytes {
            return None;
        }
        let (contents, key) = (saved::contents(analysis), self.maker.key(hash));
        let file = self.disk_cache.write(hash, analysis.settle(), |file| file::write(file, key, &contents));
        file.inspect_err(|error| tracing::warn!(%error, "could not save an analysis")).ok()?
    }

    fn read_saved(&self, hash: &str, file: &File, lease: &Lease) -> Option<Admitted> {
        match lease.map(file, || saved::read(file, self.maker.key(hash), &self.options.rules)) {
            Ok(analysis) => return Some(analysis),
            Err(ReadError::Stale) => {}
            Err(error) => tracing::warn!(%error, "a saved analysis cannot be used"),
        }
        None
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        hash: &str,
        work: impl FnOnce(&Self, &str) -> T + Send + 'static,
    ) -> Result<T> {
        let (store, hash) = (self.clone(), hash.to_owned());
        Ok(spawn_blocking(move || work(&store, &hash)).await?)
    }
}
