//! What the snapshot page's panels and tabs show, as plain data. Each is a function of a device and a view.

mod allocations;
mod allocator;
mod block;
mod breakdown;
mod facts;
mod flame;
mod forward;
mod modules;
mod parts;
mod range;
mod steps;
mod tables;
#[cfg(test)]
mod tests;

pub use allocations::{AllocationRow, Allocations, PAGE_SIZE};
pub(super) use allocations::{Listing, Sorted};
pub use allocator::{Allocator, SegmentHistory};
pub use block::{BlockDetail, Detail, Pointer, StackFrame};
pub use breakdown::{Breakdown, BreakdownRow};
pub use facts::Facts;
pub use flame::FlameGraph;
pub use forward::ForwardOrder;
pub use modules::Modules;
pub use parts::Place;
pub use range::Range;
pub use steps::Steps;
pub use tables::{Layers, Lines};
