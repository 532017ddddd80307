//! Finds the sizes of the trained parameters, from the best evidence that the snapshot has.

use super::draft::Draft;
use super::sizes::Sizes;
use crate::model::{Category, Phase, PhaseSpan};

/// Parameters, gradients and up to three tensors of state.
const MOST_COPIES: usize = 5;
/// Equal sets must account for this share of the bytes; buffers and workspaces make up the rest.
const COPIED_BYTES: f64 = 0.9;
/// And for this share of the distinct sizes, since a few large sizes can recur by chance.
const COPIED_SIZES: f64 = 0.6;
/// Fewer distinct sizes than this recur by chance.
const FEWEST_SIZES: usize = 3;

#[derive(Debug, Default)]
pub(super) struct Trained {
    pub sizes: Sizes,
    /// Whether a gradient or state showed the sizes, rather than their mere repetition.
    pub is_witnessed: bool,
    /// Whether the gradients are among the long-lived blocks of unknown purpose.
    pub has_resident_gradients: bool,
}

/// `lasting` has every long-lived block that is or may be a parameter; `residents`, those without a stack.
pub(super) fn find(draft: &Draft, lasting: &Sizes, residents: &Sizes) -> Trained {
    let witnessed = |sizes: Sizes| {
        (sizes.share_in(lasting) > 0.5).then_some(Trained {
            sizes,
            is_witnessed: true,
            has_resident_gradients: false,
        })
    };
    let backward = draft.phases.of(Phase::Backward).max_by_key(|span| span.end.0 - span.start.0);
    witnessed(gradients(draft))
        .or_else(|| from_state(draft, lasting, backward))
        .or_else(|| from_repetition(draft, residents, backward))
        .unwrap_or_default()
}

/// The fullest set of gradients that is alive at once: at the start, or after a backward.
fn gradients(draft: &Draft) -> Sizes {
    let is_gradient = |&id: &_| draft.category(id) == Category::Gradients;
    let mut sets = vec![draft.sizes(draft.old().into_iter().filter(is_gradient))];
    // Hooks cut a backward into many spans, so take all from one forward to the next.
    let passes = draft.phases.spans.chunk_by(|_, next| next.phase != Phase::Forward);
    sets.extend(passes.take(super::PASSES_EXAMINED).map(|spans| {
        draft.sizes(
            draft.timeline.born_between(spans[0].start, spans[spans.len() - 1].end).filter(is_gradient),
        )
    }));
    sets.into_iter().max_by_key(Sizes::bytes).unwrap_or_default()
}

fn from_state(draft: &Draft, lasting: &Sizes, backward: Option<PhaseSpan>) -> Option<Trained> {
    let at_end = draft.timeline.alive_at(draft.timeline.end).into_iter();
    let state = draft.sizes(at_end.filter(|&id| draft.category(id) == Category::OptimizerState));
    let most = draft.evidence.states_per_parameter();
    let copies = (1..=most).rev().find(|&copies| repeats(&state, copies))?;
    let sizes = state.map(|size, count| (size, count / copies)).common_with(lasting);
    // Without a backward, a second set beside state that has stacks can only be gradients.
    let has_resident_gradients =
        backward.is_some() || sizes.share_in(&lasting.without(&sizes)) > COPIED_BYTES;
    (sizes.bytes() * copies as u64 > state.bytes() / 2).then_some(Trained {
        sizes,
        is_witnessed: true,
        has_resident_gradients,
    })
}

/// Gradients that are never set to `None` show only as blocks that backward allocates and frees at once.
fn from_repetition(draft: &Draft, residents: &Sizes, backward: Option<PhaseSpan>) -> Option<Trained> {
    let copied = |sizes: &Sizes, copies: usize| sizes.map(|size, count| (size, count / copies));
    let Some(backward) = backward else {
        // Two sets may as well be two models, or a model whose layers come in pairs.
        let copies = (3..=4).rev().find(|&copies| repeats(residents, copies))?;
        let is_plausible = residents.distinct() >= FEWEST_SIZES && !draft.evidence.has_seen_forward();
        let sizes = copied(residents, copies);
        return is_plausible.then_some(Trained {
            sizes,
            is_witnessed: false,
            has_resident_gradients: copies == 4,
        });
    };
    let computed = draft.sizes(draft.born_in(backward));
    let candidates = residents.map(|size, count| (size, if computed.contains(size) { count } else { 0 }));
    let mut counts = (2..=MOST_COPIES).filter(|&copies| repeats(&candidates, copies));
    let copies = if draft.evidence.has_optimizer(draft.phases) {
        counts.next_back()
    } else {
        counts.find(|&copies| copied(&candidates, copies).share_in(&computed) > COPIED_BYTES)
    }?;
    Some(Trained { sizes: copied(&candidates, copies), is_witnessed: true, has_resident_gradients: true })
}

/// Whether the sizes are, but for a few, some number of equal sets.
fn repeats(sizes: &Sizes, copies: usize) -> bool {
    let even = sizes.map(|size, count| (size, if count % copies == 0 { count } else { 0 }));
    even.bytes() as f64 > COPIED_BYTES * sizes.bytes() as f64
        && even.distinct() as f64 > COPIED_SIZES * sizes.distinct() as f64
}
