//! The single blocks inside each band, for the chart by allocation.
//!
//! Within its band a block lies above all older ones. Those that are thinner or shorter than a pixel
//! are not listed but keep their room, so they show as the band itself until a zoom parts them.

use std::ops::Range;

use super::bands::{Band, Piece};
use crate::analysis::DeviceView;
use crate::explore::stacking::{Item, Run, Stack};
use crate::explore::view::View;
use crate::model::{AllocationId, Id, Moment};
use crate::timeline::Timeline;

/// The pixels of a tall plot, counted generously.
const ROWS: u64 = 400;
/// Some 500 kB of JSON.
const MOST_PIECES: usize = 6000;

pub(super) fn fill_in(
    device: DeviceView,
    view: &View,
    shown: &[Moment],
    y_axis: Range<u64>,
    bands: &mut [Band],
) {
    let (timeline, matcher) = (device.timeline, view.selection(device).matcher(device));
    let labels = device.analysis.labels.iter();
    let band_of: Vec<_> =
        labels.map(|(_, label)| bands.iter().position(|band| band.key == label.key())).collect();
    // Where a column stands for many moments, a block that only it shows is shorter than a pixel.
    let far_next =
        |column: usize| shown.get(column + 1).copied().filter(|&next| next > shown[column].next().next());
    let (mut ids, mut items) = (Vec::new(), Vec::new());
    for (column, &moment) in shown.iter().enumerate() {
        let born = match column {
            0 => timeline.alive_at(moment),
            _ => newcomers(timeline, shown[column - 1], moment, far_next(column)),
        };
        for id in born {
            let Some(band) = band_of[device.training[id].label.index()] else { continue };
            let end = shown.partition_point(|&moment| moment < timeline[id].died);
            ids.push(id);
            items.push(Item { band, columns: column..end, bytes: timeline[id].size_bytes });
        }
    }
    let thinnest = (y_axis.end - y_axis.start) / ROWS;
    let floors: Vec<_> = (0..shown.len()).map(|column| floors(bands, column)).collect();
    let is_drawn = |item: &Item| {
        item.bytes > thinnest && (item.columns.len() > 1 || far_next(item.columns.start).is_none())
    };
    let is_shown = |item: &Item, column: usize, offset| {
        let bottom = floors[column][item.band] + offset;
        bottom < y_axis.end && bottom + item.bytes > y_axis.start
    };
    for Run { item, first, last, offset } in
        Stack::new(&items, [bands.len(), shown.len(), MOST_PIECES], is_drawn, is_shown).runs
    {
        let (id, Item { band, bytes, .. }) = (ids[item], &items[item]);
        bands[*band].blocks.push(Piece {
            id,
            first,
            last,
            offset,
            bytes: *bytes,
            is_match: matcher.passes(device, id),
        });
    }
}

/// The blocks that are new in a column, up to the last that reaches the next one. Any later ones are
/// neither drawn nor under one that is, and in a view of many steps they are nearly all.
fn newcomers(
    timeline: &Timeline,
    previous: Moment,
    moment: Moment,
    next: Option<Moment>,
) -> Vec<AllocationId> {
    let lasting = timeline.survivors(previous, moment, next.unwrap_or(moment));
    lasting.last().map_or(Vec::new(), |&last| timeline.survivors(previous, timeline[last].born, moment))
}

/// Where each band begins in a column.
fn floors(bands: &[Band], column: usize) -> Vec<u64> {
    let floor = |top: &mut u64, band: &Band| Some(std::mem::replace(top, *top + band.bytes[column]));
    bands.iter().scan(0, floor).collect()
}
