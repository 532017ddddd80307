//! Forward saves activations for a backward that never comes.

use super::finding::{Finding, Kind, Severity, Words};
use super::scene::{Scene, WASTE_SHARE, calling_line};
use crate::model::{AllocationId, Bytes, Category, Moment};
use crate::text::counted;
use crate::training::StackCoverage;

const FIX: &str = "If this is inference or validation, run it under `torch.no_grad()` or \
    `torch.inference_mode()`. `model.eval()` alone does not turn the graph off.";

pub fn find(scene: &Scene) -> Option<Finding> {
    let trains = scene.training.has_backward();
    // Without stacks, an optimizer that piles up temporaries looks just like such a forward.
    if trains && scene.training.stack_coverage() != StackCoverage::Events {
        return None;
    }
    // A program that trains, or that failed, may have been stopped just short of a backward.
    let may_be_cut_short =
        trains || scene.view.analysis.devices().any(|view| view.training.fatal_oom().is_some());
    let graphs: Vec<_> = scene
        .training
        .unused_graphs()
        .filter(|(moment, blocks)| !blocks.is_empty() && !has_failed(scene, *moment))
        .collect();
    // The dump may have come between this forward and its backward.
    let outlasts = |&id: &AllocationId| scene.view.timeline[id].released > scene.horizon;
    let is_lone = matches!(&graphs[..], [(_, blocks)] if blocks.iter().any(outlasts));
    let unused = graphs.into_iter().map(|(moment, mut blocks)| {
        blocks.retain(|&id| !may_be_cut_short || scene.view.timeline[id].released <= scene.horizon);
        (moment, blocks)
    });
    let (moment, blocks) = unused.max_by_key(|(_, blocks)| scene.size(blocks))?;
    let bytes = scene.size(&blocks);
    if !scene.matters(bytes, WASTE_SHARE) {
        return None;
    }
    // Optimizer state shows that the program trains, wherever the trace was cut.
    if is_lone && scene.training.bytes_of(Category::OptimizerState, &scene.alive) > 0 {
        return None;
    }
    let outcome = if is_lone { "the trace does not reach" } else { "never comes" };
    let words = Words {
        title: format!("Forward keeps {} for a backward that {outcome}.", Bytes(bytes)),
        evidence: format!(
            "An autograd graph holds {} past the end of forward, and no backward in the trace uses it. Without \
             a graph, a tensor is freed as soon as nothing else needs it.",
            counted(blocks.len(), "tensor")
        ),
        fix: FIX.to_owned(),
    };
    // A saved input is made before the call that needs `no_grad`, so the call's last block stands in.
    let mut activations = scene.training.only(Category::Activations, &blocks);
    activations.extend(scene.view.timeline.born_between(moment.previous(), moment));
    let line = calling_line(scene, &activations);
    let severity = if is_lone { Severity::Note } else { Severity::Warning };
    Some(Finding { moment, line, severity, ..scene.finding(Kind::GraphWithoutBackward, &blocks, words) })
}

/// Whether a request failed between a moment and the end of its forward.
fn has_failed(scene: &Scene, moment: Moment) -> bool {
    let (passes, ooms) = (scene.training.passes(), scene.view.ooms);
    let pass = passes.get(passes.partition_point(|pass| pass.forward.end < moment));
    let next_oom = ooms.get(ooms.partition_point(|&oom| Moment::after(oom) < moment));
    pass.zip(next_oom).is_some_and(|(pass, &oom)| Moment::after(oom) <= pass.forward.end.next())
}
