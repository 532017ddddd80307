//! What several panels are made of.

use serde::Serialize;

use crate::analysis::{DeviceView, Tally};
use crate::explore::groups::Group;
use crate::stacks::Origin;

/// The rows of a table that is not paged. The rest are added up in one.
pub const MAX_ROWS: usize = 300;

/// A [`Tally`] as the page reads it.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Amount {
    bytes: u64,
    count: usize,
    /// In the order of the page's list of labels.
    labels: Vec<u64>,
}

impl From<Tally> for Amount {
    fn from(tally: Tally) -> Self {
        Self { bytes: tally.bytes, count: tally.count, labels: tally.label_bytes.into_vec() }
    }
}

/// A line of code, or another group.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Place {
    pub key: String,
    pub name: String,
    /// For a line of Python.
    pub function: Option<String>,
    pub file: Option<String>,
    /// Its text, where the file has it.
    pub source: Option<String>,
    /// A line that stands in because its stack has none of the user's.
    pub is_library: bool,
}

impl Place {
    pub fn new(device: DeviceView, group: &Group) -> Self {
        let text = group.frame.map(|frame| device.analysis.snapshot.stacks.text(frame));
        let text = text.filter(|text| text.is_python());
        Self {
            key: group.key.clone(),
            name: group.name.clone(),
            function: text.map(|text| text.name.to_owned()),
            file: text.map(|text| text.file.to_owned()),
            source: text.and_then(|text| device.analysis.snapshot.source_line(text)).map(str::to_owned),
            is_library: group.frame.is_some_and(|frame| device.analysis.code.origin(frame) != Origin::Own),
        }
    }
}

/// One page of a long table.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Paging {
    /// Counted from 1.
    page: usize,
    pages: usize,
    page_size: usize,
    rows: usize,
}

impl Paging {
    pub fn cut<T>(rows: &[T], page: usize, page_size: usize) -> (Self, &[T]) {
        Self::cut_from_first(rows, rows.len(), page, page_size)
    }

    /// For a table of `count` rows, of which only those up to the page are at hand.
    pub fn cut_from_first<T>(rows: &[T], count: usize, page: usize, page_size: usize) -> (Self, &[T]) {
        let pages = count.div_ceil(page_size).max(1);
        let page = page.clamp(1, pages);
        let shown = rows.chunks(page_size).nth(page - 1).unwrap_or_default();
        (Self { page, pages, page_size, rows: count }, shown)
    }
}
