//! From a stored file to its analysis, or back to the bytes that were uploaded.

use std::io::Read;
use std::sync::Arc;

use super::cache::Weigh;
use super::stored_file::StoredFile;
use super::workers::Place;
use super::{Result, Store, StoreError, Upload, background};
use crate::analysis::Analysis;
use crate::report::PeakSummary;

/// Holds its worker until it is in the cache, so that finished analyses cannot pile up.
pub struct Parsed {
    pub analysis: Analysis,
    pub summary: PeakSummary,
    pub worker: Place,
}

impl Store {
    /// Taking an [`Upload`] makes sure that the catalogue was asked first: the cache may outlive a deletion.
    pub async fn analysis(self: &Arc<Self>, upload: &Upload) -> Result<Arc<Analysis>> {
        self.cache.get_or_build(&upload.hash, self.clone().rebuild(upload.clone())).await
    }

    async fn rebuild(self: Arc<Self>, upload: Upload) -> Result<Analysis> {
        let _place = self.workers.admit_read()?;
        let worker = self.workers.wait_for_idle().await?;
        let (store, mut file) = (self.clone(), self.read(&upload).await?);
        let parse = move || {
            let parsed = store.parse(&mut file, worker);
            file.verify().and(parsed)
        };
        let parsed = self.workers.run(parse).result().await??;
        if upload.summary_stamp != self.stamp
            && let Err(error) =
                self.catalogue.replace_summary(&upload.hash, &parsed.summary, &self.stamp).await
        {
            tracing::warn!(%error, "could not renew a summary");
        }
        Ok(parsed.analysis)
    }

    /// The bytes as they were sent. Read them off the async threads.
    ///
    /// They are checked first, because a download that has begun can no longer say what is wrong.
    pub async fn original(&self, upload: &Upload) -> Result<impl Read + Send + use<>> {
        let (place, file) = (self.workers.admit_read()?, self.read(upload).await?);
        let verify = move || {
            let _place = place;
            file.verify()
        };
        background::spawn(verify).result().await??;
        self.read(upload).await
    }

    async fn read(&self, upload: &Upload) -> Result<StoredFile> {
        match self.files.read(&upload.hash).await {
            // The upload may have been deleted a moment ago.
            Err(StoreError::Damaged) => self.upload(&upload.id).await.and(Err(StoreError::Damaged)),
            file => file,
        }
    }

    /// Blocks for as long as the analysis takes.
    pub(super) fn parse(&self, file: impl Read, worker: Place) -> Result<Parsed> {
        let analysis = Analysis::read(file, &self.options.limits, &self.options.rules)?;
        Ok(Parsed { summary: PeakSummary::new(&analysis), analysis, worker })
    }
}

impl Weigh for Analysis {
    fn weight_bytes(&self) -> u64 {
        self.memory_bytes()
    }
}
