//! Answers drawn from a classified timeline. All the other folders build on `facts` and `choices`.

mod choices;
pub mod compare;
pub mod estimate;
pub mod explore;
mod facts;
pub mod findings;
#[cfg(test)]
pub mod fixtures;
pub mod predict;
pub mod words;

pub use choices::{Capacity, CapacityChoice, FieldError, GPUS, Gpu, Optimizer};
pub use facts::{
    Fidelity, Inferred, MappedSegment, MemoryMap, Placement, PrivatePools, Tally, Usage, bytes_by_key,
    level_of, steady_step, step_peak,
};

/// The most columns that any chart is given, whatever width is asked for.
pub const MAX_COLUMNS: usize = 4096;
