//! Finds set-up, forward and backward in a trace without stacks, from lifetimes and sizes alone.

use super::{nests, turns};
use crate::model::{Moment, Phase, Phases};
use crate::training::evidence::Evidence;

/// The shallowest nest that a small model's backward leaves.
const FEWEST_LAYERS: u32 = 3;
/// Nests this many times shallower than the deepest are the inner workings of one operator.
const DEPTH_RANGE: usize = 4;
/// Set-up is over once the blocks that go outnumber those that stay by more than this. Initialising one
/// weight takes fewer temporaries.
const MOST_SETUP_SCRATCH: i64 = 8;

pub fn phases(evidence: &Evidence) -> Phases {
    let timeline = evidence.trace.timeline;
    if !timeline.has_history() {
        return Phases::default();
    }
    let nests = nests::find(timeline, FEWEST_LAYERS);
    let deepest = nests.first().map_or(0, Vec::len);
    let nests = &nests[..nests.partition_point(|nest| nest.len() * DEPTH_RANGE >= deepest)];
    let passes = turns::find(timeline, nests);
    let after_setup = match &passes[..] {
        [first, second, ..] => {
            let built =
                timeline.born_between(Moment::START, first.start).rfind(|&id| timeline[id].died > second.end);
            (built.map_or(Moment::START, |id| timeline[id].born), Phase::User)
        }
        [only] => (end_of_first_survivors(evidence).min(only.start), Phase::User),
        [] => (end_of_first_survivors(evidence), Phase::Forward),
    };
    let mut starts = vec![(Moment::START, Phase::Setup), after_setup];
    for pass in passes {
        starts.extend([(pass.start, Phase::Forward), (pass.turn, Phase::Backward), (pass.end, Phase::User)]);
    }
    Phases::from_starts(starts, timeline.end)
}

/// A model is built by a row of allocations that mostly stay for good.
fn end_of_first_survivors(evidence: &Evidence) -> Moment {
    let timeline = evidence.trace.timeline;
    let (mut balance, mut best) = (0, (0, Moment::START));
    for id in timeline.born_between(Moment::START, timeline.end) {
        balance += if evidence.lasts(&timeline[id]) { 1 } else { -1 };
        if balance > best.0 {
            best = (balance, timeline[id].born);
        } else if balance < best.0 - MOST_SETUP_SCRATCH {
            break;
        }
    }
    best.1
}
