//! A window of the chart as plain data, for the page's canvas and for pictures.
//!
//! Each column shows the instant in it at which the total is highest, so no spike is lost and every
//! column is a state that really occurred. The work depends on the width and not on the trace's length.

mod bands;
mod blocks;
mod scale;
mod spans;
mod split;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use serde::Serialize;

use super::view::{Axis, Mode, View, event_of};
use crate::analysis::{DeviceView, MAX_COLUMNS};
use crate::model::Moment;

pub use bands::{Band, Heights};
pub use scale::{Scale, Times};
pub use spans::Span;
pub use split::{Series, Split};

/// Room above the highest level, for the peak's label.
const HEADROOM: f64 = 1.08;

/// Positions on the x axis are event numbers, or microseconds since the first event.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Chart {
    pub mode: Mode,
    /// Events also where time was asked for and the file has none.
    pub axis: Axis,
    /// Where the whole trace starts and ends.
    pub whole: [i64; 2],
    /// The window's first and last event.
    pub from: i64,
    pub to: i64,
    /// Column `i` is flat from `edges[i]` to `edges[i + 1]`. The first and the last are the window's ends.
    pub edges: Vec<i64>,
    /// The event that each column shows.
    pub events: Vec<i64>,
    /// The ends of the y axis.
    pub bottom_bytes: u64,
    pub top_bytes: u64,
    /// The top that would show everything in the window.
    pub fitted_bytes: u64,
    /// From the bottom up, without those that are empty in this window.
    pub bands: Vec<Band>,
    /// The levels that the view shows.
    pub lines: Vec<LevelLine>,
    /// The trace's peak. Like the cursor, it may lie outside the window.
    pub peak: Marker,
    pub cursor: Marker,
    /// At most one a column; `bytes` is the level then.
    pub ooms: Vec<Marker>,
    /// How much the allocator could reserve, where an OOM tells.
    pub capacity_bytes: Option<u64>,
    pub steps: Vec<Span>,
    pub phases: Vec<Span>,
    /// A lane for each depth of nesting.
    pub annotations: Vec<Vec<Span>>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct LevelLine {
    /// `requested`, `allocated` or `reserved`.
    pub key: &'static str,
    pub name: &'static str,
    /// Its highest value in each column.
    pub bytes: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Marker {
    pub event: i64,
    pub x: f64,
    pub bytes: u64,
}

impl Chart {
    /// `width` is that of the plot, in pixels.
    pub fn new(device: DeviceView, view: &View, width: usize) -> Self {
        let (timeline, scale) = (device.timeline, Scale::new(device, view));
        let width = width.clamp(1, MAX_COLUMNS);
        let (edges, columns) = scale.columns(width);
        let heights = Heights::of(device, view);
        let shown: Vec<_> =
            columns.iter().map(|column| heights.total(device).peak_in(column.clone()).moment).collect();
        let mut bands = heights.bands(device, &shown);
        // Beside a few categories, the levels of the whole would only take up room.
        let is_whole = view.category.is_none();
        bands.extend(held(device, &shown).filter(|_| is_whole && view.shows_level(Series::HELD_KEY)));
        let lines = if is_whole { lines(device, view, &columns) } else { Vec::new() };
        let capacity_bytes = device.capacity_bytes().filter(|_| is_whole);
        let fitted_bytes = fitted_top(shown.len(), &bands, &lines, capacity_bytes);
        let top_bytes = view.top.unwrap_or(fitted_bytes).max(1);
        let bottom_bytes = view.bottom.unwrap_or(0).min(top_bytes - 1);
        let mode = view.mode.unwrap_or_default();
        if mode == Mode::Allocation {
            blocks::fill_in(device, view, &shown, bottom_bytes..top_bytes, &mut bands);
        }
        Self {
            mode,
            axis: scale.axis(),
            whole: scale.whole(),
            from: event_of(*scale.moments().start()),
            to: event_of(*scale.moments().end()),
            edges,
            events: shown.iter().copied().map(event_of).collect(),
            bottom_bytes,
            top_bytes,
            fitted_bytes,
            bands,
            lines,
            peak: Marker::new(device, &scale, timeline.peak().moment),
            cursor: Marker::new(device, &scale, view.cursor(device)),
            ooms: ooms(device, &columns).map(|oom| Marker::new(device, &scale, oom)).collect(),
            capacity_bytes,
            steps: spans::steps(device, &scale, width),
            phases: spans::phases(device, &scale, width),
            annotations: spans::annotations(device, &scale, width),
        }
    }
}

impl Marker {
    pub fn new(device: DeviceView, scale: &Scale, moment: Moment) -> Self {
        Self { event: event_of(moment), x: scale.marker(moment), bytes: device.timeline.requested.at(moment) }
    }
}

fn fitted_top(column_count: usize, bands: &[Band], lines: &[LevelLine], capacity_bytes: Option<u64>) -> u64 {
    let totals = (0..column_count).map(|column| bands.iter().map(|band| band.bytes[column]).sum());
    let levels = lines.iter().flat_map(|line| line.bytes.iter().copied()).chain(capacity_bytes);
    let highest = totals.chain(levels).max().unwrap_or(0);
    ((highest as f64 * HEADROOM) as u64).max(1)
}

fn lines(device: DeviceView, view: &View, columns: &[RangeInclusive<Moment>]) -> Vec<LevelLine> {
    let levels = [
        ("requested", "Requested", &device.timeline.requested),
        ("allocated", "Allocated", device.timeline.allocated()),
        ("reserved", "Reserved", &device.timeline.reserved),
    ];
    let is_known = |key| key != "reserved" || device.timeline.has_reserved();
    let shown = levels.into_iter().filter(|&(key, ..)| view.shows_level(key) && is_known(key));
    let lines = shown.map(|(key, name, level)| {
        let bytes = columns.iter().map(|column| level.peak_in(column.clone()).bytes).collect();
        LevelLine { key, name, bytes }
    });
    lines.filter(|line| line.bytes.iter().any(|&bytes| bytes > 0)).collect()
}

fn held(device: DeviceView, shown: &[Moment]) -> Option<Band> {
    let pools = device.private_pools()?;
    Band::new(&Series::held(), shown.iter().map(|&moment| pools.held_bytes(moment)).collect(), None)
}

fn ooms(device: DeviceView, columns: &[RangeInclusive<Moment>]) -> impl Iterator<Item = Moment> {
    columns.iter().filter_map(|column| {
        let index = device.ooms.partition_point(|&oom| Moment::after(oom) < *column.start());
        device.ooms.get(index).map(|&oom| Moment::after(oom)).filter(|oom| column.contains(oom))
    })
}
