//! One budget for all the memory that grows with a snapshot.
//!
//! Whatever takes such memory first gets a [`Lease`] on it, and gives it back by dropping that. A file's size
//! says little about its events, so a reader's lease grows as it reads. If the budget can never hold it, the
//! file is refused by name. If others hold the room for now, the reader gives up all that it has and waits
//! its turn, so two readers never wait for each other.

mod admitted;
mod footprint;
mod machine;

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use tokio::sync::{Mutex, watch};

pub use admitted::{Admitted, Need};
use footprint::Footprint;
pub use footprint::Work;
pub use machine::{Aim, budget_bytes, tune_allocator};

use crate::analysis::Analysis;
use crate::import::{ImportError, Limits};
use crate::interrupt::checkpoint;
use crate::model::{Bytes, Snapshot};
use crate::training::Rules;

/// Cached analyses become free without a signal, when the last request on them ends.
const RETRY_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// While no work runs, the room is held by requests that may be waiting for more themselves.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, thiserror::Error)]
pub enum MemoryError {
    #[error(
        "This needs about {} of memory, and vramscope may use {} here. Use a machine with more memory, or \
         export a part of the trace and work on that.",
        Bytes(*needed_bytes),
        Bytes(*budget_bytes)
    )]
    NeverFits { needed_bytes: u64, budget_bytes: u64 },
    #[error("The server's memory is taken by other files. Try again in a few seconds.")]
    Busy,
}

pub struct Memory {
    budget_bytes: u64,
    /// Under `ulimit -v` a mapped file counts in full, though it takes no memory.
    counts_mappings: bool,
    leased_bytes: AtomicU64,
    /// The part of that which finished analyses hold.
    kept_bytes: AtomicU64,
    /// Drops something that is only kept in case it is needed, and says whether there was any.
    evict: Box<dyn Fn() -> bool + Send + Sync>,
    /// Readers wait in line, so that small files cannot overtake a large one for ever.
    line: Mutex<()>,
    /// Has a receiver for each waiter.
    waiters: watch::Sender<()>,
}

impl Memory {
    pub fn new(budget_bytes: u64, evict: impl Fn() -> bool + Send + Sync + 'static) -> Arc<Self> {
        let (leased_bytes, kept_bytes, line, waiters) = Default::default();
        let (counts_mappings, evict) = (machine::limits_addresses(), Box::new(evict));
        Arc::new(Self { budget_bytes, counts_mappings, leased_bytes, kept_bytes, evict, line, waiters })
    }

    pub fn budget_bytes(&self) -> u64 {
        self.budget_bytes
    }

    pub fn leased_bytes(&self) -> u64 {
        self.leased_bytes.load(SeqCst)
    }

    pub fn waiting(&self) -> usize {
        self.waiters.receiver_count()
    }

    /// It holds nothing yet.
    pub fn lease(self: &Arc<Self>) -> Arc<Lease> {
        let (bytes, wanted_bytes, is_crowded_out) = Default::default();
        Arc::new(Lease { memory: self.clone(), bytes, wanted_bytes, is_crowded_out })
    }

    /// For a reader that is expected to need so much.
    pub async fn lease_in_turn(self: &Arc<Self>, bytes: u64) -> Result<Arc<Lease>, MemoryError> {
        let _turn = self.line.lock().await;
        self.wait_for(bytes.min(self.budget_bytes)).await
    }

    /// For [`Lease::map`].
    pub async fn lease_to_map(self: &Arc<Self>, file_bytes: u64) -> Result<Arc<Lease>, MemoryError> {
        self.wait_for(self.cost_to_map(file_bytes).min(self.budget_bytes)).await
    }

    fn cost_to_map(&self, file_bytes: u64) -> u64 {
        if self.counts_mappings { file_bytes } else { 0 }
    }

    async fn wait_for(self: &Arc<Self>, bytes: u64) -> Result<Arc<Lease>, MemoryError> {
        let (lease, mut waited, mut standstill) = (self.lease(), Duration::ZERO, Duration::ZERO);
        let mut waiter = None;
        while !lease.grow_to(bytes) {
            if waited > LONGEST_WAIT || standstill > LONGEST_STANDSTILL {
                return Err(MemoryError::Busy);
            }
            waiter.get_or_insert_with(|| self.waiters.subscribe());
            tokio::time::sleep(RETRY_PAUSE).await;
            let is_at_work = self.leased_bytes() > self.kept_bytes.load(SeqCst);
            standstill = if is_at_work { Duration::ZERO } else { standstill + RETRY_PAUSE };
            waited += RETRY_PAUSE;
        }
        Ok(lease)
    }

