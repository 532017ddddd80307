//! What is alive at the cursor by line, layer type, annotation or metadata.

use serde::Serialize;

use super::parts::{Amount, MAX_ROWS, Place};
use crate::analysis::{Cohort, DeviceView, Tally};
use crate::explore::groups::{Depth, GroupBy, Grouping};
use crate::explore::view::View;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Lines {
    total: Amount,
    /// The largest first, and the blocks without a stack last. `total` also counts those that are left out.
    rows: Vec<LineRow>,
    left_out: usize,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct LineRow {
    place: Place,
    amount: Amount,
}

impl Lines {
    pub fn new(device: DeviceView, view: &View) -> Self {
        Self::by(device, view, GroupBy::Line(view.depth()))
    }

    /// The same table for groups that are no lines.
    pub fn by(device: DeviceView, view: &View, by: GroupBy) -> Self {
        Self::among(device, &view.search().cohorts_at(device, view.cursor(device)), by)
    }

    fn among(device: DeviceView, ids: &[Cohort], by: GroupBy) -> Self {
        let mut tallies = Grouping::of(device, by).tally(device, ids.iter().copied());
        tallies.sort_by_key(|(group, _)| !group.is_told());
        let left_out = tallies.len().saturating_sub(MAX_ROWS);
        let rows = tallies.into_iter().take(MAX_ROWS);
        let rows =
            rows.map(|(group, tally)| LineRow { place: Place::new(device, group), amount: tally.into() });
        Self { total: Tally::of(device, ids.iter().copied()).into(), rows: rows.collect(), left_out }
    }
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Layers {
    total: Amount,
    rows: Vec<LayerRow>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct LayerRow {
    place: Place,
    /// Its call sites, and their total.
    sites: Lines,
}

impl Layers {
    pub fn new(device: DeviceView, view: &View) -> Self {
        let (ids, layers) =
            (view.search().cohorts_at(device, view.cursor(device)), Grouping::of(device, GroupBy::Layer));
        let rows = layers.tally(device, ids.iter().copied()).into_iter().map(|(group, _)| {
            let is_member = |cohort: &Cohort| layers.group_of(device, cohort.id).key == group.key;
            let members: Vec<_> = ids.iter().copied().filter(is_member).collect();
            LayerRow {
                place: Place::new(device, group),
                sites: Lines::among(device, &members, GroupBy::Line(Depth::Library)),
            }
        });
        Self { rows: rows.collect(), total: Tally::of(device, ids.iter().copied()).into() }
    }
}
