//! A plain caching allocator that records a snapshot, and the true levels after each of its entries.

use serde_json::{Value, json};

use crate::model::MIB;

const PLACES: [(&str, &str); 5] = [
    ("train.py", "<module>"),
    ("/env/site-packages/torch/nn/modules/module.py", "_call_impl"),
    ("/env/site-packages/torch/autograd/__init__.py", "backward"),
    ("/env/site-packages/torch/optim/optimizer.py", "wrapper"),
    ("C:\\Users\\Zoë\\模型.py", "forward"),
];

#[derive(Clone, Copy, Debug)]
pub enum Move {
    Alloc {
        bytes: u64,
        stack: u8,
    },
    Free {
        pick: usize,
    },
    /// A free that another stream delays.
    Release {
        pick: usize,
    },
    CompleteFrees,
    EmptyCache,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Levels {
    pub requested: u64,
    pub allocated: u64,
    pub active: u64,
    pub reserved: u64,
}

#[derive(Clone, Copy)]
struct Block {
    address: u64,
    size: u64,
    requested: u64,
    stack: u8,
    is_pending: bool,
}

pub struct Simulation {
    /// Addresses and sizes, in order.
    segments: Vec<(u64, u64)>,
    /// In order of address.
    blocks: Vec<Block>,
    next_address: u64,
    pub trace: Vec<Value>,
    /// One more than the entries: the first is the level before them.
    pub levels: Vec<Levels>,
}

impl Simulation {
    pub fn run(base_address: u64, moves: &[Move]) -> Self {
        let levels = vec![Levels::default()];
        let mut this = Self {
            segments: Vec::new(),
            blocks: Vec::new(),
            next_address: base_address,
            trace: Vec::new(),
            levels,
        };
        this.alloc(1, 0);
        for &next in moves {
            match next {
                Move::Alloc { bytes, stack } => this.alloc(bytes, stack),
                Move::Free { pick } => drop(this.release(pick).map(|index| this.complete(index))),
                Move::Release { pick } => drop(this.release(pick)),
                Move::CompleteFrees => {
                    while let Some(index) = this.blocks.iter().position(|block| block.is_pending) {
                        this.complete(index);
                    }
                }
                Move::EmptyCache => this.empty_cache(),
            }
        }
        this.alloc(1, 0);
        this
    }

    /// With `trace` in place of the whole one.
    pub fn snapshot(&self, trace: &[Value]) -> Value {
        let segments: Vec<_> = self.segments.iter().map(|&segment| self.segment(segment)).collect();
        json!({"segments": segments, "device_traces": [trace]})
    }

    fn alloc(&mut self, requested: u64, stack: u8) {
        let rounded = requested.next_multiple_of(512);
        let is_small = rounded <= MIB;
        let pool = self.segments.iter().filter(|&&(_, size)| (size == 2 * MIB) == is_small);
        let fits = pool.flat_map(|&segment| self.gaps(segment)).filter(|&(_, size)| size >= rounded);
        let (address, gap) =
            fits.min_by_key(|&(_, size)| size).unwrap_or_else(|| self.reserve(rounded, stack));
        let size = if is_small || gap - rounded > MIB { rounded } else { gap };
        self.blocks.push(Block { address, size, requested, stack, is_pending: false });
        self.blocks.sort_by_key(|block| block.address);
        self.record("alloc", address, requested, stack);
    }

    fn reserve(&mut self, rounded: u64, stack: u8) -> (u64, u64) {
        let size = match rounded {
            ..=MIB => 2 * MIB,
            _ if rounded < 10 * MIB => 20 * MIB,
            _ => rounded.next_multiple_of(2 * MIB),
        };
        let address = self.next_address;
        self.next_address += size;
        self.segments.push((address, size));
        self.record("segment_alloc", address, size, stack);
        (address, size)
    }

    fn release(&mut self, pick: usize) -> Option<usize> {
        let index = pick.checked_rem(self.blocks.len()).filter(|&index| !self.blocks[index].is_pending)?;
        self.blocks[index].is_pending = true;
        self.record("free_requested", self.blocks[index].address, self.blocks[index].requested, pick as u8);
        Some(index)
    }

    fn complete(&mut self, index: usize) {
        let block = self.blocks.remove(index);
        self.record("free_completed", block.address, block.requested, 0);
    }

    fn empty_cache(&mut self) {
        while let Some(index) =
            self.segments.iter().position(|&segment| self.within(segment).next().is_none())
        {
            let (address, size) = self.segments.remove(index);
            self.record("segment_free", address, size, 0);
        }
    }

    fn within(&self, (address, size): (u64, u64)) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(move |block| (address..address + size).contains(&block.address))
    }

    fn gaps(&self, segment: (u64, u64)) -> Vec<(u64, u64)> {
        let starts =
            std::iter::once(segment.0).chain(self.within(segment).map(|block| block.address + block.size));
        let ends = self.within(segment).map(|block| block.address).chain([segment.0 + segment.1]);
        starts.zip(ends).filter(|(start, end)| start < end).map(|(start, end)| (start, end - start)).collect()
    }

    fn record(&mut self, action: &str, address: u64, size: u64, stack: u8) {
        let time_us = 1_700_000_000_000_000 + self.trace.len() as u64;
        self.trace.push(json!({
            "action": action, "addr": address, "size": size, "stream": 0, "time_us": time_us, "frames": frames(stack),
        }));
        self.levels.push(Levels {
            requested: self.blocks.iter().map(|block| block.requested).sum(),
            allocated: self.blocks.iter().filter(|block| !block.is_pending).map(|block| block.size).sum(),
            active: self.blocks.iter().map(|block| block.size).sum(),
            reserved: self.segments.iter().map(|&(_, size)| size).sum(),
        });
    }

    fn segment(&self, (address, size): (u64, u64)) -> Value {
        let used = self.within((address, size)).map(|block| {
            let state = if block.is_pending { "active_pending_free" } else { "active_allocated" };
            json!({
                "address": block.address, "size": block.size, "requested_size": block.requested, "state": state,
                "frames": frames(block.stack),
            })
        });
        let gaps = self.gaps((address, size)).into_iter();
        let free = gaps.map(|(address, size)| json!({"address": address, "size": size, "state": "inactive"}));
        let mut blocks: Vec<_> = used.chain(free).collect();
        blocks.sort_by_key(|block| block["address"].as_u64());
        json!({
            "device": 0, "address": address, "total_size": size, "stream": 0, "segment_pool_id": [0, 0],
            "segment_type": if size == 2 * MIB { "small" } else { "large" }, "frames": frames(1), "blocks": blocks,
        })
    }
}

/// The places whose bits are set in `stack`.
fn frames(stack: u8) -> Vec<Value> {
    let chosen = PLACES.iter().enumerate().rev().filter(|(bit, _)| stack >> bit & 1 == 1);
    chosen.map(|(line, (file, name))| json!({"name": name, "filename": file, "line": line})).collect()
}
