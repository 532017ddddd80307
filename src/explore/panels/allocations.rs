//! The table of allocations: filtered, sorted and paged here, since a trace has millions.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::parts::{Amount, Paging, Place};
use crate::analysis::{DeviceView, Tally};
use crate::column::Held;
use crate::explore::cache::Cache;
use crate::explore::chart::Scale;
use crate::explore::filter::Filter;
use crate::explore::groups::{Depth, GroupBy, Grouping};
use crate::explore::view::View;
use crate::model::{AllocationId, EventId, Id, LabelId, Moment};

/// A few screens of rows.
pub const PAGE_SIZE: usize = 50;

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
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
enum Order {
    Ascending,
    Descending,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Allocations {
    total: Amount,
    order: Order,
    paging: Paging,
    pub rows: Vec<AllocationRow>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct AllocationRow {
    pub id: AllocationId,
    pub bytes: u64,
    pub label: LabelId,
    pub reason: &'static str,
    pub is_inferred: bool,
    pub line: Place,
    pub module: Option<String>,
    /// Such as `output, 8×256×50257, float32`.
    pub tensor: Option<String>,
    /// None outside the trace.
    pub alloc_event: Option<EventId>,
    pub free_event: Option<EventId>,
    /// As text, because JavaScript's numbers cannot hold them. None where the file has none.
    pub address: Option<String>,
    pub stream: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SortKey {
    #[default]
    Size,
    Category,
    Line,
    Allocated,
    Freed,
    Lifetime,
    Address,
    Stream,
}

/// Which allocations a table has on all its pages, and in which order.
#[derive(Clone, PartialEq)]
pub struct Listing {
    moments: RangeInclusive<Moment>,
    filter: Filter,
    sort: SortKey,
    order: Order,
    depth: Depth,
}

pub struct Sorted {
    ids: Vec<AllocationId>,
    total: Tally,
}

impl Held for Sorted {
    fn held_bytes(&self) -> u64 {
        self.ids.held_bytes()
    }
}

impl Listing {
    /// Equal ones stay in order of birth. Only the first `needed` are listed, and the total counts all.
    fn sorted(&self, device: DeviceView, needed: usize) -> Sorted {
        let (timeline, lines) = (device.timeline, Grouping::of(device, GroupBy::Line(self.depth)));
        let tree = device.training.module_tree();
        let rank = |id: AllocationId| match self.sort {
            SortKey::Size => timeline[id].size_bytes,
            SortKey::Category => device.training[id].label.index() as u64,
            // The column names the tensor where the recorder did.
            SortKey::Line if tree.is_recorded => tree.owner(id).index() as u64,
            SortKey::Line => lines.index_of(device, id) as u64,
            SortKey::Allocated => id.index() as u64,
            SortKey::Freed => timeline[id].died.0.into(),
            SortKey::Lifetime => (timeline[id].died.min(timeline.end.next()).0 - timeline[id].born.0).into(),
            SortKey::Address => timeline[id].address,
            SortKey::Stream => device.stream(id),
        };
        let (matcher, mut total) = (self.filter.matcher(device), Tally::empty(device));
        let (mut ranked, takes_all) = (Vec::new(), self.filter.is_empty());
        let mut first_left_out = None;
        for id in timeline.alive_during(self.moments.clone()) {
            if takes_all || matcher.passes(device, id) {
                total.add(device, id.into());
                let place = (if self.order == Order::Descending { !rank(id) } else { rank(id) }, id);
                if first_left_out.is_none_or(|left_out| place < left_out) {
                    ranked.push(place);
                }
                if ranked.len() / 2 > needed {
                    first_left_out = Some(*ranked.select_nth_unstable(needed).1);
                    ranked.truncate(needed);
                }
            }
        }
        ranked.sort_unstable();
        ranked.truncate(needed);
        Sorted { total, ids: ranked.into_iter().map(|(_, id)| id).collect() }
    }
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
        let depth = view.depth();
        let listing = Listing { moments, filter: view.selection(device), sort, order, depth };
        let sorted = match scope {
            Scope::Cursor => Arc::new(listing.sorted(device, page.max(1).saturating_mul(PAGE_SIZE))),
            _ => Cache::of(device).listings.get(listing.clone(), || listing.sorted(device, usize::MAX)),
        };
        let (paging, ids) = Paging::cut_from_first(&sorted.ids, sorted.total.count, page, PAGE_SIZE);
        let rows = ids.iter().map(|&id| AllocationRow::new(device, id, depth)).collect();
        Self { total: sorted.total.clone().into(), order, paging, rows }
    }
}

impl AllocationRow {
    pub(super) fn new(device: DeviceView, id: AllocationId, depth: Depth) -> Self {
        let (allocation, verdict) = (&device.timeline[id], device.training[id]);
        let has_address = device.analysis.snapshot.source.has_addresses();
        let stream = device.stream(id);
        Self {
            id,
            bytes: allocation.size_bytes,
            label: verdict.label,
            reason: verdict.explanation(),
            is_inferred: verdict.is_stackless,
            line: Place::new(device, Grouping::of(device, GroupBy::Line(depth)).group_of(device, id)),
            module: device.training.tensor(id).module().value().map(str::to_owned),
            tensor: device.training.tensor(id).description(),
            alloc_event: allocation.born.event(),
            free_event: allocation.died.event(),
            address: has_address.then(|| format!("{:#x}", allocation.address)),
            stream: stream.to_string(),
        }
    }
}
