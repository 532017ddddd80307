//! Pairs each forward with its backward.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Training;
use crate::model::{Category, Id, Moment, PassId, Phase, PhaseSpan, Phases, Step, reaches};
use crate::timeline::Timeline;

/// A pass is checkpointed if its backward computes this share of forward's activations again.
const RECOMPUTED_SHARE: f64 = 0.1;
/// A framework may free a buffer in the next backward. A graph has more.
const FEWEST_IN_GRAPH: usize = 2;

/// One batch's way through the model. Predictions put its ends on an axis of their own, `T`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pass<T = Moment> {
    pub id: PassId,
    /// It reaches up to backward, and holds any derivative that the loss is made of. Empty where the trace begins inside backward.
    pub forward: Range<T>,
    /// Hooks may cut it into many spans of phases. This covers them all.
    pub backward: Option<Range<T>>,
    /// Whether hooks step the optimizer during backward.
    pub steps_in_backward: bool,
}

impl<T: Copy + PartialOrd> Pass<T> {
    pub fn end(&self) -> T {
        self.backward.as_ref().unwrap_or(&self.forward).end
    }

    pub fn extent(&self) -> Range<T> {
        self.forward.start..self.end()
    }

    /// Empty without a backward.
    pub fn after_forward(&self) -> Range<T> {
        self.forward.end..self.end()
    }

    pub fn is_whole(&self) -> bool {
        !self.forward.is_empty() && self.backward.is_some()
    }

    /// Whether autograd kept a tensor of this category and death for this pass's backward.
    pub fn saves(&self, category: Category, died: T) -> bool {
        category == Category::Activations && self.forward.end < died && died <= self.end()
    }

    pub fn map<U>(&self, convert: impl Fn(T) -> U) -> Pass<U> {
        let range = |range: &Range<T>| convert(range.start)..convert(range.end);
        let (forward, backward) = (range(&self.forward), self.backward.as_ref().map(range));
        Pass { id: self.id, forward, backward, steps_in_backward: self.steps_in_backward }
    }
}

pub fn find(timeline: &Timeline, phases: &Phases) -> Vec<Pass> {
    let mut passes: Vec<Pass> = Vec::new();
    let mut has_stepped = false;
    for span in &phases.spans {
        let moments = span.start..span.end;
        let next = |passes: &[Pass], forward, backward| Pass {
            id: PassId::new(passes.len()),
            forward,
            backward,
            steps_in_backward: false,
        };
        match (span.phase, passes.last_mut()) {
            (Phase::Forward, _) => passes.push(next(&passes, moments, None)),
            (Phase::Backward, Some(Pass { backward: Some(backward), steps_in_backward, .. })) => {
                backward.end = span.end;
                *steps_in_backward |= has_stepped;
            }
            (Phase::Backward, _) => {
                let mut start = take_forwards(timeline, &mut passes, span).unwrap_or(span.start);
                while let Some(inner) = passes.pop_if(|last| is_differentiated(timeline, last, span)) {
                    start = take_earlier_forwards(timeline, &mut passes, span, inner.forward.start);
                }
                passes.push(next(&passes, start..span.start, Some(moments)));
            }
            _ => {}
        }
        has_stepped = span.phase == Phase::Optimizer || (has_stepped && span.phase == Phase::ZeroGrad);
    }
    passes
}

/// Removes the forwards that lead to a backward, and returns where they begin. The last one always does.
/// An earlier one does if backward frees something of it, as with a GAN's generator and not with validation.
fn take_forwards(timeline: &Timeline, passes: &mut Vec<Pass>, backward: &PhaseSpan) -> Option<Moment> {
    let start = passes.pop_if(|last| last.backward.is_none())?.forward.start;
    Some(take_earlier_forwards(timeline, passes, backward, start))
}

fn take_earlier_forwards(
    timeline: &Timeline,
    passes: &mut Vec<Pass>,
    backward: &PhaseSpan,
    mut start: Moment,
) -> Moment {
    let leads_here = |last: &mut Pass| {
        let mut deaths =
            timeline.born_between(last.forward.start, last.forward.end).map(|id| timeline[id].died);
        last.backward.is_none() && deaths.any(|died| backward.start < died && died <= backward.end)
    };
    while let Some(earlier) = passes.pop_if(leads_here) {
        start = earlier.forward.start;
    }
    start
}

/// `autograd.grad(create_graph=True)` is part of a forward. It keeps the graph that it goes through and builds
/// one of its own, and a later backward frees parts of both.
fn is_differentiated(timeline: &Timeline, pass: &Pass, later: &PhaseSpan) -> bool {
    let Some(backward) = &pass.backward else { return false };
    let freed_later = |moments: &Range<Moment>| {
        let kept = timeline.survivors(moments.start, moments.end, later.start).into_iter();
        kept.filter(|&id| timeline[id].released <= later.end).count()
    };
    freed_later(backward) >= FEWEST_IN_GRAPH && freed_later(&pass.forward) >= FEWEST_IN_GRAPH
}

/// The backward of each pass that has one.
pub fn backwards(passes: &[Pass]) -> impl DoubleEndedIterator<Item = Range<Moment>> {
    passes.iter().filter_map(|pass| pass.backward.clone())
}

impl<'a> Training<'a> {
    pub fn passes(self) -> &'a [Pass] {
        &self.description.passes
    }

    pub fn pass(self, id: PassId) -> &'a Pass {
        &self.passes()[id.index()]
    }

    pub fn passes_of(self, step: Step) -> &'a [Pass] {
        let rest = &self.passes()[self.passes().partition_point(|pass| pass.end() <= step.start)..];
        &rest[..rest.partition_point(|pass| pass.end() <= step.end)]
    }

    pub fn has_backward(self) -> bool {
        backwards(self.passes()).next().is_some()
    }

    /// The last pass of the typical step, or of the trace if no step is typical. One with a backward comes
    /// before one without, and one that ran to its end before one that an OOM cut short.
    pub fn typical_pass(self) -> Option<&'a Pass> {
        let of_step =
            self.typical_step().map(|step| self.passes_of(step)).filter(|passes| !passes.is_empty());
        let is_finished = |pass: &Pass| self.fatal_oom().is_none_or(|oom| pass.end() < oom);
        of_step.unwrap_or(self.passes()).iter().max_by_key(|pass| (pass.is_whole(), is_finished(pass)))
    }

    /// The first optimizer step between a pass and the next one.
    pub fn update_after(self, pass: &Pass) -> Option<PhaseSpan> {
        let next =
            self.passes().get(pass.id.index() + 1).map_or(self.trace.timeline.end, |next| next.forward.start);
        self.phases().between(pass.end(), next).iter().copied().find(|span| span.phase == Phase::Optimizer)
    }

    /// Whether backward runs parts of forward again.
    pub fn is_checkpointed(self, pass: &Pass) -> bool {
        let activation_bytes = |moments: &Range<Moment>| {
            let born: Vec<_> = self.trace.timeline.born_between(moments.start, moments.end).collect();
            self.bytes_of(Category::Activations, &born)
        };
        let recomputed_bytes = activation_bytes(&pass.after_forward());
        recomputed_bytes > 0 && reaches(recomputed_bytes, RECOMPUTED_SHARE, activation_bytes(&pass.forward))
    }
}
