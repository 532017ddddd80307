//! What every format passes last, so that the rest of the program can rely on a snapshot's order and numbers.

mod fx;
mod numbers;
mod renumber;
mod warnings;

use super::ImportError;
use crate::model::{Action, Device, DeviceId, Snapshot};

/// PyTorch numbers its devices with one byte.
const MAX_DEVICES: usize = 256;

/// Leaves out devices that hold nothing, puts the rest in order, refuses absurd numbers and warns of oddities.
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
        numbers::check(device)?;
        numbers::tame(device);
    }
    snapshot.warnings.extend(warnings::of(&snapshot));
    fx::add_original_lines(&mut snapshot);
    renumber::renumber(&mut snapshot);
    Ok(snapshot)
}

fn holds_something(device: &Device) -> bool {
    !device.segments.is_empty()
        || device.events.has_any(&[Action::Alloc, Action::FreeRequested, Action::FreeCompleted, Action::Oom])
}
