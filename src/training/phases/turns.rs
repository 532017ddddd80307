//! Tells which nests of lifetimes are a forward and its backward, and where each turns and ends.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::nests::Nest;
use crate::model::{AllocationId, Moment};
use crate::timeline::{Allocation, Pyramid, Timeline};
use crate::training::evidence::LARGEST_SCALAR_BYTES;

/// Deeper than the nests that calls within calls leave in a forward alone.
const DEEP_LAYERS: usize = 10;
/// Deeper than those and the skip connections of a U-Net together.
const VERY_DEEP_LAYERS: usize = 30;
/// The innermost blocks of a nest may be the loss's scratch, from forward or backward.
const UNSURE_DEPTH: usize = 2;
/// Backward's last operators free the gradients handed to them within this many allocations.
const TAIL_ALLOCATIONS: usize = 8;
/// And its first ones get from the loss to a weight's gradient within this many.
const HEAD_ALLOCATIONS: usize = 8;
/// A few of the last have a weight's size, as the parts of a tied weight's gradient do. More than that,
/// or than half of a small model's gradients, is `zero_grad`.
const MOST_TAIL_WEIGHTS: usize = 3;
/// An update touches more than one part in this many of the weights that backward did. No one layer does.
const UPDATE_PARTS: usize = 3;
/// The gradient of the loss outlives at least this share of the saved blocks. The outermost may outlast it.
const SEEDED_SHARE: f64 = 0.75;

/// One forward and its backward, as a nest shows them. Backward begins at the turn.
#[derive(Clone, Copy)]
pub struct NestedPass {
    pub start: Moment,
    pub turn: Moment,
    pub end: Moment,
}

/// In order of time. The nests come deepest first, and a later one counts only between the passes so far.
pub fn find(timeline: &Timeline, nests: &[Nest]) -> Vec<NestedPass> {
    PassFinder::new(timeline, nests).passes(nests).into_values().collect()
}

/// What tells a nest of training from one of inference: blocks of the weights' sizes, and scalars.
struct PassFinder<'a> {
    timeline: &'a Timeline,
    weight_sizes: HashSet<u64>,
    /// The births of each two successive blocks of weights' sizes whose sizes differ.
    size_changes: Vec<(Moment, Moment)>,
    /// Those that are freed, in order of birth.
    scalars: Vec<&'a Allocation>,
    scalar_deaths: Pyramid<Moment>,
}

impl<'a> PassFinder<'a> {
    fn new(timeline: &'a Timeline, nests: &[Nest]) -> Self {
        let weight_sizes = weight_sizes(timeline, nests);
        let weight_sized: Vec<_> =
            timeline.allocations.iter().filter(|block| weight_sizes.contains(&block.size_bytes)).collect();
        let differing = weight_sized.array_windows().filter(|[one, next]| one.size_bytes != next.size_bytes);
        let size_changes = differing.map(|[one, next]| (one.born, next.born)).collect();
        let is_freed_scalar =
            |block: &&Allocation| block.size_bytes <= LARGEST_SCALAR_BYTES && !block.survives();
        let scalars: Vec<_> = timeline.allocations.iter().filter(is_freed_scalar).collect();
        let scalar_deaths = Pyramid::new(scalars.iter().map(|scalar| scalar.died).collect());
        Self { timeline, weight_sizes, size_changes, scalars, scalar_deaths }
    }

    /// By their turn.
    fn passes(&self, nests: &[Nest]) -> BTreeMap<Moment, NestedPass> {
        let mut passes: BTreeMap<Moment, NestedPass> = BTreeMap::new();
        for nest in nests {
            let core = self.timeline[nest[0]].born;
            let before = passes.range(..core).next_back().map_or(Moment::START, |(_, pass)| pass.end);
            let after = passes.range(core..).next().map_or(self.timeline.end, |(_, pass)| pass.start);
            if (before..after).contains(&core)
                && let Some(pass) = self.pass(nest, before, after)
            {
                passes.insert(pass.turn, pass);
            }
        }
        passes
    }

    /// The pass that a nest shows between two moments, if it computes gradients. A long trace of inference
    /// has many nests and no pass to bound them, so nothing here may search all the way to those moments.
    fn pass(&self, nest: &Nest, before: Moment, after: Moment) -> Option<NestedPass> {
        let timeline = self.timeline;
        let within = nest.partition_point(|&id| timeline[id].born > before && timeline[id].died <= after);
        let saved = self.without_outer_loop(&nest[..within]);
        let (&inner, &outer) = (saved.get(UNSURE_DEPTH)?, saved.last()?);
        let seeded = self.seed(saved, before, after);
        let (turn, end) = seeded.unwrap_or_else(|| {
            // The innermost blocks may be those of a second model's forward, which keeps no graph.
            let mut inner_ones = saved[UNSURE_DEPTH..].iter().copied().take(DEEP_LAYERS);
            let turn = self.turn_within(
                inner_ones.find(|&id| self.first_gradient(id, outer).is_some()).unwrap_or(inner),
                outer,
            );
            (turn, self.end_after(turn, timeline[outer].died).min(after))
        });
        // Sharded weights do not show the sizes of their gradients.
        let is_deep = saved.len() >= if seeded.is_some() { DEEP_LAYERS } else { VERY_DEEP_LAYERS };
        if !is_deep && !self.makes_gradients(turn, end) {
            return None;
        }
        let freed =
            timeline.changes_between(turn, end).map(|(_, id)| id).filter(|&id| !self.is_weight_sized(id));
        let first_saved =
            freed.map(|id| timeline[id].born).filter(|&born| before < born && born <= turn).min()?;
        Some(NestedPass { start: first_saved.previous(), turn, end })
    }

