//! Which band each allocation lies in, under each mode of the chart.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Serialize;

use crate::analysis::DeviceView;
use crate::explore::cache::Cache;
use crate::explore::groups::{Depth, Grouping};
use crate::explore::palette::{self, Colour};
use crate::explore::view::{Mode, View};
use crate::model::{AllocationId, Category, Id};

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
    by: SplitBy,
    /// The band of each group of `by`. Empty where the bands are labels.
    bands: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SplitBy {
    Label,
    Line(Depth),
    Layer,
}

impl SplitBy {
    pub fn of(view: &View) -> Self {
        match view.mode.unwrap_or_default() {
            Mode::Category | Mode::Allocation => Self::Label,
            Mode::Line => Self::Line(view.depth()),
            Mode::Layer => Self::Layer,
        }
    }

    fn grouping(self, device: DeviceView<'_>) -> Option<&Grouping> {
        match self {
            Self::Label => None,
            Self::Line(depth) => Some(Grouping::by_line(device, depth)),
            Self::Layer => Some(Grouping::by_layer(device)),
        }
    }
}

impl Split {
    pub fn of(device: DeviceView, view: &View) -> Arc<Self> {
        let by = SplitBy::of(view);
        Cache::of(device).splits.get(by, || match by.grouping(device) {
            Some(grouping) => Self::by_group(device, by, grouping),
            None => Self::by_label(device),
        })
    }

    /// Gives each allocation's index in `series`.
    pub fn band_finder(&self, device: DeviceView) -> impl Fn(AllocationId) -> usize {
        let grouping = self.by.grouping(device);
        move |id| match grouping {
            Some(grouping) => self.bands[grouping.index_of(device.timeline[id].stack)],
            None => device.training[id].label.index(),
        }
    }

    fn new(device: DeviceView, by: SplitBy, series: Vec<Series>, bands: Vec<usize>) -> Self {
        let mut is_used = vec![false; series.len()];
        let split = Self { series, is_used: Vec::new(), by, bands };
        device.timeline.ids().map(split.band_finder(device)).for_each(|band| is_used[band] = true);
        Self { is_used, ..split }
    }

    fn by_label(device: DeviceView) -> Self {
        let series = device.analysis.labels.iter().map(|(id, label)| Series {
            key: label.key().to_owned(),
            name: label.title().to_owned(),
            colour: palette::of_label(id),
            is_uncertain: device.is_uncertain(id),
        });
        Self::new(device, SplitBy::Label, series.collect(), Vec::new())
    }

    /// Names the groups that hold the most, at the peak or on average, and puts the long-lived ones lowest.
    fn by_group(device: DeviceView, by: SplitBy, grouping: &Grouping) -> Self {
        let footprints = Footprint::of_groups(device, grouping);
        let mut named: Vec<_> =
            (0..footprints.len()).filter(|&group| footprints[group].allocated_bytes > 0).collect();
        named.sort_by_key(|&group| {
            Reverse(footprints[group].at_peak_bytes.max(footprints[group].mean_bytes(device)))
        });
        named.truncate(NAMED_BANDS);
        let series_of = |(rank, &index): (usize, &usize)| {
            let group = &grouping.groups[index];
            let colour = match (group.is_known(), group.has_stack()) {
                (true, _) => palette::of_series(rank),
                (false, true) => OUTSIDE_THE_MODEL,
                (false, false) => palette::of_category(Category::Workspace),
            };
            (index, Series { key: group.key.clone(), name: group.name.clone(), colour, is_uncertain: false })
        };
        let mut named: Vec<_> = named.iter().enumerate().map(series_of).collect();
        named.sort_by_key(|&(group, _)| Reverse(footprints[group].mean_lifetime()));
        let mut bands = vec![named.len(); footprints.len()];
        named.iter().enumerate().for_each(|(band, &(group, _))| bands[group] = band);
        let rest = Series {
            key: String::new(),
            name: if by == SplitBy::Layer { "Other layers" } else { "Other lines" }.to_owned(),
            colour: palette::of_category(Category::Other),
            is_uncertain: false,
        };
        let series = named.into_iter().map(|(_, series)| series).chain([rest]).collect();
        Self::new(device, by, series, bands)
    }
}

#[derive(Clone, Copy, Default)]
struct Footprint {
    at_peak_bytes: u128,
    allocated_bytes: u128,
    /// Bytes times moments.
    area: u128,
}

impl Footprint {
    fn of_groups(device: DeviceView, grouping: &Grouping) -> Vec<Self> {
        let (timeline, peak) = (device.timeline, device.timeline.peak().moment);
        let mut footprints = vec![Self::default(); grouping.groups.len()];
        for allocation in &timeline.allocations {
            let (footprint, bytes) =
                (&mut footprints[grouping.index_of(allocation.stack)], u128::from(allocation.size_bytes));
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
