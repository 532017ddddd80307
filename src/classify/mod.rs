//! Phases, steps, and a category with a reason for each allocation.
//!
//! Names in stacks settle about half of the bytes. The rest follows from when a block is born, what it
//! outlives and which other blocks have its size. `docs/classification.md` explains the stages.

mod code;
mod evidence;
mod frameworks;
mod labels;
mod layers;
mod optimizer;
mod paths;
mod phases;
mod reading;
mod reason;
mod rules;
mod stages;
mod steps;
#[cfg(test)]
mod tests;

use std::ops::Index;

pub use code::{Code, Origin};
use evidence::Evidence;
pub use labels::{Label, Labels};
pub use layers::{Layer, Layers};
pub use optimizer::Optimizer;
pub use paths::{blanked_path, normal_path, without_folders};
use reading::Readings;
use reason::Reason;
pub use rules::{Rules, RulesError};

use crate::model::{AllocationId, Category, Device, Id, LabelId, Moment, Phases, Snapshot, StackId, Step};
use crate::timeline::Timeline;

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
        let phases = phases::find(&evidence);
        let reasons = stages::reasons(&evidence, &phases);
        let steps = steps::find(timeline, &phases, &reasons);
        let verdicts = timeline.allocations.iter().zip(reasons).map(|(allocation, reason)| {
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
