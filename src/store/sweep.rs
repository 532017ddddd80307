//! Clearing away what has expired, and what a kill or an outage left behind.

use std::time::Duration;

use jiff::Timestamp;

use super::catalogue::Fate;
use super::{Result, Store, StoreError};

/// Longer than any replica that is still alive takes between a file's analysis and its link.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);
const SWEEP_PERIOD: Duration = Duration::from_secs(60);

impl Store {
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
        self.remove_leftovers(ago(ABANDONED_AFTER)).await?;
        self.catalogue.scrub().await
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
}

fn ago(age: Duration) -> Timestamp {
    Timestamp::now().checked_sub(age).unwrap_or(Timestamp::UNIX_EPOCH)
}
