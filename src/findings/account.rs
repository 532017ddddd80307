//! Where the whole device's memory was when a request failed.

use serde::{Deserialize, Serialize};

use super::finding::{Finding, Kind};
use super::idle_cache;
use super::scene::Scene;
use crate::allocator::{Failure, MemoryMap};
use crate::analysis::Tally;
use crate::model::{AllocationId, LabelId};

/// The parts add up to the device, as far as the file shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    /// The tensors that are none of the below, largest first.
    pub live: Vec<(LabelId, u64)>,
    pub leaked_bytes: u64,
    pub garbage_bytes: u64,
    pub pending_bytes: u64,
    /// Free, but only for another stream or inside a private pool.
    pub idle_bytes: u64,
    /// Free for this request, had it been in one piece, and rounding.
    pub gap_bytes: u64,
    /// Known only together with the device's size.
    pub outside_bytes: u64,
    pub free_bytes: u64,
}

impl Account {
    /// Also gives the blocks of `live`.
    pub fn new(
        scene: &Scene,
        failure: &Failure,
        map: &MemoryMap,
        others: &[Finding],
    ) -> (Self, Vec<AllocationId>) {
        let (timeline, usage) = (scene.view.timeline, map.usage());
        let mut live = timeline.alive_at(failure.moment);
        let pending: Vec<_> = live.extract_if(.., |id| timeline[*id].released <= failure.moment).collect();
        let mut take = |kind| {
            let findings = others.iter().filter(|finding| finding.kind == kind);
            let mut blocks: Vec<_> = findings.flat_map(|finding| &finding.blocks).collect();
            blocks.sort_unstable();
            scene.size(&live.extract_if(.., |id| blocks.binary_search(&&*id).is_ok()).collect::<Vec<_>>())
        };
        let (leaked_bytes, garbage_bytes) = (take(Kind::Leak), take(Kind::Garbage));
        let other_streams = idle_cache::free_bytes_on(map, |stream| stream != failure.stream);
        let account = Self {
            live: Tally::of(scene.view, live.iter().copied()).largest_labels(),
            leaked_bytes,
            garbage_bytes,
            pending_bytes: scene.size(&pending),
            idle_bytes: usage.held_bytes + other_streams,
            gap_bytes: usage.free_bytes - other_streams + usage.rounding_bytes,
            outside_bytes: scene.outside_bytes().unwrap_or(0),
            free_bytes: failure.device_free_bytes.filter(|_| !failure.is_limited).unwrap_or(0),
        };
        (account, live)
    }

    /// What is no live tensor, each with its key and its title.
    pub fn rest(&self) -> [(&'static str, &'static str, u64); 7] {
        [
            ("leaked", "Leaked", self.leaked_bytes),
            ("garbage", "Garbage", self.garbage_bytes),
            ("pending_frees", "Pending frees", self.pending_bytes),
            ("idle_cache", "Idle in streams and pools", self.idle_bytes),
            ("gaps", "Gaps", self.gap_bytes),
            ("outside", "Outside the allocator", self.outside_bytes),
            ("free", "Free", self.free_bytes),
        ]
    }
}
