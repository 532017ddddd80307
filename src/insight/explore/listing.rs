//! The orders of the table of allocations.

use serde::{Deserialize, Serialize};

use super::groups::{Depth, Grouping};
use crate::analysis::DeviceView;
use crate::insight::Placement;
use crate::model::{AllocationId, Id};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SortKey {
    #[default]
    Size,
    Category,
    Line,
    Allocated,
    Freed,
    Lifetime,
    Address,
    Stream,
}

/// Equal ones stay in order of birth.
pub fn sort(device: DeviceView, ids: &mut [AllocationId], key: SortKey, depth: Depth, is_descending: bool) {
    let timeline = device.timeline;
    let rank: Box<dyn Fn(AllocationId) -> u64> = match key {
        SortKey::Size => Box::new(|id| timeline[id].size_bytes),
        SortKey::Category => Box::new(|id| device.classification[id].label.index() as u64),
        SortKey::Line => {
            let lines = Grouping::by_line(device, depth);
            Box::new(move |id| lines.index_of(timeline[id].stack) as u64)
        }
        SortKey::Allocated => Box::new(|id| id.index() as u64),
        SortKey::Freed => Box::new(|id| timeline[id].died.0.into()),
        SortKey::Lifetime => {
            Box::new(|id| (timeline[id].died.min(timeline.end.next()).0 - timeline[id].born.0).into())
        }
        SortKey::Address => Box::new(|id| timeline[id].address),
        SortKey::Stream => {
            let placement = Placement::of(device);
            Box::new(move |id| placement.stream(device, id))
        }
    };
    ids.sort_by_cached_key(|&id| if is_descending { !rank(id) } else { rank(id) });
}
