//! The `segments` of a cut snapshot: those that a dump at its last moment would have listed.

use std::borrow::Cow;
use std::io::{self, Write};

use super::cut::{Cut, Tenants};
use super::pickler::Pickler;
use crate::allocator::{MappedSegment, MemoryMap};
use crate::analysis::DeviceView;
use crate::model::{AllocationId, Block, BlockState, Moment, Segment, SizeClass};

/// A block as the file lists it, free ones included.
#[derive(Clone, Copy)]
struct Listed {
    block: Block,
    state: &'static str,
}

impl<'a> Cut<'a> {
    pub(super) fn segments(
        self,
        pickler: &mut Pickler<'a, impl Write>,
        device_index: usize,
    ) -> io::Result<()> {
        let tenants = self.tenants_at(self.last);
        pickler.list(segments_at(self.device, self.last).iter(), |pickler, segment| {
            pickler.dict(|pickler| {
                pickler.key("device")?.int(device_index as u64)?;
                self.segment(pickler, segment)?;
                pickler.key("blocks")?.list(listed_blocks(segment), |pickler, listed| {
                    pickler.dict(|pickler| self.block(pickler, listed, &tenants))
                })
            })
        })
    }

    fn segment(self, pickler: &mut Pickler<'a, impl Write>, segment: &Segment) -> io::Result<()> {
        let blocks = || segment.blocks.iter();
        let allocated = blocks().filter(|block| block.state == BlockState::Allocated);
        let sizes = [
            ("address", segment.address),
            ("total_size", segment.size_bytes),
            ("allocated_size", allocated.map(|block| block.size_bytes).sum()),
            ("active_size", blocks().map(|block| block.size_bytes).sum()),
            ("requested_size", blocks().map(|block| block.requested_bytes).sum()),
            ("stream", segment.stream),
        ];
        sizes.into_iter().try_for_each(|(key, number)| pickler.key(key)?.int(number))?;
        // A segment without a type is how a reader knows that it is made up.
        if self.device.analysis.snapshot.source.has_segments() {
            let class = if segment.class == SizeClass::Small { "small" } else { "large" };
            pickler.key("segment_type")?.word(class)?;
        }
        pickler.key("segment_pool_id")?.pair(segment.pool.0, segment.pool.1)?;
        pickler.key("is_expandable")?.flag(segment.is_expandable)?;
        self.stack(pickler, segment.stack)
    }

    fn block(
        self,
        pickler: &mut Pickler<'a, impl Write>,
        listed: Listed,
        tenants: &Tenants,
    ) -> io::Result<()> {
        let Listed { block, state } = listed;
        pickler.key("address")?.int(block.address)?;
        pickler.key("size")?.int(block.size_bytes)?;
        pickler.key("requested_size")?.int(block.requested_bytes)?;
        pickler.key("state")?.word(state)?;
        self.category(pickler, tenants.get(&block.address))?;
        self.stack(pickler, block.stack)
    }
}

/// The blocks in use with the gaps between them, which together cover the segment.
fn listed_blocks(segment: &Segment) -> Vec<Listed> {
    let gap = |address: u64, end: u64| {
        let block = Block { address, size_bytes: end.saturating_sub(address), ..Block::default() };
        (address < end).then_some(Listed { block, state: "inactive" })
    };
    let (mut listed, mut address) = (Vec::new(), segment.address);
    for &block in &segment.blocks {
        listed.extend(gap(address, block.address));
        let state = match block.state {
            BlockState::Allocated => "active_allocated",
            BlockState::PendingFree => "active_pending_free",
        };
        listed.push(Listed { block, state });
        address = address.max(block.address + block.size_bytes);
    }
    listed.extend(gap(address, segment.address + segment.size_bytes));
    listed
}

fn segments_at(device: DeviceView<'_>, moment: Moment) -> Cow<'_, [Segment]> {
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
