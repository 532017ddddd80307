//! Builds small snapshots for tests, with a consistent final state.
//!
//! A stack is written as `"file:line:function < file:line:function"`, innermost first; the line may
//! be left out. A file under `torch/` or `lib/` is an installed package.

use std::collections::BTreeMap;

use crate::model::*;

#[derive(Default)]
pub struct Sketch {
    snapshot: Snapshot,
    events: Events,
    live: BTreeMap<u64, Block>,
    next_address: u64,
}

impl Sketch {
    const BASE: u64 = 0x7f00_0000_0000;

    pub fn stack(&mut self, text: &str) -> StackId {
        let table = &mut self.snapshot.stacks;
        let frames = text.split(" < ").filter(|frame| !frame.is_empty()).map(|frame| {
            let (file, rest) = frame.split_once(':').unwrap();
            let numbered = rest.split_once(':').and_then(|(line, name)| Some((line.parse().ok()?, name)));
            let (line, name) = numbered.unwrap_or((1, rest));
            let file = match file.strip_prefix("lib/") {
                Some(file) => format!("/venv/site-packages/{file}"),
                None if file.starts_with("torch/") => format!("/venv/site-packages/{file}"),
                None => format!("/project/{file}"),
            };
            let (name, file) = (table.strings.intern_borrowed(name), table.strings.intern_borrowed(&*file));
            table.frames.intern(Frame { name, file, line, ..Frame::default() })
        });
        let frames = frames.collect();
        table.stacks.intern(frames)
    }

    pub fn event(&mut self, action: Action, address: u64, size_bytes: u64, stack: &str) {
        let stack = self.stack(stack);
        let time_us = 1 + self.events.len() as i64;
        self.events.push(Event { action, address, size_bytes, stack, time_us, ..Event::default() });
    }

    /// A block that is older than the trace and has no stack. Returns its address.
    pub fn old(&mut self, requested_bytes: u64) -> u64 {
        let (address, size_bytes) = (Self::BASE + self.next_address, requested_bytes.next_multiple_of(512));
        self.next_address += size_bytes;
        self.live.insert(address, Block { address, size_bytes, requested_bytes, ..Block::default() });
        address
    }

    pub fn alloc(&mut self, requested_bytes: u64, stack: &str) -> u64 {
        let address = self.old(requested_bytes);
        self.live.get_mut(&address).unwrap().stack = self.stack(stack);
        self.event(Action::Alloc, address, requested_bytes, stack);
        address
    }

    pub fn free(&mut self, address: u64, stack: &str) {
        let block = self.live.remove(&address).unwrap();
        self.event(Action::FreeRequested, address, block.requested_bytes, stack);
        self.event(Action::FreeCompleted, address, block.requested_bytes, stack);
    }

    /// One device, whose blocks lie in one expandable segment that is older than the trace.
    pub fn finish(mut self) -> Snapshot {
        let segment = Segment {
            address: Self::BASE,
            size_bytes: self.next_address,
            is_expandable: true,
            blocks: self.live.into_values().collect(),
            ..Segment::default()
        };
        self.snapshot.devices.push(Device {
            events: self.events,
            segments: vec![segment],
            ..Device::default()
        });
        self.snapshot
    }
}
