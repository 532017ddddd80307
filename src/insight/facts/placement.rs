//! The stream and pool of each block, and what private pools hold.
//!
//! Events do not always name the pool, and a block that is older than the trace has no event, so both
//! come from the segment that the block lies in.

use std::sync::Arc;

use super::tally::level_of;
use crate::analysis::DeviceView;
use crate::model::{AllocationId, Moment, PoolId};
use crate::timeline::{Level, SegmentLife};

pub struct Placement {
    /// The private segments and those older than the trace, by address, each with the highest end so far.
    segments: Vec<(SegmentLife, u64)>,
}

impl Placement {
    pub fn of(device: DeviceView) -> Arc<Self> {
        device.memo.get("", || {
            let is_needed = |life: &&SegmentLife| life.pool.is_private() || life.born == Moment::START;
            let mut segments: Vec<_> = device.timeline.segments.iter().filter(is_needed).collect();
            segments.sort_by_key(|life| life.address);
            let with_reach = segments.into_iter().scan(0, |reach, &life| {
                *reach = life.end_address().max(*reach);
                Some((life, *reach))
            });
            Self { segments: with_reach.collect() }
        })
    }

    pub fn stream(&self, device: DeviceView, id: AllocationId) -> u64 {
        let allocation = &device.timeline[id];
        let segment = allocation.is_older_than_trace().then(|| self.segment(device, id)).flatten();
        segment.map_or(device.analysis.snapshot.details[allocation.details].stream, |life| life.stream)
    }

    pub fn pool(&self, device: DeviceView, id: AllocationId) -> PoolId {
        let stated = device.analysis.snapshot.details[device.timeline[id].details].pool;
        self.segment(device, id).map_or(stated, |life| life.pool)
    }

    fn segment(&self, device: DeviceView, id: AllocationId) -> Option<&SegmentLife> {
        let allocation = &device.timeline[id];
        let below =
            &self.segments[..self.segments.partition_point(|(life, _)| life.address <= allocation.address)];
        let near = below.iter().rev().take_while(|&&(_, reach)| reach > allocation.address);
        near.map(|(life, _)| life)
            .find(|life| allocation.address < life.end_address() && life.is_alive_at(allocation.born))
    }
}

/// A CUDA graph replays into blocks that the trace shows as freed. Nothing else can use them.
pub struct PrivatePools {
    reserved: Level,
    requested: Level,
}

impl PrivatePools {
    /// None where there is no private pool.
    pub fn of(device: DeviceView) -> Option<Arc<Self>> {
        let private = || device.timeline.segments.iter().filter(|life| life.pool.is_private());
        let build = || {
            let placement = Placement::of(device);
            let requested = level_of(device.timeline, |id| placement.pool(device, id).is_private());
            Arc::new(Self { reserved: SegmentLife::level(private()), requested })
        };
        Option::clone(&device.memo.get("", || private().next().map(|_| build())))
    }

    /// What the pools have reserved beyond their live blocks.
    pub fn held_bytes(&self, moment: Moment) -> u64 {
        self.reserved.at(moment).saturating_sub(self.requested.at(moment))
    }
}
