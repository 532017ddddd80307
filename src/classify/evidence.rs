//! Everything that the classifier's stages know about one device before they reason.

use super::reading::{Reading, Readings};
use crate::model::{Action, Device, Id, Snapshot, StackId};
use crate::timeline::{Allocation, Timeline};

pub(super) struct Evidence<'a> {
    pub snapshot: &'a Snapshot,
    pub device: &'a Device,
    pub timeline: &'a Timeline,
    pub readings: &'a Readings,
    /// Whether any `alloc` entry has a stack.
    pub has_stacks: bool,
    /// The action whose stack says where a block was freed. None under `context="alloc"`, where
    /// frees repeat the stack of the allocation.
    pub telling_free: Option<Action>,
}

impl<'a> Evidence<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        device: &'a Device,
        timeline: &'a Timeline,
        readings: &'a Readings,
    ) -> Self {
        let events = &device.events;
        let has_stacks =
            events.of_kind(&[Action::Alloc]).any(|id| readings.of(events.stack[id.index()]).phase.is_some());
        let free = if events.action.contains(&Action::FreeRequested) {
            Action::FreeRequested
        } else {
            Action::FreeCompleted
        };
        let mut evidence =
            Self { snapshot, device, timeline, readings, has_stacks, telling_free: Some(free) };
        let mut freed =
            timeline.allocations.iter().filter(|a| !a.is_older_than_trace() && !a.survives()).peekable();
        if freed.peek().is_some()
            && freed.all(|allocation| evidence.free_stack(allocation) == allocation.stack)
        {
            evidence.telling_free = None;
        }
        evidence
    }

    /// What the stack of its allocation says.
    pub fn birth(&self, allocation: &Allocation) -> Reading {
        let repeats_birth = allocation.stack == StackId::EMPTY && self.telling_free.is_none();
        self.readings.of(if repeats_birth { self.free_stack(allocation) } else { allocation.stack })
    }

    /// What the stack of its free says.
    pub fn death(&self, allocation: &Allocation) -> Reading {
        self.telling_free.map(|_| self.readings.of(self.free_stack(allocation))).unwrap_or_default()
    }

    fn free_stack(&self, allocation: &Allocation) -> StackId {
        allocation.released.event().map_or(StackId::EMPTY, |event| self.device.events.stack[event.index()])
    }
}
