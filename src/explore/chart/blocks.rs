//! The single blocks inside each band, for the chart by allocation.
//!
//! Within its band a block lies above all older ones. Those that are thinner or shorter than a pixel
//! are not listed but keep their room, so they show as the band itself until a zoom parts them.

use std::ops::Range;

use super::bands::{Band, Piece};
use crate::analysis::DeviceView;
use crate::explore::view::View;
use crate::model::{AllocationId, Id, Moment};
use crate::timeline::Timeline;

/// The pixels of a tall plot, counted generously.
const ROWS: u64 = 400;

/// A block of the column in hand.
struct LiveBlock {
    id: AllocationId,
    band: usize,
    bytes: u64,
    died: Moment,
    /// Its latest piece.
    piece: Option<usize>,
}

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
    let thinnest = (y_axis.end - y_axis.start) / ROWS;
    let mut live: Vec<LiveBlock> = Vec::new();
    for (column, &moment) in shown.iter().enumerate() {
        live.retain(|block| block.died > moment);
        // Where a column stands for many moments, a block that only it shows is shorter than a pixel.
        let next = shown.get(column + 1).copied().filter(|&next| next > moment.next().next());
        let born = match column {
            0 => timeline.alive_at(moment),
            _ => newcomers(timeline, shown[column - 1], moment, next),
        };
        live.extend(born.into_iter().filter_map(|id| {
            let band = band_of[device.training[id].label.index()]?;
            Some(LiveBlock { id, band, bytes: timeline[id].size_bytes, died: timeline[id].died, piece: None })
        }));
        let floors = floors(bands, column);
        let mut offsets = vec![0; bands.len()];
        for block in &mut live {
            let offset = offsets[block.band];
            offsets[block.band] += block.bytes;
            let bottom = floors[block.band] + offset;
            let is_long = block.piece.is_some() || next.is_none_or(|next| block.died > next);
            if block.bytes > thinnest && is_long && bottom < y_axis.end && bottom + block.bytes > y_axis.start
            {
                block.extend(&mut bands[block.band].blocks, column, offset, |id| matcher.passes(device, id));
            }
        }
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

impl LiveBlock {
    fn extend(
        &mut self,
        pieces: &mut Vec<Piece>,
        column: usize,
        offset: u64,
        matches: impl Fn(AllocationId) -> bool,
    ) {
        match self.piece.map(|index| &mut pieces[index]) {
            Some(piece) if piece.offset == offset && piece.last + 1 == column => piece.last = column,
            _ => {
                self.piece = Some(pieces.len());
                let (id, bytes) = (self.id, self.bytes);
                pieces.push(Piece { id, first: column, last: column, offset, bytes, is_match: matches(id) });
            }
        }
    }
}

/// Where each band begins in a column.
fn floors(bands: &[Band], column: usize) -> Vec<u64> {
    let floor = |top: &mut u64, band: &Band| Some(std::mem::replace(top, *top + band.bytes[column]));
    bands.iter().scan(0, floor).collect()
}
