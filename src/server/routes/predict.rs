//! Predictions for a snapshot: the whole answer for programs, and its parts for the What if tab.

use axum::Json;
use axum::extract::Query;
use axum::routing::get;
use serde::Serialize;
use utoipa_axum::routes;

use super::openapi::page_feed;
use super::panels::Width;
use crate::analysis::DeviceView;
use crate::capacity::{Capacity, CapacityChoice, GPUS, Gpu};
use crate::explore::view::View;
use crate::predict::{Curves, Fit, Forecast, Prediction, PredictionReport, Reserved, Scenario};
use crate::server::opened::device_of;
use crate::server::{Opened, Result, Routes, compute};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(predict))
        .routes(routes!(gpus))
        .merge(part("peak", |question| {
            let forecast = Forecast::new(question.device, question.scenario);
            Peak { prediction: Prediction::new(&forecast), curves: Curves::new(&forecast, question.width) }
        }))
        .merge(part("fit", |question| Fit::new(question.device, question.scenario, question.capacity)))
        .merge(part("allocator", |question| Reserved::new(question.device, question.scenario)))
}

/// What `vramscope predict --format json` prints. The query's keys are its flags.
#[utoipa::path(
    get,
    path = "/api/v1/snapshots/{id}/predict",
    params(("id" = String, Path), ("device" = Option<i32>, Query), Scenario, CapacityChoice),
    responses((status = OK, body = PredictionReport))
)]
async fn predict(
    opened: Opened,
    Query(view): Query<View>,
    Query(scenario): Query<Scenario>,
    Query(capacity): Query<CapacityChoice>,
) -> Result<Json<PredictionReport>> {
    scenario.check()?;
    let capacity = capacity.resolve()?;
    compute(move || Ok(Json(PredictionReport::new(device_of(&opened.analysis, &view)?, &scenario, capacity))))
        .await
}

/// The GPUs that `gpu` can name.
#[utoipa::path(get, path = "/api/v1/gpus", responses((status = OK, body = [Gpu])))]
async fn gpus() -> Json<&'static [Gpu]> {
    Json(GPUS)
}

#[derive(Serialize)]
struct Peak {
    #[serde(flatten)]
    prediction: Prediction,
    curves: Curves,
}

struct Question<'a> {
    device: DeviceView<'a>,
    scenario: &'a Scenario,
    capacity: Option<Capacity>,
    width: usize,
}

/// The tab asks for each part on its own, so that the peak does not wait for the replays.
fn part<Answer: Serialize + Send + 'static>(name: &str, answer: fn(Question) -> Answer) -> Routes {
    let handler = move |opened: Opened,
                        Query(view): Query<View>,
                        Query(scenario): Query<Scenario>,
                        Query(capacity): Query<CapacityChoice>,
                        Query(Width { width })| {
        compute(move || {
            scenario.check()?;
            let (device, capacity) = (device_of(&opened.analysis, &view)?, capacity.resolve()?);
            Ok(Json(answer(Question { device, scenario: &scenario, capacity, width })))
        })
    };
    page_feed(&format!("predict/{name}"), get(handler))
}
