//! Deleting uploads, and the files that no upload uses any more.
//!
//! Deleting has to write to the catalogue before it frees anything. So that it works on a full disk,
//! the data folder holds a reserve: a file that is there only to be removed.

use tokio::fs;

use super::catalogue::Fate;
use super::{Result, Store, StoreError, Upload};
use crate::model::MIB;

const RESERVE: &str = "reserve";
const RESERVE_BYTES: u64 = MIB;

impl Store {
    /// A file goes with the last upload that uses it.
    pub async fn delete(&self, upload: &Upload) -> Result<()> {
        let hashes = self.remove(upload, Fate::Deleted).await?;
        // The link is gone either way, and the next sweep tries again.
        if let Err(error) = self.release(&hashes).await {
            tracing::warn!(%error, "could not remove a deleted upload's file yet");
        }
        self.keep_reserve().await;
        Ok(())
    }

    /// Returns the files that the upload used.
    pub(super) async fn remove(&self, upload: &Upload, fate: Fate) -> Result<Vec<String>> {
        match self.catalogue.remove(upload, fate).await {
            Err(StoreError::DiskFull)
                if fs::remove_file(self.options.data_dir.join(RESERVE)).await.is_ok() =>
            {
                self.catalogue.remove(upload, fate).await
            }
            hashes => hashes,
        }
    }

    /// Without room for all of it, it takes what there is, and the next call tries again.
    pub(super) async fn keep_reserve(&self) {
        let reserve = self.options.data_dir.join(RESERVE);
        if !fs::metadata(&reserve).await.is_ok_and(|file| file.len() == RESERVE_BYTES) {
            fs::write(&reserve, vec![0; RESERVE_BYTES as usize]).await.ok();
        }
    }

    /// Deletes those of the files that no upload uses.
    pub(super) async fn release(&self, hashes: &[String]) -> Result<()> {
        if hashes.is_empty() {
            return Ok(());
        }
        // Each file goes while the catalogue is locked, which must not wait for a bucket that is silent.
        self.files.check().await?;
        for hash in hashes {
            let delete = async {
                self.cache.remove(hash);
                self.files.delete(hash).await
            };
            self.catalogue.release_file(hash, delete).await?;
        }
        self.catalogue.scrub().await
    }
}
