//! The parts of a step, and the one step that stands for a run once it has warmed up.

use crate::analysis::DeviceView;
use crate::model::{Moment, Phase, PhaseSpan, Step};
use crate::timeline::Peak;

/// Of the whole steps after the first, the one with the median peak; failing those, the first, unless
/// an OOM cut it short.
pub fn steady_step(view: DeviceView) -> Option<Step> {
    let mut steps = later_steps(view);
    steps.sort_by_cached_key(|&step| step_peak(view, step).bytes);
    let first = view.classification.steps.first().filter(|&&step| !fails(view, step));
    steps.get(steps.len() / 2).or(first).copied()
}

/// The steps after the first, less those that an OOM or the dump cut short.
pub fn later_steps(view: DeviceView) -> Vec<Step> {
    let trains = view.classification.phases.has(Phase::Backward);
    let is_whole = |step: &Step| {
        !fails(view, *step)
            && (!trains || spans_of(view, *step).iter().any(|span| span.phase == Phase::Backward))
    };
    view.classification.steps.iter().skip(1).copied().filter(is_whole).collect()
}

fn fails(view: DeviceView, step: Step) -> bool {
    let next_oom = view.ooms.partition_point(|&oom| Moment::after(oom) <= step.start);
    view.ooms.get(next_oom).is_some_and(|&oom| Moment::after(oom) <= step.end)
}

pub fn step_peak(view: DeviceView, step: Step) -> Peak {
    view.timeline.requested.peak_in(step.start.next().min(step.end)..=step.end)
}

pub fn spans_of(view: DeviceView<'_>, step: Step) -> &[PhaseSpan] {
    let spans = &view.classification.phases.spans;
    let rest = &spans[spans.partition_point(|span| span.end <= step.start)..];
    &rest[..rest.partition_point(|span| span.start < step.end)]
}
