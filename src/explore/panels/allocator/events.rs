//! The trace's entries around the cursor.

use serde::Serialize;

use crate::analysis::DeviceView;
use crate::explore::view::event_of;
use crate::model::{Action, AllocationId, EventId, LabelId, Moment};

/// On each side of the cursor.
const REACH: u32 = 7;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Nearby {
    pub entries: Vec<EventRow>,
    /// The closest events before and after the cursor that reserve or return memory.
    pub previous_reservation: Option<i64>,
    pub next_reservation: Option<i64>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct EventRow {
    pub event: EventId,
    pub action: &'static str,
    pub size_bytes: u64,
    /// None for an action that concerns no address.
    pub address: Option<String>,
    pub location: Option<String>,
    /// The allocation that it makes or frees.
    pub block: Option<AllocationId>,
    pub label: Option<LabelId>,
    pub device_free_bytes: Option<u64>,
}

impl Nearby {
    pub fn new(device: DeviceView, cursor: Moment) -> Self {
        let timeline = device.timeline;
        let count = timeline.end.0.min(2 * REACH + 1);
        let first = cursor.0.saturating_sub(REACH + 1).min(timeline.end.0 - count);
        let changed = timeline.changes_between(Moment(first), Moment(first + count).next().min(timeline.end));
        let candidates: Vec<_> = changed.map(|(_, id)| id).collect();
        let changes = || {
            let moments = timeline.segments.iter().flat_map(|life| [life.born, life.died]);
            moments.filter(|moment| moment.event().is_some())
        };
        Self {
            entries: (first..first + count)
                .map(|event| EventRow::new(device, EventId(event), &candidates))
                .collect(),
            previous_reservation: changes().filter(|&moment| moment < cursor).max().map(event_of),
            next_reservation: changes().filter(|&moment| moment > cursor).min().map(event_of),
        }
    }
}

impl EventRow {
    fn new(device: DeviceView, id: EventId, candidates: &[AllocationId]) -> Self {
        let (event, moment) = (device.device.events.get(id), Moment::after(id));
        let is_concerned = |&candidate: &AllocationId| {
            let allocation = &device.timeline[candidate];
            match event.action {
                Action::Alloc => allocation.born == moment,
                Action::FreeRequested => allocation.released == moment,
                Action::FreeCompleted => allocation.died == moment,
                _ => false,
            }
        };
        // A block that another stream still uses dies long after its release.
        let alive = || device.timeline.alive_at(moment.previous()).into_iter().find(is_concerned);
        let is_release = event.action == Action::FreeRequested;
        let block =
            candidates.iter().copied().find(is_concerned).or_else(|| is_release.then(alive).flatten());
        let has_address = !matches!(event.action, Action::Oom | Action::Snapshot | Action::Unknown);
        Self {
            event: id,
            action: event.action.into(),
            size_bytes: event.size_bytes,
            address: has_address.then(|| format!("{:#x}", event.address)),
            location: device.analysis.site_location(event.stack),
            block,
            label: block.map(|block| device.training[block].label),
            device_free_bytes: device.analysis.snapshot.details[event.details].device_free_bytes,
        }
    }
}
