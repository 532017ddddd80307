//! Bounds the work in progress: so many analyses run, so many more wait, and the rest are refused.
//!
//! Analyses have threads of their own. glibc keeps freed memory with the thread that asked for it, so
//! on the runtime's many blocking threads the process would hold far more than it uses.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::{Result, StoreError};

/// Gives its place back when dropped.
pub type Place = OwnedSemaphorePermit;

type Task = Box<dyn FnOnce() + Send>;

pub struct Workers {
    tasks: mpsc::Sender<Task>,
    count: usize,
    idle: Arc<Semaphore>,
    waiting: AtomicUsize,
    /// Apart from `rebuilds`, so that a burst of uploads cannot lock viewers out.
    uploads: Arc<Semaphore>,
    rebuilds: Arc<Semaphore>,
}

impl Workers {
    pub fn new(count: usize, queue_length: usize) -> Self {
        let places = |count| Arc::new(Semaphore::new(count));
        Self {
            tasks: start_threads(count),
            count,
            idle: places(count),
            waiting: AtomicUsize::new(0),
            uploads: places(count + queue_length),
            rebuilds: places(count + queue_length),
        }
    }

    pub fn admit_upload(&self) -> Result<Place> {
        self.uploads.clone().try_acquire_owned().map_err(|_| StoreError::Busy)
    }

    pub fn admit_rebuild(&self) -> Result<Place> {
        self.rebuilds.clone().try_acquire_owned().map_err(|_| StoreError::Busy)
    }

    pub fn take_idle(&self) -> Option<Place> {
        self.idle.clone().try_acquire_owned().ok()
    }

    pub async fn wait_for_idle(&self) -> Result<Place> {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let _waiter = Waiter(&self.waiting);
        self.idle.clone().acquire_owned().await.map_err(|_| StoreError::Busy)
    }

    /// Starts at once, and goes on if nobody waits for its result. Take an idle worker first.
    pub fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Running<T> {
        let (sender, result) = oneshot::channel();
        self.tasks.send(Box::new(move || drop(sender.send(work())))).ok();
        Running(result)
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn running(&self) -> usize {
        self.count - self.idle.available_permits()
    }

    pub fn waiting(&self) -> usize {
        self.waiting.load(Ordering::Relaxed)
    }
}

pub struct Running<T>(oneshot::Receiver<T>);

impl<T> Running<T> {
    pub async fn result(self) -> Result<T> {
        self.0.await.map_err(|_| StoreError::Crashed("a worker panicked".to_owned()))
    }
}

/// They end when the sender is dropped.
fn start_threads(count: usize) -> mpsc::Sender<Task> {
    let (sender, tasks) = mpsc::channel::<Task>();
    let tasks = Arc::new(Mutex::new(tasks));
    for _ in 0..count {
        let (tasks, runtime) = (tasks.clone(), Handle::current());
        std::thread::spawn(move || {
            let _runtime = runtime.enter();
            let next_task = || tasks.lock().ok()?.recv().ok();
            while let Some(task) = next_task() {
                catch_unwind(AssertUnwindSafe(task)).ok();
            }
        });
    }
    sender
}

/// Leaves the count also when its request is cancelled.
struct Waiter<'a>(&'a AtomicUsize);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
