//! The peak lies in the optimizer step, on top of temporaries that a fused optimizer does without.

use super::finding::{Finding, Kind, Words};
use super::scene::Scene;
use crate::model::{AllocationId, Bytes, Category, Phase, reaches};

/// With fewer temporaries the optimizer is fused already, or steps one tensor at a time.
const LEAST_SHARE: f64 = 0.03;
/// An optimizer that steps inside backward still has activations beside it, and the batch does matter.
const BATCH_SHARE: f64 = 0.2;
/// No optimizer needs more temporaries than this many times the gradients.
const MOST_COPIES: u64 = 4;

pub fn find(scene: &Scene) -> Option<Finding> {
    let (view, temporaries) = (scene.view, scene.training.only(Category::OptimizerTemporaries, &scene.alive));
    if !make_the_peak(scene, &temporaries) {
        return None;
    }
    let bytes = scene.size(&temporaries);
    let others = view.training.phases().spans.iter().filter(|span| span.phase != Phase::Optimizer);
    let elsewhere =
        others.map(|span| view.timeline.requested.peak_in(span.start.next()..=span.end).bytes).max();
    let fused_bytes = elsewhere.unwrap_or(0).max(scene.bytes - bytes);
    let gain = if fused_bytes < scene.bytes && !scene.ends_in_oom {
        format!(" Without them the peak would be about {}.", Bytes(fused_bytes))
    } else {
        String::new()
    };
    let words = Words {
        title: format!(
            "The optimizer step holds {} of temporaries at {}, so a smaller batch won't help.",
            Bytes(bytes),
            scene.name()
        ),
        evidence: format!(
            "The activations are gone by then. The update's temporaries, {} of memory, come on top of \
             parameters, gradients and optimizer state.{gain}",
            scene.share(bytes)
        ),
        fix: "Use a fused optimizer, such as `torch.optim.AdamW(..., fused=True)`, which updates in place. \
              Where there is none, `foreach=False` needs temporaries for only one tensor at a time."
            .to_owned(),
    };
    Some(Finding {
        figures: vec![("fused_peak_bytes", fused_bytes)],
        ..scene.finding(Kind::OptimizerPeak, &temporaries, words)
    })
}

fn make_the_peak(scene: &Scene, temporaries: &[AllocationId]) -> bool {
    let bytes = scene.size(temporaries);
    let depends_on_batch =
        reaches(scene.training.bytes_of(Category::Activations, &scene.alive), BATCH_SHARE, scene.bytes);
    let is_guessed = temporaries.iter().all(|&id| scene.training[id].is_stackless);
    let is_implausible =
        is_guessed && bytes > MOST_COPIES * scene.training.bytes_of(Category::Gradients, &scene.alive);
    scene.training.phase_at(scene.moment) == Some(Phase::Optimizer)
        && scene.matters(bytes, LEAST_SHARE)
        && !depends_on_batch
        && !is_implausible
}
