//! Taking files in: raw or multipart, from a script, the page's scripts or a plain form.

use axum::Json;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::error::wants_page;
use super::{App, AppError, Result, Routes, Site};
use crate::store::{Intake, Kind, Labels, Receipt, Rejected, StoreError, Submission};

/// The limit on every body but a file's.
pub const MAX_FORM_BYTES: usize = 64 * 1024;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(upload)).layer(DefaultBodyLimit::disable())
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UploadQuery {
    /// The file's name, for a raw body.
    pub name: Option<String>,
    pub title: Option<String>,
    /// Separated by commas.
    pub tags: Option<String>,
    pub note: Option<String>,
    /// Keeps the upload out of the library.
    pub unlisted: Option<bool>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Created {
    pub id: String,
    pub kind: Kind,
    pub url: String,
    /// For a run, the peak of its worst rank.
    pub peak_url: String,
    pub delete_token: String,
    /// The snapshots that this request added.
    pub snapshot_ids: Vec<String>,
    /// The files of this request that could not be read, if others could.
    pub rejected: Vec<Rejected>,
}

/// Stores one snapshot, or several as a run. The answer comes once the files are safely stored.
#[utoipa::path(
    post,
    path = "/api/v1/snapshots",
    params(UploadQuery),
    request_body(description = "The file", content(("application/octet-stream"), ("multipart/form-data"))),
    responses((status = CREATED, body = Created)),
)]
async fn upload(
    State(app): State<App>,
    site: Site,
    Query(query): Query<UploadQuery>,
    request: Request,
) -> Result<Response> {
    let wants_page = wants_page(request.headers());
    app.store.check_size(stated_length(request.headers()))?;
    let tags = query.tags.map(|tags| tags.split(',').map(str::to_owned).collect());
    let labels = Labels { title: query.title, tags, note: query.note, unlisted: query.unlisted };
    let mut intake = app.store.intake(Submission { labels, ..Submission::default() })?;
    if is_multipart(request.headers()) {
        add_parts(&mut intake, request).await?;
    } else {
        let chunks = request.into_body().into_data_stream().map_err(|_| StoreError::Interrupted);
        intake.add(&query.name.unwrap_or_default(), chunks).await?;
    }
    let created = Created::new(&site, intake.finish().await?);
    if wants_page {
        return Ok(site.redirect(format_args!("/s/{}/peak", created.id)).into_response());
    }
    Ok((StatusCode::CREATED, [(header::LOCATION, created.url.clone())], Json(created)).into_response())
}

async fn add_parts(intake: &mut Intake, request: Request) -> Result<()> {
    let mut parts = Multipart::from_request(request, &()).await.map_err(AppError::bad_request)?;
    while let Some(part) = parts.next_field().await.map_err(|_| StoreError::Interrupted)? {
        // A form without a chosen file sends a part with an empty name.
        if let Some(name) = part.file_name().filter(|name| !name.is_empty()).map(str::to_owned) {
            intake.add(&name, part.map_err(|_| StoreError::Interrupted)).await?;
        }
    }
    Ok(())
}

fn is_multipart(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/form-data"))
}

fn stated_length(headers: &HeaderMap) -> u64 {
    headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0)
}

impl Created {
    fn new(site: &Site, receipt: Receipt) -> Self {
        let Receipt { upload, delete_token, snapshot_ids, rejected } = receipt;
        let url = site.url(format_args!("/s/{}", upload.id));
        Self {
            peak_url: format!("{url}/peak"),
            url,
            id: upload.id,
            kind: upload.kind,
            delete_token: delete_token.reveal().to_owned(),
            snapshot_ids,
            rejected,
        }
    }
}
