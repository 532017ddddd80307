//! The allocator's state at one moment: its segments, the blocks in them and the free gaps between.

use std::ops::Range;

use serde::Serialize;

use super::Occupancy;
use crate::model::{AllocationId, Moment, PoolId, SizeClass, StackId};
use crate::timeline::{SegmentLife, Timeline};

/// A segment, or an unbroken stretch of an expandable segment's pages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedSegment {
    pub address: u64,
    pub size_bytes: u64,
    pub stream: u64,
    pub pool: PoolId,
    pub class: SizeClass,
    pub is_expandable: bool,
    /// What caused the reservation, of its first pages if it is expandable.
    pub stack: StackId,
    /// In address order, and never overlapping.
    pub blocks: Vec<MappedBlock>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MappedBlock {
    pub id: AllocationId,
    pub address: u64,
    /// What it occupies.
    pub size_bytes: u64,
    pub requested_bytes: u64,
    /// Released by its owner, and not yet free for reuse.
    pub is_pending_free: bool,
}

/// Where reserved bytes are. The first five add up to `reserved_bytes`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Usage {
    /// Requested by blocks that their owners hold.
    pub in_use_bytes: u64,
    /// Requested by blocks that wait to be freed.
    pub pending_bytes: u64,
    /// Inside blocks, beyond what was requested.
    pub rounding_bytes: u64,
    /// Gaps in the ordinary pool.
    pub free_bytes: u64,
    /// Gaps in private pools: a CUDA graph writes there when it is replayed, so nothing else may.
    pub held_bytes: u64,
    pub reserved_bytes: u64,
    /// The part of `free_bytes` in segments without any block, which `empty_cache()` returns.
    pub empty_segment_bytes: u64,
    /// Among `free_bytes`.
    pub largest_free_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryMap {
    /// In address order. Empty for a source that has no segments.
    pub segments: Vec<MappedSegment>,
}

impl MemoryMap {
    pub fn at(timeline: &Timeline, moment: Moment) -> Self {
        let occupancy = Occupancy::at(timeline, moment);
        Self { segments: occupancy.segments.iter().map(|segment| occupancy.mapped(segment)).collect() }
    }

    pub fn has_expandable_segments(&self) -> bool {
        self.segments.iter().any(|segment| segment.is_expandable)
    }

    pub fn usage(&self) -> Usage {
        Usage::of(&self.segments)
    }
}

impl MappedSegment {
    pub(super) fn end_address(&self) -> u64 {
        self.address.saturating_add(self.size_bytes)
    }

    /// The free blocks, in address order.
    pub fn gaps(&self) -> impl Iterator<Item = Range<u64>> {
        let starts = [self.address].into_iter().chain(self.blocks.iter().map(MappedBlock::end_address));
        let ends = self.blocks.iter().map(|block| block.address).chain([self.end_address()]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty())
    }

    /// The bytes in gaps, and those of the largest.
    pub fn unused_bytes(&self) -> (u64, u64) {
        let sizes = self.gaps().map(|gap| gap.end - gap.start);
        sizes.fold((0, 0), |(total, largest), bytes| (total + bytes, largest.max(bytes)))
    }

    /// Sorts the blocks. A trace that contradicts itself has some that overlap or reach outside: they are cut to fit.
    pub(super) fn holding(&self, mut blocks: Vec<MappedBlock>) -> Self {
        blocks.sort_by_key(|block| block.address);
        let mut end = self.end_address();
        for block in blocks.iter_mut().rev() {
            block.end_by(end);
            end = block.address;
        }
        Self { blocks, ..*self }
    }

    fn continues_into(&self, life: &SegmentLife) -> bool {
        self.is_expandable
            && life.is_expandable
            && self.end_address() == life.address
            && (self.stream, self.pool) == (life.stream, life.pool)
    }
}

impl MappedBlock {
    pub(super) fn at(timeline: &Timeline, id: AllocationId, moment: Moment) -> Self {
        let allocation = &timeline[id];
        Self {
            id,
            address: allocation.address,
            size_bytes: allocation.block_bytes,
            requested_bytes: allocation.size_bytes.min(allocation.block_bytes),
            is_pending_free: allocation.released <= moment,
        }
    }

    fn end_address(&self) -> u64 {
        self.address.saturating_add(self.size_bytes)
    }

    fn end_by(&mut self, address: u64) {
        self.size_bytes = self.size_bytes.min(address - self.address);
        self.requested_bytes = self.requested_bytes.min(self.size_bytes);
    }
}

