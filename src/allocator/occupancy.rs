//! Which blocks lie in which segment at one moment, and what they add up to.
//!
//! Sums need one pass over the live blocks. Gaps need them in address order, which costs several times as much, so a
//! reader asks for that one segment at a time.

use std::ops::Range;

use super::memory_map::{MappedBlock, MappedSegment, MemoryMap, Usage};
use crate::model::{AllocationId, Moment};
use crate::timeline::Timeline;

pub struct Occupancy<'a> {
    timeline: &'a Timeline,
    moment: Moment,
    alive: Vec<AllocationId>,
    /// In address order.
    pub segments: Vec<OccupiedSegment>,
}

pub struct OccupiedSegment {
    /// Without its blocks.
    pub outline: MappedSegment,
    /// Without `largest_free_bytes`.
    pub usage: Usage,
    /// Its blocks, as stretches of those that are alive. Blocks that are born in a row mostly share a segment.
    stretches: Vec<Range<usize>>,
}

impl<'a> Occupancy<'a> {
    pub fn at(timeline: &'a Timeline, moment: Moment) -> Self {
        let outlines = joined_segments(timeline, moment);
        let starts: Vec<u64> = outlines.iter().map(|outline| outline.address).collect();
        let empty = |outline| OccupiedSegment { outline, usage: Usage::default(), stretches: Vec::new() };
        let mut segments: Vec<_> = outlines.into_iter().map(empty).collect();
        let alive = timeline.alive_at(moment);
        let mut next = 0;
        while let Some(&id) = alive.get(next) {
            let owner = starts.partition_point(|&start| start <= timeline[id].address).saturating_sub(1);
            let Some(segment) = segments.get_mut(owner) else { break };
            let (first, extent) = (next, segment.outline.address..segment.outline.end_address());
            let blocks = alive[first..].iter().map(|&id| MappedBlock::at(timeline, id, moment));
            for block in blocks.take_while(|block| extent.contains(&block.address)) {
                segment.usage.add_block(&block);
                next += 1;
            }
            if next > first {
                segment.stretches.push(first..next);
            } else {
                next += 1;
            }
        }
        let mut occupancy = Self { timeline, moment, alive, segments };
        for index in 0..occupancy.segments.len() {
            occupancy.segments[index].usage = occupancy.whole_usage(&occupancy.segments[index]);
        }
        occupancy
    }

    /// The segment with its blocks.
    pub fn mapped(&self, segment: &OccupiedSegment) -> MappedSegment {
        let mut blocks = Vec::with_capacity(segment.block_count());
        for stretch in &segment.stretches {
            let ids = &self.alive[stretch.clone()];
            blocks.extend(ids.iter().map(|&id| MappedBlock::at(self.timeline, id, self.moment)));
        }
        segment.outline.holding(blocks)
    }

    /// Adds the unused bytes to those of the blocks. Only a trace that contradicts itself overfills a segment.
    fn whole_usage(&self, segment: &OccupiedSegment) -> Usage {
        let (outline, mut usage) = (&segment.outline, segment.usage);
        match outline.size_bytes.checked_sub(usage.block_bytes()) {
            Some(unused_bytes) => {
                usage.add_segment(outline, unused_bytes);
                usage
            }
            None => Usage::of([&self.mapped(segment)]),
        }
    }
}

impl OccupiedSegment {
    pub fn block_count(&self) -> usize {
        self.stretches.iter().map(Range::len).sum()
    }
}

impl MemoryMap {
    pub fn at(timeline: &Timeline, moment: Moment) -> Self {
        let occupancy = Occupancy::at(timeline, moment);
        Self { segments: occupancy.segments.iter().map(|segment| occupancy.mapped(segment)).collect() }
    }
}

/// Touching pages of an expandable segment are one stretch. Ordinary segments never merge.
fn joined_segments(timeline: &Timeline, moment: Moment) -> Vec<MappedSegment> {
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
    use crate::model::{Action, MIB, PoolId, Snapshot};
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
