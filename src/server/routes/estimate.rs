//! The estimator, as a page and as JSON. The whole form is the query string, so an estimate is a link.

use std::collections::HashMap;

use askama::Template;
use axum::Json;
use axum::extract::Query;
use axum::response::Html;
use axum::routing::get;
use clap::ValueEnum;
use serde::de::DeserializeOwned;
use utoipa_axum::routes;

use crate::capacity::{CapacityChoice, GPUS};
use crate::estimate::{During, Estimate, EstimateForm, EstimateReport};
use crate::model::Bytes;
use crate::server::widgets::bar::Bar;
use crate::server::{AppError, Result, Routes, Site, html};
use crate::text::FieldError;
use crate::training::Optimizer;

/// What the page shows before anything is typed.
const EXAMPLE: [(&str, &str); 1] = [("parameters", "1.5B")];
/// The capacity is drawn only where the bars would keep this part of their room.
const SHORTEST_BAR_SHARE: f64 = 0.2;

pub fn routes() -> Routes {
    Routes::new().route("/estimate", get(page)).routes(routes!(estimate))
}

/// What `vramscope estimate --format json` prints. The query's keys are its flags, and `config` is the file's text.
#[utoipa::path(get, path = "/api/v1/estimate", params(EstimateForm, CapacityChoice), responses((status = OK, body = EstimateReport)))]
async fn estimate(
    Query(form): Query<EstimateForm>,
    Query(capacity): Query<CapacityChoice>,
) -> Result<Json<EstimateReport>> {
    Ok(Json(report(&form, &capacity).map_err(|mut errors| errors.swap_remove(0))?))
}

fn report(
    form: &EstimateForm,
    capacity: &CapacityChoice,
) -> std::result::Result<EstimateReport, Vec<FieldError>> {
    match (form.plan(), capacity.resolve()) {
        (Ok(plan), Ok(capacity)) => Ok(EstimateReport::new(Estimate::new(&plan), capacity)),
        (plan, capacity) => Err(plan.err().into_iter().flatten().chain(capacity.err()).collect()),
    }
}

#[derive(Template)]
#[template(path = "estimate.html")]
struct EstimatePage {
    site: Site,
    /// The fields as they were typed.
    values: HashMap<String, String>,
    errors: Vec<FieldError>,
    report: Option<EstimateReport>,
}

async fn page(site: Site, Query(mut values): Query<HashMap<String, String>>) -> Result<Html<String>> {
    if values.is_empty() {
        values.extend(EXAMPLE.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }
    values.retain(|_, value| !value.is_empty());
    let (report, errors) = match report(&parse(&values)?, &parse(&values)?) {
        Ok(report) => (Some(report), Vec::new()),
        Err(errors) => (None, errors),
    };
    html(&EstimatePage { site, values, errors, report })
}

fn parse<T: DeserializeOwned>(values: &HashMap<String, String>) -> Result<T> {
    let query = serde_urlencoded::to_string(values).map_err(AppError::internal)?;
    serde_urlencoded::from_str(&query).map_err(AppError::bad_request)
}

/// All that is alive in one phase.
struct PhaseBar {
    title: &'static str,
    is_peak: bool,
    bar: Bar,
}

impl EstimatePage {
    fn value(&self, key: &str) -> &str {
        self.values.get(key).map_or("", String::as_str)
    }

    fn error(&self, key: &str) -> &str {
        self.errors.iter().find(|error| error.field == key).map_or("", |error| &error.message)
    }

    /// The values and names of a select's options. The first is the default.
    fn options(&self, key: &str) -> Vec<(String, &'static str)> {
        let optimizer = |optimizer: &Optimizer| {
            Some((optimizer.to_possible_value()?.get_name().to_owned(), optimizer.title()))
        };
        let (default, others): (_, Vec<_>) = match key {
            "optimizer" => {
                let others =
                    Optimizer::value_variants().iter().filter(|&&other| other != Optimizer::default());
                (Optimizer::default().title(), others.rev().filter_map(optimizer).collect())
            }
            "block" => (
                "Default",
                vec![("llama".into(), "Gated, as in Llama"), ("gpt".into(), "Plain, as in GPT-2")],
            ),
            _ => ("None", GPUS.iter().map(|gpu| (gpu.key.to_owned(), gpu.name)).collect()),
        };
        std::iter::once((String::new(), default)).chain(others).collect()
    }

    fn phases(report: &EstimateReport) -> Vec<PhaseBar> {
        let Estimate { terms, peak_phase, peak_bytes, .. } = &report.estimate;
        let usable_bytes = report.capacity.map(|capacity| capacity.usable_bytes);
        let limit_bytes =
            usable_bytes.filter(|&bytes| *peak_bytes as f64 >= bytes as f64 * SHORTEST_BAR_SHARE);
        let phase_bar = |&(phase, title): &(During, _)| {
            let mut bar = Bar::empty(limit_bytes.unwrap_or(0).max(*peak_bytes)).with_limit(limit_bytes);
            for term in terms.iter().filter(|term| [During::Always, phase].contains(&term.during)) {
                bar.push(format!("category-{}", term.category), term.title, term.bytes);
            }
            PhaseBar { title, is_peak: phase == *peak_phase, bar }
        };
        let phases = match peak_phase {
            During::Always => vec![(During::Always, "Inference")],
            _ => [During::Backward, During::Optimizer].map(|phase| (phase, phase.title())).to_vec(),
        };
        phases.iter().map(phase_bar).collect()
    }
}
