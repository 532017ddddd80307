//! Answers drawn from a classified timeline.

mod inferred;
mod memory_map;
mod replay;
mod tally;

pub use inferred::Inferred;
pub use memory_map::{MappedBlock, MappedSegment, MemoryMap, Usage};
pub use replay::{Fidelity, Replay};
pub use tally::Tally;
