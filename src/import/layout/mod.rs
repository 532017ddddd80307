//! Reads a snapshot out of a parsed tree, in any layout from PyTorch 1.13 on.

mod annotations;
mod checks;
mod renumber;
mod segments;
mod settings;

use std::collections::BTreeMap;
use std::ops::Range;

pub use checks::finish;

use super::ImportError;
use super::error::excerpt;
use super::tree::{Dict, Node, Tree, Value, Word};
use crate::model::{Device, DeviceId, EventId, Events, Snapshot, Source};

type Devices = BTreeMap<DeviceId, Device>;

pub fn snapshot(mut tree: Tree, root: Value) -> Result<Snapshot, ImportError> {
    let mut snapshot = Snapshot::default();
    let mut devices = Devices::new();
    // `profile_plot` lists the CPU as one more device after the GPUs.
    let mut cpu = None;
    let mut segment_lists = vec![(root, None)];
    if let Some(top) = top_level(&mut tree, root)? {
        segment_lists =
            vec![(top.get(Word::Segments), None), (top.get(Word::HostSegments), Some(DeviceId::HOST))];
        // Our own exports say whether they are cut. A cut has lost the evidence for the categories that it states.
        let cut = top.get(Word::VramscopeCut);
        if cut == Value::NONE && is_profile_plot(&mut tree, &top)? {
            snapshot.source = Source::ProfilePlot;
            let count = list(&mut tree, top.get(Word::DeviceTraces), "device_traces")?.len();
            cpu = Some(DeviceId(count as i32 - 1));
        }
        if cut == true.into() {
            tree.has_categories = true;
        } else if snapshot.source == Source::Allocator {
            tree.forget_categories();
        }
        bind_traces(&mut tree, &top, &mut devices)?;
        annotations::read(&mut tree, top.get(Word::ExternalAnnotations), &mut devices)?;
        snapshot.settings = settings::read(&mut tree, top.get(Word::AllocatorSettings))?;
    }
    for (list, device) in segment_lists {
        segments::read(&mut tree, list, device, &mut devices, &mut snapshot)?;
    }
    if let Some(device) = cpu.and_then(|id| devices.remove(&id)) {
        devices.insert(DeviceId::HOST, device);
    }
    snapshot.devices = devices.into_iter().map(|(id, device)| Device { id, ..device }).collect();
    finish(Snapshot { stacks: tree.stacks, details: tree.details, ..snapshot })
}

/// The top-level dict, or nothing for a bare list of segments.
fn top_level(tree: &mut Tree, root: Value) -> Result<Option<Dict>, ImportError> {
    if let Some(top) = tree.dict(root)? {
        let keys = [Word::Segments, Word::DeviceTraces, Word::HostSegments, Word::HostTraces];
        if keys.iter().any(|&key| top.get(key) != Value::NONE) {
            return Ok(Some(top));
        }
        let first_key = top.entries().find_map(|(key, _)| tree.text(key));
        let example =
            first_key.map(|key| format!(" (its first key is \"{}\")", excerpt(key))).unwrap_or_default();
        return Err(ImportError::Foreign(format!(
            "a dict without \"segments\" or \"device_traces\"{example}"
        )));
    }
    let Some(items) = tree.list(root)? else {
        return Err(ImportError::Foreign(
            "other data, neither a snapshot's dict nor a list of segments".into(),
        ));
    };
    let Some(&first) = items.first() else { return Ok(None) };
    match tree.dict(first)? {
        Some(segment) if segment.get(Word::TotalSize) != Value::NONE => Ok(None),
        _ => Err(ImportError::Foreign("a list of something other than segments".into())),
    }
}

/// Other tools add categories to real snapshots, but only `profile_plot` makes up segments, which have no type.
fn is_profile_plot(tree: &mut Tree, top: &Dict) -> Result<bool, ImportError> {
    if !tree.has_categories {
        return Ok(false);
    }
    let first = list(tree, top.get(Word::Segments), "segments")?.first().copied();
    let segment = tree.dict(first.unwrap_or(Value::NONE))?;
    Ok(segment.is_none_or(|segment| segment.get(Word::SegmentType) == Value::NONE))
}

fn bind_traces(tree: &mut Tree, top: &Dict, devices: &mut Devices) -> Result<(), ImportError> {
    let gpus = (0..).map(DeviceId).zip(list(tree, top.get(Word::DeviceTraces), "device_traces")?);
    let mut traces = Vec::new();
    let mut count = 0;
    for (id, trace) in gpus.chain([(DeviceId::HOST, top.get(Word::HostTraces))]) {
        if matches!(trace, Value::Node(Node::None | Node::EmptyList)) {
            continue;
        }
        let ranges = tree.trace(trace)?.ok_or_else(|| {
            ImportError::Malformed(format!(
                "the trace of {id} is not a list of entries that each have an action"
            ))
        })?;
        count += ranges.iter().map(Range::len).sum::<usize>();
        tree.budget.check_events(count)?;
        traces.push((id, ranges));
    }
    let mut rows = std::mem::take(&mut tree.rows);
    let is_alone = traces.len() == 1;
    for (id, ranges) in traces {
        devices.entry(id).or_default().events = match &ranges[..] {
            [all] if is_alone && all.len() == rows.len() => std::mem::take(&mut rows),
            _ => ranges.into_iter().flatten().map(|row| rows.get(EventId(row))).collect::<Events>(),
        };
    }
    Ok(())
}

/// The items under a key that may be missing.
fn list(tree: &mut Tree, value: Value, name: &str) -> Result<Vec<Value>, ImportError> {
    if value == Value::NONE {
        return Ok(Vec::new());
    }
    tree.list(value)?.ok_or_else(|| ImportError::Malformed(format!("\"{name}\" is not a list")))
}

/// Old files name no device.
fn device_id(dict: &Dict) -> Option<DeviceId> {
    match dict.get(Word::Device) {
        Value::NONE => Some(DeviceId::default()),
        index => index.signed()?.try_into().ok().map(DeviceId).filter(|&id| id >= DeviceId::HOST),
    }
}
