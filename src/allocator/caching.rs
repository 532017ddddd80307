//! A model of the caching allocator: best fit in a pool, a new segment or new pages on a miss, and
//! release and retry when the driver refuses.

use std::ops::Range;

use foldhash::HashSet;

use super::policy::Policy;
use super::spans::{Occupancy, PoolKey, SpanId, Spans};
use crate::model::{PoolId, Sizing};

/// PyTorch reserves 9/8 of the device's memory as addresses. This is more than any device has.
const EXPANDABLE_RANGE_BYTES: u64 = 1 << 48;
/// Keeps sums of addresses and sizes from overflowing, whatever a file says.
const ADDRESS_LIMIT: u64 = 1 << 60;

#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub bytes: u64,
    pub stream: u64,
    pub pool: PoolId,
    /// Where a segment that is reserved for it begins. The driver chooses that, and it breaks ties.
    pub address: u64,
}

/// The block that a request is given.
#[derive(Clone, Copy, Debug)]
pub struct Grant {
    span: SpanId,
    pub address: u64,
    /// Whether an ordinary segment was reserved for it.
    pub is_in_new_segment: bool,
}

#[derive(Debug)]
pub struct CachingAllocator<'a> {
    policy: &'a Policy,
    spans: Spans,
    /// That of the latest segment. It stays 0 where age breaks no ties.
    rank: u32,
    pub reserved_bytes: u64,
    /// How often the driver refused: `num_alloc_retries`.
    pub retries: usize,
    dropped_pools: HashSet<PoolId>,
}

