//! Deleting uploads, and clearing away what has expired or what a kill left behind.

use std::time::Duration;

use jiff::Timestamp;
use tokio::fs;

use super::catalogue::Fate;
use super::{Result, Store, StoreError, Upload};
use crate::model::MIB;

/// Longer than any replica that is still alive takes between a file's analysis and its link.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);
const SWEEP_PERIOD: Duration = Duration::from_secs(60);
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

    /// Deleting has to write to the catalogue before it frees anything, so on a full disk it spends the reserve.
    async fn remove(&self, upload: &Upload, fate: Fate) -> Result<Vec<String>> {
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

    /// Never returns. Replicas may sweep at the same time.
    pub async fn keep_sweeping(&self) {
        let period = self.options.retention.map_or(SWEEP_PERIOD, |retention| retention.min(SWEEP_PERIOD));
        loop {
            if let Err(error) = self.sweep().await {
                tracing::warn!(%error, "the sweep failed, and will run again");
            }
            tokio::time::sleep(period).await;
            self.keep_reserve().await;
        }
    }

    async fn sweep(&self) -> Result<()> {
        if let Some(retention) = self.options.retention {
            self.expire(ago(retention)).await?;
        }
        self.remove_leftovers(ago(ABANDONED_AFTER)).await
    }

    async fn expire(&self, created_before: Timestamp) -> Result<()> {
        for id in self.catalogue.created_before(created_before).await? {
            let removal = async { self.remove(&self.upload(&id).await?, Fate::Expired).await };
            match removal.await {
                Ok(_) | Err(StoreError::Deleted | StoreError::Expired) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(super) async fn remove_leftovers(&self, abandoned_since: Timestamp) -> Result<()> {
        self.files.remove_partial(abandoned_since).await?;
        self.catalogue.drop_pending_since(abandoned_since).await?;
        self.release(&self.catalogue.unused_files().await?).await
    }

    /// Deletes those of the files that no upload uses.
    pub(super) async fn release(&self, hashes: &[String]) -> Result<()> {
        for hash in hashes {
            let delete = async {
                self.cache.remove(hash);
                self.files.delete(hash).await
            };
            self.catalogue.release_file(hash, delete).await?;
        }
        if hashes.is_empty() { Ok(()) } else { self.catalogue.scrub().await }
    }
}

fn ago(age: Duration) -> Timestamp {
    Timestamp::now().checked_sub(age).unwrap_or(Timestamp::UNIX_EPOCH)
}
