//! Tells the calls of modules apart, from the stacks of allocations in their order.
//!
//! A frame names no instance, so the blocks of a loop all have the same stacks. A call ends when the next
//! allocation lies outside it, or when its `forward` is back at the line with which it began. The calls from
//! one site are then counted within their parent's call, and those of outermost modules within the pass.

use std::ops::Range;

use foldhash::HashMap;

use crate::model::{AllocationId, Category, Id, Moment, Phase, StackId};
use crate::stacks::{CallSite, ModuleCall, Progress};
use crate::training::Training;

/// A loop over the time steps of an RNN may go on for long. Later turns get no number.
const MOST_TURNS: u32 = 256;
/// Calls beyond this many count for their parent.
const MOST_CALLS: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// An index into `calls`.
    pub parent: usize,
    pub site: CallSite,
    /// How many calls from the site went before. None where the order is lost.
    pub turn: Option<u32>,
}

pub struct Calls {
    /// Each comes after its parent, and the first two stand for no call.
    pub calls: Vec<Call>,
    /// For each allocation, the innermost.
    pub owners: Vec<u32>,
    known: HashMap<Call, usize>,
}

impl Calls {
    pub const OUTSIDE: usize = 0;
    /// The parent of the calls that checkpointing repeats in backward, whose stacks lack their callers.
    pub const RECOMPUTED: usize = 1;

    pub fn new(training: Training) -> Self {
        let (timeline, table) = (training.trace.timeline, &training.trace.snapshot.stacks);
        let nothing = Call { parent: Self::OUTSIDE, site: CallSite::default(), turn: Some(0) };
        let mut calls = Self { calls: vec![nothing; 2], owners: Vec::new(), known: HashMap::default() };
        let chains = training.code.call_chains(table);
        let chain = |id: AllocationId| chains.of(timeline[id].stack);
        if chains.are_empty() {
            return calls;
        }
        calls.owners = vec![0; timeline.allocations.len()];
        let ordered_from = order_known_from(training, |id| chain(id).is_some_and(|chain| !chain.is_empty()));
        let mut unordered = timeline.alive_at(Moment::START);
        let mut walk = Walk::default();
        for span in &training.phases().spans {
            let ids = timeline.born_between(span.start, span.end);
            if span.phase == Phase::Backward || span.start < ordered_from {
                unordered.extend(ids.filter(|&id| chain(id).is_some_and(|chain| !chain.is_empty())));
                continue;
            }
            walk.begin_pass();
            for (id, chain) in ids.filter_map(|id| Some((id, chain(id)?))) {
                calls.owners[id.index()] = walk.follow(&mut calls, chain) as u32;
            }
        }
        let mut of_stack: HashMap<(StackId, bool), usize> = HashMap::default();
        for id in unordered {
            let is_recomputed = training.phase_at(timeline[id].born) == Some(Phase::Backward);
            let find = || calls.unordered(chain(id).unwrap_or_default(), is_recomputed);
            let owner = *of_stack.entry((timeline[id].stack, is_recomputed)).or_insert_with(find);
            calls.owners[id.index()] = owner as u32;
        }
        // A library's workspace serves all modules, whichever first needs it.
        for (id, owner) in timeline.ids().zip(&mut calls.owners) {
            if *owner != Self::OUTSIDE as u32 && training.category(id) == Category::Workspace {
                *owner = Self::OUTSIDE as u32;
            }
        }
        calls
    }

    /// Whether the site is called more than once within one call of the parent.
    pub fn repeats(&self, call: Call) -> bool {
        self.is_made(call, 2)
    }

    pub fn is_made(&self, call: Call, times: u32) -> bool {
        self.known.contains_key(&Call { turn: Some(times - 1), ..call })
    }

    fn unordered(&mut self, chain: &[ModuleCall], is_recomputed: bool) -> usize {
        let outermost = if is_recomputed && !chain.is_empty() { Self::RECOMPUTED } else { Self::OUTSIDE };
        chain.iter().fold(outermost, |parent, &ModuleCall { site, .. }| {
            let first = Call { parent, site, turn: Some(0) };
            self.intern(if self.repeats(first) { Call { turn: None, ..first } } else { first })
        })
    }

    fn intern(&mut self, call: Call) -> usize {
        if self.calls.len() == MOST_CALLS {
            return self.known.get(&call).copied().unwrap_or(call.parent);
        }
        *self.known.entry(call).or_insert_with(|| {
            self.calls.push(call);
            self.calls.len() - 1
        })
    }
}

/// A ring that has wrapped may begin in the middle of a forward, whose blocks cannot be counted.
fn order_known_from(training: Training, is_in_module: impl Fn(AllocationId) -> bool) -> Moment {
    let opening = |moments: &Range<Moment>| {
        let first = training.tensors_born(moments).find(|tensor| is_in_module(tensor.id))?;
        Some((first.position().statement, first.life.size_bytes))
    };
    let is_cut = match training.passes() {
        [first, ..] if first.forward.start > Moment::START => false,
        // Sizes tell the first block's first tensor from a later block's only by luck, so old ones decide too.
        [first, second, ..] if opening(&first.forward) != opening(&second.forward) => true,
        [first, ..] => {
            let timeline = training.trace.timeline;
            let old = training.only(Category::Activations, &timeline.alive_at(Moment::START));
            old.into_iter().any(|id| first.saves(Category::Activations, timeline[id].died))
        }
        [] => false,
    };
    if is_cut { training.passes()[0].forward.end } else { Moment::START }
}

/// A call that is under way.
struct Running {
    index: usize,
    site: CallSite,
    first: Progress,
    latest: Progress,
    /// Tells it from the other calls with its index.
    serial: u64,
}

#[derive(Default)]
struct Walk {
    /// The outermost first.
    running: Vec<Running>,
    /// For each first call from a site: the serial of its parent's latest call, and the turns within that.
    turns: Vec<(u64, u32)>,
    serial: u64,
    pass_serial: u64,
}

impl Walk {
    fn begin_pass(&mut self) {
        self.running.clear();
        self.serial += 1;
        self.pass_serial = self.serial;
    }

    /// Gives the innermost call of the next allocation.
    fn follow(&mut self, calls: &mut Calls, chain: &[ModuleCall]) -> usize {
        let goes_on = |(call, now): &(&mut Running, &ModuleCall)| {
            call.site == now.site && (now.progress == call.latest || now.progress != call.first)
        };
        let same = self.running.iter_mut().zip(chain).take_while(goes_on);
        let depth = same.map(|(call, now)| call.latest = now.progress).count();
        self.running.truncate(depth);
        for &ModuleCall { site, progress } in chain.iter().skip(depth) {
            let (parent, within) = self
                .running
                .last()
                .map_or((Calls::OUTSIDE, self.pass_serial), |call| (call.index, call.serial));
            let first = calls.intern(Call { parent, site, turn: Some(0) });
            self.turns.resize(calls.calls.len(), (0, 0));
            let (serial, turn) = &mut self.turns[first];
            *turn = if *serial == within { (*turn + 1).min(MOST_TURNS) } else { 0 };
            *serial = within;
            let index = if *turn == 0 {
                first
            } else {
                calls.intern(Call { parent, site, turn: Some(*turn).filter(|&turn| turn < MOST_TURNS) })
            };
            self.serial += 1;
            self.running.push(Running {
                index,
                site,
                first: progress,
                latest: progress,
                serial: self.serial,
            });
        }
        self.running.last().map_or(Calls::OUTSIDE, |call| call.index)
    }
}
