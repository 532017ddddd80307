//! The stream and pool of each block, and what private pools hold.
//!
//! Events do not always name the pool, and a block that is older than the trace has no event, so both
//! come from the segment that the block lies in.

use serde::{Deserialize, Serialize};

use std::collections::BTreeMap;

use crate::column::{Held, held_by};
use crate::model::{AllocationId, Id, Moment, PoolId};
use crate::timeline::{Level, SegmentLife, Timeline, Trace};

#[derive(Debug)]
pub struct Placement {
    /// For each allocation that lies in a private segment or is older than the trace, an index into the
    /// timeline's segments. It ends with the last of them.
    segments: Vec<u32>,
}

const NOWHERE: u32 = u32::MAX;

impl Placement {
    pub fn new(timeline: &Timeline) -> Self {
        let is_needed = |life: &SegmentLife| life.pool.is_private() || life.born == Moment::START;
        let has_private = timeline.segments.iter().any(|life| life.pool.is_private());
        let mut unborn = (0..).zip(&timeline.segments).filter(|(_, life)| is_needed(life)).peekable();
        let mut by_address = BTreeMap::new();
        let allocations =
            timeline.allocations.iter().take_while(|block| has_private || block.is_older_than_trace());
        let segments = allocations.map(|block| {
            while let Some((index, life)) = unborn.next_if(|(_, life)| life.born <= block.born) {
                by_address.insert(life.address, (index, life));
            }
            while let Some((&address, &(index, life))) = by_address.range(..=block.address).next_back() {
                if life.is_alive_at(block.born) {
                    return if block.address < life.end_address() { index } else { NOWHERE };
                }
                by_address.remove(&address);
            }
            NOWHERE
        });
        Self { segments: segments.collect() }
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

    fn segment<'a>(&self, trace: Trace<'a>, id: AllocationId) -> Option<&'a SegmentLife> {
        trace.timeline.segments.get(*self.segments.get(id.index())? as usize)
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
