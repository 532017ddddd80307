//! What is odd about a snapshot that still opens.

use crate::import::error::excerpt;
use crate::model::{Action, Device, Id, Snapshot};

/// Actions that we know to change no memory: the annotations of mid-2024, an NPU's note on its
/// workspace, and what our own export writes for either.
const IDLE_ACTIONS: [&str; 3] = ["user_defined", "workspace_snapshot", "unknown"];

pub fn of(snapshot: &Snapshot) -> Vec<String> {
    let mut warnings = Vec::new();
    for device in &snapshot.devices {
        warnings.extend(unknown_actions(snapshot, device));
        if snapshot.source.has_segments() {
            warnings.extend(contradiction(device).map(|(what, address)| {
                format!("The file contradicts itself: {what} (at {address:#x}, {}).", device.id)
            }));
        }
    }
    warnings
}

fn unknown_actions(snapshot: &Snapshot, device: &Device) -> Option<String> {
    let events = &device.events;
    let mut names = events
        .of_kind(&[Action::Unknown])
        .map(|id| &*snapshot.stacks.strings[snapshot.details[events.details[id.index()]].unknown_action])
        .filter(|name| !IDLE_ACTIONS.contains(name));
    let example = excerpt(names.next()?);
    Some(format!(
        "{}: vramscope does not know the action of {} of the trace's entries, such as \"{example}\". They are \
         taken to change no memory, so the levels are wrong if they did.",
        device.id,
        1 + names.count()
    ))
}

/// The first thing in a device's final state that no allocator could have written, and its address.
fn contradiction(device: &Device) -> Option<(&'static str, u64)> {
    let mut segment_end = 0;
    for segment in &device.segments {
        if segment.address < segment_end {
            return Some(("two segments overlap", segment.address));
        }
        segment_end = segment.address + segment.size_bytes;
        let mut block_end = segment.address;
        for block in &segment.blocks {
            if block.address < segment.address || block.address + block.size_bytes > segment_end {
                return Some(("a block lies outside its segment", block.address));
            } else if block.address < block_end {
                return Some(("two blocks overlap", block.address));
            } else if block.requested_bytes > block.size_bytes {
                return Some(("a block is smaller than the size that was requested", block.address));
            }
            block_end = block.address + block.size_bytes;
        }
    }
    None
}
