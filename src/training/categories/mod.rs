//! A category with a reason for each allocation.
//!
//! Names in stacks settle about half of the bytes. The rest follows from when a block is born, what it
//! outlives and which other blocks have its size. `docs/classification.md` explains the stages.

mod gradients;
mod lifetimes;
mod masters;
mod old_blocks;
mod profiled;
mod reason;
mod residents;
mod sizes;
mod succession;
mod trained;
mod untrained;
mod workspaces;

pub use reason::{Reason, Verdict};
pub use sizes::Sizes;
pub use workspaces::{CUBLAS_WORKSPACE_BYTES, CUBLASLT_WORKSPACE_BYTES};

use super::evidence::Evidence;
use super::passes::Pass;
use crate::model::{AllocationId, Category, Id, Moment, Phase, PhaseSpan, Phases};
use crate::timeline::Timeline;

/// A reason for each allocation, and the sizes of the trained weights. Each stage improves on those before it.
pub fn find(evidence: &Evidence, phases: &Phases, passes: &[Pass]) -> (Vec<Reason>, Sizes) {
    let mut draft = Draft::new(evidence, phases, passes);
    let keeps_to_profiler = profiled::doubt(&mut draft);
    lifetimes::classify(&mut draft);
    workspaces::in_trace(&mut draft);
    old_blocks::classify(&mut draft);
    workspaces::before_trace(&mut draft);
    succession::find_growing_caches(&mut draft);
    gradients::split_flat_buffers(&mut draft);
    succession::find_first_cache(&mut draft);
    let trained_sizes = residents::classify(&mut draft);
    let trained_sizes = masters::classify(&mut draft).unwrap_or(trained_sizes);
    gradients::find_bucket_views(&mut draft);
    succession::pass_on_parameters(&mut draft);
    if keeps_to_profiler {
        profiled::drop_guesses(&mut draft);
    }
    (draft.reasons, trained_sizes)
}

/// The reasons found so far, which each stage reads and improves.
struct Draft<'a> {
    evidence: &'a Evidence<'a>,
    timeline: &'a Timeline,
    phases: &'a Phases,
    passes: &'a [Pass],
    reasons: Vec<Reason>,
}

impl<'a> Draft<'a> {
    /// The categories that the file states are there from the start, and the stages reason from them.
    fn new(evidence: &'a Evidence<'a>, phases: &'a Phases, passes: &'a [Pass]) -> Self {
        let timeline = evidence.trace.timeline;
        let stated = |allocation| evidence.stated(allocation).map_or(Reason::Unknown, Reason::Stated);
        Self {
            evidence,
            timeline,
            phases,
            passes,
            reasons: timeline.allocations.iter().map(stated).collect(),
        }
    }

    fn reason(&self, id: AllocationId) -> Reason {
        self.reasons[id.index()]
    }

    #[inline]
    fn category(&self, id: AllocationId) -> Category {
        self.reason(id).category()
    }

    /// No inference replaces what the file states.
    fn set(&mut self, id: AllocationId, reason: Reason) {
        if !matches!(self.reason(id), Reason::Stated(_)) {
            self.reasons[id.index()] = reason;
        }
    }

    fn set_all(&mut self, ids: impl IntoIterator<Item = AllocationId>, reason: Reason) {
        ids.into_iter().for_each(|id| self.set(id, reason));
    }

    fn lasts(&self, id: AllocationId) -> bool {
        self.evidence.lasts(&self.timeline[id])
    }

    fn size(&self, id: AllocationId) -> u64 {
        self.timeline[id].size_bytes
    }

    fn sizes(&self, ids: impl IntoIterator<Item = AllocationId>) -> Sizes {
        ids.into_iter().map(|id| self.size(id)).collect()
    }

    /// The blocks that are older than the trace.
    fn old(&self) -> Vec<AllocationId> {
        self.timeline.alive_at(Moment::START)
    }

    fn born_in(&self, span: PhaseSpan) -> impl DoubleEndedIterator<Item = AllocationId> + Clone + use<> {
        self.timeline.born_between(span.start, span.end)
    }

    /// What the longest span of a phase allocates.
    fn sizes_in_longest(&self, phase: Phase) -> Option<Sizes> {
        let span = self.phases.of(phase).max_by_key(|span| span.end.0 - span.start.0)?;
        Some(self.sizes(self.born_in(span)))
    }

    /// Whether a model ran, in the trace or before it, and so must have weights.
    fn has_forward(&self) -> bool {
        let is_from_forward = |id| self.evidence.birth(&self.timeline[id]).phase == Some(Phase::Forward);
        self.phases.has(Phase::Forward) || self.old().into_iter().any(is_from_forward)
    }

    /// Those of a category that are alive at the dump.
    fn survivors(&self, category: Category) -> Vec<AllocationId> {
        let mut ids = self.timeline.alive_at(self.evidence.end);
        ids.retain(|&id| self.category(id) == category);
        ids
    }

    /// Whether blocks were born in one span of a phase.
    fn share_a_span(&self, one: AllocationId, other: AllocationId) -> bool {
        self.phases.index_at(self.timeline[one].born) == self.phases.index_at(self.timeline[other].born)
    }

    /// None for a block that lasts.
    fn release_phase(&self, id: AllocationId) -> Option<Phase> {
        let released = self.timeline[id].released;
        self.phases.at(released).filter(|_| released <= self.evidence.end).map(|span| span.phase)
    }
}
