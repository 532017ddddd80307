//! The last step's gradients stay alive through forward, though nothing is accumulated into them.

use super::scene::is_in;
use super::{Finding, Kind, Scene, Words};
use crate::insight::{spans_of, steady_step};
use crate::model::{Bytes, Category, Phase, PhaseSpan};

const LEAST_SHARE: f64 = 0.02;

pub fn find(scene: &Scene) -> Option<Finding> {
    let (view, timeline) = (scene.view, scene.view.timeline);
    let spans = spans_of(view, steady_step(view)?);
    let backward = spans.iter().position(|span| span.phase == Phase::Backward);
    let forward =
        spans[..backward.unwrap_or(spans.len())].iter().rfind(|span| span.phase == Phase::Forward)?;
    let top = timeline.requested.peak_in(forward.start..=forward.end).moment;
    let mut stale = scene.only(Category::Gradients, &timeline.alive_at(top));
    stale.retain(|&id| timeline[id].born <= forward.start);
    let bytes = scene.size(&stale);
    if !scene.matters(bytes, LEAST_SHARE) || backward_count(spans) > 1 {
        return None;
    }
    let done = backward.map_or(timeline.end, |index| spans[index].end);
    let is_dropped_late = stale.iter().filter(|&&id| timeline[id].released <= done).count() > stale.len() / 2;
    let updates = spans.iter().any(|span| span.phase == Phase::Optimizer);
    // Backward after backward with no update between them is accumulation.
    if !is_dropped_late && ((backward.is_some() && !updates) || are_buffers(scene)) {
        return None;
    }
    let (verdict, cause, fix) = if is_dropped_late {
        (
            "dropped_late",
            "They are freed unused just before backward.",
            "Move `optimizer.zero_grad()` to right after `optimizer.step()`.",
        )
    } else {
        (
            "never_dropped",
            "They are never freed: zero_grad fills them with zeros, or is not called.",
            "Call `optimizer.zero_grad(set_to_none=True)` right after `optimizer.step()`.",
        )
    };
    let words = Words {
        title: format!("{} of old gradients stay alive through forward.", Bytes(bytes)),
        evidence: format!(
            "Gradients from the step before lie under all of forward's activations, and the step accumulates no \
             micro-batches. {cause}"
        ),
        fix: fix.to_owned(),
    };
    Some(Finding {
        moment: top,
        verdict: Some(verdict),
        ..scene.finding(Kind::StaleGradients, &stale, words)
    })
}

/// Hooks may break one backward into many spans, so this counts those that follow a forward.
fn backward_count(spans: &[PhaseSpan]) -> usize {
    let passes =
        spans.iter().map(|span| span.phase).filter(|phase| matches!(phase, Phase::Forward | Phase::Backward));
    passes.collect::<Vec<_>>().windows(2).filter(|pair| pair == &[Phase::Forward, Phase::Backward]).count()
}

/// Whether the gradients are a framework's own buffers, which `zero_grad` cannot free.
fn are_buffers(scene: &Scene) -> bool {
    let uses = |part| !scene.stacks_with(|frame| is_in(frame, part)).is_empty();
    let has_buckets_apart = 2 * scene.size_of(Category::Communication, &scene.alive)
        > scene.size_of(Category::Gradients, &scene.alive);
    uses("/megatron/")
        || uses("/deepspeed/")
        || (uses(super::gradient_buckets::DDP_FILE) && !has_buckets_apart)
}
