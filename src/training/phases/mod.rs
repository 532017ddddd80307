//! Divides a trace into set-up, forward, backward, the optimizer and the program's own code.

mod gaps;
mod named;
mod nests;
mod structure;
mod turns;

use super::evidence::Evidence;
use crate::model::{Category, Moment, Phase, Phases, Source};

pub fn find(evidence: &Evidence) -> Phases {
    let stated = &evidence.trace.device.stated_phases;
    if !stated.is_empty() {
        return Phases::from_starts(stated.iter().copied(), evidence.trace.timeline.end);
    }
    let outline = match evidence.trace.snapshot.source {
        _ if evidence.has_named_phases() => named::phases(evidence),
        Source::MemoryLevels => stated_phases(evidence),
        Source::MemoryTimeline => Some(structure::phases(evidence))
            .filter(|phases| phases.has(Phase::Backward))
            .unwrap_or_else(|| stated_phases(evidence)),
        _ => structure::phases(evidence),
    };
    let starts = outline.between(Moment::START, evidence.end).iter().map(|span| (span.start, span.phase));
    let teardown = evidence.has_teardown().then_some((evidence.end, Phase::User));
    let outline = Phases::from_starts(starts.chain(teardown), evidence.trace.timeline.end);
    gaps::fill(evidence, &outline)
}

/// A memory timeline has no stacks, but states each block's category, and that shows backward. Forward is
/// left to `gaps`, because PyTorch calls some of the optimizer's scratch activations too.
fn stated_phases(evidence: &Evidence) -> Phases {
    let timeline = evidence.trace.timeline;
    let mut starts = vec![(Moment::START, Phase::Setup)];
    let mut is_in_backward = false;
    for (moment, id) in timeline.changes() {
        let is_birth = timeline[id].born == moment;
        match (evidence.stated(&timeline[id]), is_birth) {
            (Some(Category::Inputs | Category::Activations), true) => {
                starts.push((moment.previous(), Phase::User));
                is_in_backward = false;
            }
            // Backward is taken to end here, until a later change shows that it goes on.
            (Some(Category::Gradients), true) | (Some(Category::BackwardTemporaries), _)
                if is_in_backward =>
            {
                starts.pop();
                starts.push((moment, Phase::User));
            }
            (Some(Category::Gradients | Category::BackwardTemporaries), true) => {
                starts.extend([(moment.previous(), Phase::Backward), (moment, Phase::User)]);
                is_in_backward = true;
            }
            _ => {}
        }
    }
    Phases::from_starts(starts, timeline.end)
}
