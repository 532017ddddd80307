//! Finds the deep nests of lifetimes that training leaves: forward piles blocks up, and backward
//! frees them in reverse, allocating in between.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::model::{AllocationId, Id};
use crate::timeline::Timeline;

/// Blocks from the innermost out. Each is born before the one inside it, and dies at least one allocation later.
pub type Nest = Vec<AllocationId>;

#[derive(Clone, Copy, Default)]
struct Link {
    depth: u32,
    inner: Option<AllocationId>,
    innermost: AllocationId,
}

/// For each innermost block its deepest nest, if that has `fewest` blocks. The deepest come first.
pub fn find(timeline: &Timeline, fewest: u32) -> Vec<Nest> {
    let links = link(timeline);
    let mut outermost: BTreeMap<AllocationId, AllocationId> = BTreeMap::new();
    for id in timeline.ids().rev().filter(|id| links[id.index()].depth >= fewest) {
        let best = outermost.entry(links[id.index()].innermost).or_insert(id);
        if links[id.index()].depth > links[best.index()].depth {
            *best = id;
        }
    }
    let nest = |outermost| {
        let mut nest: Nest =
            std::iter::successors(Some(outermost), |id: &AllocationId| links[id.index()].inner).collect();
        nest.reverse();
        nest
    };
    let mut nests: Vec<_> = outermost.into_values().map(nest).collect();
    nests.sort_by_key(|nest| Reverse(nest.len()));
    nests
}

/// Links each block to the deepest nest that lies wholly within its life.
fn link(timeline: &Timeline) -> Vec<Link> {
    let mut links = vec![Link::default(); timeline.allocations.len()];
    // The depth of each dead block that a later death may yet enclose, in order of birth. A block encloses the
    // dead ones that were born after it, and wants the deepest. So if A was born before B and is no deeper,
    // whatever encloses A encloses B too, and A is dropped. Depths therefore fall from first to last, and
    // the deepest nest inside a block is the first entry after its birth.
    let mut dead: BTreeMap<AllocationId, u32> = BTreeMap::new();
    let mut dying = Vec::new();
    for (moment, id) in timeline.changes().filter(|&(_, id)| !timeline[id].is_older_than_trace()) {
        if timeline[id].died == moment {
            links[id.index()] = match dead.range(id..).next() {
                Some((&inner, depth)) => {
                    Link { depth: depth + 1, inner: Some(inner), ..links[inner.index()] }
                }
                None => Link { depth: 1, inner: None, innermost: id },
            };
            dying.push(id);
            continue;
        }
        // Blocks that are freed together, as at a function's return, do not nest.
        for id in dying.drain(..) {
            remember(&mut dead, id, links[id.index()].depth);
        }
    }
    links
}

fn remember(dead: &mut BTreeMap<AllocationId, u32>, id: AllocationId, depth: u32) {
    if dead.range(id..).next().is_some_and(|(_, &younger)| younger >= depth) {
        return;
    }
    while let Some((&older, _)) = dead.range(..id).next_back().filter(|&(_, &older)| older <= depth) {
        dead.remove(&older);
    }
    dead.insert(id, depth);
}
