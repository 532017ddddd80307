//! The memory histories of `torch.profiler`, retold as allocations and frees.

mod chrome;
mod ledger;
mod residents;
mod shapes;
mod spans;
mod timeline;

pub use chrome::{ChromeTrace, MemoryEvent, SpanKind};
pub use shapes::Arguments;
pub use timeline::{Change, LevelRow, from_changes, from_levels};
