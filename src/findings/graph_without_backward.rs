//! Forward saves activations for a backward that never comes.

use super::finding::{Finding, Kind, Words};
use super::graph;
use super::scene::{Scene, Stacks, reaches};
use crate::model::{AllocationId, Bytes, Category, Moment, Phase, PhaseSpan};
use crate::text::counted;

const LEAST_SHARE: f64 = 0.02;
/// A graph keeps about half of what forward allocates. Outputs, caches and skip connections are far fewer.
const KEPT_SHARE: f64 = 0.2;
const LEAST_KEPT: usize = 8;
/// The first of this many parts of what is kept may predate the pass itself.
const EARLY_PART: usize = 4;
/// C++ functions that free what a graph saved.
const GRAPH_DESTRUCTORS: [&str; 2] =
    ["torch::autograd::deleteNode", "torch::autograd::SavedVariable::reset_data"];
/// A free is two events, so the next block's comes no later than this.
const NEXT_FREE_EVENTS: u32 = 2;
const FIX: &str = "If this is inference or validation, run it under `torch.no_grad()` or \
    `torch.inference_mode()`. `model.eval()` alone does not turn the graph off.";

pub fn find(scene: &Scene) -> Option<Finding> {
    let trains = scene.view.classification.phases.has(Phase::Backward);
    // Without stacks, an optimizer that piles up temporaries looks just like such a forward.
    if trains && !scene.has_stacks() {
        return None;
    }
    // A run that trains, or that failed, may have been stopped just short of a backward.
    let may_be_cut_short = trains || scene.view.analysis.devices().any(|view| !view.ooms.is_empty());
    let unused = graphs(scene).map(|(moment, mut blocks)| {
        blocks.retain(|&id| !may_be_cut_short || scene.view.timeline[id].released <= scene.horizon);
        (moment, blocks)
    });
    let (moment, blocks) = unused.max_by_key(|(_, blocks)| scene.size(blocks))?;
    let bytes = scene.size(&blocks);
    if !scene.matters(bytes, LEAST_SHARE) {
        return None;
    }
    let words = Words {
        title: format!("Forward keeps {} for a backward that never comes.", Bytes(bytes)),
        evidence: format!(
            "An autograd graph holds {} past the end of forward, and no backward in the trace uses it. Without \
             a graph, a tensor is freed as soon as nothing else needs it.",
            counted(blocks.len(), "tensor")
        ),
        fix: FIX.to_owned(),
    };
    // A saved input is made before the call that needs `no_grad`, so the call's last block stands in.
    let mut activations = scene.only(Category::Activations, &blocks);
    activations.extend(scene.view.timeline.born_between(moment.previous(), moment));
    let line = graph::calling_line(scene, &activations);
    Some(Finding { moment, line, ..scene.finding(Kind::GraphWithoutBackward, &blocks, words) })
}

/// For each forward that no backward follows: the moment of its last allocation, and what a graph holds then.
pub fn graphs(scene: &Scene) -> impl Iterator<Item = (Moment, Vec<AllocationId>)> {
    let destructors =
        scene.stacks_with(|frame| GRAPH_DESTRUCTORS.iter().any(|name| frame.name.starts_with(name)));
    let forwards = unanswered_forwards(scene);
    (0..forwards.len()).filter_map(move |index| {
        let (moment, mut blocks) = saved_activations(scene, forwards[index], &destructors)?;
        if let Some(&next) = forwards.get(index + 1) {
            blocks.extend(saved_inputs(scene, forwards[index], next));
        }
        Some((moment, blocks))
    })
}

/// The forwards after which the model's next work is not a backward.
fn unanswered_forwards(scene: &Scene) -> Vec<PhaseSpan> {
    let spans = scene.view.classification.phases.spans.iter().copied();
    let passes: Vec<_> =
        spans.filter(|span| matches!(span.phase, Phase::Forward | Phase::Backward)).collect();
    let is_unanswered = |&index: &usize| {
        passes[index].phase == Phase::Forward
            && passes.get(index + 1).is_none_or(|next| next.phase == Phase::Forward)
    };
    (0..passes.len()).filter(is_unanswered).map(|index| passes[index]).collect()
}

/// The moment of forward's last allocation, and what a graph holds then that no later backward frees.
fn saved_activations(
    scene: &Scene,
    forward: PhaseSpan,
    destructors: &Stacks,
) -> Option<(Moment, Vec<AllocationId>)> {
    let timeline = scene.view.timeline;
    let born: Vec<_> = timeline.born_between(forward.start, forward.end).collect();
    let moment = timeline[*born.last()?].born;
    let mut kept = scene.only(Category::Activations, &born);
    kept.retain(|&id| {
        timeline[id].released > moment && scene.phase(timeline[id].released) != Some(Phase::Backward)
    });
    // Compilation allocates much, and keeps a little, before the model's first layer runs.
    let later = &kept[kept.len().saturating_sub(LEAST_KEPT) / EARLY_PART..];
    let since_first = later.first().map_or(0, |first| born.len() - born.partition_point(|id| id < first));
    let piles_up = kept.len() >= LEAST_KEPT
        && reaches(later.len() as u64, KEPT_SHARE, since_first as u64)
        && graph::is_graph(scene, &kept);
    if !piles_up {
        kept.retain(|&id| destructors.has(scene.free_stack(id)));
    }
    Some((moment, kept))
}

/// A one-layer model saves only its input. That shows as a batch which outlasts the next forward, and
/// is freed in one go with the output that was made from it.
fn saved_inputs(scene: &Scene, forward: PhaseSpan, next: PhaseSpan) -> Vec<AllocationId> {
    let timeline = scene.view.timeline;
    let Some(before) = scene.view.classification.phases.at(forward.start) else { return Vec::new() };
    let (Some(output), Some(next_output)) = (
        timeline.born_between(forward.start, forward.end).rfind(|&id| is_held_past(scene, id, next)),
        timeline.born_between(next.start, next.end).next(),
    ) else {
        return Vec::new();
    };
    let freeing_line = |id| scene.view.analysis.code.site(scene.free_stack(id));
    let dies_with_output = |&id: &AllocationId| {
        scene.category(id) == Category::Inputs
            && timeline[id].released > timeline[next_output].born
            && timeline[id].released.0.abs_diff(timeline[output].released.0) <= NEXT_FREE_EVENTS
            && freeing_line(id) == freeing_line(output)
    };
    timeline.born_between(before.start, before.end).filter(dies_with_output).collect()
}

/// Whether an activation is freed, but only after a later span has begun.
fn is_held_past(scene: &Scene, id: AllocationId, span: PhaseSpan) -> bool {
    let released = scene.view.timeline[id].released;
    scene.category(id) == Category::Activations && span.start < released && released != Moment::NEVER
}
