//! Each export as a download, and the file as it was uploaded.

use std::io;

use axum::body::Body;
use axum::extract::{Path, Query, RawQuery, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use url::Url;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::stream;
use crate::analysis::DeviceView;
use crate::explore::chart::Scale;
use crate::explore::view::{View, event_of};
use crate::export::picture::Look;
use crate::export::{Export, Format};
use crate::memory::{Need, Work};
use crate::model::{DeviceId, Moment};
use crate::server::opened::device_of;
use crate::server::{App, AppError, Opened, Result, Routes, Site, compute};
use crate::store::Upload;

/// What snapshots and their containers are usually called.
const ENDINGS: [&str; 9] = [".gz", ".zst", ".zip", ".tar", ".pickle", ".pkl", ".json", ".html", ".raw"];

pub fn routes() -> Routes {
    Routes::new().routes(routes!(export)).routes(routes!(original))
}

#[derive(Deserialize)]
struct Target {
    format: Format,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Privacy {
    /// For `pickle`: leave out the folders of paths, and free text that could hold one.
    #[serde(default)]
    blank_paths: bool,
}

/// One device as `vramscope export` writes it. The page's query string selects the device, zoom and search.
#[utoipa::path(
    get,
    path = "/api/v1/snapshots/{id}/export/{format}",
    params(("id" = String, Path), ("format" = inline(Format), Path), Privacy, Look),
    responses((status = OK, description = "The file, as an attachment"))
)]
async fn export(
    site: Site,
    Path(Target { format }): Path<Target>,
    Query(view): Query<View>,
    Query(look): Query<Look>,
    Query(privacy): Query<Privacy>,
    RawQuery(query): RawQuery,
    Opened { upload, analysis }: Opened,
) -> Result<Response> {
    let blanks_paths = privacy.blank_paths;
    if blanks_paths && format != Format::Pickle {
        return Err(AppError::bad_request("Only the pickle format can blank paths."));
    }
    let mut link = Url::parse(&site.url(format_args!("/s/{}", upload.id))).ok();
    link.iter_mut().for_each(|link| link.set_query(query.as_deref()));
    let title = upload.label().to_owned();
    let (name, analysis, view) = compute(analysis.need(Work::View), move || {
        Ok((file_name(&upload.name, device_of(&analysis, &view)?, &view, format), analysis, view))
    })
    .await?;
    let body = stream::body(analysis.need(Work::Export), move |out| {
        let device = view.device(&analysis).ok_or(io::ErrorKind::NotFound)?;
        Export { device, view: &view, title: &title, link: link.as_ref(), look, blanks_paths }
            .write(format, out)
    });
    Ok(attachment(&name, format.file_type().1, body.await?))
}

/// The bytes that were uploaded.
#[utoipa::path(
    get,
    path = "/api/v1/snapshots/{id}/original",
    params(("id" = String, Path)),
    responses((status = OK, description = "The file, as an attachment"))
)]
async fn original(State(app): State<App>, upload: Upload) -> Result<Response> {
    if upload.is_run() {
        return Err(AppError::not_found("A run has no one file. Download each of its snapshots."));
    }
    let mut file = app.store.original(&upload).await?;
    let body = stream::body(Need::default(), move |out| io::copy(&mut file, out).map(drop)).await?;
    Ok(attachment(&upload.name, "application/octet-stream", body))
}

/// Such as `run.gpu1.events-200-900.csv`. It never equals the upload's own name.
fn file_name(upload_name: &str, device: DeviceView, view: &View, format: Format) -> String {
    let stem = ENDINGS.iter().fold(upload_name, |name, ending| name.strip_suffix(ending).unwrap_or(name));
    let id = device.device.id;
    let place = if id == DeviceId::HOST { "host".to_owned() } else { format!("gpu{}", id.0) };
    let window = Scale::new(device, view).moments();
    let range = if window == (Moment::START..=device.timeline.end) {
        String::new()
    } else {
        format!(".events-{}-{}", event_of(*window.start()).max(0), event_of(*window.end()).max(0))
    };
    format!("{stem}.{place}{range}.{}", format.file_type().0)
}

/// The name goes twice: as plain letters for `curl -OJ`, and whole for browsers.
fn attachment(name: &str, media_type: &'static str, body: Body) -> Response {
    let plain = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"-.".contains(letter), "_");
    let whole = utf8_percent_encode(name, NON_ALPHANUMERIC);
    let disposition = format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{whole}");
    ([(CONTENT_TYPE, media_type.to_owned()), (CONTENT_DISPOSITION, disposition)], body).into_response()
}