    fn take(&self, bytes: u64) -> bool {
        let add = |leased: u64| leased.checked_add(bytes).filter(|&sum| sum <= self.budget_bytes);
        while self.leased_bytes.fetch_update(SeqCst, SeqCst, add).is_err() {
            if !(self.evict)() {
                return false;
            }
        }
        true
    }
}

/// One thread uses it at a time.
pub struct Lease {
    memory: Arc<Memory>,
    bytes: AtomicU64,
    wanted_bytes: AtomicU64,
    is_crowded_out: AtomicBool,
}

impl Lease {
    /// Limits under which this lease grows with the snapshot that is read.
    pub fn watching(self: &Arc<Self>, limits: &Limits) -> Limits {
        let (lease, window_bytes) = (self.clone(), AtomicU64::new(0));
        limits.watched(move |extent| {
            window_bytes.fetch_max(extent.window_bytes, SeqCst);
            lease.claim(footprint::parsing_bytes(extent) + window_bytes.load(SeqCst))
        })
    }

    /// It takes no snapshot that could not be looked at afterwards.
    pub fn analyse(&self, snapshot: Snapshot, rules: &Rules) -> Result<Admitted, ImportError> {
        checkpoint();
        let footprint = Footprint::of(&snapshot);
        self.claim(footprint.building_bytes + footprint.work_bytes(Work::View))?;
        Ok(Admitted::new(self, Analysis::new(snapshot, rules), footprint, None))
    }

    /// For the analysis that `open` maps from the file.
    pub fn map<E: From<io::Error>>(
        &self,
        file: &File,
        open: impl FnOnce() -> Result<Analysis, E>,
    ) -> Result<Admitted, E> {
        let metadata = file.metadata()?;
        let cost_bytes = self.memory.cost_to_map(metadata.len());
        if cost_bytes > 0 && !self.grow_to(cost_bytes) {
            return Err(io::Error::from(io::ErrorKind::OutOfMemory).into());
        }
        let analysis = open()?;
        let footprint = Footprint::of_analysis(&analysis);
        Ok(Admitted::new(self, analysis, footprint, Some(metadata)))
    }

    /// The most that was asked of it.
    pub fn wanted_bytes(&self) -> u64 {
        self.wanted_bytes.load(SeqCst)
    }

    /// Whether it was refused memory that it could have had alone. Then no result of the reading counts.
    pub fn was_crowded_out(&self) -> bool {
        self.is_crowded_out.load(SeqCst)
    }

    fn claim(&self, bytes: u64) -> Result<(), ImportError> {
        let budget_bytes = self.memory.budget_bytes;
        self.wanted_bytes.fetch_max(bytes, SeqCst);
        if bytes <= budget_bytes {
            if self.grow_to(bytes) {
                return Ok(());
            }
            self.is_crowded_out.store(true, SeqCst);
        }
        Err(ImportError::TooLargeForMemory(budget_bytes))
    }

    fn grow_to(&self, bytes: u64) -> bool {
        let more_bytes = bytes.saturating_sub(self.bytes.load(SeqCst));
        let is_granted = self.memory.take(more_bytes);
        if is_granted {
            self.bytes.fetch_add(more_bytes, SeqCst);
        }
        is_granted
    }

    fn give_back(&self, most_bytes: u64) {
        let bytes = most_bytes.min(self.bytes.load(SeqCst));
        self.bytes.fetch_sub(bytes, SeqCst);
        self.memory.leased_bytes.fetch_sub(bytes, SeqCst);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.give_back(u64::MAX);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_reader_is_told_apart_by_whether_it_could_fit_alone() {
        let memory = Memory::new(100, || false);
        let (first, second, huge) = (memory.lease(), memory.lease(), memory.lease());
        first.claim(70).unwrap();
        assert!(second.claim(40).is_err() && second.was_crowded_out());
        assert!(huge.claim(101).is_err() && !huge.was_crowded_out());

        let waiting = tokio::spawn({
            let memory = memory.clone();
            async move { memory.lease_in_turn(40).await }
        });
        while memory.waiting() == 0 {
            tokio::task::yield_now().await;
        }
        drop(first);
        let lease = waiting.await.unwrap().unwrap();
        assert_eq!(memory.leased_bytes(), 40);
        drop(lease);
        assert_eq!(memory.leased_bytes(), 0);
    }

    #[test]
    fn what_is_only_cached_makes_way() {
        let cached = Arc::new(std::sync::Mutex::new(Vec::new()));
        let evicted = cached.clone();
        let memory = Memory::new(100, move || evicted.lock().unwrap().pop().is_some());
        for _ in 0..3 {
            let lease = memory.lease();
            lease.claim(30).unwrap();
            cached.lock().unwrap().push(lease);
        }
        memory.lease().claim(60).unwrap();
        assert_eq!(cached.lock().unwrap().len(), 1);
    }
}
