//! Everything that is known about one device before any reasoning.

use serde::{Deserialize, Serialize};

use super::teardown;
use crate::model::{Action, Category, Id, Moment, Phase, StackId};
use crate::stacks::{self, Code, OptimizerFamily, Reading};
use crate::timeline::{Allocation, Trace};

/// The model's sizes show in the first few passes, so those are all that is searched for them.
pub const PASSES_EXAMINED: usize = 16;
/// A loss, a norm or a step count: one number.
pub const LARGEST_SCALAR_BYTES: u64 = 8;

/// How much of a device's recording has stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StackCoverage {
    Nothing,
    /// Some blocks have one, but no event has one that names a phase, as under `context="state"`.
    Blocks,
    /// The events have them, so the phases are read from names and not guessed from lifetimes.
    Events,
}

pub struct Evidence<'a> {
    pub trace: Trace<'a>,
    pub code: &'a Code,
    pub stacks: StackCoverage,
    /// Before the program frees its model, if it does. Otherwise the dump.
    pub end: Moment,
    /// The action whose stack says where a block was freed. None under `context="alloc"`, where
    /// frees repeat the stack of the allocation.
    pub telling_free: Option<Action>,
    /// A fused optimizer allocates nothing, and shows only as an annotation.
    pub has_annotated_optimizer: bool,
    pub optimizer_family: Option<OptimizerFamily>,
}

impl<'a> Evidence<'a> {
    pub fn new(trace: Trace<'a>, code: &'a Code) -> Self {
        let strings = &trace.snapshot.stacks.strings;
        let annotated = trace
            .device
            .annotations
            .iter()
            .find_map(|range| stacks::stepping_optimizer(&strings[range.name]));
        Self {
            trace,
            code,
            stacks: stack_coverage(trace, code),
            end: teardown::end_of_work(trace.timeline),
            telling_free: telling_free(trace),
            has_annotated_optimizer: annotated.is_some(),
            optimizer_family: annotated.and_then(OptimizerFamily::named).or(code.optimizer()),
        }
    }

    pub fn has_named_phases(&self) -> bool {
        self.stacks == StackCoverage::Events
    }

    pub fn has_teardown(&self) -> bool {
        self.end < self.trace.timeline.end
    }

    /// Whether a block stays for as long as the program works.
    pub fn lasts(&self, allocation: &Allocation) -> bool {
        allocation.died > self.end
    }

    /// The phase of the call that made a block, as the recorder saw it.
    pub fn noted_phase(&self, event: usize) -> Option<Phase> {
        self.trace.snapshot.note(self.trace.device.events.details[event]).phase
    }

    /// The category that the file itself gives a block.
    pub fn stated(&self, allocation: &Allocation) -> Option<Category> {
        let snapshot = self.trace.snapshot;
        snapshot.details[allocation.details].category.or(snapshot.note(allocation.details).category)
    }

    /// What the stack of its allocation says.
    pub fn birth(&self, allocation: &Allocation) -> Reading {
        let repeats_birth = allocation.stack == StackId::EMPTY && self.telling_free.is_none();
        self.code.reading(if repeats_birth { self.trace.free_stack(allocation) } else { allocation.stack })
    }

    /// What the stack of its free says.
    pub fn death(&self, allocation: &Allocation) -> Reading {
        self.telling_free.map(|_| self.code.reading(self.trace.free_stack(allocation))).unwrap_or_default()
    }
}

fn stack_coverage(Trace { device, timeline, .. }: Trace, code: &Code) -> StackCoverage {
    let events = &device.events;
    if events.of_kind(&[Action::Alloc]).any(|id| code.reading(events.stack[id.index()]).phase.is_some()) {
        StackCoverage::Events
    } else if timeline.allocations.iter().any(|allocation| allocation.stack != StackId::EMPTY) {
        StackCoverage::Blocks
    } else {
        StackCoverage::Nothing
    }
}

fn telling_free(trace: Trace) -> Option<Action> {
    let is_freed = |block: &&Allocation| !block.is_older_than_trace() && !block.survives();
    let mut freed = trace.timeline.allocations.iter().filter(is_freed).peekable();
    if freed.peek().is_some() && freed.all(|block| trace.free_stack(block) == block.stack) {
        None
    } else if trace.device.events.has_any(&[Action::FreeRequested]) {
        Some(Action::FreeRequested)
    } else {
        Some(Action::FreeCompleted)
    }
}
