//! Runs a program's requests through the model of the allocator.

use std::ops::Range;

use super::caching::{CachingAllocator, Grant, Request};
use super::policy::Policy;
use super::spans::PoolKey;
use crate::interrupt::checkpoint;
use crate::model::{PoolId, SMALL_SEGMENT_BYTES};

/// The search for the smallest capacity stops within one part in this many of its answer.
const CAPACITY_PRECISION: u64 = 500;

/// Requests are named by their index in the script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Allocate(u32),
    Free(u32),
    EmptyCache,
    /// With an index into the script's `dropped_pools`.
    DropPool(u32),
}

/// A segment that is there before the first command.
#[derive(Clone, Debug)]
pub struct OldSegment {
    pub key: PoolKey,
    pub range: Range<u64>,
    pub is_expandable: bool,
    /// Its requests with the size of their blocks, in address order.
    pub blocks: Vec<(u32, u64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Script {
    pub requests: Vec<Request>,
    pub commands: Vec<Command>,
    /// In address order.
    pub old_segments: Vec<OldSegment>,
    pub dropped_pools: Vec<PoolId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub peak_reserved_bytes: u64,
    pub final_reserved_bytes: u64,
    /// How often the cache had to be flushed.
    pub retries: usize,
    /// How many requests ran out of memory. The replay goes on without them.
    pub failures: usize,
}

impl Script {
    pub fn run(&self, policy: &Policy) -> Outcome {
        self.watch(policy, |_, _| true)
    }

    /// Shows `watcher` where each request was placed, and stops when it returns false.
    pub fn watch(&self, policy: &Policy, mut watcher: impl FnMut(u32, Option<Grant>) -> bool) -> Outcome {
        checkpoint();
        let mut allocator = CachingAllocator::new(policy);
        let mut grants = self.restore(&mut allocator);
        let (mut peak_reserved_bytes, mut failures) = (allocator.reserved_bytes, 0);
        for &command in &self.commands {
            match command {
                Command::Allocate(index) => {
                    let grant = allocator.allocate(&self.requests[index as usize]);
                    grants[index as usize] = grant;
                    peak_reserved_bytes = peak_reserved_bytes.max(allocator.reserved_bytes);
                    failures += usize::from(grant.is_none());
                    if !watcher(index, grant) {
                        break;
                    }
                }
                Command::Free(index) => {
                    if let Some(grant) = grants[index as usize].take() {
                        allocator.free(grant);
                    }
                }
                Command::EmptyCache => allocator.empty_cache(),
                Command::DropPool(index) => allocator.drop_pool(self.dropped_pools[index as usize]),
            }
        }
        let CachingAllocator { reserved_bytes: final_reserved_bytes, retries, .. } = allocator;
        Outcome { peak_reserved_bytes, final_reserved_bytes, retries, failures }
    }

    pub fn completes(&self, policy: &Policy) -> bool {
        self.watch(policy, |_, grant| grant.is_some()).failures == 0
    }

    /// Bisects between a capacity that is too small and one that is enough. A little less memory can
    /// change the layout for the better, so the answer completes but need not be the very least that does.
    pub fn smallest_capacity(&self, policy: &Policy, mut too_small: u64, mut enough: u64) -> u64 {
        while enough.saturating_sub(too_small) > SMALL_SEGMENT_BYTES.max(enough / CAPACITY_PRECISION) {
            let middle = too_small.midpoint(enough);
            let outcome = self.watch(&policy.within(middle), |_, grant| grant.is_some());
            if outcome.failures == 0 {
                enough = outcome.peak_reserved_bytes.min(middle);
            } else {
                too_small = middle;
            }
        }
        enough
    }

    fn restore(&self, allocator: &mut CachingAllocator) -> Vec<Option<Grant>> {
        let mut grants = vec![None; self.requests.len()];
        for segment in &self.old_segments {
            let mut free =
                allocator.restore_segment(segment.key, segment.range.clone(), segment.is_expandable);
            for &(index, block_bytes) in &segment.blocks {
                let address = self.requests[index as usize].address;
                grants[index as usize] =
                    allocator.restore_block(&mut free, address..address.saturating_add(block_bytes));
            }
        }
        grants
    }
}
