//! Keeps sizes, addresses and times in a range where no sum or difference of them overflows.

use std::iter::zip;

use crate::import::ImportError;
use crate::import::tree::INVALID;
use crate::model::{Action, Device};

/// For all sizes of a device together.
const MAX_TOTAL_BYTES: u64 = 1 << 61;
/// 36,000 years.
const MAX_TIME_US: i64 = 1 << 60;

/// Refuses the numbers that levels are made of, if they are out of range.
pub fn check(device: &Device) -> Result<(), ImportError> {
    let mut total_bytes = 0u64;
    let mut is_sound = |address: u64, size_bytes: u64| {
        total_bytes = total_bytes.saturating_add(size_bytes);
        total_bytes < MAX_TOTAL_BYTES && address.saturating_add(size_bytes) < INVALID
    };
    let refusal = |what: String| {
        ImportError::Malformed(format!("{what} of {} has a missing or impossible size or address", device.id))
    };
    let events = &device.events;
    for (row, (&action, (&address, &size_bytes))) in
        zip(&events.action, zip(&events.address, &events.size_bytes)).enumerate()
    {
        if changes_memory(action) && !is_sound(address, size_bytes) {
            return Err(refusal(format!("event {row}")));
        }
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

/// Brings the other numbers into range: no file is refused for them.
pub fn tame(device: &mut Device) {
    let events = &mut device.events;
    let or_zero = |number| if number == INVALID { 0 } else { number };
    for (row, &action) in events.action.iter().enumerate() {
        if !changes_memory(action) {
            events.address[row] = or_zero(events.address[row]);
            events.size_bytes[row] = or_zero(events.size_bytes[row]).min(MAX_TOTAL_BYTES);
        }
    }
    let annotation_times =
        device.annotations.iter_mut().flat_map(|range| [&mut range.start_us, &mut range.end_us]).flatten();
    let times = events.time_us.iter_mut().chain(annotation_times);
    times.for_each(|time_us| *time_us = (*time_us).clamp(-MAX_TIME_US, MAX_TIME_US));
    for (_, bytes) in &mut device.stated_reserved {
        *bytes = MAX_TOTAL_BYTES.min(*bytes);
    }
}

fn changes_memory(action: Action) -> bool {
    !matches!(action, Action::Oom | Action::Snapshot | Action::Annotate | Action::Unknown)
}
