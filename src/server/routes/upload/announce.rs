//! The beginning and the end of a run whose files come in requests of their own.

use axum::Json;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::HeaderMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Created, run_key};
use crate::server::{App, Result, Routes, Site};
use crate::store::{Receipt, RunChoice, Submission, Upload};

/// Room for the most files that a run may have, with long names.
const MAX_BODY_BYTES: usize = 2 << 20;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(announce))
        .routes(routes!(finish))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Announcement {
    /// The `name` of each upload to come.
    pub files: Vec<String>,
    pub run_name: Option<String>,
    pub attempt: Option<u32>,
}

/// Names the files that will be sent with this key. The run is marked as incomplete until all have come.
#[utoipa::path(
    post,
    path = "/api/v1/runs",
    params(("Vramscope-Run" = String, Header, description = "The run's key")),
    request_body = Announcement,
    responses((status = OK, body = Upload)),
)]
async fn announce(
    State(app): State<App>,
    site: Site,
    headers: HeaderMap,
    Json(Announcement { files, run_name, attempt }): Json<Announcement>,
) -> Result<Json<Upload>> {
    let run = RunChoice::Keyed { restarts: attempt };
    let submission = Submission { run_key: run_key(&headers)?, run, run_name, ..site.submission() };
    Ok(Json(app.store.announce(&submission, &files).await?))
}

/// Says that all files were sent. If only one of them was a snapshot, it takes the run's place.
#[utoipa::path(
    post,
    path = "/api/v1/runs/{id}/finish",
    params(("id" = String, Path), ("Vramscope-Delete-Token" = String, Header, description = "The run's key")),
    responses((status = OK, body = Created)),
)]
async fn finish(State(app): State<App>, site: Site, run: Upload) -> Result<Json<Created>> {
    site.check_owner(&run)?;
    let delete_token = site.viewer.owner.token.clone().unwrap_or_else(|| "".into());
    let upload = app.store.catalogue().finish_run(&run.id).await?;
    Ok(Json(Created::new(
        &site,
        Receipt { upload, delete_token, snapshot_ids: Vec::new(), rejected: Vec::new() },
    )))
}
