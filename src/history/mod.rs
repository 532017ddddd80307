//! A job's history: the peak of each of its uploads, and where that jumps.
//!
//! Each upload is held against the latest one before it that measured a whole peak in the same way. So the fall
//! into an OOM is no saving, the recovery from it no growth, and a dry run is held only against dry runs.

#[cfg(test)]
mod tests;
mod words;

use foldhash::HashSet;
use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::compare::{Change, Difference};
use crate::model::reaches;
pub use words::short_commit;

/// A jump changes the peak by at least this share…
const JUMP_SHARE: f64 = 0.02;
/// …and by more than this many times the job's median change, which ragged batches raise.
const JUMP_MEDIANS: u64 = 4;
/// With fewer changes than this, their median may itself be a jump.
const CHANGES_FOR_A_MEDIAN: usize = 10;

/// What one upload measured. The catalogue stores it, so a missing key reads as its default.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Measurement {
    pub commit: Option<String>,
    /// For a run, that of its fullest rank.
    pub peak_bytes: u64,
    pub peak_reserved_bytes: u64,
    #[schema(value_type = std::collections::BTreeMap<String, u64>)]
    pub peak_categories: IndexMap<String, u64>,
    /// How many snapshots it has.
    pub ranks: u64,
    /// Whether an OOM ended the work of any rank, so that the job needs more than this peak.
    pub is_cut_short: bool,
    /// Whether it is a run that lacks a rank, which may be the fullest.
    pub is_incomplete: bool,
    /// Whether it has no step while other uploads of the job have, so that it most likely failed at its start.
    pub is_stepless: bool,
    pub is_dry_run: bool,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Point {
    /// Of the snapshot or the run.
    pub id: String,
    /// Of the snapshot that the figures are from. It is `null` once that has expired.
    pub snapshot_id: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[serde(flatten)]
    pub measured: Measurement,
    /// Whether an earlier point has the same file and commit. Then it takes no part in jumps.
    pub is_repeat: bool,
    /// The index in `points` of the one that it is held against.
    pub previous: Option<usize>,
    /// Its peak less that of `previous`.
    pub change_bytes: Option<i64>,
    pub is_jump: bool,
    #[serde(skip)]
    pub file_hash: String,
    /// The version and rules that told its categories apart.
    #[serde(skip)]
    pub classifier: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct History {
    pub name: String,
    /// One for each listed upload, the oldest first.
    pub points: Vec<Point>,
}

impl Measurement {
    /// Whether the job may need more than its peak.
    pub fn is_lower_bound(&self) -> bool {
        self.is_cut_short || self.is_incomplete || self.is_stepless
    }
}

impl Point {
    pub fn is_lower_bound(&self) -> bool {
        self.measured.is_lower_bound()
    }

    /// Whether it calls for a look.
    pub fn stands_out(&self) -> bool {
        self.is_jump || self.measured.is_cut_short
    }

    /// None where that would mislead: a lower bound below the previous peak shows nothing.
    pub fn change(&self) -> Option<Change> {
        self.change_bytes.filter(|&bytes| bytes > 0 || !self.is_lower_bound()).map(Change)
    }
}

impl History {
    /// None without a point. It works out how each differs from those before it.
    pub fn new(name: String, mut points: Vec<Point>) -> Option<Self> {
        points.sort_by(|one, other| (one.created_at, &one.id).cmp(&(other.created_at, &other.id)));
        if points.iter().all(|point| point.measured.is_stepless) {
            points.iter_mut().for_each(|point| point.measured.is_stepless = false);
        }
        link(&mut points);
        let noise_bytes = median_change(&points).saturating_mul(JUMP_MEDIANS);
        for index in 0..points.len() {
            if let (Some(previous), Some(change)) = (points[index].previous, points[index].change()) {
                let bytes = change.0.unsigned_abs();
                points[index].is_jump =
                    bytes > noise_bytes && reaches(bytes, JUMP_SHARE, points[previous].measured.peak_bytes);
            }
        }
        (!points.is_empty()).then_some(Self { name, points })
    }

    /// The point to open on: the last one if it ran out of memory, else the latest jump, else the last one.
    pub fn news(&self) -> usize {
        let last = self.points.len() - 1;
        let jump = self.points.iter().rposition(|point| point.is_jump);
        jump.filter(|_| !self.points[last].measured.is_cut_short).unwrap_or(last)
    }

    /// The point's categories, after those of the one that it is held against if it has one.
    pub fn categories(&self, index: usize) -> Vec<Difference> {
        let sides = self.points[index].previous.into_iter().chain([index]);
        Difference::of_peaks(&Vec::from_iter(sides.map(|side| &self.points[side].measured.peak_categories)))
    }
}

fn link(points: &mut [Point]) {
    let mut seen = HashSet::default();
    let (mut latest_real, mut latest_dry) = (None, None);
    for (index, point) in points.iter_mut().enumerate() {
        point.is_repeat = !seen.insert((point.file_hash.clone(), point.measured.commit.clone()));
        if point.is_repeat {
            continue;
        }
        let latest = if point.measured.is_dry_run { &mut latest_dry } else { &mut latest_real };
        if let Some((previous, peak_bytes)) = *latest {
            point.previous = Some(previous);
            point.change_bytes = Some(Change::between(peak_bytes, point.measured.peak_bytes).0);
        }
        if !point.is_lower_bound() {
            *latest = Some((index, point.measured.peak_bytes));
        }
    }
}

fn median_change(points: &[Point]) -> u64 {
    let whole = points.iter().filter(|point| !point.is_lower_bound());
    let mut changes: Vec<_> = whole.filter_map(|point| point.change_bytes).map(i64::unsigned_abs).collect();
    changes.sort_unstable();
    if changes.len() < CHANGES_FOR_A_MEDIAN { 0 } else { changes[changes.len() / 2] }
}
