//! An OOM cuts its step short. A change can only be judged on the whole step, so this supplies the rest.

mod assumed;
mod repeated;

use std::ops::Range;

use super::schedule::{Schedule, Time};
use crate::analysis::DeviceView;
use crate::model::Moment;
use crate::training::Pass;

#[derive(Debug)]
pub struct Completion {
    /// What was assumed, in whole sentences.
    pub note: String,
    /// False where the rest of forward is unknown, so that the step may need more.
    pub is_settled: bool,
    /// Where no step ran to its end: the repeated blocks of the first forward, with those that never ran.
    pub assumed_blocks: Option<Vec<Range<Moment>>>,
}

/// None where the trace does not end inside a step of training.
pub fn complete(
    view: DeviceView,
    schedule: &mut Schedule,
    passes: &mut Vec<Pass<Time>>,
) -> Option<Completion> {
    match view.training.growth_of_failed_pass() {
        Some(growth) => repeated::complete(view, &growth, schedule, passes),
        None => assumed::complete(view, schedule, passes),
    }
}
