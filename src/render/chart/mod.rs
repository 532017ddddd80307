//! A window of the chart as plain data, for the page's canvas and for pictures.
//!
//! Each column shows the instant in it at which the total is highest, so no spike is lost and every
//! column is a state that really occurred. The work depends on the width and not on the trace's length.

mod scale;
mod spans;

use serde::{Serialize, Serializer};

pub use scale::Scale;
pub use spans::Span;

use super::palette::{self, Colour};
use super::view::{Axis, Mode, View, event_of};
use crate::analysis::DeviceView;
use crate::model::{Id, Moment};

pub const MAX_COLUMNS: usize = 4096;
/// Room above the highest level, for the peak's label.
const HEADROOM: f64 = 1.08;

/// Positions on the x axis are event numbers, or microseconds since the first event.
#[derive(Clone, Debug, Serialize)]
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
    /// From the bottom up, without those that are empty in this window.
    pub bands: Vec<Band>,
    /// The levels that the view shows.
    pub lines: Vec<Line>,
    /// The trace's peak. Like the cursor, it may lie outside the window.
    pub peak: Marker,
    pub cursor: Marker,
    /// At most one a column; `bytes` is the level then.
    pub ooms: Vec<Marker>,
    /// What the process could have had when it first ran out: its reserved bytes and the device's free ones.
    pub capacity_bytes: Option<u64>,
    pub steps: Vec<Span>,
    pub phases: Vec<Span>,
    /// A lane for each depth of nesting.
    pub annotations: Vec<Vec<Span>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Band {
    pub key: String,
    pub name: String,
    #[serde(serialize_with = "as_css")]
    pub colour: Colour,
    /// Its own height in each column.
    pub bytes: Vec<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Line {
    /// `requested`, `allocated`, `reserved` or `held`.
    pub key: &'static str,
    pub name: &'static str,
    /// Its highest value in each column.
    pub bytes: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Marker {
    pub event: i64,
    pub x: f64,
    pub bytes: u64,
}

impl Chart {
    /// `width` is that of the plot, in pixels.
    pub fn new(device: DeviceView, view: &View, width: usize) -> Self {
        let (timeline, scale, width) =
            (device.timeline, Scale::new(device, view), width.clamp(1, MAX_COLUMNS));
        let edges = scale.edges(width);
        let columns: Vec<_> = edges.windows(2).map(|edge| scale.moments_in(edge[0], edge[1])).collect();
        let shown: Vec<_> =
            columns.iter().map(|column| timeline.requested.peak_in(column.clone()).moment).collect();
        let levels = [
            ("requested", "Requested", &timeline.requested),
            ("allocated", "Allocated", &timeline.allocated),
            ("reserved", "Reserved", &timeline.reserved),
        ];
        let lines =
            levels.into_iter().filter(|(key, ..)| view.shows_level(key)).map(|(key, name, level)| Line {
                key,
                name,
                bytes: columns.iter().map(|column| level.peak_in(column.clone()).bytes).collect(),
            });
        let lines: Vec<_> = lines.filter(|line| line.bytes.iter().any(|&bytes| bytes > 0)).collect();
        let marker = |moment| Marker {
            event: event_of(moment),
            x: scale.marker(moment),
            bytes: timeline.requested.at(moment),
        };
        let first_oom = |column: &std::ops::RangeInclusive<Moment>| {
            let index = device.ooms.partition_point(|&oom| Moment::after(oom) < *column.start());
            device.ooms.get(index).map(|&oom| Moment::after(oom)).filter(|oom| column.contains(oom))
        };
        let capacity_bytes = capacity_bytes(device);
        let highest = lines.iter().flat_map(|line| line.bytes.iter().copied());
        let highest =
            highest.chain([timeline.requested.peak_in(scale.moments()).bytes]).chain(capacity_bytes).max();
        Self {
            mode: view.mode.unwrap_or_default(),
            axis: scale.axis(),
            whole: scale.whole(),
            from: event_of(*scale.moments().start()),
            to: event_of(*scale.moments().end()),
            edges,
            events: shown.iter().copied().map(event_of).collect(),
            bottom_bytes: 0,
            top_bytes: ((highest.unwrap_or(0) as f64 * HEADROOM) as u64).max(1),
            bands: bands(device, &shown),
            lines,
            peak: marker(timeline.peak().moment),
            cursor: marker(view.cursor(device)),
            ooms: columns.iter().filter_map(first_oom).map(marker).collect(),
            capacity_bytes,
            steps: spans::steps(device, &scale, width),
            phases: spans::phases(device, &scale, width),
            annotations: spans::annotations(device, &scale, width),
        }
    }
}

fn bands(device: DeviceView, shown: &[Moment]) -> Vec<Band> {
    let columns: Vec<_> = shown.iter().map(|&moment| device.label_bytes_at(moment)).collect();
    let bands = device.analysis.labels.iter().map(|(id, label)| Band {
        key: label.key().to_owned(),
        name: label.title().to_owned(),
        colour: palette::of_label(id),
        bytes: columns.iter().map(|column| column[id.index()]).collect(),
    });
    bands.filter(|band| band.bytes.iter().any(|&bytes| bytes > 0)).collect()
}

fn capacity_bytes(device: DeviceView) -> Option<u64> {
    let oom = *device.ooms.first()?;
    let free_bytes =
        device.analysis.snapshot.details[device.device.events.get(oom).details].device_free_bytes?;
    Some(device.timeline.reserved.at(Moment::after(oom)).saturating_add(free_bytes))
}

fn as_css<S: Serializer>(colour: &Colour, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(colour)
}
