//! A number of bytes over time, stored only where it changes.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{Allocation, Directory, Pyramid};
use crate::column::{Column, Held, held_by};
use crate::model::{AllocationId, Id, Moment};

/// In place of an `Option`, which would double the size of a slot for each event.
const NOBODY: AllocationId = AllocationId(u32::MAX);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peak {
    pub moment: Moment,
    pub bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Level {
    /// In order, beginning with the start. Of several steps at one moment the last holds.
    moments: Column<Moment>,
    directory: Directory,
    bytes: Pyramid<u64>,
}

impl Level {
    /// From `(moment, level from then on)` in order. It is 0 before the first.
    pub fn from_steps(steps: impl IntoIterator<Item = (Moment, u64)>) -> Self {
        let (moments, bytes) = std::iter::once((Moment::START, 0)).chain(steps).unzip();
        Self::new(moments, bytes)
    }

    fn new(mut moments: Vec<Moment>, mut bytes: Vec<u64>) -> Self {
        moments.shrink_to_fit();
        bytes.shrink_to_fit();
        Self {
            directory: Directory::new(&moments[1..], |moment| moment.0.into()),
            moments: moments.into(),
            bytes: Pyramid::new(bytes),
        }
    }

    /// The sum over allocations, each counting for the bytes and up to the moment that `extent` gives.
    /// `note` gets the allocation behind each change.
    pub(super) fn of_allocations(
        allocations: &[Allocation],
        end: Moment,
        extent: impl Fn(&Allocation) -> (Moment, u64),
        mut note: impl FnMut(AllocationId),
    ) -> Self {
        let most_steps = 2 * allocations.len() + 1;
        let (mut moments, mut levels) = (Vec::with_capacity(most_steps), Vec::with_capacity(most_steps));
        walk(allocations, end, extent, |moment, cause, level| {
            moments.push(moment);
            levels.push(level);
            cause.into_iter().for_each(&mut note);
        });
        Self::new(moments, levels)
    }

    pub fn at(&self, moment: Moment) -> u64 {
        self.bytes.values()[self.changes_by(moment)]
    }

    /// The highest level of all, at the first moment that has it.
    pub fn peak(&self) -> Peak {
        self.peak_in(Moment::START..=Moment::NEVER)
    }

    /// The highest level among the moments, at the first of them that has it.
    pub fn peak_in(&self, moments: RangeInclusive<Moment>) -> Peak {
        let first = self.changes_by(*moments.start());
        let best = self.bytes.first_max(first..self.changes_by(*moments.end()) + 1).unwrap_or(first);
        Peak { moment: self.moments[best].max(*moments.start()), bytes: self.bytes.values()[best] }
    }

    /// How many changes have happened by then.
    pub(super) fn changes_by(&self, moment: Moment) -> usize {
        self.directory.partition_point(self.change_moments(), moment.0.into(), |&change| change <= moment)
    }

    /// What a change adds to the level; a fall wraps around.
    pub(super) fn step_of(&self, change: usize) -> u64 {
        self.bytes.values()[change + 1].wrapping_sub(self.bytes.values()[change])
    }

    pub(super) fn change_moments(&self) -> &[Moment] {
        &self.moments[1..]
    }
}

impl Held for Level {
    fn held_bytes(&self) -> u64 {
        held_by(&[&self.moments, &self.directory, &self.bytes])
    }
}

/// Visits the steps of [`Level::of_allocations`]: the level at the start, then each change with its cause.
pub(super) fn walk(
    allocations: &[Allocation],
    end: Moment,
    extent: impl Fn(&Allocation) -> (Moment, u64),
    mut visit: impl FnMut(Moment, Option<AllocationId>, u64),
) {
    let (old, traced) = allocations.split_at(allocations.partition_point(Allocation::is_older_than_trace));
    let counted = old.iter().map(&extent).filter(|&(until, _)| until > Moment::START);
    let mut level = counted.map(|(_, bytes)| bytes).sum();
    visit(Moment::START, None, level);
    let mut unborn = (old.len()..).zip(traced).peekable();
    for (moment, ended) in (0..).map(Moment).zip(endings(allocations, end, |block| extent(block).0)) {
        if ended != NOBODY {
            level -= extent(&allocations[ended.index()]).1;
            visit(moment, Some(ended), level);
        }
        if let Some((index, born)) = unborn.next_if(|(_, next)| next.born == moment) {
            level += extent(born).1;
            visit(moment, Some(AllocationId::new(index)), level);
        }
    }
}

/// The allocation that ends at each moment. An event ends at most one, so this sorts them.
fn endings(
    allocations: &[Allocation],
    end: Moment,
    until: impl Fn(&Allocation) -> Moment,
) -> Vec<AllocationId> {
    let mut slots = vec![NOBODY; end.index() + 1];
    for (index, allocation) in allocations.iter().enumerate() {
        let until = until(allocation);
        if allocation.born < until && until <= end {
            slots[until.index()] = AllocationId::new(index);
        }
    }
    slots
}
