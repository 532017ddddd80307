//! Predictions for a snapshot: the whole answer for programs, and its parts for the What if tab.

use axum::Json;
use axum::extract::Query;
use axum::http::Uri;
use axum::routing::get;
use serde::{Deserialize, Serialize};
use utoipa_axum::routes;

use super::openapi::page_feed;
use super::panels::Width;
use crate::analysis::DeviceView;
use crate::capacity::{Capacity, CapacityChoice, GPUS, Gpu};
use crate::explore::view::View;
use crate::memory::Work;
use crate::predict::{AllocatorAnswer, FitAnswer, PeakAnswer, PredictionReport, RecordedAnswer, Scenario};
use crate::server::answers::remembered;
use crate::server::opened::device_of;
use crate::server::{Opened, Result, Routes, compute};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(predict))
        .routes(routes!(gpus))
        .merge(part("recorded", |asked| RecordedAnswer::new(asked.device)))
        .merge(part("peak", |asked| PeakAnswer::new(asked.device, asked.scenario, asked.width)))
        .merge(part("fit", |asked| {
            FitAnswer::new(asked.device, asked.scenario, asked.capacity, asked.recorded_batch)
        }))
        .merge(part("allocator", |asked| AllocatorAnswer::new(asked.device, asked.scenario)))
}

/// What `vramscope predict --format json` prints. The query's keys are its flags.
#[utoipa::path(
    get,
    path = "/api/v1/snapshots/{id}/predict",
    params(("id" = String, Path), ("device" = Option<i32>, Query), ("recorded_batch" = Option<u32>, Query), Scenario, CapacityChoice),
    responses((status = OK, body = PredictionReport))
)]
async fn predict(
    opened: Opened,
    Query(view): Query<View>,
    Query(scenario): Query<Scenario>,
    Query(capacity): Query<CapacityChoice>,
    Query(Batch { recorded_batch }): Query<Batch>,
) -> Result<Json<PredictionReport>> {
    scenario.check()?;
    let capacity = capacity.resolve()?;
    compute(opened.analysis.need(Work::Prediction), move || {
        Ok(Json(PredictionReport::new(
            device_of(&opened.analysis, &view)?,
            &scenario,
            capacity,
            recorded_batch,
        )))
    })
    .await
}

/// The GPUs that `gpu` can name.
#[utoipa::path(get, path = "/api/v1/gpus", responses((status = OK, body = [Gpu])))]
async fn gpus() -> Json<&'static [Gpu]> {
    Json(GPUS)
}

#[derive(Deserialize)]
struct Batch {
    recorded_batch: Option<u32>,
}

struct Question<'a> {
    device: DeviceView<'a>,
    scenario: &'a Scenario,
    capacity: Option<Capacity>,
    width: usize,
    recorded_batch: Option<u32>,
}

/// The tab asks for each part on its own, so that the peak does not wait for the replays.
fn part<Answer: Serialize + Send + 'static>(name: &str, answer: fn(Question) -> Answer) -> Routes {
    let handler = move |opened: Opened,
                        uri: Uri,
                        Query(view): Query<View>,
                        Query(scenario): Query<Scenario>,
                        Query(capacity): Query<CapacityChoice>,
                        Query(Width { width }),
                        Query(Batch { recorded_batch })| {
        compute(opened.analysis.need(Work::Prediction), move || {
            scenario.check()?;
            let (device, capacity) = (device_of(&opened.analysis, &view)?, capacity.resolve()?);
            remembered(device, uri, || {
                answer(Question { device, scenario: &scenario, capacity, width, recorded_batch })
            })
        })
    };
    page_feed(&format!("predict/{name}"), get(handler))
}
