//! Answers drawn from a classified timeline.

mod capacity;
pub mod compare;
pub mod estimate;
pub mod explore;
mod field_error;
pub mod findings;
mod inferred;
mod memory_map;
mod optimizer;
pub mod predict;
pub mod ranks;
mod replay;
mod steady;
mod tally;

pub use capacity::{Capacity, CapacityChoice, GPUS, Gpu};
pub use field_error::FieldError;
pub use inferred::Inferred;
pub use memory_map::{MappedSegment, MemoryMap, Usage};
pub use optimizer::Optimizer;
pub use replay::{Fidelity, Replay};
pub use steady::{later_steps, spans_of, steady_step, step_peak};
pub use tally::Tally;
