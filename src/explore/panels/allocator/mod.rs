//! The Allocator tab: the map of segments and blocks at the cursor, the events around it, and the settings.

mod events;
mod history;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use events::Nearby;
use serde::Serialize;

pub use history::SegmentHistory;

use crate::allocator::{MappedSegment, Occupancy, Usage};
use crate::analysis::DeviceView;
use crate::explore::view::{View, event_of};
use crate::model::{AllocationId, LabelId, PoolId, SizeClass};

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Allocator {
    event: i64,
    usage: Usage,
    segment_count: usize,
    /// The largest first.
    arenas: Vec<ArenaMap>,
    nearby: Nearby,
    settings: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct ArenaMap {
    name: String,
    is_private: bool,
    is_small: bool,
    usage: Usage,
    segment_count: usize,
    /// In address order. Of very many, only the largest and emptiest.
    segments: Vec<SegmentMap>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct SegmentMap {
    address: String,
    size_bytes: u64,
    is_expandable: bool,
    /// The line that caused the reservation.
    location: Option<String>,
    block_count: usize,
    /// The bytes in gaps, and those of the largest.
    unused_bytes: [u64; 2],
    blocks: Vec<BlockCell>,
}

/// Its id, offset in the segment, size, requested size, label, whether its free is pending, and 1.
/// Blocks too small to draw share the cell of their first, which then spans them all and has their number.
type BlockCell = (AllocationId, u64, u64, u64, LabelId, bool, u32);

/// Each keeps the answer below some 350 kB of JSON.
const MOST_SEGMENTS: usize = 1500;
const MOST_CELLS: usize = 6000;

impl Allocator {
    pub fn new(device: DeviceView, view: &View) -> Self {
        let moment = view.cursor(device);
        let occupancy = Occupancy::at(device.timeline, moment);
        let mut ranked = Vec::from_iter(&occupancy.segments);
        ranked.sort_by_key(|segment| Reverse((segment.usage.reserved_bytes, segment.usage.unused_bytes())));
        let (drawn, left_out) = ranked.split_at_mut(MOST_SEGMENTS.min(occupancy.segments.len()));
        drawn.sort_by_key(|segment| segment.outline.address);
        let is_crowded = drawn.iter().map(|segment| segment.block_count()).sum::<usize>() > MOST_CELLS;
        let drawn_bytes: u64 = drawn.iter().map(|segment| segment.outline.size_bytes).sum();
        let grain_bytes = if is_crowded { drawn_bytes / (MOST_CELLS / 2) as u64 } else { 0 };
        let mut arenas: BTreeMap<Arena, ArenaMap> = BTreeMap::new();
        for segment in drawn.iter().map(|segment| occupancy.mapped(segment)) {
            let arena = arenas.entry(Arena::of(&segment)).or_insert_with_key(|&arena| ArenaMap::empty(arena));
            arena.count(Usage::of([&segment]));
            arena.segments.push(SegmentMap::new(device, &segment, grain_bytes));
        }
        for segment in left_out {
            let arena =
                arenas.entry(Arena::of(&segment.outline)).or_insert_with_key(|&arena| ArenaMap::empty(arena));
            let may_have_largest_gap = segment.usage.free_bytes > arena.usage.largest_free_bytes;
            arena.count(if may_have_largest_gap {
                Usage::of([&occupancy.mapped(segment)])
            } else {
                segment.usage
            });
        }
        let mut usage = Usage::default();
        arenas.values().for_each(|arena| usage.merge(arena.usage));
        let mut arenas: Vec<_> = arenas.into_values().filter(|arena| !arena.segments.is_empty()).collect();
        arenas.sort_by_key(|arena| Reverse(arena.usage.reserved_bytes));
        Self {
            event: event_of(moment),
            usage,
            segment_count: occupancy.segments.len(),
            arenas,
            nearby: Nearby::new(device, moment),
            settings: device.analysis.snapshot.settings.listed.clone(),
        }
    }
}

impl ArenaMap {
    fn empty(arena: Arena) -> Self {
        Self {
            name: arena.name(),
            is_private: arena.pool.is_private(),
            is_small: arena.is_small(),
            usage: Usage::default(),
            segment_count: 0,
            segments: Vec::new(),
        }
    }

    fn count(&mut self, segment: Usage) {
        self.segment_count += 1;
        self.usage.merge(segment);
    }
}

impl SegmentMap {
    /// Neighbouring blocks are joined for as long as they span less than `grain_bytes`.
    fn new(device: DeviceView, segment: &MappedSegment, grain_bytes: u64) -> Self {
        let mut blocks: Vec<BlockCell> = Vec::new();
        for block in &segment.blocks {
            let offset = block.address - segment.address;
            match blocks.last_mut() {
                Some((_, start, bytes, requested, .., count))
                    if offset + block.size_bytes - *start < grain_bytes =>
                {
                    *bytes = offset + block.size_bytes - *start;
                    *requested += block.requested_bytes;
                    *count += 1;
                }
                _ => {
                    let label = device.training[block.id].label;
                    blocks.push((
                        block.id,
                        offset,
                        block.size_bytes,
                        block.requested_bytes,
                        label,
                        block.is_pending_free,
                        1,
                    ));
                }
            }
        }
        Self {
            address: format!("{:#x}", segment.address),
            size_bytes: segment.size_bytes,
            is_expandable: segment.is_expandable,
            location: device.analysis.site_location(segment.stack),
            block_count: segment.blocks.len(),
            unused_bytes: segment.unused_bytes().into(),
            blocks,
        }
    }
}

/// Segments that serve the same requests. No free block is ever lent from one arena to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arena {
    pub pool: PoolId,
    stream: u64,
    class: Reverse<SizeClass>,
}

impl Arena {
    pub fn new(pool: PoolId, stream: u64, class: SizeClass) -> Self {
        Self { pool, stream, class: Reverse(class) }
    }

    fn of(segment: &MappedSegment) -> Self {
        Self::new(segment.pool, segment.stream, segment.class)
    }

    pub fn is_small(self) -> bool {
        self.class.0 == SizeClass::Small
    }

    /// Such as `Large blocks, private pool (0, 1), stream 0x55d0`. The default pool and stream go unnamed.
    pub fn name(self) -> String {
        let Self { pool, stream, .. } = self;
        let parts = [
            Some(if self.is_small() { "Small blocks" } else { "Large blocks" }.to_owned()),
            pool.is_private().then(|| format!("private pool {pool}")),
            (stream != 0).then(|| format!("stream {stream:#x}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
