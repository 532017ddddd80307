//! The reasons found so far, which each stage reads and improves.

use super::reason::Reason;
use super::sizes::Sizes;
use crate::model::{AllocationId, Category, Id, Moment, Phase, PhaseSpan, Phases};
use crate::timeline::Timeline;
use crate::training::Pass;
use crate::training::evidence::Evidence;

pub struct Draft<'a> {
    pub evidence: &'a Evidence<'a>,
    pub timeline: &'a Timeline,
    pub phases: &'a Phases,
    pub passes: &'a [Pass],
    pub reasons: Vec<Reason>,
}

impl<'a> Draft<'a> {
    /// The categories that the file states are there from the start, and the stages reason from them.
    pub fn new(evidence: &'a Evidence<'a>, phases: &'a Phases, passes: &'a [Pass]) -> Self {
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

    pub fn reason(&self, id: AllocationId) -> Reason {
        self.reasons[id.index()]
    }

    pub fn category(&self, id: AllocationId) -> Category {
        self.reason(id).category()
    }

    /// No inference replaces what the file states.
    pub fn set(&mut self, id: AllocationId, reason: Reason) {
        if !matches!(self.reason(id), Reason::Stated(_)) {
            self.reasons[id.index()] = reason;
        }
    }

    pub fn set_all(&mut self, ids: impl IntoIterator<Item = AllocationId>, reason: Reason) {
        ids.into_iter().for_each(|id| self.set(id, reason));
    }

    pub fn size(&self, id: AllocationId) -> u64 {
        self.timeline[id].size_bytes
    }

    pub fn sizes(&self, ids: impl IntoIterator<Item = AllocationId>) -> Sizes {
        ids.into_iter().map(|id| self.size(id)).collect()
    }

    /// The blocks that are older than the trace.
    pub fn old(&self) -> Vec<AllocationId> {
        self.timeline.alive_at(Moment::START)
    }

    pub fn born_in(&self, span: PhaseSpan) -> impl DoubleEndedIterator<Item = AllocationId> + Clone + use<> {
        self.timeline.born_between(span.start, span.end)
    }

    /// What the longest span of a phase allocates.
    pub fn sizes_in_longest(&self, phase: Phase) -> Option<Sizes> {
        let span = self.phases.of(phase).max_by_key(|span| span.end.0 - span.start.0)?;
        Some(self.sizes(self.born_in(span)))
    }

    /// Whether a model ran, in the trace or before it, and so must have weights.
    pub fn has_forward(&self) -> bool {
        let is_from_forward = |id| self.evidence.birth(&self.timeline[id]).phase == Some(Phase::Forward);
        self.phases.has(Phase::Forward) || self.old().into_iter().any(is_from_forward)
    }

    /// Those of a category that are alive at the dump.
    pub fn survivors(&self, category: Category) -> Vec<AllocationId> {
        let mut ids = self.timeline.alive_at(self.timeline.end);
        ids.retain(|&id| self.category(id) == category);
        ids
    }

    /// Whether blocks were born in one span of a phase.
    pub fn share_a_span(&self, one: AllocationId, other: AllocationId) -> bool {
        self.phases.index_at(self.timeline[one].born) == self.phases.index_at(self.timeline[other].born)
    }

    /// None for a block that is never released.
    pub fn release_phase(&self, id: AllocationId) -> Option<Phase> {
        self.phases.at(self.timeline[id].released).map(|span| span.phase)
    }
}
