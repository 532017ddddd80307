//! Phases, steps, and a category with a reason for each allocation.
//!
//! Names in stacks settle about half of the bytes. The rest follows from when a block is born, what it
//! outlives and which other blocks have its size. `docs/classification.md` explains the stages.

mod code;
mod draft;
mod evidence;
mod frameworks;
mod gaps;
mod gradients;
mod labels;
mod layers;
mod lifetimes;
mod nests;
mod old_blocks;
mod phases;
mod reading;
mod reason;
mod residents;
mod rules;
mod sizes;
mod steps;
mod structure;
mod succession;
#[cfg(test)]
mod tests;
mod trained;
mod workspaces;

use std::ops::Index;

pub use code::{Code, Origin};
use draft::Draft;
use evidence::Evidence;
pub use labels::{Label, Labels};
pub use layers::{Layer, Layers};
pub use phases::Phases;
use reading::Readings;
pub use reason::Reason;
pub use rules::{Rules, RulesError};

use crate::model::{AllocationId, Category, Device, Id, LabelId, Moment, Snapshot, StackId, Step};
use crate::timeline::Timeline;

/// The model's shape shows in the first few passes, so those are all that is searched for it.
const PASSES_EXAMINED: usize = 16;
/// A loss, a norm or a step count: one number.
const LARGEST_SCALAR_BYTES: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub reason: Reason,
    /// The band that it is shown in: its category's, unless a rule gives it a label.
    pub label: LabelId,
    /// Whether it was classified without a stack.
    pub is_inferred: bool,
}

impl Verdict {
    pub fn category(self) -> Category {
        self.reason.category()
    }

    /// The reason for its label, in plain words.
    pub fn explanation(self) -> &'static str {
        let reason =
            if self.label == self.category().into() { self.reason } else { Reason::Rule(self.category()) };
        reason.text()
    }
}

#[derive(Debug)]
pub struct Classification {
    verdicts: Vec<Verdict>,
    pub phases: Phases,
    /// In order. Set-up lies before the first.
    pub steps: Vec<Step>,
}

impl Classification {
    /// The step that holds the event before the moment.
    pub fn step_at(&self, moment: Moment) -> Option<Step> {
        let index = self.steps.partition_point(|step| step.end < moment);
        self.steps.get(index).copied().filter(|step| step.start < moment)
    }
}

impl Index<AllocationId> for Classification {
    type Output = Verdict;

    fn index(&self, id: AllocationId) -> &Verdict {
        &self.verdicts[id.index()]
    }
}

/// Holds what is worked out once per stack, for all devices of a snapshot.
pub struct Classifier<'a> {
    snapshot: &'a Snapshot,
    code: &'a Code,
    rules: &'a Rules,
    readings: Readings,
    /// For each rule, whether it matches each stack.
    matches: Vec<Vec<bool>>,
}

impl<'a> Classifier<'a> {
    pub fn new(snapshot: &'a Snapshot, code: &'a Code, rules: &'a Rules) -> Self {
        let matches = rules.rules.iter().map(|rule| rule.matching_stacks(&snapshot.stacks)).collect();
        Self { snapshot, code, rules, readings: Readings::new(&snapshot.stacks, code), matches }
    }

    pub fn classify(&self, device: &Device, timeline: &Timeline) -> Classification {
        let evidence = Evidence::new(self.snapshot, device, timeline, self.code, &self.readings);
        let outline =
            if evidence.has_stacks { phases::from_stacks(&evidence) } else { structure::phases(timeline) };
        let phases = gaps::fill(&evidence, &outline);

        let mut draft = Draft::new(&evidence, &phases);
        lifetimes::classify(&mut draft);
        structure::find_recomputation(&mut draft);
        workspaces::in_trace(&mut draft);
        old_blocks::classify(&mut draft);
        workspaces::before_trace(&mut draft);
        succession::find_growing_caches(&mut draft);
        gradients::split_flat_buffers(&mut draft);
        residents::classify(&mut draft);
        gradients::find_bucket_views(&mut draft);
        succession::pass_on_parameters(&mut draft);
        let steps = steps::find(&draft);

        let verdicts = timeline.allocations.iter().zip(draft.reasons).map(|(allocation, reason)| {
            let stated = self.snapshot.details[allocation.details].category.map(Reason::Stated);
            self.verdict(allocation.stack, stated.unwrap_or(reason))
        });
        Classification { verdicts: verdicts.collect(), phases, steps }
    }

    fn verdict(&self, stack: StackId, reason: Reason) -> Verdict {
        let mut rules = self.rules.rules.iter().zip(&self.matches);
        match rules.find(|(rule, matches)| matches[stack.index()] && rule.applies_to(reason.category())) {
            Some((rule, _)) => Verdict {
                reason: rule.category.map_or(reason, Reason::Rule),
                label: rule.label,
                is_inferred: false,
            },
            None => {
                let is_inferred = stack == StackId::EMPTY && !matches!(reason, Reason::Stated(_));
                Verdict { reason, label: reason.category().into(), is_inferred }
            }
        }
    }
}
