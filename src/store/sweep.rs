//! Clearing away what has expired, and what a kill or an outage left behind.

use std::time::Duration;

use jiff::Timestamp;

use super::catalogue::Fate;
use super::{Result, Store, StoreError, Upload};

/// Longer than any replica that is still alive takes between a file's analysis and its link.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);
const REMOVED_PINS_KEPT: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const SWEEP_PERIOD: Duration = Duration::from_secs(60);
const TRIM_PERIOD: Duration = Duration::from_millis(500);

impl Store {
    /// Never returns. Replicas may sweep at the same time.
    pub async fn keep_sweeping(&self) {
        let mut period = SWEEP_PERIOD;
        if let Some(retention) = self.options.retention {
            tracing::info!("uploads are deleted at the age of {retention}");
            let now = Timestamp::now();
            period = period.min(now.duration_since(retention.cutoff(now)).unsigned_abs());
        }
        loop {
            if let Err(error) = self.sweep().await {
                tracing::warn!(%error, "the sweep failed, and will run again");
            }
            tokio::time::sleep(period).await;
            self.keep_reserve().await;
        }
    }

    /// Never returns. Analyses that were in use, or have grown, may have left the cache above its budget.
    pub async fn keep_trimming(&self) {
        loop {
            tokio::time::sleep(TRIM_PERIOD).await;
            self.cache.trim();
        }
    }

    async fn sweep(&self) -> Result<()> {
        if let Some(retention) = self.options.retention {
            self.expire(retention.cutoff(Timestamp::now())).await?;
        }
        self.forget_deleted().await?;
        self.catalogue.forget_sessions().await?;
        self.catalogue.forget_pins(ago(REMOVED_PINS_KEPT)).await?;
        for id in self.catalogue.empty_runs(ago(ABANDONED_AFTER)).await? {
            self.remove_if_live(&id).await?;
        }
        self.remove_leftovers(ago(ABANDONED_AFTER)).await?;
        self.catalogue.scrub().await
    }

    async fn expire(&self, created_before: Timestamp) -> Result<()> {
        for id in self.catalogue.created_before(created_before).await? {
            if let Some(upload) = self.remove_if_live(&id).await? {
                tracing::info!(id, name = upload.label(), uploaded = %upload.created_at, "expired");
            }
        }
        Ok(())
    }

    /// None if somebody else was quicker.
    async fn remove_if_live(&self, id: &str) -> Result<Option<Upload>> {
        let removal = async {
            let upload = self.upload(id).await?;
            self.with_reserve(|| self.catalogue.remove(&upload, Fate::Expired)).await.and(Ok(upload))
        };
        match removal.await {
            Err(StoreError::Deleted | StoreError::Expired) => Ok(None),
            upload => upload.map(Some),
        }
    }

    pub(super) async fn remove_leftovers(&self, abandoned_since: Timestamp) -> Result<()> {
        self.catalogue.drop_pending_since(abandoned_since).await?;
        match self.claim_storage().await {
            Err(StoreError::ForeignStorage) => return Ok(()),
            claim => claim?,
        }
        self.files.remove_partial(abandoned_since).await?;
        self.release(&self.catalogue.unused_files().await?).await
    }
}

fn ago(age: Duration) -> Timestamp {
    Timestamp::now().checked_sub(age).unwrap_or(Timestamp::UNIX_EPOCH)
}
