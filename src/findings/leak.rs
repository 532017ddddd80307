//! Memory grows step after step.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::finding::{Finding, Kind, Words};
use super::scene::{Scene, calling_line};
use crate::model::{AllocationId, Bytes, Category, KIB, MIB, Phase, StackId, reaches};
use crate::text::counted;
use crate::timeline::Allocation;
use crate::training::Maker;

/// A leak of this much a step always counts: it takes a GiB in a thousand steps.
const ALWAYS_BYTES: u64 = MIB;
/// A smaller one counts if a thousand steps double the peak, which a list of scalar losses does not.
const LEAST_SHARE: f64 = 0.001;
/// Less than this is a step's losses and metrics, however small the model.
const LEAST_BYTES: u64 = 16 * KIB;
/// Each leaking line gets a finding, and more of them would bury the other kinds.
const MOST_LEAKS: usize = 3;

/// One for a kept graph, which spreads over all the model's lines, and one for each other line.
pub fn find(scene: &Scene) -> Vec<Finding> {
    let mut growths = growths(scene);
    let is_saved = |growth: &mut Growth| {
        growth
            .blocks
            .iter()
            .all(|&id| matches!(scene.training.category(id), Category::Activations | Category::Inputs))
    };
    let mut leaks = Vec::new();
    if scene.training.is_graph(&blocks_of(&growths)) {
        let saved: Vec<_> = growths.extract_if(.., is_saved).collect();
        leaks.extend(leak(scene, &saved, true));
    }
    let mut by_line: BTreeMap<_, Vec<Growth>> = BTreeMap::new();
    for growth in growths {
        let line = scene.view.analysis.code.site(scene.view.timeline[growth.blocks[0]].stack);
        by_line.entry(line).or_default().push(growth);
    }
    leaks.extend(by_line.values().filter_map(|growths| leak(scene, growths, false)));
    leaks.sort_by_key(|leak| Reverse(leak.bytes));
    leaks.truncate(MOST_LEAKS);
    leaks
}

fn blocks_of(growths: &[Growth]) -> Vec<AllocationId> {
    growths.iter().flat_map(|growth| growth.blocks.iter().copied()).collect()
}

fn leak(scene: &Scene, growths: &[Growth], is_graph: bool) -> Option<Finding> {
    let bytes: u64 = growths.iter().map(|growth| growth.bytes_per_step).sum();
    if bytes < ALWAYS_BYTES && !(bytes >= LEAST_BYTES && reaches(bytes, LEAST_SHARE, scene.bytes)) {
        return None;
    }
    let blocks = blocks_of(growths);
    let births = || blocks.iter().map(|&id| scene.view.timeline[id].born);
    let (first, last) = (births().min()?, births().max()?);
    let held_bytes = scene.size(&blocks);
    let held = match (scene.training.step_number(first)?, scene.training.step_number(last)?) {
        (from, to) if from == to => format!(
            "A larger tensor replaces the last in every step, and is {} by step {to}.",
            Bytes(held_bytes)
        ),
        (from, to) => format!(
            "{} from steps {from} to {to} are still alive at the end, and hold {}.",
            counted(blocks.len(), "tensor"),
            Bytes(held_bytes)
        ),
    };
    let mut finding = scene.finding(Kind::Leak, &blocks, words(Bytes(bytes), held, is_graph));
    if is_graph {
        finding.line = calling_line(scene, &blocks);
    }
    Some(Finding {
        bytes,
        moment: last,
        verdict: Some(if is_graph { "graph" } else { "tensors" }),
        figures: vec![("held_bytes", held_bytes)],
        ..finding
    })
}

fn words(growth: Bytes, held: String, is_graph: bool) -> Words {
    if is_graph {
        Words {
            title: format!("Memory leaks {growth} a step: a result is kept with its autograd graph."),
            evidence: format!(
                "{held} They are the activations of whole forward passes, which no backward \
                               frees."
            ),
            fix: "Keep `result.detach()` or `loss.item()` in place of the tensor itself. If that forward \
                  needs no gradients, run it under `torch.no_grad()`."
                .to_owned(),
        }
    } else {
        Words {
            title: format!("Memory leaks {growth} a step."),
            evidence: held,
            fix: "Find the list, dict, attribute or hook that keeps these tensors. Drop them there, or keep \
                  `tensor.detach().cpu()` or `tensor.item()` in their place."
                .to_owned(),
        }
    }
}

/// Blocks from two steps may be this step's and the last one's.
const LEAST_STEPS: usize = 3;
/// Three equal rises in a row are no accident of batch sizes.
const LEAST_SIZES: usize = 4;

/// The blocks of one maker, which grow step after step.
struct Growth {
    /// Those that are still held at the end, oldest first.
    blocks: Vec<AllocationId>,
    bytes_per_step: u64,
}

/// Counts blocks that stay and ignores levels, which also rise with longer batches, a KV cache and warm-up.
fn growths(scene: &Scene) -> Vec<Growth> {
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
    // A queue holds blocks of several steps too, but none for longer than it has held others. So if it freed
    // earlier blocks after four steps, those of the last four steps are not yet due, and do not count.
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
