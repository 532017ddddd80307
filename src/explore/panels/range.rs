//! What was allocated, freed and left behind between two instants, by line.

use std::cmp::Reverse;

use serde::Serialize;

use super::parts::{MAX_ROWS, Place};
use crate::analysis::DeviceView;
use crate::explore::groups::Grouping;
use crate::explore::view::{View, event_of, moment_of};
use crate::model::Moment;
use crate::timeline::Allocation;

#[derive(Clone, Debug, Serialize)]
pub struct Range {
    /// The earlier and the later instant.
    start: i64,
    end: i64,
    total: Flow,
    /// What left the most behind comes first. `total` also counts those that are left out.
    rows: Vec<RangeRow>,
    left_out: usize,
}

#[derive(Clone, Debug, Serialize)]
struct RangeRow {
    place: Place,
    #[serde(flatten)]
    flow: Flow,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
struct Flow {
    allocated_bytes: u64,
    /// Also of blocks that are older than the range.
    freed_bytes: u64,
    /// Allocated in the range and alive at its end.
    left_bytes: u64,
    left_count: usize,
}

impl Flow {
    fn add(&mut self, allocation: &Allocation, start: Moment, end: Moment) {
        let (is_new, is_freed) = (allocation.born > start, allocation.died <= end);
        let bytes_if = |holds: bool| if holds { allocation.size_bytes } else { 0 };
        self.allocated_bytes += bytes_if(is_new);
        self.freed_bytes += bytes_if(is_freed);
        self.left_bytes += bytes_if(is_new && !is_freed);
        self.left_count += usize::from(is_new && !is_freed);
    }
}

impl Range {
    /// Without a mark, the range begins where the cursor's step does.
    pub fn new(device: DeviceView, view: &View) -> Self {
        let cursor = view.cursor(device);
        let step_start = device.training.step_at(cursor).map_or(Moment::START, |step| step.start);
        let mark = view.mark.map_or(step_start, |event| moment_of(device, event));
        let (start, end) = (mark.min(cursor), mark.max(cursor));
        let lines = Grouping::by_line(device, view.depth());
        let (mut total, mut flows) = (Flow::default(), vec![Flow::default(); lines.groups.len()]);
        for id in view.search().matcher(device).keep(device, device.timeline.alive_during(start..=end)) {
            let allocation = &device.timeline[id];
            total.add(allocation, start, end);
            flows[lines.index_of(allocation.stack)].add(allocation, start, end);
        }
        let mut flows: Vec<_> =
            lines.groups.iter().zip(flows).filter(|(_, flow)| *flow != Flow::default()).collect();
        flows.sort_by_key(|(_, flow)| Reverse((flow.left_bytes, flow.allocated_bytes.max(flow.freed_bytes))));
        let left_out = flows.len().saturating_sub(MAX_ROWS);
        let rows = flows
            .into_iter()
            .take(MAX_ROWS)
            .map(|(group, flow)| RangeRow { place: Place::new(device, group), flow });
        Self { start: event_of(start), end: event_of(end), total, rows: rows.collect(), left_out }
    }
}
