//! Classifies the blocks that the trace allocates, by the phase of their birth and what they outlive.

use super::evidence::Evidence;
use super::{Phases, Reason};
use crate::model::{Id, Moment, Phase, PhaseSpan};
use crate::timeline::Allocation;

pub(super) fn classify(evidence: &Evidence, phases: &Phases, reasons: &mut [Reason]) {
    // Going backwards, each span knows what follows it.
    let mut next_forward = None;
    let mut backward_end = None;
    for &span in phases.spans.iter().rev() {
        match span.phase {
            Phase::Forward => (next_forward, backward_end) = (Some(span.start), None),
            Phase::Backward => backward_end = backward_end.or(Some(span.end)),
            _ => {}
        }
        let place = Place { evidence, phases, span, next_forward, backward_end };
        for id in evidence.timeline.born_between(span.start, span.end) {
            reasons[id.index()] = place.reason(&evidence.timeline[id]);
        }
    }
}

struct Place<'a> {
    evidence: &'a Evidence<'a>,
    phases: &'a Phases,
    span: PhaseSpan,
    next_forward: Option<Moment>,
    /// Hooks that step the optimizer cut one backward into many spans; this is the end of the last.
    backward_end: Option<Moment>,
}

impl Place<'_> {
    fn reason(&self, allocation: &Allocation) -> Reason {
        let birth = self.evidence.birth(allocation);
        let outlives_span = allocation.released > self.span.end;
        let reaches_forward = allocation.released > self.next_forward.unwrap_or(self.span.end);
        match birth.holds {
            Some(Reason::FusedLossGradient) if !outlives_span => return Reason::InForward,
            Some(reason) => return reason,
            None => {}
        }
        match self.span.phase {
            Phase::Forward if birth.phase == Some(Phase::User) => Reason::InLoss,
            Phase::Forward => Reason::InForward,
            Phase::Backward if allocation.released > self.backward_end.unwrap_or(self.span.end) => {
                Reason::OutlivesBackward
            }
            Phase::Backward => Reason::WithinBackward,
            Phase::Optimizer if outlives_span => Reason::OutlivesOptimizer,
            Phase::Optimizer => Reason::WithinOptimizer,
            Phase::Setup if reaches_forward => Reason::BuiltInSetup,
            Phase::Setup => Reason::SetupScratch,
            Phase::User | Phase::ZeroGrad if reaches_forward && self.next_forward.is_some() => {
                Reason::BeforeForward
            }
            Phase::User | Phase::ZeroGrad => Reason::UserScratch,
        }
    }
}
