//! How far to trust the categories in the profiler's raw timeline.
//!
//! PyTorch works them out from the flow of data. It knows nothing of workspaces, errs inside an optimizer that
//! multiplies matrices, and on a CPU can take a whole forward's activations for gradients.

use super::Draft;
use super::reason::Reason;
use crate::model::{AllocationId, Category, Id, Phase, Source};

/// If one gradient in this many is born in forward, the profiler has lost track.
const GRADIENTS_PER_MISTAKE: usize = 20;

/// Withdraws the categories that do not suit a block's life. Tells whether the others are sound.
pub(super) fn doubt(draft: &mut Draft) -> bool {
    if draft.evidence.trace.snapshot.source != Source::MemoryTimeline || !draft.phases.has(Phase::Backward) {
        return false;
    }
    let gradients: Vec<_> =
        draft.timeline.ids().filter(|&id| draft.category(id) == Category::Gradients).collect();
    let early = gradients.iter().filter(|&&id| birth_phase(draft, id) == Some(Phase::Forward)).count();
    let is_sound = early * GRADIENTS_PER_MISTAKE <= gradients.len();
    for id in draft.timeline.ids() {
        if (!is_sound || birth_phase(draft, id) == Some(Phase::Optimizer)) && !suits_its_life(draft, id) {
            draft.reasons[id.index()] = Reason::Unknown;
        }
    }
    is_sound
}

/// Where the profiler is sound, what it could not place is scratch inside some operator.
pub(super) fn drop_guesses(draft: &mut Draft) {
    use Category::*;
    for id in draft.timeline.ids() {
        if !matches!(draft.category(id), Workspace | OptimizerState | OptimizerTemporaries) {
            draft.set(id, Reason::Unknown);
        }
    }
}

fn birth_phase(draft: &Draft, id: AllocationId) -> Option<Phase> {
    draft.phases.at(draft.timeline[id].born).map(|span| span.phase)
}

fn suits_its_life(draft: &Draft, id: AllocationId) -> bool {
    let block = &draft.timeline[id];
    let Some(span) = draft.phases.at(block.born) else { return true };
    let outlives_span = block.released > span.end;
    match draft.category(id) {
        Category::Parameters | Category::OptimizerState => outlives_span,
        Category::Gradients => span.phase == Phase::Backward && outlives_span,
        Category::Inputs => !matches!(span.phase, Phase::Backward | Phase::Optimizer),
        category => span.phase.makes() == Some(category),
    }
}
