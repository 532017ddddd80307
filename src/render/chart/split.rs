//! Which band each allocation lies in, under each mode of the chart.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Serialize;

use crate::analysis::DeviceView;
use crate::insight::explore::Grouping;
use crate::model::{AllocationId, Category, Id};
use crate::render::palette::{self, Colour};
use crate::render::view::{Mode, View};

/// As many as there are colours to tell apart. The rest share one band.
const NAMED_BANDS: usize = 10;
const HELD: Colour = Colour::hex(0xa9c4bf);
const OUTSIDE_THE_MODEL: Colour = Colour::hex(0x8592a4);

/// A band without its heights: a row of the legend.
#[derive(Clone, Debug, Serialize)]
pub struct Series {
    /// Empty for the band that gathers the rest.
    pub key: String,
    pub name: String,
    pub colour: Colour,
}

impl Series {
    pub const HELD_KEY: &str = "held";

    /// What private pools have reserved beyond their live blocks. It lies on top, and is no part of the total.
    pub fn held() -> Self {
        Self { key: Self::HELD_KEY.to_owned(), name: "Held by private pools".to_owned(), colour: HELD }
    }
}

/// The bands of a mode. They are the same in every window, so colours stay put during a zoom.
pub struct Split {
    /// From the bottom up.
    pub series: Vec<Series>,
    /// For each of them, whether any allocation of the trace lies in it.
    pub is_used: Vec<bool>,
    /// With the band of each group; none where the bands are labels.
    groups: Option<(Arc<Grouping>, Vec<usize>)>,
}

impl Split {
    pub fn of(device: DeviceView, view: &View) -> Arc<Self> {
        device.memo.get(&Self::key(view), || match view.mode.unwrap_or_default() {
            Mode::Category | Mode::Allocation => Self::by_label(device),
            Mode::Line => Self::by_group(device, Grouping::by_line(device, view.depth()), "Other lines"),
            Mode::Layer => Self::by_group(device, Grouping::by_layer(device), "Other layers"),
        })
    }

    /// Tells it from the splits of other views, in the memo.
    pub(super) fn key(view: &View) -> String {
        match view.mode.unwrap_or_default() {
            Mode::Category | Mode::Allocation => "label".to_owned(),
            Mode::Line => format!("{:?}", view.depth()),
            Mode::Layer => "layer".to_owned(),
        }
    }

    pub fn band_of(&self, device: DeviceView, id: AllocationId) -> usize {
        match &self.groups {
            Some((grouping, bands)) => bands[grouping.index_of(device.timeline[id].stack)],
            None => device.classification[id].label.index(),
        }
    }

    fn new(device: DeviceView, series: Vec<Series>, groups: Option<(Arc<Grouping>, Vec<usize>)>) -> Self {
        let mut split = Self { is_used: vec![false; series.len()], series, groups };
        for id in device.timeline.ids() {
            let band = split.band_of(device, id);
            split.is_used[band] = true;
        }
        split
    }

    fn by_label(device: DeviceView) -> Self {
        let series = device.analysis.labels.iter().map(|(id, label)| Series {
            key: label.key().to_owned(),
            name: label.title().to_owned(),
            colour: palette::of_label(id),
        });
        Self::new(device, series.collect(), None)
    }

    /// Names the groups that hold the most, at the peak or on average, and puts the long-lived ones lowest.
    fn by_group(device: DeviceView, grouping: Arc<Grouping>, rest: &str) -> Self {
        let weights = Weight::of_groups(device, &grouping);
        let mut named: Vec<_> =
            (0..weights.len()).filter(|&group| weights[group].allocated_bytes > 0).collect();
        named.sort_by_key(|&group| {
            Reverse(weights[group].at_peak_bytes.max(weights[group].mean_bytes(device)))
        });
        named.truncate(NAMED_BANDS);
        let series_of = |(rank, &index): (usize, &usize)| {
            let group = &grouping.groups[index];
            let colour = match (group.is_known(), group.has_stack()) {
                (true, _) => palette::of_series(rank),
                (false, true) => OUTSIDE_THE_MODEL,
                (false, false) => palette::of_category(Category::Workspace),
            };
            (index, Series { key: group.key.clone(), name: group.name.clone(), colour })
        };
        let mut named: Vec<_> = named.iter().enumerate().map(series_of).collect();
        named.sort_by_key(|&(group, _)| Reverse(weights[group].mean_lifetime()));
        let mut bands = vec![named.len(); weights.len()];
        named.iter().enumerate().for_each(|(band, &(group, _))| bands[group] = band);
        let rest = Series {
            key: String::new(),
            name: rest.to_owned(),
            colour: palette::of_category(Category::Other),
        };
        let series = named.into_iter().map(|(_, series)| series).chain([rest]).collect();
        Self::new(device, series, Some((grouping, bands)))
    }
}

#[derive(Clone, Copy, Default)]
struct Weight {
    at_peak_bytes: u128,
    allocated_bytes: u128,
    /// Bytes times moments.
    area: u128,
}

impl Weight {
    fn of_groups(device: DeviceView, grouping: &Grouping) -> Vec<Self> {
        let (timeline, peak) = (device.timeline, device.timeline.peak().moment);
        let mut weights = vec![Self::default(); grouping.groups.len()];
        for allocation in &timeline.allocations {
            let (weight, bytes) =
                (&mut weights[grouping.index_of(allocation.stack)], u128::from(allocation.size_bytes));
            weight.at_peak_bytes += if allocation.is_alive_at(peak) { bytes } else { 0 };
            weight.allocated_bytes += bytes;
            weight.area += bytes * u128::from(allocation.died.min(timeline.end.next()).0 - allocation.born.0);
        }
        weights
    }

    fn mean_bytes(self, device: DeviceView) -> u128 {
        self.area / u128::from(device.timeline.end.next().0)
    }

    fn mean_lifetime(self) -> u128 {
        self.area / self.allocated_bytes
    }
}
