//! Answers drawn from a classified timeline.

pub mod explore;
pub mod findings;
mod inferred;
mod memory_map;
pub mod ranks;
mod replay;
mod steady;
mod tally;

pub use inferred::Inferred;
pub use memory_map::{MappedBlock, MappedSegment, MemoryMap, Usage};
pub use replay::{Fidelity, Replay};
pub use steady::{later_steps, spans_of, steady_step, step_peak};
pub use tally::Tally;
