//! The tree of module calls in a forward, and the repeated blocks in it.

use std::ops::Range;

use foldhash::HashSet;

use super::{Pass, Tensor, Training};
use crate::model::{AllocationId, Category, Moment, is_most};
use crate::stacks::ModuleFrame;

/// The deepest loop is taken that still holds this share of what the best one does: blocks and not their
/// stages, nor their attention heads.
const DEEPER_LOOP_SHARE: f64 = 0.75;
/// Blocks make more than one part in this many of a forward's bytes.
const FORWARD_PER_BLOCKS: u64 = 4;
/// A block saves at least two tensors. A longer period than this is not looked for, as each costs a pass.
const PERIODS: Range<usize> = 2..257;

/// One call of a module.
#[derive(Clone, Debug, Default)]
struct ModuleCall {
    /// From just before its first allocation to just before the next one after it.
    moments: Range<Moment>,
    is_block: bool,
    /// The module's frame at its first allocation.
    first: Option<ModuleFrame>,
    statement_count: usize,
    bytes: u64,
}

impl Training<'_> {
    /// When each of a forward's repeated blocks runs.
    pub fn repeated_blocks(self, pass: &Pass) -> Vec<Range<Moment>> {
        self.calls_beside_blocks(pass)
            .into_iter()
            .filter(|call| call.is_block)
            .map(|call| call.moments)
            .collect()
    }

    /// How many equal blocks the sizes of the weights show, and the weights of one.
    pub fn repeated_weights(self) -> Option<(usize, Vec<AllocationId>)> {
        let (weights, timeline) = (&self.weights().all, self.trace.timeline);
        let sizes: Vec<_> = weights.iter().map(|&id| timeline[id].size_bytes).collect();
        let mut found = PERIODS.filter_map(|period| Some((period, longest_repeat(&sizes, period)?)));
        let (period, (start, count)) =
            found.find(|(period, (_, count))| is_most(period * count, sizes.len()))?;
        Some((count, weights[start..start + period].to_vec()))
    }

    /// What `checkpoint_sequential` would be given: the blocks of one loop, else all layers in a row.
    pub fn layer_sequence(self, pass: &Pass) -> Vec<Range<Moment>> {
        let calls = self.calls_beside_blocks(pass);
        let callers = |call: &ModuleCall| call.first.map(|module| module.callers);
        let loops: HashSet<_> = calls.iter().filter(|call| call.is_block).map(callers).collect();
        let sequence = calls.into_iter().filter(|call| loops.len() > 1 || loops.contains(&callers(call)));
        sequence.map(|call| call.moments).collect()
    }

    /// The level of the tree at which blocks repeat. Empty if none do.
    fn calls_beside_blocks(self, pass: &Pass) -> Vec<ModuleCall> {
        let levels = (0..).map(|depth| self.calls_at(pass, depth));
        let mut levels: Vec<_> = levels.take_while(|calls| !calls.is_empty()).collect();
        levels.iter_mut().for_each(|calls| mark_blocks(calls, true));
        let best = levels.iter().map(|calls| block_bytes(calls)).max().unwrap_or(0);
        let forward_bytes: u64 =
            self.tensors_born(&pass.forward).map(|tensor| kept_bytes(pass, tensor)).sum();
        let is_enough = |bytes: u64| bytes > forward_bytes / FORWARD_PER_BLOCKS;
        if is_enough(best) {
            let is_near_best =
                |calls: &Vec<ModuleCall>| block_bytes(calls) as f64 >= best as f64 * DEEPER_LOOP_SHARE;
            return levels.into_iter().rfind(is_near_best).unwrap_or_default();
        }
        // Without a loop, as in a U-Net, the blocks are the outermost modules that are called more than once.
        levels.iter_mut().for_each(|calls| mark_blocks(calls, false));
        levels.into_iter().find(|calls| is_enough(block_bytes(calls))).unwrap_or_else(|| self.periods(pass))
    }

    /// Frames name no instance. A module is called anew when its `forward` goes back to a line that it has run.
    fn calls_at(self, pass: &Pass, depth: usize) -> Vec<ModuleCall> {
        let frames = &self.trace.snapshot.stacks.frames;
        let (mut calls, mut statements) = (Vec::<ModuleCall>::new(), HashSet::default());
        let mut previous: Option<ModuleFrame> = None;
        for tensor in self.tensors_born(&pass.forward) {
            let (statement, before) = (tensor.position().statement, tensor.life.born.previous());
            let module = tensor.modules().value().and_then(|modules| modules.get(depth)).copied();
            let goes_on = previous.zip(module).is_some_and(|(previous, module)| {
                let (was, is) = (frames[previous.frame], frames[module.frame]);
                let goes_back = is.line < was.line && statements.contains(&statement);
                previous.callers == module.callers && was.file == is.file && !goes_back
            });
            if !goes_on {
                if let Some(last) = calls.last_mut().filter(|_| previous.is_some()) {
                    last.moments.end = before;
                }
                statements.clear();
                let moments = before..pass.forward.end;
                calls.extend(module.is_some().then(|| ModuleCall {
                    moments,
                    first: module,
                    ..ModuleCall::default()
                }));
            }
            if let Some(call) = calls.last_mut().filter(|_| module.is_some()) {
                call.statement_count += usize::from(statements.insert(statement));
                call.bytes += kept_bytes(pass, tensor);
            }
            previous = module;
        }
        calls
    }

    /// Without module frames, as in compiled code, equal blocks still save the same sizes in the same order.
    fn periods(self, pass: &Pass) -> Vec<ModuleCall> {
        let activations = self.tensors_born(&pass.forward).filter(|tensor| tensor.is(Category::Activations));
        let saved: Vec<_> = activations
            .map(|tensor| tensor.life)
            .filter(|life| pass.saves(Category::Activations, life.died))
            .collect();
        let sizes: Vec<_> = saved.iter().map(|life| life.size_bytes).collect();
        let mut found = PERIODS.filter_map(|period| Some((period, longest_repeat(&sizes, period)?)));
        let Some((period, (start, count))) =
            found.find(|(period, (_, count))| is_most(period * count, sizes.len()))
        else {
            return Vec::new();
        };
        let edge = |block: usize| {
            saved.get(start + block * period).map_or(pass.forward.end, |life| life.born.previous())
        };
        let block = |index| ModuleCall {
            moments: edge(index)..edge(index + 1),
            is_block: true,
            ..ModuleCall::default()
        };
        (0..count).map(block).collect()
    }
}

