//! Joins spans into steps: one per update of the weights or, without backward, one per forward.

use super::evidence::PASSES_EXAMINED;
use super::reason::Reason;
use crate::model::{Category, Id, Moment, Phase, PhaseSpan, Phases, Step};
use crate::timeline::Timeline;

/// `reasons` has one for each allocation.
pub fn find(timeline: &Timeline, phases: &Phases, reasons: &[Reason]) -> Vec<Step> {
    let spans = &phases.spans;
    let forwards = if phases.has(Phase::Backward) {
        let gradient_bytes = |span: PhaseSpan| {
            let born = timeline.born_between(span.start, span.end);
            let gradients = born.filter(|id| reasons[id.index()].category() == Category::Gradients);
            gradients.map(|id| timeline[id].size_bytes).sum::<u64>()
        };
        let most = phases.of(Phase::Backward).take(PASSES_EXAMINED).map(gradient_bytes).max().unwrap_or(0);
        let last_oom = timeline.ooms.last().copied().map(Moment::after);
        training_forwards(phases, last_oom, |span| gradient_bytes(span) > most / 2)
    } else {
        (0..spans.len()).filter(|&index| spans[index].phase == Phase::Forward).collect()
    };
    let firsts = first_spans(spans, forwards);
    let ends = firsts.iter().skip(1).copied().chain([spans.len()]);
    let bounds = firsts.iter().zip(ends).map(|(&first, end)| (spans[first].start, spans[end - 1].end));
    (1..).zip(bounds).map(|(number, (start, end))| Step { number, start, end }).collect()
}

/// The index of each step's first span: its forward, or what prepares that forward.
fn first_spans(spans: &[PhaseSpan], forwards: Vec<usize>) -> Vec<usize> {
    let zero_grad_leads = !ends_with_zero_grad(spans);
    let leads = |phase| phase == Phase::User || (phase == Phase::ZeroGrad && zero_grad_leads);
    let leading = |forward: usize| spans[..forward].iter().rev().take_while(|span| leads(span.phase)).count();
    let mut firsts: Vec<_> = forwards.into_iter().map(|forward| forward - leading(forward)).collect();
    // A wrapped ring begins with the rest of a step.
    let is_work =
        |span: &PhaseSpan| matches!(span.phase, Phase::Forward | Phase::Backward | Phase::Optimizer);
    let before_first = &spans[..firsts.first().copied().unwrap_or(spans.len())];
    if before_first.iter().any(is_work) && before_first.iter().all(|span| span.phase != Phase::Setup) {
        firsts.insert(0, 0);
    }
    firsts
}

/// The index of the forward that begins each step. Forwards without a backward, as in validation,
/// stay with the step before them. `makes_gradients` tells a backward that begins a step from one that
/// adds to an earlier one.
fn training_forwards(
    phases: &Phases,
    last_oom: Option<Moment>,
    makes_gradients: impl Fn(PhaseSpan) -> bool,
) -> Vec<usize> {
    let is_update = |span: &PhaseSpan| matches!(span.phase, Phase::Optimizer | Phase::ZeroGrad);
    let first_backward = phases.spans.iter().position(|span| span.phase == Phase::Backward).unwrap_or(0);
    let never_updates = !phases.spans[first_backward..].iter().any(is_update);
    let (mut firsts, mut forward, mut updated) = (Vec::new(), None, true);
    for (index, span) in phases.spans.iter().enumerate() {
        match span.phase {
            Phase::Forward => forward = Some(index),
            Phase::Backward => {
                let begins = |_: &usize| updated || never_updates || makes_gradients(*span);
                firsts.extend(forward.take().filter(begins));
                updated = false;
            }
            _ => updated |= is_update(span),
        }
    }
    // The last forward is no validation if memory ran out before its backward.
    firsts.extend(forward.filter(|&index| updated && last_oom > Some(phases.spans[index].start)));
    firsts
}

/// Whether the loop calls `zero_grad` after the optimizer rather than before forward.
fn ends_with_zero_grad(spans: &[PhaseSpan]) -> bool {
    spans
        .iter()
        .rev()
        .take_while(|span| span.phase != Phase::Backward)
        .any(|span| span.phase == Phase::ZeroGrad)
}
