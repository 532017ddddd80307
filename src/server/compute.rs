//! Work off the async threads.

use std::array;
use std::num::NonZero;
use std::sync::LazyLock;

use tokio::sync::Semaphore;

use super::{AppError, Result};
use crate::interrupt::interruptible;
use crate::memory::Need;

/// In each lane. More than one, since the requests of one page often wait for the same index.
const TURNS_PER_CORE: usize = 2;

/// Views have other lanes than predictions and comparisons, and small files other lanes than large ones. So work
/// waits only behind work that is about as slow.
static LANES: LazyLock<[[Semaphore; 2]; 2]> = LazyLock::new(|| {
    let turns = TURNS_PER_CORE * std::thread::available_parallelism().map_or(1, NonZero::get);
    array::from_fn(|_| array::from_fn(|_| Semaphore::new(turns)))
});

/// Runs work that takes more than a moment, once its memory is free. It stops if its request is dropped.
pub async fn compute<T: Send + 'static>(
    need: Need,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let lane = &LANES[usize::from(need.is_view)][usize::from(need.is_large)];
    // The turn comes first, so that a long queue holds no memory that another lane could use.
    let turn = lane.acquire().await.map_err(AppError::internal)?;
    let lease = need.lease().await?;
    let (_interest, work) = interruptible(move || {
        let _held = (lease, turn);
        work()
    });
    let outcome = tokio::task::spawn_blocking(work).await.map_err(AppError::internal)?;
    outcome.unwrap_or_else(|| Err(AppError::internal("work was abandoned while its request waited")))
}
