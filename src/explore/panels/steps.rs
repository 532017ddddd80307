//! Allocated and reserved bytes for each step and phase, as `torch.cuda` would have reported them.

use serde::Serialize;

use super::parts::Paging;
use crate::analysis::DeviceView;
use crate::explore::view::{View, event_of};
use crate::model::{Moment, Phase, PhaseSpan, Step};

/// Two or three dozen ordinary steps.
const PHASES_PER_PAGE: usize = 120;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Steps {
    /// It counts phases, so that a page is short however many a step has.
    paging: Paging,
    steps: Vec<StepRow>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct StepRow {
    /// None before the first step.
    number: Option<u32>,
    levels: StepLevels,
    phases: Vec<PhaseRow>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct PhaseRow {
    phase: Phase,
    name: &'static str,
    levels: StepLevels,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct StepLevels {
    /// The first and the last event.
    from: i64,
    to: i64,
    /// Where its requested bytes are highest, and how high.
    peak_event: i64,
    peak_bytes: u64,
    end_allocated_bytes: u64,
    max_allocated_bytes: u64,
    end_reserved_bytes: u64,
    max_reserved_bytes: u64,
}

impl Steps {
    /// By default the page that holds the cursor.
    pub fn new(device: DeviceView, view: &View, page: Option<usize>) -> Self {
        let training = device.training;
        let at_cursor = training.phases().index_at(view.cursor(device)).unwrap_or(0) / PHASES_PER_PAGE + 1;
        let (paging, spans) =
            Paging::cut(&training.phases().spans, page.unwrap_or(at_cursor), PHASES_PER_PAGE);
        let step_of = |span: &PhaseSpan| training.step_at(span.end);
        let steps = spans.chunk_by(|a, b| step_of(a) == step_of(b));
        Self { paging, steps: steps.map(|spans| StepRow::new(device, step_of(&spans[0]), spans)).collect() }
    }
}

impl StepRow {
    fn new(device: DeviceView, step: Option<Step>, spans: &[PhaseSpan]) -> Self {
        let (start, end) =
            step.map_or((spans[0].start, spans[spans.len() - 1].end), |step| (step.start, step.end));
        let phase = |span: &PhaseSpan| PhaseRow {
            phase: span.phase,
            name: span.phase.name(),
            levels: StepLevels::new(device, span.start, span.end),
        };
        Self {
            number: step.map(|step| step.number),
            levels: StepLevels::new(device, start, end),
            phases: spans.iter().map(phase).collect(),
        }
    }
}

impl StepLevels {
    fn new(device: DeviceView, start: Moment, end: Moment) -> Self {
        let (timeline, moments) = (device.timeline, start.next().min(end)..=end);
        let peak = timeline.requested.peak_in(moments.clone());
        Self {
            from: event_of(start.next()),
            to: event_of(end),
            peak_event: event_of(peak.moment),
            peak_bytes: peak.bytes,
            end_allocated_bytes: timeline.allocated().at(end),
            max_allocated_bytes: timeline.allocated().peak_in(moments.clone()).bytes,
            end_reserved_bytes: timeline.reserved.at(end),
            max_reserved_bytes: timeline.reserved.peak_in(moments).bytes,
        }
    }
}
