//! Several snapshots side by side: which of them are the ranks of one job, and the report on them.

mod names;
mod report;

pub use names::name_without_rank;
pub use report::{RankReport, Rejected, RunReport};
