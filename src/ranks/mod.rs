//! Runs: which of several snapshots are the ranks of one job, which ranks are missing, and the report on them.

mod gaps;
mod names;
mod report;

pub use gaps::{NOT_ARRIVED, Rejected, Roster};
pub use names::{name_without_rank, rank_in_name};
pub use report::{RankReport, RunReport};
