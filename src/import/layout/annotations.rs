//! Pairs the starts and ends of `record_function` ranges.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::fields::{Devices, device_id};
use crate::import::ImportError;
use crate::import::tree::{Tree, Value, Word};
use crate::model::{Annotation, DeviceId, StringId};

/// One end of a range.
struct Edge {
    name: StringId,
    time_us: i64,
    is_start: bool,
}

impl Edge {
    fn new(name: StringId, stage: &str, time_us: i64) -> Option<Self> {
        matches!(stage, "START" | "END").then(|| Self { name, time_us, is_start: stage == "START" })
    }
}

/// Annotations only explain a trace, so one that makes no sense is passed over.
pub fn read(tree: &mut Tree, list: Value, devices: &mut Devices) -> Result<(), ImportError> {
    let mut edges: BTreeMap<DeviceId, Vec<Edge>> = BTreeMap::new();
    for item in tree.list(list)?.unwrap_or_default() {
        if let Some(dict) = tree.dict(item)?
            && let Some(id) = device_id(&dict)
            && let Some(name) = dict.get(Word::Name).text()
            && let Some(stage) = tree.text(dict.get(Word::Stage))
            && let Some(time_us) = dict.get(Word::TimeUs).signed()
        {
            edges.entry(id).or_default().extend(Edge::new(name, stage, time_us));
            tree.budget.copy_text(&tree.stacks.strings[name])?;
        }
    }
    for (id, device) in devices {
        device.annotations = pair(edges.remove(id).unwrap_or_default());
    }
    Ok(())
}

fn pair(mut edges: Vec<Edge>) -> Vec<Annotation> {
    edges.sort_by_key(|edge| edge.time_us);
    let mut ranges: Vec<Annotation> = Vec::new();
    let mut open: HashMap<StringId, Vec<usize>> = HashMap::default();
    for Edge { name, time_us, is_start } in edges {
        let open = open.entry(name).or_default();
        if is_start {
            open.push(ranges.len());
            ranges.push(Annotation { name, start_us: Some(time_us), end_us: None });
        } else if let Some(index) = open.pop() {
            ranges[index].end_us = Some(time_us);
        } else {
            ranges.push(Annotation { name, start_us: None, end_us: Some(time_us) });
        }
    }
    ranges.sort_by_key(|range| range.start_us);
    ranges
}
