//! Which band each allocation lies in, and the index that gives every band's height at any moment.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::blocks::Piece;
use crate::analysis::DeviceView;
use crate::insight::explore::{Grouping, level_of};
use crate::model::{AllocationId, Category, Id, Moment};
use crate::render::palette::{self, Colour};
use crate::render::view::{Mode, View};
use crate::timeline::{Bands, Level};

/// As many as there are colours to tell apart. The rest share one band.
const NAMED_BANDS: usize = 10;
const HELD: Colour = Colour(0xa9, 0xc4, 0xbf);
const OUTSIDE_THE_MODEL: Colour = Colour(0x85, 0x92, 0xa4);

#[derive(Clone, Debug, Serialize)]
pub struct Band {
    pub key: String,
    pub name: String,
    #[serde(serialize_with = "as_css")]
    pub colour: Colour,
    /// Its own height in each column.
    pub bytes: Vec<u64>,
    /// The part of that which the search and the selection match, if there are any.
    pub matched: Option<Vec<u64>>,
    /// By allocation: the blocks that are large enough to see. The others lie merged between them.
    pub blocks: Vec<Piece>,
}

impl Band {
    /// None if it is empty.
    pub(super) fn new(series: &Series, bytes: Vec<u64>, matched: Option<Vec<u64>>) -> Option<Self> {
        let Series { key, name, colour } = series.clone();
        bytes.iter().any(|&bytes| bytes > 0).then_some(Self {
            key,
            name,
            colour,
            bytes,
            matched,
            blocks: Vec::new(),
        })
    }
}

/// A band without its heights: a row of the legend.
#[derive(Clone, Debug, Serialize)]
pub struct Series {
    /// Empty for the band that gathers the rest.
    pub key: String,
    pub name: String,
    #[serde(serialize_with = "as_css")]
    pub colour: Colour,
}

impl Series {
    /// What private pools have reserved beyond their live blocks. It lies on top, and is no part of the total.
    pub fn held() -> Self {
        Self { key: "held".to_owned(), name: "Held by private pools".to_owned(), colour: HELD }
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

    fn key(view: &View) -> String {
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

/// The heights of a view's bands over time.
pub(super) struct Stack {
    split: Arc<Split>,
    /// Two slots for each band, the unmatched bytes and the matched ones, then one for what is hidden.
    slots: Bands,
    has_matches: bool,
    /// Where some categories are hidden, the total of the others.
    isolated: Option<Level>,
}

impl Stack {
    pub fn of(device: DeviceView, view: &View) -> Arc<Self> {
        let (isolation, selection) = (view.isolation(), view.selection());
        device.memo.get(&format!("{} {}", Split::key(view), selection.key()), || {
            let (split, shown, matched) =
                (Split::of(device, view), isolation.matcher(device), selection.matcher(device));
            let (hidden, has_matches) = (2 * split.series.len(), selection != isolation);
            let slot_of = |id| match shown.passes(device, id) {
                true => {
                    2 * split.band_of(device, id) + usize::from(has_matches && matched.passes(device, id))
                }
                false => hidden,
            };
            let slots = Bands::new(device.timeline, hidden + 1, slot_of);
            let isolated =
                (!isolation.is_empty()).then(|| level_of(device.timeline, |id| shown.passes(device, id)));
            Self { split, slots, has_matches, isolated }
        })
    }

    pub fn total<'a>(&'a self, device: DeviceView<'a>) -> &'a Level {
        self.isolated.as_ref().unwrap_or(&device.timeline.requested)
    }

    pub fn bands(&self, device: DeviceView, shown: &[Moment]) -> Vec<Band> {
        let columns: Vec<_> = shown.iter().map(|&moment| self.slots.at(device.timeline, moment)).collect();
        let band = |(index, series): (usize, &Series)| {
            let bytes = columns.iter().map(|slots| slots[2 * index] + slots[2 * index + 1]).collect();
            let matched =
                self.has_matches.then(|| columns.iter().map(|slots| slots[2 * index + 1]).collect());
            Band::new(series, bytes, matched)
        };
        self.split.series.iter().enumerate().filter_map(band).collect()
    }
}

fn as_css<S: Serializer>(colour: &Colour, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(colour)
}
