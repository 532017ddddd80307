//! Finds set-up, forward and backward in a trace without stacks, from lifetimes and sizes alone.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::nests::{self, Nest};
use crate::classify::evidence::LARGEST_SCALAR_BYTES;
use crate::model::{AllocationId, Moment, Phase, Phases};
use crate::timeline::Timeline;

/// The shallowest nest that a small model's backward leaves.
const FEWEST_LAYERS: u32 = 3;
/// Deeper than the nests that calls within calls leave in a forward alone.
const DEEP_LAYERS: usize = 10;
/// Nests this many times shallower than the deepest are the inner workings of one operator.
const DEPTH_RANGE: usize = 4;
/// The innermost blocks of a nest may be the loss's scratch, from forward or backward.
const UNSURE_DEPTH: usize = 2;
/// Backward's last operators free the gradients handed to them within this many allocations.
const TAIL_ALLOCATIONS: usize = 8;

pub fn phases(timeline: &Timeline) -> Phases {
    if !timeline.has_history() {
        return Phases::default();
    }
    let nests = nests::find(timeline, FEWEST_LAYERS);
    let deepest = nests.first().map_or(0, Vec::len);
    let nests = &nests[..nests.partition_point(|nest| nest.len() * DEPTH_RANGE >= deepest)];
    let passes = Shape { timeline, weight_sizes: weight_sizes(timeline, nests) }.passes(nests);
    let mut starts = vec![(Moment::START, Phase::Setup)];
    let mut in_order = passes.values();
    starts.push(match (in_order.next(), in_order.next()) {
        (Some(first), Some(second)) => {
            let built =
                timeline.born_between(Moment::START, first.start).rfind(|&id| timeline[id].died > second.end);
            (built.map_or(Moment::START, |id| timeline[id].born), Phase::User)
        }
        (Some(only), None) => (end_of_first_survivors(timeline).min(only.start), Phase::User),
        (None, _) => (end_of_first_survivors(timeline), Phase::Forward),
    });
    for pass in passes.values() {
        starts.extend([(pass.start, Phase::Forward), (pass.turn, Phase::Backward), (pass.end, Phase::User)]);
    }
    Phases::from_starts(starts, timeline.end)
}

/// Weights are alive before the first nest begins, and after it ends.
fn weight_sizes(timeline: &Timeline, nests: &[Nest]) -> HashSet<u64> {
    let outermost = nests.iter().filter_map(|nest| nest.last()).map(|&id| &timeline[id]);
    let Some(first) = outermost.min_by_key(|block| block.born) else { return HashSet::default() };
    let lasting = timeline.alive_at(first.born).into_iter().filter(|&id| timeline[id].died > first.died);
    lasting.map(|id| timeline[id].size_bytes).filter(|&size| size > LARGEST_SCALAR_BYTES).collect()
}

/// A model is built by a run of allocations that mostly stay for good.
fn end_of_first_survivors(timeline: &Timeline) -> Moment {
    let (mut balance, mut best) = (0, (0, Moment::START));
    for id in timeline.born_between(Moment::START, timeline.end) {
        balance += if timeline[id].survives() { 1 } else { -1 };
        if balance > best.0 {
            best = (balance, timeline[id].born);
        } else if balance < best.0 - TAIL_ALLOCATIONS as i64 {
            break;
        }
    }
    best.1
}

/// One forward and its backward.
#[derive(Clone, Copy)]
struct Pass {
    start: Moment,
    turn: Moment,
    end: Moment,
}

struct Shape<'a> {
    timeline: &'a Timeline,
    weight_sizes: HashSet<u64>,
}

