//! The questions that the snapshot page asks of one device, and their answers as JSON.
//!
//! Answers about an instant cost one quick pass over what is alive then. Anything that needs a pass over the whole trace
//! is kept in the cache, so only the first request pays for it.

pub mod annotations;
mod cache;
mod census;
pub mod chart;
pub mod filter;
pub mod groups;
pub mod instant;
pub mod palette;
pub mod panels;
mod search;
mod stacking;
pub mod ticks;
pub mod view;
