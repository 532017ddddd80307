//! What the snapshot page's panels and tabs show, as plain data. Each is a function of a device and a view.

mod allocations;
mod allocator;
mod block;
mod facts;
mod flame;
mod parts;
mod range;
mod stack;
mod state;
mod steps;
mod tables;
#[cfg(test)]
mod tests;

pub use allocations::Allocations;
pub use allocator::{Allocator, SegmentHistory};
pub use block::{Detail, Pointer};
pub use facts::Facts;
pub use flame::FlameGraph;
pub use range::Range;
pub use state::{Row, State};
pub use steps::Steps;
pub use tables::{ForwardOrder, Layers, Lines};
