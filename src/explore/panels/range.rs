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
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Range {
    /// The earlier and the later instant.
    start: i64,
    end: i64,
    total: Turnover,
    /// What left the most behind comes first. `total` also counts those that are left out.
    rows: Vec<RangeRow>,
    left_out: usize,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct RangeRow {
    place: Place,
    #[serde(flatten)]
    turnover: Turnover,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Turnover {
    allocated_bytes: u64,
    /// Also of blocks that are older than the range.
    freed_bytes: u64,
    /// Allocated in the range and alive at its end.
    left_bytes: u64,
    left_count: usize,
}

impl Turnover {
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
        let (mut total, mut turnovers) = (Turnover::default(), vec![Turnover::default(); lines.groups.len()]);
        for id in view.search().matcher(device).keep(device, device.timeline.alive_during(start..=end)) {
            let allocation = &device.timeline[id];
            total.add(allocation, start, end);
            turnovers[lines.index_of(allocation.stack)].add(allocation, start, end);
        }
        let mut turnovers: Vec<_> = lines
            .groups
            .iter()
            .zip(turnovers)
            .filter(|(_, turnover)| *turnover != Turnover::default())
            .collect();
        turnovers.sort_by_key(|(_, turnover)| {
            Reverse((turnover.left_bytes, turnover.allocated_bytes.max(turnover.freed_bytes)))
        });
        let left_out = turnovers.len().saturating_sub(MAX_ROWS);
        let rows = turnovers
            .into_iter()
            .take(MAX_ROWS)
            .map(|(group, turnover)| RangeRow { place: Place::new(device, group), turnover });
        Self { start: event_of(start), end: event_of(end), total, rows: rows.collect(), left_out }
    }
}
