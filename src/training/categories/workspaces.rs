//! Finds library workspaces where there are no C++ frames to name them.

use foldhash::HashSet;

use super::Draft;
use super::reason::Reason;
use crate::model::{AllocationId, Category, Phase, PhaseSpan};
use crate::stacks::Mark;

/// cuBLAS takes one workspace per thread and stream: 8 MiB + 128 KiB, or 32 MiB from Hopper on.
pub const CUBLAS_WORKSPACE_BYTES: [u64; 2] = [8_519_680, 33_554_432];

pub(super) fn in_trace(draft: &mut Draft) {
    convolution_scratch(draft);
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
    let is_early = timeline[workspace].born.0 < first.start.0.midpoint(first.end.0);
    // A program that was running before the trace began has its workspaces already.
    let was_running = earlier().any(|id| timeline[id].is_older_than_trace());
    let is_alone = candidates.len() == gradients + 1;
    let is_unnamed = !draft.evidence.birth(&timeline[workspace]).has(Mark::Operator);
    (is_alone && is_unnamed && (is_repeated || (is_early && !was_running))).then_some(workspace)
}

/// After a wrap, a workspace still has the stack of its matrix product, and has outlived its whole pass.
pub(super) fn before_trace(draft: &mut Draft) {
    let timeline = draft.timeline;
    for reason in [Reason::InForward, Reason::OutlivesBackward] {
        for size in CUBLAS_WORKSPACE_BYTES {
            let mut alike = draft.old();
            alike.retain(|&id| {
                draft.size(id) == size && draft.reason(id) == reason && timeline[id].survives()
            });
            if let [only] = alike[..]
                && !draft.evidence.birth(&timeline[only]).has(Mark::Operator)
            {
                draft.set(only, Reason::SizeOfWorkspace);
            }
        }
    }
}

/// A convolution allocates its workspace after its output, and frees it with the very next event. No lasting
/// tensor has that size, whereas a temporary tensor has the size of some activation or weight.
fn convolution_scratch(draft: &mut Draft) {
    if !draft.evidence.code.uses(Mark::Convolution) || draft.evidence.code.uses(Mark::Operator) {
        return;
    }
    let timeline = draft.timeline;
    let is_fleeting = |id: AllocationId| {
        timeline[id].released == timeline[id].born.next() && !timeline[id].is_older_than_trace()
    };
    let tensor_sizes: HashSet<_> =
        timeline.ids().filter(|&id| !is_fleeting(id)).map(|id| draft.size(id)).collect();
    for id in timeline.ids().filter(|&id| is_fleeting(id) && !tensor_sizes.contains(&timeline[id].size_bytes))
    {
        if draft.evidence.birth(&timeline[id]).has(Mark::Convolution)
            || draft.reason(id) == Reason::WithinBackward
        {
            draft.set(id, Reason::ConvolutionScratch);
        }
    }
}
