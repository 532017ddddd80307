//! The one description of what a program did on a device. Features ask it, and never work it out again.
//!
//! Phases come from the stacks, passes from the phases, categories from both, and steps from all three.
//! Those are found at once. The weights, the optimizer and the other columns of the tensor table are
//! found when they are first asked for, so a report pays nothing for what only predictions need.

mod categories;
mod cut_short;
mod evidence;
mod graphs;
mod labels;
mod linear;
mod modules;
mod operations;
mod optimizer;
mod parts;
mod passes;
mod phases;
mod roles;
mod rules;
mod shapes;
mod sharding;
mod steps;
mod storage;
mod teardown;
mod tensors;
#[cfg(test)]
mod tests;
mod tree;
mod verdicts;
mod weights;

use std::ops::Index;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

pub use categories::{Sizes, Verdict};
pub use cut_short::Growth;
use evidence::Evidence;
pub use evidence::StackCoverage;
pub use graphs::Maker;
pub use labels::{Label, Labels};
use linear::LinearCalls;
pub use linear::{LinearCall, ModuleKey};
pub use operations::{Operation, STATISTIC_RATIO};
pub use optimizer::{FLOAT_BYTES, NO_SCRATCH_SHARE, Optimizer};
pub use parts::Part;
pub use passes::Pass;
pub use roles::Role;
pub use rules::{Rulebook, Rules, RulesError};
pub use sharding::Sharding;
pub use storage::{ADAPTER_ELEMENT_BYTES, Matrix, WeightType, ZeroStage};
pub use tensors::{Scaling, Tensor};
pub use tree::ModuleTree;
use verdicts::Verdicts;
pub use weights::Precision;
use weights::Weights;

use crate::column::fields::once;
use crate::column::{Held, held_by};
use crate::interrupt::checkpoint;
use crate::model::{AllocationId, Category, LabelId, Moment, Phase, Phases, Step};
use crate::stacks::{Code, OptimizerFamily};
use crate::timeline::{Timeline, Trace};

/// What has been found out about one device. It is read through [`Training`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    stacks: StackCoverage,
    phases: Phases,
    passes: Vec<Pass>,
    steps: Vec<Step>,
    fatal_oom: Option<Moment>,
    end_of_work: Moment,
    verdicts: Verdicts,
    trained_sizes: Sizes,
    optimizer_family: Option<OptimizerFamily>,
    #[serde(skip)]
    typical_step: OnceLock<Option<Step>>,
    /// The sizes of the last step's largest input and activation.
    #[serde(skip)]
    largest_in_step: OnceLock<[u64; 2]>,
    #[serde(skip)]
    weights: OnceLock<Weights>,
    #[serde(skip)]
    precision: OnceLock<Precision>,
    #[serde(skip)]
    optimizer: OnceLock<Option<Optimizer>>,
    /// For each allocation.
    #[serde(skip)]
    roles: OnceLock<Vec<Option<Role>>>,
    #[serde(skip)]
    parts: OnceLock<Vec<Option<Part>>>,
    #[serde(skip)]
    linear_calls: OnceLock<LinearCalls>,
    #[serde(with = "once")]
    tree: OnceLock<ModuleTree>,
}

impl Description {
    pub fn new(trace: Trace, code: &Code, rulebook: &Rulebook) -> Self {
        let (evidence, timeline) = (Evidence::new(trace, code), trace.timeline);
        let phases = phases::find(&evidence);
        let passes = passes::find(timeline, &phases);
        let fatal_oom = fatal_oom(timeline, &phases);
        checkpoint();
        let (reasons, trained_sizes) = categories::find(&evidence, &phases, &passes);
        let steps = steps::find(trace, &phases, &passes, &reasons, fatal_oom);
        let are_phases_guessed = !evidence.has_named_phases();
        let verdicts = timeline.allocations.iter().zip(reasons);
        Self {
            stacks: evidence.stacks,
            phases,
            passes,
            steps,
            fatal_oom,
            end_of_work: evidence.end,
            verdicts: verdicts
                .map(|(allocation, reason)| rulebook.verdict(allocation.stack, reason, are_phases_guessed))
                .collect(),
            trained_sizes,
            optimizer_family: evidence.optimizer_family,
            typical_step: OnceLock::new(),
            largest_in_step: OnceLock::new(),
            weights: OnceLock::new(),
            precision: OnceLock::new(),
            optimizer: OnceLock::new(),
            roles: OnceLock::new(),
            parts: OnceLock::new(),
            linear_calls: OnceLock::new(),
            tree: OnceLock::new(),
        }
    }
}

impl Held for Description {
    fn held_bytes(&self) -> u64 {
        let Self { phases, passes, steps, verdicts, roles, parts, linear_calls, tree, .. } = self;
        held_by(&[&phases.spans, passes, steps, verdicts, roles, parts, linear_calls, tree])
    }
}

/// A program survives its last OOM if the model allocates again. A handler that only logs does not count,
/// unless there is no model and any allocation is all the work there is.
fn fatal_oom(timeline: &Timeline, phases: &Phases) -> Option<Moment> {
    let oom = Moment::after(*timeline.ooms.last()?);
    let has_model = phases.spans.iter().any(|span| span.phase.is_model_work());
    let is_work =
        |id| !has_model || phases.at(timeline[id].born).is_some_and(|span| span.phase.is_model_work());
    (!timeline.born_between(oom, timeline.end).any(is_work)).then_some(oom)
}

/// A description together with the trace that it describes. Each file of this folder adds its questions.
#[derive(Clone, Copy, Debug)]
pub struct Training<'a> {
    trace: Trace<'a>,
    code: &'a Code,
    description: &'a Description,
}

impl<'a> Training<'a> {
    pub fn new(trace: Trace<'a>, code: &'a Code, description: &'a Description) -> Self {
        Self { trace, code, description }
    }

    pub fn stack_coverage(self) -> StackCoverage {
        self.description.stacks
    }

    /// Whether any allocation has a stack.
    pub fn has_stacks(self) -> bool {
        self.stack_coverage() != StackCoverage::Nothing
    }

    /// The OOM that ended the program's work, so that the rest of its step is unknown.
    pub fn fatal_oom(self) -> Option<Moment> {
        self.description.fatal_oom
    }

    /// The dump or, where the program frees its model just before that, the moment before it begins to.
    pub fn end_of_work(self) -> Moment {
        self.description.end_of_work
    }

    pub fn phases(self) -> &'a Phases {
        &self.description.phases
    }

    /// The phase of the event before the moment.
    pub fn phase_at(self, moment: Moment) -> Option<Phase> {
        self.phases().at(moment).map(|span| span.phase)
    }

    #[inline(always)]
    pub fn category(self, id: AllocationId) -> Category {
        self[id].category()
    }

    /// Whether any allocation of the trace has the label.
    pub fn has_label(self, label: LabelId) -> bool {
        self.description.verdicts.distinct().iter().any(|verdict| verdict.label == label)
    }

    /// Those of the allocations that have the category.
    pub fn only(self, category: Category, ids: &[AllocationId]) -> Vec<AllocationId> {
        ids.iter().copied().filter(|&id| self.category(id) == category).collect()
    }

    /// The bytes of [`Self::only`].
    pub fn bytes_of(self, category: Category, ids: &[AllocationId]) -> u64 {
        self.trace.timeline.bytes_of(&self.only(category, ids))
    }
}

impl Index<AllocationId> for Training<'_> {
    type Output = Verdict;

    #[inline(always)]
    fn index(&self, id: AllocationId) -> &Verdict {
        &self.description.verdicts[id]
    }
}
