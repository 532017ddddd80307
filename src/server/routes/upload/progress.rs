//! The progress of an upload whose answer is still to come.

use std::sync::atomic::Ordering;

use axum::Json;
use axum::extract::{Path, State};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::server::{App, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(progress))
}

#[derive(Serialize, ToSchema)]
struct UploadProgress {
    /// `null` if the upload has ended, or went to another replica.
    analysed_bytes: Option<u64>,
}

/// How much of the upload with this `progress` key has been analysed.
#[utoipa::path(get, path = "/api/v1/progress/{key}", params(("key" = String, Path)), responses((status = OK, body = UploadProgress)))]
async fn progress(State(app): State<App>, Path(key): Path<String>) -> Json<UploadProgress> {
    let analysed_bytes =
        app.progress.find(&key).map(|progress| progress.analysed_bytes.load(Ordering::Relaxed));
    Json(UploadProgress { analysed_bytes })
}
