//! The Code and Layers tabs: what is alive at the cursor by line and by layer, and forward call by call.

use serde::Serialize;

use super::parts::{Amount, MAX_ROWS, Paging, Place, when};
use crate::analysis::DeviceView;
use crate::insight::Tally;
use crate::insight::explore::{Depth, Forward, Grouping};
use crate::model::AllocationId;
use crate::render::view::{View, event_of};

const CALLS_PER_PAGE: usize = 500;

#[derive(Clone, Debug, Serialize)]
pub struct Lines {
    total: Amount,
    /// The largest first, and the blocks without a stack last. `total` also counts those that are left out.
    rows: Vec<Line>,
    left_out: usize,
}

#[derive(Clone, Debug, Serialize)]
struct Line {
    place: Place,
    amount: Amount,
}

impl Lines {
    pub fn new(device: DeviceView, view: &View) -> Self {
        Self::among(device, &view.search().alive_at(device, view.cursor(device)), view.depth())
    }

    fn among(device: DeviceView, ids: &[AllocationId], depth: Depth) -> Self {
        let lines = Grouping::by_line(device, depth);
        let mut tallies = lines.tally(device, ids.iter().copied());
        tallies.sort_by_key(|(group, _)| !group.has_stack());
        let left_out = tallies.len().saturating_sub(MAX_ROWS);
        let rows = tallies.into_iter().take(MAX_ROWS);
        let rows = rows.map(|(group, tally)| Line { place: Place::new(device, group), amount: tally.into() });
        Self { total: Tally::of(device, ids.iter().copied()).into(), rows: rows.collect(), left_out }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Layers {
    total: Amount,
    rows: Vec<LayerRow>,
}

#[derive(Clone, Debug, Serialize)]
struct LayerRow {
    place: Place,
    /// Its call sites, and their total.
    sites: Lines,
}

impl Layers {
    pub fn new(device: DeviceView, view: &View) -> Self {
        let (ids, layers) = (view.search().alive_at(device, view.cursor(device)), Grouping::by_layer(device));
        let rows = layers.tally(device, ids.iter().copied()).into_iter().map(|(group, _)| {
            let is_member = |&id: &AllocationId| layers.group_of(device.timeline[id].stack).key == group.key;
            let members: Vec<_> = ids.iter().copied().filter(is_member).collect();
            LayerRow {
                place: Place::new(device, group),
                sites: Lines::among(device, &members, Depth::Library),
            }
        });
        Self { rows: rows.collect(), total: Tally::of(device, ids.iter().copied()).into() }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct ForwardOrder {
    when: Option<String>,
    allocated_bytes: u64,
    kept_bytes: u64,
    paging: Paging,
    calls: Vec<CallRow>,
}

#[derive(Clone, Debug, Serialize)]
struct CallRow {
    layer: Place,
    line: Place,
    /// That of its last allocation.
    event: i64,
    allocated_bytes: u64,
    kept_bytes: u64,
}

impl ForwardOrder {
    /// None if the trace has no forward pass.
    pub fn new(device: DeviceView, view: &View, page: usize) -> Option<Self> {
        let matcher = view.search().matcher(device);
        let forward = Forward::near(device, view.cursor(device), |id| matcher.passes(device, id))?;
        let (lines, layers) = (Grouping::by_line(device, Depth::Library), Grouping::by_layer(device));
        let (paging, calls) = Paging::cut(&forward.calls, page, CALLS_PER_PAGE);
        let calls = calls.iter().map(|call| CallRow {
            layer: Place::new(device, layers.group_of(call.stack)),
            line: Place::new(device, lines.group_of(call.stack)),
            event: event_of(call.end),
            allocated_bytes: call.allocated_bytes,
            kept_bytes: call.kept_bytes,
        });
        Some(Self {
            when: when(device, forward.span.end),
            allocated_bytes: forward.calls.iter().map(|call| call.allocated_bytes).sum(),
            kept_bytes: forward.calls.iter().map(|call| call.kept_bytes).sum(),
            paging,
            calls: calls.collect(),
        })
    }
}
