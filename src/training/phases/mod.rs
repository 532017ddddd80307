//! Divides a trace into set-up, forward, backward, the optimizer and the program's own code.

mod gaps;
mod named;
mod nests;
mod stated;
mod structure;
mod turns;

use super::evidence::Evidence;
use crate::model::{Phases, Source};

pub fn find(evidence: &Evidence) -> Phases {
    let outline = if evidence.has_named_phases() {
        named::phases(evidence)
    } else if evidence.trace.snapshot.source == Source::MemoryTimeline {
        stated::phases(evidence)
    } else {
        structure::phases(evidence.trace.timeline)
    };
    gaps::fill(evidence, &outline)
}
