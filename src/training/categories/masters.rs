//! Master weights that a program keeps by itself: a float32 copy of 16-bit weights, which its optimizer updates.
//!
//! Backward leaves gradients of 7 and 3 MiB, the parameters seem to have both those sizes and 14 and 6 MiB, and the
//! optimizer's state has the latter. A reference model in 16 bits differs in that the gradients are the wide ones.

use super::Draft;
use super::reason::Reason;
use super::sizes::Sizes;
use crate::model::Category;
use crate::training::passes::backwards;

/// Buffers and unused weights make up the rest.
const WHOLE_SET: f64 = 0.9;

/// Returns the sizes of the 16-bit weights, if they have master copies.
pub(super) fn classify(draft: &mut Draft) -> Option<Sizes> {
    let backward = backwards(draft.passes).next_back()?;
    let narrow = draft.sizes(draft.timeline.survivors(backward.start, backward.end, backward.end));
    let mut wide = narrow.map(|size, count| (2 * size, count));
    let parameters = draft.survivors(Category::Parameters);
    let state = draft.sizes(draft.survivors(Category::OptimizerState));
    let has_both = narrow.with(&wide).share_in(&draft.sizes(parameters.iter().copied())) > WHOLE_SET;
    // A model's own matrices can be twice one another, but not its largest.
    let has_wide_state = wide.iter().next_back().is_some_and(|(size, _)| state.contains(size));
    if !has_both || !has_wide_state || wide.share_in(&state) < WHOLE_SET {
        return None;
    }
    let masters: Vec<_> = parameters.into_iter().rev().filter(|&id| wide.take(draft.size(id))).collect();
    draft.set_all(masters, Reason::MasterWeight);
    Some(narrow)
}
