//! A program that dumps after its training function has returned frees its model at the very end.

use super::categories::CUBLAS_WORKSPACE_BYTES;
use crate::model::{Moment, is_most};
use crate::timeline::Timeline;

/// What lives from this part of the way through the trace up to its last allocation is the program's state.
const EARLY_PART: u32 = 4;

/// The last moment at which the program's state is whole: before its teardown, or else the dump.
pub fn end_of_work(timeline: &Timeline) -> Moment {
    let Some(last_birth) = timeline.allocations.last().map(|block| block.born) else { return timeline.end };
    let mut state = timeline.alive_at(last_birth);
    state.retain(|&id| {
        timeline[id].born.0 <= last_birth.0 / EARLY_PART
            && !CUBLAS_WORKSPACE_BYTES.contains(&timeline[id].size_bytes)
    });
    let freed: Vec<_> = state.iter().copied().filter(|&id| !timeline[id].survives()).collect();
    let first_free = freed.iter().map(|&id| timeline[id].released.previous()).min();
    let is_torn_down =
        is_most(freed.len(), state.len()) && is_most(timeline.bytes_of(&freed), timeline.bytes_of(&state));
    first_free
        .filter(|_| is_torn_down && last_birth > Moment::START)
        .map_or(timeline.end, |end| end.max(last_birth))
}
