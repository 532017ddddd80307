//! The reasons found so far, which each stage reads and improves.

use super::evidence::Evidence;
use super::sizes::Sizes;
use super::{Phases, Reason};
use crate::model::{AllocationId, Category, Id, Moment, Phase, PhaseSpan};
use crate::timeline::Timeline;

pub(super) struct Draft<'a> {
    pub evidence: &'a Evidence<'a>,
    pub timeline: &'a Timeline,
    pub phases: &'a Phases,
    pub reasons: Vec<Reason>,
}

impl<'a> Draft<'a> {
    pub fn new(evidence: &'a Evidence<'a>, phases: &'a Phases) -> Self {
        let timeline = evidence.timeline;
        Self { evidence, timeline, phases, reasons: vec![Reason::Unknown; timeline.allocations.len()] }
    }

    pub fn reason(&self, id: AllocationId) -> Reason {
        self.reasons[id.index()]
    }

    pub fn category(&self, id: AllocationId) -> Category {
        self.reason(id).category()
    }

    pub fn set(&mut self, id: AllocationId, reason: Reason) {
        self.reasons[id.index()] = reason;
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

    /// None for a block that is never released.
    pub fn release_phase(&self, id: AllocationId) -> Option<Phase> {
        self.phases.at(self.timeline[id].released).map(|span| span.phase)
    }
}
