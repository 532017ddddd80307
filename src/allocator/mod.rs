//! PyTorch's caching allocator: its state at any moment of a recording, and a model of it that replays
//! requests under other settings.

mod caching;
mod failure;
mod memory_map;
mod occupancy;
mod placement;
mod policy;
mod replay;
mod script;
mod spans;
#[cfg(test)]
mod tests;

pub use caching::Request;
pub use failure::{Failure, retries};
pub use memory_map::{MappedSegment, MemoryMap, Usage};
pub use occupancy::Occupancy;
pub use placement::{Placement, PrivatePools};
pub use replay::{Fidelity, Replay};
pub use script::{Command, Script};
