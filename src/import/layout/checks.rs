//! What every format passes last, so that the rest of the program can rely on a snapshot's numbers.

use super::renumber::renumber;
use crate::import::ImportError;
use crate::model::{Action, Device, DeviceId, Snapshot};

/// All sizes of a device together stay below this, so no sum or difference of them overflows.
const MAX_TOTAL_BYTES: u64 = 1 << 61;
/// Likewise for times. In microseconds this is 36,000 years.
const MAX_TIME_US: i64 = 1 << 60;
/// PyTorch numbers its devices with one byte.
const MAX_DEVICES: usize = 256;

/// Puts devices and segments in order, leaves out devices that hold nothing, and refuses absurd numbers.
pub fn finish(mut snapshot: Snapshot) -> Result<Snapshot, ImportError> {
    snapshot.devices.retain(holds_something);
    if snapshot.devices.is_empty() {
        return Err(ImportError::EmptySnapshot);
    }
    if snapshot.devices.len() > MAX_DEVICES {
        return Err(ImportError::Malformed(format!("it has more than {MAX_DEVICES} devices")));
    }
    snapshot.devices.sort_by_key(|device| (device.id == DeviceId::HOST, device.id));
    for device in &mut snapshot.devices {
        device.segments.sort_by_key(|segment| segment.address);
        check_numbers(device)?;
        if snapshot.source.has_segments() {
            snapshot.warnings.extend(contradiction(device));
        }
    }
    renumber(&mut snapshot);
    Ok(snapshot)
}

fn holds_something(device: &Device) -> bool {
    let is_telling = |action: &Action| {
        matches!(action, Action::Alloc | Action::FreeRequested | Action::FreeCompleted | Action::Oom)
    };
    !device.segments.is_empty() || device.events.action.iter().any(is_telling)
}

fn check_numbers(device: &mut Device) -> Result<(), ImportError> {
    let mut total_bytes = 0u64;
    let mut is_sound = |address: u64, size_bytes: u64| {
        total_bytes = total_bytes.saturating_add(size_bytes);
        total_bytes < MAX_TOTAL_BYTES && address.saturating_add(size_bytes) < u64::MAX
    };
    let refusal = |what: String| {
        ImportError::Malformed(format!("{what} of {} has a missing or impossible size or address", device.id))
    };
    let events = &mut device.events;
    let rows = events.action.iter().zip(&mut events.address).zip(&mut events.size_bytes);
    for (row, ((action, address), size_bytes)) in rows.enumerate() {
        if matches!(action, Action::Oom | Action::Snapshot | Action::Annotate | Action::Unknown) {
            // These change no memory, and may lack either field.
            *address = if *address == u64::MAX { 0 } else { *address };
            *size_bytes = if *size_bytes == u64::MAX { 0 } else { MAX_TOTAL_BYTES.min(*size_bytes) };
        } else if !is_sound(*address, *size_bytes) {
            return Err(refusal(format!("event {row}")));
        }
    }
    let annotation_times =
        device.annotations.iter_mut().flat_map(|range| [&mut range.start_us, &mut range.end_us]);
    for time_us in events.time_us.iter_mut().chain(annotation_times.flatten()) {
        *time_us = (*time_us).clamp(-MAX_TIME_US, MAX_TIME_US);
    }
    for (_, bytes) in &mut device.stated_reserved {
        *bytes = MAX_TOTAL_BYTES.min(*bytes);
    }
    for segment in &device.segments {
        let mut blocks = segment.blocks.iter();
        if !is_sound(segment.address, segment.size_bytes)
            || !blocks.all(|block| is_sound(block.address, block.size_bytes.max(block.requested_bytes)))
        {
            return Err(refusal(format!("the segment at {:#x}", segment.address)));
        }
    }
    Ok(())
}

/// The first thing in a device's final state that no allocator could have written.
fn contradiction(device: &Device) -> Option<String> {
    let warning = |what: &str, address: u64| {
        Some(format!("The file contradicts itself: {what} (at {address:#x}, {}).", device.id))
    };
    let mut segment_end = 0;
    for segment in &device.segments {
        if segment.address < segment_end {
            return warning("two segments overlap", segment.address);
        }
        segment_end = segment.address + segment.size_bytes;
        let mut block_end = segment.address;
        for block in &segment.blocks {
            if block.address < segment.address || block.address + block.size_bytes > segment_end {
                return warning("a block lies outside its segment", block.address);
            } else if block.address < block_end {
                return warning("two blocks overlap", block.address);
            } else if block.requested_bytes > block.size_bytes {
                return warning("a block is smaller than the size that was requested", block.address);
            }
            block_end = block.address + block.size_bytes;
        }
    }
    None
}
