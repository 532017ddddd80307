//! Requested bytes split into the bands of a stacked chart, at any moment.
//!
//! The split is saved every few changes, and a query replays the rest.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Timeline;
use crate::column::{Column, Held, held_by};
use crate::model::{AllocationId, Id, Moment};

/// A query replays up to this many changes, and the checkpoints take a few bytes for each allocation.
const CHANGES_PER_CHECKPOINT: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
pub struct Bands {
    count: usize,
    band_of: Column<u16>,
    /// `count` levels for each checkpoint.
    checkpoints: Column<u64>,
}

impl Bands {
    /// `band_of` gives each allocation one of `count` bands.
    pub fn new(timeline: &Timeline, count: usize, band_of: impl Fn(AllocationId) -> usize) -> Self {
        let band_of = timeline.ids().map(|id| band_of(id) as u16).collect();
        let bands = Self { count, band_of, checkpoints: Column::default() };
        let mut checkpoints =
            Vec::with_capacity((timeline.changes.len() / CHANGES_PER_CHECKPOINT + 1) * count);
        let mut levels = vec![0; count];
        for id in timeline.alive_at(Moment::START) {
            levels[usize::from(bands.band_of[id.index()])] += timeline[id].size_bytes;
        }
        for first in (0..=timeline.changes.len()).step_by(CHANGES_PER_CHECKPOINT) {
            checkpoints.extend(&levels);
            let end = (first + CHANGES_PER_CHECKPOINT).min(timeline.changes.len());
            bands.replay(timeline, first..end, &mut levels);
        }
        Self { checkpoints: checkpoints.into(), ..bands }
    }

    pub fn at(&self, timeline: &Timeline, moment: Moment) -> Vec<u64> {
        let changes = timeline.requested.changes_by(moment);
        let checkpoint = changes / CHANGES_PER_CHECKPOINT;
        let mut levels = self.checkpoints[checkpoint * self.count..][..self.count].to_vec();
        self.replay(timeline, checkpoint * CHANGES_PER_CHECKPOINT..changes, &mut levels);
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
