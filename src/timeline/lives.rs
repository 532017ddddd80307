//! Rebuilds the lives of a device's blocks and segments, as far as its trace allows.

use super::{Allocation, Level, SegmentLife, faults, pairing, segments};
use crate::model::{Device, Snapshot};

/// The fields are those of [`Timeline`](super::Timeline).
pub(super) struct Lives {
    pub allocations: Vec<Allocation>,
    pub segments: Vec<SegmentLife>,
    pub reserved: Level,
    pub warnings: Vec<String>,
    pub has_history: bool,
    pub has_reserved: bool,
}

impl Lives {
    pub fn new(snapshot: &Snapshot, device: &Device) -> Self {
        let (allocations, faults) = pairing::rebuild(device);
        let mut lives = Self {
            allocations,
            segments: Vec::new(),
            reserved: Level::from_steps(device.stated_reserved.iter().copied()),
            warnings: faults.contradictions(device),
            has_history: device.events.len() > 1,
            has_reserved: !device.stated_reserved.is_empty(),
        };
        if snapshot.source.has_segments() {
            if let Some(warning) = faults.unknown_levels(device, &lives.allocations) {
                lives.allocations = pairing::at_dump(device);
                lives.warnings = vec![warning];
                lives.has_history = false;
            }
            lives.add_segments(snapshot, device);
        }
        lives
    }

    fn add_segments(&mut self, snapshot: &Snapshot, device: &Device) {
        let (segments, entries_match) = segments::rebuild(device, &snapshot.details);
        self.reserved = SegmentLife::level(&segments);
        self.has_reserved = !segments.is_empty();
        if self.has_history && (!entries_match || segments::lacks_reservations(&segments, &self.allocations))
        {
            let end = device.events.end();
            self.reserved = Level::from_steps([(end, self.reserved.at(end))]);
            self.has_reserved = false;
            // In a file that is odd already, `skip_actions` is not the likely cause.
            if self.warnings.is_empty() && snapshot.warnings.is_empty() {
                self.warnings.push(faults::unknown_reserved(device));
            }
        }
        self.segments = segments;
    }
}
