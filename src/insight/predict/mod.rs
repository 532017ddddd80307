//! What a run would need after a change.
//!
//! Each change rewrites the classified tensors by the mechanism that it has in PyTorch, and the peak is
//! found anew, since it can move to another phase. `docs/predictions.md` has the models and their errors.

mod abridge;
mod autocast;
mod batch;
mod blocks;
mod calls;
mod checkpoint;
mod curves;
mod effect;
mod fit;
mod forecast;
mod inference;
mod optimizers;
mod passes;
mod precision;
mod recording;
mod reserved;
mod run;
mod scenario;
mod sharding;
mod sources;
mod terms;
#[cfg(test)]
mod tests;
mod weight_shapes;

use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

pub use curves::Curves;
use effect::Effect;
pub use effect::{ChangeReport, Status};
pub use fit::Fit;
pub use forecast::Forecast;
pub use reserved::Reserved;
pub use scenario::Scenario;
pub use terms::RecordedTerms;

use crate::analysis::DeviceView;
use crate::model::{Category, Id, Moment, Phase};

/// The peak of requested bytes under a scenario.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Prediction {
    pub device: i32,
    pub peak_bytes: u64,
    /// The range in which the true peak is expected.
    pub low_bytes: u64,
    pub high_bytes: u64,
    /// True where the trace ends in an OOM: the rest of that step may need more.
    pub is_lower_bound: bool,
    /// The recorded event at which the predicted peak comes, with its phase.
    pub peak_event: Option<u32>,
    pub peak_phase: Option<&'static str>,
    #[schema(value_type = std::collections::BTreeMap<String, u64>)]
    pub peak_categories: IndexMap<String, u64>,
    pub recorded_peak_bytes: u64,
    pub recorded_peak_phase: Option<&'static str>,
    #[schema(value_type = std::collections::BTreeMap<String, u64>)]
    pub recorded_peak_categories: IndexMap<String, u64>,
    /// Each change that was asked for, with what it assumes or why it was left out.
    pub changes: Vec<ChangeReport>,
    /// What is assumed besides.
    pub assumptions: Vec<&'static str>,
}

impl Prediction {
    pub fn new(forecast: &Forecast) -> Self {
        let view = forecast.view;
        let ((peak_bytes, time), [low_bytes, high_bytes]) = (forecast.peak(), forecast.range());
        let mut label_bytes = vec![0_u64; view.analysis.labels.len()];
        for tensor in forecast.run.tensors.iter().filter(|tensor| tensor.is_alive_at(time)) {
            let bytes = &mut label_bytes[tensor.label.index()];
            *bytes = bytes.saturating_add(tensor.bytes);
        }
        let (moment, recorded) = (Moment(time.round() as u32), view.timeline.peak());
        let phase = |moment| view.classification.phases.at(moment).map(|span| span.phase);
        let has_scratch = label_bytes[Category::OptimizerTemporaries as usize] > 0;
        Self {
            device: view.device.id.0,
            peak_bytes,
            low_bytes,
            high_bytes,
            is_lower_bound: forecast.recording.is_cut_short,
            peak_event: moment.event().map(|event| event.0),
            // A new optimizer's step lies between two recorded events.
            peak_phase: if has_scratch { Some(Phase::Optimizer) } else { phase(moment) }
                .map(|phase| phase.key()),
            peak_categories: by_key(view, label_bytes),
            recorded_peak_bytes: recorded.bytes,
            recorded_peak_phase: phase(recorded.moment).map(|phase| phase.key()),
            recorded_peak_categories: by_key(view, view.label_bytes_at(recorded.moment)),
            changes: forecast.changes.clone(),
            assumptions: assumptions(forecast),
        }
    }
}

fn by_key(view: DeviceView, label_bytes: Vec<u64>) -> IndexMap<String, u64> {
    view.analysis.labels.iter().map(|(_, label)| label.key().to_owned()).zip(label_bytes).collect()
}

fn assumptions(forecast: &Forecast) -> Vec<&'static str> {
    [
        (forecast.is_changed(), "The program otherwise runs as recorded, and each block is what it was classified as."),
        (forecast.is_later_step, "The trace holds only the first step. The prediction is for later ones, whose forward runs beside the optimizer state."),
        (forecast.skips_partial_pass, "The trace begins inside a step, whose activations are left out."),
        (forecast.recording.is_cut_short, "The trace ends in an OOM. The failed request counts as granted, and what would have followed it is unknown."),
    ]
    .into_iter()
    .filter_map(|(holds, sentence)| holds.then_some(sentence))
    .collect()
}
