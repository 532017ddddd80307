//! Taking files in: raw or multipart, from a script, the page's scripts or a plain form.

mod announce;
mod multipart;
mod progress;
mod query;

use axum::Json;
use axum::extract::{DefaultBodyLimit, Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

pub use announce::Announcement;
pub use query::UploadQuery;

use crate::ranks::Rejected;
use crate::server::access::DELETE_TOKEN_HEADER;
use crate::server::headers::{header_text, wants_page};
use crate::server::site::job_route;
use crate::server::{App, AppError, Result, Routes, Site, body};
use crate::store::{Kind, Receipt, RunChoice, Secret, Submission, Upload};

pub const RUN_HEADER: &str = "vramscope-run";
/// The key is also the run's delete token, so it must not be easy to guess.
const MIN_RUN_KEY_CHARS: usize = 16;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(upload))
        .layer(DefaultBodyLimit::disable())
        .merge(progress::routes())
        .merge(announce::routes())
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Created {
    pub id: String,
    pub kind: Kind,
    pub url: String,
    /// For a run, it leads to the peak of the worst rank.
    pub peak_url: String,
    /// The history that it is now a point of.
    pub job_url: Option<String>,
    pub delete_token: String,
    /// The snapshots that this request added.
    pub snapshot_ids: Vec<String>,
    /// The files of this request that could not be read, if others could.
    pub rejected: Vec<Rejected>,
}

impl Created {
    pub fn is_run(&self) -> bool {
        self.kind == Kind::Run
    }

    fn new(site: &Site, receipt: Receipt) -> Self {
        let Receipt { upload, delete_token, snapshot_ids, rejected } = receipt;
        let url = site.url(upload.route());
        Self {
            peak_url: format!("{url}/peak"),
            url,
            job_url: upload.has_point().then(|| site.url(job_route(&upload.job))),
            id: upload.id,
            kind: upload.kind,
            delete_token: delete_token.reveal().to_owned(),
            snapshot_ids,
            rejected,
        }
    }
}

/// Stores a snapshot. Several files, or an archive of them, make a run.
///
/// The answer comes once the files are safely stored. With `Accept: text/plain` it is the peak's link alone.
#[utoipa::path(
    post,
    path = "/api/v1/snapshots",
    params(
        UploadQuery,
        ("Vramscope-Run" = Option<String>, Header, description = "A random key: all uploads with it join one run"),
    ),
    request_body(description = "The file", content(("application/octet-stream"), ("multipart/form-data"))),
    responses((status = CREATED, body = Created, headers(("Vramscope-Delete-Token" = String)))),
)]
async fn upload(
    State(app): State<App>,
    site: Site,
    Query(mut query): Query<UploadQuery>,
    request: Request,
) -> Result<Response> {
    let headers = request.headers().clone();
    let stated_length = header_text(&headers, header::CONTENT_LENGTH).and_then(|length| length.parse().ok());
    app.store.check_size(stated_length.unwrap_or(0))?;
    query.labels().checked()?;

    let run = match query.run.take() {
        Some(id) => {
            let run = Some(app.store.upload(&id).await?).filter(Upload::is_run);
            site.check_owner(&run.ok_or_else(|| AppError::bad_request("`run` takes the id of a run."))?)?;
            RunChoice::Existing(id)
        }
        None => RunChoice::Keyed { restarts: query.attempt },
    };
    let submission = Submission {
        run_key: run_key(&headers)?,
        run,
        rank_count: query.ranks,
        run_name: query.run_name.take(),
        ..site.submission()
    };
    if let Some(key) = query.progress.take() {
        app.progress.follow(key, &submission.progress);
    }
    let mut intake = app.store.intake(submission)?;
    let is_form = header_text(&headers, header::CONTENT_TYPE)
        .is_some_and(|kind| kind.starts_with("multipart/form-data"));
    if is_form {
        multipart::read(request, &mut intake, &mut query).await?;
    } else {
        let chunks = request.into_body().into_data_stream().map_err(body::failure);
        intake.add(query.name.as_deref().unwrap_or_default(), chunks).await?;
    }
    let receipt = intake.finish(query.labels()).await?;
    tracing::info!(
        files = receipt.snapshot_ids.len(),
        rejected = receipt.rejected.len(),
        user = site.viewer.owner.user,
        "stored"
    );

    if is_form && wants_page(&headers) {
        return Ok(site.redirect(receipt.upload.route()).into_response());
    }
    Ok(answer(&headers, Created::new(&site, receipt)))
}

fn run_key(headers: &HeaderMap) -> Result<Option<Secret>> {
    match header_text(headers, RUN_HEADER) {
        Some(key) if key.len() < MIN_RUN_KEY_CHARS => Err(AppError::bad_request(format!(
            "A run's key needs at least {MIN_RUN_KEY_CHARS} random characters."
        ))),
        key => Ok(key.map(Secret::from)),
    }
}

fn answer(headers: &HeaderMap, created: Created) -> Response {
    let own_headers =
        [("location", created.url.clone()), (DELETE_TOKEN_HEADER, created.delete_token.clone())];
    if header_text(headers, header::ACCEPT) == Some("text/plain") {
        (StatusCode::CREATED, own_headers, created.peak_url + "\n").into_response()
    } else {
        (StatusCode::CREATED, own_headers, Json(created)).into_response()
    }
}