/// Where there is a backward, a block counts for what it saves. A frozen tower saves nothing.
fn kept_bytes(pass: &Pass, tensor: Tensor) -> u64 {
    if pass.backward.is_none() || tensor.life.died > pass.forward.end { tensor.life.size_bytes } else { 0 }
}

fn block_bytes(calls: &[ModuleCall]) -> u64 {
    calls.iter().filter(|call| call.is_block).map(|call| call.bytes).sum()
}

/// A block is a module of several statements that is called more than once, and if `needs_loop`, twice in a
/// row from one place.
fn mark_blocks(calls: &mut [ModuleCall], needs_loop: bool) {
    let opening = |call: &ModuleCall| call.first.filter(|_| call.statement_count > 1);
    let mut seen = HashSet::default();
    let repeated: HashSet<_> = if needs_loop {
        let neighbours = calls.windows(2).filter_map(|pair| opening(&pair[0]).zip(opening(&pair[1])));
        neighbours.filter(|(a, b)| a.callers == b.callers).flat_map(|(a, b)| [a.frame, b.frame]).collect()
    } else {
        calls
            .iter()
            .filter_map(opening)
            .map(|module| module.frame)
            .filter(|&frame| !seen.insert(frame))
            .collect()
    };
    for call in calls {
        call.is_block = opening(call).is_some_and(|module| repeated.contains(&module.frame));
    }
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
