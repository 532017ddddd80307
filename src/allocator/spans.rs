//! Segments as chains of spans that are used, free or unmapped, with the free ones indexed by size.
//!
//! Allocating, freeing, mapping and unmapping are all one operation: [`Spans::carve`].

use std::collections::BTreeSet;
use std::ops::{Index, Range};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::model::{PoolId, SizeClass};

/// Free blocks are never lent from one pool to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolKey {
    pub stream: u64,
    pub id: PoolId,
    pub class: SizeClass,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occupancy {
    Used,
    Free,
    /// Addresses of an expandable segment with no memory behind them.
    Unmapped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpanId(u32);

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub address: u64,
    pub bytes: u64,
    pub state: Occupancy,
    pub is_expandable: bool,
    /// Where its segment begins.
    pub base: u64,
    pub before: Option<SpanId>,
    pub after: Option<SpanId>,
    pool: usize,
    /// Its segment's place in the order that breaks ties between free spans of one size.
    rank: u32,
}

impl Span {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.bytes
    }
}

#[derive(Debug, Default)]
struct Pool {
    /// By size, rank and address.
    free: BTreeSet<(u64, u32, u64, SpanId)>,
    /// By address.
    unmapped: BTreeSet<(u64, SpanId)>,
}

/// Nearly every request of a replay adds to it, so it does without hashing.
#[derive(Debug, Default)]
struct SpanSet {
    members: Vec<SpanId>,
    is_member: Vec<bool>,
}

impl SpanSet {
    fn insert(&mut self, id: SpanId) {
        self.is_member.resize(self.is_member.len().max(id.0 as usize + 1), false);
        if !std::mem::replace(&mut self.is_member[id.0 as usize], true) {
            self.members.push(id);
        }
    }

    fn take(&mut self) -> Vec<SpanId> {
        self.members.iter().for_each(|id| self.is_member[id.0 as usize] = false);
        std::mem::take(&mut self.members)
    }
}

#[derive(Debug, Default)]
pub struct Spans {
    spans: Vec<Span>,
    vacant: Vec<SpanId>,
    pools: IndexMap<PoolKey, Pool, RandomState>,
    /// The numbers of each id's pools.
    by_id: HashMap<PoolId, Vec<usize>>,
    newly_free: SpanSet,
}

impl Spans {
    /// The pool's number, by which the other methods know it.
    pub fn pool(&mut self, key: PoolKey) -> usize {
        let entry = self.pools.entry(key);
        let index = entry.index();
        entry.or_insert_with(|| {
            self.by_id.entry(key.id).or_default().push(index);
            Pool::default()
        });
        index
    }

    /// The spans that have become free, or changed while free, since this was last asked.
    pub fn take_newly_free(&mut self) -> Vec<SpanId> {
        let mut ids = self.newly_free.take();
        ids.retain(|&id| self[id].state == Occupancy::Free);
        ids.sort_unstable();
        ids
    }

    /// Counts all free spans of a private pool as newly free.
    pub fn renew_free(&mut self, id: PoolId) {
        let pools = self.by_id.get(&id).into_iter().flatten().map(|&index| &self.pools[index]);
        pools.flat_map(|pool| &pool.free).for_each(|&(.., span)| self.newly_free.insert(span));
    }

    pub fn pool_key(&self, id: SpanId) -> PoolKey {
        self.pools.keys()[self[id].pool]
    }

    /// An ordinary segment starts out free, and an expandable one unmapped.
    pub fn add_segment(&mut self, pool: usize, range: Range<u64>, is_expandable: bool, rank: u32) -> SpanId {
        let state = if is_expandable { Occupancy::Unmapped } else { Occupancy::Free };
        let (address, bytes) = (range.start, range.end - range.start);
        let id = self.store(Span {
            address,
            bytes,
            state,
            is_expandable,
            base: address,
            before: None,
            after: None,
            pool,
            rank,
        });
        self.list(id);
        id
    }

    /// The span must be a whole segment.
    pub fn remove_segment(&mut self, id: SpanId) {
        self.unlist(id);
        self.vacate(id);
    }

