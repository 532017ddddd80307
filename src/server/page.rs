//! The snapshot page.

use askama::Template;
use axum::response::Html;
use axum::routing::get;

use super::{Opened, Result, Routes, Site, compute, html};
use crate::render::Report;
use crate::store::Upload;

pub fn routes() -> Routes {
    Routes::new().route("/s/{id}", get(page)).route("/s/{id}/peak", get(page))
}

#[derive(Template)]
#[template(path = "snapshot.html")]
struct SnapshotPage {
    site: Site,
    upload: Upload,
    report: Report,
}

async fn page(site: Site, Opened { upload, analysis }: Opened) -> Result<Html<String>> {
    compute(move || html(&SnapshotPage { site, upload, report: Report::new(&analysis) })).await
}