    /// Cuts off the blocks that enclose a whole step, such as its batch. They die after the update, which
    /// touches many weights at once. For example, if backward has made 30 gradients, one between each two
    /// deaths, and then 60 weight-sized blocks come and go before the next death, those are the update.
    fn without_outer_loop<'n>(&self, nest: &'n [AllocationId]) -> &'n [AllocationId] {
        let mut touched = 0;
        for (index, pair) in nest.windows(2).enumerate() {
            let between =
                self.timeline.changes_between(self.timeline[pair[0]].died, self.timeline[pair[1]].died);
            let weights = between.filter(|&(_, id)| self.is_weight_sized(id)).count();
            let is_in_outer_half = 2 * index >= nest.len();
            let is_update = weights * UPDATE_PARTS > touched.max(TAIL_ALLOCATIONS);
            if is_in_outer_half && is_update {
                return &nest[..=index];
            }
            touched += weights;
        }
        nest
    }

    /// On a GPU, `backward()` holds the scalar gradient of the loss from its first event to its last.
    fn seed(&self, saved: &[AllocationId], before: Moment, after: Moment) -> Option<(Moment, Moment)> {
        let timeline = self.timeline;
        let [inner, outer] =
            [UNSURE_DEPTH, (saved.len() as f64 * SEEDED_SHARE) as usize].map(|index| &timeline[saved[index]]);
        let born_by = |moment| self.scalars.partition_point(|scalar| scalar.born <= moment);
        let last_before = |end| self.scalar_deaths.last_above(born_by(before)..end, outer.died);
        let outlasting = std::iter::successors(last_before(born_by(inner.died)), |&index| last_before(index));
        let seed = outlasting.map(|index| self.scalars[index]).find(|scalar| scalar.died <= after)?;
        Some((seed.born.previous(), seed.died))
    }

    /// Whether the events between two moments allocate blocks of two or more of the weights' sizes.
    fn makes_gradients(&self, start: Moment, end: Moment) -> bool {
        let first = self.size_changes.partition_point(|&(earlier, _)| earlier <= start);
        self.size_changes.get(first).is_some_and(|&(_, later)| later <= end)
    }

    /// Without such a scalar, backward is taken to begin two allocations before the highest level shortly before
    /// any weight's gradient. Those two are the gradients of the log-probabilities and of the logits.
    fn turn_within(&self, inner: AllocationId, outer: AllocationId) -> Moment {
        let timeline = self.timeline;
        // An activation can have a weight's size, but only a gradient outlives the whole nest.
        let gradient = self.first_gradient(inner, outer).or_else(|| self.first_gradient(inner, inner));
        let latest = gradient.map_or(timeline[inner].died, |id| timeline[id].born).previous();
        let near =
            timeline.born_between(timeline[inner].born, latest).nth_back(HEAD_ALLOCATIONS).unwrap_or(inner);
        let top = timeline.requested.peak_in(timeline[near].born..=latest).moment;
        let second_last = timeline.born_between(timeline[inner].born, top).nth_back(1);
        second_last.map_or(top, |id| timeline[id].born.previous())
    }

    /// The first block of a weight's size that is born during the life of `inner`, and outlives `outer`.
    fn first_gradient(&self, inner: AllocationId, outer: AllocationId) -> Option<AllocationId> {
        let timeline = self.timeline;
        let mut born = timeline.born_between(timeline[inner].born, timeline[inner].died);
        born.find(|&id| self.is_weight_sized(id) && timeline[id].died > timeline[outer].died)
    }

    /// The first layers' gradients are computed after the last saved block has gone.
    fn end_after(&self, turn: Moment, last_saved: Moment) -> Moment {
        let timeline = self.timeline;
        let is_gradient = |&id: &AllocationId| self.is_weight_sized(id) && timeline[id].died > last_saved;
        let gradients = timeline.born_between(turn, last_saved).filter(is_gradient).count();
        let most_weights = MOST_TAIL_WEIGHTS.min(gradients / 2);
        let mut end = last_saved;
        loop {
            let horizon = timeline.born_between(end, timeline.end).nth(TAIL_ALLOCATIONS);
            let changes = timeline.changes_between(end, horizon.map_or(timeline.end, |id| timeline[id].born));
            let is_handed_on = |id: AllocationId| timeline[id].born > turn && timeline[id].born <= end;
            let deaths = changes.filter(|&(moment, id)| timeline[id].died == moment && is_handed_on(id));
            let deaths = deaths.take(TAIL_ALLOCATIONS).collect::<Vec<_>>();
            let weights = deaths.iter().filter(|&&(_, id)| self.is_weight_sized(id)).count();
            match deaths.first() {
                Some(&(moment, id)) if weights <= most_weights || !self.is_weight_sized(id) => end = moment,
                _ => return end,
            }
        }
    }

    fn is_weight_sized(&self, id: AllocationId) -> bool {
        self.weight_sizes.contains(&self.timeline[id].size_bytes)
    }
}

/// Weights are alive before the first nest begins, and after it ends.
fn weight_sizes(timeline: &Timeline, nests: &[Nest]) -> HashSet<u64> {
    let outermost = nests.iter().filter_map(|nest| nest.last()).map(|&id| &timeline[id]);
    let Some(first) = outermost.min_by_key(|block| block.born) else { return HashSet::default() };
    let lasting = timeline.alive_at(first.born).into_iter().filter(|&id| timeline[id].died > first.died);
    lasting.map(|id| timeline[id].size_bytes).filter(|&size| size > LARGEST_SCALAR_BYTES).collect()
}
