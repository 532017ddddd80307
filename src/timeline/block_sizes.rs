//! Works out what each freed allocation occupied, from the free space that lay after its address.

use std::collections::BTreeMap;

use super::{Allocation, SegmentLife};
use crate::model::{Device, Moment, SizeClass, Sizing, Snapshot};

/// For each allocation, or for none where the format has no segments. Survivors already have their true size,
/// from the final state.
pub(super) fn find(
    snapshot: &Snapshot,
    device: &Device,
    allocations: &[Allocation],
    segments: &[SegmentLife],
) -> Vec<u64> {
    if !snapshot.source.has_segments() {
        return Vec::new();
    }
    let sizing = Sizing::infer(&snapshot.settings, device);
    let is_large =
        |allocation: &Allocation| Sizing::class(sizing.rounded(allocation.size_bytes)) == SizeClass::Large;
    // Old blocks were all there at the start, in whatever order they are listed.
    let old = allocations.iter().take_while(|allocation| allocation.is_older_than_trace());
    let mut map = LargePool {
        blocks: old.filter(|block| is_large(block)).map(|block| (block.address, block.died)).collect(),
        segments: BTreeMap::new(),
    };
    let mut unreserved = segments.iter().peekable();
    let occupied = |allocation: &Allocation| {
        let rounded = sizing.rounded(allocation.size_bytes);
        let mut block_bytes = rounded;
        if Sizing::class(rounded) == SizeClass::Large {
            while let Some(segment) = unreserved.next_if(|segment| segment.born <= allocation.born) {
                map.segments.insert(segment.address, segment);
            }
            if let Some(free_bytes) = map.free_bytes(allocation.address, allocation.born) {
                block_bytes = sizing.block_bytes(rounded, free_bytes, false);
            }
            map.blocks.insert(allocation.address, allocation.died);
        }
        if allocation.survives() { allocation.block_bytes } else { block_bytes }
    };
    allocations.iter().map(occupied).collect()
}

/// Segments and large blocks by address. Dead entries are dropped when a query meets them.
struct LargePool<'a> {
    segments: BTreeMap<u64, &'a SegmentLife>,
    /// When each dies.
    blocks: BTreeMap<u64, Moment>,
}

impl LargePool<'_> {
    /// The distance to the next block or the segment's end. None where blocks always split.
    fn free_bytes(&mut self, address: u64, now: Moment) -> Option<u64> {
        let segment = loop {
            let (&start, &segment) = self.segments.range(..=address).next_back()?;
            if segment.is_alive_at(now) {
                break segment;
            }
            self.segments.remove(&start);
        };
        if segment.is_expandable || segment.end_address() <= address {
            return None;
        }
        while let Some((&start, &died)) = self.blocks.range(address + 1..segment.end_address()).next() {
            if died > now {
                return Some(start - address);
            }
            self.blocks.remove(&start);
        }
        Some(segment.end_address() - address)
    }
}
