//! Memory grows step after step.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::finding::{Case, Finding, Kind, Words};
use super::scene::{Scene, calling_line};
use crate::model::{AllocationId, Bytes, Category, KIB, MIB, Moment, Phase, StackId, reaches};
use crate::stacks::{Mark, advice};
use crate::text::counted;
use crate::timeline::Allocation;
use crate::training::Maker;

/// A leak of this much a step always counts: it takes a GiB in a thousand steps.
const ALWAYS_BYTES: u64 = MIB;
/// A smaller one counts if a thousand steps double the peak, which a list of scalar losses does not.
const LEAST_SHARE: f64 = 0.001;
/// Less than this is a step's losses and metrics, however small the model.
const LEAST_BYTES: u64 = 16 * KIB;
/// Or if it has grown to this share of the peak.
const HELD_SHARE: f64 = 0.1;
/// Each leaking line gets a finding, and more of them would bury the other kinds.
const MOST_LEAKS: usize = 3;

/// One for a kept graph, which spreads over all the model's lines, and one for each other line.
pub fn find(scene: &Scene) -> Vec<Finding> {
    let by_step = leaks(scene, Clock::Steps);
    // A loop over batches may end before it matters. After an OOM it is known not to have.
    if by_step.is_empty() && scene.ends_in_oom { leaks(scene, Clock::Batches) } else { by_step }
}

/// What a leak's pace is counted in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clock {
    Steps,
    /// The forwards after the last backward, as in evaluation.
    Batches,
}

impl Clock {
    fn at(self, scene: &Scene, moment: Moment) -> Option<u32> {
        let passes = scene.training.passes();
        match self {
            Self::Steps => scene.training.step_number(moment),
            Self::Batches => {
                let begun = passes.partition_point(|pass| pass.forward.start < moment);
                begun.checked_sub(scene.trained_passes).filter(|&count| count > 0).map(|count| count as u32)
            }
        }
    }

    fn units(self) -> [&'static str; 2] {
        if self == Self::Steps { ["step", "steps"] } else { ["batch", "batches"] }
    }
}

fn leaks(scene: &Scene, clock: Clock) -> Vec<Finding> {
    let mut growths = growths(scene, clock);
    let is_saved = |growth: &mut Growth| {
        growth
            .blocks
            .iter()
            .all(|&id| matches!(scene.training.category(id), Category::Activations | Category::Inputs))
    };
    let mut leaks = Vec::new();
    if scene.training.is_graph(&blocks_of(&growths)) {
        let saved: Vec<_> = growths.extract_if(.., is_saved).collect();
        leaks.extend(leak(scene, clock, &saved, true));
    }
    let mut by_line: BTreeMap<_, Vec<Growth>> = BTreeMap::new();
    for growth in growths {
        let line = scene.view.analysis.code.site(scene.view.timeline[growth.blocks[0]].stack);
        by_line.entry(line).or_default().push(growth);
    }
    leaks.extend(by_line.values().filter_map(|growths| leak(scene, clock, growths, false)));
    leaks.sort_by_key(|leak| Reverse(leak.bytes));
    leaks.truncate(MOST_LEAKS);
    leaks
}

fn blocks_of(growths: &[Growth]) -> Vec<AllocationId> {
    growths.iter().flat_map(|growth| growth.blocks.iter().copied()).collect()
}

fn leak(scene: &Scene, clock: Clock, growths: &[Growth], is_graph: bool) -> Option<Finding> {
    let bytes: u64 = growths.iter().map(|growth| growth.bytes_per_step).sum();
    let mut blocks = blocks_of(growths);
    blocks.sort_unstable();
    let (timeline, held_bytes) = (scene.view.timeline, scene.size(&blocks));
    let is_fast = bytes >= ALWAYS_BYTES || (bytes >= LEAST_BYTES && reaches(bytes, LEAST_SHARE, scene.bytes));
    // Without training, what is freed before the dump was collected on purpose.
    let is_returned = !scene.ends_in_oom
        && !scene.training.has_backward()
        && !blocks.iter().any(|&id| timeline[id].survives());
    if is_returned || !(is_fast || scene.matters(held_bytes, HELD_SHARE)) {
        return None;
    }
    let mut times: Vec<_> = blocks.iter().filter_map(|&id| clock.at(scene, timeline[id].born)).collect();
    times.dedup();
    let ([unit, units], held) = (clock.units(), Bytes(held_bytes));
    let (evidence, period) = match times[..] {
        [from, .., to] => {
            let tensors = counted(blocks.len(), "tensor");
            let period = (to - from) / (times.len() as u32 - 1);
            let is_regular = times.windows(2).all(|pair| pair[1] - pair[0] == period);
            let evidence =
                format!("{tensors} from {units} {from} to {to} are never let go of, and hold {held}.");
            (evidence, if is_regular { period } else { 1 })
        }
        _ => (
            format!(
                "A larger tensor replaces the last in every {unit}, and is {held} by {unit} {}.",
                times.first()?
            ),
            1,
        ),
    };
    let pace = match period {
        1 => format!("{} a {unit}", Bytes(bytes)),
        _ => format!("{} every {period} {units}", Bytes(held_bytes / times.len() as u64)),
    };
    let case = case(scene, &blocks, is_graph);
    let words =
        Words { title: format!("Memory leaks {pace}{}.", case.cause), evidence, fix: case.fix.to_owned() };
    let finding = scene.finding(Kind::Leak, &blocks, words);
    Some(Finding {
        bytes,
        moment: timeline[*blocks.last()?].born,
        line: if is_graph { calling_line(scene, &blocks) } else { finding.line },
        verdict: Some(case.verdict),
        figures: vec![("held_bytes", held_bytes)],
        pace: Some(pace),
        ..finding
    })
}

