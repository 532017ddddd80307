//! What the snapshot page's panels and tabs show, as plain data. Each is a function of a device and a view.

mod allocations;
mod allocator;
mod block;
mod facts;
mod flame;
mod range;
mod stack;
mod state;
mod steps;
mod tables;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use allocations::Allocations;
pub use allocator::{Allocator, SegmentHistory};
pub use block::{Detail, Pointer};
pub use facts::Facts;
pub use flame::FlameGraph;
pub use range::Range;
pub use state::{Row, State};
pub use steps::Steps;
pub use tables::{ForwardOrder, Layers, Lines};

use super::view::View;
use crate::analysis::DeviceView;
use crate::classify::Origin;
use crate::insight::Tally;
use crate::insight::explore::Group;
use crate::model::{AllocationId, Moment, Phase};

/// The rows of a table that is not paged. The rest are added up in one.
const MAX_ROWS: usize = 300;

/// A [`Tally`] as the page reads it.
#[derive(Clone, Debug, Serialize)]
pub struct Amount {
    pub bytes: u64,
    pub count: usize,
    /// In the order of [`Facts::labels`].
    pub labels: Vec<u64>,
}

impl From<Tally> for Amount {
    fn from(tally: Tally) -> Self {
        Self { bytes: tally.bytes, count: tally.count, labels: tally.label_bytes }
    }
}

/// A line of code or a layer type.
#[derive(Clone, Debug, Serialize)]
pub struct Place {
    pub key: String,
    pub name: String,
    /// For a line of Python.
    pub function: Option<String>,
    pub file: Option<String>,
    /// A line that stands in because its stack has none of the user's.
    pub is_library: bool,
}

impl Place {
    fn new(device: DeviceView, group: &Group) -> Self {
        let text = group
            .frame
            .map(|frame| device.analysis.snapshot.stacks.text(frame))
            .filter(|text| text.is_python());
        Self {
            key: group.key.clone(),
            name: group.name.clone(),
            function: text.map(|text| text.name.to_owned()),
            file: text.map(|text| text.file.to_owned()),
            is_library: group.frame.is_some_and(|frame| device.analysis.code.origin(frame) != Origin::Own),
        }
    }
}

/// One page of a long table.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Paging {
    /// Counted from 1.
    pub page: usize,
    pub pages: usize,
    pub page_size: usize,
    pub rows: usize,
}

impl Paging {
    fn cut<T>(rows: &[T], page: usize, page_size: usize) -> (Self, &[T]) {
        let pages = rows.len().div_ceil(page_size).max(1);
        let page = page.clamp(1, pages);
        (
            Self { page, pages, page_size, rows: rows.len() },
            rows.chunks(page_size).nth(page - 1).unwrap_or_default(),
        )
    }
}

/// The blocks at the cursor that pass the search.
fn found_at_cursor(device: DeviceView, view: &View) -> Vec<AllocationId> {
    view.search().matcher(device).keep(device, device.timeline.alive_at(view.cursor(device)))
}

/// Such as `backward, step 2`.
fn when(device: DeviceView, moment: Moment) -> Option<String> {
    let phase = match device.classification.phases.at(moment)?.phase {
        Phase::Optimizer => "optimizer",
        phase => phase.title(),
    };
    let step = device.classification.step_at(moment).map(|step| format!(", step {}", step.number));
    Some(format!("{phase}{}", step.unwrap_or_default()))
}
