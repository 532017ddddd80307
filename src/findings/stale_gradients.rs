//! The last step's gradients stay alive through forward, though nothing is accumulated into them.

use super::finding::{Case, Finding, Kind, Words};
use super::gradient_buckets::DDP_FILE;
use super::scene::{Scene, reaches};
use crate::analysis::{spans_of, steady_step};
use crate::model::{Bytes, Category, Phase, PhaseSpan};

const LEAST_SHARE: f64 = 0.02;
/// Gradients that are known by their sizes alone must be this share of the parameters.
const TRAINED_SHARE: f64 = 0.8;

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
    if !scene.matters(bytes, LEAST_SHARE) {
        return None;
    }
    let done = backward.map_or(timeline.end, |index| spans[index].end);
    let is_dropped_late = stale.iter().filter(|&&id| timeline[id].released <= done).count() > stale.len() / 2;
    let (backwards, update) = up_to_update(scene, forward);
    // With no update in sight, gradients that are never dropped are accumulating.
    let accumulates = if update.is_some() { backwards > 1 } else { backwards > 0 && !is_dropped_late };
    if accumulates || (!is_dropped_late && (are_buffers(scene) || are_in_doubt(scene, bytes))) {
        return None;
    }
    let Case { verdict, cause, fix } = case(scene, is_dropped_late);
    // Gradients are born in backward, far from any line to change: that is `zero_grad` or `optimizer.step`.
    let updating = update.and_then(|span| timeline.born_between(span.start, span.end).next());
    let stack = if is_dropped_late {
        Some(scene.free_stack(stale[0]))
    } else {
        updating.map(|id| timeline[id].stack)
    };
    Some(Finding {
        bytes,
        moment: top,
        line: stack.and_then(|stack| view.analysis.code.site(stack)),
        verdict: Some(verdict),
        ..scene.finding(Kind::StaleGradients, &[], words(bytes, cause, fix))
    })
}

fn words(bytes: u64, cause: &str, fix: &str) -> Words {
    Words {
        title: format!("{} of old gradients stay alive through forward.", Bytes(bytes)),
        evidence: format!(
            "Gradients from the step before lie under all of forward's activations, and the step \
             accumulates no micro-batches. {cause}"
        ),
        fix: fix.to_owned(),
    }
}

fn case(scene: &Scene, is_dropped_late: bool) -> Case {
    if !is_dropped_late {
        return Case {
            verdict: "never_dropped",
            cause: "They are never freed: zero_grad fills them with zeros, or is not called.",
            fix: "Call `optimizer.zero_grad(set_to_none=True)` right after `optimizer.step()`.",
        };
    }
    let fix = if scene.uses(&["/pytorch_lightning/", "/lightning/pytorch/"]) {
        "Lightning calls `zero_grad` that late. Also call `self.zero_grad()` in `on_train_batch_end`."
    } else {
        "Move `optimizer.zero_grad()` to right after `optimizer.step()`."
    };
    Case { verdict: "dropped_late", cause: "They are freed unused just before backward.", fix }
}

/// How many backwards lie between the updates before and after a forward, and the update after it.
fn up_to_update(scene: &Scene, forward: &PhaseSpan) -> (usize, Option<PhaseSpan>) {
    let (mut backwards, mut pass) = (0, None);
    for &span in &scene.view.classification.phases.spans {
        match (pass, span.phase) {
            (Some(Phase::Backward), Phase::Optimizer) if span.start >= forward.end => {
                return (backwards, Some(span));
            }
            (Some(Phase::Backward), Phase::Optimizer) => backwards = 0,
            // Hooks may break one backward into many spans.
            (Some(Phase::Forward) | None, Phase::Backward) => backwards += 1,
            _ => {}
        }
        if matches!(span.phase, Phase::Forward | Phase::Backward) {
            pass = Some(span.phase);
        }
    }
    (backwards, None)
}

/// Whether the gradients are a framework's own buffers, which `zero_grad` cannot free.
fn are_buffers(scene: &Scene) -> bool {
    let has_buckets_apart = 2 * scene.size_of(Category::Communication, &scene.alive)
        > scene.size_of(Category::Gradients, &scene.alive);
    scene.uses(&["/megatron/", "/deepspeed/"]) || (scene.uses(&[DDP_FILE]) && !has_buckets_apart)
}

/// Without stacks, lasting gradients look like any other copy of the parameters' sizes. If much is left
/// that seems to be parameters without a gradient, that is more likely DDP's buckets, and they the gradients.
fn are_in_doubt(scene: &Scene, gradient_bytes: u64) -> bool {
    let parameter_bytes = scene.size_of(Category::Parameters, &scene.alive);
    !scene.has_stacks() && !reaches(gradient_bytes, TRAINED_SHARE, parameter_bytes)
}
