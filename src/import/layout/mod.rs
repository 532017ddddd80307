//! Reads a snapshot out of a parsed tree, in any layout from PyTorch 1.13 on.

mod annotations;
mod fields;
mod notes;
mod segments;
mod settings;
mod traces;

use fields::{Devices, list};

use super::ImportError;
use super::error::excerpt;
use super::tree::{Dict, Tree, Value, Word};
use crate::model::{Device, DeviceId, Moment, Snapshot, Source};

pub fn snapshot(mut tree: Tree, root: Value) -> Result<Snapshot, ImportError> {
    let (mut snapshot, mut devices) = (Snapshot::default(), Devices::new());
    if let Some(top) = tree.dict(root)? {
        read_dict(&mut tree, &top, &mut devices, &mut snapshot)?;
    } else {
        let items = bare_segments(&mut tree, root)?;
        snapshot.warnings.extend(segments::read(&mut tree, items, None, &mut devices)?);
    }
    snapshot.devices = devices.into_iter().map(|(id, device)| Device { id, ..device }).collect();
    Ok(Snapshot { stacks: tree.stacks, details: tree.details, ..snapshot })
}

fn read_dict(
    tree: &mut Tree,
    top: &Dict,
    devices: &mut Devices,
    snapshot: &mut Snapshot,
) -> Result<(), ImportError> {
    expect_snapshot_keys(tree, top)?;
    snapshot.source = source(tree, top)?;
    // Our own export of a part has lost the evidence for the categories that it states.
    if top.get(Word::VramscopeCut) == true.into() {
        tree.has_categories = true;
    } else if snapshot.source == Source::Allocator {
        tree.forget_categories();
    }
    traces::read(tree, top, devices)?;
    stated_phases(tree, top, devices)?;
    annotations::read(tree, top.get(Word::ExternalAnnotations), devices)?;
    snapshot.settings = settings::read(tree, top.get(Word::AllocatorSettings))?;
    for (key, device) in [(Word::Segments, None), (Word::HostSegments, Some(DeviceId::HOST))] {
        let items = list(tree, top, key)?;
        let warning = segments::read(tree, items, device, devices)?;
        snapshot.warnings.extend(warning.filter(|_| snapshot.source.has_segments()));
    }
    notes::read(tree, top, devices, snapshot)?;
    // `profile_plot` lists the CPU as one more device after the GPUs.
    if snapshot.source == Source::ProfilePlot {
        let cpu = DeviceId(list(tree, top, Word::DeviceTraces)?.len() as i32 - 1);
        if let Some(device) = devices.remove(&cpu) {
            devices.insert(DeviceId::HOST, device);
        }
    }
    Ok(())
}

/// Pairs of a moment and a phase, which our export of a part gives for its one device.
fn stated_phases(tree: &mut Tree, top: &Dict, devices: &mut Devices) -> Result<(), ImportError> {
    let Some(device) = devices.values_mut().max_by_key(|device| device.events.len()) else { return Ok(()) };
    for pair in list(tree, top, Word::VramscopePhases)? {
        if let [start, phase] = tree.list(pair)?.unwrap_or_default()[..] {
            let start = start.unsigned().and_then(|start| start.try_into().ok()).map(Moment);
            device.stated_phases.extend(start.zip(tree.text(phase).and_then(|key| key.parse().ok())));
        }
    }
    device.stated_phases.sort_by_key(|&(start, _)| start);
    Ok(())
}

fn expect_snapshot_keys(tree: &Tree, top: &Dict) -> Result<(), ImportError> {
    let keys = [Word::Segments, Word::DeviceTraces, Word::HostSegments, Word::HostTraces];
    if keys.iter().any(|&key| top.has(key)) {
        return Ok(());
    }
    let first_key = top.entries().find_map(|(key, _)| tree.text(key));
    let example =
        first_key.map(|key| format!(" (its first key is \"{}\")", excerpt(key))).unwrap_or_default();
    Err(ImportError::Foreign(format!("a dict without \"segments\" or \"device_traces\"{example}")))
}

/// Other tools add categories to real snapshots, and so do our exports, which say that they are ours.
/// Only `profile_plot` also makes up segments, and those have no type.
fn source(tree: &mut Tree, top: &Dict) -> Result<Source, ImportError> {
    if !tree.has_categories || top.has(Word::VramscopeCut) {
        return Ok(Source::Allocator);
    }
    let first = list(tree, top, Word::Segments)?.first().copied().unwrap_or(Value::NONE);
    let has_type = tree.dict(first)?.is_some_and(|segment| segment.has(Word::SegmentType));
    Ok(if has_type { Source::Allocator } else { Source::ProfilePlot })
}

/// The items of a file that is only a list, as `torch.cuda.memory_snapshot()` returns it.
fn bare_segments(tree: &mut Tree, root: Value) -> Result<Vec<Value>, ImportError> {
    let foreign = |what: &str| ImportError::Foreign(what.into());
    let items = tree
        .list(root)?
        .ok_or_else(|| foreign("other data, neither a snapshot's dict nor a list of segments"))?;
    if let Some(&first) = items.first()
        && !tree.dict(first)?.is_some_and(|segment| segment.has(Word::TotalSize))
    {
        return Err(foreign("a list of something other than segments"));
    }
    Ok(items)
}
