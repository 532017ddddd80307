//! What was allocated, freed and left behind between two instants, by line.

use std::cmp::Reverse;

use serde::Serialize;

use super::parts::{MAX_ROWS, Place};
use crate::analysis::DeviceView;
use crate::explore::cache::Cache;
use crate::explore::groups::{GroupBy, Grouping};
use crate::explore::view::{View, event_of, moment_of};
use crate::model::{Moment, Step};
use crate::timeline::Allocation;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Range {
    /// The earlier and the later instant.
    start: i64,
    end: i64,
    /// Such as `step 2` or `backward of step 2`, where it is exactly that.
    name: Option<String>,
    /// The ends of the steps before and after it.
    previous: Option<[i64; 2]>,
    next: Option<[i64; 2]>,
    total: Turnover,
    /// The largest net gain comes first. `total` also counts those that are left out.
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
    /// Without a mark it is the cursor's whole step, or all that lies before the first.
    pub fn ends(device: DeviceView, view: &View) -> [Moment; 2] {
        let (cursor, training) = (view.cursor(device), device.training);
        match (view.mark.map(|event| moment_of(device, event)), training.step_at(cursor)) {
            (Some(mark), _) => [mark.min(cursor), mark.max(cursor)],
            (None, Some(step)) => [step.start, step.end],
            (None, None) => {
                [Moment::START, training.steps().first().map_or(device.timeline.end, |step| step.start)]
            }
        }
    }

    pub fn new(device: DeviceView, view: &View) -> Self {
        let ends = Self::ends(device, view);
        let key = (ends, view.depth(), view.search());
        Self::clone(&Cache::of(device).ranges.get(key, || Self::between(device, view, ends)))
    }

    fn between(device: DeviceView, view: &View, [start, end]: [Moment; 2]) -> Self {
        let lines = Grouping::of(device, GroupBy::Line(view.depth()));
        let (mut total, mut turnovers) = (Turnover::default(), vec![Turnover::default(); lines.groups.len()]);
        for id in view.search().matcher(device).keep(device, device.timeline.alive_during(start..=end)) {
            let allocation = &device.timeline[id];
            total.add(allocation, start, end);
            turnovers[lines.index_of(device, id)].add(allocation, start, end);
        }
        let mut turnovers: Vec<_> = lines
            .groups
            .iter()
            .zip(turnovers)
            .filter(|(_, turnover)| *turnover != Turnover::default())
            .collect();
        turnovers.sort_by_key(|(_, turnover)| {
            let net_gain = i128::from(turnover.allocated_bytes) - i128::from(turnover.freed_bytes);
            Reverse((net_gain, turnover.left_bytes, turnover.allocated_bytes))
        });
        let left_out = turnovers.len().saturating_sub(MAX_ROWS);
        let rows = turnovers
            .into_iter()
            .take(MAX_ROWS)
            .map(|(group, turnover)| RangeRow { place: Place::new(device, group), turnover });
        let steps = device.training.steps();
        let events = |step: &Step| [step.start, step.end].map(event_of);
        Self {
            start: event_of(start),
            end: event_of(end),
            name: name(device, start, end),
            previous: steps[..steps.partition_point(|step| step.start < start)].last().map(events),
            next: steps.get(steps.partition_point(|step| step.end <= end)).map(events),
            total,
            rows: rows.collect(),
            left_out,
        }
    }
}

fn name(device: DeviceView, start: Moment, end: Moment) -> Option<String> {
    let (first, last) = (device.training.step_at(start.next())?, device.training.step_at(end)?);
    let phase = device.training.phases().at(end).filter(|span| (span.start, span.end) == (start, end));
    match (first.start, last.end) == (start, end) {
        true if first == last => Some(format!("step {}", first.number)),
        true => Some(format!("steps {}–{}", first.number, last.number)),
        false => phase.map(|span| format!("{} of step {}", span.phase.name(), last.number)),
    }
}
