//! A snapshot's report.

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::memory::Work;
use crate::report::Report;
use crate::server::{Opened, Result, Routes, compute};
use crate::store::Upload;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(report))
}

#[derive(Serialize, ToSchema)]
struct UploadReport {
    #[serde(flatten)]
    upload: Upload,
    #[serde(flatten)]
    report: Report,
}

/// The report of `vramscope report --format json`, with the upload's name, date and labels.
#[utoipa::path(get, path = "/api/v1/snapshots/{id}", params(("id" = String, Path)), responses((status = OK, body = UploadReport)))]
async fn report(Opened { upload, analysis }: Opened) -> Result<Json<UploadReport>> {
    compute(analysis.need(Work::View), move || {
        Ok(Json(UploadReport { upload, report: Report::new(&analysis) }))
    })
    .await
}
