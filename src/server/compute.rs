//! Work off the async threads.

use std::num::NonZero;
use std::sync::LazyLock;

use tokio::sync::Semaphore;

use super::{AppError, Result};

/// More than one a core, so that a long export does not hold up everybody's charts.
const COMPUTATIONS_PER_CORE: usize = 4;

static COMPUTATIONS: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(COMPUTATIONS_PER_CORE * std::thread::available_parallelism().map_or(1, NonZero::get))
});

/// Runs work that takes more than a moment. A request that is dropped while it waits costs nothing.
pub async fn compute<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let turn = COMPUTATIONS.acquire().await.map_err(AppError::internal)?;
    let work = move || {
        let _turn = turn;
        work()
    };
    tokio::task::spawn_blocking(work).await.map_err(AppError::internal)?
}