impl Usage {
    pub fn of<'a>(segments: impl IntoIterator<Item = &'a MappedSegment>) -> Self {
        let mut usage = Self::default();
        segments.into_iter().for_each(|segment| usage.add(segment));
        usage
    }

    pub fn merge(&mut self, other: Self) {
        self.in_use_bytes += other.in_use_bytes;
        self.pending_bytes += other.pending_bytes;
        self.rounding_bytes += other.rounding_bytes;
        self.free_bytes += other.free_bytes;
        self.held_bytes += other.held_bytes;
        self.reserved_bytes += other.reserved_bytes;
        self.empty_segment_bytes += other.empty_segment_bytes;
        self.largest_free_bytes = self.largest_free_bytes.max(other.largest_free_bytes);
    }

    pub fn unused_bytes(&self) -> u64 {
        self.free_bytes + self.held_bytes
    }

    /// The gaps between live blocks, which `empty_cache()` cannot return.
    pub fn trapped_bytes(self) -> u64 {
        self.free_bytes - self.empty_segment_bytes
    }

    pub(super) fn block_bytes(&self) -> u64 {
        self.in_use_bytes + self.pending_bytes + self.rounding_bytes
    }

    pub(super) fn add_block(&mut self, block: &MappedBlock) {
        let pending_bytes = if block.is_pending_free { block.requested_bytes } else { 0 };
        self.pending_bytes += pending_bytes;
        self.in_use_bytes += block.requested_bytes - pending_bytes;
        self.rounding_bytes += block.size_bytes - block.requested_bytes;
    }

    /// Adds all but its blocks and its largest gap.
    pub(super) fn add_segment(&mut self, segment: &MappedSegment, unused_bytes: u64) {
        self.reserved_bytes += segment.size_bytes;
        if segment.pool.is_private() {
            self.held_bytes += unused_bytes;
        } else {
            self.free_bytes += unused_bytes;
            self.empty_segment_bytes += if unused_bytes == segment.size_bytes { unused_bytes } else { 0 };
        }
    }

    fn add(&mut self, segment: &MappedSegment) {
        segment.blocks.iter().for_each(|block| self.add_block(block));
        let (unused_bytes, largest_bytes) = segment.unused_bytes();
        self.add_segment(segment, unused_bytes);
        if !segment.pool.is_private() {
            self.largest_free_bytes = self.largest_free_bytes.max(largest_bytes);
        }
    }
}

/// Touching pages of an expandable segment are one stretch. Ordinary segments never merge.
pub(super) fn joined_segments(timeline: &Timeline, moment: Moment) -> Vec<MappedSegment> {
    let mut lives: Vec<_> = timeline.segments.iter().filter(|life| life.is_alive_at(moment)).collect();
    lives.sort_by_key(|life| life.address);
    let mut segments: Vec<MappedSegment> = Vec::new();
    for life in lives {
        match segments.last_mut() {
            Some(last) if last.continues_into(life) => {
                last.size_bytes += life.size_bytes;
                // Small pages that were unmapped ten at a time look like a large one.
                last.class = last.class.min(life.class);
            }
            _ => segments.push(MappedSegment {
                address: life.address,
                size_bytes: life.size_bytes,
                stream: life.stream,
                pool: life.pool,
                class: life.class,
                is_expandable: life.is_expandable,
                stack: life.stack,
                blocks: Vec::new(),
            }),
        }
    }
    segments
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Action, MIB, Snapshot};
    use crate::timeline::sketch::Sketch;

    fn map(snapshot: &Snapshot, moment: u32) -> MemoryMap {
        MemoryMap::at(&Timeline::new(snapshot, &snapshot.devices[0]), Moment(moment))
    }

    /// Events: three allocs, then the two frees of the middle block.
    fn with_a_hole() -> Snapshot {
        let mut sketch = Sketch::default();
        let blocks = [1000, 4096, 512].map(|bytes| sketch.alloc(bytes, ""));
        sketch.free(blocks[1], "");
        sketch.finish()
    }

    #[test]
    fn a_block_is_in_use_then_pending_then_a_gap() {
        let snapshot = with_a_hole();
        let parts = |moment| {
            let usage = map(&snapshot, moment).usage();
            [usage.in_use_bytes, usage.pending_bytes, usage.rounding_bytes, usage.free_bytes]
        };
        assert_eq!([3, 4, 5].map(parts), [[5608, 0, 24, 0], [1512, 4096, 24, 0], [1512, 0, 24, 4096]]);
        assert_eq!(map(&snapshot, 5).usage().largest_free_bytes, 4096);
        assert_eq!(map(&snapshot, 0).usage().empty_segment_bytes, 5632);
    }

    #[test]
    fn gaps_in_a_private_pool_are_held_and_not_free() {
        let mut snapshot = with_a_hole();
        snapshot.devices[0].segments[0].pool = PoolId(0, 1);
        let usage = map(&snapshot, 5).usage();
        assert_eq!((usage.held_bytes, usage.free_bytes, usage.largest_free_bytes), (4096, 0, 0));
    }

    #[test]
    fn touching_pages_join_and_ordinary_segments_do_not() {
        for (action, stretches) in [(Action::SegmentUnmap, 1), (Action::SegmentFree, 2)] {
            let mut sketch = Sketch::default();
            sketch.event(action, 20 * MIB, 20 * MIB, "");
            sketch.event(action, 40 * MIB, 20 * MIB, "");
            let map = map(&sketch.finish(), 0);
            assert_eq!(map.segments.iter().filter(|segment| segment.size_bytes > 0).count(), stretches);
            assert_eq!(map.usage().largest_free_bytes, 40 * MIB / stretches as u64);
        }
    }
}