fn case(scene: &Scene, blocks: &[AllocationId], is_graph: bool) -> Case {
    if is_graph {
        Case {
            verdict: "graph",
            cause: ": a result is kept with its autograd graph",
            fix: "Keep `result.detach()` or `loss.item()` in place of the tensor itself. If that forward needs no \
                  gradients, run it under `torch.no_grad()`.",
        }
    } else if blocks.iter().all(|&id| scene.training.category(id) == Category::Workspace) {
        Case {
            verdict: "workspaces",
            cause: ": cuBLAS keeps a workspace for each new stream or thread",
            fix: "Create the streams once and reuse them. `torch._C._cuda_clearCublasWorkspaces()` frees the rest.",
        }
    } else if blocks.iter().all(|&id| scene.has(id, Mark::Trainer)) && blocks.len() == 1 {
        Case {
            verdict: "tensors",
            cause: ": evaluation keeps all its predictions",
            fix: advice::KEPT_PREDICTIONS,
        }
    } else if blocks.len() == 1 {
        Case {
            verdict: "tensors",
            cause: ": one tensor grows",
            fix: "Move each new part to the host with `.cpu()`, and join the parts once at the end.",
        }
    } else {
        Case {
            verdict: "tensors",
            cause: "",
            fix: "Find the list, dict, attribute or hook that keeps these tensors. Drop them there, or keep \
                  `tensor.detach().cpu()` or `tensor.item()` in their place.",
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
fn growths(scene: &Scene, clock: Clock) -> Vec<Growth> {
    let timeline = scene.view.timeline;
    let mut kept: BTreeMap<Maker, Vec<AllocationId>> = BTreeMap::new();
    for id in timeline.alive_at(scene.horizon).into_iter().filter(|&id| may_leak(scene, clock, id)) {
        kept.entry(Maker::of(&timeline[id])).or_default().push(id);
    }
    let mut released: HashMap<Maker, Vec<AllocationId>> = kept.keys().map(|&key| (key, Vec::new())).collect();
    for id in timeline.ids().filter(|&id| timeline[id].released <= scene.horizon) {
        if let Some(blocks) = released.get_mut(&Maker::of(&timeline[id])) {
            blocks.push(id);
        }
    }
    let growth = |(maker, blocks): (Maker, Vec<AllocationId>)| {
        let released = &released[&maker];
        let bytes_per_step =
            piles_up(scene, clock, &blocks, released).or_else(|| swells(scene, clock, &blocks, released))?;
        Some(Growth { blocks, bytes_per_step })
    };
    kept.into_iter().filter_map(growth).collect()
}

fn may_leak(scene: &Scene, clock: Clock, id: AllocationId) -> bool {
    let allocation = &scene.view.timeline[id];
    let is_meant_to_stay = match scene.training.category(id) {
        Category::OptimizerState | Category::KvCache => true,
        // With a stack, a new copy of these in every step is told from the first one.
        Category::Parameters | Category::Gradients | Category::Communication | Category::Workspace => {
            allocation.stack == StackId::EMPTY
        }
        _ => false,
    };
    !is_meant_to_stay && allocation.released > scene.horizon && clock.at(scene, allocation.born).is_some()
}

/// The bytes per step of a maker that leaves blocks behind at a steady pace, up to the end.
fn piles_up(scene: &Scene, clock: Clock, kept: &[AllocationId], released: &[AllocationId]) -> Option<u64> {
    let timeline = scene.view.timeline;
    let mut by_step: BTreeMap<u32, u64> = BTreeMap::new();
    for &id in kept {
        *by_step.entry(clock.at(scene, timeline[id].born)?).or_default() += timeline[id].size_bytes;
    }
    if by_step.len() < LEAST_STEPS {
        return None;
    }
    // A queue holds blocks of several steps too, but none for longer than it has held others. So if it freed
    // earlier blocks after four steps, those of the last four steps are not yet due, and do not count.
    let life = |&id: &AllocationId| {
        Some(clock.at(scene, timeline[id].released)? - clock.at(scene, timeline[id].born)?)
    };
    let due = clock.at(scene, scene.horizon)? - released.iter().filter_map(life).max().unwrap_or(0);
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
fn swells(scene: &Scene, clock: Clock, kept: &[AllocationId], released: &[AllocationId]) -> Option<u64> {
    let timeline = scene.view.timeline;
    let latest = released.get(released.len().checked_sub(LEAST_SIZES - 1)?..)?;
    let chain: Vec<_> = latest.iter().chain(kept.first()).map(|&id| &timeline[id]).collect();
    let rise = |pair: &[&Allocation]| {
        let is_next_step = clock.at(scene, pair[0].born)? + 1 == clock.at(scene, pair[1].born)?;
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

/// That of all the leaks among the findings, such as `40.0 MiB a step`.
pub fn pace(findings: &[Finding]) -> Option<String> {
    match findings.iter().filter(|finding| finding.kind == Kind::Leak).collect::<Vec<_>>()[..] {
        [] => None,
        [only] => only.pace.clone(),
        ref all => Some(format!("{} a step", Bytes(all.iter().map(|leak| leak.bytes).sum()))),
    }
}
