//! A category with a reason for each allocation.
//!
//! Names in stacks settle about half of the bytes. The rest follows from when a block is born, what it
//! outlives and which other blocks have its size. `docs/classification.md` explains the stages.

mod draft;
mod gradients;
mod lifetimes;
mod old_blocks;
mod reason;
mod residents;
mod sizes;
mod succession;
mod trained;
mod workspaces;

use draft::Draft;
pub use reason::{Reason, Verdict};
pub use sizes::Sizes;

use super::evidence::Evidence;
use super::passes::Pass;
use crate::model::Phases;

/// A reason for each allocation, and the sizes of the trained weights. Each stage improves on those before it.
pub fn find(evidence: &Evidence, phases: &Phases, passes: &[Pass]) -> (Vec<Reason>, Sizes) {
    let mut draft = Draft::new(evidence, phases, passes);
    lifetimes::classify(&mut draft);
    workspaces::in_trace(&mut draft);
    old_blocks::classify(&mut draft);
    workspaces::before_trace(&mut draft);
    succession::find_growing_caches(&mut draft);
    gradients::split_flat_buffers(&mut draft);
    let trained_sizes = residents::classify(&mut draft);
    gradients::find_bucket_views(&mut draft);
    succession::pass_on_parameters(&mut draft);
    (draft.reasons, trained_sizes)
}
