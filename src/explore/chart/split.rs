//! Which band each allocation lies in, under each mode of the chart.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Serialize;

use crate::analysis::DeviceView;
use crate::explore::cache::Cache;
use crate::explore::filter::Filter;
use crate::explore::groups::{GroupBy, Grouping};
use crate::explore::palette::{self, Colour};
use crate::explore::view::View;
use crate::model::{AllocationId, Category, Id};
use crate::training::ModuleTree;

/// As many as there are colours to tell apart. The rest share one band.
const NAMED_BANDS: usize = 10;
const HELD: Colour = Colour::hex(0xa9c4bf);
const OUTSIDE_THE_MODEL: Colour = Colour::hex(0x8592a4);

/// A band without its heights: a row of the legend.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Series {
    /// Empty for the band that gathers the rest.
    pub key: String,
    pub name: String,
    pub colour: Colour,
    /// Whether its category rests on weak evidence.
    pub is_uncertain: bool,
}

impl Series {
    pub const HELD_KEY: &str = "held";

    /// What private pools have reserved beyond their live blocks. It lies on top, and is no part of the total.
    pub fn held() -> Self {
        Self {
            key: Self::HELD_KEY.to_owned(),
            name: "Held by private pools".to_owned(),
            colour: HELD,
            is_uncertain: false,
        }
    }
}

/// The bands of a mode. They are the same in every window, so colours stay put during a zoom.
pub struct Split {
    /// From the bottom up.
    pub series: Vec<Series>,
    /// For each of them, whether any allocation of the trace lies in it.
    pub is_used: Vec<bool>,
    by: Option<GroupBy>,
    /// The band of each group of `by`. Empty where the bands are labels.
    bands: Vec<usize>,
}

impl Split {
    pub fn of(device: DeviceView, view: &View) -> Arc<Self> {
        let by = view.bands(device);
        let shown = by.map_or_else(Filter::default, |_| view.isolation());
        Cache::of(device).splits.get((by, shown.clone()), || match by {
            Some(by) => Self::by_group(device, by, &shown),
            None => Self::by_label(device),
        })
    }

    /// Gives each allocation's index in `series`.
    pub fn band_finder(&self, device: DeviceView) -> impl Fn(AllocationId) -> usize {
        let grouping = self.by.map(|by| Grouping::of(device, by));
        move |id| match grouping {
            Some(grouping) => self.bands[grouping.index_of(device, id)],
            None => device.training[id].label.index(),
        }
    }

    fn by_label(device: DeviceView) -> Self {
        let series = device.analysis.labels.iter().map(|(id, label)| Series {
            key: label.key().to_owned(),
            name: label.title().to_owned(),
            colour: palette::of_label(id),
            is_uncertain: device.is_uncertain(id),
        });
        let is_used = device.analysis.labels.iter().map(|(id, _)| device.training.has_label(id)).collect();
        Self { series: series.collect(), is_used, by: None, bands: Vec::new() }
    }

    /// Names the groups that hold the most, at the peak or on average, among the categories that are shown.
    /// Modules are stacked in forward order, and other groups with the long-lived ones lowest.
    fn by_group(device: DeviceView, by: GroupBy, shown: &Filter) -> Self {
        let grouping = Grouping::of(device, by);
        let footprints = Footprint::of_groups(device, grouping, shown);
        let mut named: Vec<_> =
            (0..footprints.len()).filter(|&group| footprints[group].allocated_bytes > 0).collect();
        named.sort_by_key(|&group| {
            Reverse(footprints[group].at_peak_bytes.max(footprints[group].mean_bytes(device)))
        });
        let has_rest = named.len() > NAMED_BANDS;
        named.truncate(NAMED_BANDS);
        let series_of = |(rank, &index): (usize, &usize)| {
            let group = &grouping.groups[index];
            let colour = match (group.is_known(), group.is_told()) {
                (true, _) => palette::of_series(rank),
                (false, true) => OUTSIDE_THE_MODEL,
                (false, false) => palette::of_category(Category::Workspace),
            };
            (index, Series { key: group.key.clone(), name: group.name.clone(), colour, is_uncertain: false })
        };
        let mut named: Vec<_> = named.iter().enumerate().map(series_of).collect();
        match by {
            GroupBy::Module(_) => {
                let order = forward_order(device, grouping);
                named.sort_by_key(|&(group, _)| order[group]);
            }
            _ => named.sort_by_key(|&(group, _)| Reverse(footprints[group].mean_lifetime())),
        }
        let mut bands = vec![named.len(); footprints.len()];
        named.iter().enumerate().for_each(|(band, &(group, _))| bands[group] = band);
        let rest = Series {
            key: String::new(),
            name: by.rest().to_owned(),
            colour: palette::of_category(Category::Other),
            is_uncertain: false,
        };
        let is_used = named.iter().map(|_| true).chain([has_rest]).collect();
        let series = named.into_iter().map(|(_, series)| series).chain([rest]).collect();
        Self { series, is_used, by: Some(by), bands }
    }
}

/// For each group of modules, the place of its first one in a walk through the tree.
fn forward_order(device: DeviceView, grouping: &Grouping) -> Vec<usize> {
    let tree = device.training.module_tree();
    let (mut order, mut pending) = (vec![usize::MAX; grouping.groups.len()], vec![ModuleTree::ROOT]);
    for place in 0..tree.ids().len() {
        let Some(module) = pending.pop() else { break };
        let first = &mut order[grouping.index_of_module(module)];
        *first = place.min(*first);
        pending.extend(tree[module].children.iter().rev());
    }
    // What has no module is the weights in a plain snapshot, and passing scratch in a recorded one.
    if tree.is_recorded {
        order[grouping.index_of_module(ModuleTree::ROOT)] = usize::MAX;
    }
    order
}

#[derive(Clone, Copy, Default)]
struct Footprint {
    at_peak_bytes: u128,
    allocated_bytes: u128,
    /// Bytes times moments.
    area: u128,
}

impl Footprint {
    fn of_groups(device: DeviceView, grouping: &Grouping, shown: &Filter) -> Vec<Self> {
        let shown = shown.matcher(device);
        let (timeline, peak) = (device.timeline, device.timeline.peak().moment);
        let mut footprints = vec![Self::default(); grouping.groups.len()];
        for id in timeline.ids().filter(|&id| shown.passes(device, id)) {
            let allocation = &timeline[id];
            let (footprint, bytes) =
                (&mut footprints[grouping.index_of(device, id)], u128::from(allocation.size_bytes));
            footprint.at_peak_bytes += if allocation.is_alive_at(peak) { bytes } else { 0 };
            footprint.allocated_bytes += bytes;
            footprint.area +=
                bytes * u128::from(allocation.died.min(timeline.end.next()).0 - allocation.born.0);
        }
        footprints
    }

    fn mean_bytes(self, device: DeviceView) -> u128 {
        self.area / u128::from(device.timeline.end.next().0)
    }

    fn mean_lifetime(self) -> u128 {
        self.area / self.allocated_bytes
    }
}
