//! Builds a device from blocks that come and go, for formats that list no final state.

use foldhash::HashMap;

use crate::model::{Action, Block, BlockState, Device, DeviceId, Event, Events, Segment};

#[derive(Default)]
pub struct Ledger {
    pub events: Events,
    live: HashMap<u64, Block>,
}

impl Ledger {
    /// Adds a block with no event: it is older than the trace.
    pub fn assume(&mut self, block: Event) {
        let Event { address, size_bytes, stack, details, .. } = block;
        let state = BlockState::Allocated;
        self.live.insert(
            address,
            Block { address, size_bytes, requested_bytes: size_bytes, state, stack, details },
        );
    }

    pub fn allocate(&mut self, block: Event) {
        self.assume(block);
        self.events.push(Event { action: Action::Alloc, ..block });
    }

    pub fn free(&mut self, block: Event) {
        self.live.remove(&block.address);
        self.events.push(Event { action: Action::FreeCompleted, ..block });
    }

    pub fn live_bytes(&self) -> u64 {
        self.live.values().fold(0, |sum, block| sum.saturating_add(block.size_bytes))
    }

    /// What is still alive lies in one made-up segment.
    pub fn into_device(self, id: DeviceId) -> Device {
        let size_bytes = self.live_bytes();
        let mut blocks: Vec<Block> = self.live.into_values().collect();
        blocks.sort_by_key(|block| block.address);
        let address = blocks.first().map(|first| first.address);
        let segment = address.map(|address| Segment { address, size_bytes, blocks, ..Segment::default() });
        Device { id, events: self.events, segments: Vec::from_iter(segment), ..Device::default() }
    }
}
