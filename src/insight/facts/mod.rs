//! Plain facts about one device, which judge nothing.

mod inferred;
mod memory_map;
mod paths;
mod placement;
mod replay;
mod steady;
mod tally;

pub use inferred::Inferred;
pub use memory_map::{MappedSegment, MemoryMap, Usage};
pub use paths::{is_in, runs_through};
pub use placement::{Placement, PrivatePools};
pub use replay::{Fidelity, Replay};
pub use steady::{later_steps, spans_of, steady_step, step_peak};
pub use tally::{Tally, bytes_by_key, level_of};
