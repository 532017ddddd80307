//! Reserved memory over the zoom, with a band for each arena and a stripe for each segment in it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Arena;
use crate::analysis::DeviceView;
use crate::explore::chart::Scale;
use crate::explore::palette::{self, Colour};
use crate::explore::view::{Axis, View, event_of};
use crate::model::Moment;
use crate::timeline::SegmentLife;

/// A segment below this part of the highest level is thinner than a pixel, and shows only as its band.
const STRIPES_PER_HEIGHT: u64 = 200;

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

/// A segment of the column in hand.
struct LiveSegment<'a> {
    segment: usize,
    life: &'a SegmentLife,
    band: usize,
    /// Its latest stripe.
    stripe: Option<usize>,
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
                .map(|column| timeline.allocated.peak_in(column).bytes)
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
    let mut band_of: BTreeMap<Arena, usize> = segments.iter().map(|life| (arena_of(life), 0)).collect();
    band_of.values_mut().enumerate().for_each(|(index, band)| *band = index);
    let mut bands: Vec<_> =
        band_of.iter().map(|(arena, &index)| ArenaBand::empty(*arena, index, shown.len())).collect();
    let mut unborn = segments.iter().enumerate().peekable();
    let mut live: Vec<LiveSegment> = Vec::new();
    for (column, &moment) in shown.iter().enumerate() {
        while let Some((segment, life)) = unborn.next_if(|(_, life)| life.born <= moment) {
            live.push(LiveSegment { segment, life, band: band_of[&arena_of(life)], stripe: None });
        }
        live.retain(|segment| segment.life.died > moment);
        for segment in &mut live {
            let band = &mut bands[segment.band];
            if segment.life.size_bytes >= thinnest_bytes {
                segment.extend(device, &mut band.stripes, column, band.bytes[column]);
            }
            band.bytes[column] += segment.life.size_bytes;
        }
    }
    bands.retain(|band| band.bytes.iter().any(|&bytes| bytes > 0));
    bands
}

impl ArenaBand {
    fn empty(arena: Arena, index: usize, columns: usize) -> Self {
        let colour = palette::of_series(index);
        Self { name: arena.name(), colour, bytes: vec![0; columns], stripes: Vec::new() }
    }
}

impl LiveSegment<'_> {
    fn extend(&mut self, device: DeviceView, stripes: &mut Vec<Stripe>, column: usize, offset: u64) {
        match self.stripe.map(|index| &mut stripes[index]) {
            Some(stripe) if stripe.offset == offset => stripe.last = column,
            _ => {
                self.stripe = Some(stripes.len());
                stripes.push(Stripe {
                    segment: self.segment,
                    first: column,
                    last: column,
                    offset,
                    bytes: self.life.size_bytes,
                    reserved_at: self.life.born.event().map(|event| event.0),
                    location: device.analysis.site_location(self.life.stack),
                });
            }
        }
    }
}
