//! Requested bytes split into the bands of a stacked chart, at any moment.
//!
//! The split is saved every few changes, and a query replays the rest.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Timeline;
use crate::column::{Column, Held, held_by};
use crate::interrupt;
use crate::model::{AllocationId, Id, Moment};

/// A query replays up to this many changes, and the checkpoints take a few bytes for each allocation.
const FEWEST_CHANGES_PER_CHECKPOINT: usize = 64;
/// In a longer trace they lie further apart, since a device keeps several sets of bands in memory.
const MOST_CHECKPOINTS: usize = 100_000;

#[derive(Debug, Serialize, Deserialize)]
pub struct Bands {
    count: usize,
    changes_per_checkpoint: usize,
    band_of: Column<u16>,
    /// `count` levels for each checkpoint.
    checkpoints: Column<u64>,
}

impl Bands {
    /// `band_of` gives each allocation one of `count` bands.
    pub fn new(timeline: &Timeline, count: usize, band_of: impl Fn(AllocationId) -> usize) -> Self {
        let band_of = timeline.ids().map(|id| band_of(id) as u16).collect();
        let change_count = timeline.changes.len();
        let changes_per_checkpoint = FEWEST_CHANGES_PER_CHECKPOINT.max(change_count / MOST_CHECKPOINTS);
        let bands = Self { count, changes_per_checkpoint, band_of, checkpoints: Column::default() };
        let mut checkpoints = Vec::with_capacity((change_count / changes_per_checkpoint + 1) * count);
        let mut levels = vec![0; count];
        for id in timeline.alive_at(Moment::START) {
            levels[usize::from(bands.band_of[id.index()])] += timeline[id].size_bytes;
        }
        for first in (0..=change_count).step_by(changes_per_checkpoint) {
            interrupt::checkpoint();
            checkpoints.extend(&levels);
            let end = (first + changes_per_checkpoint).min(change_count);
            bands.replay(timeline, first..end, &mut levels);
        }
        Self { checkpoints: checkpoints.into(), ..bands }
    }

    pub fn at(&self, timeline: &Timeline, moment: Moment) -> Vec<u64> {
        let changes = timeline.requested.changes_by(moment);
        let checkpoint = changes / self.changes_per_checkpoint;
        let mut levels = self.checkpoints[checkpoint * self.count..][..self.count].to_vec();
        self.replay(timeline, checkpoint * self.changes_per_checkpoint..changes, &mut levels);
        levels
    }

    fn replay(&self, timeline: &Timeline, changes: Range<usize>, levels: &mut [u64]) {
        for change in changes {
            let id = timeline.changes[change];
            let level = &mut levels[usize::from(self.band_of[id.index()])];
            *level = level.wrapping_add(timeline.requested.step_of(change));
        }
    }
}

impl Held for Bands {
    fn held_bytes(&self) -> u64 {
        held_by(&[&self.band_of, &self.checkpoints])
    }
}
