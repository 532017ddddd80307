//! Which blocks lie in which segment at one moment, and what they add up to.
//!
//! Sums need one pass over the live blocks. Gaps need them in address order, which costs several times as much, so a
//! reader asks for that one segment at a time.

use std::ops::Range;

use super::memory_map::{MappedBlock, MappedSegment, Usage, joined_segments};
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
