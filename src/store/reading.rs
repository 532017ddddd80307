//! From a stored file to its analysis, or back to the bytes that were uploaded.

use std::io::Read;
use std::sync::{Arc, MutexGuard, PoisonError};

use foldhash::HashMap;
use tokio::task::spawn_blocking;

use super::cache::Weigh;
use super::stored_file::StoredFile;
use super::workers::Place;
use super::{Result, Store, StoreError, Upload, background};
use crate::import::{self, ImportError, Several, Survey};
use crate::memory::{Admitted, Lease};
use crate::model::{MIB, Snapshot};
use crate::report::PeakSummary;

/// Such a file is read in a fraction of a second, even if it is compressed.
const LARGEST_EXPRESS_BYTES: u64 = 16 * MIB;

/// For files that were stored whole, before such files became runs.
const ONLY_THE_FIRST: &str = "This file holds more than one snapshot, and only the first is shown. Download it \
    and upload it again to see them all.";

/// Holds its worker until it is in the cache, so that finished analyses cannot pile up.
pub struct Parsed {
    pub analysis: Admitted,
    pub summary: PeakSummary,
    pub worker: Place,
}

pub enum Content {
    Snapshot(Box<Parsed>),
    Several(Several),
}

impl Store {
    /// Taking an [`Upload`] makes sure that the catalogue was asked first: the cache may outlive a deletion.
    pub async fn analysis(self: &Arc<Self>, upload: &Upload) -> Result<Arc<Admitted>> {
        let cached = || self.cache.get_or_build(&upload.hash, self.clone().open_analysis(upload.clone()));
        let analysis = cached().await?;
        if self.is_intact(&upload.hash, &analysis).await? {
            return Ok(analysis);
        }
        drop(analysis);
        self.cache.remove(&upload.hash);
        cached().await
    }

    async fn open_analysis(self: Arc<Self>, upload: Upload) -> Result<Admitted> {
        let Some(analysis) = self.open_saved(&upload.hash).await? else { return self.rebuild(upload).await };
        if upload.summary_stamp == self.stamp {
            return Ok(analysis);
        }
        let (summary, analysis) = spawn_blocking(|| (PeakSummary::new(&analysis), analysis)).await?;
        self.renew_summary(&upload, &summary).await;
        Ok(analysis)
    }

    async fn rebuild(self: Arc<Self>, upload: Upload) -> Result<Admitted> {
        let _place = self.workers.admit_read()?;
        let parse = |store: &Self, mut file: StoredFile, lease: &Arc<Lease>, worker| {
            let parsed = store.survey(&mut file, lease).and_then(|Survey { mut first, several }| {
                first.warnings.extend(several.map(|_| ONLY_THE_FIRST.to_owned()));
                store.analyse(first, lease, worker)
            });
            match parsed {
                Err(error) if error.is_about_memory() => Err(error),
                parsed => file.verify().and(parsed),
            }
        };
        let is_small = upload.size_bytes <= LARGEST_EXPRESS_BYTES;
        let parsed = self.in_turn(&upload.hash, is_small, || self.read(&upload), parse).await?;
        let parsed = self.save(&upload.hash, parsed).await?;
        // A deletion during the reading found nothing to remove yet.
        if let Err(StoreError::Deleted | StoreError::Expired) = self.upload(&upload.id).await {
            self.forget(&upload.hash).await?;
        }
        self.renew_summary(&upload, &parsed.summary).await;
        Ok(parsed.analysis)
    }

    async fn renew_summary(&self, upload: &Upload, summary: &PeakSummary) {
        if upload.summary_stamp != self.stamp
            && let Err(error) = self.catalogue.replace_summary(&upload.hash, summary, &self.stamp).await
        {
            tracing::warn!(%error, "could not renew a summary");
        }
    }

    /// Runs `parse` once there is a worker and memory for it, and again if others crowd it out.
    pub(super) async fn in_turn<
        File: Send + 'static,
        Opening: Future<Output = Result<File>>,
        T: Send + 'static,
    >(
        self: &Arc<Self>,
        hash: &str,
        is_small_link: bool,
        open: impl Fn() -> Opening,
        parse: impl FnOnce(&Self, File, &Arc<Lease>, Place) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let budget_bytes = self.memory.budget_bytes();
        let mut expected_bytes = self.needs().get(hash).copied().unwrap_or(0);
        if expected_bytes > budget_bytes {
            return Err(ImportError::TooLargeForMemory(budget_bytes).into());
        }
        loop {
            // A file that was crowded out, or that unpacks to much, has shown that it is not small.
            let is_express = is_small_link && expected_bytes == 0;
            let worker = self.workers.wait_for_idle(is_express).await?;
            let lease = if is_express {
                self.memory.lease()
            } else {
                self.memory.lease_in_turn(expected_bytes).await?
            };
            let (store, file, parse, held) = (self.clone(), open().await?, parse.clone(), lease.clone());
            let outcome = self.workers.run(move || parse(&store, file, &held, worker)).result().await?;
            if !lease.was_crowded_out() {
                self.note_need(hash, lease.wanted_bytes());
                return outcome;
            }
            // Doubling keeps the work that is thrown away below that of the reading that succeeds.
            expected_bytes = 2 * lease.wanted_bytes();
        }
    }

    /// Only large files are worth remembering.
    fn note_need(&self, hash: &str, bytes: u64) {
        if bytes > self.memory.budget_bytes() / 100 {
            self.needs().insert(hash.to_owned(), bytes);
        }
    }

    pub(super) fn needs(&self) -> MutexGuard<'_, HashMap<String, u64>> {
        self.needs.lock().unwrap_or_else(PoisonError::into_inner)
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
        if let Some(file) = self.files.read(&upload.hash).await? {
            return Ok(file);
        }
        // All files are missing while a volume is away, and the upload may have been deleted a moment ago.
        self.check_storage().await?;
        self.upload(&upload.id).await.and(Err(StoreError::Damaged))
    }

    /// Blocks for as long as the analysis takes.
    pub(super) fn parse(&self, file: impl Read, lease: &Arc<Lease>, worker: Place) -> Result<Content> {
        Ok(match self.survey(file, lease)? {
            Survey { several: Some(several), .. } => Content::Several(several),
            Survey { first, .. } => Content::Snapshot(self.analyse(first, lease, worker)?.into()),
        })
    }

    fn survey(&self, file: impl Read, lease: &Arc<Lease>) -> Result<Survey> {
        Ok(import::survey(file, &lease.watching(&self.options.limits))?)
    }

    fn analyse(&self, snapshot: Snapshot, lease: &Lease, worker: Place) -> Result<Parsed> {
        let analysis = lease.analyse(snapshot, &self.options.rules)?;
        Ok(Parsed { summary: PeakSummary::new(&analysis), analysis, worker })
    }
}

impl Weigh for Admitted {
    fn weight_bytes(&self) -> u64 {
        self.bytes()
    }
}
