//! The rules of PyTorch's caching allocator, and a model of it that replays requests.

mod caching;
mod policy;
mod replay;
mod sizing;
mod spans;
#[cfg(test)]
mod tests;

pub use caching::Request;
pub use policy::Policy;
pub use replay::{Call, OldSegment, Outcome, Script};
pub use sizing::Sizing;
pub use spans::PoolKey;
