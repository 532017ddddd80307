//! Threads for work that keeps a core busy for seconds: reading, hashing and compressing files.
//!
//! They run at a low priority, so that a chart never queues for a core behind somebody's upload.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, mpsc};

use thread_priority::{ThreadPriority, ThreadPriorityValue, set_current_thread_priority};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::{Result, StoreError};

/// Of 0 to 99. On Linux it is `nice 10`: the lowest of all would starve on a machine that other programs keep busy.
const PRIORITY: u8 = 22;

type Task = Box<dyn FnOnce() + Send>;

/// Work that has started, and that goes on if nobody waits for it.
pub struct Running<T>(oneshot::Receiver<T>);

impl<T: Send + 'static> Running<T> {
    fn task(work: impl FnOnce() -> T + Send + 'static) -> (Task, Self) {
        let (sender, result) = oneshot::channel();
        (Box::new(move || drop(sender.send(work()))), Self(result))
    }

    pub async fn result(self) -> Result<T> {
        self.0.await.map_err(|_| StoreError::Crashed("a background thread panicked".to_owned()))
    }
}

/// Runs `work` on a thread of its own.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Running<T> {
    let (task, running) = Running::task(work);
    let runtime = Handle::current();
    std::thread::spawn(move || {
        let _runtime = runtime.enter();
        let priority = ThreadPriorityValue::try_from(PRIORITY).expect("the priority is in range");
        // A system that refuses this is only less responsive.
        set_current_thread_priority(ThreadPriority::Crossplatform(priority)).ok();
        task();
    });
    running
}

/// Threads that last until the pool is dropped. glibc keeps freed memory with the thread that asked
/// for it, so analyses on ever new threads would leave the process holding far more than it uses.
pub struct Pool(mpsc::Sender<Task>);

impl Pool {
    pub fn new(threads: usize) -> Self {
        let (sender, tasks) = mpsc::channel::<Task>();
        let tasks = Arc::new(Mutex::new(tasks));
        for _ in 0..threads {
            let tasks = tasks.clone();
            spawn(move || {
                let next_task = || tasks.lock().ok()?.recv().ok();
                while let Some(task) = next_task() {
                    catch_unwind(AssertUnwindSafe(task)).ok();
                }
            });
        }
        Self(sender)
    }

    pub fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Running<T> {
        let (task, running) = Running::task(work);
        self.0.send(task).ok();
        running
    }
}
