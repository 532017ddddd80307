//! Second thoughts on gradients, once the parameters are known.

use super::Draft;
use super::reason::Reason;
use super::sizes::Sizes;
use crate::model::{Category, Phase, reaches};
use crate::stacks::{Mark, Purpose};
use crate::training::passes::backwards;

/// Gradients that exist beside the buckets are as large as they. Below this share, there are only strays.
const OWN_GRADIENTS_SHARE: f64 = 0.5;

/// What outlives a backward is a gradient if a parameter has its size, a framework made it as one, or
/// `zero_grad` frees it. Anything else was held by a hook, or by a backward that never finished.
pub(super) fn confirm(draft: &mut Draft, lasting: &Sizes) {
    let (has_named_phases, has_lasting) = (draft.evidence.has_named_phases(), lasting.distinct() > 0);
    for span in draft.phases.of(Phase::Backward) {
        let kept: Vec<_> =
            draft.born_in(span).filter(|&id| draft.reason(id) == Reason::OutlivesBackward).collect();
        let mut unmatched = draft.sizes(kept.iter().copied()).common_with(lasting);
        for id in kept {
            let allocation = &draft.timeline[id];
            if unmatched.take(allocation.size_bytes) {
                draft.set(id, Reason::MatchesParameter);
            } else if !has_named_phases && draft.lasts(id) && lasting.contains(allocation.size_bytes) {
                draft.set(id, Reason::CopyOfParameters);
            } else if has_lasting
                && draft.evidence.birth(allocation).holds.is_none()
                && draft.release_phase(id) != Some(Phase::ZeroGrad)
            {
                draft.set(id, Reason::WithinBackward);
            }
        }
    }
}

/// With `gradient_as_bucket_view`, `p.grad` points into DDP's buckets and backward leaves nothing else.
pub(super) fn find_bucket_views(draft: &mut Draft) {
    let mut finished = backwards(draft.passes).filter(|backward| backward.end < draft.evidence.end);
    let Some(backward) = finished.next_back().filter(|_| draft.evidence.code.uses(Mark::Ddp)) else { return };
    let is_bucket = |id| matches!(draft.reason(id), Reason::Named(Purpose::Buckets) | Reason::SizeOfBuckets);
    let alive = draft.timeline.alive_at(backward.end).into_iter();
    let gradients = draft.sizes(alive.clone().filter(|&id| draft.category(id) == Category::Gradients));
    if !reaches(
        gradients.bytes(),
        OWN_GRADIENTS_SHARE,
        draft.sizes(alive.filter(|&id| is_bucket(id))).bytes(),
    ) {
        let buckets: Vec<_> = draft.timeline.ids().filter(|&id| is_bucket(id)).collect();
        draft.set_all(buckets, Reason::BucketView);
    }
}

/// One function makes a flat buffer of gradients and, on an earlier line, another: Megatron's for the parameters,
/// and DeepSpeed's for reducing.
pub(super) fn split_flat_buffers(draft: &mut Draft) {
    rename_earlier_lines(draft, Purpose::FlatBuffers, Purpose::Weights);
    rename_earlier_lines(draft, Purpose::PartitionedGradients, Purpose::Buckets);
}

fn rename_earlier_lines(draft: &mut Draft, last: Purpose, earlier: Purpose) {
    let table = &draft.evidence.trace.snapshot.stacks;
    let line_of = |id| {
        let mut frames = table.stacks[draft.timeline[id].stack].iter().map(|&frame| table.text(frame));
        frames.find(|frame| frame.is_python()).map(|frame| frame.line)
    };
    let mut buffers = draft.survivors(Category::Gradients);
    buffers.retain(|&id| draft.reason(id) == Reason::Named(last));
    let last_line = buffers.iter().map(|&id| line_of(id)).max().flatten();
    buffers.retain(|&id| line_of(id) < last_line);
    draft.set_all(buffers, Reason::Named(earlier));
}
