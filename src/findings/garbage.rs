//! Tensors of many steps pile up, and are then freed all at once.

use std::collections::BTreeMap;

use super::finding::{Finding, Kind, Words};
use super::scene::Scene;
use crate::model::{AllocationId, Bytes, Category, Moment, Phase};
use crate::training::Maker;

pub const WHY: &str = "Tensors of several steps pile up and are then freed at once, as Python's collector frees \
    objects in a reference cycle. It does not run when the GPU is full. A list that is emptied now and then looks \
    the same.";
pub const FIX: &str = "Break the cycle that holds them, such as an object that keeps its own bound method, a \
    closure or an exception. `torch.utils.viz._cycles.warn_tensor_cycles()` finds it. Until then, call \
    `gc.collect()` after each step.";
/// Blocks of two steps may be this step's and the last one's.
const FEWEST_STEPS: usize = 3;
const LEAST_SHARE: f64 = 0.05;

pub fn find(scene: &Scene) -> Option<Finding> {
    let (timeline, training) = (scene.view.timeline, scene.training);
    // In generation each token is a step, and what a call collects is freed when it returns.
    if !training.has_backward() {
        return None;
    }
    let is_long_lived = |id: AllocationId| {
        let (born, released) = (training.step_at(timeline[id].born), timeline[id].released);
        born.is_some_and(|step| step.end < released)
            && !matches!(
                training.category(id),
                Category::Parameters | Category::OptimizerState | Category::KvCache
            )
    };
    let mut blocks = scene.alive.clone();
    blocks.retain(|&id| is_long_lived(id));
    if !scene.matters(scene.size(&blocks), LEAST_SHARE) {
        return None;
    }
    // A burst is the frees between two allocations. Backward frees a graph that spans steps in one too.
    let mut bursts: BTreeMap<(Maker, Option<AllocationId>), Vec<u32>> = BTreeMap::new();
    for id in timeline.ids().filter(|&id| timeline[id].released <= scene.horizon && is_long_lived(id)) {
        let block = &timeline[id];
        if training.phase_at(block.released) != Some(Phase::Backward) {
            let next = timeline.born_between(block.released, Moment::NEVER).next();
            bursts.entry((Maker::of(block), next)).or_default().extend(training.step_number(block.born));
        }
    }
    bursts.retain(|_, steps| {
        steps.dedup();
        steps.len() >= FEWEST_STEPS
    });
    let makers: Vec<_> = bursts.into_keys().map(|(maker, _)| maker).collect();
    blocks.retain(|&id| makers.binary_search(&Maker::of(&timeline[id])).is_ok());
    let bytes = scene.size(&blocks);
    let words = || Words {
        title: format!("{} waits to be collected at {}.", Bytes(bytes), scene.name()),
        evidence: WHY.to_owned(),
        fix: FIX.to_owned(),
    };
    scene.matters(bytes, LEAST_SHARE).then(|| scene.finding(Kind::Garbage, &blocks, words()))
}
