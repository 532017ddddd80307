//! Shortens a long trace for the searches that replay it dozens of times. Steps repeat, so a few stand for all.

use std::ops::Range;

use super::data::Recording;
use crate::analysis::DeviceView;
use crate::model::Id;
use crate::predict::run::{Time, time};

/// The first steps are kept up to this many events, since they lay out the allocator's segments.
const HEAD_EVENTS: usize = 100_000;
const FEWEST_HEAD_STEPS: usize = 3;
/// The last step may be cut short, so the one before it is kept too.
const TAIL_STEPS: usize = 2;

/// The stretches between the first steps, the step of the peak and the last steps. None in a short trace.
pub fn skipped(view: DeviceView) -> Vec<Range<Time>> {
    let steps = &view.classification.steps;
    let head = steps.partition_point(|step| step.end.index() < HEAD_EVENTS).max(FEWEST_HEAD_STEPS);
    let tail = steps.len().saturating_sub(TAIL_STEPS);
    let peak = steps.partition_point(|step| step.end < view.timeline.peak().moment);
    let stretches =
        [head..peak.min(tail), head.max(peak + 1)..tail].into_iter().filter(|stretch| !stretch.is_empty());
    stretches.map(|stretch| time(steps[stretch.start].start)..time(steps[stretch.end - 1].end)).collect()
}

/// Drops the passes and tensors that lie wholly within a stretch. What leaks out of one stays.
pub fn leave_out(recording: &mut Recording, stretches: &[Range<Time>]) {
    let is_skipped =
        |start, end| stretches.iter().any(|stretch| stretch.start <= start && end <= stretch.end);
    recording.passes.retain(|pass| !is_skipped(pass.forward.start, pass.end()));
    recording.run.tensors.retain(|tensor| !is_skipped(tensor.born, tensor.died));
    recording.run.tensors.shrink_to_fit();
}
