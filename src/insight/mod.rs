//! Answers drawn from a classified timeline.

mod inferred;
mod tally;

pub use inferred::Inferred;
pub use tally::Tally;
