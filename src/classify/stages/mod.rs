//! Finds the reason for each allocation's category. Each stage improves on those before it.

mod draft;
mod gradients;
mod lifetimes;
mod old_blocks;
mod residents;
mod sizes;
mod succession;
mod trained;
mod workspaces;

use draft::Draft;

use super::evidence::Evidence;
use super::reason::Reason;
use crate::model::Phases;

/// One for each allocation.
pub fn reasons(evidence: &Evidence, phases: &Phases) -> Vec<Reason> {
    let mut draft = Draft::new(evidence, phases);
    lifetimes::classify(&mut draft);
    workspaces::in_trace(&mut draft);
    old_blocks::classify(&mut draft);
    workspaces::before_trace(&mut draft);
    succession::find_growing_caches(&mut draft);
    gradients::split_flat_buffers(&mut draft);
    residents::classify(&mut draft);
    gradients::find_bucket_views(&mut draft);
    succession::pass_on_parameters(&mut draft);
    draft.reasons
}