impl Shape<'_> {
    /// By their turn.
    fn passes(&self, nests: &[Nest]) -> BTreeMap<Moment, Pass> {
        let mut passes: BTreeMap<Moment, Pass> = BTreeMap::new();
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

    /// The pass that a nest shows between two moments, if it computes gradients.
    fn pass(&self, nest: &Nest, before: Moment, after: Moment) -> Option<Pass> {
        let timeline = self.timeline;
        let within = nest.partition_point(|&id| timeline[id].born > before && timeline[id].died <= after);
        let saved = self.without_outer_loop(&nest[..within]);
        let (&inner, &outer) = (saved.get(UNSURE_DEPTH)?, saved.last()?);
        let seeded = self.seed(inner, saved[saved.len() * 3 / 4], before, after);
        let (turn, end) = seeded.unwrap_or_else(|| {
            let turn = self.turn_within(inner);
            (turn, self.end_after(turn, timeline[outer].died).min(after))
        });
        let is_saved = |&id: &AllocationId| {
            timeline[id].died > turn && timeline[id].died <= end && !self.is_weight_sized(id)
        };
        let start = timeline[timeline.born_between(before, turn).find(is_saved)?].born.previous();
        let gradients = timeline.born_between(turn, end).filter(|&id| self.is_weight_sized(id));
        let gradient_sizes: HashSet<_> = gradients.map(|id| timeline[id].size_bytes).collect();
        // Sharded weights do not show the sizes of their gradients.
        let is_deep = seeded.is_some() && saved.len() >= DEEP_LAYERS;
        (gradient_sizes.len() > 1 || is_deep).then_some(Pass { start, turn, end })
    }

    /// A batch encloses its whole step. Such blocks die after an update, which touches many weights at once.
    fn without_outer_loop<'n>(&self, nest: &'n [AllocationId]) -> &'n [AllocationId] {
        let mut touched = 0;
        for (index, pair) in nest.windows(2).enumerate() {
            let between =
                self.timeline.changes_between(self.timeline[pair[0]].died, self.timeline[pair[1]].died);
            let weights = between.filter(|&(_, id)| self.is_weight_sized(id)).count();
            if 2 * index >= nest.len() && 3 * weights > touched.max(TAIL_ALLOCATIONS) {
                return &nest[..=index];
            }
            touched += weights;
        }
        nest
    }

    /// On a GPU, `backward()` holds the scalar gradient of the loss from its first event to its last.
    fn seed(
        &self,
        inner: AllocationId,
        outer: AllocationId,
        before: Moment,
        after: Moment,
    ) -> Option<(Moment, Moment)> {
        let timeline = self.timeline;
        let seed = (timeline.born_between(before, timeline[inner].died).map(|id| &timeline[id]))
            .filter(|block| block.size_bytes <= LARGEST_SCALAR_BYTES)
            .rfind(|block| block.died > timeline[outer].died && block.died <= after)?;
        Some((seed.born.previous(), seed.died))
    }

    /// Otherwise backward begins with the two gradients of the loss that make the highest level, before
    /// that of any weight.
    fn turn_within(&self, inner: AllocationId) -> Moment {
        let timeline = self.timeline;
        let mut born = timeline.born_between(timeline[inner].born, timeline[inner].died);
        let gradient = born.find(|&id| self.is_weight_sized(id) && timeline[id].died > timeline[inner].died);
        let latest = gradient.map_or(timeline[inner].died, |id| timeline[id].born).previous();
        let top = timeline.requested.peak_in(timeline[inner].born..=latest).moment;
        let second_last = timeline.born_between(timeline[inner].born, top).nth_back(1);
        second_last.map_or(top, |id| timeline[id].born.previous())
    }

    /// The first layers' gradients are computed after the last saved block has gone.
    fn end_after(&self, turn: Moment, last_saved: Moment) -> Moment {
        let timeline = self.timeline;
        let mut end = last_saved;
        loop {
            let horizon = timeline.born_between(end, timeline.end).nth(TAIL_ALLOCATIONS);
            let changes = timeline.changes_between(end, horizon.map_or(timeline.end, |id| timeline[id].born));
            let is_handed_on = |id: AllocationId| timeline[id].born > turn && timeline[id].born <= end;
            let mut deaths = changes.filter(|&(moment, id)| timeline[id].died == moment && is_handed_on(id));
            match deaths.next() {
                Some((moment, id)) if !self.is_weight_sized(id) => end = moment,
                _ => return end,
            }
        }
    }

    fn is_weight_sized(&self, id: AllocationId) -> bool {
        self.weight_sizes.contains(&self.timeline[id].size_bytes)
    }
}
