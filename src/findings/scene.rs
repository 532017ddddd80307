//! The moment that findings explain, with what is alive at it, and the questions that they all ask.

use super::finding::{Finding, Kind, Words};
use crate::analysis::{DeviceView, Tally, runs_through};
use crate::model::{AllocationId, Category, FrameId, FrameText, Id, MIB, Moment, Percent, Phase, StackId};
use crate::timeline::Allocation;

/// Nobody changes a program to save less.
const LEAST_BYTES: u64 = MIB;
const LINES_LISTED: usize = 5;

pub struct Scene<'a> {
    pub view: DeviceView<'a>,
    /// The OOM that ended the run, else the peak.
    pub moment: Moment,
    /// Requested bytes at that moment.
    pub bytes: u64,
    pub alive: Vec<AllocationId>,
    /// The last request. Whatever follows only tears the program down.
    pub horizon: Moment,
    pub ends_in_oom: bool,
}

impl<'a> Scene<'a> {
    pub fn new(view: DeviceView<'a>) -> Self {
        let timeline = view.timeline;
        let last_birth = timeline.allocations.last().map_or(Moment::START, |allocation| allocation.born);
        let fatal = view.ooms.last().map(|&oom| Moment::after(oom)).filter(|&oom| oom > last_birth);
        let moment = fatal.unwrap_or_else(|| timeline.peak().moment);
        Self {
            view,
            moment,
            bytes: timeline.requested.at(moment),
            alive: timeline.alive_at(moment),
            horizon: fatal.unwrap_or(last_birth),
            ends_in_oom: fatal.is_some(),
        }
    }

    /// The moment's name, to follow "at".
    pub fn name(&self) -> &'static str {
        match (self.ends_in_oom, self.view.timeline.has_history()) {
            (true, _) => "the failure",
            (false, true) => "the peak",
            (false, false) => "the time of the snapshot",
        }
    }

    pub fn category(&self, id: AllocationId) -> Category {
        self.view.classification[id].category()
    }

    pub fn phase(&self, moment: Moment) -> Option<Phase> {
        self.view.classification.phases.at(moment).map(|span| span.phase)
    }

    pub fn step_number(&self, moment: Moment) -> Option<u32> {
        self.view.classification.step_at(moment).map(|step| step.number)
    }

    pub fn free_stack(&self, id: AllocationId) -> StackId {
        let event = self.view.timeline[id].released.event();
        event.map_or(StackId::EMPTY, |event| self.view.device.events.stack[event.index()])
    }

    pub fn only(&self, category: Category, blocks: &[AllocationId]) -> Vec<AllocationId> {
        blocks.iter().copied().filter(|&id| self.category(id) == category).collect()
    }

    pub fn size(&self, blocks: &[AllocationId]) -> u64 {
        blocks.iter().map(|&id| self.view.timeline[id].size_bytes).sum()
    }

    pub fn size_of(&self, category: Category, blocks: &[AllocationId]) -> u64 {
        self.size(&self.only(category, blocks))
    }

    pub fn share(&self, part: u64) -> Percent {
        Percent { part, whole: self.bytes }
    }

    /// Whether the bytes are worth a reader's time, and at least this share of the scene.
    pub fn matters(&self, bytes: u64, share: f64) -> bool {
        bytes >= LEAST_BYTES && reaches(bytes, share, self.bytes)
    }

    /// Whether any frame's path has one of these parts.
    pub fn uses(&self, parts: &[&str]) -> bool {
        runs_through(self.view.analysis, parts)
    }

    pub fn has_stacks(&self) -> bool {
        self.view.timeline.allocations.iter().any(|allocation| allocation.stack != StackId::EMPTY)
    }

    /// The stacks that have such a frame.
    pub fn stacks_with(&self, is_wanted: impl Fn(FrameText) -> bool) -> Stacks {
        let table = &self.view.analysis.snapshot.stacks;
        let wanted: Vec<_> = table.frames.ids().map(|frame| is_wanted(table.text(frame))).collect();
        Stacks(table.stacks.values().map(|frames| frames.iter().any(|frame| wanted[frame.index()])).collect())
    }

    /// A finding about some blocks at the scene's moment, placed at the line that holds most of them.
    pub fn finding(&self, kind: Kind, blocks: &[AllocationId], words: Words) -> Finding {
        let lines = self.lines(blocks);
        Finding {
            kind,
            bytes: self.size(blocks),
            moment: self.moment,
            line: lines.first().map(|&(line, _)| line),
            lines,
            verdict: None,
            figures: Vec::new(),
            words,
        }
    }

    pub fn lines(&self, blocks: &[AllocationId]) -> Vec<(FrameId, Tally)> {
        let lines = Tally::by_line(self.view, blocks.iter().copied()).into_iter();
        lines.filter_map(|(line, tally)| Some((line?, tally))).take(LINES_LISTED).collect()
    }
}

pub struct Stacks(Vec<bool>);

impl Stacks {
    pub fn has(&self, stack: StackId) -> bool {
        self.0[stack.index()]
    }
}

/// What tells the blocks of one statement from others: their stack or, without one, their size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Stack(StackId),
    Size(u64),
}

impl Source {
    pub fn of(allocation: &Allocation) -> Self {
        match allocation.stack {
            StackId::EMPTY => Self::Size(allocation.size_bytes),
            stack => Self::Stack(stack),
        }
    }
}

/// Whether a part is at least this share of a whole.
pub fn reaches(part: u64, share: f64, whole: u64) -> bool {
    part as f64 >= share * whole as f64
}
