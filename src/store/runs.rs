//! A stored run's report, made from its snapshots' summaries.

use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::{Result, Store, StoreError, Upload};
use crate::ranks::{RankReport, RunReport};

impl Store {
    pub async fn run_report(self: &Arc<Self>, run: &Upload) -> Result<RunReport> {
        let mut members = self.catalogue.members(&run.id).await?;
        let stale: Vec<Upload> =
            members.iter().filter(|member| member.summary_stamp != self.stamp).cloned().collect();
        if !stale.is_empty() {
            self.renew_summaries(stale).await;
            members = self.catalogue.members(&run.id).await?;
        }
        let ranks =
            members.into_iter().map(|member| RankReport::new(member.name, Some(member.id), member.summary));
        RunReport::new(ranks.collect(), self.catalogue.rejected(&run.id).await?, run.rank_count)
            .ok_or(StoreError::EmptyRun)
    }

    /// Rebuilding an analysis renews its summary. Where that fails, the old one is better than none.
    async fn renew_summaries(self: &Arc<Self>, uploads: Vec<Upload>) {
        let renew = |upload: Upload| async move {
            self.analysis(&upload).await.ok();
        };
        stream::iter(uploads).map(renew).buffer_unordered(self.workers.count()).collect::<()>().await;
    }

    /// The upload itself, or a run's worst rank.
    pub async fn snapshot(self: &Arc<Self>, upload: Upload) -> Result<Upload> {
        if !upload.is_run() {
            return Ok(upload);
        }
        let worst = self.run_report(&upload).await?.worst_rank().id.clone();
        self.upload(&worst.ok_or(StoreError::EmptyRun)?).await
    }
}
