//! Everything that is known about one device before any reasoning.

use super::code::Code;
use super::frameworks;
use super::reading::{Reading, Readings};
use crate::model::{Action, Device, FrameId, Id, Phase, Phases, Snapshot, StackId};
use crate::timeline::{Allocation, Timeline};

/// The model's shape shows in the first few passes, so those are all that is searched for it.
pub const PASSES_EXAMINED: usize = 16;
/// A loss, a norm or a step count: one number.
pub const LARGEST_SCALAR_BYTES: u64 = 8;

pub struct Evidence<'a> {
    pub snapshot: &'a Snapshot,
    pub device: &'a Device,
    pub timeline: &'a Timeline,
    code: &'a Code,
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
        code: &'a Code,
        readings: &'a Readings,
    ) -> Self {
        let events = &device.events;
        let has_stacks =
            events.of_kind(&[Action::Alloc]).any(|id| readings.of(events.stack[id.index()]).phase.is_some());
        let free = if events.has_any(&[Action::FreeRequested]) {
            Action::FreeRequested
        } else {
            Action::FreeCompleted
        };
        let mut evidence =
            Self { snapshot, device, timeline, code, readings, has_stacks, telling_free: Some(free) };
        let mut freed = timeline
            .allocations
            .iter()
            .filter(|block| !block.is_older_than_trace() && !block.survives())
            .peekable();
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

    /// The line that stands for its stack.
    pub fn site(&self, allocation: &Allocation) -> Option<FrameId> {
        self.code.site(allocation.stack)
    }

    /// A fused optimizer allocates nothing, and shows only as an annotation.
    pub fn has_optimizer(&self, phases: &Phases) -> bool {
        phases.has(Phase::Optimizer) || self.annotated_optimizer().is_some()
    }

    /// How many tensors the optimizer keeps per parameter at most, if its name says.
    pub fn named_states(&self) -> Option<usize> {
        self.annotated_optimizer().and_then(frameworks::states_of_optimizer).or(self.readings.named_states)
    }

    /// An optimizer that we do not know is taken for a relative of Adam.
    pub fn most_states(&self) -> usize {
        self.named_states().unwrap_or(2)
    }

    fn annotated_optimizer(&self) -> Option<&str> {
        let mut names =
            self.device.annotations.iter().map(|annotation| &self.snapshot.stacks.strings[annotation.name]);
        names.find_map(|name| name.strip_prefix(frameworks::OPTIMIZER_ANNOTATION))
    }

    pub fn free_stack(&self, allocation: &Allocation) -> StackId {
        allocation.released.event().map_or(StackId::EMPTY, |event| self.device.events.stack[event.index()])
    }
}
