//! A forecast's peak, beside the recorded one.

use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::changes::ChangeReport;
use super::forecast::Forecast;
use crate::analysis::bytes_by_key;
use crate::model::{Category, DryRun, Id, LabelId, Moment, Phase};

/// The peak of requested bytes under a scenario.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Prediction {
    pub device: i32,
    pub peak_bytes: u64,
    /// The range in which the true peak is expected.
    pub low_bytes: u64,
    pub high_bytes: u64,
    /// True where the trace ends in an OOM and the rest of that step is unknown.
    pub is_lower_bound: bool,
    /// Whether the rest of a step that an OOM cut short is part of it.
    pub is_completed: bool,
    /// The event at which the predicted peak comes, with its phase. In an assumed step it lies past the trace.
    pub peak_event: Option<u32>,
    #[schema(value_type = Option<String>)]
    pub peak_phase: Option<Phase>,
    #[schema(value_type = std::collections::BTreeMap<String, u64>)]
    pub peak_categories: IndexMap<String, u64>,
    pub recorded_peak_bytes: u64,
    #[schema(value_type = Option<String>)]
    pub recorded_peak_phase: Option<Phase>,
    #[schema(value_type = std::collections::BTreeMap<String, u64>)]
    pub recorded_peak_categories: IndexMap<String, u64>,
    /// Each change that was asked for, with what it assumes or why it was left out.
    pub changes: Vec<ChangeReport>,
    /// What is assumed besides.
    pub assumptions: Vec<String>,
}

impl Prediction {
    pub fn new(forecast: &Forecast) -> Self {
        let view = forecast.view;
        let ((peak_bytes, time), [low_bytes, high_bytes]) = (forecast.peak(), forecast.range());
        let mut label_bytes = vec![0_u64; view.analysis.labels.len()];
        for tensor in forecast.schedule.tensors.iter().filter(|tensor| tensor.is_alive_at(time)) {
            let bytes = &mut label_bytes[tensor.label.index()];
            *bytes = bytes.saturating_add(tensor.bytes);
        }
        let (moment, recorded) = (Moment(time.round() as u32), view.timeline.peak());
        let phase = |moment| view.training.phase_at(moment);
        // A new optimizer's step lies between two recorded events.
        let has_scratch = label_bytes[LabelId::from(Category::OptimizerTemporaries).index()] > 0;
        let assumed = forecast.recording.assumed_blocks().and(forecast.recording.passes.last());
        let peak_phase = match assumed.filter(|pass| pass.forward.start < time) {
            _ if has_scratch => Some(Phase::Optimizer),
            Some(pass) => Some(if time <= pass.forward.end { Phase::Forward } else { Phase::Backward }),
            None => phase(moment),
        };
        Self {
            device: view.device.id.0,
            peak_bytes,
            low_bytes,
            high_bytes,
            is_lower_bound: forecast.is_lower_bound(),
            is_completed: forecast.recording.completion.is_some(),
            peak_event: moment.event().map(|event| event.0),
            peak_phase,
            peak_categories: bytes_by_key(view, label_bytes),
            recorded_peak_bytes: recorded.bytes,
            recorded_peak_phase: phase(recorded.moment),
            recorded_peak_categories: bytes_by_key(view, view.label_bytes_at(recorded.moment)),
            changes: forecast.changes.clone(),
            assumptions: assumptions(forecast),
        }
    }
}

fn assumptions(forecast: &Forecast) -> Vec<String> {
    let completion = forecast.recording.completion.as_ref();
    let sentences = [
        forecast.view.analysis.snapshot.dry_run.as_ref().map(|_| DryRun::NOTICE),
        forecast.is_changed().then_some(
            "The program otherwise runs as recorded, and its memory is taken to be classified correctly.",
        ),
        forecast.is_later_step.then_some(
            "The trace holds only the first step. The prediction is for later ones, whose forward runs beside \
             the optimizer state.",
        ),
        forecast.skips_partial_pass.then_some("The trace begins inside a step, whose activations are left \
                                               out."),
        completion.map(|rest| &*rest.note),
        (forecast.is_lower_bound() && completion.is_none()).then_some(
            "The trace ends in an OOM. The failed request counts as granted, and what would have followed it \
             is unknown.",
        ),
    ];
    sentences.into_iter().flatten().map(str::to_owned).collect()
}
