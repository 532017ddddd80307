//! Threads for work that keeps a core busy for seconds: reading, hashing and compressing files.
//!
//! They run at a low priority, so that a chart never queues for a core behind somebody's upload.

use rayon::{ThreadPool, ThreadPoolBuilder};
use thread_priority::{ThreadPriority, ThreadPriorityValue, set_current_thread_priority};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::{Result, StoreError};
use crate::interrupt::{Interest, interruptible};

/// Of 0 to 99. On Linux it is `nice 10`: the lowest of all would starve on a machine that other programs keep busy.
const PRIORITY: u8 = 22;

/// Work that has started. Dropping this stops it at its next checkpoint.
pub struct Running<T> {
    result: oneshot::Receiver<Option<T>>,
    _interest: Interest,
}

impl<T: Send + 'static> Running<T> {
    fn task(work: impl FnOnce() -> T + Send + 'static) -> (impl FnOnce() + Send + 'static, Self) {
        let ((sender, result), runtime) = (oneshot::channel(), Handle::current());
        let (_interest, work) = interruptible(work);
        let task = move || {
            let _runtime = runtime.enter();
            sender.send(work()).ok();
        };
        (task, Self { result, _interest })
    }

    pub async fn result(self) -> Result<T> {
        let result = self.result.await.ok().flatten();
        result.ok_or_else(|| StoreError::Crashed("a background thread panicked".to_owned()))
    }
}

/// Runs `work` on a thread of its own, as befits work that waits for the network.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Running<T> {
    let (task, running) = Running::task(work);
    std::thread::spawn(|| {
        lower_priority();
        task();
    });
    running
}

/// Threads that last. glibc keeps freed memory with the thread that asked for it, so analyses on ever new
/// threads would leave the process holding far more than it uses.
pub struct Pool(ThreadPool);

impl Pool {
    pub fn new(threads: usize) -> Result<Self> {
        let pool = ThreadPoolBuilder::new().num_threads(threads).start_handler(|_| lower_priority());
        // A panic reaches its request as a missing result.
        pool.panic_handler(drop).build().map(Self).map_err(|error| StoreError::Crashed(error.to_string()))
    }

    pub fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Running<T> {
        let (task, running) = Running::task(work);
        self.0.spawn(task);
        running
    }
}

fn lower_priority() {
    let priority = ThreadPriorityValue::try_from(PRIORITY).expect("the priority is in range");
    // A system that refuses this is only less responsive.
    set_current_thread_priority(ThreadPriority::Crossplatform(priority)).ok();
}
