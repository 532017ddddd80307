//! Memory has a level between events, not at them, and also before the first one.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::{EventId, Id};

/// A state of one device, named by how many events have happened.
///
/// Users know a moment by the event before it: moment 0 is their `null`, moment `e + 1` their event `e`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Pod, Zeroable,
)]
#[repr(transparent)]
pub struct Moment(pub u32);

impl Moment {
    pub const START: Self = Self(0);
    /// Later than any trace: the death of a block that is still alive at the dump.
    pub const NEVER: Self = Self(u32::MAX);

    pub fn after(event: EventId) -> Self {
        Self(event.0.saturating_add(1))
    }

    /// The event that led to this moment, if the trace holds it.
    pub fn event(self) -> Option<EventId> {
        (self != Self::START && self != Self::NEVER).then(|| EventId(self.0 - 1))
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl Id for Moment {
    fn new(index: usize) -> Self {
        Self(index as u32)
    }

    fn index(self) -> usize {
        self.0 as usize
    }
}
