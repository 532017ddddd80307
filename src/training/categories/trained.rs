//! Finds the sizes of the trained parameters, from the best evidence that the snapshot has.

use super::Draft;
use super::sizes::Sizes;
use crate::model::{Category, Moment, Phase, is_most, reaches};
use crate::stacks::OptimizerFamily;
use crate::training::evidence::PASSES_EXAMINED;
use crate::training::optimizer::most_states;
use crate::training::passes::backwards;

/// Equal sets must account for this share of the bytes; buffers and workspaces make up the rest.
const COPIED_BYTES: f64 = 0.9;
/// And for this share of the distinct sizes, since a few large sizes can recur by chance.
const COPIED_SIZES: f64 = 0.6;
/// Fewer distinct sizes than this recur by chance.
const FEWEST_SIZES: usize = 3;
/// The parameters and their gradients.
const SETS_WITHOUT_STATE: usize = 2;
/// The parameters and two moments.
const SETS_UNDER_ADAM: usize = 3;
/// Beyond what an optimizer usually keeps: the maxima of `amsgrad`, or an average of the weights.
const SPARE_SETS: usize = 1;
/// The parameters, two moments and gradients that are never set to `None`.
const SETS_WITH_GRADIENTS: usize = SETS_UNDER_ADAM + 1;
/// With gradients for this share of the trained bytes already found, no further set of them is looked for.
const FOUND_GRADIENTS_SHARE: f64 = 0.5;
/// An embedding, and an output layer of the same size.
const MOST_LARGE_TENSORS: usize = 2;

#[derive(Debug, Default)]
pub struct Trained {
    pub sizes: Sizes,
    /// Whether a gradient or state showed the sizes, rather than their mere repetition.
    pub is_witnessed: bool,
    /// Whether the gradients are among the long-lived blocks of unknown purpose.
    pub has_resident_gradients: bool,
}

/// `lasting` has every long-lived block that is or may be a parameter; `residents`, those without a stack.
pub(super) fn find(draft: &Draft, lasting: &Sizes, residents: &Sizes) -> Trained {
    let gradients = gradients(draft);
    let matched = gradients.common_with(lasting);
    // By number, since the gradient of an input can outweigh all those of LoRA's adapters.
    if is_most(matched.count(), gradients.count()) {
        return Trained { sizes: matched, is_witnessed: true, has_resident_gradients: false };
    }
    let mut trained = from_state(draft, lasting)
        .or_else(|| from_repetition(draft, residents, &gradients))
        .unwrap_or_default();
    trained.has_resident_gradients &=
        !reaches(gradients.bytes(), FOUND_GRADIENTS_SHARE, trained.sizes.bytes());
    trained
}

/// The fullest set of gradients that is alive at once: at the start, or after a backward.
fn gradients(draft: &Draft) -> Sizes {
    let is_gradient = |&id: &_| draft.category(id) == Category::Gradients;
    let mut sets = vec![draft.sizes(draft.old().into_iter().filter(is_gradient))];
    // From one forward to the next. What set-up makes, such as a framework's buffers, is a set of its own.
    let starts = || draft.passes.iter().map(|pass| pass.forward.start);
    let stretches = [Moment::START].into_iter().chain(starts()).zip(starts().chain([draft.evidence.end]));
    let born = stretches.take(PASSES_EXAMINED).map(|(start, end)| draft.timeline.born_between(start, end));
    sets.extend(born.map(|ids| draft.sizes(ids.filter(is_gradient))));
    sets.push(in_turns(&sets));
    // Models that take turns, as in a GAN, each keep their gradients while the other is trained.
    let ends = backwards(draft.passes).take(PASSES_EXAMINED).map(|backward| backward.end);
    sets.extend(ends.map(|end| draft.sizes(draft.timeline.alive_at(end).into_iter().filter(is_gradient))));
    sets.into_iter().max_by_key(Sizes::bytes).unwrap_or_default()
}

/// The sum of the sets that come again and again and are no part of one another: those of several models.
fn in_turns(sets: &[Sizes]) -> Sizes {
    let mut models: Vec<&Sizes> = Vec::new();
    for (index, set) in sets.iter().enumerate() {
        let is_part_of = |other: &Sizes| set != other && set.without(other).count() == 0;
        if sets[..index].contains(set) && !models.contains(&set) && !sets.iter().any(is_part_of) {
            models.push(set);
        }
    }
    models.into_iter().fold(Sizes::default(), |sum, set| sum.with(set))
}

