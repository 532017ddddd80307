//! Joins spans into steps: one per update of the weights or, without backward, one per forward.

use super::Phases;
use super::draft::Draft;
use crate::model::{Action, Category, Moment, Phase, PhaseSpan, Step};

pub(super) fn find(draft: &Draft) -> Vec<Step> {
    let phases = draft.phases;
    let spans = &phases.spans;
    let mut firsts = if phases.has(Phase::Backward) {
        let gradient_bytes = |span| {
            let gradients = draft.born_in(span).filter(|&id| draft.category(id) == Category::Gradients);
            gradients.map(|id| draft.size(id)).sum::<u64>()
        };
        let most =
            phases.of(Phase::Backward).take(super::PASSES_EXAMINED).map(gradient_bytes).max().unwrap_or(0);
        let last_oom = draft.evidence.device.events.of_kind(&[Action::Oom]).next_back().map(Moment::after);
        training_forwards(phases, last_oom, |span| gradient_bytes(span) > most / 2)
    } else {
        (0..spans.len()).filter(|&index| spans[index].phase == Phase::Forward).collect()
    };
    let zero_grad_leads = !ends_with_zero_grad(spans);
    let leads = |phase| phase == Phase::User || (phase == Phase::ZeroGrad && zero_grad_leads);
    for first in &mut firsts {
        *first -= spans[..*first].iter().rev().take_while(|span| leads(span.phase)).count();
    }
    // A wrapped ring begins with the rest of a step.
    let is_work =
        |span: &PhaseSpan| matches!(span.phase, Phase::Forward | Phase::Backward | Phase::Optimizer);
    let before_first = &spans[..firsts.first().copied().unwrap_or(spans.len())];
    if before_first.iter().any(is_work) && before_first.iter().all(|span| span.phase != Phase::Setup) {
        firsts.insert(0, 0);
    }
    let ends = firsts.iter().skip(1).copied().chain([spans.len()]);
    let bounds = firsts.iter().zip(ends).map(|(&first, end)| (spans[first].start, spans[end - 1].end));
    (1..).zip(bounds).map(|(number, (start, end))| Step { number, start, end }).collect()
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
