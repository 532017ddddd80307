//! A block that takes the place of another inherits its category: fresh parameters from an
//! out-of-place update, and attention caches that grow by concatenation.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Draft;
use super::reason::Reason;
use crate::model::{AllocationId, Category, Moment, Phase, StackId};
use crate::stacks::Layer;

/// Keys and values.
const FEWEST_CACHE_BLOCKS: usize = 2;
/// Fewer blocks from one statement than this are merely held by a variable or two.
const FEWEST_LAYERS: usize = 3;
/// A cache gains one token in each forward, so at most it doubles, from one token to two.
const FASTEST_GROWTH: u64 = 2;

/// The heir of a freed parameter is the newest block of its size that the same span made and kept.
pub(super) fn pass_on_parameters(draft: &mut Draft) {
    let timeline = draft.timeline;
    let is_replaced = |draft: &Draft, id| draft.category(id) == Category::Parameters && !draft.lasts(id);
    if !timeline.ids().any(|id| is_replaced(draft, id)) {
        return;
    }
    let mut heirs: HashMap<u64, Vec<AllocationId>> = HashMap::default();
    for (moment, id) in timeline.changes() {
        let allocation = &timeline[id];
        if allocation.born == moment {
            if matches!(
                draft.reason(id),
                Reason::OutlivesOptimizer | Reason::BeforeForward | Reason::UserScratch
            ) {
                heirs.entry(allocation.size_bytes).or_default().push(id);
            }
        } else if is_replaced(draft, id)
            && let Some(span) = draft.phases.at(moment)
            && let Some(candidates) = heirs.get_mut(&allocation.size_bytes)
        {
            let mut newest_first =
                std::iter::from_fn(|| candidates.pop_if(|heir| timeline[*heir].born > span.start));
            if let Some(heir) = newest_first.find(|&heir| timeline[heir].released > span.end) {
                draft.set(heir, Reason::Successor(Category::Parameters));
            }
        }
    }
}

/// In generation each forward leaves a set of equal blocks, which the next replaces with as many larger ones.
pub(super) fn find_growing_caches(draft: &mut Draft) {
    if draft.phases.has(Phase::Backward) {
        return;
    }
    grown_block_by_block(draft);
    let timeline = draft.timeline;
    let mut previous = equal_sets(draft, draft.old(), Moment::START);
    for span in draft.phases.of(Phase::Forward) {
        let current = equal_sets(draft, draft.born_in(span), span.end);
        let next_forward =
            draft.phases.next(Phase::Forward, span.end).map_or(draft.evidence.end, |next| next.start);
        previous.retain(|_, set| {
            set.iter().all(|&id| timeline[id].released > span.start && timeline[id].released <= next_forward)
        });
        for (&(count, size), grown) in &current {
            let Some((_, ancestor)) = previous.range((count, size / FASTEST_GROWTH)..(count, size)).next()
            else {
                continue;
            };
            for &id in ancestor.iter().chain(grown) {
                if draft.category(id) != Category::KvCache {
                    draft.set(id, Reason::GrowsEveryStep);
                }
            }
        }
        previous = current;
    }
}

/// Needs no phases: each block is freed right after a larger one is allocated, twice by the same amount.
/// Blocks of 40, 41 and 42 KiB that replace one another are a cache that gains 1 KiB for each token.
fn grown_block_by_block(draft: &mut Draft) {
    let timeline = draft.timeline;
    let successor = |id: AllocationId| {
        let released = Some(timeline[id].released).filter(|_| !timeline[id].survives())?;
        let next = timeline.born_between(timeline[id].born, released).next_back()?;
        let growth = timeline[next].size_bytes.checked_sub(timeline[id].size_bytes)?;
        (growth > 0 && growth < timeline[id].size_bytes).then_some((next, growth))
    };
    for first in timeline.ids() {
        if let Some((second, growth)) = successor(first)
            && let Some((third, _)) = successor(second).filter(|&(_, next_growth)| next_growth == growth)
        {
            // Stacks, where there are any, tell a cache from the generated tokens, which grow alike.
            let unnamed =
                [first, second, third].into_iter().filter(|&id| timeline[id].stack == StackId::EMPTY);
            draft.set_all(unnamed, Reason::GrowsEveryStep);
        }
    }
}

/// Those of the blocks that outlast a moment, grouped by size. The key is a group's count and size.
fn equal_sets(
    draft: &Draft,
    ids: impl IntoIterator<Item = AllocationId>,
    after: Moment,
) -> BTreeMap<(usize, u64), Vec<AllocationId>> {
    let mut kept: Vec<_> = ids.into_iter().filter(|&id| draft.timeline[id].released > after).collect();
    kept.sort_by_key(|&id| draft.size(id));
    let sets = kept.chunk_by(|&a, &b| draft.size(a) == draft.size(b));
    sets.filter(|set| set.len() >= FEWEST_CACHE_BLOCKS)
        .map(|set| ((set.len(), draft.size(set[0])), set.to_vec()))
        .collect()
}

/// A first forward only hands its keys and values to the cache, so no stack names that. But without a graph, they
/// are all that attention piles up: equal blocks from two statements, as many of the one as of the other.
pub(super) fn find_first_cache(draft: &mut Draft) {
    if draft.phases.has(Phase::Backward) {
        return;
    }
    let timeline = draft.timeline;
    let (code, stacks) = (draft.evidence.code, &draft.evidence.trace.snapshot.stacks);
    let is_of_attention = |id: AllocationId| {
        matches!(code.layer(stacks, timeline[id].stack), Some(Layer::Attention | Layer::Rotary))
    };
    for span in draft.phases.of(Phase::Forward) {
        let Some(last) = draft.born_in(span).next_back() else { continue };
        let mut kept = timeline.survivors(span.start, span.end, timeline[last].born);
        kept.retain(|&id| {
            draft.category(id) == Category::Activations && timeline[id].stack != StackId::EMPTY
        });
        kept.sort_by_key(|&id| timeline[id].stack);
        let piles = kept.chunk_by(|&a, &b| timeline[a].stack == timeline[b].stack);
        let piles: Vec<_> = piles.filter(|pile| pile.len() >= FEWEST_LAYERS).collect();
        if let [keys, values] = piles[..]
            && keys.len() == values.len()
            && draft.size(keys[0]) == draft.size(values[0])
            && draft.born_in(span).any(is_of_attention)
        {
            draft.set_all([keys, values].concat(), Reason::KeysAndValues);
        }
    }
}
