//! `chart.svg` and `chart.png`, which link previews and bug reports embed.

use axum::extract::Query;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use utoipa_axum::routes;

use crate::explore::view::View;
use crate::export::picture::{Look, Picture};
use crate::memory::Work;
use crate::server::opened::device_of;
use crate::server::{AppError, Opened, Result, Routes, compute};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(svg)).routes(routes!(png))
}

/// The chart as an SVG. The page's query string selects the view.
#[utoipa::path(
    get,
    path = "/s/{id}/chart.svg",
    params(("id" = String, Path), Look),
    responses((status = OK, description = "The picture", content_type = "image/svg+xml"))
)]
async fn svg(
    opened: Opened,
    Query(view): Query<View>,
    Query(look): Query<Look>,
) -> Result<impl IntoResponse> {
    let text = compute(opened.analysis.need(Work::View), move || {
        picture(&opened, &view, look)?.svg().map_err(AppError::internal)
    })
    .await?;
    Ok(([(CONTENT_TYPE, "image/svg+xml")], text))
}

/// The chart as a PNG. The page's query string selects the view.
#[utoipa::path(
    get,
    path = "/s/{id}/chart.png",
    params(("id" = String, Path), Look),
    responses((status = OK, description = "The picture", content_type = "image/png"))
)]
async fn png(
    opened: Opened,
    Query(view): Query<View>,
    Query(look): Query<Look>,
) -> Result<impl IntoResponse> {
    let bytes = compute(opened.analysis.need(Work::View), move || {
        picture(&opened, &view, look)?.png().map_err(AppError::internal)
    })
    .await?;
    Ok(([(CONTENT_TYPE, "image/png")], bytes))
}

fn picture(Opened { upload, analysis }: &Opened, view: &View, look: Look) -> Result<Picture> {
    Ok(Picture::new(device_of(analysis, view)?, view, Some(upload.label()), look))
}
