//! A run's page and report: a bar for each rank, and the way to the worst one.

use askama::Template;
use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::bar::Bar;
use super::{App, AppError, Result, Routes, Site, html};
use crate::model::Bytes;
use crate::render::{RankReport, RunReport};
use crate::store::Upload;

pub fn routes() -> Routes {
    Routes::new()
        .route("/r/{id}", get(page))
        .route("/r/{id}/peak", get(worst_peak))
        .routes(routes!(run_report))
}

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    site: Site,
    upload: Upload,
    run: RunReport,
}

async fn page(State(app): State<App>, site: Site, upload: Upload) -> Result<Response> {
    if !upload.is_run() {
        return Ok(site.redirect(upload.route()).into_response());
    }
    Ok(html(&RunPage { run: app.store.run_report(&upload).await?, site, upload }).into_response())
}

async fn worst_peak(State(app): State<App>, site: Site, upload: Upload) -> Result<Redirect> {
    Ok(site.redirect(app.store.snapshot(upload).await?.first_view()))
}

#[derive(Serialize, ToSchema)]
struct UploadedRun {
    #[serde(flatten)]
    upload: Upload,
    #[serde(flatten)]
    run: RunReport,
}

/// The peak of each rank, with the worst and a typical one.
#[utoipa::path(get, path = "/api/v1/runs/{id}", params(("id" = String, Path)), responses((status = OK, body = UploadedRun)))]
async fn run_report(State(app): State<App>, upload: Upload) -> Result<Json<UploadedRun>> {
    if !upload.is_run() {
        return Err(AppError::not_found("This id is a single snapshot's, not a run's."));
    }
    Ok(Json(UploadedRun { run: app.store.run_report(&upload).await?, upload }))
}

impl RunPage {
    fn link(&self, rank: &RankReport, view: &str) -> String {
        self.site.path(format_args!("/s/{}/{view}", id(rank)))
    }

    fn typical(&self) -> Option<&RankReport> {
        self.run.typical.map(|index| &self.run.ranks[index])
    }

    /// A rank beside the typical one, unless it is that one.
    fn comparison(&self, rank: &RankReport) -> Option<String> {
        let typical = self.typical().filter(|typical| typical.id != rank.id)?;
        Some(self.site.path(format_args!("/compare?s={}&s={}", id(typical), id(rank))))
    }

    fn bar(&self, rank: &RankReport) -> Bar {
        Bar::new(&rank.peak, self.run.ranks.iter().map(|rank| rank.peak.peak_bytes).max().unwrap_or(0))
    }

    /// The class and title of every category that some rank has.
    fn legend(&self) -> IndexMap<String, String> {
        let parts = self.run.ranks.iter().flat_map(|rank| Bar::new(&rank.peak, 0).parts);
        parts.map(|part| (part.class, part.title)).collect()
    }
}

fn id(rank: &RankReport) -> &str {
    rank.id.as_deref().unwrap_or_default()
}
