//! One forward, call by call: what each allocated, and how much of that it left for backward.

use serde::Serialize;

use super::parts::{Paging, Place};
use crate::analysis::DeviceView;
use crate::explore::cache::Cache;
use crate::explore::groups::{Depth, GroupBy, Grouping};
use crate::explore::view::{View, event_of};
use crate::model::{AllocationId, Phase, PhaseSpan};

/// A model of a few dozen blocks fits on one page.
const CALLS_PER_PAGE: usize = 500;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ForwardOrder {
    when: Option<String>,
    allocated_bytes: u64,
    /// Still alive when forward ends.
    kept_bytes: u64,
    paging: Paging,
    calls: Vec<CallRow>,
}

/// Allocations in a row for one type of layer at one line.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct CallRow {
    layer: Place,
    line: Place,
    /// That of its last allocation.
    event: i64,
    allocated_bytes: u64,
    kept_bytes: u64,
}

impl ForwardOrder {
    /// The forward at the cursor, else the last one before it, else the first. None if the trace has none.
    pub fn new(device: DeviceView, view: &View, page: usize) -> Option<Self> {
        let (spans, cursor) = (&device.training.phases().spans, view.cursor(device));
        let (before, after) = spans.split_at(spans.partition_point(|span| span.start < cursor));
        let forward = *before.iter().rev().chain(after).find(|span| span.phase == Phase::Forward)?;
        let key = (forward.start, page, view.search());
        Some(Self::clone(&Cache::of(device).forwards.get(key, || Self::of(device, view, forward, page))))
    }

    fn of(device: DeviceView, view: &View, forward: PhaseSpan, page: usize) -> Self {
        let timeline = device.timeline;
        let ids =
            view.search().matcher(device).keep(device, timeline.born_between(forward.start, forward.end));
        let kept_bytes = |ids: &[AllocationId]| {
            let kept = ids.iter().map(|&id| &timeline[id]).filter(|block| block.is_alive_at(forward.end));
            kept.map(|block| block.size_bytes).sum()
        };

        let (lines, layers) =
            (Grouping::of(device, GroupBy::Line(Depth::Library)), Grouping::of(device, GroupBy::Layer));
        let place = |&id: &AllocationId| (lines.index_of(device, id), layers.index_of(device, id));
        let calls: Vec<_> = ids.chunk_by(|one, next| place(one) == place(next)).collect();
        let (paging, calls) = Paging::cut(&calls, page, CALLS_PER_PAGE);
        let row = |call: &&[AllocationId]| CallRow {
            layer: Place::new(device, layers.group_of(device, call[0])),
            line: Place::new(device, lines.group_of(device, call[0])),
            event: event_of(timeline[call[call.len() - 1]].born),
            allocated_bytes: timeline.bytes_of(call),
            kept_bytes: kept_bytes(call),
        };
        Self {
            when: device.when(forward.end),
            allocated_bytes: timeline.bytes_of(&ids),
            kept_bytes: kept_bytes(&ids),
            paging,
            calls: calls.iter().map(row).collect(),
        }
    }
}
