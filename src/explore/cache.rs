//! The indexes that the page's answers are read from.

use std::sync::OnceLock;

use super::chart::{AnnotationLanes, Heights, Split, SplitBy, Times};
use super::filter::{Filter, Matcher};
use super::groups::{Depth, Grouping};
use super::panels::{Listing, Sorted};
use crate::analysis::{DeviceView, Recent};
use crate::column::{Held, held_by};

/// Enough for a few people who look at one device in different ways. Each entry of `heights` and
/// `listings` takes some bytes for every allocation.
const VIEWS: usize = 6;
/// A view has up to three filters: its categories, its search and its selection.
const FILTERS: usize = 3 * VIEWS;

#[derive(Default)]
pub struct Cache {
    pub times: OnceLock<Times>,
    pub annotations: OnceLock<AnnotationLanes>,
    pub layers: OnceLock<Grouping>,
    /// For each [`Depth`].
    pub lines: [OnceLock<Grouping>; Depth::Torch as usize + 1],
    pub splits: Recent<SplitBy, Split, VIEWS>,
    pub heights: Recent<(SplitBy, Filter), Heights, VIEWS>,
    pub listings: Recent<Listing, Sorted, VIEWS>,
    pub matchers: Recent<Filter, Matcher, FILTERS>,
    pub match_counts: Recent<Filter, usize, FILTERS>,
}

impl Cache {
    pub fn of(device: DeviceView<'_>) -> &Self {
        device.caches.of()
    }
}

/// The others grow only with the stacks and the annotations.
impl Held for Cache {
    fn held_bytes(&self) -> u64 {
        held_by(&[&self.times, &self.heights, &self.listings])
    }
}
