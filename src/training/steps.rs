//! Joins passes into steps: one per update of the weights or, without backward, one per forward.

use std::ops::Range;

use super::Training;
use super::categories::Reason;
use super::evidence::PASSES_EXAMINED;
use super::passes::{Pass, backwards};
use crate::model::{Category, Id, Moment, PassId, Phase, PhaseSpan, Phases, Step, is_most};
use crate::timeline::Trace;

/// `reasons` has one for each allocation.
pub fn find(
    Trace { timeline, device, .. }: Trace,
    phases: &Phases,
    passes: &[Pass],
    reasons: &[Reason],
    fatal_oom: Option<Moment>,
) -> Vec<Step> {
    let gradient_bytes = |backward: Range<Moment>| {
        let born = timeline.born_between(backward.start, backward.end);
        let gradients = born.filter(|id| reasons[id.index()].category() == Category::Gradients);
        gradients.map(|id| timeline[id].size_bytes).sum::<u64>()
    };
    let forwards = match backwards(passes).take(PASSES_EXAMINED).map(gradient_bytes).max() {
        Some(_) if !device.updates.is_empty() => forwards_after(&device.updates, passes, fatal_oom),
        Some(all_bytes) => {
            let makes_gradients = |backward| is_most(gradient_bytes(backward), all_bytes);
            opening_forwards(phases, passes, fatal_oom, makes_gradients)
        }
        None => passes.iter().map(|pass| pass.forward.start).collect(),
    };
    let starts = with_preparation(phases, forwards);
    let ends = starts.iter().skip(1).copied().chain([timeline.end]);
    (1..).zip(starts.iter().zip(ends)).map(|(number, (&start, end))| Step { number, start, end }).collect()
}

/// The first forward of each training step, where the recorder saw the updates.
fn forwards_after(updates: &[Moment], passes: &[Pass], fatal_oom: Option<Moment>) -> Vec<Moment> {
    let is_last = |pass: &Pass| pass.id.index() + 1 == passes.len();
    let trains = |pass: &&Pass| pass.is_whole() || (is_last(pass) && fatal_oom > Some(pass.forward.start));
    let mut forwards: Vec<_> = passes.iter().filter(trains).collect();
    forwards.dedup_by_key(|pass| updates.partition_point(|&update| update <= pass.forward.end));
    forwards.into_iter().map(|pass| pass.forward.start).collect()
}

/// Where the first forward of each training step begins. Forwards without a backward, as in validation,
/// stay with the step before them. A backward that `makes_gradients` adds to no earlier one, so it opens a
/// step even where the update before it left no trace.
fn opening_forwards(
    phases: &Phases,
    passes: &[Pass],
    fatal_oom: Option<Moment>,
    makes_gradients: impl Fn(Range<Moment>) -> bool,
) -> Vec<Moment> {
    let updates_between = |start, end| {
        phases.between(start, end).iter().any(|span| matches!(span.phase, Phase::Optimizer | Phase::ZeroGrad))
    };
    let never_updates =
        !backwards(passes).next().is_some_and(|first| updates_between(first.start, Moment::NEVER));
    let (mut forwards, mut last_backward) = (Vec::new(), None);
    let is_updated =
        |last_backward: Option<Moment>, now| last_backward.is_none_or(|end| updates_between(end, now));
    for pass in passes {
        let Some(backward) = pass.backward.clone() else { continue };
        if pass.is_whole()
            && (is_updated(last_backward, backward.start) || never_updates || makes_gradients(backward))
        {
            forwards.push(pass.forward.start);
        }
        last_backward = Some(pass.end());
    }
    // The last forward is no validation if memory ran out before its backward.
    let failed = passes.last().filter(|pass| pass.backward.is_none() && fatal_oom > Some(pass.forward.start));
    forwards
        .extend(failed.filter(|_| is_updated(last_backward, Moment::NEVER)).map(|pass| pass.forward.start));
    forwards
}

/// Moves each start back over what prepares its forward, such as loading the batch.
fn with_preparation(phases: &Phases, forwards: Vec<Moment>) -> Vec<Moment> {
    let zero_grad_leads = !ends_with_zero_grad(&phases.spans);
    let prepares =
        |span: &&PhaseSpan| span.phase == Phase::User || (span.phase == Phase::ZeroGrad && zero_grad_leads);
    let before = |moment| phases.between(Moment::START, moment).iter();
    let start =
        |forward| before(forward).rev().take_while(prepares).last().map_or(forward, |span| span.start);
    let mut starts: Vec<_> = forwards.into_iter().map(start).collect();
    // A wrapped ring begins with the rest of a step.
    let mut before_first = before(starts.first().copied().unwrap_or(Moment::NEVER)).map(|span| span.phase);
    if before_first.clone().any(Phase::is_model_work) && before_first.all(|phase| phase != Phase::Setup) {
        starts.insert(0, Moment::START);
    }
    starts
}

/// Whether the loop calls `zero_grad` after the optimizer rather than before forward.
fn ends_with_zero_grad(spans: &[PhaseSpan]) -> bool {
    let mut after_last_backward = spans.iter().rev().take_while(|span| span.phase != Phase::Backward);
    after_last_backward.any(|span| span.phase == Phase::ZeroGrad)
}

impl<'a> Training<'a> {
    /// In order. Set-up lies before the first.
    pub fn steps(self) -> &'a [Step] {
        &self.description.steps
    }

    /// The step that holds the event before the moment.
    pub fn step_at(self, moment: Moment) -> Option<Step> {
        let index = self.steps().partition_point(|step| step.end < moment);
        self.steps().get(index).copied().filter(|step| step.start < moment)
    }

    pub fn step_number(self, moment: Moment) -> Option<u32> {
        self.step_at(moment).map(|step| step.number)
    }

    /// The step that stands for all once the program has warmed up: of [`Self::later_steps`] the one with
    /// the median peak or, failing those, the first, unless a request failed in it.
    pub fn typical_step(self) -> Option<Step> {
        *self.description.typical_step.get_or_init(|| {
            let mut steps = self.later_steps();
            steps.sort_by_cached_key(|&step| self.trace.timeline.peak_of(step).bytes);
            let first = self.steps().first().filter(|&&step| !self.has_oom(step));
            steps.get(steps.len() / 2).or(first).copied()
        })
    }

    /// The steps after the first, less those that an OOM or the dump cut short.
    pub fn later_steps(self) -> Vec<Step> {
        let trains = self.has_backward();
        let is_whole = |&step: &Step| !self.has_oom(step) && (!trains || self.micro_batches(step) > 0);
        self.steps().iter().skip(1).copied().filter(is_whole).collect()
    }

    /// How many backwards add up to the step's gradients.
    pub fn micro_batches(self, step: Step) -> usize {
        backwards(self.passes_of(step)).count()
    }

    /// Whether the weights are updated after this pass, and not after a later micro-batch.
    pub fn ends_step(self, id: PassId) -> bool {
        let (pass, later) = (self.pass(id), &self.passes()[id.index() + 1..]);
        let is_in_another_step = |next: Range<Moment>| self.step_at(next.end) != self.step_at(pass.end());
        pass.backward.is_some() && backwards(later).next().is_none_or(is_in_another_step)
    }

    fn has_oom(self, step: Step) -> bool {
        let ooms = &self.trace.timeline.ooms;
        let next = ooms.partition_point(|&oom| Moment::after(oom) <= step.start);
        ooms.get(next).is_some_and(|&oom| Moment::after(oom) <= step.end)
    }
}
