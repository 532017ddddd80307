//! DDP keeps the gradients twice: in `p.grad`, and in the buckets that it reduces.

use super::finding::{Finding, Kind, Words};
use super::scene::{Scene, WASTE_SHARE};
use crate::model::{Bytes, Category, reaches};
use crate::stacks::Mark;

/// Buckets and gradients are copies of each other if neither is smaller than this share of the other.
const COPY_SHARE: f64 = 0.8;
const FIX: &str = "Pass `gradient_as_bucket_view=True` to `DistributedDataParallel`, so that the gradients are \
    the buckets. It lowers a peak that lies late in backward or in the optimizer step.";

pub fn find(scene: &Scene) -> Option<Finding> {
    let (view, timeline) = (scene.view, scene.view.timeline);
    let step = view.training.typical_step()?;
    let moment = scene.training.typical_pass()?.backward.as_ref()?.end;
    let alive = timeline.alive_at(moment);
    let mut buckets = scene.training.only(Category::Communication, &alive);
    // FSDP's buffers and DataParallel's replicas are gone by the step's end; DDP rebuilds its buckets once,
    // later.
    buckets.retain(|&id| timeline[id].died > step.end);
    let (bytes, gradient_bytes) =
        (scene.size(&buckets), scene.training.bytes_of(Category::Gradients, &alive));
    let is_copy = reaches(bytes.min(gradient_bytes), COPY_SHARE, bytes.max(gradient_bytes));
    if !is_copy || !scene.matters(bytes, WASTE_SHARE) {
        return None;
    }
    if scene.training.has_stacks() && !scene.uses(Mark::Ddp) {
        return None;
    }
    let words = Words {
        title: format!("DDP's buckets hold a second copy of the gradients, {}.", Bytes(bytes)),
        evidence: format!(
            "When backward ends, {} of gradients stand beside the buckets that they were copied into for the \
             all-reduce. The buckets stay through the whole step.",
            Bytes(gradient_bytes)
        ),
        fix: FIX.to_owned(),
    };
    // The buckets are rebuilt in a forward, but the fix belongs where the model is wrapped.
    let wrapping = timeline.ids().find(|&id| scene.has(id, Mark::BuildsDdp));
    let finding = scene.finding(Kind::GradientBuckets, &buckets, words);
    Some(Finding {
        moment,
        line: wrapping.and_then(|id| view.analysis.code.site(timeline[id].stack)).or(finding.line),
        figures: vec![("gradient_bytes", gradient_bytes)],
        ..finding
    })
}
