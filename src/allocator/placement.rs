//! The stream and pool of each block, and what private pools hold.
//!
//! Events do not always name the pool, and a block that is older than the trace has no event, so both
//! come from the segment that the block lies in.

use serde::{Deserialize, Serialize};

use crate::column::{Held, held_by};
use crate::model::{AllocationId, Moment, PoolId};
use crate::timeline::{Level, SegmentLife, Timeline, Trace};

#[derive(Debug)]
pub struct Placement {
    /// The private segments and those older than the trace, by address, each with the highest end so far.
    segments: Vec<(SegmentLife, u64)>,
}

impl Placement {
    pub fn new(timeline: &Timeline) -> Self {
        let is_needed = |life: &&SegmentLife| life.pool.is_private() || life.born == Moment::START;
        let mut segments: Vec<_> = timeline.segments.iter().filter(is_needed).collect();
        segments.sort_by_key(|life| life.address);
        let with_reach = segments.into_iter().scan(0, |reach, &life| {
            *reach = life.end_address().max(*reach);
            Some((life, *reach))
        });
        Self { segments: with_reach.collect() }
    }

    pub fn stream(&self, trace: Trace, id: AllocationId) -> u64 {
        let allocation = &trace.timeline[id];
        let segment = allocation.is_older_than_trace().then(|| self.segment(trace, id)).flatten();
        segment.map_or(trace.snapshot.details[allocation.details].stream, |life| life.stream)
    }

    pub fn pool(&self, trace: Trace, id: AllocationId) -> PoolId {
        let stated = trace.snapshot.details[trace.timeline[id].details].pool;
        self.segment(trace, id).map_or(stated, |life| life.pool)
    }

    fn segment(&self, trace: Trace, id: AllocationId) -> Option<&SegmentLife> {
        let allocation = &trace.timeline[id];
        let below =
            &self.segments[..self.segments.partition_point(|(life, _)| life.address <= allocation.address)];
        let near = below.iter().rev().take_while(|&&(_, reach)| reach > allocation.address);
        near.map(|(life, _)| life)
            .find(|life| allocation.address < life.end_address() && life.is_alive_at(allocation.born))
    }
}

impl Held for Placement {
    fn held_bytes(&self) -> u64 {
        self.segments.held_bytes()
    }
}

/// A CUDA graph replays into blocks that the trace shows as freed. Nothing else can use them.
#[derive(Debug, Serialize, Deserialize)]
pub struct PrivatePools {
    reserved: Level,
    occupied: Level,
}

impl PrivatePools {
    /// None where there is no private pool.
    pub fn new(trace: Trace, placement: &Placement) -> Option<Self> {
        let private = || trace.timeline.segments.iter().filter(|life| life.pool.is_private());
        private().next()?;
        let block_bytes =
            |id| if placement.pool(trace, id).is_private() { trace.timeline[id].block_bytes } else { 0 };
        Some(Self { reserved: SegmentLife::level(private()), occupied: trace.timeline.level_by(block_bytes) })
    }

    /// What the pools have reserved beyond their live blocks.
    pub fn held_bytes(&self, moment: Moment) -> u64 {
        self.reserved.at(moment).saturating_sub(self.occupied.at(moment))
    }
}

impl Held for PrivatePools {
    fn held_bytes(&self) -> u64 {
        held_by(&[&self.reserved, &self.occupied])
    }
}
