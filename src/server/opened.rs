//! From a route's `{id}` to its upload and analysis.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use serde::Deserialize;

use super::{App, AppError, Result};
use crate::analysis::{Analysis, DeviceView};
use crate::explore::view::View;
use crate::memory::Admitted;
use crate::model::DeviceId;
use crate::store::Upload;

/// The snapshot that the route's `{id}` names.
pub struct Opened {
    pub upload: Upload,
    pub analysis: Arc<Admitted>,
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

/// The device that the view names.
pub fn device_of<'a>(analysis: &'a Analysis, view: &View) -> Result<DeviceView<'a>> {
    view.device(analysis).ok_or_else(|| {
        let devices: Vec<_> = analysis.devices().map(|device| device.device.id.to_string()).collect();
        let wanted = DeviceId(view.device.unwrap_or_default());
        AppError::not_found(format!(
            "This snapshot holds nothing for {wanted}. It has {}.",
            devices.join(", ")
        ))
    })
}
