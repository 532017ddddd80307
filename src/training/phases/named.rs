//! Gives every event a phase from its stack, and joins the events into spans.

use foldhash::HashSet;

use crate::model::{Action, Id, Moment, Phase, Phases, StackId};
use crate::stacks::Mark;
use crate::timeline::Timeline;
use crate::training::evidence::Evidence;

/// Consecutive events whose stacks name the same phase.
struct NamedSpan {
    phase: Phase,
    start: Moment,
    /// The stack of its first allocation.
    first_alloc: Option<StackId>,
}

pub fn phases(evidence: &Evidence) -> Phases {
    let mut stretches = stretches(evidence);
    absorb_interruptions(&mut stretches, evidence.code.uses(Mark::Python));
    absorb_losses(evidence.trace.timeline, &mut stretches);
    if !evidence.code.uses(Mark::Python)
        && let [.., before, last] = &mut stretches[..]
        && (before.phase, last.phase) == (Phase::Forward, Phase::User)
    {
        last.phase = Phase::Forward;
    }
    Phases::from_starts(
        stretches.iter().map(|stretch| (stretch.start, stretch.phase)),
        evidence.trace.timeline.end,
    )
}

fn stretches(evidence: &Evidence) -> Vec<NamedSpan> {
    let events = &evidence.trace.device.events;
    let is_profiled = evidence.trace.snapshot.source.is_chrome_trace();
    let per_step = constructors_in_the_loop(evidence);
    let mut stretches: Vec<NamedSpan> = Vec::new();
    for (index, (&action, &stack)) in events.action.iter().zip(&events.stack).enumerate() {
        let noted = if action == Action::Alloc { evidence.noted_phase(index) } else { None };
        let phase = match (action, noted.or(evidence.code.reading(stack).phase)) {
            (Action::Alloc | Action::Oom, Some(phase)) => phase,
            // In a snapshot, only the autograd thread allocates without a Python frame.
            (Action::Alloc | Action::Oom, None) if !is_profiled => Phase::Backward,
            (action, Some(phase)) if Some(action) == evidence.telling_free => phase,
            _ => continue,
        };
        let phase = if phase == Phase::Setup && per_step.contains(&stack) { Phase::User } else { phase };
        if stretches.last().is_none_or(|stretch| stretch.phase != phase) {
            stretches.push(NamedSpan { phase, start: with_its_segments(evidence, index), first_alloc: None });
        }
        if let (Some(stretch), Action::Alloc) = (stretches.last_mut(), action) {
            stretch.first_alloc.get_or_insert(stack);
        }
    }
    stretches
}

/// The stacks that look like set-up but come again after a forward: they build a batch or a result.
fn constructors_in_the_loop(evidence: &Evidence) -> HashSet<StackId> {
    let [mut earlier, mut recent, mut repeated]: [HashSet<StackId>; 3] = Default::default();
    for &stack in &evidence.trace.device.events.stack {
        let reading = evidence.code.reading(stack);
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
    let before = evidence.trace.device.events.action[..event].iter().rev();
    let reservations =
        before.take_while(|action| matches!(action, Action::SegmentAlloc | Action::SegmentMap));
    Moment::new(event - reservations.count())
}

/// Hooks, garbage collection and lazy set-up break into a phase, which then goes on.
fn absorb_interruptions(stretches: &mut Vec<NamedSpan>, has_python: bool) {
    let names_forward = stretches.iter().any(|stretch| stretch.phase == Phase::Forward);
    let mut joined: Vec<NamedSpan> = Vec::new();
    for stretch in stretches.drain(..) {
        if let [.., before, between] = &joined[..]
            && before.phase == stretch.phase
            && (interrupts(between, stretch.phase, names_forward)
                || (!has_python && is_between_products(between, &stretch)))
        {
            joined.pop();
        } else {
            joined.push(stretch);
        }
    }
    *stretches = joined;
}

/// Where only operators show, a product is forward, and so is whatever lies between two of them.
fn is_between_products(between: &NamedSpan, next: &NamedSpan) -> bool {
    (between.phase, next.phase) == (Phase::User, Phase::Forward)
}

fn interrupts(between: &NamedSpan, phase: Phase, names_forward: bool) -> bool {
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
/// elsewhere, nothing of that forward is left by the next, or no backward ever follows.
fn absorb_losses(timeline: &Timeline, stretches: &mut [NamedSpan]) {
    let follows_forward =
        |stretches: &[NamedSpan], index: usize| index > 0 && stretches[index - 1].phase == Phase::Forward;
    let batch_makers: HashSet<StackId> = (0..stretches.len())
        .filter(|&index| stretches[index].phase == Phase::User && !follows_forward(stretches, index))
        .filter_map(|index| stretches[index].first_alloc)
        .collect();
    let mut leads_to_backward = false;
    for index in (0..stretches.len()).rev() {
        match stretches[index].phase {
            Phase::Backward => leads_to_backward = true,
            Phase::Optimizer | Phase::Setup => leads_to_backward = false,
            Phase::User if leads_to_backward && follows_forward(stretches, index) => {
                let [forward, user] = [index - 1, index].map(|index| stretches[index].start);
                let is_validation = timeline.survivors(forward, user, stretches[index + 1].start).is_empty()
                    && stretches[index + 1].phase == Phase::Forward;
                if is_validation
                    || stretches[index].first_alloc.is_some_and(|stack| batch_makers.contains(&stack))
                {
                    leads_to_backward = false;
                } else {
                    stretches[index].phase = Phase::Forward;
                }
            }
            _ => {}
        }
    }
}
