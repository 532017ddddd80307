//! Reserved memory over the zoom, with a band for each arena and a stripe for each segment in it.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use super::Arena;
use crate::analysis::DeviceView;
use crate::explore::chart::Scale;
use crate::explore::palette::{self, Colour};
use crate::explore::stacking::{Item, Run, Stack};
use crate::explore::view::{Axis, View, event_of};
use crate::model::{Category, Moment};
use crate::timeline::SegmentLife;

/// A segment below this part of the highest level is thinner than a pixel, and shows only as its band.
const STRIPES_PER_HEIGHT: u64 = 200;
/// Some 400 kB of JSON.
const MOST_STRIPES: usize = 3000;
/// As many as there are colours to tell apart. The rest share one band.
const NAMED_ARENAS: usize = 10;

/// Columns are as in `Chart`, but each shows the instant in it at which most is reserved.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SegmentHistory {
    pub axis: Axis,
    pub edges: Vec<i64>,
    pub events: Vec<i64>,
    pub highest_bytes: u64,
    /// From the bottom up.
    pub bands: Vec<ArenaBand>,
    /// The highest in each column.
    pub allocated_bytes: Vec<u64>,
    /// On the x axis.
    pub cursor: f64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ArenaBand {
    pub name: String,
    pub colour: Colour,
    pub bytes: Vec<u64>,
    pub stripes: Vec<Stripe>,
}

/// The columns in which a segment keeps its place. It lies above all older ones of its band.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Stripe {
    /// Counts the device's segments in order of birth.
    pub segment: usize,
    pub first: usize,
    pub last: usize,
    pub offset: u64,
    pub bytes: u64,
    /// The event that reserved it, if the trace holds it.
    pub reserved_at: Option<u32>,
    pub location: Option<String>,
}

impl SegmentHistory {
    pub fn new(device: DeviceView, view: &View, width: usize) -> Self {
        let (timeline, scale) = (device.timeline, Scale::new(device, view));
        let (edges, columns) = scale.columns(width);
        let shown: Vec<_> =
            columns.iter().map(|column| timeline.reserved.peak_in(column.clone()).moment).collect();
        let highest_bytes = timeline.reserved.peak_in(scale.moments()).bytes;
        Self {
            axis: scale.axis(),
            edges,
            events: shown.iter().copied().map(event_of).collect(),
            highest_bytes,
            bands: bands(device, &shown, highest_bytes / STRIPES_PER_HEIGHT),
            allocated_bytes: columns
                .into_iter()
                .map(|column| timeline.allocated().peak_in(column).bytes)
                .collect(),
            cursor: scale.marker(view.cursor(device)),
        }
    }
}

fn arena_of(life: &SegmentLife) -> Arena {
    Arena::new(life.pool, life.stream, life.class)
}

fn bands(device: DeviceView, shown: &[Moment], thinnest_bytes: u64) -> Vec<ArenaBand> {
    let segments = &device.timeline.segments;
    // Of the whole trace, so that colours stay put during a zoom.
    let mut largest: HashMap<Arena, u64> = HashMap::default();
    for life in segments {
        let bytes = largest.entry(arena_of(life)).or_default();
        *bytes = bytes.saturating_add(life.size_bytes);
    }
    let mut arenas = Vec::from_iter(largest.keys().copied());
    arenas.sort_by_key(|arena| (Reverse(largest[arena]), *arena));
    arenas.truncate(NAMED_ARENAS);
    arenas.sort();

    let (mut indices, mut items) = (Vec::new(), Vec::new());
    for (index, life) in segments.iter().enumerate() {
        let [first, end] = [life.born, life.died].map(|edge| shown.partition_point(|&moment| moment < edge));
        if first < end {
            let band = arenas.binary_search(&arena_of(life)).unwrap_or(arenas.len());
            indices.push(index);
            items.push(Item { band, columns: first..end, bytes: life.size_bytes });
        }
    }
    let sizes = [arenas.len() + 1, shown.len(), MOST_STRIPES];
    let stack = Stack::new(&items, sizes, |item| item.bytes >= thinnest_bytes, |_, _, _| true);
    let named = (0..).zip(&arenas).map(|(index, arena)| (arena.name(), palette::of_series(index)));
    let rest = ("Other pools and streams".to_owned(), palette::of_category(Category::Other));
    let band = |(index, (name, colour))| ArenaBand {
        name,
        colour,
        bytes: stack.heights(index),
        stripes: Vec::new(),
    };
    let mut bands: Vec<_> = named.chain([rest]).enumerate().map(band).collect();
    for &Run { item, first, last, offset } in &stack.runs {
        let (segment, life) = (indices[item], &segments[indices[item]]);
        bands[items[item].band].stripes.push(Stripe {
            segment,
            first,
            last,
            offset,
            bytes: life.size_bytes,
            reserved_at: life.born.event().map(|event| event.0),
            location: device.analysis.site_location(life.stack),
        });
    }
    bands.retain(|band| band.bytes.iter().any(|&bytes| bytes > 0));
    bands
}
