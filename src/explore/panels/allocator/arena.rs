//! The groups that the Allocator tab sorts segments into.

use std::cmp::Reverse;

use crate::model::{PoolId, SizeClass};

/// Segments that serve the same requests. No free block is ever lent from one arena to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arena {
    pub pool: PoolId,
    stream: u64,
    class: Reverse<SizeClass>,
}

impl Arena {
    pub fn new(pool: PoolId, stream: u64, class: SizeClass) -> Self {
        Self { pool, stream, class: Reverse(class) }
    }

    pub fn is_small(self) -> bool {
        self.class.0 == SizeClass::Small
    }

    /// Such as `Large blocks, private pool (0, 1), stream 0x55d0`. The default pool and stream go unnamed.
    pub fn name(self) -> String {
        let Self { pool, stream, .. } = self;
        let parts = [
            Some(if self.is_small() { "Small blocks" } else { "Large blocks" }.to_owned()),
            pool.is_private().then(|| format!("private pool {pool}")),
            (stream != 0).then(|| format!("stream {stream:#x}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
