//! Finds library workspaces where there are no C++ frames to name them.

use super::Reason;
use super::draft::Draft;
use super::frameworks::CUBLAS_WORKSPACE_BYTES;
use crate::model::{AllocationId, Category, Phase, PhaseSpan};

pub(super) fn classify(draft: &mut Draft) {
    for phase in [Phase::Forward, Phase::Backward] {
        let mut spans = draft.phases.of(phase);
        let Some(first) = spans.next() else { continue };
        let is_repeated = spans.next().is_some();
        for size in CUBLAS_WORKSPACE_BYTES {
            draft.set_all(cublas(draft, first, size, is_repeated), Reason::SizeOfWorkspace);
        }
    }
}

/// Each thread takes a workspace at its first matrix product and never frees it. Ordinary tensors
/// have these sizes too, so it must be the one block of its size that nothing else accounts for.
fn cublas(draft: &Draft, first: PhaseSpan, size: u64, is_repeated: bool) -> Option<AllocationId> {
    let timeline = draft.timeline;
    let is_kept = |&id: &AllocationId| timeline[id].size_bytes == size && timeline[id].survives();
    let candidates: Vec<_> = draft.born_in(first).filter(is_kept).collect();
    let &workspace = candidates.first()?;
    let earlier = || timeline.alive_at(first.start).into_iter().filter(is_kept);
    let parameters = earlier().filter(|&id| draft.category(id) == Category::Parameters).count();
    let gradients = if first.phase == Phase::Backward && candidates.len() > 1 { parameters } else { 0 };
    let is_early = timeline[workspace].born.0 - first.start.0 < (first.end.0 - first.start.0) / 2;
    // A program that was running before the trace began has its workspaces already.
    let was_running = earlier().any(|id| timeline[id].is_older_than_trace());
    let is_alone = candidates.len() == gradients + 1;
    let is_unnamed = !draft.evidence.birth(&timeline[workspace]).has_operator;
    (is_alone && is_unnamed && (is_repeated || (is_early && !was_running))).then_some(workspace)
}
