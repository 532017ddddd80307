//! Answers drawn from a classified timeline.

mod inferred;
mod memory_map;
mod tally;

pub use inferred::Inferred;
pub use memory_map::{MappedBlock, MappedSegment, MemoryMap, Usage};
pub use tally::Tally;
