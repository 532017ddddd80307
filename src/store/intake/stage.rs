//! Takes a received file as far as it goes without a link: analysed, and safely written.

use std::sync::Arc;

use super::progress::{Counted, Progress};
use super::receive::Received;
use crate::report::PeakSummary;
use crate::store::catalogue::Pending;
use crate::store::reading::Parsed;
use crate::store::secret::random_id;
use crate::store::spool::Spool;
use crate::store::workers::Place;
use crate::store::{Owner, Result, Store, StoreError};

/// What all files of one request share.
pub struct Job {
    pub store: Arc<Store>,
    pub owner: Owner,
    pub progress: Arc<Progress>,
    /// In the queue. The work keeps it, also when its client has hung up.
    pub _place: Place,
}

pub enum Outcome {
    Staged(Staged),
    Rejected { name: String, error: StoreError },
}

impl Outcome {
    /// A file that cannot be read fails alone. Any other failure ends the whole request.
    pub fn new(name: String, staged: Result<Staged>) -> Result<Self> {
        match staged {
            Ok(staged) => Ok(Self::Staged(staged)),
            Err(error @ StoreError::Unreadable(_)) => Ok(Self::Rejected { name, error }),
            Err(error) => Err(error),
        }
    }
}

impl Job {
    pub async fn stage(self: Arc<Self>, name: String, received: Received) -> Result<Vec<Outcome>> {
        let parsed = match received.parsed {
            Some(parsed) => parsed,
            None => self.parse(&received.spool, self.progress.clone()).await,
        };
        if parsed.as_ref().is_err_and(StoreError::is_archive) {
            return self.stage_archive(name, &received.spool).await;
        }
        let summary = parsed.map(|Parsed { analysis, summary, worker: _worker }| {
            self.store.cache.insert(&received.spool.hash, analysis);
            summary
        });
        Ok(vec![self.keep(name, &received.spool, summary).await?])
    }

    pub async fn parse(&self, spool: &Spool, progress: Arc<Progress>) -> Result<Parsed> {
        let worker = self.store.workers.wait_for_idle().await?;
        let (store, file) = (self.store.clone(), spool.unpacked()?);
        self.store.workers.run(move || store.parse(Counted::new(file, &progress), worker)).result().await?
    }

    pub async fn keep(&self, name: String, spool: &Spool, summary: Result<PeakSummary>) -> Result<Outcome> {
        let staged = async { self.write(&name, spool, summary?).await }.await;
        Outcome::new(name, staged)
    }

    async fn write(&self, name: &str, spool: &Spool, summary: PeakSummary) -> Result<Staged> {
        let store = &self.store;
        let staged = Staged {
            id: random_id(),
            name: name.to_owned(),
            hash: spool.hash.clone(),
            store: Some(store.clone()),
        };
        let pending = Pending {
            id: &staged.id,
            name,
            spool,
            summary: &summary,
            summary_stamp: &store.stamp,
            owner: &self.owner,
        };
        // An upload must not take the room that the next deletion needs.
        store.keep_reserve().await;
        store.catalogue.add_pending(&pending, store.options.quota_bytes).await?;
        store.files.write(spool).await?;
        Ok(staged)
    }
}

/// A pending snapshot. Dropping it takes it out of the store again.
pub struct Staged {
    pub id: String,
    pub name: String,
    hash: String,
    store: Option<Arc<Store>>,
}

impl Staged {
    pub fn keep(mut self) -> String {
        self.store = None;
        std::mem::take(&mut self.id)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let Some(store) = self.store.take() else { return };
        let (id, hash) = (self.id.clone(), self.hash.clone());
        tokio::spawn(async move {
            let removal = async {
                store.catalogue.drop_pending(&id).await?;
                store.release(&[hash]).await
            };
            if let Err(error) = removal.await {
                tracing::warn!(%error, "left an unfinished upload to the sweep");
            }
        });
    }
}
