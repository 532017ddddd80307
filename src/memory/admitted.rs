//! An analysis that counts against the budget, and the memory for work on it.

use std::fs::Metadata;
use std::ops::Deref;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::footprint::{Footprint, Work};
use super::{Lease, Memory, MemoryError};
use crate::analysis::Analysis;
use crate::column::Held;

/// It counts as what it holds, for as long as it exists.
pub struct Admitted(Arc<Kept>);

struct Kept {
    analysis: Analysis,
    footprint: Footprint,
    /// Of the file that it is mapped from.
    file: Option<Metadata>,
    /// What it counted as before any view built an index.
    least_bytes: u64,
    /// After the analysis, so that the memory is free by the time it is given back.
    share: Share,
}

struct Share {
    memory: Arc<Memory>,
    bytes: Mutex<u64>,
}

impl Share {
    fn bytes(&self) -> MutexGuard<'_, u64> {
        self.bytes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It may pass the budget, since the memory is in use already. The next lease then makes room.
    fn set(&self, bytes: u64) {
        let mut counted_bytes = self.bytes();
        for total in [&self.memory.leased_bytes, &self.memory.kept_bytes] {
            total.fetch_add(bytes.wrapping_sub(*counted_bytes), SeqCst);
        }
        *counted_bytes = bytes;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}

impl Kept {
    fn settle(&self) -> u64 {
        let mapped_bytes = self.file.as_ref().map_or(0, |file| self.share.memory.cost_to_map(file.len()));
        let bytes = self.footprint.table_bytes + mapped_bytes + self.analysis.held_bytes();
        self.share.set(bytes);
        bytes
    }
}

impl Admitted {
    /// It takes over as much of the lease as it needs.
    pub(super) fn new(
        lease: &Lease,
        analysis: Analysis,
        footprint: Footprint,
        file: Option<Metadata>,
    ) -> Self {
        let share = Share { memory: lease.memory.clone(), bytes: 0.into() };
        let mut kept = Kept { analysis, footprint, file, least_bytes: 0, share };
        kept.least_bytes = kept.settle();
        kept.footprint.reading_bytes = lease.wanted_bytes().saturating_sub(kept.least_bytes);
        lease.give_back(kept.least_bytes);
        Self(Arc::new(kept))
    }

    /// As of the last work on it.
    pub fn bytes(&self) -> u64 {
        *self.0.share.bytes()
    }

    /// Counts the indexes that have been built or dropped, and gives [`Self::bytes`].
    pub fn settle(&self) -> u64 {
        self.0.settle()
    }

    /// What its file was like when it was mapped. None for an analysis that is all in memory.
    pub fn file(&self) -> Option<&Metadata> {
        self.0.file.as_ref()
    }

    pub fn need(&self, work: Work) -> Need {
        let Kept { footprint, least_bytes, share, .. } = &*self.0;
        Need {
            memory: Some(share.memory.clone()),
            analyses: vec![Arc::downgrade(&self.0)],
            least_bytes: *least_bytes,
            held_bytes: self.bytes(),
            work_bytes: footprint.work_bytes(work),
            is_view: matches!(work, Work::View),
            is_large: footprint.is_large(),
        }
    }
}

impl Deref for Admitted {
    type Target = Analysis;

    fn deref(&self) -> &Analysis {
        &self.0.analysis
    }
}

/// The memory for some work, beside the analyses that it is done on.
#[derive(Clone, Default)]
pub struct Need {
    /// None for work on no analysis.
    memory: Option<Arc<Memory>>,
    analyses: Vec<Weak<Kept>>,
    least_bytes: u64,
    held_bytes: u64,
    work_bytes: u64,
    pub is_view: bool,
    /// Whether a pass over one of the traces takes long enough to notice.
    pub is_large: bool,
}

impl Need {
    pub fn and(self, other: Self) -> Self {
        Self {
            memory: self.memory.or(other.memory),
            analyses: [self.analyses, other.analyses].concat(),
            least_bytes: self.least_bytes + other.least_bytes,
            held_bytes: self.held_bytes + other.held_bytes,
            work_bytes: self.work_bytes + other.work_bytes,
            is_view: self.is_view && other.is_view,
            is_large: self.is_large || other.is_large,
        }
    }

    pub fn check(&self) -> Result<(), MemoryError> {
        let needed_bytes = self.least_bytes + self.work_bytes;
        let budget_bytes = self.memory.as_ref().map_or(u64::MAX, |memory| memory.budget_bytes);
        if needed_bytes > budget_bytes {
            Err(MemoryError::NeverFits { needed_bytes, budget_bytes })
        } else {
            Ok(())
        }
    }

    /// It does not wait in line, because the readers there may be waiting for its analyses to be let go.
    pub async fn lease(self) -> Result<Option<WorkLease>, MemoryError> {
        self.check()?;
        let Some(memory) = self.memory else { return Ok(None) };
        // The work's bytes allow for its index. One that earlier work left behind must not lock it out.
        let bytes = self.work_bytes.min(memory.budget_bytes.saturating_sub(self.held_bytes));
        Ok(Some(WorkLease { _lease: memory.wait_for(bytes).await?, analyses: self.analyses }))
    }
}

/// When it ends, the analyses take over the indexes that the work has left with them.
pub struct WorkLease {
    _lease: Arc<Lease>,
    analyses: Vec<Weak<Kept>>,
}

impl Drop for WorkLease {
    fn drop(&mut self) {
        for kept in self.analyses.iter().filter_map(Weak::upgrade) {
            kept.settle();
        }
    }
}
