//! One device's memory over time: every allocation's and segment's life, and the levels they add up to.
//!
//! Queries cost the logarithm of the trace's length plus the size of their answer, so a view of ten
//! million events is as quick as one of a hundred thousand.

mod allocation;
mod bands;
mod block_sizes;
mod directory;
mod faults;
mod level;
mod lives;
mod pairing;
mod pyramid;
mod remarks;
mod segments;
#[cfg(test)]
pub mod sketch;
#[cfg(test)]
mod tests;

use std::ops::{Index, Range, RangeInclusive};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

pub use allocation::Allocation;
pub use bands::Bands;
pub use directory::Directory;
pub use level::{Level, Peak};
use lives::Lives;
pub use pyramid::Pyramid;
pub use segments::SegmentLife;

use crate::column::fields::once;
use crate::column::{Column, Held, held_by};
use crate::interrupt::checkpoint;
use crate::model::{Action, AllocationId, DetailsId, Device, EventId, Id, Moment, Snapshot, StackId, Step};
use crate::parallel::beside;

/// One device as it was recorded: what the file says about it, and the timeline that follows from that.
#[derive(Clone, Copy, Debug)]
pub struct Trace<'a> {
    pub snapshot: &'a Snapshot,
    pub device: &'a Device,
    pub timeline: &'a Timeline,
}

