//! The segments that a dump at some moment would have listed.

use std::borrow::Cow;

use crate::analysis::DeviceView;
use crate::insight::{MappedSegment, MemoryMap};
use crate::model::{AllocationId, Block, BlockState, Moment, Segment};

pub fn segments_at(device: DeviceView<'_>, moment: Moment) -> Cow<'_, [Segment]> {
    if !device.analysis.snapshot.source.has_segments() {
        vec![made_up(device, moment)].into()
    } else if moment == device.timeline.end {
        (&device.device.segments).into()
    } else {
        MemoryMap::at(device.timeline, moment)
            .segments
            .iter()
            .map(|segment| real(device, segment, moment))
            .collect()
    }
}

fn real(device: DeviceView, segment: &MappedSegment, moment: Moment) -> Segment {
    let MappedSegment { address, size_bytes, stream, pool, class, is_expandable, stack, .. } = *segment;
    let blocks = segment
        .blocks
        .iter()
        .map(|mapped| Block { size_bytes: mapped.size_bytes, ..block(device, mapped.id, moment) });
    Segment { address, size_bytes, stream, pool, class, is_expandable, stack, blocks: blocks.collect() }
}

/// One segment around all that is alive, as `profile_plot` makes.
fn made_up(device: DeviceView, moment: Moment) -> Segment {
    let mut blocks: Vec<_> =
        device.timeline.alive_at(moment).into_iter().map(|id| block(device, id, moment)).collect();
    blocks.sort_by_key(|block| block.address);
    let address = blocks.first().map_or(0, |block| block.address);
    let end = blocks.iter().map(|block| block.address + block.size_bytes).max().unwrap_or(address);
    Segment { address, size_bytes: end - address, blocks, ..Segment::default() }
}

fn block(device: DeviceView, id: AllocationId, moment: Moment) -> Block {
    let allocation = &device.timeline[id];
    Block {
        address: allocation.address,
        size_bytes: allocation.block_bytes,
        requested_bytes: allocation.size_bytes,
        state: if allocation.released <= moment { BlockState::PendingFree } else { BlockState::Allocated },
        stack: allocation.stack,
        details: allocation.details,
    }
}
