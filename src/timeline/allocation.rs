//! The life of one block.

use bytemuck::{Pod, Zeroable};

use crate::model::{DetailsId, Event, Moment, StackId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Allocation {
    pub address: u64,
    /// What was asked for.
    pub size_bytes: u64,
    /// What it occupies.
    pub block_bytes: u64,
    /// The first moment at which it is alive.
    pub born: Moment,
    /// The first moment at which its owner has let go of it.
    pub released: Moment,
    /// The first moment at which it is gone. Later than `released` by one event, or by more
    /// where another stream was still using it.
    pub died: Moment,
    /// Where it was allocated; empty for most blocks that are older than the trace.
    pub stack: StackId,
    /// Those of its first event, or of its final block if the trace never mentions it.
    pub details: DetailsId,
    /// A value in a column may have no gap.
    pub(super) padding: u32,
}

impl Allocation {
    pub fn is_older_than_trace(&self) -> bool {
        self.born == Moment::START
    }

    pub fn survives(&self) -> bool {
        self.died == Moment::NEVER
    }

    pub fn is_alive_at(&self, moment: Moment) -> bool {
        self.born <= moment && moment < self.died
    }

    pub(super) fn older_than_trace(address: u64, size_bytes: u64) -> Self {
        Self {
            address,
            size_bytes,
            block_bytes: size_bytes,
            born: Moment::START,
            released: Moment::NEVER,
            died: Moment::NEVER,
            stack: StackId::EMPTY,
            details: DetailsId::default(),
            padding: 0,
        }
    }

    pub(super) fn first_seen_in(event: Event) -> Self {
        Self { details: event.details, ..Self::older_than_trace(event.address, event.size_bytes) }
    }
}
