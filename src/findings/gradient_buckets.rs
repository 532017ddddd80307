//! DDP keeps the gradients twice: in `p.grad`, and in the buckets that it reduces.

use super::finding::{Finding, Kind, Words};
use super::scene::{Scene, reaches};
use crate::analysis::{is_in, spans_of, steady_step};
use crate::model::{Bytes, Category, Phase, StackId};

pub const DDP_FILE: &str = "/torch/nn/parallel/distributed.py";
const LEAST_SHARE: f64 = 0.02;
/// Buckets and gradients are copies of each other if neither is smaller than this share of the other.
const COPY_SHARE: f64 = 0.8;
const FIX: &str = "Pass `gradient_as_bucket_view=True` to `DistributedDataParallel`, so that the gradients are \
    the buckets. It lowers a peak that lies late in backward or in the optimizer step.";

pub fn find(scene: &Scene) -> Option<Finding> {
    let (view, timeline) = (scene.view, scene.view.timeline);
    let step = steady_step(view)?;
    let moment = spans_of(view, step).iter().rfind(|span| span.phase == Phase::Backward)?.end;
    let alive = timeline.alive_at(moment);
    let mut buckets = scene.only(Category::Communication, &alive);
    // FSDP's buffers and DataParallel's replicas are gone by the step's end; DDP rebuilds its buckets once,
    // later.
    buckets.retain(|&id| timeline[id].died > step.end);
    let (bytes, gradient_bytes) = (scene.size(&buckets), scene.size_of(Category::Gradients, &alive));
    let is_copy = reaches(bytes.min(gradient_bytes), COPY_SHARE, bytes.max(gradient_bytes));
    if !is_copy || !scene.matters(bytes, LEAST_SHARE) {
        return None;
    }
    let has_stacks = alive.iter().any(|&id| timeline[id].stack != StackId::EMPTY);
    if has_stacks && !scene.uses(&[DDP_FILE]) {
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
    let wraps = scene.stacks_with(|frame| frame.name == "__init__" && is_in(frame, &[DDP_FILE]));
    let wrapping = timeline.allocations.iter().find(|allocation| wraps.has(allocation.stack));
    let finding = scene.finding(Kind::GradientBuckets, &buckets, words);
    Some(Finding {
        moment,
        line: wrapping.and_then(|allocation| view.analysis.code.site(allocation.stack)).or(finding.line),
        figures: vec![("gradient_bytes", gradient_bytes)],
        ..finding
    })
}
