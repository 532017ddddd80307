//! The rules of PyTorch's caching allocator.

mod sizing;

pub use sizing::{SMALL_SEGMENT_BYTES, Sizing};
