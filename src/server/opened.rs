//! From a route's `{id}` to its upload and analysis, and work on them off the async threads.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::{App, AppError, Result};
use crate::analysis::Analysis;
use crate::store::Upload;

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

/// The snapshot that the route's `{id}` names.
pub struct Opened {
    pub upload: Upload,
    pub analysis: Arc<Analysis>,
}

impl Opened {
    /// For an id from elsewhere than the path. A run's id stands for its worst rank.
    pub async fn load(app: &App, id: &str) -> Result<Self> {
        let upload = app.store.snapshot(app.store.upload(id).await?).await?;
        Ok(Self { analysis: app.store.analysis(&upload).await?, upload })
    }
}

impl FromRequestParts<App> for Opened {
    type Rejection = AppError;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self> {
        Self::load(app, &path_id(request).await?).await
    }
}

/// The row alone, for a route that needs no analysis.
impl FromRequestParts<App> for Upload {
    type Rejection = AppError;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self> {
        Ok(app.store.upload(&path_id(request).await?).await?)
    }
}

async fn path_id(request: &mut Parts) -> Result<String> {
    #[derive(Deserialize)]
    struct Params {
        id: String,
    }
    let Path(Params { id }) = Path::from_request_parts(request, &()).await.map_err(AppError::bad_request)?;
    Ok(id)
}
