//! A run's page and report: a bar for each rank, and the way to the worst one.

use askama::Template;
use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use serde::Serialize;
use serde_json::{Value, json};
use strum::VariantArray;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::compare::Comparison;
use crate::explore::palette;
use crate::model::{Bytes, Category};
use crate::ranks::{NOT_ARRIVED, RankReport, Rejected, RunReport, rank_in_name};
use crate::server::widgets::bar::{Bar, Part};
use crate::server::{App, AppError, Result, Routes, Site, html};
use crate::store::Upload;

/// With more ranks than fit on a screen, the page also shows them side by side.
const OVERVIEW_FROM_RANKS: usize = 17;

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
    highest_bytes: u64,
}

async fn page(State(app): State<App>, site: Site, upload: Upload) -> Result<Response> {
    if !upload.is_run() {
        return Ok(site.redirect(upload.route()).into_response());
    }
    let run = app.store.run_report(&upload).await?;
    let highest_bytes = run.ranks.iter().map(|rank| rank.peak.peak_bytes).max().unwrap_or(0);
    Ok(html(&RunPage { site, upload, run, highest_bytes }).into_response())
}

async fn worst_peak(State(app): State<App>, site: Site, upload: Upload) -> Result<Redirect> {
    Ok(site.redirect(app.store.snapshot(upload).await?.route() + "/peak"))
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
    fn link(&self, rank: &RankReport) -> String {
        self.site.path(format_args!("/s/{}", id(rank)))
    }

    /// What the chart's painter reads of a snapshot page's `Facts`. All of them would take an analysis.
    fn chart_facts(&self) -> Value {
        let label =
            |&category: &Category| json!({"key": category.key(), "colour": palette::of_category(category)});
        let worst = self.run.worst_rank();
        json!({"id": id(worst), "device": worst.peak.device, "labels": Vec::from_iter(Category::VARIANTS.iter().map(label))})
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
        Bar::new(&rank.peak.peak_categories, self.highest_bytes)
    }

    fn legend(&self) -> Vec<Part> {
        Bar::legend(self.run.ranks.iter().map(|rank| &rank.peak.peak_categories))
    }

    /// The files that could hold a snapshot, or with `are_bystanders` the logs and the like.
    fn unread(&self, are_bystanders: bool) -> Vec<&Rejected> {
        let names: Vec<_> = self.run.ranks.iter().map(|rank| &*rank.name).collect();
        // The headline names the ranks that have not arrived.
        let is_said = |file: &Rejected| file.code == NOT_ARRIVED && rank_in_name(&file.name).is_some();
        self.run
            .rejected
            .iter()
            .filter(|file| file.is_bystander(&names) == are_bystanders && !is_said(file))
            .collect()
    }

    /// All files side by side, if they are few and no ranks.
    fn comparison_of_all(&self) -> Option<String> {
        let are_few = (2..=Comparison::MOST_RUNS).contains(&self.run.ranks.len());
        let ids: Vec<_> = self.run.ranks.iter().map(id).collect();
        (are_few && !self.run.has_ranks())
            .then(|| self.site.path(format_args!("/compare?s={}", ids.join("&s="))))
    }

    /// The class and the text of a rank's mark.
    fn remark(&self, rank: &RankReport) -> Option<(&'static str, String)> {
        if rank.peak.ooms > 0 {
            return Some(("error", "Out of memory".to_owned()));
        }
        rank.deviation(self.run.median_peak_bytes).map(|deviation| ("warning", deviation))
    }
}

fn id(rank: &RankReport) -> &str {
    rank.id.as_deref().unwrap_or_default()
}
