//! `chart.svg` and `chart.png`, which link previews and bug reports embed.

use axum::extract::Query;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;

use crate::render::picture::{Look, Picture};
use crate::render::view::View;
use crate::server::opened::device_of;
use crate::server::{AppError, Opened, Result, Routes, compute};

pub fn routes() -> Routes {
    Routes::new().route("/s/{id}/chart.svg", get(svg)).route("/s/{id}/chart.png", get(png))
}

async fn svg(
    opened: Opened,
    Query(view): Query<View>,
    Query(look): Query<Look>,
) -> Result<impl IntoResponse> {
    let text = compute(move || picture(&opened, &view, look)?.svg().map_err(AppError::internal)).await?;
    Ok(([(CONTENT_TYPE, "image/svg+xml")], text))
}

async fn png(
    opened: Opened,
    Query(view): Query<View>,
    Query(look): Query<Look>,
) -> Result<impl IntoResponse> {
    let bytes = compute(move || picture(&opened, &view, look)?.png().map_err(AppError::internal)).await?;
    Ok(([(CONTENT_TYPE, "image/png")], bytes))
}

fn picture(Opened { upload, analysis }: &Opened, view: &View, look: Look) -> Result<Picture> {
    Ok(Picture::new(device_of(analysis, view)?, view, Some(upload.label()), look))
}
