//! Finds the makers of memory that grows step after step.
//!
//! It counts blocks that stay and ignores levels, which also rise with longer batches, a KV cache and warm-up.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::scene::Scene;
use crate::model::{AllocationId, Category, Phase, StackId};
use crate::timeline::Allocation;
use crate::training::Maker;

/// Blocks from two steps may be this step's and the last one's.
const LEAST_STEPS: usize = 3;
/// Three equal rises in a row are no accident of batch sizes.
const LEAST_SIZES: usize = 4;

pub struct Growth {
    /// Those that are still held at the end, oldest first.
    pub blocks: Vec<AllocationId>,
    pub bytes_per_step: u64,
}

pub fn find(scene: &Scene) -> Vec<Growth> {
    let timeline = scene.view.timeline;
    let mut kept: BTreeMap<Maker, Vec<AllocationId>> = BTreeMap::new();
    for id in timeline.alive_at(scene.horizon).into_iter().filter(|&id| may_leak(scene, id)) {
        kept.entry(Maker::of(&timeline[id])).or_default().push(id);
    }
    let mut released: HashMap<Maker, Vec<AllocationId>> = kept.keys().map(|&key| (key, Vec::new())).collect();
    for id in timeline.ids().filter(|&id| timeline[id].released <= scene.horizon) {
        released.entry(Maker::of(&timeline[id])).and_modify(|blocks| blocks.push(id));
    }
    let growth = |(maker, blocks): (Maker, Vec<AllocationId>)| {
        let released = &released[&maker];
        let bytes_per_step =
            piles_up(scene, &blocks, released).or_else(|| swells(scene, &blocks, released))?;
        Some(Growth { blocks, bytes_per_step })
    };
    kept.into_iter().filter_map(growth).collect()
}

fn may_leak(scene: &Scene, id: AllocationId) -> bool {
    let allocation = &scene.view.timeline[id];
    let is_meant_to_stay = match scene.training.category(id) {
        Category::OptimizerState | Category::KvCache => true,
        // With a stack, a new copy of these in every step is told from the first one.
        Category::Parameters | Category::Gradients | Category::Communication | Category::Workspace => {
            allocation.stack == StackId::EMPTY
        }
        _ => false,
    };
    !is_meant_to_stay
        && allocation.released > scene.horizon
        && scene.training.step_number(allocation.born).is_some()
}

/// The bytes per step of a maker that leaves blocks behind at a steady pace, up to the end.
fn piles_up(scene: &Scene, kept: &[AllocationId], released: &[AllocationId]) -> Option<u64> {
    let timeline = scene.view.timeline;
    let mut by_step: BTreeMap<u32, u64> = BTreeMap::new();
    for &id in kept {
        *by_step.entry(scene.training.step_number(timeline[id].born)?).or_default() +=
            timeline[id].size_bytes;
    }
    if by_step.len() < LEAST_STEPS {
        return None;
    }
    // A queue holds blocks of several steps too, but none for longer than it has held others.
    let life = |&id: &AllocationId| {
        Some(
            scene.training.step_number(timeline[id].released)?
                - scene.training.step_number(timeline[id].born)?,
        )
    };
    let due =
        scene.training.step_number(scene.horizon)? - released.iter().filter_map(life).max().unwrap_or(0);
    let (steps, mut sizes): (Vec<u32>, Vec<u64>) = by_step.range(..due).unzip();
    let [first, .., last] = steps[..] else { return None };
    let (span, intervals) = (last - first, steps.len() as u32 - 1);
    let longest_pause = steps.windows(2).map(|pair| pair[1] - pair[0]).max()?;
    sizes.sort_unstable();
    let median = sizes[(sizes.len() - 1) / 2];
    // The dump may have come before the last step's turn. Two blocks are too few to allow for that.
    let is_going_on = due - last <= longest_pause + u32::from(steps.len() >= LEAST_STEPS);
    is_going_on.then(|| median.saturating_mul(intervals.into()) / u64::from(span))
}

/// The bytes per step of one tensor that a larger one replaces in each step: `all = torch.cat([all, new])`.
fn swells(scene: &Scene, kept: &[AllocationId], released: &[AllocationId]) -> Option<u64> {
    let timeline = scene.view.timeline;
    let latest = released.get(released.len().checked_sub(LEAST_SIZES - 1)?..)?;
    let chain: Vec<_> = latest.iter().chain(kept.first()).map(|&id| &timeline[id]).collect();
    let rise = |pair: &[&Allocation]| {
        let is_next_step =
            scene.training.step_number(pair[0].born)? + 1 == scene.training.step_number(pair[1].born)?;
        let replaces =
            pair[0].is_alive_at(pair[1].born) && scene.training.phase_at(pair[1].born) == Some(Phase::User);
        pair[1]
            .size_bytes
            .checked_sub(pair[0].size_bytes)
            .filter(|&rise| rise > 0 && is_next_step && replaces)
    };
    let first = rise(&chain)?;
    chain.windows(2).all(|pair| rise(pair) == Some(first)).then_some(first)
}
