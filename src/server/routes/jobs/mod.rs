//! The list of jobs, and a job's history as a page and as JSON. Only the catalogue is asked, never a file.

mod chart;
mod page;

use askama::Template;
use axum::Json;
use axum::extract::{Path, State};
use axum::response::Html;
use axum::routing::get;
use serde::Deserialize;
use utoipa_axum::routes;

use crate::history::History;
use crate::server::site::job_route;
use crate::server::{App, AppError, Result, Routes, Site, html};
use crate::store::JobEntry;

/// A slash in a name is `%2F` in our links. People type it as it is, and some proxies decode it.
pub fn routes() -> Routes {
    Routes::new()
        .route("/jobs", get(list))
        .route("/jobs/{*name}", get(page::page))
        .routes(routes!(history))
        .route("/api/v1/jobs/{name}/{*rest}", get(history))
}

#[derive(Template)]
#[template(path = "jobs.html")]
struct JobsPage {
    site: Site,
    jobs: Vec<JobEntry>,
}

async fn list(State(app): State<App>, site: Site) -> Result<Html<String>> {
    html(&JobsPage { site, jobs: app.store.catalogue().jobs().await? })
}

impl JobsPage {
    fn link(&self, job: &JobEntry) -> String {
        self.site.path(job_route(&job.name))
    }
}

#[derive(Deserialize)]
struct Name {
    name: String,
    rest: Option<String>,
}

/// The peak of each listed upload of a job, with the jumps marked.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = History))
)]
async fn history(State(app): State<App>, Path(Name { name, rest }): Path<Name>) -> Result<Json<History>> {
    let name = rest.into_iter().fold(name, |name, rest| format!("{name}/{rest}"));
    app.store.catalogue().history(&name).await?.map(Json).ok_or_else(no_such_job)
}

fn no_such_job() -> AppError {
    AppError::not_found(
        "No listed upload names this job. Check its spelling, or add one with `vramscope upload FILE --job NAME`.",
    )
}
