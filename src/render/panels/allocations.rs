//! The table of allocations: filtered, sorted and paged here, since a trace has millions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::parts::{Amount, Paging, Place};
use crate::analysis::DeviceView;
use crate::insight::explore::{self, Depth, Grouping, SortKey};
use crate::insight::{Placement, Tally};
use crate::model::{AllocationId, EventId, LabelId, Moment};
use crate::render::chart::Scale;
use crate::render::view::View;

const PAGE_SIZE: usize = 50;

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct AllocationsOptions {
    scope: Scope,
    sort: SortKey,
    order: Option<Order>,
    page: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scope {
    #[default]
    Cursor,
    Zoom,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    Ascending,
    Descending,
}

#[derive(Clone, Debug, Serialize)]
pub struct Allocations {
    total: Amount,
    order: Order,
    paging: Paging,
    rows: Vec<AllocationRow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct AllocationRow {
    id: AllocationId,
    bytes: u64,
    label: LabelId,
    reason: &'static str,
    is_inferred: bool,
    line: Place,
    /// None outside the trace.
    alloc_event: Option<EventId>,
    free_event: Option<EventId>,
    /// As text, because JavaScript's numbers cannot hold them. None where the file has none.
    address: Option<String>,
    stream: String,
}

struct Sorted {
    ids: Vec<AllocationId>,
    total: Tally,
}

impl Allocations {
    pub fn new(device: DeviceView, view: &View, options: AllocationsOptions) -> Self {
        let AllocationsOptions { scope, sort, order, page } = options;
        let is_amount = matches!(sort, SortKey::Size | SortKey::Lifetime);
        let order = order.unwrap_or(if is_amount { Order::Descending } else { Order::Ascending });
        let moments = match scope {
            Scope::Cursor => view.cursor(device)..=view.cursor(device),
            Scope::Zoom => Scale::new(device, view).moments(),
            Scope::All => Moment::START..=device.timeline.end,
        };
        let (filter, depth) = (view.selection(), view.depth());
        let build = || {
            let mut ids = filter.matcher(device).keep(device, device.timeline.alive_during(moments.clone()));
            explore::sort(device, &mut ids, sort, depth, order == Order::Descending);
            Sorted { total: Tally::of(device, ids.iter().copied()), ids }
        };
        let sorted = match scope {
            Scope::Cursor => Arc::new(build()),
            _ => {
                device.memo.get(&format!("{moments:?} {sort:?} {depth:?} {order:?} {}", filter.key()), build)
            }
        };
        let (paging, ids) = Paging::cut(&sorted.ids, page, PAGE_SIZE);
        let rows = ids.iter().map(|&id| AllocationRow::new(device, id, depth)).collect();
        Self { total: sorted.total.clone().into(), order, paging, rows }
    }
}

impl AllocationRow {
    pub(super) fn new(device: DeviceView, id: AllocationId, depth: Depth) -> Self {
        let (allocation, verdict) = (&device.timeline[id], device.classification[id]);
        let has_address = device.analysis.snapshot.source.has_addresses();
        let stream = Placement::of(device).stream(device, id);
        Self {
            id,
            bytes: allocation.size_bytes,
            label: verdict.label,
            reason: verdict.explanation(),
            is_inferred: verdict.is_inferred,
            line: Place::new(device, Grouping::by_line(device, depth).group_of(allocation.stack)),
            alloc_event: allocation.born.event(),
            free_event: allocation.died.event(),
            address: has_address.then(|| format!("{:#x}", allocation.address)),
            stream: stream.to_string(),
        }
    }
}
