//! Pairs each forward with its backward.

use std::ops::Range;

use crate::analysis::DeviceView;
use crate::model::{Category, Moment, Phase, PhaseSpan};
use crate::predict::run::{Tensor, Time, time};

/// One batch's way through the model.
#[derive(Clone, Debug)]
pub struct Pass {
    /// It reaches up to backward. Empty where the trace begins inside backward.
    pub forward: Range<Time>,
    pub backward: Option<Range<Time>>,
    /// Whether the weights are updated after it, and not after a later micro-batch.
    pub ends_step: bool,
    /// Whether hooks step the optimizer during backward.
    pub steps_in_backward: bool,
    step: Option<u32>,
}

impl Pass {
    pub fn end(&self) -> Time {
        self.backward.as_ref().unwrap_or(&self.forward).end
    }

    pub fn times(&self) -> Range<Time> {
        self.forward.start..self.end()
    }

    /// Empty without a backward.
    pub fn after_forward(&self) -> Range<Time> {
        self.forward.end..self.end()
    }

    pub fn is_whole(&self) -> bool {
        !self.forward.is_empty() && self.backward.is_some()
    }

    /// Whether autograd keeps a tensor of this forward for backward.
    pub fn saves(&self, tensor: &Tensor) -> bool {
        let is_freed_in =
            |backward: &Range<Time>| backward.start < tensor.died && tensor.died <= backward.end;
        tensor.category == Category::Activations && self.backward.as_ref().is_some_and(is_freed_in)
    }

    pub fn is_in_step_of(&self, other: &Self) -> bool {
        self.step == other.step
    }
}

pub fn find(view: DeviceView) -> Vec<Pass> {
    let classification = view.classification;
    let mut passes: Vec<Pass> = Vec::new();
    let mut has_stepped = false;
    for span in &classification.phases.spans {
        let times = time(span.start)..time(span.end);
        let step = classification.step_at(span.start.next()).map(|step| step.number);
        let pass =
            |forward, backward| Pass { forward, backward, ends_step: false, steps_in_backward: false, step };
        match (span.phase, passes.last_mut()) {
            (Phase::Forward, _) => passes.push(pass(times, None)),
            (Phase::Backward, Some(Pass { backward: Some(backward), steps_in_backward, .. })) => {
                backward.end = times.end;
                *steps_in_backward |= has_stepped;
            }
            (Phase::Backward, _) => {
                let start = take_forwards(view, &mut passes, span).unwrap_or(times.start);
                passes.push(pass(start..times.start, Some(times)));
            }
            _ => {}
        }
        has_stepped = span.phase == Phase::Optimizer || (has_stepped && span.phase == Phase::ZeroGrad);
    }
    let mut later_step = None;
    for pass in passes.iter_mut().rev().filter(|pass| pass.backward.is_some()) {
        pass.ends_step = later_step.replace(pass.step) != Some(pass.step);
    }
    passes
}

/// Removes the forwards that lead to a backward, and returns where they begin. There may be several,
/// but one for validation leaves backward nothing to free.
fn take_forwards(view: DeviceView, passes: &mut Vec<Pass>, backward: &PhaseSpan) -> Option<Time> {
    let leads_here = |last: &mut Pass| {
        let [first, end] = [last.forward.start, last.forward.end].map(|time| Moment(time as u32));
        let mut deaths = view.timeline.born_between(first, end).map(|id| view.timeline[id].died);
        last.backward.is_none() && deaths.any(|died| backward.start < died && died <= backward.end)
    };
    let mut start = passes.pop_if(|last| last.backward.is_none())?.forward.start;
    while let Some(earlier) = passes.pop_if(leads_here) {
        start = earlier.forward.start;
    }
    Some(start)
}
