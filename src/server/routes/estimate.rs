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
use crate::estimate::{BlockKind, During, EstimateForm, EstimateReport, Recipe, Verdict};
use crate::model::Bytes;
use crate::server::widgets::bar::Bar;
use crate::server::{AppError, Result, Routes, Site, html};
use crate::text::{FieldError, capitalised, short_count};
use crate::training::{Optimizer, WeightType};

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
        (Ok(plan), Ok(capacity)) => Ok(EstimateReport::new(&plan, capacity)),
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
    // The form has no field for `bytes`, so it shows the recipe that those stand for.
    if let Some(report) = &report
        && values.remove("bytes").is_some()
    {
        values.insert("precision".to_owned(), flag_value(&report.precision));
        values.extend(report.weights.map(|weights| ("weights".to_owned(), flag_value(&weights))));
    }
    html(&EstimatePage { site, values, errors, report })
}

fn parse<T: DeserializeOwned>(values: &HashMap<String, String>) -> Result<T> {
    let query = serde_urlencoded::to_string(values).map_err(AppError::internal)?;
    serde_urlencoded::from_str(&query).map_err(AppError::bad_request)
}

fn flag_value(choice: &impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

fn choices<T: ValueEnum + Copy>(title: fn(T) -> &'static str) -> Vec<(String, String)> {
    T::value_variants().iter().map(|&choice| (flag_value(&choice), title(choice).to_owned())).collect()
}

fn block_title(kind: BlockKind) -> &'static str {
    match kind {
        BlockKind::Llama => "Gated",
        BlockKind::Gpt => "Plain",
    }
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
        let is_shown_here = |field| field == key || (field, key) == ("bytes", "precision");
        self.errors.iter().find(|error| is_shown_here(error.field)).map_or("", |error| &error.message)
    }

    /// What an empty field stands for, where the config or the other fields decide that.
    fn implied(&self, key: &str) -> Option<String> {
        let report = self.report.as_ref().filter(|_| self.value(key).is_empty())?;
        let shape = report.shape.as_ref();
        Some(match key {
            "precision" => report.precision.title().to_owned(),
            "weights" => report.weights?.title().to_owned(),
            "parameters" => short_count(report.parameters as f64),
            "layers" => match shape?.decoder_layers {
                Some(decoder_layers) => format!("{} + {decoder_layers}", shape?.layers),
                None => shape?.layers.to_string(),
            },
            "hidden" => shape?.hidden.to_string(),
            "intermediate" => shape?.intermediate.to_string(),
            "heads" => shape?.heads.to_string(),
            "kv_heads" => shape?.kv_heads.to_string(),
            "vocabulary" => shape?.vocabulary.to_string(),
            "block" => block_title(shape?.block).to_owned(),
            "tied" => if shape?.tied { "Tied" } else { "Separate" }.to_owned(),
            _ => return None,
        })
    }

    /// What was read from the config, beside the sizes that have fields.
    fn reading(&self) -> Option<String> {
        let report = self.report.as_ref()?;
        let experts = report.shape.as_ref()?.experts.map(|count| format!(" with {count} experts"));
        Some(format!("Read as {}{}", report.architecture.as_ref()?, experts.unwrap_or_default()))
    }

    /// The values and names of a select's options. The first is the default.
    fn options(&self, key: &str) -> Vec<(String, String)> {
        let pair = |value: &str, name: &str| (value.to_owned(), name.to_owned());
        let (default, others) = match key {
            "optimizer" => {
                let others = choices(Optimizer::title).into_iter().rev();
                let default = Optimizer::default().title();
                (default, others.filter(|(_, name)| name != default).collect())
            }
            "precision" => ("Auto", choices(Recipe::title)),
            "weights" => ("Auto", choices(WeightType::title)),
            "block" => ("Auto", choices(block_title)),
            "tied" => ("Auto", vec![pair("true", "Tied")]),
            "zero_stage" => ("3 (auto)", ["1", "2", "3"].map(|stage| pair(stage, stage)).to_vec()),
            _ => ("None", GPUS.iter().map(|gpu| pair(gpu.key, gpu.name)).collect()),
        };
        let default =
            self.implied(key).map_or(default.to_owned(), |name| format!("{} (auto)", capitalised(&name)));
        std::iter::once((String::new(), default)).chain(others).collect()
    }

    fn tone(report: &EstimateReport) -> &'static str {
        match report.verdict {
            Some(Verdict::Fits) => "good",
            Some(Verdict::DoesNotFit) => "error",
            Some(Verdict::Tight | Verdict::Unknown) | None => "warning",
        }
    }

    fn phases(report: &EstimateReport) -> Vec<PhaseBar> {
        let EstimateReport { terms, peak_phase, peak_bytes, .. } = report;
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
            _ => During::PHASES.map(|phase| (phase, phase.title())).to_vec(),
        };
        phases.iter().map(phase_bar).collect()
    }
}
