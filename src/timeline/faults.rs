//! Where a trace disagrees with itself or with the final state.
//!
//! A file does not say that `skip_actions` dropped some kind of entry. It shows when a kind is wholly
//! absent although the rest needs it. Any other disagreement is a contradiction, which we only name.

use super::Allocation;
use crate::model::{Action, Bytes, Device};

const RECORD_AGAIN: &str = "Record without skip_actions";

#[derive(Default)]
pub(super) struct Faults {
    pub unfreed_reuses: usize,
    pub repeated_frees: usize,
    pub unexplained_blocks: usize,
    pub revived_blocks: usize,
    /// The sizes of allocations that are never freed, yet missing from the final state.
    pub vanished: Vec<u64>,
}

impl Faults {
    /// The warning for a trace from which requested bytes cannot be known.
    pub fn unknown_levels(&self, device: &Device, allocations: &[Allocation]) -> Option<String> {
        let has = |kinds: &[Action]| device.events.has_any(kinds);
        let lacks_frees =
            || self.unfreed_reuses > 0 || !(self.vanished.is_empty() || device.segments.is_empty());
        // A segment is reserved just before the allocation that needs it.
        let lacks_allocs = || {
            self.unexplained_blocks + self.revived_blocks > 0
                || overlap(allocations)
                || has(&[Action::SegmentAlloc, Action::SegmentMap])
        };
        let missing = if device.events.len() <= 1 {
            return None;
        } else if !has(&[Action::Alloc]) && lacks_allocs() {
            "allocations"
        } else if !has(&[Action::FreeRequested, Action::FreeCompleted]) && lacks_frees() {
            "frees"
        } else {
            return None;
        };
        Some(format!(
            "{}: the trace has no {missing}, although the rest of the file shows that there were some. So the \
             levels over time cannot be known, and only the state at the dump is shown. {RECORD_AGAIN}.",
            device.id
        ))
    }

    pub fn contradictions(&self, device: &Device) -> Vec<String> {
        let vanished = format!(
            "allocations ({}) that are never freed in the trace, yet are not in use in the final state. The \
             trace may have been cut short",
            Bytes(self.vanished.iter().sum())
        );
        [
            (self.unfreed_reuses, "allocations at an address that is still in use, so frees are missing"),
            (self.repeated_frees, "frees of an address that is already free, so allocations are missing"),
            (
                self.unexplained_blocks,
                "final blocks at addresses that the trace leaves free. They are not counted",
            ),
            (self.revived_blocks, "final blocks in use that the trace has released"),
            (self.vanished.len(), &vanished),
        ]
        .into_iter()
        .filter(|&(count, _)| count > 0)
        .map(|(count, fault)| format!("The file contradicts itself: {} has {count} {fault}.", device.id))
        .collect()
    }
}

pub(super) fn unknown_reserved(device: &Device) -> String {
    format!(
        "{}: the trace seems to lack entries for segments that came or went, so reserved memory is known only at the \
         dump. {RECORD_AGAIN}.",
        device.id
    )
}

/// Blocks that were all there at the start cannot share an address.
fn overlap(old: &[Allocation]) -> bool {
    let mut ranges: Vec<_> = old.iter().map(|block| (block.address, block.size_bytes)).collect();
    ranges.sort_unstable();
    ranges.array_windows().any(|[(address, size_bytes), (next, _)]| address + size_bytes > *next)
}