/// Optimizer state that has stacks is one or more sets of the parameters' sizes.
fn from_state(draft: &Draft, lasting: &Sizes) -> Option<Trained> {
    let state = draft.sizes(draft.survivors(Category::OptimizerState));
    let most = most_states(draft.evidence.optimizer_family);
    let mut likeliest_first = [most, most + SPARE_SETS].into_iter().chain((1..most).rev());
    let copies = likeliest_first.find(|&copies| repeats(&state, copies))?;
    let sizes = state.divided_by(copies).common_with(lasting);
    // A second set beside state that has stacks can only be gradients.
    let has_resident_gradients = sizes.share_in(&lasting.without(&sizes)) > COPIED_BYTES;
    is_most(sizes.bytes() * copies as u64, state.bytes()).then_some(Trained {
        sizes,
        is_witnessed: true,
        has_resident_gradients,
    })
}

/// Gradients that are sharded, or never set to `None`, do not show the sizes. But the optimizer and
/// backward still allocate blocks of those sizes, and the residents repeat them. If the update computes
/// blocks of 7, 3 and 1 MiB and the residents have four of each, there are four sets of one each.
fn from_repetition(draft: &Draft, residents: &Sizes, gradients: &Sizes) -> Option<Trained> {
    let Some(in_backward) = draft.sizes_in_longest(Phase::Backward) else {
        return from_repetition_alone(draft, residents);
    };
    let evidence = draft.evidence;
    let among = |computed: &Sizes| residents.filter(|size, _| computed.contains(size));
    let in_optimizer = draft.sizes_in_longest(Phase::Optimizer).map(|computed| among(&computed));
    let candidates =
        in_optimizer.filter(|sizes| sizes.distinct() >= FEWEST_SIZES).unwrap_or_else(|| among(&in_backward));
    // From the parameters and one more set, up to the parameters, gradients and all the state.
    let most = SETS_WITHOUT_STATE + most_states(evidence.optimizer_family);
    let mut counts = (SETS_WITHOUT_STATE..=most).filter(|&copies| repeats(&candidates, copies));
    let has_own_gradients = |copies| is_most(gradients.bytes() * copies as u64, candidates.bytes());
    let copies = if evidence.has_annotated_optimizer || draft.phases.has(Phase::Optimizer) {
        counts
            .rfind(|&copies| !has_own_gradients(copies) || copies < most)
            .or(Some(most + SPARE_SETS).filter(|&copies| repeats(&candidates, copies)))
    } else {
        counts.find(|&copies| candidates.divided_by(copies).share_in(&in_backward) > COPIED_BYTES)
    }?;
    // Three sets under Adam leave none for gradients, which then live in buckets or for a moment only.
    let has_resident_gradients =
        !(copies == SETS_UNDER_ADAM && evidence.optimizer_family == Some(OptimizerFamily::Adam));
    Some(Trained { sizes: candidates.divided_by(copies), is_witnessed: true, has_resident_gradients })
}

/// Layers repeat too, so the sets must show in a large tensor that a model has once or twice, such as
/// its embedding.
fn from_repetition_alone(draft: &Draft, residents: &Sizes) -> Option<Trained> {
    let (largest, _) = residents.iter().last()?;
    let large = || residents.iter().filter(|&(size, _)| is_most(size, largest)).map(|(_, count)| count);
    let has_sets = |&copies: &usize| {
        repeats(residents, copies)
            && large().all(|count| count % copies == 0)
            && large().any(|count| count <= MOST_LARGE_TENSORS * copies)
    };
    let copies = [SETS_WITH_GRADIENTS, SETS_UNDER_ADAM].into_iter().find(has_sets)?;
    let is_plausible = residents.distinct() >= FEWEST_SIZES && !draft.has_forward();
    let sizes = residents.divided_by(copies);
    is_plausible.then_some(Trained {
        sizes,
        is_witnessed: false,
        has_resident_gradients: copies == SETS_WITH_GRADIENTS,
    })
}

/// Whether the sizes are, but for a few, some number of equal sets.
fn repeats(sizes: &Sizes, copies: usize) -> bool {
    let even = sizes.filter(|_, count| count % copies == 0);
    even.bytes() as f64 > COPIED_BYTES * sizes.bytes() as f64
        && even.distinct() as f64 > COPIED_SIZES * sizes.distinct() as f64
}
