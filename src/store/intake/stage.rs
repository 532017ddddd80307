//! Takes a received file as far as it goes without a link: analysed, and safely written.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use super::progress::{Counted, Progress};
use super::receive::Received;
use crate::import::ImportError;
use crate::memory::Lease;
use crate::store::catalogue::Pending;
use crate::store::labels::noted_commit;
use crate::store::reading::{Content, Parsed};
use crate::store::secret::random_id;
use crate::store::spool::Spool;
use crate::store::workers::Place;
use crate::store::{Owner, Result, Store, StoreError};

/// What all files of one request share.
pub struct Job {
    pub store: Arc<Store>,
    pub owner: Owner,
    pub progress: Arc<Progress>,
    /// How many files have come out of its archives.
    pub files: AtomicUsize,
    /// In the queue.
    pub _place: Place,
}

pub enum Outcome {
    Staged(Staged),
    Rejected { name: String, error: Arc<ImportError> },
}

impl Outcome {
    /// A file that cannot be read fails alone. Any other failure ends the whole request.
    pub fn rejected(name: String, error: StoreError) -> Result<Self> {
        match error {
            StoreError::Unreadable(error) => Ok(Self::Rejected { name, error }),
            error => Err(error),
        }
    }
}

impl Job {
    pub async fn stage(self: Arc<Self>, name: String, received: Received) -> Result<Vec<Outcome>> {
        let content = match received.parsed {
            Some(content) => content,
            None => self.parse(&received.spool, self.progress.clone()).await,
        };
        self.stage_content(name, received.spool, content, true).await
    }

    /// Few of a run's ranks will be opened, so their analyses do not push everybody else's out of the caches.
    pub async fn stage_content(
        self: Arc<Self>,
        name: String,
        spool: Spool,
        content: Result<Content>,
        is_cached: bool,
    ) -> Result<Vec<Outcome>> {
        let parsed = match content {
            Ok(Content::Several(several)) => return self.stage_several(name, spool, several).await,
            Ok(Content::Snapshot(parsed)) => *parsed,
            Err(error) => return Ok(vec![Outcome::rejected(name, error)?]),
        };
        // In a task of its own: a write that was dropped halfway could finish after its clean-up.
        let staged =
            tokio::spawn(async move { self.write(&name, &spool, parsed, is_cached).await }).await??;
        Ok(vec![Outcome::Staged(staged)])
    }

    pub async fn parse(&self, spool: &Spool, progress: Arc<Progress>) -> Result<Content> {
        let parse = move |store: &Store, file, lease: &Arc<Lease>, worker| {
            store.parse(Counted::new(file, &progress), lease, worker)
        };
        self.store.in_turn(&spool.hash, false, || async { Ok(spool.unpacked()?) }, parse).await
    }

    async fn write(&self, name: &str, spool: &Spool, parsed: Parsed, is_cached: bool) -> Result<Staged> {
        let store = &self.store;
        store.claim_storage().await?;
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
            summary: &parsed.summary,
            summary_stamp: &store.stamp,
            commit: &noted_commit(&parsed.analysis.snapshot),
            owner: &self.owner,
        };
        // An upload must not take the room that the next deletion needs.
        store.keep_reserve().await;
        store.catalogue.add_pending(&pending, store.options.quota_bytes).await?;
        // Only now, or the sweep could take the analysis for that of a deleted file.
        if is_cached {
            let Parsed { analysis, worker: _worker, .. } = store.save(&spool.hash, parsed).await?;
            store.cache.insert(&spool.hash, analysis);
        } else {
            drop(parsed);
        }
        store.files.write(spool).await?;
        Ok(staged)
    }
}

/// A pending snapshot. Dropping it takes it out of the store again.
pub struct Staged {
    pub id: String,
    pub name: String,
    pub hash: String,
    store: Option<Arc<Store>>,
}

impl Staged {
    pub fn keep(mut self) {
        self.store = None;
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