impl<'a> CachingAllocator<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        Self {
            policy,
            spans: Spans::default(),
            rank: 0,
            reserved_bytes: 0,
            retries: 0,
            dropped_pools: HashSet::default(),
        }
    }

    /// None where it runs out of memory.
    pub fn allocate(&mut self, request: &Request) -> Option<Grant> {
        if request.bytes >= EXPANDABLE_RANGE_BYTES {
            return None;
        }
        let bytes = self.policy.sizing.rounded(request.bytes);
        let key = PoolKey { stream: request.stream, id: request.pool, class: Sizing::class(bytes) };
        let pool = self.spans.pool(key);
        let cached = self.best_fit(pool, bytes);
        let free = cached.or_else(|| self.reserve_or_retry(key, bytes, request.address))?;
        let (address, free_bytes) = (self.spans[free].address, self.spans[free].bytes);
        let taken = self.policy.sizing.block_bytes(bytes, free_bytes, self.policy.is_expandable);
        let span = self.spans.carve(free, address..address + taken, Occupancy::Used);
        Some(Grant { span, address, is_in_new_segment: cached.is_none() && !self.spans[span].is_expandable })
    }

    pub fn free(&mut self, grant: Grant) {
        self.spans.carve(grant.span, self.spans[grant.span].range(), Occupancy::Free);
    }

    /// Returns every wholly free segment and page to the driver. Private pools keep theirs while in use.
    pub fn empty_cache(&mut self) {
        // What the last call left stays as it is, and a program may call this at every step.
        for id in self.spans.take_newly_free() {
            match self.spans.pool_key(id) {
                key if key.id.is_private() && !self.dropped_pools.contains(&key.id) => {}
                key if self.spans[id].is_expandable => self.unmap(id, self.policy.page_bytes(key.class)),
                _ => _ = self.release(id),
            }
        }
    }

    /// Its graph or `MemPool` has been deleted, so the next flush takes its segments too.
    pub fn drop_pool(&mut self, id: PoolId) {
        self.dropped_pools.insert(id);
        self.spans.renew_free(id);
    }

    /// Puts back a segment that is older than the trace, and returns the free span that covers it.
    /// The runs of an expandable segment must come in address order.
    pub fn restore_segment(
        &mut self,
        key: PoolKey,
        range: Range<u64>,
        is_expandable: bool,
    ) -> Option<SpanId> {
        if range.is_empty() || range.end > ADDRESS_LIMIT || range.end - range.start > EXPANDABLE_RANGE_BYTES {
            return None;
        }
        let pool = self.spans.pool(key);
        self.reserved_bytes = self.reserved_bytes.saturating_add(range.end - range.start);
        if !is_expandable {
            return Some(self.add_segment(pool, range.start, range.end - range.start, false));
        }
        let known = self.spans.unmapped(pool).next_back().filter(|&id| self.holds(id, &range));
        let unmapped =
            known.unwrap_or_else(|| self.add_segment(pool, range.start, EXPANDABLE_RANGE_BYTES, true));
        Some(self.spans.carve(unmapped, range, Occupancy::Free))
    }

    /// Puts back a block that is older than the trace, if it lies in `free`, which moves on past it.
    pub fn restore_block(&mut self, free: &mut Option<SpanId>, range: Range<u64>) -> Option<Grant> {
        let around = free.filter(|&id| self.spans[id].state == Occupancy::Free && self.holds(id, &range))?;
        let span = self.spans.carve(around, range.clone(), Occupancy::Used);
        *free = self.spans[span].after;
        Some(Grant { span, address: range.start, is_in_new_segment: false })
    }

    fn holds(&self, id: SpanId, part: &Range<u64>) -> bool {
        let whole = self.spans[id].range();
        !part.is_empty() && whole.start <= part.start && part.end <= whole.end
    }

    fn best_fit(&self, pool: usize, bytes: u64) -> Option<SpanId> {
        let mut candidates = self.spans.free_from(pool, bytes);
        let mut best = candidates.next()?;
        if self.spans[best].is_expandable {
            for next in candidates {
                if self.bytes_with_growth(next) >= self.bytes_with_growth(best) {
                    break;
                }
                best = next;
            }
        }
        let too_large_from = match self.policy.sizing.max_split_bytes {
            _ if self.policy.sizing.is_pinned() => bytes + 1,
            Some(limit) if bytes < limit => limit,
            Some(_) => bytes + self.policy.non_split_rounding_bytes,
            None => u64::MAX,
        };
        (self.spans[best].bytes < too_large_from).then_some(best)
    }

    /// A block that can grow counts with the unmapped space after it, so that it is taken last.
    fn bytes_with_growth(&self, id: SpanId) -> u64 {
        let after = self.spans[id].after.map(|after| self.spans[after]);
        self.spans[id].bytes
            + after.filter(|after| after.state == Occupancy::Unmapped).map_or(0, |after| after.bytes)
    }

    fn reserve_or_retry(&mut self, key: PoolKey, bytes: u64, address: u64) -> Option<SpanId> {
        if let Some(free) = self.reserve(key, bytes, address) {
            return Some(free);
        }
        self.retries += 1;
        if self.release_oversize(key, bytes)
            && let Some(free) = self.reserve(key, bytes, address)
        {
            return Some(free);
        }
        self.empty_cache();
        self.reserve(key, bytes, address)
    }

    /// A free span of at least `bytes`, from the driver.
    fn reserve(&mut self, key: PoolKey, bytes: u64, address: u64) -> Option<SpanId> {
        let pool = self.spans.pool(key);
        if self.policy.is_expandable {
            let start = self.room_to_grow(pool, bytes);
            let start =
                start.unwrap_or_else(|| self.add_segment(pool, address, EXPANDABLE_RANGE_BYTES, true));
            return self.map(start, bytes, self.policy.page_bytes(key.class));
        }
        let segment_bytes = self.policy.segment_bytes(bytes);
        self.ask_driver(segment_bytes)?;
        Some(self.add_segment(pool, address, segment_bytes, false))
    }

    /// None where the driver refuses.
    fn ask_driver(&mut self, bytes: u64) -> Option<()> {
        let total = self.reserved_bytes.checked_add(bytes)?;
        if self.policy.capacity_bytes.is_some_and(|capacity| total > capacity) {
            return None;
        }
        self.reserved_bytes = total;
        Some(())
    }

    fn add_segment(&mut self, pool: usize, address: u64, bytes: u64, is_expandable: bool) -> SpanId {
        self.rank += u32::from(self.policy.prefers_oldest_segment);
        let address = address % ADDRESS_LIMIT;
        self.spans.add_segment(pool, address..address + bytes, is_expandable, self.rank)
    }

    /// The lowest place where unmapped space, with the free spans around it, holds the request.
    fn room_to_grow(&self, pool: usize, bytes: u64) -> Option<SpanId> {
        let is_unused = |&id: &SpanId| self.spans[id].state != Occupancy::Used;
        let mut starts =
            self.spans.unmapped(pool).map(|id| self.spans[id].before.filter(is_unused).unwrap_or(id));
        starts.find(|&start| {
            let end = self.spans[start].address + bytes;
            self.spans.chain(start).take_while(is_unused).any(|id| self.spans[id].range().end >= end)
        })
    }

    /// Maps the fewest pages that make the span at `start` free for `bytes`.
    fn map(&mut self, mut start: SpanId, bytes: u64, page_bytes: u64) -> Option<SpanId> {
        let end = self.spans[start].address + bytes;
        loop {
            let gap = match self.spans[start] {
                span if span.state == Occupancy::Unmapped => start,
                span if span.range().end >= end => return Some(start),
                span => span.after?,
            };
            let address = self.spans[gap].address;
            let mapped_bytes = (end - address).next_multiple_of(page_bytes).min(self.spans[gap].bytes);
            self.ask_driver(mapped_bytes)?;
            start = self.spans.carve(gap, address..address + mapped_bytes, Occupancy::Free);
        }
    }

    fn unmap(&mut self, id: SpanId, page_bytes: u64) {
        let (base, free) = (self.spans[id].base, self.spans[id].range());
        let start = base + (free.start - base).next_multiple_of(page_bytes);
        let end = free.end - (free.end - base) % page_bytes;
        if start < end {
            self.reserved_bytes -= end - start;
            self.spans.carve(id, start..end, Occupancy::Unmapped);
        }
    }

    /// Returns a free span to the driver if it is a whole segment, and tells how many bytes that was.
    fn release(&mut self, id: SpanId) -> u64 {
        let span = self.spans[id];
        if span.before.is_some() || span.after.is_some() {
            return 0;
        }
        self.spans.remove_segment(id);
        self.reserved_bytes -= span.bytes;
        span.bytes
    }

    /// Releases blocks above the split limit: one that is large enough, else the largest until they add up.
    fn release_oversize(&mut self, key: PoolKey, bytes: u64) -> bool {
        let Some(limit) = self.policy.sizing.max_split_bytes else { return false };
        let (pool, wanted) = (self.spans.pool(key), bytes.max(limit));
        let single = self.spans.free_from(pool, wanted).take(1);
        let candidates: Vec<_> = single
            .chain(self.spans.free_from(pool, limit).rev().filter(|&id| self.spans[id].bytes < wanted))
            .collect();
        let mut released = 0;
        for id in candidates {
            released += self.release(id);
            if released >= wanted {
                return true;
            }
        }
        false
    }
}
