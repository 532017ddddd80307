//! Divides a trace into set-up, forward, backward, the optimizer and the program's own code.

mod gaps;
mod named;
mod nests;
mod passes;
mod stated;
mod structure;

use super::evidence::Evidence;
use crate::model::{Phases, Source};

pub fn find(evidence: &Evidence) -> Phases {
    let outline = if evidence.has_stacks {
        named::phases(evidence)
    } else if evidence.snapshot.source == Source::MemoryTimeline {
        stated::phases(evidence)
    } else {
        structure::phases(evidence.timeline)
    };
    gaps::fill(evidence, &outline)
}
