//! Deleting uploads, and the files that no upload uses any more.
//!
//! Deleting has to write to the catalogue before it frees anything. So that it works on a full disk,
//! the data folder holds a reserve: a file that is there only to be removed.

use jiff::Timestamp;
use tokio::fs;

use super::catalogue::Fate;
use super::{Result, Secret, Store, StoreError, Upload};
use crate::model::MIB;

pub const RESERVE: &str = "reserve";
const RESERVE_BYTES: u64 = MIB;

impl Store {
    /// A file goes with the last upload that uses it. Says whether it has gone yet: the link is dead either way.
    pub async fn delete(&self, upload: &Upload) -> Result<bool> {
        let hashes = self.with_reserve(|| self.catalogue.remove(upload, Fate::Deleted)).await?;
        let released = self.release(&hashes).await;
        self.keep_reserve().await;
        Ok(released
            .inspect_err(|error| tracing::warn!(%error, "left a deleted upload's file to the sweep"))
            .is_ok())
    }

    /// Logging out has to work on a full disk too.
    pub async fn end_session(&self, session: &Secret, expires_at: Timestamp) -> Result<()> {
        self.with_reserve(|| self.catalogue.end_session(session, expires_at)).await
    }

    pub(super) async fn with_reserve<T, Writing: Future<Output = Result<T>>>(
        &self,
        write: impl Fn() -> Writing,
    ) -> Result<T> {
        match write().await {
            Err(StoreError::DiskFull)
                if fs::remove_file(self.options.data_dir.join(RESERVE)).await.is_ok() =>
            {
                write().await
            }
            outcome => outcome,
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
        self.claim_storage().await?;
        for hash in hashes {
            let delete = async {
                self.forget(hash).await?;
                self.files.delete(hash).await
            };
            self.catalogue.release_file(hash, delete).await?;
        }
        self.catalogue.scrub().await
    }
}
