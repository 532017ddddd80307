//! The bands of a chart, and the index that gives their heights at any moment.

use std::sync::Arc;

use serde::Serialize;

use super::split::{Series, Split};
use crate::analysis::DeviceView;
use crate::column::{Held, held_by};
use crate::explore::cache::Cache;
use crate::explore::palette::Colour;
use crate::explore::view::View;
use crate::model::{AllocationId, Category, Moment};
use crate::timeline::{Bands, Level};

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Band {
    pub key: String,
    pub name: String,
    pub colour: Colour,
    pub is_uncertain: bool,
    /// Its own height in each column.
    pub bytes: Vec<u64>,
    /// The part of that which the search and the selection match, if there are any.
    pub matched: Option<Vec<u64>>,
    /// By allocation: the blocks that are large enough to see. The others lie merged between them.
    pub blocks: Vec<Piece>,
}

/// A stretch of columns in which one block keeps its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Piece {
    pub id: AllocationId,
    pub first: usize,
    pub last: usize,
    /// From the bottom of its band.
    pub offset: u64,
    pub bytes: u64,
    /// Whether it passes the search and the selection.
    pub is_match: bool,
}

impl Band {
    /// None if it is empty.
    pub(super) fn new(series: &Series, bytes: Vec<u64>, matched: Option<Vec<u64>>) -> Option<Self> {
        let Series { key, name, colour, is_uncertain } = series.clone();
        bytes.iter().any(|&bytes| bytes > 0).then_some(Self {
            key,
            name,
            colour,
            is_uncertain,
            bytes,
            matched,
            blocks: Vec::new(),
        })
    }
}

/// The heights of a view's bands over time.
pub struct Heights {
    split: Arc<Split>,
    /// Two slots for each band, the unmatched bytes and the matched ones, then one for what is hidden.
    /// None for the plain chart of labels, whose index is saved with the analysis.
    slots: Option<Bands>,
    has_matches: bool,
    has_passing_workspace: bool,
    /// Where some categories are hidden, the total of the others.
    isolated: Option<Level>,
}

impl Heights {
    pub fn of(device: DeviceView, view: &View) -> Arc<Self> {
        let (isolation, selection) = (view.isolation(), view.selection(device));
        Cache::of(device).heights.get((view.bands(device), selection.clone()), || {
            let (split, shown, matched) =
                (Split::of(device, view), isolation.matcher(device), selection.matcher(device));
            let (hidden, has_matches) = (2 * split.series.len(), selection != isolation);
            let band_of = split.band_finder(device);
            let slot_of = |id| {
                if !shown.passes(device, id) {
                    return hidden;
                }
                2 * band_of(id) + usize::from(has_matches && matched.passes(device, id))
            };
            let is_plain = view.bands(device).is_none() && selection.is_empty();
            let slots = (!is_plain).then(|| Bands::new(device.timeline, hidden + 1, slot_of));
            let isolated =
                (!isolation.is_empty()).then(|| device.timeline.level_of(|id| shown.passes(device, id)));
            let has_passing_workspace = view.bands(device).is_none() && has_passing_workspace(device);
            Self { split: split.clone(), slots, has_matches, has_passing_workspace, isolated }
        })
    }

    pub fn total<'a>(&'a self, device: DeviceView<'a>) -> &'a Level {
        self.isolated.as_ref().unwrap_or(&device.timeline.requested)
    }

    pub fn bands(&self, device: DeviceView, shown: &[Moment]) -> Vec<Band> {
        let slots_at = |&moment| match &self.slots {
            Some(slots) => slots.at(device.timeline, moment),
            None => device.label_bytes_at(moment).into_iter().flat_map(|bytes| [bytes, 0]).collect(),
        };
        let columns: Vec<_> = shown.iter().map(slots_at).collect();
        let band = |(index, series): (usize, &Series)| {
            let bytes = columns.iter().map(|slots| slots[2 * index] + slots[2 * index + 1]).collect();
            let matched =
                self.has_matches.then(|| columns.iter().map(|slots| slots[2 * index + 1]).collect());
            Band::new(series, bytes, matched)
        };
        let mut bands: Vec<_> = self.split.series.iter().enumerate().filter_map(band).collect();
        // Low in the stack, a workspace that comes and goes would make every band above it jagged.
        if self.has_passing_workspace {
            bands.sort_by_key(|band| band.key == Category::Workspace.key());
        }
        bands
    }
}

impl Held for Heights {
    fn held_bytes(&self) -> u64 {
        held_by(&[&self.slots, &self.isolated])
    }
}

fn has_passing_workspace(device: DeviceView) -> bool {
    device.training.typical_pass().is_some_and(|pass| {
        let mut tensors = device.training.tensors_born(&pass.extent());
        tensors.any(|tensor| tensor.is(Category::Workspace) && tensor.life.died <= pass.end())
    })
}
