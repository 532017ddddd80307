//! The last step's gradients stay alive through forward, though nothing is accumulated into them.

use foldhash::HashSet;

use super::finding::{Case, Finding, Kind, Words};
use super::scene::{Scene, WASTE_SHARE};
use crate::model::{AllocationId, Bytes, Category, Id, is_most, reaches};
use crate::stacks::{Mark, advice};
use crate::training::Pass;

/// Gradients that are known by their sizes alone must be this share of the parameters, as in a model that
/// is trained as a whole.
const TRAINED_SHARE: f64 = 0.8;

pub fn find(scene: &Scene) -> Option<Finding> {
    let (view, timeline) = (scene.view, scene.view.timeline);
    let step = scene.training.typical_step()?;
    let passes = scene.training.passes_of(step);
    let pass = passes.iter().find(|pass| pass.backward.is_some()).or(passes.last())?;
    let forward = Some(&pass.forward).filter(|forward| !forward.is_empty())?;
    let top = timeline.requested.peak_in(forward.start..=forward.end).moment;
    let mut stale = scene.training.only(Category::Gradients, &timeline.alive_at(top));
    stale.retain(|&id| timeline[id].born <= forward.start);
    let bytes = scene.size(&stale);
    if !scene.matters(bytes, WASTE_SHARE) {
        return None;
    }
    let done = pass.backward.as_ref().map_or(timeline.end, |backward| backward.end);
    let is_dropped_late =
        is_most(stale.iter().filter(|&&id| timeline[id].released <= done).count(), stale.len());
    let update = passes.iter().find_map(|pass| scene.training.update_after(pass));
    // With no update in sight, gradients that are never dropped are accumulating.
    let accumulates = match update {
        Some(_) => scene.training.micro_batches(step) > 1 || !follows_update(scene, pass),
        None => pass.backward.is_some() && !is_dropped_late,
    };
    if accumulates || (!is_dropped_late && (are_buffers(scene) || are_in_doubt(scene, bytes))) {
        return None;
    }
    // These may outlast the trace, where those of an earlier step did not.
    let sizes: HashSet<_> = stale.iter().map(|&id| timeline[id].size_bytes).collect();
    let is_freed_gradient = |id: AllocationId| {
        timeline[id].released <= scene.horizon
            && scene.training.category(id) == Category::Gradients
            && sizes.contains(&timeline[id].size_bytes)
    };
    let dropped: Vec<_> = timeline.ids().filter(|&id| is_freed_gradient(id)).collect();
    let is_dropped = is_most(scene.size(&dropped), bytes);
    let Case { verdict, cause, fix } = case(scene, is_dropped_late, is_dropped);
    // Gradients are born in backward, far from any line to change: that is `zero_grad` or `optimizer.step`.
    let updating = update.and_then(|span| timeline.born_between(span.start, span.end).next());
    let stack = if is_dropped_late {
        Some(view.trace().free_stack(&timeline[stale[0]]))
    } else {
        updating.map(|id| timeline[id].stack)
    };
    Some(Finding {
        bytes,
        moment: top,
        line: stack.and_then(|stack| view.analysis.code.site(stack)),
        verdict: Some(verdict),
        blocks: stale,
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

fn case(scene: &Scene, is_dropped_late: bool, is_dropped: bool) -> Case {
    if !is_dropped_late && is_dropped {
        return Case {
            verdict: "dropped_late",
            cause: "They are freed only after another backward has run.",
            fix: "Call each optimizer's `zero_grad()` right after its `step()`. If a backward runs through a model \
                  that it does not train, freeze that model meanwhile with `requires_grad_(False)`.",
        };
    }
    if !is_dropped_late {
        return Case {
            verdict: "never_dropped",
            cause: "They are never freed: zero_grad fills them with zeros, or is not called.",
            fix: "Call `optimizer.zero_grad(set_to_none=True)` right after `optimizer.step()`.",
        };
    }
    let fix = if scene.uses(Mark::LateZeroGrad) {
        advice::LATE_ZERO_GRAD
    } else {
        "Move `optimizer.zero_grad()` to right after `optimizer.step()`."
    };
    Case { verdict: "dropped_late", cause: "They are freed unused just before backward.", fix }
}

/// Whether the gradients of the backward before a pass have been used. Two models may share one update.
fn follows_update(scene: &Scene, pass: &Pass) -> bool {
    let earlier = &scene.training.passes()[..pass.id.index()];
    let Some(last) = earlier.iter().rposition(|pass| pass.backward.is_some()) else { return true };
    earlier[last..].iter().any(|pass| scene.training.update_after(pass).is_some())
}

/// Whether the gradients are a framework's own buffers, which `zero_grad` cannot free.
fn are_buffers(scene: &Scene) -> bool {
    let [bucket_bytes, gradient_bytes] = [Category::Communication, Category::Gradients]
        .map(|category| scene.training.bytes_of(category, &scene.alive));
    scene.uses(Mark::OwnGradientBuffers) || (scene.uses(Mark::Ddp) && !is_most(bucket_bytes, gradient_bytes))
}

/// Without stacks, lasting gradients look like any other copy of the parameters' sizes. If much is left
/// that lasts without a gradient, that is more likely DDP's buckets, and they the gradients.
fn are_in_doubt(scene: &Scene, gradient_bytes: u64) -> bool {
    let lasting = scene.view.timeline.alive_at(scene.training.end_of_work());
    let bytes_of = |category| scene.training.bytes_of(category, &lasting);
    let parameter_bytes = bytes_of(Category::Parameters) + bytes_of(Category::Other);
    !scene.training.has_stacks() && !reaches(gradient_bytes, TRAINED_SHARE, parameter_bytes)
}
