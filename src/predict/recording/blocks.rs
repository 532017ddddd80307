//! Finds a model's repeated blocks in a forward, from the module calls on its stacks.

use std::ops::Range;

use foldhash::HashSet;

use super::data::Recording;
use super::passes::Pass;
use super::sources::ModuleCall;
use crate::analysis::DeviceView;
use crate::model::Category;
use crate::predict::run::{INSTANT, Tensor, Time, total_bytes};

/// The deepest loop is taken that still holds this part of what the best one does: blocks and not their
/// stages, nor their attention heads.
const DEEPER_LOOP_SHARE: f64 = 0.75;
/// Blocks make more than one part in this many of a forward's bytes.
const FORWARD_PER_BLOCKS: u64 = 4;
/// A longer period than this is not looked for in a forward without stacks.
const LONGEST_PERIOD: usize = 256;

/// One call of a module, at the depth of the blocks.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    /// From just before its first allocation to just before the next one after it.
    pub times: Range<Time>,
    is_block: bool,
    /// The call at its first allocation.
    first: Option<ModuleCall>,
    line_count: usize,
    bytes: u64,
}

/// The module calls of a forward at the depth where blocks repeat. Empty if none do.
fn units(view: DeviceView, recording: &Recording, pass: &Pass) -> Vec<Unit> {
    let by_depth = (0..).map(|depth| calls_at(view, recording, pass, depth));
    let mut depths: Vec<_> = by_depth.take_while(|units| !units.is_empty()).collect();
    depths.iter_mut().for_each(|units| mark_blocks(units, true));
    let best = depths.iter().map(|units| block_bytes(units)).max().unwrap_or(0);
    let forward = recording.run.made_in(&pass.forward);
    let is_enough = |bytes: u64| bytes > total_bytes(forward) / FORWARD_PER_BLOCKS;
    if is_enough(best) {
        let is_near_best = |units: &Vec<Unit>| block_bytes(units) as f64 >= best as f64 * DEEPER_LOOP_SHARE;
        return depths.into_iter().rfind(is_near_best).unwrap_or_default();
    }
    // Without a loop, as in a U-Net, the blocks are the outermost modules that are called more than once.
    depths.iter_mut().for_each(|units| mark_blocks(units, false));
    depths.into_iter().find(|units| is_enough(block_bytes(units))).unwrap_or_else(|| periods(recording, pass))
}

pub fn repeated(view: DeviceView, recording: &Recording, pass: &Pass) -> Vec<Unit> {
    units(view, recording, pass).into_iter().filter(|unit| unit.is_block).collect()
}

/// What `checkpoint_sequential` would be given: the blocks of one loop, else all layers in a row.
pub fn sequence(view: DeviceView, recording: &Recording, pass: &Pass) -> Vec<Unit> {
    let units = units(view, recording, pass);
    let callers = |unit: &Unit| unit.first.map(|call| call.callers);
    let loops: HashSet<_> = units.iter().filter(|unit| unit.is_block).map(callers).collect();
    units.into_iter().filter(|unit| loops.len() > 1 || loops.contains(&callers(unit))).collect()
}

/// Early enough that what a change puts just before the tensor comes after it.
fn just_before(tensor: &Tensor) -> Time {
    tensor.born - 4.0 * INSTANT
}

fn block_bytes(units: &[Unit]) -> u64 {
    units.iter().filter(|unit| unit.is_block).map(|unit| unit.bytes).sum()
}

/// A block is a module of several lines that is called more than once, and if `needs_loop`, twice in a
/// row from one place.
fn mark_blocks(units: &mut [Unit], needs_loop: bool) {
    let opening = |unit: &Unit| unit.first.filter(|_| unit.line_count > 1);
    let mut seen = HashSet::default();
    let repeated: HashSet<_> = if needs_loop {
        let neighbours = units.windows(2).filter_map(|pair| opening(&pair[0]).zip(opening(&pair[1])));
        neighbours.filter(|(a, b)| a.callers == b.callers).flat_map(|(a, b)| [a.frame, b.frame]).collect()
    } else {
        units.iter().filter_map(opening).map(|call| call.frame).filter(|&frame| !seen.insert(frame)).collect()
    };
    for unit in units {
        unit.is_block = opening(unit).is_some_and(|call| repeated.contains(&call.frame));
    }
}

/// Frames name no instance. A module is called anew when its `forward` goes back to a line that it has run.
fn calls_at(view: DeviceView, recording: &Recording, pass: &Pass, depth: usize) -> Vec<Unit> {
    let frames = &view.analysis.snapshot.stacks.frames;
    let (mut units, mut lines) = (Vec::<Unit>::new(), HashSet::default());
    let mut previous: Option<ModuleCall> = None;
    for tensor in recording.run.made_in(&pass.forward) {
        let source = recording.source(tensor);
        let module = source.modules.get(depth).copied();
        let goes_on = previous.zip(module).is_some_and(|(before, now)| {
            let (was, is) = (frames[before.frame], frames[now.frame]);
            before.callers == now.callers
                && was.file == is.file
                && !(is.line < was.line && lines.contains(&source.line))
        });
        if !goes_on {
            if let Some(last) = units.last_mut().filter(|_| previous.is_some()) {
                last.times.end = just_before(tensor);
            }
            lines.clear();
            let times = just_before(tensor)..pass.forward.end;
            units.extend(module.is_some().then(|| Unit { times, first: module, ..Unit::default() }));
        }
        if let Some(unit) = units.last_mut().filter(|_| module.is_some()) {
            unit.line_count += usize::from(lines.insert(source.line));
            unit.bytes += tensor.bytes;
        }
        previous = module;
    }
    units
}

/// Without module frames, as in compiled code, equal blocks still save the same sizes in the same order.
fn periods(recording: &Recording, pass: &Pass) -> Vec<Unit> {
    let forward = recording.run.made_in(&pass.forward);
    let saved: Vec<_> = forward
        .iter()
        .filter(|tensor| pass.saves(tensor) && tensor.category == Category::Activations)
        .collect();
    let sizes: Vec<_> = saved.iter().map(|tensor| tensor.bytes).collect();
    let mut found = (2..=LONGEST_PERIOD).filter_map(|period| Some((period, longest_repeat(&sizes, period)?)));
    let Some((period, (start, count))) = found.find(|(period, (_, count))| period * count > sizes.len() / 2)
    else {
        return Vec::new();
    };
    let edge = |block: usize| {
        saved.get(start + block * period).map_or(pass.forward.end, |&tensor| just_before(tensor))
    };
    (0..count)
        .map(|block| Unit { times: edge(block)..edge(block + 1), is_block: true, ..Unit::default() })
        .collect()
}

/// Where the longest stretch with this period begins, and how many whole periods it has: two or more.
fn longest_repeat(sizes: &[u64], period: usize) -> Option<(usize, usize)> {
    let (mut length, mut longest, mut start) = (0, 0, 0);
    for (index, (size, next)) in sizes.iter().zip(sizes.get(period..)?).enumerate() {
        length = if size == next { length + 1 } else { 0 };
        if length >= longest {
            (longest, start) = (length, index + 1 - length);
        }
    }
    (longest >= period).then_some((start, longest / period + 1))
}
