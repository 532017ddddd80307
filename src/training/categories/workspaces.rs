//! Finds library workspaces where there are no C++ frames to name them.

use foldhash::HashSet;

use super::Draft;
use super::reason::Reason;
use crate::model::{AllocationId, Category, Phase, PhaseSpan};
use crate::stacks::Mark;
use crate::timeline::Allocation;

/// cuBLAS takes one workspace per thread and stream: 8 MiB + 128 KiB, or 32 MiB from Hopper on.
pub const CUBLAS_WORKSPACE_BYTES: [u64; 2] = [8_519_680, 33_554_432];
/// A product with a bias goes through cuBLASLt, which has one of its own.
pub const CUBLASLT_WORKSPACE_BYTES: u64 = 1 << 20;
/// A block this many times as large as any tensor that stays for a while is no operand and no result.
const OVERSIZE_RATIO: u64 = 4;

pub(super) fn in_trace(draft: &mut Draft) {
    let has_none_cached = for_each_product(draft);
    convolution_scratch(draft);
    oversize_scratch(draft);
    if has_none_cached {
        return;
    }
    for phase in [Phase::Forward, Phase::Backward] {
        let mut spans = draft.phases.of(phase);
        let Some(first) = spans.next() else { continue };
        let is_repeated = spans.next().is_some();
        for size in CUBLAS_WORKSPACE_BYTES {
            draft.set_all(cublas(draft, first, size, is_repeated), Reason::SizeOfWorkspace);
        }
    }
}

/// From PyTorch 2.16 on, each matrix product takes a workspace last and frees it first. Backward does so with a
/// gradient that it adds to another, too, but no forward with a tensor. Tells whether that is so here.
fn for_each_product(draft: &mut Draft) -> bool {
    let timeline = draft.timeline;
    let [small, large] = CUBLAS_WORKSPACE_BYTES;
    let fleeting = [CUBLASLT_WORKSPACE_BYTES, small, large].map(|size| {
        timeline.ids().filter(|&id| draft.size(id) == size && is_fleeting(&timeline[id])).collect::<Vec<_>>()
    });
    let recurs_in_forward =
        |ids: &Vec<_>| ids.iter().filter(|&&id| draft.category(id) == Category::Activations).nth(1).is_some();
    // Some earlier versions do so with cuBLASLt's workspace alone.
    let keeps_one = draft
        .sizes(timeline.alive_at(timeline.end))
        .iter()
        .any(|(size, _)| CUBLAS_WORKSPACE_BYTES.contains(&size));
    let [for_lt, for_small, for_large] = fleeting.each_ref().map(recurs_in_forward);
    let has_none_cached = for_small || for_large || (for_lt && !keeps_one);
    for (ids, is_workspace) in fleeting.into_iter().zip([for_lt, has_none_cached, has_none_cached]) {
        draft.set_all(ids.into_iter().filter(|_| is_workspace), Reason::WorkspaceOfProduct);
    }
    has_none_cached
}

/// Where no stack shows a convolution, its largest workspaces still stand out.
fn oversize_scratch(draft: &mut Draft) {
    if draft.evidence.has_named_phases() || !draft.phases.has(Phase::Backward) {
        return;
    }
    let blocks = || draft.timeline.allocations.iter();
    let largest =
        blocks().filter(|block| !is_fleeting(block)).map(|block| block.size_bytes).max().unwrap_or(0);
    let oversize: Vec<_> = draft
        .timeline
        .ids()
        .filter(|&id| draft.size(id) / OVERSIZE_RATIO > largest && draft.category(id) != Category::Workspace)
        .collect();
    draft.set_all(oversize, Reason::OversizeScratch);
}

/// Whether the very next event frees it.
fn is_fleeting(block: &Allocation) -> bool {
    block.released == block.born.next() && !block.is_older_than_trace()
}

/// Each thread takes a workspace at its first matrix product and never frees it. Ordinary tensors
/// have these sizes too, so it must be the one block of its size that nothing else accounts for.
fn cublas(draft: &Draft, first: PhaseSpan, size: u64, is_repeated: bool) -> Option<AllocationId> {
    let timeline = draft.timeline;
    let is_kept = |&id: &AllocationId| timeline[id].size_bytes == size && draft.lasts(id);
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
            alike.retain(|&id| draft.size(id) == size && draft.reason(id) == reason && draft.lasts(id));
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
    let is_fleeting = |id: AllocationId| is_fleeting(&timeline[id]);
    let tensor_sizes: HashSet<_> =
        timeline.ids().filter(|&id| !is_fleeting(id)).map(|id| draft.size(id)).collect();
    for id in timeline.ids().filter(|&id| is_fleeting(id) && !tensor_sizes.contains(&timeline[id].size_bytes))
    {
        let is_in_convolution = draft.evidence.birth(&timeline[id]).has(Mark::Convolution);
        if (is_in_convolution && draft.category(id) != Category::Workspace)
            || draft.reason(id) == Reason::WithinBackward
        {
            draft.set(id, Reason::ConvolutionScratch);
        }
    }
}