impl Trace<'_> {
    /// Those of its first event, and of each `annotate` entry about it.
    pub fn details_of(self, id: AllocationId) -> impl Iterator<Item = DetailsId> {
        let remarks = &self.timeline.remarks;
        let own = remarks[remarks.partition_point(|&(other, _)| other < id)..].iter();
        let own = own.take_while(move |&&(other, _)| other == id);
        let later = own.map(move |(_, event)| self.device.events.details[event.index()]);
        std::iter::once(self.timeline[id].details).chain(later)
    }

    /// Where an allocation's owner let go of it.
    pub fn free_stack(self, allocation: &Allocation) -> StackId {
        allocation.released.event().map_or(StackId::EMPTY, |event| self.device.events.stack[event.index()])
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Timeline {
    /// In order of birth.
    pub allocations: Column<Allocation>,
    /// In order of birth.
    pub segments: Vec<SegmentLife>,
    /// What tensors asked for, from `alloc` to `free_completed`. The peak is this level's.
    pub requested: Level,
    #[serde(with = "once")]
    allocated: OnceLock<Level>,
    #[serde(with = "once")]
    allocated_peak_and_end: OnceLock<(u64, u64)>,
    /// Whole segments: `torch.cuda.memory_reserved()`.
    pub reserved: Level,
    /// The requests that failed, in order.
    pub ooms: Vec<EventId>,
    /// The moment of the dump.
    pub end: Moment,
    /// Whole sentences on where the trace contradicts itself or the final state.
    pub warnings: Vec<String>,
    has_history: bool,
    has_reserved: bool,
    /// The allocation that is born or dies at each change of `requested`.
    changes: Column<AllocationId>,
    deaths: Pyramid<Moment>,
    /// The `annotate` entries, by the allocation that each is about.
    remarks: Vec<(AllocationId, EventId)>,
}

impl Timeline {
    pub fn new(snapshot: &Snapshot, device: &Device) -> Self {
        let end = device.events.end();
        let Lives { mut allocations, segments, reserved, warnings, has_history, has_reserved } =
            Lives::new(snapshot, device);
        allocations.shrink_to_fit();
        checkpoint();
        let mut changes = Vec::with_capacity(2 * allocations.len());
        let extent = |block: &Allocation| (block.died, block.size_bytes);
        let (block_bytes, (requested, deaths, remarks)) = beside(
            || block_sizes::find(snapshot, device, &allocations, &segments),
            || {
                let requested = Level::of_allocations(&allocations, end, extent, |id| changes.push(id));
                let deaths = Pyramid::new(allocations.iter().map(|allocation| allocation.died).collect());
                (requested, deaths, remarks::find(device, &allocations))
            },
        );
        allocations.iter_mut().zip(block_bytes).for_each(|(block, bytes)| block.block_bytes = bytes);
        changes.shrink_to_fit();
        Self {
            remarks,
            allocations: allocations.into(),
            segments,
            requested,
            allocated: OnceLock::new(),
            allocated_peak_and_end: OnceLock::new(),
            reserved,
            ooms: device.events.of_kind(&[Action::Oom]).collect(),
            end,
            warnings,
            has_history,
            has_reserved,
            changes: changes.into(),
            deaths,
        }
    }

    /// Whole blocks, from `alloc` to `free_requested`: `torch.cuda.memory_allocated()`.
    pub fn allocated(&self) -> &Level {
        self.allocated.get_or_init(|| Level::of_allocations(&self.allocations, self.end, as_allocated, drop))
    }

    /// The peak of [`Self::allocated`] and its last value. A report needs no more of that level, and so saves its memory.
    pub fn allocated_peak_and_end(&self) -> (u64, u64) {
        *self.allocated_peak_and_end.get_or_init(|| {
            let (mut peak, mut last) = (0, 0);
            level::walk(&self.allocations, self.end, as_allocated, |_, _, bytes| {
                (peak, last) = (peak.max(bytes), bytes)
            });
            (peak, last)
        })
    }

    /// The most requested bytes alive at once, at the first moment when they are.
    pub fn peak(&self) -> Peak {
        self.requested.peak()
    }

    /// False for a file with segments alone, with the one event that `enabled="state"` leaves, or with
    /// a trace that lacks too much to give levels. The timeline then holds the state at the dump.
    pub fn has_history(&self) -> bool {
        self.has_history
    }

    /// False where the format states no reserved bytes, or the trace lacks entries for segments.
    /// `reserved` is then 0 up to the dump.
    pub fn has_reserved(&self) -> bool {
        self.has_reserved
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = AllocationId> + ExactSizeIterator + use<> {
        (0..self.allocations.len()).map(AllocationId::new)
    }

    /// Oldest first.
    pub fn alive_at(&self, moment: Moment) -> Vec<AllocationId> {
        self.alive_during(moment..=moment)
    }

    /// Those that are alive at one or more of the moments, oldest first.
    pub fn alive_during(&self, moments: RangeInclusive<Moment>) -> Vec<AllocationId> {
        self.outliving(0..self.born_by(*moments.end()), *moments.start())
    }

    /// Those of [`Self::born_between`] that are still alive at `later`, oldest first.
    pub fn survivors(&self, start: Moment, end: Moment, later: Moment) -> Vec<AllocationId> {
        self.outliving(self.born_by(start)..self.born_by(end), later)
    }

    /// Those that the events between two moments allocate.
    pub fn born_between(
        &self,
        start: Moment,
        end: Moment,
    ) -> impl DoubleEndedIterator<Item = AllocationId> + Clone + use<> {
        (self.born_by(start)..self.born_by(end)).map(AllocationId::new)
    }

    /// Every birth and death in order, with its moment.
    pub fn changes(&self) -> impl Iterator<Item = (Moment, AllocationId)> {
        self.changes_between(Moment::START, self.end)
    }

    /// The births and deaths that the events between two moments cause.
    pub fn changes_between(
        &self,
        start: Moment,
        end: Moment,
    ) -> impl Iterator<Item = (Moment, AllocationId)> {
        let changes = self.requested.changes_by(start)..self.requested.changes_by(end);
        changes.map(|change| (self.requested.change_moments()[change], self.changes[change]))
    }

    /// The highest level that one of a step's events leads to.
    pub fn peak_of(&self, step: Step) -> Peak {
        self.requested.peak_in(step.start.next().min(step.end)..=step.end)
    }

    /// The requested bytes of some of the allocations, over time.
    pub fn level_of(&self, includes: impl Fn(AllocationId) -> bool) -> Level {
        self.level_by(|id| if includes(id) { self[id].size_bytes } else { 0 })
    }

    /// The level over time, if each allocation counts for the bytes that it is given.
    pub fn level_by(&self, bytes_of: impl Fn(AllocationId) -> u64) -> Level {
        let at_start = self.alive_at(Moment::START).into_iter().map(|id| (Moment::START, id));
        let changes = at_start.chain(self.changes()).map(|(moment, id)| (moment, id, bytes_of(id)));
        Level::from_steps(changes.filter(|&(.., bytes)| bytes > 0).scan(
            0_u64,
            |level, (moment, id, bytes)| {
                *level = if self[id].born == moment {
                    level.saturating_add(bytes)
                } else {
                    level.saturating_sub(bytes)
                };
                Some((moment, *level))
            },
        ))
    }

    /// What the allocations requested in all.
    pub fn bytes_of(&self, ids: &[AllocationId]) -> u64 {
        ids.iter().map(|&id| self[id].size_bytes).sum()
    }

    fn outliving(&self, indices: Range<usize>, moment: Moment) -> Vec<AllocationId> {
        self.deaths.all_above(indices, moment)
    }

    fn born_by(&self, moment: Moment) -> usize {
        self.allocations.partition_point(|allocation| allocation.born <= moment)
    }
}

/// Until when PyTorch counts a block as allocated, and with how many bytes.
fn as_allocated(block: &Allocation) -> (Moment, u64) {
    (block.released, block.block_bytes)
}

impl Index<AllocationId> for Timeline {
    type Output = Allocation;

    fn index(&self, id: AllocationId) -> &Allocation {
        &self.allocations[id.index()]
    }
}

impl Held for Timeline {
    fn held_bytes(&self) -> u64 {
        held_by(&[
            &self.allocations,
            &self.segments,
            &self.requested,
            &self.allocated,
            &self.reserved,
            &self.ooms,
            &self.changes,
            &self.deaths,
            &self.remarks,
        ])
    }
}
