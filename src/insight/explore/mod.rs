//! The questions that the snapshot page asks of one device.
//!
//! Answers about an instant cost what is alive then. Anything that needs a pass over the whole trace
//! is an index in the device's memo, so only the first request pays for it.

mod filter;
mod flame;
mod forward;
mod groups;
mod listing;

pub use filter::{Filter, Matcher};
pub use flame::{Flame, FlameNode};
pub use forward::Forward;
pub use groups::{Depth, Group, Grouping};
pub use listing::{SortKey, sort};
