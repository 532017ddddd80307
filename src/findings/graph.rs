//! Finds the line that built an autograd graph.

use foldhash::{HashMap, HashSet};

use super::scene::Scene;
use crate::model::{AllocationId, Category, FrameId, Phase, StackId, reaches};
use crate::stacks::{Origin, is_forward};

/// The share of the blocks' bytes that a frame must be above to stand for them all.
const COMMON_SHARE: f64 = 0.8;

/// The call of the model that made the blocks: the innermost line above nearly all of them that is
/// outside `forward` and, if there is one, that training does not pass through.
pub fn calling_line(scene: &Scene, blocks: &[AllocationId]) -> Option<FrameId> {
    let (analysis, timeline) = (scene.view.analysis, scene.view.timeline);
    let table = &analysis.snapshot.stacks;
    let mut by_stack: HashMap<StackId, u64> = HashMap::default();
    for &id in blocks {
        *by_stack.entry(timeline[id].stack).or_default() += timeline[id].size_bytes;
    }
    let mut by_frame: HashMap<FrameId, u64> = HashMap::default();
    for (&stack, &bytes) in &by_stack {
        for &frame in HashSet::from_iter(&table.stacks[stack]) {
            *by_frame.entry(frame).or_default() += bytes;
        }
    }
    let (&heaviest, _) = by_stack.iter().max_by_key(|&(&stack, &bytes)| (bytes, stack))?;
    let (total, trained) = (scene.size(blocks), trained_frames(scene));
    let common = table.stacks[heaviest].iter().copied().filter(|&frame| {
        analysis.code.origin(frame) <= Origin::Library && reaches(by_frame[&frame], COMMON_SHARE, total)
    });
    let rank = |&frame: &FrameId| {
        (analysis.code.origin(frame), is_forward(table.text(frame)), trained.contains(&frame))
    };
    common.min_by_key(rank).or(analysis.code.site(heaviest))
}

/// The frames above the activations that backward frees.
fn trained_frames(scene: &Scene) -> HashSet<FrameId> {
    let timeline = scene.view.timeline;
    let is_trained = |&id: &AllocationId| {
        scene.training.category(id) == Category::Activations
            && scene.training.phase_at(timeline[id].released) == Some(Phase::Backward)
    };
    let stacks: HashSet<_> = timeline.ids().filter(is_trained).map(|id| timeline[id].stack).collect();
    let table = &scene.view.analysis.snapshot.stacks;
    stacks.into_iter().flat_map(|stack| table.stacks[stack].iter().copied()).collect()
}