    /// The free spans of at least a size, best fit first.
    pub fn free_from(&self, pool: usize, bytes: u64) -> impl DoubleEndedIterator<Item = SpanId> {
        self.pools[pool].free.range((bytes, 0, 0, SpanId(0))..).map(|&(.., id)| id)
    }

    /// Lowest address first.
    pub fn unmapped(&self, pool: usize) -> impl DoubleEndedIterator<Item = SpanId> {
        self.pools[pool].unmapped.iter().map(|&(_, id)| id)
    }

    /// The span and all that follow it in its segment.
    pub fn chain(&self, first: SpanId) -> impl Iterator<Item = SpanId> {
        std::iter::successors(Some(first), |&id| self[id].after)
    }

    /// Gives a part of a span another state, and returns the span that then holds that part.
    pub fn carve(&mut self, mut id: SpanId, part: Range<u64>, state: Occupancy) -> SpanId {
        self.unlist(id);
        if part.start > self[id].address {
            let front = id;
            id = self.split(front, part.start);
            self.list(front);
        }
        if part.end < self[id].range().end {
            let rest = self.split(id, part.end);
            self.list(rest);
        }
        self.at(id).state = state;
        if state != Occupancy::Used {
            id = self.merge_with_neighbours(id);
        }
        self.list(id);
        id
    }

    fn split(&mut self, id: SpanId, address: u64) -> SpanId {
        let whole = self[id];
        let rest =
            self.store(Span { address, bytes: whole.range().end - address, before: Some(id), ..whole });
        if let Some(after) = whole.after {
            self.at(after).before = Some(rest);
        }
        *self.at(id) = Span { bytes: address - whole.address, after: Some(rest), ..whole };
        rest
    }

    fn merge_with_neighbours(&mut self, id: SpanId) -> SpanId {
        let Span { state, before, after, .. } = self[id];
        if let Some(after) = after.filter(|&after| self[after].state == state) {
            self.unlist(after);
            self.join(id, after);
        }
        let Some(before) = before.filter(|&before| self[before].state == state) else { return id };
        self.unlist(before);
        self.join(before, id);
        before
    }

    fn join(&mut self, front: SpanId, back: SpanId) {
        let Span { bytes, after, .. } = self[back];
        self.at(front).bytes += bytes;
        self.at(front).after = after;
        if let Some(after) = after {
            self.at(after).before = Some(front);
        }
        self.vacate(back);
    }

    /// It may still be among the newly free, and must not pass for one.
    fn vacate(&mut self, id: SpanId) {
        self.at(id).state = Occupancy::Used;
        self.vacant.push(id);
    }

    fn store(&mut self, span: Span) -> SpanId {
        if let Some(id) = self.vacant.pop() {
            *self.at(id) = span;
            return id;
        }
        self.spans.push(span);
        SpanId(self.spans.len() as u32 - 1)
    }

    fn list(&mut self, id: SpanId) {
        let Span { address, bytes, state, pool, rank, .. } = self[id];
        match state {
            Occupancy::Free => {
                self.newly_free.insert(id);
                self.pools[pool].free.insert((bytes, rank, address, id))
            }
            Occupancy::Unmapped => self.pools[pool].unmapped.insert((address, id)),
            Occupancy::Used => false,
        };
    }

    fn unlist(&mut self, id: SpanId) {
        let Span { address, bytes, state, pool, rank, .. } = self[id];
        match state {
            Occupancy::Free => self.pools[pool].free.remove(&(bytes, rank, address, id)),
            Occupancy::Unmapped => self.pools[pool].unmapped.remove(&(address, id)),
            Occupancy::Used => false,
        };
    }

    fn at(&mut self, id: SpanId) -> &mut Span {
        &mut self.spans[id.0 as usize]
    }
}

impl Index<SpanId> for Spans {
    type Output = Span;

    fn index(&self, id: SpanId) -> &Span {
        &self.spans[id.0 as usize]
    }
}
