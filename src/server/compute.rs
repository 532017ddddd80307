//! Work off the async threads.

use std::num::NonZero;
use std::sync::LazyLock;

use tokio::sync::Semaphore;

use super::{AppError, Result};
use crate::interrupt::interruptible;
use crate::memory::Need;

/// More than one a core, so that a long export does not hold up everybody's charts.
const COMPUTATIONS_PER_CORE: usize = 4;

static COMPUTATIONS: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(COMPUTATIONS_PER_CORE * std::thread::available_parallelism().map_or(1, NonZero::get))
});

/// Runs work that takes more than a moment, once its memory is free. It stops if its request is dropped.
pub async fn compute<T: Send + 'static>(
    need: Need,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let lease = need.lease().await?;
    let turn = COMPUTATIONS.acquire().await.map_err(AppError::internal)?;
    let (_interest, work) = interruptible(move || {
        let _held = (lease, turn);
        work()
    });
    let outcome = tokio::task::spawn_blocking(work).await.map_err(AppError::internal)?;
    outcome.unwrap_or_else(|| Err(AppError::internal("work was abandoned while its request waited")))
}
