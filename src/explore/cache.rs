//! The indexes that the page's answers are read from.

use std::sync::OnceLock;

use super::annotations::Annotations;
use super::census::Kinds;
use super::chart::{Heights, Split, Times};
use super::filter::{Filter, Matcher};
use super::groups::{DEEPEST_MODULES, Depth, GroupBy, Grouping};
use super::panels::{ForwardOrder, Listing, Range, Sorted};
use crate::analysis::{DeviceView, Recent};
use crate::column::{Held, held_by};
use crate::model::Moment;

/// Enough for a few people who look at one device in different ways. Each entry of `heights` and
/// `listings` takes some bytes for every allocation.
const VIEWS: usize = 6;
/// A view has up to three filters: its categories, its search and its selection.
const FILTERS: usize = 3 * VIEWS;

#[derive(Default)]
pub struct Cache {
    pub times: OnceLock<Times>,
    pub kinds: OnceLock<Kinds>,
    pub annotations: OnceLock<Annotations>,
    pub layers: OnceLock<Grouping>,
    /// For each [`Depth`].
    pub lines: [OnceLock<Grouping>; Depth::ALL.len()],
    pub modules: [OnceLock<Grouping>; DEEPEST_MODULES as usize],
    pub by_annotation: OnceLock<Grouping>,
    pub by_metadata: OnceLock<Grouping>,
    /// The chart's bands are labels where it groups by nothing.
    pub splits: Recent<(Option<GroupBy>, Filter), Split, VIEWS>,
    pub heights: Recent<(Option<GroupBy>, Filter), Heights, VIEWS>,
    pub listings: Recent<Listing, Sorted, VIEWS>,
    /// These two go through a whole step, and stay the same while the cursor moves within it.
    pub ranges: Recent<([Moment; 2], Depth, Filter), Range, VIEWS>,
    pub forwards: Recent<(Moment, usize, Filter), ForwardOrder, VIEWS>,
    pub matchers: Recent<Filter, Matcher, FILTERS>,
    pub match_counts: Recent<Filter, usize, FILTERS>,
}

impl Cache {
    pub fn of(device: DeviceView<'_>) -> &Self {
        device.caches.of()
    }
}

/// The others grow only with the stacks, the modules and the annotations.
impl Held for Cache {
    fn held_bytes(&self) -> u64 {
        held_by(&[
            &self.times,
            &self.kinds,
            &self.by_annotation,
            &self.by_metadata,
            &self.heights,
            &self.listings,
        ])
    }
}
