//! The questions that the snapshot page asks of one device.
//!
//! Answers about an instant cost what is alive then. Anything that needs a pass over the whole trace
//! is an index in the device's memo, so only the first request pays for it.

mod filter;
mod flame;
mod forward;
mod groups;
mod listing;
mod placement;

pub use filter::{Filter, Matcher};
pub use flame::{Flame, FlameNode};
pub use forward::Forward;
pub use groups::{Depth, Group, Grouping};
pub use listing::{SortKey, sort};
pub use placement::{Placement, PrivatePools};

use crate::model::{AllocationId, Moment};
use crate::timeline::{Level, Timeline};

/// The requested bytes of some of the allocations, over time.
pub fn level_of(timeline: &Timeline, includes: impl Fn(AllocationId) -> bool) -> Level {
    let at_start = timeline.alive_at(Moment::START).into_iter().map(|id| (Moment::START, id));
    let changes = at_start.chain(timeline.changes()).filter(|&(_, id)| includes(id));
    Level::from_steps(changes.scan(0, |level, (moment, id)| {
        let allocation = &timeline[id];
        if allocation.born == moment {
            *level += allocation.size_bytes;
        } else {
            *level -= allocation.size_bytes;
        }
        Some((moment, *level))
    }))
}
