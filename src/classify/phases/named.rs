//! Gives every event a phase from its stack, and joins the events into spans.

use foldhash::HashSet;

use crate::classify::evidence::Evidence;
use crate::model::{Action, Id, Moment, Phase, Phases, StackId};

/// Consecutive events whose stacks name the same phase.
struct Run {
    phase: Phase,
    start: Moment,
    /// The stack of its first allocation.
    first_alloc: Option<StackId>,
}

pub fn phases(evidence: &Evidence) -> Phases {
    let mut runs = runs(evidence);
    absorb_interruptions(&mut runs);
    absorb_losses(&mut runs);
    Phases::from_starts(runs.iter().map(|run| (run.start, run.phase)), evidence.timeline.end)
}

fn runs(evidence: &Evidence) -> Vec<Run> {
    let events = &evidence.device.events;
    let per_step = constructors_in_the_loop(evidence);
    let mut runs: Vec<Run> = Vec::new();
    for (index, (&action, &stack)) in events.action.iter().zip(&events.stack).enumerate() {
        let phase = match (action, evidence.readings.of(stack).phase) {
            // Only the autograd thread allocates without a Python frame.
            (Action::Alloc | Action::Oom, phase) => phase.unwrap_or(Phase::Backward),
            (action, Some(phase)) if Some(action) == evidence.telling_free => phase,
            _ => continue,
        };
        let phase = if phase == Phase::Setup && per_step.contains(&stack) { Phase::User } else { phase };
        if runs.last().is_none_or(|run| run.phase != phase) {
            runs.push(Run { phase, start: with_its_segments(evidence, index), first_alloc: None });
        }
        if let (Some(run), Action::Alloc) = (runs.last_mut(), action) {
            run.first_alloc.get_or_insert(stack);
        }
    }
    runs
}

/// The stacks that look like set-up but come again after a forward: they build a batch or a result.
fn constructors_in_the_loop(evidence: &Evidence) -> HashSet<StackId> {
    let [mut earlier, mut recent, mut repeated]: [HashSet<StackId>; 3] = Default::default();
    for &stack in &evidence.device.events.stack {
        let reading = evidence.readings.of(stack);
        match reading.phase {
            Some(Phase::Forward) if !recent.is_empty() => earlier.extend(recent.drain()),
            Some(Phase::Setup) if reading.holds.is_none() => {
                repeated.extend(earlier.get(&stack).copied());
                recent.insert(stack);
            }
            _ => {}
        }
    }
    repeated
}

/// The moment before an event, and before the reservations that were made for it.
fn with_its_segments(evidence: &Evidence, event: usize) -> Moment {
    let before = evidence.device.events.action[..event].iter().rev();
    let reservations =
        before.take_while(|action| matches!(action, Action::SegmentAlloc | Action::SegmentMap));
    Moment::new(event - reservations.count())
}

/// Hooks, garbage collection and lazy set-up break into a phase, which then goes on.
fn absorb_interruptions(runs: &mut Vec<Run>) {
    let names_forward = runs.iter().any(|run| run.phase == Phase::Forward);
    let mut joined: Vec<Run> = Vec::new();
    for run in runs.drain(..) {
        if let [.., before, between] = &joined[..]
            && before.phase == run.phase
            && interrupts(between, run.phase, names_forward)
        {
            joined.pop();
        } else {
            joined.push(run);
        }
    }
    *runs = joined;
}

fn interrupts(between: &Run, phase: Phase, names_forward: bool) -> bool {
    match (phase, between.phase) {
        // Where no frame names forward, it is the program's own code between two backwards.
        (Phase::Backward, Phase::User) => names_forward || between.first_alloc.is_none(),
        (Phase::Optimizer | Phase::Setup, Phase::User) => true,
        (Phase::Forward, Phase::Setup) => true,
        (Phase::Forward, Phase::Backward) | (Phase::Backward, Phase::Forward) => {
            between.first_alloc.is_none()
        }
        _ => false,
    }
}

/// The program's own code after a forward computes the loss, unless it is seen to make a batch
/// elsewhere or no backward ever follows.
fn absorb_losses(runs: &mut [Run]) {
    let follows_forward = |runs: &[Run], index: usize| index > 0 && runs[index - 1].phase == Phase::Forward;
    let batch_makers: HashSet<StackId> = (0..runs.len())
        .filter(|&index| runs[index].phase == Phase::User && !follows_forward(runs, index))
        .filter_map(|index| runs[index].first_alloc)
        .collect();
    let mut leads_to_backward = false;
    for index in (0..runs.len()).rev() {
        match runs[index].phase {
            Phase::Backward => leads_to_backward = true,
            Phase::Optimizer | Phase::Setup => leads_to_backward = false,
            Phase::User if leads_to_backward && follows_forward(runs, index) => {
                if runs[index].first_alloc.is_some_and(|stack| batch_makers.contains(&stack)) {
                    leads_to_backward = false;
                } else {
                    runs[index].phase = Phase::Forward;
                }
            }
            _ => {}
        }
    }
}
