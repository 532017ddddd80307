//! The layout of a job's chart: a stacked column for each upload. Places are in percent of the chart's box.

use std::cmp::Reverse;

use indexmap::IndexMap;

use crate::explore::ticks;
use crate::history::History;
use crate::server::widgets::bar::{Bar, Part};

/// Beyond this, one column stands for several uploads in a row.
const MOST_COLUMNS: usize = 200;
/// A young job leaves room for the uploads to come.
const FEWEST_SLOTS: usize = 12;
/// Of its slot. Slots that are narrower than `NARROWEST_GAPPED` are filled, since their gaps would flicker.
const BAR_SHARE: f64 = 0.8;
const NARROWEST_GAPPED: f64 = 1.5;
/// The room that a commit or a size needs beside the next.
const LABEL_WIDTH: f64 = 8.0;
const MOST_TICKS: i32 = 5;
/// Leaves room for a jump's mark and size above the highest column.
const HEADROOM: f64 = 1.15;

pub struct Chart {
    pub columns: Vec<Column>,
    pub legend: Vec<Part>,
    pub uploads_per_column: usize,
    pub slot_width: f64,
    highest_bytes: u64,
}

pub struct Column {
    /// Of the point that it shows.
    pub index: usize,
    pub middle: f64,
    pub bar: Bar,
    /// Whether there is room for its commit below it, and for its change above it.
    pub has_label: bool,
    /// Whether it is no whole peak on a GPU, or no new one.
    pub is_pale: bool,
}

impl Chart {
    pub fn new(history: &History, chosen: usize) -> Self {
        let points = &history.points;
        let uploads_per_column = points.len().div_ceil(MOST_COLUMNS);
        let interest = |index: usize| {
            let point = &points[index];
            let jump_bytes = point.change_bytes.filter(|_| point.is_jump).map(i64::unsigned_abs);
            (index == chosen, jump_bytes, point.measured.is_cut_short)
        };
        let indices = Vec::from_iter(0..points.len());
        let shown = indices.chunks(uploads_per_column).filter_map(|group| {
            group.iter().copied().max_by_key(|&index| (interest(index), points[index].measured.peak_bytes))
        });
        let shown: Vec<usize> = shown.collect();
        let slot_width = 100.0 / shown.len().max(FEWEST_SLOTS) as f64;
        let peaks = || shown.iter().map(|&index| &points[index].measured.peak_categories);
        // Each bar has all keys, so that a team's label keeps its colour from column to column.
        let keys: IndexMap<String, u64> = peaks().flatten().map(|(key, _)| (key.clone(), 0)).collect();
        let column = |(place, (&index, peak)): (usize, (&usize, &IndexMap<String, u64>))| Column {
            index,
            middle: slot_width * (place as f64 + 0.5),
            bar: Bar::new(&keys.clone().into_iter().chain(peak.clone()).collect(), 0),
            has_label: false,
            is_pale: points[index].is_lower_bound()
                || points[index].is_repeat
                || points[index].measured.is_dry_run,
        };
        let mut columns: Vec<_> = shown.iter().zip(peaks()).enumerate().map(column).collect();
        place_labels(&mut columns, interest);
        let highest_bytes = columns.iter().map(|column| column.bar.total_bytes()).max().unwrap_or(0).max(1);
        Self { legend: Bar::legend(peaks()), columns, uploads_per_column, slot_width, highest_bytes }
    }

    pub fn bar_width(&self) -> f64 {
        self.slot_width * if self.slot_width < NARROWEST_GAPPED { 1.0 } else { BAR_SHARE }
    }

    pub fn height(&self, bytes: u64) -> f64 {
        100.0 * bytes as f64 / (HEADROOM * self.highest_bytes as f64)
    }

    /// From the top.
    pub fn depth(&self, bytes: u64) -> f64 {
        100.0 - self.height(bytes)
    }

    pub fn has_pale_columns(&self) -> bool {
        self.columns.iter().any(|column| column.is_pale)
    }

    pub fn ticks(&self) -> Vec<(u64, String)> {
        ticks::sizes([0, self.highest_bytes], MOST_TICKS)
    }
}

/// The most interesting columns get theirs first, and the others where there is room left.
fn place_labels<Interest: Ord>(columns: &mut [Column], interest: impl Fn(usize) -> Interest) {
    let mut by_interest: Vec<_> = columns.iter_mut().collect();
    by_interest.sort_by_key(|column| Reverse(interest(column.index)));
    let mut taken: Vec<f64> = Vec::new();
    for column in by_interest {
        column.has_label = taken.iter().all(|middle| (middle - column.middle).abs() >= LABEL_WIDTH);
        taken.extend(column.has_label.then_some(column.middle));
    }
}

impl Column {
    /// A label at the chart's edge must not stick out of it.
    pub fn text_anchor(&self) -> &'static str {
        match self.middle {
            middle if middle < LABEL_WIDTH / 4.0 => "start",
            middle if middle > 100.0 - LABEL_WIDTH / 4.0 => "end",
            _ => "middle",
        }
    }
}
