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

use crate::allocator::{MappedSegment, MemoryMap, Usage};
use crate::analysis::DeviceView;
use crate::explore::view::{View, event_of};
use crate::model::{AllocationId, LabelId, PoolId, SizeClass};

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Allocator {
    event: i64,
    usage: Usage,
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
    /// In address order.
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
    blocks: Vec<BlockCell>,
}

/// Its id, offset in the segment, size, requested size, label and whether its free is pending.
/// There can be very many, so they go without keys.
type BlockCell = (AllocationId, u64, u64, u64, LabelId, bool);

impl Allocator {
    pub fn new(device: DeviceView, view: &View) -> Self {
        let moment = view.cursor(device);
        let map = MemoryMap::at(device.timeline, moment);
        let mut arenas: BTreeMap<Arena, Vec<&MappedSegment>> = BTreeMap::new();
        for segment in &map.segments {
            arenas.entry(Arena::new(segment.pool, segment.stream, segment.class)).or_default().push(segment);
        }
        let mut arenas: Vec<_> =
            arenas.into_iter().map(|(arena, segments)| ArenaMap::new(device, arena, &segments)).collect();
        arenas.sort_by_key(|arena| Reverse(arena.usage.reserved_bytes));
        Self {
            event: event_of(moment),
            usage: map.usage(),
            arenas,
            nearby: Nearby::new(device, moment),
            settings: device.analysis.snapshot.settings.listed.clone(),
        }
    }
}

impl ArenaMap {
    fn new(device: DeviceView, arena: Arena, segments: &[&MappedSegment]) -> Self {
        Self {
            name: arena.name(),
            is_private: arena.pool.is_private(),
            is_small: arena.is_small(),
            usage: Usage::of(segments.iter().copied()),
            segments: segments.iter().map(|segment| SegmentMap::new(device, segment)).collect(),
        }
    }
}

impl SegmentMap {
    fn new(device: DeviceView, segment: &MappedSegment) -> Self {
        let blocks = segment.blocks.iter().map(|block| {
            let (offset, label) = (block.address - segment.address, device.training[block.id].label);
            (block.id, offset, block.size_bytes, block.requested_bytes, label, block.is_pending_free)
        });
        Self {
            address: format!("{:#x}", segment.address),
            size_bytes: segment.size_bytes,
            is_expandable: segment.is_expandable,
            location: device.analysis.site_location(segment.stack),
            blocks: blocks.collect(),
        }
    }
}

/// Segments that serve the same requests. No free block is ever lent from one arena to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arena {
    pub pool: PoolId,
    stream: u64,
    class: Reverse<SizeClass>,
}

impl Arena {
    pub fn new(pool: PoolId, stream: u64, class: SizeClass) -> Self {
        Self { pool, stream, class: Reverse(class) }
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
