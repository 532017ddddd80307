//! Bounds the work in progress: so many analyses run, so many more wait, and the rest are refused.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::background::{Pool, Running};
use super::{Result, StoreError};

/// Gives its place back when dropped.
pub type Place = OwnedSemaphorePermit;

pub struct Workers {
    pool: Pool,
    count: usize,
    idle: Arc<Semaphore>,
    /// One more worker, which only small links may take, so that they never wait behind large files.
    express: Arc<Semaphore>,
    waiting: AtomicUsize,
    /// Apart from `reads`, so that a burst of uploads cannot lock viewers out.
    uploads: Arc<Semaphore>,
    reads: Arc<Semaphore>,
}

impl Workers {
    pub fn new(count: usize, queue_length: usize) -> Result<Self> {
        let places = |count| Arc::new(Semaphore::new(count));
        Ok(Self {
            pool: Pool::new(count + 1)?,
            count,
            idle: places(count),
            express: places(1),
            waiting: AtomicUsize::new(0),
            uploads: places(count + queue_length),
            reads: places(count + queue_length),
        })
    }

    pub fn admit_upload(&self) -> Result<Place> {
        self.uploads.clone().try_acquire_owned().map_err(|_| StoreError::Busy)
    }

    /// For a stored file that has to be read to its end.
    pub fn admit_read(&self) -> Result<Place> {
        self.reads.clone().try_acquire_owned().map_err(|_| StoreError::Busy)
    }

    pub fn take_idle(&self) -> Option<Place> {
        self.idle.clone().try_acquire_owned().ok()
    }

    pub async fn wait_for_idle(&self, is_express: bool) -> Result<Place> {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let _waiter = Waiter(&self.waiting);
        let worker = tokio::select! {
            biased;
            worker = self.idle.clone().acquire_owned() => worker,
            worker = self.express.clone().acquire_owned(), if is_express => worker,
        };
        worker.map_err(|_| StoreError::Busy)
    }

    /// Take an idle worker first.
    pub fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Running<T> {
        self.pool.run(work)
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn running(&self) -> usize {
        self.count + 1 - self.idle.available_permits() - self.express.available_permits()
    }

    pub fn waiting(&self) -> usize {
        self.waiting.load(Ordering::Relaxed)
    }
}

/// Leaves the count also when its request is cancelled.
struct Waiter<'a>(&'a AtomicUsize);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
