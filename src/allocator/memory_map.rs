//! The allocator's state at one moment: its segments, the blocks in them and the free gaps between.

use std::ops::Range;

use serde::Serialize;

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

    pub(super) fn continues_into(&self, life: &SegmentLife) -> bool {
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
