//! Hands the rows of events, which the parser kept in one table, to the devices that list them.

use std::ops::Range;

use super::fields::{Devices, list};
use crate::import::ImportError;
use crate::import::tree::{Dict, Node, Tree, Value, Word};
use crate::model::{DeviceId, EventId};

pub fn read(tree: &mut Tree, top: &Dict, devices: &mut Devices) -> Result<(), ImportError> {
    let gpus = (0..).map(DeviceId).zip(list(tree, top, Word::DeviceTraces)?);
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
            // The usual file has one trace, which then needs no copy.
            [all] if is_alone && all.len() == rows.len() => std::mem::take(&mut rows),
            _ => ranges.into_iter().flatten().map(|row| rows.get(EventId(row))).collect(),
        };
    }
    Ok(())
}
