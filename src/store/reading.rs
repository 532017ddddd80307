//! From a stored file to its analysis, or back to the bytes that were uploaded.

use std::io::Read;
use std::sync::{Arc, MutexGuard, PoisonError};

use foldhash::HashMap;

use super::cache::Weigh;
use super::stored_file::StoredFile;
use super::workers::Place;
use super::{Result, Store, StoreError, Upload, background};
use crate::import::{self, ImportError, Several, Survey};
use crate::memory::{Admitted, Lease};
use crate::model::Snapshot;
use crate::report::PeakSummary;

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
        self.cache.get_or_build(&upload.hash, self.clone().rebuild(upload.clone())).await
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
        let parsed = self.in_turn(&upload.hash, || self.read(&upload), parse).await?;
        if upload.summary_stamp != self.stamp
            && let Err(error) =
                self.catalogue.replace_summary(&upload.hash, &parsed.summary, &self.stamp).await
        {
            tracing::warn!(%error, "could not renew a summary");
        }
        Ok(parsed.analysis)
    }

    /// Runs `parse` once there is a worker and memory for it, and again if others crowd it out.
    pub(super) async fn in_turn<
        File: Send + 'static,
        Opening: Future<Output = Result<File>>,
        T: Send + 'static,
    >(
        self: &Arc<Self>,
        hash: &str,
        open: impl Fn() -> Opening,
        parse: impl FnOnce(&Self, File, &Arc<Lease>, Place) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let budget_bytes = self.memory.budget_bytes();
        let mut expected_bytes = self.needs().get(hash).copied().unwrap_or(0);
        if expected_bytes > budget_bytes {
            return Err(ImportError::TooLargeForMemory(budget_bytes).into());
        }
        loop {
            let worker = self.workers.wait_for_idle().await?;
            let lease = self.memory.lease_in_turn(expected_bytes).await?;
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
