//! Recognises autograd graphs, and finds those that no backward uses.

use std::ops::Range;

use foldhash::HashSet;

use super::{Pass, Training};
use crate::model::{AllocationId, Category, Moment, Phase, StackId, reaches};
use crate::stacks::Mark;
use crate::timeline::Allocation;

/// A model's output comes from a statement or two; what its graph saves comes from all over it.
const FEWEST_MAKERS: usize = 4;
/// A graph keeps about half of what forward allocates. Outputs, caches and skip connections are far fewer.
const KEPT_SHARE: f64 = 0.2;
/// As many tensors as this can be a model's outputs alone.
const FEWEST_KEPT: usize = 8;
/// The first of this many parts of what is kept may predate the pass itself.
const EARLY_PART: usize = 4;
/// A free is two events, so the next block's comes no later than this.
const NEXT_FREE_EVENTS: u32 = 2;

/// What tells the blocks of one statement from others: their stack or, without one, their size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Maker {
    Stack(StackId),
    Size(u64),
}

impl Maker {
    pub fn of(allocation: &Allocation) -> Self {
        match allocation.stack {
            StackId::EMPTY => Self::Size(allocation.size_bytes),
            stack => Self::Stack(stack),
        }
    }
}

impl Training<'_> {
    /// Whether the blocks hold what autograd saved in a forward.
    pub fn is_graph(self, blocks: &[AllocationId]) -> bool {
        let activations = self.only(Category::Activations, blocks);
        let makers: HashSet<_> = activations.iter().map(|&id| Maker::of(&self.trace.timeline[id])).collect();
        makers.len() >= FEWEST_MAKERS
    }

    /// Whether a pass that was cut short at a moment is one of training: it keeps as much as a graph would, or
    /// runs under checkpointing.
    pub fn is_for_training(self, pass: &Pass, moment: Moment) -> bool {
        let (timeline, start) = (self.trace.timeline, pass.forward.start);
        let mut kept = self.only(Category::Activations, &timeline.survivors(start, moment, moment));
        // Autocast keeps its copies of the weights in any forward.
        kept.retain(|&id| self.role(id).is_none());
        let born =
            self.only(Category::Activations, &timeline.born_between(start, moment).collect::<Vec<_>>());
        pass.backward.is_some()
            || kept.iter().any(|&id| self.code.has(timeline[id].stack, Mark::Checkpoints))
            || (kept.len() >= FEWEST_KEPT
                && reaches(kept.len() as u64, KEPT_SHARE, born.len() as u64)
                && reaches(timeline.bytes_of(&kept), KEPT_SHARE, timeline.bytes_of(&born)))
    }

    /// For each forward without a backward: the moment of its last allocation, and what a graph holds then.
    pub fn unused_graphs(self) -> impl Iterator<Item = (Moment, Vec<AllocationId>)> {
        let forwards = self.passes().iter().filter(|pass| pass.backward.is_none()).map(|pass| &pass.forward);
        let following = forwards.clone().skip(1).map(Some).chain([None]);
        forwards.zip(following).filter_map(move |(forward, next)| {
            let (moment, mut blocks) = self.saved_activations(forward)?;
            blocks.extend(next.into_iter().flat_map(|next| self.saved_inputs(forward, next)));
            Some((moment, blocks))
        })
    }

    /// The moment of forward's last allocation, and what a graph holds then that no later backward frees.
    fn saved_activations(self, forward: &Range<Moment>) -> Option<(Moment, Vec<AllocationId>)> {
        let timeline = self.trace.timeline;
        let born: Vec<_> = timeline.born_between(forward.start, forward.end).collect();
        let moment = timeline[*born.last()?].born;
        let mut kept = self.only(Category::Activations, &born);
        kept.retain(|&id| {
            timeline[id].released > moment && self.phase_at(timeline[id].released) != Some(Phase::Backward)
        });
        // Compilation allocates much, and keeps a little, before the model's first layer runs.
        let later = &kept[kept.len().saturating_sub(FEWEST_KEPT) / EARLY_PART..];
        let since_first = later.first().map_or(0, |first| born.len() - born.partition_point(|id| id < first));
        let piles_up = kept.len() >= FEWEST_KEPT
            && reaches(later.len() as u64, KEPT_SHARE, since_first as u64)
            && self.is_graph(&kept);
        if !piles_up {
            kept.retain(|&id| self.code.has(self.trace.free_stack(&timeline[id]), Mark::FreesGraph));
        }
        Some((moment, kept))
    }

    /// A one-layer model saves only its input. That shows as a batch which outlasts the next forward, and
    /// is freed in one go with the output that was made from it.
    fn saved_inputs(self, forward: &Range<Moment>, next: &Range<Moment>) -> Vec<AllocationId> {
        let timeline = self.trace.timeline;
        let is_held_into_next = |&id: &AllocationId| {
            self.category(id) == Category::Activations
                && (next.start.next()..Moment::NEVER).contains(&timeline[id].released)
        };
        let (Some(before), Some(output), Some(next_output)) = (
            self.phases().at(forward.start),
            timeline.born_between(forward.start, forward.end).rfind(is_held_into_next),
            timeline.born_between(next.start, next.end).next(),
        ) else {
            return Vec::new();
        };
        let freeing_line = |id| self.code.site(self.trace.free_stack(&timeline[id]));
        let dies_with_output = |&id: &AllocationId| {
            self.category(id) == Category::Inputs
                && timeline[id].released > timeline[next_output].born
                && timeline[id].released.0.abs_diff(timeline[output].released.0) <= NEXT_FREE_EVENTS
                && freeing_line(id) == freeing_line(output)
        };
        timeline.born_between(before.start, before.end).filter(dies_with_output).collect()
    }
}
